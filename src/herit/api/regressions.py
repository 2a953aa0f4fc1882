"""From GWAS and any kind of reference to traits that SumHer can fit."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from herit.api.batch import Batch
from herit.api.facts import panel_facts
from herit.api.fitters import Fitters
from herit.api.reference import Reference, open_tagging
from herit.api.steps import prepare_output, settings_in_force
from herit.api.tagging import exclusions, mhc_by_gwas
from herit.data.design import Family
from herit.data.genotypes import Genotypes
from herit.data.summary_fits import SumHerFit
from herit.data.sumstats import Matched
from herit.data.tagging import AS_GIVEN, Tagging
from herit.data.window import Window
from herit.errors import InputError
from herit.io.gwas.matching import match_snps
from herit.io.gwas.mismatch import check_ancestry
from herit.io.gwas.reader import SumStats
from herit.io.tagging_folder import read_tagging, write_tagging
from herit.ld.windows import check_positions
from herit.models.facts import SnpFacts
from herit.run import Run, spans
from herit.settings.common import (
    GenotypeInput,
    Location,
    ModelOptions,
    Settings,
    Source,
    check_kinds,
)
from herit.settings.gwas import GwasOptions
from herit.settings.sumher import RegressionOptions, SumHerOptions
from herit.summary.blocks import genome_places, jackknife_blocks
from herit.summary.fitter import require_fit_memory
from herit.summary.gls import check_tagging
from herit.summary.statistics import (
    Exclusions,
    TraitStatistics,
    statistics_of,
    with_coverage_checked,
    with_extent_noted,
    without_large_effects,
)
from herit.summary.tagging import TaggingPlan, redundancy

# A tagging made on the way waits on disk if it would take more of the memory than this, or if a
# cluster's workers have to read it.
SHARE_IN_MEMORY = 0.25
VALUES_OF_U_AT_ONCE = 2**25


@dataclass(frozen=True)
class Prepared:
    """The traits, and the models to fit. `facts` is set where the reference is a panel."""

    fitters: Fitters
    families: list[Family]
    facts: SnpFacts | None
    trait_notes: list[str]
    settings: dict[str, Any]

    @property
    def tagging(self) -> Tagging:
        return self.fitters.tagging

    @property
    def notes(self) -> tuple[str, ...]:
        """On the reference and the traits. Ask once the fits are done."""
        return (*self.fitters.batch.notes, *self.trait_notes)

    def with_failures(
        self, fits: Iterable[SumHerFit], models: Sequence[Family]
    ) -> tuple[SumHerFit, ...]:
        """The fits, and those that say why a trait has none."""
        names = [family.name for family in models]
        return self.fitters.batch.with_failures(fits, SumHerFit, "sumher", names)


@contextmanager
def prepared(
    gwas: Source,
    reference: Reference,
    choose: Callable[[SnpFacts | Tagging], list[Family]],
    groups: tuple[ModelOptions, GwasOptions, RegressionOptions, SumHerOptions],
    out: Location | None,
    suffixes: Sequence[str],
    run: Run,
) -> Iterator[Prepared]:
    """Check the outputs, then read and match everything. `choose` gives the reference's models."""
    model_options, gwas_options, regression, options = groups
    check_kinds(
        model_options=(model_options, ModelOptions),
        gwas_options=(gwas_options, GwasOptions),
        regression=(regression, RegressionOptions),
        options=(options, SumHerOptions),
    )
    prepare_output(out, suffixes, reference, model_options, regression)
    batch, facts = Batch.of(gwas, gwas_options, run), None
    prepare_output(out, suffixes, *batch.paths)
    matters = model_options, regression, options
    with ExitStack() as cleanup:
        if isinstance(reference, GenotypeInput):
            facts = panel_facts(reference, model_options, run)
            panel, settled, notes = facts.genotypes, facts.settings(), list[str]()
            check_positions(panel, facts.window)
            excluded = exclusions(panel.snps, regression, reference.autosomes, notes)
            families = choose(facts)
            on_models = facts.notes_on(design for own in families for design in own.designs)
            batch.notes[:0] = [*panel.notes, *on_models, *notes]
            cleanup.enter_context(
                batch.saving(out, reference, *matters, families, facts.own_columns)
            )
            traits = batch.read("match", partial(_on_panel, panel, facts.window, excluded, options))
            fitters, trait_notes = _tagged(batch, facts, families, traits, options, out, cleanup)
        else:
            tagging = open_tagging(reference, run=run)
            check_model_options(model_options, tagging)
            if options.solver == "gls":
                check_tagging(tagging)
            families, notes = choose(tagging), _notes_on(tagging)
            excluded = exclusions(
                tagging.snps, regression, tagging.settings.get("autosomes"), notes
            )
            batch.notes[:0] = notes
            cleanup.enter_context(batch.saving(out, reference, *matters, families))
            traits = batch.read(
                "match", partial(_on_tagging, tagging, excluded, regression, options)
            )
            fitters = Fitters(batch, tagging, options, traits.__getitem__)
            trait_notes = [note for trait in traits.values() for note in trait.notes]
            settled = {"tagging": tagging.source, "tagging_settings": tagging.settings}
        named = {"gwas": batch.paths, "model": [family.name for family in families]}
        source = reference if isinstance(reference, Settings) else None
        settings = settings_in_force(run, named, source, *groups, settled)
        yield Prepared(fitters, families, facts, trait_notes, settings)


