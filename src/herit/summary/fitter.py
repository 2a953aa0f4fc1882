"""Solving any design of a tagging for one trait."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TypeVar

import numpy as np
import polars as pl

from herit.core.arrays import Matrix, Vector
from herit.core.design import Design
from herit.core.executor import Executor
from herit.core.tagging import Tagging
from herit.summary.blocks import genome_places, jackknife_blocks, prediction_folds
from herit.summary.chi2_bins import chi2_bins
from herit.summary.likelihood import Likelihood
from herit.summary.loading import load_design
from herit.summary.prediction import held_out_correlation
from herit.summary.regression import Regression
from herit.summary.settings import SumHerOptions
from herit.summary.solver import (
    Solution,
    closest_parameters,
    maximum_likelihood,
    weighted_least_squares,
)

Given = TypeVar("Given")
Found = TypeVar("Found")

# A refit that is this near its top predicts as the top does, to about 1% of a standard error.
PREDICTION_TOLERANCE = 1e-4


@dataclass
class Fitter:
    """One trait on one tagging. Each design is solved once."""

    tagging: Tagging
    regression: Regression
    options: SumHerOptions
    executor: Executor
    solved: dict[Design, Solution] = field(default_factory=dict)

    @cached_property
    def blocks(self) -> list[slice]:
        return jackknife_blocks(genome_places(self._snps, self.tagging.window), self.options.blocks)

    @cached_property
    def mean_n(self) -> float:
        return float(np.average(self.regression.n, weights=self._weight))

    @cached_property
    def null_logl(self) -> float:
        """logl with confounding alone."""
        return maximum_likelihood(self._likelihood(np.zeros((0, len(self.regression.n))))).logl

    def solve(self, design: Design) -> Solution:
        """The fit of one design."""
        if design not in self.solved:
            likelihood = self._load(design)
            if self.options.solver == "wls":
                solution = _least_squares(likelihood, design)
            else:
                solution = self._highest(likelihood, design)
            if solution.converged:  # now, since loading the columns again would cost more
                solution = replace(solution, chi2_bins=chi2_bins(likelihood, solution.theta))
            self.solved[design] = solution
        return self.solved[design]

    def prediction(self, design: Design) -> Vector | None:
        """The design's leave-one-chromosome-out correlation, then its jackknife values."""
        start = self.solve(design).theta

        def refit(likelihood: Likelihood) -> Solution:
            if self.options.solver == "wls":
                return _least_squares(likelihood, design)
            return maximum_likelihood(likelihood, start, PREDICTION_TOLERANCE)

        return held_out_correlation(self._load(design), prediction_folds(self._snps), refit)

    def _highest(self, likelihood: Likelihood, design: Design) -> Solution:
        """logl can have several tops. This one is no lower than any nested design solved so far."""
        best = maximum_likelihood(likelihood)
        for other, rival in self.solved.items():
            smaller = other.alpha == design.alpha and len(other.columns) < len(design.columns)
            if smaller and rival.converged and (rival.logl > best.logl or not best.converged):
                expected = 1 + self._load(other).excess(rival.theta)
                start = closest_parameters(likelihood, expected)
                if not best.converged or likelihood.value(1 + likelihood.excess(start)) > best.logl:
                    climbed = maximum_likelihood(likelihood, start)
                    best = max(best, climbed, key=lambda fit: (fit.converged, fit.logl))
        return best

    @property
    def _snps(self) -> pl.DataFrame:
        return self.tagging.snps.select("chrom", "pos", "cm")[self.regression.rows]

    @property
    def _weight(self) -> Vector:
        if self.options.unweighted:
            return np.ones(len(self.regression.n))
        u = self.regression.u
        u = self.tagging.snps["u"].to_numpy()[self.regression.rows] if u is None else u
        return 1 / u.astype(np.float64)

    def _load(self, design: Design) -> Likelihood:
        self.executor.require_memory(
            8 * len(design.columns) * len(self.regression.rows),
            f"Fitting {len(design.columns)} columns to {len(self.regression.rows):,} SNPs",
            "Fit fewer SNPs, with --regression-snps.",
        )
        return self._likelihood(load_design(self.tagging, design, self.regression.rows))

    def _likelihood(self, tagged: Matrix) -> Likelihood:
        chi2, n = self.regression.chi2, self.regression.n
        if self.options.confounding == "additive":
            confounder = n / self.mean_n
        else:
            confounder = np.full(len(n), float(self.options.confounding == "multiplicative"))
        return Likelihood(chi2, n, self._weight, confounder, tagged, self.blocks, self.executor)


def for_each_trait(
    work: Callable[[Fitter, Given], Found], fitters: Sequence[Fitter], given: Sequence[Given]
) -> list[Found]:
    """`work` for each trait: here in turn, on all threads, or side by side on a cluster."""
    first = fitters[0]
    if first.executor.scheduler is None or len(fitters) == 1:
        return list(map(work, fitters, given))
    # The tagging is sent once. What a worker solves comes back, for the steps that follow.
    blank = partial(Fitter, first.tagging, options=first.options, executor=first.executor.serial())
    tasks = [(f.regression, f.solved, own) for f, own in zip(fitters, given, strict=True)]
    done = list(first.executor.spread(partial(_on_worker, work, blank), tasks, "Fitting traits"))
    for fitter, (_, solved) in zip(fitters, done, strict=True):
        fitter.solved = solved
    return [found for found, _ in done]


def _on_worker(
    work: Callable[[Fitter, Given], Found],
    blank: Callable[..., Fitter],
    task: tuple[Regression, dict[Design, Solution], Given],
) -> tuple[Found, dict[Design, Solution]]:
    regression, solved, given = task
    fitter = blank(regression, solved=solved)
    return work(fitter, given), fitter.solved


def _least_squares(likelihood: Likelihood, design: Design) -> Solution:
    """WLS, with weights from the fit of one column: the base, or the sum of a model's bins."""
    base = [k for k, column in enumerate(design.columns) if column.category == ()][:1]
    tagged = likelihood.tagged[base] if base else likelihood.tagged.sum(0, keepdims=True)
    simple = replace(likelihood, tagged=tagged)
    first = maximum_likelihood(simple)
    solution = weighted_least_squares(likelihood, 1 + simple.excess(first.theta))
    return replace(solution, converged=first.converged)
