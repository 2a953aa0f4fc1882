"""From fitted parameters to heritabilities, shares and enrichments, with jackknife errors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from herit.core.arrays import Mask, Matrix, Vector
from herit.core.design import Column
from herit.core.errors import counted, examples
from herit.core.fit import Component
from herit.core.jackknife import standard_error
from herit.core.tails import student_tail
from herit.summary.loading import DesignSums
from herit.summary.solver import Solution


@dataclass(frozen=True)
class Estimates:
    """Row 0 of each array is from all SNPs. Each later row has one jackknife block left out.

    `inflation` is the intercept `1 + A` or the scaling `C`. The matrices have a column for each
    of the model's.
    """

    inflation: Vector
    h2: Vector
    h2_all: Vector
    tau: Matrix
    contribution: Matrix
    category_h2: Matrix

    @classmethod
    def of(cls, solution: Solution, sums: DesignSums, multiplicative: bool) -> "Estimates":
        theta = np.vstack([solution.theta, solution.deleted])
        inflation = 1 + theta[:, 0]
        tau = theta[:, 1:] / (inflation[:, None] if multiplicative else 1)
        return cls(
            inflation=inflation,
            h2=tau @ sums.h2,
            h2_all=tau @ sums.h2_all,
            tau=tau,
            contribution=tau * sums.h2,
            category_h2=tau @ sums.category_h2.T,
        )

    @classmethod
    def blended(cls, parts: Sequence["Estimates"], weights: Matrix) -> "Estimates":
        """Row `i` is the sum over parts `p` of `weights[p, i]` times that part's row `i`."""
        fields = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*(np.einsum("pi,pi...->i...", weights, np.array(field)) for field in fields))


def with_error(values: Vector) -> tuple[float | None, float | None]:
    """An estimate (row 0) and its jackknife SE. What is not a number is `None`."""
    return number(values[0]), number(standard_error(values[1:]))


def with_errors(values: Mapping[str, Vector]) -> dict[str, Any]:
    """The fields `name` and `name_se` of each."""
    return {
        name + ending: value
        for name, rows in values.items()
        for ending, value in zip(("", "_se"), with_error(rows), strict=True)
    }


def left_out(names: Sequence[str], fitted: Mask) -> list[str]:
    """A note that names the columns which were not fitted, if there are any."""
    left = [name for name, on in zip(names, fitted, strict=True) if not on]
    reason = "left the fit, as all zero or a combination of earlier ones"
    return [f"{counted(len(left), 'column')} {reason}: {examples(left, len(left))}"] if left else []


def number(value: Vector | float) -> float | None:
    """A finite float, or `None`."""
    return float(value) if np.isfinite(value) else None


def one_sided_p(values: Vector) -> float | None:
    """The P value of an estimate (row 0) against its being 0 or less."""
    estimate, se = with_error(values)
    if estimate is None or not se:
        return None
    return number(student_tail(estimate / se, len(values) - 2))


def two_sided_p(values: Vector) -> float | None:
    """The P value of an estimate (row 0) against its being 0."""
    tail = one_sided_p(values * np.sign(values[0]))
    return None if tail is None else 2 * tail


def components(
    columns: Sequence[Column], estimates: Estimates, snp_share: Vector, fitted: Mask
) -> tuple[Component, ...]:
    """What is reported of each column. One that was not `fitted` still has its enrichment."""
    found = []
    for k, column in enumerate(columns):
        category_h2 = estimates.category_h2[:, k]
        with np.errstate(divide="ignore", invalid="ignore"):
            share = category_h2 / estimates.h2
            values = {"h2": category_h2, "share": share, "enrichment": share / snp_share[k]}
            if fitted[k]:
                values |= {"tau": estimates.tau[:, k], "contribution": estimates.contribution[:, k]}
            fields = with_errors(values)
        if fitted[k]:
            fields["tau_p"] = two_sided_p(estimates.tau[:, k])
        if 0 < snp_share[k] < 1:
            # Enrichment is a ratio, with heavy tails. This difference is 0 where it is 1, and has
            # none (Finucane et al. 2015).
            fields["enrichment_p"] = two_sided_p(category_h2 - snp_share[k] * estimates.h2)
        found.append(Component(name=column.name, snp_share=number(snp_share[k]), **fields))
    return tuple(found)
