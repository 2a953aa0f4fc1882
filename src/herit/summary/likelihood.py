"""The approximate likelihood of summary statistics (Speed et al. 2020), and its derivatives.

Every kind of confounding makes the expected statistic linear in the parameters `theta`:

    E_j = 1 + x_j . theta,    x_j = (c_j, n_j T_j).

Additive confounding has `c_j = n_j / mean(n)` and `theta = (A, tau)`. Multiplicative confounding
has `c_j = 1` and `theta = (C - 1, C tau)`. Without confounding, `c_j = 0`.

Each SNP's term is in `herit.data.gamma`. They are added up by NumPy or, for many SNPs, by kernels.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from herit.data.arrays import Mask, Matrix, Vector
from herit.data.gamma import IMPLAUSIBLE_EXPECTED, floored, log_likelihoods, slope_and_curvature
from herit.run import Run, spans
from herit.summary.regression import (
    VALUES_IN_CACHE,
    VALUES_PER_TASK,
    WIDE,
    WIDTH_OF_OVERHEAD,
    WeightedRegression,
    block_groups,
    block_sums,
    by_kernel,
    kernels,
    snps_in,
)

# With fewer SNPs than this, NumPy fits a model in less time than Numba takes to load. In a wide
# model, each counts as the square of the columns over `WIDE`.
FEWEST_SNPS_FOR_KERNELS = 100_000

Curvature = Literal["observed", "expected"]


@dataclass(frozen=True)
class Derivatives:
    """Per jackknife block (first axis): logl, its gradient, and minus its Hessian.

    `least_expected` is the lowest `E` of any SNP, and `least_beyond` that at another `theta`.
    """

    logl: Vector
    gradient: Matrix
    information: Matrix
    least_expected: float
    least_beyond: float


@dataclass(frozen=True)
class Likelihood:
    """One trait under one design. `tagged` is `T`, a row per column of the model."""

    chi2: Vector
    n: Vector
    weight: Vector
    confounder: Vector
    tagged: Matrix
    blocks: Sequence[slice]
    run: Run

    @property
    def size(self) -> int:
        """The length of `theta`."""
        return 1 + len(self.tagged)

    @property
    def compiled(self) -> bool:
        """Whether kernels make the sums."""
        return len(self.n) * max(self.size / WIDE, 1) ** 2 >= FEWEST_SNPS_FOR_KERNELS

    def _by_kernel(self, kernel: Callable[..., Any], *arguments: Any) -> list[Any]:
        columns = self.confounder, self.n, self.tagged
        work = partial(kernel, columns, self.chi2, self.weight, *arguments)
        return by_kernel(work, self.blocks, self.size, self.run)

    def without(self, snps: slice) -> "Likelihood":
        """The same likelihood with a stretch of SNPs held out."""
        weight = self.weight.copy()
        weight[snps] = 0
        return replace(self, weight=weight)

    def value(self, expected: Vector) -> float:
        """logl at the given `E`."""
        work = partial(self._value, expected)
        return sum(self.run.map(work, spans(len(expected), VALUES_PER_TASK // 16)))

    def _value(self, expected: Vector, snps: slice) -> float:
        parts = spans(snps, snps_in(VALUES_IN_CACHE, 4))
        terms = (log_likelihoods(self.chi2[at], expected[at], self.weight[at]) for at in parts)
        return sum(float(own.sum()) for own in terms)

    def excess(self, theta: Vector, snps: slice | None = None) -> Vector:
        """`x . theta`, which is `E - 1`, for a run of the SNPs or all."""
        tasks = spans(snps or len(self.n), snps_in(VALUES_PER_TASK, self.size + WIDTH_OF_OVERHEAD))
        if not self.compiled:
            return np.concatenate(list(self.run.map(partial(self._excess, theta), tasks)))
        found = np.empty(tasks[-1].stop - tasks[0].start)
        columns = self.confounder, self.n, self.tagged
        fill = partial(kernels().excess, columns, np.array(theta), found, tasks[0].start)
        by_kernel(fill, tasks, self.size, self.run)
        return found

    def _excess(self, theta: Vector, snps: slice) -> Vector:
        parts = spans(snps, snps_in(VALUES_IN_CACHE, self.size))
        tagged = np.concatenate([theta[1:] @ self.tagged[:, at].astype(float) for at in parts])
        return theta[0] * self.confounder[snps] + self.n[snps] * tagged

    def derivatives(
        self, theta: Vector, curvature: Curvature, beyond: Vector | None = None
    ) -> Derivatives:
        """The derivatives at `theta`, with the observed information or its expectation."""
        observed = curvature == "observed"
        thetas = np.array([theta, theta if beyond is None else beyond])
        if self.compiled:
            parts = self._by_kernel(kernels().derivatives, thetas, observed)
            sums, expected = (np.concatenate([own[at] for own in parts], at) for at in (0, 1))
            logl, sums = sums[:, -1, -1], sums[:, :, :-1]
        else:
            expected = np.empty((2, len(self.n)))
            terms = partial(self._terms, thetas, observed, expected)
            sums = block_sums(terms, self.blocks, self.size, self.run)
            by_snp = log_likelihoods(self.chi2, expected[0], self.weight)
            logl = np.add.reduceat(by_snp, [block.start for block in self.blocks])
        return Derivatives(logl, sums[:, -1], sums[:, :-1], *expected.min(1).tolist())

    def _terms(
        self, thetas: Matrix, observed: bool, expected: Matrix, snps: slice
    ) -> tuple[Matrix, Matrix]:
        """The rows `(curvature * x, slope)` and `x`. `expected` is filled in on the way."""
        n, x = self.n[snps], self._x_over_n(snps)
        expected[:, snps] = 1 + thetas @ x * n
        e = expected[0, snps]
        slope, curvature = slope_and_curvature(self.chi2[snps], e, self.weight[snps], observed)
        left = np.empty((self.size + 1, len(n)))
        np.multiply(x, curvature * n * n, out=left[:-1])
        left[-1] = slope * n
        return left, x

    def _x_over_n(self, snps: slice) -> Matrix:
        """With `n` left to the weights, `T` is only converted."""
        x = np.empty((self.size, snps.stop - snps.start))
        x[0], x[1:] = self.confounder[snps] / self.n[snps], self.tagged[:, snps]
        return x

    def gradients_without(self, thetas: Matrix, chosen: Mask) -> Matrix:
        """The gradient of logl without each `chosen` block, at its row of `thetas`, in one pass.

        It is NaN where an `E` of the other blocks is implausibly low.
        """
        thetas = thetas[chosen]

        def terms(snps: slice) -> tuple[Matrix, Matrix]:
            n, x = self.n[snps], self._x_over_n(snps)
            e = 1 + thetas @ x * n
            slope = slope_and_curvature(self.chi2[snps], e, self.weight[snps], False)[0]
            return np.where(e < IMPLAUSIBLE_EXPECTED, np.nan, slope * n), x

        if self.compiled:
            sums = np.concatenate(self._by_kernel(kernels().gradients, thetas))
        else:
            sums = block_sums(terms, self.blocks, self.size, self.run)
        return sums.sum(0, where=~np.eye(len(chosen), dtype=bool)[:, chosen, None])

    def regression(self, expected: Vector) -> WeightedRegression:
        """`S - 1` on `x`, with the weights `1 / (2 u E^2)` of the given `E`."""
        return WeightedRegression(
            size=self.size,
            tagged=lambda snps: self.tagged[:, snps],
            n=self.n,
            confounder=self.confounder,
            response=floored(self.chi2) - 1,
            weight=(self.weight / (2 * floored(expected) ** 2)).__getitem__,
            blocks=self.blocks,
            run=self.run,
            compiled=self.compiled,
        )

    def block_values(self, thetas: Matrix) -> Vector:
        """The logl of each block, at its own row of `thetas`.

        An `E` is raised to the least that is plausible, so that no single SNP outweighs the rest.
        """
        if self.compiled:
            starts = np.array([block.start for block in self.blocks])
            return np.concatenate(self._by_kernel(kernels().block_values, thetas, starts))

        def values(group: slice) -> list[float]:
            found = []
            for block, theta in zip(self.blocks[group], thetas[group], strict=True):
                expected = np.maximum(1 + self._excess(theta, block), IMPLAUSIBLE_EXPECTED)
                found.append(log_likelihoods(self.chi2[block], expected, self.weight[block]).sum())
            return found

        return np.concatenate(list(self.run.map(values, block_groups(self.blocks, self.size))))
