"""The stochastic solvers' products, where the GRMs are in memory.

A product takes `n^2` operations, against the `n^3` of each inverse that an exact fit needs.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from herit.data.arrays import Matrix, Vector
from herit.data.grm import times_by_rows
from herit.run import Run, spans

VALUES_PER_TASK, MOST_TASKS = 2**23, 32
VALUES_IN_CACHE = 2**17
PANEL_ROWS = 1024


class MatrixProducts:
    """The `Products` of symmetric matrices. It keeps their last weighted sum."""

    def __init__(self, matrices: Sequence[Matrix], run: Run) -> None:
        self.matrices = [np.ascontiguousarray(own, np.float32) for own in matrices]
        self.n, self.count, self.run = len(matrices[0]), len(matrices), run
        tasks = min(1 + self.n**2 // 2 // VALUES_PER_TASK, MOST_TASKS)
        edges = np.rint(self.n * np.linspace(0, 1, tasks + 1) ** 0.5).astype(int).tolist()
        self.bands = [slice(*pair) for pair in pairwise(edges)]  # of equal area in the triangle
        self._weights: Vector = np.zeros(0)

    def times(self, weights: Vector, columns: Matrix) -> Matrix:
        if weights.ndim > 1:  # each column has a sum of its own
            terms = zip(weights, self.matrices, strict=True)
            each = (own * self._product(matrix, columns, True) for own, matrix in terms)
            return sum(each, np.zeros(columns.shape))
        if len(used := np.flatnonzero(weights)) == 1:
            return weights[used] * self._product(self.matrices[used[0]], columns, True)
        if not np.array_equal(weights, self._weights):
            self._add_up(weights)
        return self._product(self._sum, columns, True)

    def each_times(self, vector: Vector) -> Matrix:
        return np.hstack([self._product(own, vector[:, None], True) for own in self.matrices])

    def quadratics(self, columns: Matrix) -> Matrix:
        halves = (self._product(own, columns, False) for own in self.matrices)
        return np.column_stack([2 * np.einsum("ic,ic->c", columns, half) for half in halves])

    @cached_property
    def diagonals(self) -> Matrix:
        return np.array([own.diagonal() for own in self.matrices], np.float64).T

    @cached_property
    def _sum(self) -> Matrix:
        return np.empty((self.n, self.n), np.float32)

    def _add_up(self, weights: Vector) -> None:
        from herit.kernels.symmetric import add_rows

        total, self._weights = self._sum, weights.copy()

        def fill(band: slice) -> None:
            for rows in spans(band, max(1, VALUES_IN_CACHE // self.n)):
                for at, weight in enumerate(weights.astype(np.float32)):
                    add_rows(total, self.matrices[at], weight, rows.start, rows.stop, at == 0)

        list(self.run.map(fill, self.bands))

    def _product(self, matrix: Matrix, columns: Matrix, mirrored: bool) -> Matrix:
        from herit.kernels.symmetric import lower_times

        total = np.zeros(columns.shape)
        for part in self.run.map(lambda r: lower_times(matrix, r, columns, mirrored), self.bands):
            total[: len(part)] += part
        return total


class BlasProducts(MatrixProducts):
    """The same by BLAS, for jobs with too few products to repay the loading of a kernel."""

    def _product(self, matrix: Matrix, columns: Matrix, mirrored: bool) -> Matrix:
        product = times_by_rows(matrix, columns.astype(np.float32), self.run, PANEL_ROWS)
        return product / (1 if mirrored else 2)