def check_model_options(options: ModelOptions, tagging: Tagging) -> None:
    """Refuse an option that a finished tagging cannot follow. Alpha alone can still be chosen."""
    for name in options.given():
        asked, made = (
            json.dumps(value, default=str)
            for value in (getattr(options, name), tagging.settings.get(name))
        )
        if name != "alpha" and json.loads(asked) != json.loads(made):
            raise InputError(
                f"`{name}` cannot change {tagging.source}, whose models are already made. Drop it, "
                "or give it to `herit.tagging` or with a panel (`bfile`)."
            )


def _notes_on(tagging: Tagging) -> list[str]:
    notes, scores = tagging.unseen_notes, tagging.scores
    if AS_GIVEN in tagging.families:
        notes.append(
            f"{tagging.source}: no score is named base, so they are fitted as they are, as the "
            f"model {AS_GIVEN}"
        )
    if scores and scores.negative is None and any(own.category for own in scores.design.columns):
        notes.append(
            f"{tagging.source}: shares and enrichments need the annotations' overlaps. "
            "For those, add `overlap_annot` and `frqfile_chr`"
        )
    return notes


def _on_tagging(
    tagging: Tagging,
    excluded: Exclusions,
    regression: RegressionOptions,
    options: SumHerOptions,
    _: Run,
    gwas: SumStats,
) -> TraitStatistics:
    matched = match_snps(gwas, tagging.snps, tagging.source)
    mhc = {} if regression.keep_mhc else mhc_by_gwas(matched, tagging.snps)
    trait = _trimmed(statistics_of(matched, excluded | mhc), tagging, tagging.window, options)
    any_coverage = options.unweighted or options.solver == "gls"
    return trait if any_coverage else with_coverage_checked(trait, tagging)


def _on_panel(
    panel: Genotypes,
    window: Window,
    excluded: Exclusions,
    options: SumHerOptions,
    _: Run,
    gwas: SumStats,
) -> TraitStatistics:
    return _trimmed(statistics_of(_matched_to_panel(gwas, panel), excluded), panel, window, options)


def _trimmed(
    trait: TraitStatistics,
    reference: Genotypes | Tagging,
    window: Window | None,
    options: SumHerOptions,
) -> TraitStatistics:
    trait = without_large_effects(trait, reference.snps, window, options.max_effect)
    return with_extent_noted(trait, reference.snps, reference.source)


def _tagged(
    batch: Batch,
    facts: SnpFacts,
    families: Sequence[Family],
    traits: Mapping[str, TraitStatistics],
    options: SumHerOptions,
    out: Location | None,
    cleanup: ExitStack,
) -> tuple[Fitters, list[str]]:
    """The traits on a tagging of the panel's SNPs that any of them has, and their notes."""
    panel, window, run = facts.genotypes, facts.window, facts.run
    union, counts, notes = np.zeros(panel.n_snps, bool), {}, list[str]()
    for name, trait in traits.items():
        union[trait.rows], counts[name] = True, len(trait.rows)
        notes += trait.notes
    plan = TaggingPlan.of(facts, families, union, options.solver == "gls")
    widest = max(len(family.designs[0].columns) for family in families)
    blocks = jackknife_blocks(genome_places(panel.snps.filter(union), window), options.blocks)
    require_fit_memory(widest, int(union.sum()), len(blocks), run)
    small = sum(plan.bytes_by_chromosome()) <= SHARE_IN_MEMORY * run.memory_limit()
    if small and not run.on_cluster:
        tagging = Tagging.joined(panel.source, plan.header(), plan.chromosomes(run))
    else:
        beside = None if out is None else Path(out).parent
        scratch = Path(cleanup.enter_context(TemporaryDirectory(prefix=".herit", dir=beside)))
        folder = write_tagging(scratch / "tagging", plan.header(), plan.chromosomes(run))
        tagging = replace(read_tagging(folder, run=run), source=panel.source)
    # u counts the SNPs that are really fitted, so a trait that lacks some needs its own.
    u, row = batch.values("u"), np.cumsum(union) - 1
    lacking = [name for name, count in counts.items() if count <= row[-1] and name not in u]
    for some in spans(len(lacking), max(1, VALUES_OF_U_AT_ONCE // panel.n_snps)):
        fitted = [np.bincount(traits[own].rows, minlength=len(row)) > 0 for own in lacking[some]]
        for name, own in zip(lacking[some], redundancy(panel, window, fitted, run), strict=True):
            u[name] = own

    def statistics(name: str) -> TraitStatistics:
        trait = traits[name]
        return replace(trait, rows=row[trait.rows], u=u[name] if counts[name] <= row[-1] else None)

    return Fitters(batch, tagging, options, statistics), notes


def _matched_to_panel(gwas: SumStats, panel: Genotypes) -> Matched:
    """Match to all that the files list, so that a strict filter is not taken for a wrong file."""
    matched = match_snps(gwas, panel.listed, panel.source)
    row_of = np.full(panel.listed.height, -1)
    row_of[panel.snps["index"].to_numpy()] = np.arange(panel.n_snps)
    rows = row_of[matched.rows]
    order = np.argsort(rows, kind="stable")[np.count_nonzero(rows < 0) :]
    notes = matched.notes
    if filtered := len(rows) - len(order):
        notes = (*notes, f"{gwas.trait}: {filtered:,} of its SNPs were dropped from the panel")
    names = ("gwas_rows", "z", "n", "alignable", "swapped")
    own = {name: getattr(matched, name)[order] for name in names}
    check_ancestry(gwas, own["gwas_rows"], panel.snps, rows[order], panel.source)
    return replace(matched, rows=rows[order], notes=notes, **own)
