"""What a command prints."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from herit.data.fit import Fit, Row, part_rows
from herit.data.grm_fits import GrmFit
from herit.data.grouping import grouped
from herit.errors import counted
from herit.report import tables
from herit.report.contents import (
    Ranking,
    checks,
    failures,
    further_terms,
    grid_title,
    is_pair,
    pair_fits,
    rows_of,
    setting,
    single_fits,
    traits_of,
)
from herit.report.page.answers import ASCII, findings
from herit.report.table import ShownTable, one_line
from herit.results import Results

MOST_COMPONENTS, MOST_GRMS = 25, 60
MOST_TRAITS, MOST_ROWS = 3, 100
MOST_CANDIDATES = 15
# A table of more than `MOST_FITS` fits is cut to `FIRST_FITS`.
MOST_FITS, FIRST_FITS = 60, 20
MODELS_TITLE = (
    "E[h2_j] = sum_k a_jk tau_k. Each column of a is multiplied by [2f(1-f)]^(1+alpha), and\n"
    "w is the LDAK weight. `alpha` sets alpha in any model, and the suffix +alpha fits it.\n"
    "Annotations come from `annot`. The other needs are computed from the genotypes.\n"
)

Filed = tuple[ShownTable, str]
"""A table, and the ending of the file that has all its rows."""


def as_text(results: Results) -> str:
    """The main tables of any results, short enough for a terminal."""
    prefix = next((p.removesuffix(".json") for p in results.written if p.endswith(".json")), None)
    summaries = (table.first(MOST_ROWS) if prefix else table for table in _summary(results))
    found = [*_estimates(results), *((table, ".json") for table in (*_study(results), *summaries))]
    if not found and not results.fits:
        titles = {"models": MODELS_TITLE}
        found = [
            (tables.any_rows(titles.get(n, ""), rows), f".{n}.tsv")
            for n, rows in results.tables.items()
        ]
    texts = [
        table.as_text(f", in {prefix}{ending}" if prefix else "")
        for table, ending in found
        if table
    ]
    return "\n\n".join([*_headline(results), *texts])


def _headline(results: Results) -> Iterator[str]:
    """What the tables would hide: the answer over all traits, and those that failed."""
    cut = len(results.fits) > MOST_FITS
    if cut and not rows_of(results, "ranking"):  # a ranking has its verdict as its title
        yield "\n".join(one_line(sentence.translate(ASCII)) for sentence in findings(results))
    if (cut or any(map(is_pair, results.fits))) and (failed := failures(results)):
        rest = [f"... and {len(failed) - FIRST_FITS:,} more"] * (len(failed) > FIRST_FITS)
        lines = [f"{counted(len(failed), 'trait')} failed:", *failed[:FIRST_FITS], *rest]
        yield "\n  ".join(map(one_line, lines))


def _estimates(results: Results) -> Iterator[Filed]:
    fits, ranking = results.fits, Ranking(results)
    if ranking.rows:
        yield from ((table.without("rank", "ΔAIC"), ".tsv") for table in _ranking(ranking))
    elif tests := rows_of(results, "candidates"):
        yield from ((table, ".candidates.tsv") for table in _candidates(tests))
    elif fits:
        single, pairs = single_fits(results), pair_fits(results)
        pairs = tables.by_p(pairs) if len(pairs) > MOST_FITS else pairs
        for table in tables.heritabilities("", single), tables.correlations("", pairs):
            yield table.first(FIRST_FITS) if len(table) > MOST_FITS else table, ".tsv"
        parts = _grms(fits) if isinstance(fits[0], GrmFit) else _annotations(fits)
        yield from ((table, ".components.tsv") for table in parts)
        meta = tables.meta_analysis("Random-effects means over traits", rows_of(results, "meta"))
        yield meta.first(MOST_COMPONENTS), ".meta.tsv"


def _candidates(tests: Sequence[Row]) -> Iterator[ShownTable]:
    """A table for each trait if they are few, or else one for all."""
    traits = grouped(tests, lambda test: test["trait"])
    if len(traits) > MOST_TRAITS:
        title = f"The lowest P values of {len(traits):,} traits, on {tests[0]['model']}"
        yield tables.candidates(title, tables.by_p(tests)).first(2 * MOST_CANDIDATES)
        return
    for trait, own in traits.items():
        shown, count = min(len(own), MOST_CANDIDATES), counted(len(own), "candidate")
        title = f"{trait}: {shown} of {count} on {own[0]['model']}"
        yield tables.candidates(title, tables.by_p(own)).without("trait").first(shown)


def _ranking(ranking: Ranking) -> Iterator[ShownTable]:
    """A table for each trait if they are few, and one of the means if they are several."""
    answer = ranking.verdict() if ranking.by_heldout else ["Ranked by AIC."]
    relative = f"Held-out logl, logl and AIC are relative to {ranking.baseline}"
    alone = len(ranking.traits) == 1
    for fit in ranking.fits if len(ranking.traits) <= MOST_TRAITS else ():
        if fit.model == ranking.baseline:
            title = "\n".join([*answer * alone, f"{fit.trait}: {fit.n_snps:,} SNPs. {relative}."])
            table = tables.ranked_models(title, ranking, fit.trait)
            yield table if alone else table.without("behind best", "tied")
    if not alone:
        means = (
            f"Means over {ranking.subject}. {relative}, and the estimates to {ranking.models[0]}."
        )
        table = tables.ranked_models("\n".join([*answer, means]), ranking)
        yield table.without("mean h2", "chromosomes")


def _annotations(fits: Sequence[Fit]) -> Iterator[ShownTable]:
    """The components of a single fit, if it has several."""
    rows = part_rows(fits, "components") if len(fits) == 1 else []
    if len(rows) > MOST_COMPONENTS and fits[0].method == "sumher":
        title = f"The {MOST_COMPONENTS} most significant of {len(rows)} components"
        yield tables.components(title, tables.by_p(rows, "enrichment_p", "tau_p")).first(
            MOST_COMPONENTS
        )
    elif len(rows) > 1:
        yield tables.components("Components", rows)


def _grms(fits: Sequence[Fit]) -> Iterator[ShownTable]:
    """The components and their sums, where they are few."""
    split = [fit for fit in fits if len(fit.components) > 1]
    for fit in split if sum(len(fit.components) for fit in split) <= MOST_GRMS else ():
        traits = " x ".join(traits_of(fit))
        for parts in ("components", "sums"):
            table = tables.components(f"{traits}, {fit.model}: {parts}", part_rows([fit], parts))
            alone = len(fit.components) - len(further_terms(fit)) == 1  # so its share is 1
            yield table.without("SNP share", "tau", "tau*", *("h2 share", "enrichment") * alone)


def _study(results: Results) -> Iterator[ShownTable]:
    for grid, cells in grouped(rows_of(results, "cells"), lambda row: row["grid"]).items():
        yield tables.study_means(grid_title(results, grid), cells)
    for grid, rows in checks(results).items():
        yield tables.study_check(grid_title(results, grid), rows)


def _summary(results: Results) -> Iterator[ShownTable]:
    """Rows with other keys start a new table. The demo's compare the estimates with the truth."""
    title = ""
    if (truth := setting(results, "true_model")) and (ranking := Ranking(results)).rows:
        title = (
            f"The traits were simulated under {truth} ({setting(results, 'enriched')}), and the "
            f"ranking picks {ranking.models[ranking.preferred]}.\n"
            f"Means over {ranking.subject}, with the SE of each mean:"
        )
    for _, group in groupby(results.summary, tuple):
        table = tables.any_rows(title, list(group))
        columns = {k.replace("_", " ") if k.islower() else k: v for k, v in table.columns.items()}
        yield replace(table, columns=columns)
