"""`herit.ldsc`: LD score regression."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from statistics import fmean
from typing import Any

from herit.api.batch import Batch
from herit.api.fitters import Fitters
from herit.api.ldsc_shares import notes_on_shares, results_table, without_negative_shares
from herit.api.reference import Reference, as_models, as_reference, open_tagging, tagged_families
from herit.api.regressions import check_model_options
from herit.api.steps import finish, prepare_output, settings_in_force
from herit.api.tagging import mhc_by_gwas
from herit.api.tagging import tagging as make_tagging
from herit.data.design import Design, Family
from herit.data.estimate import number
from herit.data.summary_fits import LdscFit
from herit.data.tagging import Tagging
from herit.errors import InputError, counted
from herit.io.gwas.matching import match_snps
from herit.io.gwas.reader import SumStats
from herit.io.output import output_path, write_frame
from herit.io.transaction import writes_files
from herit.models.catalogue import Models
from herit.models.model import Model
from herit.results import Results, result_suffixes
from herit.run import Run
from herit.settings.common import (
    GenotypeInput,
    Location,
    ModelOptions,
    Settings,
    Source,
    check_kinds,
)
from herit.settings.gwas import GwasOptions
from herit.settings.ldsc import LdscOptions, RgOptions, ScoreInput
from herit.settings.sumher import RegressionOptions, SumHerOptions
from herit.summary.gls import check_tagging
from herit.summary.ldsc.heritability import fit_heritability
from herit.summary.ldsc.predictors import Predictors
from herit.summary.statistics import model_fields, statistics_of

RESULTS = ".results"


@writes_files
def ldsc(
    gwas: Source,
    scores: Reference = ScoreInput(),
    models: Models | LdscOptions = (),
    options: LdscOptions = LdscOptions(),
    gwas_options: GwasOptions = GwasOptions(),
    *,
    tagging: Reference | None = None,
    alpha: float | None = None,
    model_options: ModelOptions = ModelOptions(),
    regression: RegressionOptions = RegressionOptions(),
    out: Location | None = None,
    run: Run = Run(),
) -> Results:
    """Estimate h2, confounding and enrichments by LD score regression.

    Parameters
    ----------
    gwas
        One or several: paths, frames, `SumStats`, or the results of `sumstats` or `gwas`.
    scores, tagging
        Where LD comes from, under either name: anything that `open_tagging` takes.
    models
        Names or `Model`s. By default: LD scores as they are, a tagging's only model, or `gcta` on
        genotypes. Where there are none, `options` may stand in their place.
    options, gwas_options
        How to fit, and how a GWAS is read.
    alpha
        Replaces the models' own, where the reference holds it.
    model_options, regression
        What the models are built from, and which SNPs are fitted, if the reference is genotypes.
    out, run
        The prefix of the files to write, if any, and the resources to use.

    Returns
    -------
    Results
        With a fit for each trait and model.

    Examples
    --------
    >>> fit = herit.ldsc(herit.gwas(geno, y), herit.ldscore(geno)).fits[0]
    >>> fit.model, fit.n_snps
    ('gcta', 2000)
    """
    given, options, gwas_options = in_either_order(models, options, gwas_options)
    source, batch = one_reference(scores, tagging), Batch.of(gwas, gwas_options, run)
    names, each = list(batch.sources), max(len(given), 1)
    total = len(names) * each
    endings = [RESULTS] if total == 1 else [f".{at + 1}{RESULTS}" for at in range(total)]
    building = model_options, regression
    prepare_output(out, [*result_suffixes(), *endings], source, *building, *batch.paths)
    intercepts = dict(zip(names, h2_intercepts(options, len(names)), strict=True))
    opening = partial(opened_reference, source, given, alpha, *building, options, run)
    reference, families = batch.meanwhile(opening) if isinstance(source, ScoreInput) else opening()
    predictors = lru_cache(len(families))(
        partial(Predictors.of, reference, options=options, run=run)
    )

    def fit_trait(inner: Run, study: SumStats) -> tuple[list[LdscFit], tuple[str, ...]]:
        matched = match_snps(study, reference.snps, reference.source)
        trait, fits = statistics_of(matched, mhc_by_gwas(matched, reference.snps)), []
        del matched, study
        alone = Fitters(
            Batch({trait.name: None}, inner), reference, SumHerOptions(), lambda _: trait
        )
        for family in families:
            design, model = chosen_design(alone, family)
            x = replace(predictors(design), run=inner)
            fits.append(fit_heritability(trait, x, intercepts[trait.name], model))
        return fits, trait.notes

    with batch.saving(out, source, families, reference.settings, alpha, building, options):
        done = list(batch.read("ldsc", fit_trait).values())
    fitted = (fit for own, _ in done for fit in own)
    fits = batch.with_failures(fitted, LdscFit, "ldsc", [family.name for family in families])
    columns, written = reference.scores, []
    for fit, ending in zip(fits, endings, strict=False):
        has_shares = len(fit.components) > 1 or (columns and columns.negative)
        if out is not None and fit.converged and has_shares:
            written.append(write_frame(output_path(out, ending), results_table(fit, columns)))
    notes = [*reference.unseen_notes, *notes_on_shares(columns), *batch.notes]
    results = Results(
        fits=tuple(without_negative_shares(fit, columns) for fit in fits),
        notes=(*notes, *(note for _, own in done for note in own)),
        settings=ldsc_settings(batch, source, reference, given, alpha, (options, gwas_options)),
    )
    return finish(results, out, run, written)


def in_either_order(
    models: Any, options: Any, gwas_options: Any
) -> tuple[list[str | Model], LdscOptions, GwasOptions]:
    """The arguments after the reference, where the models may have been left out."""
    if isinstance(models, LdscOptions):
        gwas_options = options if isinstance(options, GwasOptions) else gwas_options
        models, options = (), models
    check_kinds(options=(options, LdscOptions), gwas_options=(gwas_options, GwasOptions))
    return as_models(models), options, gwas_options


def one_reference(scores: Reference, tagging: Reference | None) -> Reference:
    no_scores = scores is None or (isinstance(scores, ScoreInput) and not scores.given())
    if no_scores == (tagging is None):
        raise InputError(
            "Give one reference: LD scores (`ref_ld_chr` and `w_ld_chr`), a `tagging`, or a panel "
            "(`bfile`)."
        )
    return as_reference(tagging, "tagging") if no_scores else as_reference(scores, "scores")


def opened_reference(
    source: Reference,
    models: Sequence[str | Model],
    alpha: float | None,
    model_options: ModelOptions,
    regression: RegressionOptions,
    options: LdscOptions,
    run: Run,
) -> tuple[Tagging, list[Family]]:
    """The reference, and its models to fit."""
    building = model_options if alpha is None else replace(model_options, alpha=alpha)
    gls = isinstance(options, RgOptions) and options.solver == "gls"
    check_kinds(regression=(regression, RegressionOptions))
    if isinstance(source, GenotypeInput):
        panel = replace(source, chr=options.chr or source.chr)
        made = make_tagging(panel, models or "gcta", building, regression, gls=gls, run=run)
        reference = made.tagging
    elif regression.given():
        raise InputError(
            f"`{regression.given()[0]}` picks the SNPs of a panel (`bfile`). Scores and taggings "
            "have theirs already, so drop it."
        )
    else:
        reference = open_tagging(source, options.chr, run=run)
    if gls:
        check_tagging(reference)
    check_model_options(model_options, reference)
    if reference.scores and not models and building.alpha is None:
        return reference, [reference.scores.family]
    return reference, tagged_families(reference, models, building.alpha)


def chosen_design(fitters: Fitters, family: Family) -> tuple[Design, Mapping[str, Any]]:
    """The model's design, and what fits say of it. Of several, SumHer picks one over the traits."""
    tagging, design, notes = fitters.tagging, family.designs[0], []
    if len(family.designs) > 1:
        chosen = fitters.fit_models([family])[family.name].chosen
        fits = [fit for fit in chosen if fit.converged]
        if not fits:
            raise InputError(
                f"`models={family.name}`: SumHer did not converge for any trait, so it cannot pick "
                "alpha or an annotation. Choose a model without +alpha or +1fun."
            )
        design, picked = family.variants()[fits[0].variant][0], [fits[0].variant]
        if family.fits_alpha:
            design = replace(design, alpha=fmean(fit.alpha or 0 for fit in fits))
            picked.insert(0, "the traits' mean alpha" if len(chosen) > 1 else "alpha")
        notes = [f"SumHer picked {' and '.join(filter(None, picked))}, which the SE takes as known"]
    # LDSC's files do not say what alpha they were made with.
    alpha = None if tagging.scores and not tagging.panel else number(design.alpha)
    return design, model_fields(tagging, family, design) | {"alpha": alpha, "notes": notes}


def h2_intercepts(options: LdscOptions, count: int) -> list[float | None]:
    """The intercept of each of `count` traits, or `None` where it is fitted."""
    given = options.intercept_h2
    if options.no_intercept and given:
        raise InputError("`no_intercept` and `intercept_h2` were both given. Keep one.")
    if given and len(given) != count:
        raise InputError(
            f"`intercept_h2` has {counted(len(given), 'value')} for {counted(count, 'GWAS file')}. "
            "Give one per file, in order, with NA (in Python, None) for a free intercept."
        )
    return list(given) or [1.0 if options.no_intercept else None] * count


def ldsc_settings(
    batch: Batch,
    source: Reference,
    reference: Tagging,
    models: Sequence[str | Model],
    alpha: float | None,
    groups: Sequence[Settings],
) -> dict[str, Any]:
    own = source if isinstance(source, Settings) else ScoreInput()
    named = {
        "gwas": batch.paths,
        "tagging": None if own is source else reference.source,
        "model": [model if isinstance(model, str) else model.name for model in models],
        "alpha": alpha,
    }
    return settings_in_force(batch.run, named, own, *groups)
