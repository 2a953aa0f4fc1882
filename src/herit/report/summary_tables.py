"""What `sumher`, `compare` and `screen` print."""

from collections.abc import Sequence

from herit.core.errors import counted
from herit.core.fit import Component, Row
from herit.report.cells import alpha_text, formatted, model_name, with_se
from herit.summary.screen import CandidateTest
from herit.summary.sumher import SumHerFit

MOST_COMPONENTS = 25
MOST_TRAITS = 3
MOST_CANDIDATES = 15

Tables = dict[str, Sequence[Row]]


def estimates(fits: Sequence[SumHerFit]) -> Tables:
    """A row per fit and, for a single fit of several columns, its components."""
    rows = [
        {"trait": fit.trait, "model": model_name(fit.model, fit.variant), "K": fit.k}
        | _estimates(fit)
        | {"logl": _fixed(fit.logl), "SNPs": fit.n_snps}
        for fit in fits
    ]
    tables: Tables = {"": rows}
    if len(fits) == 1 and len(components := fits[0].components) > 1:
        title = "Components"
        if len(components) > MOST_COMPONENTS:
            title = f"The {MOST_COMPONENTS} most significant of {len(components)} components"
            components = tuple(sorted(components, key=_least_p)[:MOST_COMPONENTS])
        tables[title] = [_component(component) for component in components]
    return tables


def comparison(fits: Sequence[SumHerFit], ranking: Sequence[Row], baseline: str) -> Tables:
    """Each trait's models from the best down, if the traits are few, and the means over several."""
    traits = list(dict.fromkeys(fit.trait for fit in fits))
    tables: Tables = {}
    for trait in traits if len(traits) <= MOST_TRAITS else ():
        own = [fit for fit in fits if fit.trait == trait]
        zero = next(fit for fit in own if fit.model == baseline)
        title = f"{trait}: {zero.n_snps:,} SNPs. logl and AIC are relative to {baseline}."
        tables[title] = [
            {
                "model": model_name(fit.model, fit.variant),
                "K": fit.k,
                "logl": _fixed(fit.logl, zero.logl),
                "AIC": _fixed(fit.aic, zero.aic),
                "LOCO r": with_se(fit.loco_r, fit.loco_r_se),
            }
            | _estimates(fit)
            for fit in sorted(own, key=lambda f: (not f.converged, f.aic or 0, -(f.loco_r or 0)))
        ]
    if len(traits) > 1:
        title = (
            f"Means over {len(traits)} traits. logl and AIC are relative to {baseline}, and the "
            f"estimates to {ranking[0]['model']}."
        )
        tables[title] = [
            {
                "model": row["model"],
                "K": row["k"],
                "logl": _fixed(row["mean_logl_gain"]),
                "AIC": _fixed(row["mean_aic_change"]),
                "best for": row["traits_best"],
                "LOCO r": row["mean_loco_r"],
                "h2": row["relative_h2"],
                "intercept": row["relative_intercept"],
                "scaling": row["relative_scaling"],
            }
            for row in ranking
        ]
    return tables


def _estimates(fit: SumHerFit) -> dict[str, str | None]:
    return {
        "h2": with_se(fit.h2, fit.h2_se) if fit.converged else "did not converge",
        "liability h2": with_se(fit.h2_liability, fit.h2_liability_se),
        "large loci": with_se(fit.large_effect_h2),
        "intercept": with_se(fit.intercept, fit.intercept_se),
        "scaling": with_se(fit.scaling, fit.scaling_se),
        "alpha": alpha_text(fit),
    }


def _component(component: Component) -> Row:
    return {
        "name": component.name,
        "SNPs": component.snp_share,
        "share": with_se(component.share, component.share_se),
        "enrichment": with_se(component.enrichment, component.enrichment_se),
        "P": formatted(component.enrichment_p, ".2g"),
        "tau": with_se(component.tau, component.tau_se),
    }


def _least_p(component: Component) -> float:
    return min((p for p in (component.enrichment_p, component.tau_p) if p is not None), default=1)


def _fixed(value: float | None, origin: float | None = 0.0) -> str | None:
    return None if value is None or origin is None else f"{value - origin:.2f}"


def top_candidates(tests: Sequence[CandidateTest]) -> tuple[str, list[Row]]:
    """A title, and the most significant of one trait's tests."""
    top = sorted(tests, key=lambda test: 2 if test.p is None else test.p)[:MOST_CANDIDATES]
    title = (
        f"{tests[0].trait}: {len(top)} of {counted(len(tests), 'candidate')} on {tests[0].model}"
    )
    return title, [
        {
            "candidate": test.candidate,
            "logl gain": formatted(test.logl_gain, ".2f"),
            "tau": with_se(test.tau, test.tau_se),
            "enrichment": with_se(test.enrichment, test.enrichment_se),
            "P": formatted(test.p, ".2g"),
            "FDR": formatted(test.fdr, ".2g"),
        }
        for test in top
    ]
