"""Regression by blocks, on which every estimator on summary statistics rests.

Estimating equations are sums over SNPs. They are kept apart by jackknife block (`block_sums`), so
that the estimate without a block costs one more small solve (`without_each_block`).
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import TypeVar

import numpy as np

from herit.data.arrays import Index, Mask, Matrix, Vector
from herit.data.collinear import COLLINEAR, independent_columns
from herit.data.estimate import Estimate
from herit.run import Run, spans
from herit.summary.blocks import blocks_within

VALUES_IN_CACHE = 2**16
VALUES_PER_SOLVE = 2**20
VALUES_PER_TASK = 2**22
# On this few rows, BLAS takes several times as long as their dot products.
FEW_TERMS = 4
# What a kernel does once at each SNP is counted as this many more values.
WIDTH_OF_OVERHEAD = 12
WIDE, FEWEST_WIDE_TASKS = 30, 4

Found = TypeVar("Found")
Terms = Callable[[slice], tuple[Matrix, Matrix]]
"""Gives two matrices for a run of SNPs, each with a column per SNP. They may be the same one.

They may also be stacks of matrices, whose products are added up.
"""


def snps_in(values: int, per_snp: int) -> int:
    """How many SNPs to take at once, for about so many values."""
    return max(values // per_snp, 256)


def block_groups(blocks: Sequence[slice], width: int) -> list[slice]:
    """Runs of blocks that are worth a thread, with `width` values at each SNP."""
    values = width * max(blocks[-1].stop // len(blocks), width)
    return spans(len(blocks), max(VALUES_PER_TASK // values, 1))


def block_sums(
    terms: Terms, blocks: Sequence[slice], width: int, run: Run, at_once: int = 0
) -> Matrix:
    """`left @ right.T` of the `terms` over each block (first axis).

    `width` is about the count of their rows. They are made for as many SNPs as the cache holds, or
    for `at_once` if that is more.
    """
    found, start = np.empty(0), 0
    for sums in _sums_by_group(terms, blocks, width, run, at_once):
        found = found if start else np.empty((len(blocks), *sums.shape[1:]))
        found[start : start + len(sums)] = sums
        start += len(sums)
    return found


def total_sums(
    terms: Terms, blocks: Sequence[slice], width: int, run: Run, at_once: int = 0
) -> Matrix:
    """The total of `block_sums`, without the memory for all of them."""
    groups = _sums_by_group(terms, blocks, width, run, at_once)
    return sum((sums.sum(0) for sums in groups), np.zeros(()))


def kernels() -> ModuleType:
    """The compiled forms of SumHer's sums, which are loaded on first use."""
    from herit.kernels import sumher

    return sumher


