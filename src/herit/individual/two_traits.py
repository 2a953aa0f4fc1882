"""The sums of `herit.individual.pairs` for two traits, which may have different people.

Each trait is 0 for those who lack it, and so is its projection `M_a`. For two different people,

    E[y_ai y_bj] = sum_k c_k (M_a A_k M_b)_ij + (r - sum_k c_k d_k) E_ij

`c_k` is a GRM's part in the covariance of the traits `a` and `b`, or in a variance if `a = b`.
`d_k = tr(M_a A_k M_b) / tr(M_a M_b)` and `r = y_a'y_b / tr(M_a M_b)`, or 0 if no one has both.
`E` is `M_a M_b`, less what the intercepts alone would give. So each variance is that of HE.

The three regressions share one jackknife over people, which gives the covariance of all `c`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from herit.data.arrays import Index, Matrix, Vector
from herit.data.phenotypes import Located, Sample
from herit.individual.pairs import VALUES_PER_TASK, PairSums
from herit.run import Run, spans

BLOCKS = (0, 0), (1, 1), (0, 1), (1, 0)


@dataclass(frozen=True)
class PaddedTrait:
    """A standardised trait and the basis of its covariates, among the people of either trait."""

    has: Vector
    y: Vector
    basis: Matrix

    @classmethod
    def of(cls, sample: Sample, at: int, people: Index) -> "PaddedTrait":
        padded = np.zeros((len(people), 2 + sample.basis.shape[1]))
        own = [np.ones(len(sample.people)), sample.standardised[:, at], sample.basis]
        padded[np.searchsorted(people, sample.people)] = np.column_stack(own)
        return cls(padded[:, 0], padded[:, 1], padded[:, 2:])


class Block:
    """The regressors `B_k` between the traits `a` and `b`, from `A_k Q_a` and `A_k Q_b`.

    `B_k` is `A_k - left_k right_k'` among their people, with 0 on its diagonal. The responses
    `y_ai y_bj - r E_ij` are the product of the two `responses`.
    """

    def __init__(
        self, a: PaddedTrait, b: PaddedTrait, of_a: Matrix, of_b: Matrix, diagonals: Matrix
    ) -> None:
        self.a, self.b, both = a, b, a.has * b.has

        def factors(product_a: Matrix, product_b: Matrix, p: slice = slice(None)) -> Matrix:
            """What the projections on these covariates take from a matrix, as `left right'`."""
            qa, qb = a.basis[:, p], b.basis[:, p]
            left = np.hstack([qa, a.has[:, None] * product_b - qa @ (qa.T @ product_b)])
            return np.array([left, np.hstack([b.has[:, None] * product_a, qb])])

        spread = factors(a.basis, b.basis)
        means = factors(a.basis[:, :1], b.basis[:, :1], slice(1))
        shared = both.sum() - np.vdot(*spread)
        per_person = 1 / shared if shared > 1e-9 else 0.0
        parts = []
        for product_a, product_b, diagonal in zip(of_a, of_b, diagonals, strict=True):
            d = (diagonal @ both - np.vdot(*factors(product_a, product_b))) * per_person
            own = factors(product_a - d * a.basis, product_b - d * b.basis)
            parts.append([np.hstack([own[0], d * means[0]]), np.hstack([own[1], means[1]])])
        self.left, self.right = np.swapaxes(parts, 0, 1)
        self.diagonals = diagonals * both - (self.left * self.right).sum(2)
        r = a.y @ b.y * per_person
        self.responses = (
            np.column_stack([a.y, r * spread[0], -r * means[0]]),
            np.column_stack([b.y, spread[1], means[1]]),
        )

    def entries(self, grms: Matrix, rows: slice) -> Matrix:
        """Some rows of each `B_k`, from those of each `A_k`."""
        found = grms * np.outer(self.a.has[rows], self.b.has)
        found -= self.left[:, rows] @ self.right.mT
        found[:, np.arange(found.shape[1]), np.arange(rows.start, rows.stop)] = 0
        return found

    def times(self, products: Matrix, columns: Matrix) -> Matrix:
        """`B_k columns`, from `A_k columns`. They must be 0 for those who lack the trait `b`."""
        found = self.a.has[:, None] * products - self.left @ (self.right.mT @ columns)
        return found - self.diagonals[:, :, None] * columns


def blocks_of(
    pair: Sequence[Located], people: Index, times: Callable[[Matrix], Matrix], diagonals: Matrix
) -> list[Block]:
    """In the order of `BLOCKS`. `times` gives `A_k columns`, as GRMs by `people` by columns."""
    traits = [PaddedTrait.of(sample, at, people) for sample, at in pair]
    products = times(np.hstack([trait.basis for trait in traits]))
    of = np.split(products, [traits[0].basis.shape[1]], axis=2)
    return [Block(traits[a], traits[b], of[a], of[b], diagonals) for a, b in BLOCKS]


def by_term(parts: Sequence[Matrix]) -> Matrix:
    """Three terms for each GRM, from an array for each of `BLOCKS` whose first axis is GRMs."""
    return np.stack([parts[0], parts[1], parts[2] + parts[3]], 1).reshape(-1, *parts[0].shape[1:])


def normal_matrices(parts: Sequence[Matrix]) -> Matrix:
    """Each row's products between terms, from an array of GRMs by rows by columns per block."""
    k, rows, _ = parts[0].shape
    normal = np.zeros((rows, 3 * k, 3 * k))
    for at, part in zip((0, 1, 2, 2), parts, strict=True):
        normal[:, at::3, at::3] += part.transpose(1, 0, 2) @ part.transpose(1, 2, 0)
    return normal


def pair_noise(scores: Sequence[Matrix]) -> Matrix:
    """The `noise` of `PairSums`, from each block's `b_ijk y_ai y_bj`."""
    flat = by_term(scores).reshape(3 * len(scores[0]), -1)
    return (flat @ flat.T)[:, :, None] / 2


def two_trait_sums(grms: Sequence[Matrix], pair: Sequence[Located], run: Run) -> PairSums:
    """One pass over the pairs of people who have either trait."""
    people = np.union1d(pair[0][0].people, pair[1][0].people)
    tasks = spans(len(people), max(4, VALUES_PER_TASK // (4 * len(people) * len(grms))))

    def entries(rows: slice) -> Matrix:
        return np.array([grm[people[rows]].take(people, 1) for grm in grms], np.float64)

    def times(columns: Matrix) -> Matrix:
        return np.concatenate(list(run.map(lambda rows: entries(rows) @ columns, tasks)), 1)

    diagonals = np.array([grm.diagonal()[people] for grm in grms], np.float64)
    blocks = blocks_of(pair, people, times, diagonals)

    def sums(rows: slice) -> tuple[Matrix, Matrix, Matrix]:
        plain = entries(rows)
        parts = [(block, block.entries(plain, rows)) for block in blocks]
        right = [(b @ own.responses[1] * own.responses[0][rows]).sum(2) for own, b in parts]
        noise = pair_noise([b * np.outer(own.a.y[rows], own.b.y) for own, b in parts])
        return normal_matrices([b for _, b in parts]), by_term(right).T[:, :, None], noise

    return PairSums.of_parts(run.map(sums, tasks, "Pairs of people"), traits=2)
