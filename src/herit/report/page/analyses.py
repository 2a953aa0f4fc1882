"""The fits of all files, grouped for the page, with their intervals."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from herit.data.estimate import half_width
from herit.data.fit import IDENTITY, Component, Fit, Quintile, Row, components_and_sums
from herit.data.grouping import grouped
from herit.data.tails import Z_95
from herit.models.model import ALPHA_SUFFIX
from herit.report.contents import (
    Ranking,
    is_pair,
    method_name,
    model_name,
    single_fits,
)
from herit.report.table import get
from herit.results import Results

SIGNIFICANCE = 0.05
BONFERRONI = f"P < {SIGNIFICANCE} after Bonferroni's correction"
MODELS_PER_RUN = 2
MAF_BIN = re.compile(r"maf_([\d.]+(?:e-\d+)?)-([\d.]+(?:e-\d+)?)")


class Interval(NamedTuple):
    """An estimate, and half the width of its 95% interval."""

    value: float
    half: float | None = None


@dataclass(frozen=True)
class Analysis:
    """One model, fitted by one method in one run, to each trait or pair of traits."""

    label: str
    source: str
    run: Results
    fits: Sequence[Fit]

    @property
    def of_pairs(self) -> bool:
        return is_pair(self.fits[0])

    def title(self, subject: str) -> str:
        return f"{subject}: {self.label}" + f", {self.fits[0].trait}" * (len(self.fits) == 1)


def analyses(runs: Mapping[str, Results]) -> list[Analysis]:
    """Within a run, the preferred model leads. Labels say only what tells them apart."""
    several = len({method_name(f) for run in runs.values() for f in single_fits(run)}) > 1
    found = []
    for source, run in runs.items():
        ranking, fits = Ranking(run), [*single_fits(run), *filter(is_pair, run.fits)]
        order = [*ranking.models[ranking.preferred :][:1], *ranking.models]
        first = sorted(ranking.fits, key=lambda fit: order.index(fit.model))
        groups = grouped(fits, _kind)
        for own in (groups[kind] for kind in dict.fromkeys(map(_kind, [*first, *fits]))):
            method = f"{method_name(own[0])} " * (several or is_pair(own[0]))
            named = replace(max(own, key=lambda fit: fit.converged), variant=None)
            found.append(Analysis(method + model_name(named), source, run, own))

    def keys(analysis: Analysis) -> set[tuple[str, str, str | None]]:
        return {(analysis.label, fit.trait, get(fit, "trait2")) for fit in analysis.fits}

    uses = Counter(key for analysis in found for key in keys(analysis))
    return [
        replace(a, label=f"{a.label} [{a.source}]") if any(uses[k] > 1 for k in keys(a)) else a
        for a in found
    ]


def _kind(fit: Fit) -> tuple[str, str, bool]:
    return fit.method, fit.model, is_pair(fit)


def reach(fit: Fit) -> float:
    """How many SEs a 95% interval reaches: as the fit's own, which allows for few blocks."""
    for name in ("rg", "h2"):
        own, se, high = (get(fit, name + end) for end in ("", "_se", "_high"))
        if own is not None and se and high is not None and high > own:
            return (high - own) / se
    return Z_95


def interval(fit: Fit, name: str, part: Component | Quintile | None = None) -> Interval | None:
    """One estimate of a fit, or of one of its components."""
    value, se = get(part or fit, name), get(part or fit, f"{name}_se")
    if value is None or not fit.converged:
        return None
    return Interval(value, None if se is None else reach(fit) * se)


def row_interval(row: Row, name: str) -> Interval | None:
    """One estimate in a row of a table, by Student's t if the row has a `df`."""
    value, se = row.get(name), row.get(f"{name}_se")
    width = half_width(row["df"]) if row.get("df") else Z_95
    return None if value is None else Interval(value, se and width * se)


def heritability(fit: Fit) -> Interval | None:
    """h2, on the liability scale if the fit has it there."""
    return interval(fit, "h2_liability") or interval(fit, "h2")


def scaled_trait(fit: Fit) -> str:
    """The trait's name, with the scale that `heritability` gives."""
    return fit.trait if fit.h2_liability is None else f"{fit.trait} (liability)"


def significant_pairs(fits: Sequence[Fit]) -> list[Fit]:
    """The genetic correlations that differ from 0, by `criterion`."""
    tested = [fit for fit in fits if None not in (get(fit, "rg"), get(fit, "p"))]
    if _have_fdr(tested):
        return [f for f in tested if get(f, "fdr") is not None and get(f, "fdr") < SIGNIFICANCE]
    return [fit for fit in tested if get(fit, "p") * len(tested) < SIGNIFICANCE]


def criterion(fits: Sequence[Fit]) -> str:
    """What makes a pair significant. GREML's fits, and those of older files, have no FDR."""
    if _have_fdr(fits):
        return f"a false discovery rate under {SIGNIFICANCE:.0%}"
    return BONFERRONI


def _have_fdr(fits: Sequence[Fit]) -> bool:
    return any(get(fit, "fdr") is not None for fit in fits)


def shared_trait(fits: Sequence[Fit]) -> str | None:
    """The first trait of every pair, where one was set against many."""
    first, *others = {fit.trait for fit in fits}
    return None if others or len(fits) < 2 else first


def annotations(fit: Fit) -> list[Component]:
    """The components that have an enrichment, but for the whole genome and bins of MAF."""
    return [
        part
        for part in components_and_sums(fit)
        if fit.converged and part.enrichment is not None and part.snp_share != 1
        if not MAF_BIN.match(part.name) and not part.name.startswith("ld_q")
    ]


def maf_bins(fit: Fit) -> list[tuple[tuple[str, ...], Component]]:
    """The bins of MAF that have an h2, each after its two edges."""
    return [
        (edges.groups(), part)
        for part in components_and_sums(fit)
        if fit.converged and part.h2 is not None and (edges := MAF_BIN.fullmatch(part.name))
    ]


def leading(
    analyses: Sequence[Analysis], parts: Callable[[Fit], Sequence[object]]
) -> Iterator[Analysis]:
    """Of each run, the first few analyses that have several such parts or, failing that, any."""
    for own in grouped(analyses, lambda analysis: analysis.source).values():
        counts = [max(len(parts(fit)) for fit in analysis.fits) for analysis in own]
        least = 2 if max(counts) > 1 else 1
        yield from [a for a, n in zip(own, counts, strict=True) if n >= least][:MODELS_PER_RUN]


def alpha_profile(fit: Fit, members: Sequence[Row]) -> list[tuple[float, float]]:
    """Pairs of alpha and logl. SumHer keeps them in the fit, and GREML in the table of members."""
    if not fit.converged or not fit.model.endswith(ALPHA_SUFFIX):
        return []
    found = [
        (row["alpha"], row["logl"])
        for row in members
        if all(row.get(name) == get(fit, name) for name in IDENTITY) and row.get("converged")
        if None not in (row.get("alpha"), row.get("logl"))
    ]
    return sorted(get(fit, "alpha_profile") or found)


def quintiles(fit: Fit) -> list[Quintile]:
    """The quintiles that have an enrichment."""
    return [part for part in fit.quintiles if fit.converged and part.enrichment is not None]
