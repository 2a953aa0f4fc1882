"""Products with a design's GRMs, each by one pass over the genotypes.

    A_k v = X' diag(a_k / 2f(1-f)) X v / sum_j a_jk

With missing calls, the divisor of a pair covers the SNPs called in both, which no pass can give.
Its expectation stands in: `sum_j a_jk c_j^2` for the call rates `c_j` of the SNPs, times each
person's own call rate over the mean. The diagonal is exact.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import polars as pl

from herit.core.arrays import Index, Matrix, Vector
from herit.core.design import UNIFORM
from herit.core.executor import Executor
from herit.individual.matrix_free.calls import Block, Calls, Columns, Stretch
from herit.models.columns import ModelColumns

LABEL = "Passes over the SNPs"


@dataclass(frozen=True)
class Task:
    """A stretch of SNPs, and their `a`."""

    stretch: Stretch
    columns: ModelColumns

    def blocks(self, mixture: Matrix) -> Iterator[tuple[Block, Matrix, Matrix]]:
        """Each block's SNPs with any weight in `a @ mixture`, that weight, and their variance."""
        for snps in self.stretch.blocks():
            weights = self.columns.values(snps).T @ mixture
            if len(rows := np.flatnonzero(weights.any(1))):
                freq = self.stretch.genotypes.freq[snps][rows, None]
                yield self.stretch.block(snps, rows), weights[rows], 2 * freq * (1 - freq)


def _product(mixture: Matrix, columns: Columns, task: Task) -> Matrix | None:
    """Either `mixture` or `columns` has one column."""
    return _total(
        block.combined(block.scores(columns) * (weights / variance))
        for block, weights, variance in task.blocks(mixture)
    )


def _quadratics(mixture: Matrix, columns: Columns, task: Task) -> Matrix | None:
    return _total(
        (weights / variance).T @ block.scores(columns) ** 2
        for block, weights, variance in task.blocks(mixture)
    )


def _tally(mixture: Matrix, power: int, task: Task) -> Matrix | None:
    return _total(
        block.combined(weights / variance ** (power / 2), power)
        for block, weights, variance in task.blocks(mixture)
    )


def _total(parts: Iterator[Matrix]) -> Matrix | None:
    first = next(parts, None)
    return None if first is None else sum(parts, first)


