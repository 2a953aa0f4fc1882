"""Regression of `y_i y_j` on the GRMs' entries, over pairs of people (Haseman and Elston 1972).

Covariates are projected out of both sides. With `H` their hat matrix, `M = I - H`, and `y` of
variance 1, the expectation for two people is

    E[y_i y_j] = sum_k h_k (M A_k M)_ij - (1 - sum_k h_k d_k) H_ij,    d_k = tr(M A_k) / tr(M)

The last term is the noise that projection spreads between people. Left out, it biases h2 upwards
with each covariate. So `y_i y_j + H_ij` is regressed on `b_ijk = (M A_k M)_ij + d_k H_ij`. Only
the intercept's own share of `H` is left out, as is usual.

The covariance is a jackknife over people. That counts each pair's own noise twice, once for each
person, so one count is taken off: `N^-1 (sum b b' y_i^2 y_j^2) N^-1`, where `N = sum b b'`. No
variance is taken below that of independent pairs, `N^-1`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from herit.data.arrays import Index, Matrix, Vector
from herit.data.estimate import Estimate
from herit.run import Run, spans

VALUES_PER_TASK = 2**21


@dataclass(frozen=True)
class PairSums:
    """For each person, sums over everyone else. The last axis of `right` and `noise` is traits.

    `normal` is `sum b b'`, `right` is `sum b (y_i y_j + H_ij)`, and `noise`, which is over all
    pairs, is `sum b b' y_i^2 y_j^2`. Where random probes gave `normal`, `by_probe` has
    each one's estimate of `N`. With two `traits`, the terms are those of one joint regression.
    """

    normal: Matrix
    right: Matrix
    noise: Matrix
    by_probe: Matrix | None = None
    traits: int = 1

    @classmethod
    def of_parts(
        cls, parts: Iterable[tuple[Matrix, Matrix, Matrix]], traits: int = 1
    ) -> "PairSums":
        """From the `normal`, `right` and `noise` of each run of people in turn."""
        normal, right, noise = [], [], np.zeros(())
        for own_normal, own_right, own_noise in parts:
            normal.append(own_normal)
            right.append(own_right)
            noise = noise + own_noise
        return cls(np.concatenate(normal), np.concatenate(right), noise, traits=traits)

    @property
    def overlaps(self) -> Matrix:
        """`N`, which is singular where GRMs cannot be told apart."""
        return self.normal.sum(0) / 2

    def monte_carlo(self, values: Vector) -> Estimate:
        """Coefficients with the covariance that the probes give them."""
        assert self.by_probe is not None
        moves = np.linalg.solve(self.overlaps, (self.by_probe @ values).T)
        return Estimate(values, sampling=np.atleast_2d(np.cov(moves)) / len(self.by_probe))

    def estimates(self) -> list[Estimate]:
        """Each trait's coefficients."""
        n, normal, right = len(self.normal), self.overlaps, self.right.sum(0) / 2
        inverse = np.linalg.inv(normal)
        deleted = np.concatenate(
            [
                np.linalg.pinv(normal - self.normal[some], hermitian=True)
                @ (right - self.right[some])
                for some in spans(n, max(1, VALUES_PER_TASK // normal.size))
            ]
        )
        noise = inverse @ self.noise.transpose(2, 0, 1) @ inverse
        jackknifed = map(Estimate, (inverse @ right).T, deleted.transpose(2, 0, 1))
        # Even independent pairs correlate the regressions of two traits, which `N^-1` leaves out.
        floors = noise if self.traits == 2 else [inverse] * len(noise)
        return [
            Estimate(own.values, sampling=own.covariance - twice, floor=floor)
            for own, twice, floor in zip(jackknifed, noise, floors, strict=True)
        ]


def projection(products: Matrix, traces: Vector, basis: Matrix) -> Matrix:
    """The `F_k` of `b_k = A_k - Q F_k' - F_k Q'`, from each `A_k Q` and `tr(A_k)`."""
    n, p = basis.shape
    corners = basis.T @ products
    d = (traces - np.einsum("kii->k", corners)) / (n - p)
    return products - basis @ corners / 2 - d[:, None, None] * (basis * (np.arange(p) > 0)) / 2


def pair_sums(
    grms: Sequence[Matrix],
    people: Index,
    basis: Matrix,
    y: Matrix,
    run: Run,
    slopes: Vector | None = None,
) -> PairSums:
    """One pass over the pairs of `people`, for all columns of `y`.

    `basis` is orthonormal, with the intercept first. With `slopes`, each `A_ij` is first
    multiplied by `slopes_i slopes_j`.
    """
    (n, p), k = basis.shape, len(grms)
    tasks = spans(n, max(4, VALUES_PER_TASK // (n * k)))
    everyone = np.array_equal(people, np.arange(len(grms[0])))

    def entries(rows: slice) -> Matrix:
        """GRMs by rows by people."""
        parts = [g[rows] if everyone else g[people[rows]].take(people, 1) for g in grms]
        stack = np.array(parts, np.float64)
        return stack if slopes is None else stack * np.outer(slopes[rows], slopes)

    products = np.concatenate(list(run.map(lambda rows: entries(rows) @ basis, tasks)), 1)
    diagonals = np.array([grm.diagonal()[people] for grm in grms], np.float64)
    half = projection(
        products, diagonals.sum(1) if slopes is None else diagonals @ slopes**2, basis
    )
    covariates = basis * (np.arange(p) > 0)
    bases = np.broadcast_to(basis, half.shape)
    left, right = np.concatenate([bases, half], 2), np.concatenate([half, bases], 2)
    responses, squares = np.hstack([y, covariates]), np.column_stack([np.ones(n), y * y])

    def sums(rows: slice) -> tuple[Matrix, Matrix, Matrix]:
        b = entries(rows)
        b -= left[:, rows] @ right.transpose(0, 2, 1)
        b[:, np.arange(b.shape[1]), np.arange(rows.start, rows.stop)] = 0
        linear = (b @ responses) * responses[rows]
        linear = linear[:, :, : y.shape[1]] + linear[:, :, y.shape[1] :].sum(2, keepdims=True)
        quadratic = np.empty((k, k, b.shape[1], squares.shape[1]))
        for one, other in zip(*np.tril_indices(k), strict=True):
            quadratic[one, other] = quadratic[other, one] = (b[one] * b[other]) @ squares
        noise = np.einsum("klit,it->klt", quadratic[..., 1:], squares[rows, 1:]) / 2
        return quadratic[..., 0].transpose(2, 0, 1).copy(), linear.transpose(1, 0, 2), noise

    return PairSums.of_parts(run.map(sums, tasks, "Pairs of people"))
