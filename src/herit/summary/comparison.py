"""Summaries of models over traits: Table 1 and Figure 1 of Speed et al. 2020."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations

import numpy as np

from herit.core.arrays import Vector
from herit.core.design import Family
from herit.core.fit import Row
from herit.summary.sumher import ModelFits, SumHerFit

REFERENCE_MODEL = "gcta"


def reference_model(models: Mapping[str, ModelFits]) -> str:
    """The model that logl is given relative to."""
    converged = [name for name, fits in models.items() if all(f.converged for f in fits.chosen)]
    return REFERENCE_MODEL if REFERENCE_MODEL in converged else next(iter(converged or models))


def ranking(models: Mapping[str, ModelFits]) -> list[Row]:
    """A row per model, the best first: by mean AIC or, where there is no logl, by mean `loco_r`.

    Every mean covers the same traits for all models, so a model that failed on a trait has none.
    """
    reference = models[reference_model(models)].chosen
    with_logl = [at for at, fit in enumerate(reference) if fit.logl is not None]

    def gain(fits: Sequence[SumHerFit], name: str) -> float:
        return _mean((_values(fits, name) - _values(reference, name))[with_logl])

    def merit(name: str) -> float:
        fits = models[name].chosen
        value = -gain(fits, "aic") if with_logl else _mean(_values(fits, "loco_r"))
        return -np.inf if np.isnan(value) else value

    order = sorted(models, key=merit, reverse=True)
    best = models[order[0]].chosen
    aics = np.array([_values(models[name].chosen, "aic")[with_logl] for name in order])
    winners = np.where(np.isnan(aics), np.inf, aics).argmin(0)

    def relative(fits: Sequence[SumHerFit], name: str) -> float:
        return _mean(_values(fits, name)) / (_mean(_values(best, name)) or np.nan)

    rows: list[Row] = []
    for at, name in enumerate(order):
        fits = models[name].chosen
        row = {
            "model": name,
            "variant": fits[0].variant,
            "rank": at + 1 if np.isfinite(merit(name)) else None,
            "k": max((fit.k for fit in fits if fit.k is not None), default=None),
            "mean_logl_gain": gain(fits, "logl"),
            "mean_aic_change": gain(fits, "aic"),
            "traits_best": int((winners == at).sum()) if with_logl else None,
            "mean_loco_r": _mean(_values(fits, "loco_r")),
            "mean_h2": _mean(_values(fits, "h2")),
            "relative_h2": relative(fits, "h2"),
            "relative_intercept": relative(fits, "intercept"),
            "relative_scaling": relative(fits, "scaling"),
        }
        rows.append({key: None if value != value else value for key, value in row.items()})
    return rows


def concordances(models: Mapping[str, ModelFits], families: Sequence[Family]) -> list[Row]:
    """For each pair of models, Lin's concordance of their enrichments, averaged over traits.

    It covers the function indicators where a `+1fun` model names them, and else every 0/1
    annotation. In a `+1fun` model, each indicator's enrichment comes from its own variant.
    """
    designs = [design for family in families for design in family.designs]
    names = {design.variant for design in designs if design.variant is not None} or {
        column.name
        for design in designs
        for column in design.columns
        if column.category and all(factor.bounds is None for factor in column.category)
    }
    means = {model: _mean_enrichments(fits, names) for model, fits in models.items()}
    rows: list[Row] = []
    for first, second in combinations(means, 2):
        shared = [name for name in means[first] if name in means[second]]
        if len(shared) >= 2:
            x, y = (np.array([means[model][name] for name in shared]) for model in (first, second))
            pair = {"model": first, "model2": second, "annotations": len(shared)}
            rows.append(pair | {"concordance": lin_concordance(x, y)})
    return rows


def lin_concordance(x: Vector, y: Vector) -> float:
    """`2 cov(x, y) / (var x + var y + (mean x - mean y)^2)` (Lin 1989)."""
    covariance = np.mean((x - x.mean()) * (y - y.mean()))
    return float(2 * covariance / (x.var() + y.var() + (x.mean() - y.mean()) ** 2 or np.nan))


def _mean_enrichments(fits: ModelFits, names: Iterable[str]) -> dict[str, float]:
    found: dict[str, list[float]] = {}
    for fit in fits.variants or fits.chosen:
        for component in fit.components:
            if component.name in names and component.enrichment is not None:
                found.setdefault(component.name, []).append(component.enrichment)
    every_trait = len(fits.chosen)
    return {name: float(np.mean(own)) for name, own in found.items() if len(own) == every_trait}


def _values(fits: Sequence[SumHerFit], name: str) -> Vector:
    return np.array([getattr(fit, name) for fit in fits], float)


def _mean(values: Vector) -> float:
    return float(values.mean()) if len(values) else np.nan
