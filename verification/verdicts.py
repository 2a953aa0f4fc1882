"""When a figure over replicates counts as a miss."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from herit.data.fit import Row

COVERAGE = (0.92, 0.98)
CONFIDENCE, RESAMPLES = 0.99, 1000
# Each level of a test, and the highest rate of false positives that it may have.
LEVELS = {0.05: 0.05, 0.001: 0.003}

Limits = tuple[float, float]
Interval = tuple[float | None, float | None, float | None, float | None]
"""An estimate, its SE, and the ends of its 95% interval."""


@dataclass(frozen=True)
class Verdict:
    """It fails when the 99% `interval` of `value` lies outside `limits`, or there is none.

    A miss that has a `known_cause` is shown as known, and does not fail the run.
    """

    subject: str
    value: float
    interval: Limits
    limits: Limits
    replicates: int
    details: Row = field(default_factory=dict)
    known_cause: str | None = None

    @property
    def passed(self) -> bool:
        low, high = self.interval
        return bool(high >= self.limits[0] and low <= self.limits[1])

    @property
    def outcome(self) -> str:
        return "pass" if self.passed else "known" if self.known_cause else "FAIL"

    def row(self) -> Row:
        return {
            "subject": self.subject,
            "replicates": self.replicates,
            "value": f"{self.value:.2%}",
            "99% interval": "{:.2%} to {:.2%}".format(*self.interval),
            "limits": "{:.2%} to {:.2%}".format(*self.limits),
            "verdict": self.outcome,
            **self.details,
        }


def rate(subject: str, hits: ArrayLike, limits: Limits, details: Row | None = None) -> Verdict:
    """The share of hits, with an exact binomial interval. `hits` has a row for each replicate.

    Several in a row may depend on each other. They then count as the number of independent ones
    that would give their mean the same variance (Kish's design effect).
    """
    table = np.array(hits, float).reshape(len(hits), -1)
    share, count = table.mean(), table.size
    if table.shape[1] > 1 and (variance := table.mean(1).var(ddof=1) / len(table)):
        count = np.clip(share * (1 - share) / variance, len(table), count)
    found, tail = share * count, (1 - CONFIDENCE) / 2
    low = stats.beta.ppf(tail, found, count - found + 1) if share > 0 else 0.0
    high = stats.beta.isf(tail, found + 1, count - found) if share < 1 else 1.0
    return Verdict(subject, share, (low, high), limits, len(table), details or {})


def resampled(
    subject: str,
    statistic: Callable[[Sequence[np.ndarray]], float],
    groups: Sequence[np.ndarray],
    limits: Limits,
) -> Verdict:
    """Any statistic, with its error from a bootstrap of the replicates (rows) within each group."""
    rng, count = np.random.default_rng(0), sum(map(len, groups))
    draws = [statistic([rng.choice(own, len(own)) for own in groups]) for _ in range(RESAMPLES)]
    degrees = count - len(groups)
    se = np.std(draws) * np.sqrt(count / degrees)
    value, half = statistic(groups), stats.t.isf((1 - CONFIDENCE) / 2, degrees) * se
    return Verdict(subject, value, (value - half, value + half), limits, count, {"SE": f"{se:.2%}"})


def coverage(subject: str, intervals: Sequence[Interval], truth: float) -> Verdict:
    """How often the intervals hold the truth. A replicate without one counts as a miss."""
    estimate, se, low, high = np.array(intervals, float).T
    given = ~np.isnan(low)
    details = {"truth": float(truth), "no interval": int((~given).sum()) or None}
    if given.sum() > 1:
        own = estimate[np.isfinite(estimate)]
        details |= {"mean": float(own.mean()), "SD": float(own.std(ddof=1))}
        details["mean SE"] = float(se[given].mean())
    return rate(subject, (low <= truth) & (truth <= high), COVERAGE, details)


def false_positives(subject: str, p_values: ArrayLike) -> list[Verdict]:
    """How often a true null is rejected at each level. A missing test counts against it."""
    p = np.array(p_values, float)
    return [
        rate(f"P < {level}, {subject}", np.isnan(p) | (p < level), (0, most))
        for level, most in LEVELS.items()
    ]


def each_tail(subject: str, p_values: ArrayLike, estimates: ArrayLike) -> list[Verdict]:
    """Each sign may have half of a two-sided test's false positives, so neither hides the other."""
    p, sign = np.array(p_values, float), np.sign(np.array(estimates, float))
    return [
        rate(f"P < {level}, {side} 0, {subject}", (p < level) & (sign == own), (0, most / 2))
        for side, own in (("below", -1), ("above", 1))
        for level, most in LEVELS.items()
    ]
