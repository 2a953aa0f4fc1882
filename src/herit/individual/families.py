"""Choosing among the members of a `+1fun` or `+alpha` model, with any estimator on GRMs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from herit.core.design import Design, Family
from herit.core.parabola import Peak
from herit.core.tails import chi2_tail
from herit.individual.estimates import GrmFit, interval
from herit.individual.reml import RemlFit

Fitter = Callable[[Design, Sequence[int] | None], Sequence[GrmFit]]
"""Fits one design. It gives the fits at the positions asked for, or all for `None`."""


@dataclass(frozen=True)
class FamilyFits:
    """The chosen fit of each trait, and every fit that was tried."""

    chosen: Sequence[GrmFit]
    members: Sequence[GrmFit]


def fit_family(family: Family, fit: Fitter) -> FamilyFits:
    """Each trait gets its own alpha. The variant is the best over all traits together."""
    members: list[GrmFit] = []
    by_variant = []
    for variant, designs in family.variants().items():
        nodes = [[replace(f, variant=variant) for f in fit(design, None)] for design in designs]
        members += [each for node in nodes for each in node]
        best = _with_alpha(designs, nodes, fit) if family.fits_alpha else nodes[0]
        by_variant.append([replace(each, variant=variant) for each in best])
    merits = np.array([_merits(fits) for fits in by_variant])
    fitted = np.isfinite(merits)
    losses = np.subtract(merits, merits.max(0), out=np.zeros_like(merits), where=fitted)
    chosen = max(range(len(merits)), key=lambda at: (fitted[at].sum(), losses[at].sum()))
    return FamilyFits(by_variant[chosen], members if len(family.designs) > 1 else ())


def _merits(fits: Sequence[GrmFit]) -> list[float]:
    return [-np.inf if fit.merit is None else fit.merit for fit in fits]


def _with_alpha(
    designs: Sequence[Design], nodes: Sequence[Sequence[GrmFit]], fit: Fitter
) -> list[GrmFit]:
    """Refit each trait at the top of the parabola through its best node and those beside it."""
    profiles = list(zip(*nodes, strict=True))
    best = [profile[int(np.argmax(_merits(profile)))] for profile in profiles]
    parabolas = {at: p for at, profile in enumerate(profiles) if (p := _parabola(profile))}
    for alpha in {parabola.top for parabola in parabolas.values()}:
        wanted = [at for at, p in parabolas.items() if p.top == alpha != best[at].alpha]
        refits = fit(replace(designs[0], alpha=alpha), wanted) if wanted else ()
        for at, refit in zip(wanted, refits, strict=True):
            best[at] = (best[at], refit)[int(np.argmax(_merits([best[at], refit])))]
    return [
        _counting_alpha(each, designs, parabolas.get(at)) if each.converged else each
        for at, each in enumerate(best)
    ]


@dataclass(frozen=True)
class Parabola:
    """The profile near its top, and the slope of h2 along it."""

    top: float
    se: float
    h2_slope: float


def _parabola(profile: Sequence[GrmFit]) -> Parabola | None:
    best = int(np.argmax(_merits(profile)))
    near = profile[max(best - 1, 0) : best + 2]
    if len(near) < 3 or not all(fit.converged for fit in near):
        return None
    alphas = np.array([fit.alpha for fit in near])
    peak = Peak.of(alphas, np.array(_merits(near)))
    if peak.se is None:
        return None
    top = round(peak.top, 2) + 0.0  # rounded, so that traits share GRMs
    h2 = np.polyfit(alphas, np.array([fit.h2 for fit in near]), 2)
    return Parabola(top, peak.se, float(2 * h2[0] * top + h2[1]))


def _counting_alpha(fit: GrmFit, designs: Sequence[Design], parabola: Parabola | None) -> GrmFit:
    """Add alpha to the parameters, the test and the uncertainty of h2."""
    fields: dict[str, Any] = {"k": (fit.k or 0) + 1}
    if isinstance(fit, RemlFit) and fit.aic is not None:
        fields["aic"] = fit.aic + 2
        if fit.lrt is not None and fit.df is not None and fit.method == "reml":
            tail = chi2_tail(fit.lrt, fit.df + 1)
            fields |= {"df": fit.df + 1, "p": max(tail, fit.p or 0)}
    if parabola is None:
        bound = {designs[0].alpha: "at most", designs[-1].alpha: "at least"}.get(fit.alpha or 0)
        why = f"fits best at the edge of the grid, so its estimate is {bound} {fit.alpha:g}"
        note = f"alpha {why if bound else 'has no SE: a fit beside the best one did not converge'}"
        return replace(fit, **fields, alpha_bound=bound, notes=(*fit.notes, note))  # type: ignore[arg-type]
    fields["alpha_se"] = parabola.se
    if fit.h2 is not None and fit.h2_se:
        se = float(np.hypot(fit.h2_se, parabola.h2_slope * parabola.se))
        fields |= {"h2_se": se} | interval(fit.h2, se)
        if fit.h2_liability_se is not None:
            fields["h2_liability_se"] = fit.h2_liability_se * se / fit.h2_se
    return replace(fit, **fields)