def by_kernel(
    kernel: Callable[[Index], Found], blocks: Sequence[slice], width: int, run: Run
) -> list[Found]:
    """What a kernel gives for each group of the blocks, whose edges it takes."""
    edges = np.array([blocks[0].start, *(block.stop for block in blocks)])
    groups = block_groups(blocks, width + WIDTH_OF_OVERHEAD)
    if width > WIDE and len(groups) < FEWEST_WIDE_TASKS:  # whose work grows as the width squared
        groups = spans(len(blocks), -(-len(blocks) // FEWEST_WIDE_TASKS))
    return list(run.map(kernel, [edges[group.start : group.stop + 1] for group in groups]))


def _sums_by_group(
    terms: Terms, blocks: Sequence[slice], width: int, run: Run, at_once: int
) -> Iterator[Matrix]:
    work = partial(_sums, terms, max(snps_in(VALUES_IN_CACHE, width + 4), at_once))
    return run.map(work, [blocks[group] for group in block_groups(blocks, width)])


def _sums(terms: Terms, at_once: int, blocks: Sequence[slice]) -> Matrix:
    starts, sums = np.array([block.start for block in blocks]), np.empty(0)
    for snps in spans(slice(blocks[0].start, blocks[-1].stop), at_once):
        left, right = terms(snps)
        left, right = (own.reshape(-1, *own.shape[-2:]) for own in (left, right))
        sums = sums if sums.size else np.zeros((len(blocks), left.shape[1], right.shape[1]))
        met, parts = blocks_within(starts, snps)
        for block, own in enumerate(parts, met.start):
            for one, other in zip(left[:, :, own], right[:, :, own], strict=True):
                few = len(one) <= FEW_TERMS
                sums[block] += np.vecdot(one[:, None], other) if few else one @ other.T
    return sums


def solve_by_blocks(matrices: Matrix, right: Matrix) -> tuple[Estimate, Mask]:
    """The `theta` of `matrix @ theta = right`, both given by blocks, and which of it was free.

    A column that is all zero, or a combination of earlier ones, is not free, and gets 0.
    """
    whole = matrices.sum(0)
    free = independent_columns(whole)
    theta = solve_free(whole, right.sum(0), free)
    return Estimate(theta, without_each_block(matrices, right, free)), free


def without_each_block(matrices: Matrix, right: Matrix, free: Mask) -> Matrix:
    """Solve equations that are given by blocks, with each block left out in turn.

    What only one block informs is 0 without it, so that no block is predicted from itself.
    """
    whole, total = matrices.sum(0), right.sum(0)
    groups = spans(len(right), max(VALUES_PER_SOLVE // whole.size, 1))
    return np.vstack(
        [solve_free(whole - matrices[g], total - right[g], free, whole) for g in groups]
    )


def solve_free(matrix: Matrix, right: Matrix, free: Mask, whole: Matrix | None = None) -> Matrix:
    """`matrix^-1 right` for the free parameters, for one or several right sides (rows).

    `matrix` need not be symmetric, and may be a stack, of parts of `whole`. A direction that the
    data do not inform, as when a block holds all of an annotation, gets 0.
    """
    diagonal = np.abs(np.diag(matrix if whole is None else whole))[free]
    scale = np.divide(1, np.sqrt(diagonal), out=np.zeros_like(diagonal), where=diagonal > 0)
    own = (matrix if free.all() else matrix[..., free, :][..., free]) * np.outer(scale, scale)
    sides = right[..., free] * scale
    sides = sides.T if whole is None else sides[..., None]
    try:
        np.linalg.cholesky(own - 1e-2 * COLLINEAR * np.eye(free.sum()))
        solved = np.linalg.solve(own, sides)
    except np.linalg.LinAlgError:
        solved = _pseudo_inverse(own) @ sides
    theta = np.zeros(right.shape)
    theta[..., free] = (solved.T if whole is None else solved[..., 0]) * scale
    return theta


def _pseudo_inverse(matrices: Matrix) -> Matrix:
    """That of a matrix or a stack. Few are singular, and only those need the slow decomposition."""
    cutoff, inverse = 1e-3 * COLLINEAR, np.empty_like(matrices)
    regular = np.linalg.cond(matrices, "fro") < 1 / cutoff
    inverse[regular] = np.linalg.inv(matrices[regular])
    symmetric = np.allclose(matrices, matrices.mT)
    inverse[~regular] = np.linalg.pinv(matrices[~regular], cutoff, hermitian=symmetric)
    return inverse


@dataclass(frozen=True)
class WeightedRegression:
    """`response_j = theta . (confounder_j, n_j T_j) + error`, where `theta` has `size` values.

    `tagged` gives `T`, and `weight` the inverse of the errors' variance, for a run of the SNPs.
    If `compiled`, they give them for all SNPs without a copy, and kernels make the sums.
    `of_products` says that the response is `z1 z2` of two traits, and not a chi-square. The test
    of a coefficient takes no notice of a skewness below `ignored_skewness`.
    """

    size: int
    tagged: Callable[[slice], Matrix]
    n: Vector
    confounder: Vector
    response: Vector
    weight: Callable[[slice], Vector]
    blocks: Sequence[slice]
    run: Run
    at_once: int = 0
    compiled: bool = False
    of_products: bool = False
    ignored_skewness: float = 0

    @property
    def arrays(self) -> tuple[tuple[Vector, Vector, Matrix], Vector, Vector]:
        """The first arguments of the kernels."""
        every = slice(None)
        return (self.confounder, self.n, self.tagged(every)), self.response, self.weight(every)

    def terms(self, snps: slice) -> tuple[Matrix, Matrix]:
        """Twice, the rows `(confounder, n T, response)`, each times the root of the weight."""
        root = np.sqrt(self.weight(snps))
        terms = np.empty((self.size + 1, len(root)))
        terms[0], terms[-1] = root * self.confounder[snps], root * self.response[snps]
        np.multiply(self.tagged(snps), root * self.n[snps], out=terms[1:-1])
        return terms, terms

    def sums(self, by_block: bool = True) -> Matrix:
        """The products of the `terms`, by block or in all. The last, `response^2`, may be 0."""
        if not self.compiled:
            add = block_sums if by_block else total_sums
            return add(self.terms, self.blocks, self.size, self.run, self.at_once)
        work = partial(kernels().regression_sums, *self.arrays)
        sums = np.concatenate(by_kernel(work, self.blocks, self.size, self.run))
        return sums if by_block else sums.sum(0)

    def solve(self) -> tuple[Estimate, Mask]:
        """`theta` by least squares, and which of it was free."""
        sums = self.sums()
        return solve_by_blocks(sums[:, :-1, :-1], sums[:, :-1, -1])
