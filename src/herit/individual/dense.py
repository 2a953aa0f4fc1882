"""The exact likelihood with any number of GRMs, by inverting `V` at each point.

With `Q` the orthonormal basis of the covariates and `M = I - QQ'`, the matrix `MVM + QQ'` has
the determinant of `K'VK` and the inverse `P + QQ'`. So the GRMs need no projected copies.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag, get_blas_funcs, get_lapack_funcs

from herit.core.arrays import Index, Matrix, Vector
from herit.core.executor import Executor
from herit.individual.likelihood import DOUBLE_PRECISION_ROWS, Point, null_variances
from herit.individual.terms import Terms

PROBES = 15
THREADS_FROM = 1000  # rows
# Single precision serves while the mean of 1 / eigenvalue^2 of V is under this.
WELL_CONDITIONED = 200


class DenseSolver:
    """Some GRMs, for the columns of `y`.

    `people` and `bases` have one entry, or two for pairs of traits. Then each column of `y` is
    a pair, the second trait below the first.
    """

    def __init__(
        self,
        grms: Sequence[Matrix],
        people: Sequence[Index],
        bases: Sequence[Matrix],
        y: Matrix,
        executor: Executor,
    ) -> None:
        self.executor = executor if len(y) >= THREADS_FROM else executor.serial()
        self.terms, self.y, self.q = Terms(grms, people, self.executor), y, block_diag(*bases)
        self.null_theta = null_variances(len(grms), len(people))
        ends = np.cumsum([0, *(basis.shape[1] for basis in bases)])
        self.covariates = list(map(slice, ends, ends[1:]))
        self.precision = np.float64 if len(y) <= DOUBLE_PRECISION_ROWS else np.float32
        self.terms_q = self.terms.times(self.q.astype(self.precision)).astype(np.float64)
        self.corners = self.q.T @ self.terms_q
        inner, traces = self.terms.inner_products()
        self.overlaps = inner - 2 * _inner(self.terms_q) + _inner(self.corners)
        self.null_traces = traces - np.einsum("tii->t", self.corners)
        # Fixed, so that the same input takes the same path. They do not move the maximum.
        self.noise = np.random.default_rng(0).standard_normal((len(y), PROBES))

    def likelihood(self, traits: Sequence[int]) -> "DenseLikelihood":
        return DenseLikelihood(self, self.y[:, traits[0]], self.precision)

    def projected(self, columns: Matrix) -> Matrix:
        """`M columns`."""
        q = self.q.astype(columns.dtype)
        return columns - q @ (q.T @ columns)


@dataclass
class DenseLikelihood:
    solver: DenseSolver
    y: Vector
    precision: type[np.floating[Any]]

    def null(self) -> Point:
        """Here `P = M`, so nothing need be inverted."""
        solver = self.solver
        terms_y = solver.terms.times(self.y[:, None].astype(solver.precision))[:, :, 0]
        rest = solver.projected(terms_y.T.astype(np.float64))
        sizes = [part.stop - part.start for part in solver.covariates]
        return Point(
            solver.null_theta,
            logl=-0.5 * float(self.y @ self.y),
            gradient=(self.y @ rest - solver.null_traces) / 2,
            average=rest.T @ rest / 2,
            expected=solver.overlaps / 2,
            adjustments=lambda: [(np.zeros(size), np.eye(size)) for size in sizes],
        )

    def at(self, theta: Vector) -> Point | None:
        point = self._at(theta)
        if point is None or self.solver.precision is np.float64:
            return point
        needed = np.float32 if self._well_conditioned(point) else np.float64
        again = needed is np.float64 and self.precision is np.float32
        self.precision = needed
        return self._at(theta) if again else point

    def _well_conditioned(self, point: Point) -> bool:
        residual = np.flatnonzero(self.solver.null_theta)
        return 2 * point.expected[residual, residual].sum() < WELL_CONDITIONED * len(self.y)

    def _at(self, theta: Vector) -> Point | None:
        solver, n, kind = self.solver, len(self.y), self.precision
        vq, corner = (np.tensordot(theta, part, 1) for part in (solver.terms_q, solver.corners))
        if (inverted := self._invert(theta, vq, corner)) is None:
            return None
        inverse, log_determinant, probes = inverted
        (symm,) = get_blas_funcs(["symm"], [inverse])

        def times_p(columns: Matrix) -> Matrix:
            with solver.executor.blas():
                return symm(1, inverse.T, columns.astype(kind, copy=False).T, side=1).T

        coupling = solver.projected(vq)
        solved = solver.projected(times_p(np.column_stack([self.y, coupling])).astype(np.float64))
        # A probe has the covariance that `Py` has in the model, so the average information of
        # probes estimates the expected information.
        u = np.column_stack([solved[:, 0], probes]).astype(kind)
        terms_u = solver.terms.times(u).transpose(1, 2, 0).reshape(n, -1)
        terms_u = solver.projected(terms_u)
        first, second = (
            part.reshape(n, PROBES + 1, -1).transpose(1, 0, 2).astype(np.float64)
            for part in (terms_u, times_p(terms_u))
        )
        averages = first.transpose(0, 2, 1) @ second
        averages = (averages + averages.transpose(0, 2, 1)) / 4
        py = u[:, 0].astype(np.float64)
        quadratics = py @ first[0]
        traces = solver.terms.traces(inverse) - np.einsum("tii->t", solver.corners)
        shift, covariance = coupling.T @ py, corner - coupling.T @ solved[:, 1:]
        point = Point(
            theta,
            # `2 y'u - u'Vu` is `y'Py` with only the square of the error in `u = Py`.
            logl=-0.5 * float(log_determinant + 2 * self.y @ py - theta @ quadratics),
            gradient=(quadratics - traces) / 2,
            average=averages[0],
            expected=averages[1:].mean(0),
            adjustments=lambda: [(shift[p], covariance[p, p]) for p in solver.covariates],
        )
        return point if kind is np.float64 else replace(point, rounding=1e-6 * n, tolerance=1e-6)

    def _invert(
        self, theta: Vector, vq: Matrix, corner: Matrix
    ) -> tuple[Matrix, float, Matrix] | None:
        """The lower triangle of `P + QQ'`, `log|K'VK|`, and columns drawn from `N(0, P)`."""
        solver, kind = self.solver, self.precision
        v = np.zeros((len(self.y),) * 2, kind)
        solver.terms.combine(theta, v)
        syr2k, trsm = get_blas_funcs(["syr2k", "trsm"], [v])
        potrf, potri = get_lapack_funcs(["potrf", "potri"], [v])
        half = vq - solver.q @ (corner + np.eye(len(corner))) / 2
        with solver.executor.blas():  # LAPACK sees `v.T`, and so an upper triangle
            syr2k(-1, solver.q.astype(kind), half.astype(kind), 1, v.T, overwrite_c=1)
            if potrf(v.T, overwrite_a=1, clean=0)[1]:
                return None
            log_determinant = 2 * float(np.log(v.diagonal(), dtype=np.float64).sum())
            probes = trsm(1, v.T, solver.noise.astype(kind))
            potri(v.T, overwrite_c=1)
        return v, log_determinant, solver.projected(probes)


def _inner(stack: Matrix) -> Matrix:
    flat = stack.reshape(len(stack), -1)
    return flat @ flat.T
