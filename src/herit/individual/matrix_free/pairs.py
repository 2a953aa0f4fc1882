"""The sums of `herit.individual.pairs` without the pairs (after Pazokitoroudi et al. 2020).

`B_k` is the matrix of the regressors `b_ijk`, with 0 on its diagonal. Sums that are linear in it
are products, and so exact. Those that are quadratic come from probes `z`:

    sum_j b_ijk b_ijl w_j^2 = E[(B_k (w z))_i (B_l (w z))_i]
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from herit.data.arrays import Matrix, Vector
from herit.data.phenotypes import Located
from herit.individual.likelihood import indistinct
from herit.individual.matrix_free.probes import PROBE_BATCH, Probes, error_share, more_probes, signs
from herit.individual.matrix_free.products import Products, Projected
from herit.individual.pairs import PairSums, projection
from herit.individual.two_traits import (
    BLOCKS,
    Block,
    blocks_of,
    by_term,
    normal_matrices,
    pair_noise,
)
from herit.run import spans

WIDTH = 2 * PROBE_BATCH
NOISE_PROBES = PROBE_BATCH  # per trait. They give one part of the SE, and nothing of the estimate


def _each_times(grms: Projected, columns: Matrix) -> Matrix:
    """`A_k columns`, as GRMs by people by columns."""
    products = np.empty((grms.products.count, *columns.shape))
    for product, own in zip(products, np.eye(len(products)), strict=True):
        product[:] = grms.unprojected(own, columns)
    return products


class Regressors:
    """The matrices `B_k`."""

    def __init__(self, grms: Projected, slopes: Vector) -> None:
        self.grms, self.slopes, self.basis = grms, slopes[:, None], grms.basis
        diagonals = grms.products.diagonals[grms.people].T * slopes**2
        self.half = projection(self._plain(self.basis), diagonals.sum(1), self.basis)
        self.diagonals = diagonals - 2 * (self.half * self.basis).sum(2)

    def _plain(self, columns: Matrix) -> Matrix:
        return self.slopes * _each_times(self.grms, self.slopes * columns)

    def times(self, columns: Matrix) -> Matrix:
        """`B_k columns`, as people by GRMs by columns."""
        products = self._plain(columns)
        for product, half, diagonal in zip(products, self.half, self.diagonals, strict=True):
            product -= self.basis @ (half.T @ columns) + half @ (self.basis.T @ columns)
            product -= diagonal[:, None] * columns
        return products.transpose(1, 0, 2)

    def linear(self, columns: Matrix) -> Matrix:
        """`sum_j b_ijk c_i c_j` for each column `c`."""
        parts = [columns[:, some] for some in spans(columns.shape[1], WIDTH)]
        return np.concatenate([self.times(part) * part[:, None] for part in parts], axis=2)


def random_pair_sums(grms: Projected, probes: Probes, y: Matrix, slopes: Vector | None) -> PairSums:
    """As `pair_sums`, with probes added until their error is small in every trait."""
    (n, traits), k, seed = y.shape, grms.products.count, probes.seed
    b = Regressors(grms, np.ones(n) if slopes is None else slopes)
    linear = b.linear(np.hstack([y, grms.basis[:, 1:]]))
    right = linear[:, :, :traits] + linear[:, :, traits:].sum(2, keepdims=True)
    noise, z = np.empty((k, k, traits)), signs(seed, 0, NOISE_PROBES, n)
    for at, own in enumerate(y.T):
        images = (b.times(own[:, None] * z) * own[:, None, None]).transpose(1, 0, 2).reshape(k, -1)
        noise[:, :, at] = images @ images.T / (2 * NOISE_PROBES)

    def normals(z: Matrix) -> tuple[Matrix, Matrix]:
        images = b.times(z)
        each = np.ascontiguousarray(images.transpose(2, 1, 0))
        return images @ images.mT, each @ each.mT

    return _with_probes(PairSums(np.zeros((n, k, k)), right, noise), normals, probes)


def random_two_trait_sums(products: Products, probes: Probes, pair: Sequence[Located]) -> PairSums:
    """As `two_trait_sums`. Both traits' probes share each pass."""
    people = np.union1d(pair[0][0].people, pair[1][0].people)
    n, terms = len(people), 3 * products.count
    times = partial(_each_times, Projected(products, people, np.empty((n, 0))))
    blocks = blocks_of(pair, people, times, products.diagonals[people].T)
    traits = [block.b for block in blocks[:2]]

    def linear(block: Block) -> Matrix:
        (left, right), total = block.responses, np.zeros((products.count, n))
        for some in spans(right.shape[1], 2 * WIDTH):
            total += (block.times(times(right[:, some]), right[:, some]) * left[:, some]).sum(2)
        return total

    def images(columns: Sequence[Matrix]) -> list[Matrix]:
        plain = np.split(times(np.hstack(columns)), 2, axis=2)
        return [own.times(plain[b], columns[b]) for own, (_, b) in zip(blocks, BLOCKS, strict=True)]

    def normals(z: Matrix) -> tuple[Matrix, Matrix]:
        found = images([trait.has[:, None] * z for trait in traits])
        return normal_matrices(found), normal_matrices([part.mT for part in found])

    z = signs(probes.seed, 0, NOISE_PROBES, n)
    scores = zip(blocks, images([trait.y[:, None] * z for trait in traits]), strict=True)
    noise = pair_noise([block.a.y[:, None] * image for block, image in scores]) / NOISE_PROBES
    right = by_term(list(map(linear, blocks))).T[:, :, None]
    sums = PairSums(np.zeros((n, terms, terms)), right, noise, traits=2)
    return _with_probes(sums, normals, probes)


def _with_probes(
    sums: PairSums, normals: Callable[[Matrix], tuple[Matrix, Matrix]], probes: Probes
) -> PairSums:
    """Fill in `normal`. `normals` sums what some probes give, for each person and each probe."""
    total, more = sums.normal, probes.fewest
    by_probe = np.empty((0, *total.shape[1:]))
    while more:
        for some in spans(more, WIDTH):
            z = signs(probes.seed, len(by_probe), some.stop - some.start, len(total))
            of_people, of_probes = normals(z)
            total += of_people
            by_probe = np.concatenate([by_probe, of_probes / 2])
        sums = replace(sums, normal=total / len(by_probe), by_probe=by_probe)
        if indistinct(sums.overlaps, [""] * total.shape[1]):
            break
        shares = [error_share(sums.monte_carlo(e.values), e, sums.traits) for e in sums.estimates()]
        more = more_probes(len(by_probe), max(shares))
    return sums
