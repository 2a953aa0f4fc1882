"""`herit.tagging`, and the choice of its regression SNPs."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from herit.api.facts import candidate_columns, panel_facts
from herit.api.steps import finish, prepare_output, settings_in_force
from herit.data.arrays import Mask
from herit.data.chromosomes import HUMAN_AUTOSOMES, HUMAN_CODES, NAMED, named_chromosome
from herit.data.design import Family
from herit.data.fit import Row
from herit.data.genotypes import Genotypes
from herit.data.sumstats import Matched
from herit.data.tagging import Tagging, TaggingHeader
from herit.errors import InputError
from herit.io.checkpoint import checkpoint
from herit.io.ldak import export_notes, write_ldak_tagging
from herit.io.lists import snps_in_list
from herit.io.output import output_path
from herit.io.records import unchanged_files
from herit.io.stamps import digest, stamps
from herit.io.tagging_folder import (
    SUFFIX,
    check_replaceable,
    finished_chromosomes,
    read_tagging,
    record_exports,
    recorded_exports,
    write_tagging,
)
from herit.io.transaction import outputs_so_far, publish, supersede, writes_files
from herit.ld.windows import check_positions
from herit.models.catalogue import Models, find_models
from herit.models.facts import SnpFacts
from herit.results import Results
from herit.run import Run
from herit.settings.common import GenotypeInput, Location, ModelOptions, Source, as_paths
from herit.settings.sumher import RegressionOptions
from herit.summary.screen import with_candidates
from herit.summary.statistics import Exclusions
from herit.summary.tagging import TaggingPlan
from herit.version import VERSION

# This range holds the MHC in builds 37 and 38 alike.
MHC_CHROMOSOME, MHC_START, MHC_END = 6, 25_000_000, 34_000_000
MHC_ACCESSIONS = [int(named_chromosome(f"NC_000006.{version}")) for version in (11, 12)]


@dataclass(frozen=True, kw_only=True)
class TaggingResults(Results):
    """Results with the tagging, which the estimators on summary statistics take as a reference."""

    tagging: Tagging


@writes_files
def tagging(
    genotypes: GenotypeInput | Genotypes | Source,
    models: Models,
    model_options: ModelOptions = ModelOptions(),
    regression: RegressionOptions = RegressionOptions(),
    *,
    candidates: Source = None,
    gls: bool = False,
    export_ldak: bool = False,
    out: Location | None = None,
    run: Run = Run(),
) -> TaggingResults:
    """Make one pass over LD for any number of models.

    Parameters
    ----------
    genotypes
        The reference panel.
    models
        Names from the catalogue, or `Model`s.
    model_options, regression
        What the models are built from, and the SNPs whose statistics will be fitted.
    candidates
        Annotations, given as for `annot`, that `screen` can then add to any of the models.
    gls
        Also keep what `solver=gls` needs, which takes five times the space.
    export_ldak
        Also write each model as a file that LDAK reads, `<out>.<model>.tagging`.
    out
        Write the folder `<out>.tagging`. A call that was stopped goes on from its last whole
        chromosome, if nothing has changed. Without `out`, the tagging stays in memory.
    run
        The resources to use.

    Returns
    -------
    Results
        With the `Tagging` as `.tagging`.

    Examples
    --------
    >>> herit.tagging(geno, ["gcta", "baseline"], herit.ModelOptions(annot=annot)).tagging.models
    ['gcta', 'baseline']
    """
    chosen, source = find_models(models), GenotypeInput.of(genotypes)
    exports = {model.name: f".{model.name}{SUFFIX}" for model in chosen if export_ldak}
    if several := [model.name for model in chosen if export_ldak and model.has_members]:
        raise InputError(
            f"`export_ldak`: {several[0]} is a family of matrices, and LDAK's file holds one. "
            "Leave that model out, or drop `export_ldak`."
        )
    tested = ModelOptions(
        annot=tuple(as_paths(() if candidates is None else candidates, "candidates"))
    )
    groups = (source, tested, model_options, regression)
    prepare_output(out, [SUFFIX, *exports.values()], *groups)
    if out is not None:
        check_replaceable(output_path(out, SUFFIX))
    facts = panel_facts(source, model_options, run)
    check_positions(facts.genotypes, facts.window)
    kept, notes = _regression_snps(facts.genotypes, regression, source.autosomes)
    own_models = {model.name: model.fingerprint for model in chosen if model.is_own}
    further = {"candidates": tested.annot, "own_models": own_models, "gls": gls}
    further = {name: value for name, value in further.items() if value}
    settings = settings_in_force(run, source, model_options, regression, facts.settings(), further)

    def planned(facts: SnpFacts) -> tuple[TaggingPlan, TaggingHeader]:
        families = [model.family(facts) for model in chosen]
        own = facts.notes_on(design for family in families for design in family.designs)
        if tested.annot:
            columns, on_candidates = candidate_columns(facts, tested.annot)
            families += [with_candidates(family, columns) for family in families]
            own += on_candidates
        plan = TaggingPlan.of(facts, families, kept, gls)
        return plan, replace(plan.header(), settings=settings, notes=(*notes, *own))

    written, remarks = list[Path](), list[str]()
    if out is None:
        plan, header = planned(facts)
        made = Tagging.joined(plan.genotypes.source, header, plan.chromosomes(run))
    else:
        folder, names = output_path(out, SUFFIX), [model.fingerprint for model in chosen]
        inputs = [*facts.genotypes.paths, *(path for group in groups for path in group.files())]
        with checkpoint(folder, digest(VERSION, names, gls, groups, stamps(inputs))) as saved:
            needs, remarks = {need for model in chosen for need in model.needs}, saved.notes
            plan, header = planned(facts.with_costly_facts(needs, saved.value))
            done = finished_chromosomes(saved.result, header, remarks)
            chromosomes, snps = plan.chromosomes(run, done), dict[int, pl.DataFrame]()
            written = [write_tagging(folder, header, chromosomes, saved.result, snps)]
            supersede(lambda: unchanged_files(out, recorded_exports(folder)))
            publish()
        made = read_tagging(folder, run=run, written=snps)
        for name, ending in exports.items():
            design = made.families[name].designs[0]
            written.append(write_ldak_tagging(output_path(out, ending), made, design))
        if exports:
            remarks += export_notes(made)
            record_exports(folder, outputs_so_far(folder)[1])
    summary = [_row(family, made) for family in plan.families]
    results = TaggingResults(
        tagging=made, notes=(*header.notes, *remarks), settings=settings, summary=summary
    )
    return finish(results, None, run, written)


def _row(family: Family, made: Tagging) -> Row:
    design, variants = family.designs[0], len(family.variants())
    return {
        "model": family.name,
        "columns": len(design.columns),
        "variants": variants if variants > 1 else None,
        "alpha": "fitted" if family.fits_alpha else f"{design.alpha:g}",
        "regression_snps": made.snps.height,
        "h2_snps": made.n_h2_snps,
        "window": str(made.window),
    }


def _regression_snps(
    panel: Genotypes, options: RegressionOptions, autosomes: int | None
) -> tuple[Mask, list[str]]:
    kept, notes = np.ones(panel.n_snps, bool), list(panel.notes)
    for reason, excluded in exclusions(panel.snps, options, autosomes, notes).items():
        if count := (kept & excluded).sum():
            notes.append(f"{count:,} of the panel's SNPs are not regression SNPs: {reason}")
        kept &= ~excluded
    if not kept.any():
        raise InputError(f"{notes[-1]}. That leaves none.")
    return kept, notes


def exclusions(
    snps: pl.DataFrame, options: RegressionOptions, autosomes: int | None, notes: list[str]
) -> Exclusions:
    """The SNPs of a panel or tagging that the options keep out of any fit."""
    found = {}
    if options.regression_snps is not None:
        listed = snps_in_list(options.regression_snps, snps, snps, notes)
        found["not in `regression_snps`"] = ~listed
    # Humans have no chromosome with a name, bar the accessions of their own.
    chrom = snps["chrom"]
    human = not (chrom >= NAMED).any() or chrom.is_in(MHC_ACCESSIONS).any()
    if human and autosomes in (None, HUMAN_AUTOSOMES) and not options.keep_mhc:
        found["in the MHC (`keep_mhc` fits them)"] = _in_mhc(snps)
    return found


def mhc_by_gwas(matched: Matched, reference: pl.DataFrame) -> Exclusions:
    """The reference's SNPs that have no position, and that a human GWAS places in the MHC."""
    if not reference["pos"].has_nulls():
        return {}
    own = matched.snps.select("chrom", "pos")[matched.gwas_rows]
    if (own["chrom"] > HUMAN_CODES).any():
        return {}
    in_mhc = np.zeros(reference.height, bool)
    in_mhc[matched.rows] = _in_mhc(own)
    return {"in the MHC, by the GWAS's positions": in_mhc & reference["pos"].is_null().to_numpy()}


def _in_mhc(snps: pl.DataFrame) -> Mask:
    chrom, pos = snps["chrom"].to_numpy(), snps["pos"].to_numpy()  # NaN where they are unknown
    return np.isin(chrom, [MHC_CHROMOSOME, *MHC_ACCESSIONS]) & (pos >= MHC_START) & (pos <= MHC_END)