class ImplicitGrms:
    """The GRMs of the columns of `a`, as things to multiply by. `passes` counts the work."""

    def __init__(self, calls: Calls, a: ModelColumns, executor: Executor) -> None:
        self.calls, self.executor, self.passes = calls, executor, 0
        self.n, self.count = calls.genotypes.n_people, len(a.terms)
        self.tasks = [
            Task(s, a.select(n)) for s, n in zip(calls.stretches, calls.spans, strict=True)
        ]
        self.gappy = bool((calls.call_rates < 1).any())
        powers = calls.call_rates[:, None] ** np.arange(3)
        sums: Matrix = np.sum([a.values(snps) @ powers[snps] for snps in calls.spans], axis=0)
        self.weights, self._called, self._divisors = sums[:, 0], sums[:, 1], sums[:, 2]

    @classmethod
    def of_gcta(cls, calls: Calls, executor: Executor) -> "ImplicitGrms":
        """The one GRM in which every SNP has weight 1."""
        maf = pl.Series(calls.genotypes.maf)
        return cls(calls, ModelColumns.of([UNIFORM], lambda _: maf), executor)

    def times(self, weights: Vector, columns: Matrix) -> Matrix:
        """`sum_k weights_k A_k columns`."""
        return self._times(weights[:, None], columns)

    def each_times(self, vector: Vector) -> Matrix:
        """`A_k vector`, as people by GRMs."""
        return self._times(np.eye(self.count), vector[:, None])

    def quadratics(self, columns: Matrix) -> Matrix:
        """`c' A_k c` for each column `c`, as columns by GRMs. This takes half a pass."""
        excess = self._for_gaps[1]
        work = partial(_quadratics, np.diag(1 / self._divisors), self._laid_out(columns))
        found = self._pass(work, np.zeros((self.count, columns.shape[1]))).T
        return found + (columns * columns).T @ excess if self.gappy else found

    @cached_property
    def diagonals(self) -> Matrix:
        """The diagonals, as people by GRMs."""
        return np.divide(
            self._squares, self._shares, out=np.zeros_like(self._squares), where=self._shares > 0
        )

    def _times(self, mixture: Matrix, columns: Matrix) -> Matrix:
        scale, excess = self._for_gaps
        work = partial(_product, mixture / self._divisors[:, None], self._laid_out(columns))
        found = self._by_person(work, max(mixture.shape[1], columns.shape[1]))
        return scale * found + excess @ mixture * columns if self.gappy else found

    def _laid_out(self, columns: Matrix) -> Columns:
        return self.calls.laid_out(columns * self._for_gaps[0] if self.gappy else columns)

    @cached_property
    def _squares(self) -> Matrix:
        return self._by_person(partial(_tally, np.diag(1 / self.weights), 2), self.count)

    @cached_property
    def _shares(self) -> Matrix:
        """The share of each GRM's weight that each person has calls for."""
        if not self.gappy:
            return np.ones((self.n, self.count))
        return self._by_person(partial(_tally, np.diag(1 / self.weights), 0), self.count)

    @cached_property
    def _for_gaps(self) -> tuple[Matrix, Matrix]:
        """Each person's factor, and what each diagonal then lacks."""
        if not self.gappy:
            return np.empty(0), np.empty(0)
        rates = self._shares @ self.weights[:, None] / self._called.sum()
        scale = np.divide(1, rates, out=np.zeros_like(rates), where=rates > 0)
        return scale, self.diagonals - scale**2 * self._squares * self.weights / self._divisors

    def _by_person(self, work: Callable[[Task], Matrix | None], width: int) -> Matrix:
        return self._pass(work, np.zeros((self.calls.rows, width)))[self.calls.places]

    def _pass(self, work: Callable[[Task], Matrix | None], total: Matrix) -> Matrix:
        """Tasks add up in their order, whoever ran them."""
        for part in self.executor.spread(work, self.tasks, LABEL):
            if part is not None:
                total += part[: len(total)]
        self.passes += 1
        return total


@dataclass(frozen=True)
class Projected:
    """`M A_k M` among some `people`, where `M` projects out the orthonormal `basis`.

    `times`, `each_times` and `quadratics` take columns that are projected already.
    """

    grms: ImplicitGrms
    people: Index
    basis: Matrix

    @property
    def degrees_of_freedom(self) -> int:
        return len(self.people) - self.basis.shape[1]

    def project(self, columns: Matrix) -> Matrix:
        return columns - self.basis @ (self.basis.T @ columns)

    def unprojected(self, weights: Vector, columns: Matrix) -> Matrix:
        """`sum_k weights_k A_k columns`."""
        return self.grms.times(weights, self._among_all(columns))[self.people]

    def times(self, weights: Vector, columns: Matrix) -> Matrix:
        return self.project(self.unprojected(weights, columns))

    def each_times(self, vector: Vector) -> Matrix:
        return self.project(self.grms.each_times(self._among_all(vector))[self.people])

    def quadratics(self, columns: Matrix) -> Matrix:
        return self.grms.quadratics(self._among_all(columns))

    @cached_property
    def traces(self) -> Vector:
        """`tr(M A_k M)`, exactly."""
        return self.grms.diagonals[self.people].sum(0) - self.quadratics(self.basis).sum(0)

    def _among_all(self, columns: Matrix) -> Matrix:
        if len(self.people) == self.grms.n:
            return columns
        padded = np.zeros((self.grms.n, *columns.shape[1:]))
        padded[self.people] = columns
        return padded
