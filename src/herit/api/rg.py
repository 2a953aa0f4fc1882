"""`herit.rg`: genetic correlations."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import chain, repeat

import numpy as np

from herit.api.batch import Batch
from herit.api.fitters import Fitters
from herit.api.ldsc import (
    chosen_design,
    h2_intercepts,
    in_either_order,
    ldsc_settings,
    one_reference,
    opened_reference,
)
from herit.api.ldsc_shares import notes_on_shares, without_negative_shares
from herit.api.pairs import Pair, fit_pairs, notes_on_pairs, pairs_of
from herit.api.reference import Reference
from herit.api.rg_matrices import (
    SEM_SUFFIXES,
    check_genomicsem,
    for_genomicsem,
    matrix_suffixes,
    write_correlations,
    write_genomicsem,
)
from herit.api.steps import finish, prepare_output
from herit.api.tagging import mhc_by_gwas
from herit.data.arrays import Mask
from herit.data.design import Design, Family
from herit.data.summary_fits import RgFit
from herit.data.tagging import Tagging
from herit.errors import InputError, counted
from herit.io.checkpoint import SavedValues
from herit.io.gwas.matching import match_snps
from herit.io.gwas.reader import SumStats
from herit.io.output import output_path
from herit.io.transaction import writes_files
from herit.ld.windows import load_numba
from herit.models.catalogue import Models
from herit.results import Results, result_suffixes
from herit.run import Run
from herit.settings.common import Location, ModelOptions, Source
from herit.settings.gwas import GwasOptions
from herit.settings.ldsc import RgOptions, ScoreInput
from herit.settings.sumher import RegressionOptions, SumHerOptions
from herit.summary.ldsc.correlation import PairFitter
from herit.summary.ldsc.genomicsem import SemMatrices, blocks_wanted
from herit.summary.ldsc.pairs import SignedTrait
from herit.summary.ldsc.predictors import Predictors

# SNPs times pairs. Less work than this takes less time than loading Numba does.
COMPILED_FROM = 5 * 10**6


@dataclass(frozen=True, kw_only=True, eq=False)
class RgResults(Results):
    """Results with GenomicSEM's matrices, if those were asked for."""

    genomicsem: SemMatrices | None = None


@writes_files
def rg(
    gwas: Source,
    scores: Reference = ScoreInput(),
    models: Models | RgOptions = (),
    options: RgOptions = RgOptions(),
    gwas_options: GwasOptions = GwasOptions(),
    *,
    tagging: Reference | None = None,
    alpha: float | None = None,
    model_options: ModelOptions = ModelOptions(),
    regression: RegressionOptions = RegressionOptions(),
    out: Location | None = None,
    run: Run = Run(),
) -> RgResults:
    """Estimate the genetic correlation of every pair of traits, or of the first with each other.

    Parameters
    ----------
    gwas
        Two or more, with signed effects.
    scores, tagging, models, options, gwas_options, alpha, model_options, regression, out, run
        As for `ldsc`.

    Returns
    -------
    Results
        With a fit for each model and pair. Its `tau` is that of the genetic covariance. With
        the option `genomicsem`, `.genomicsem` has the arrays `S`, `V`, `I` and `N`, and `m`.

    Examples
    --------
    >>> fit = herit.rg(herit.gwas(geno, {"up": y, "down": -y}), geno).fits[0]
    >>> fit.trait, fit.trait2, round(fit.gencov / fit.h2, 2)
    ('up', 'down', -1.0)
    """
    given, fitting, gwas_options = in_either_order(models, options, gwas_options)
    own = fitting if isinstance(fitting, RgOptions) else RgOptions(**vars(fitting))
    batch, only_first = Batch.of(gwas, gwas_options, run, fewest=2), own.pairs == "first"
    names, source = list(batch.sources), one_reference(scores, tagging)
    if len(names) < 2:
        raise InputError("A genetic correlation needs two traits. Give two or more GWAS files.")
    _check_first(batch, only_first)
    if own.genomicsem:
        check_genomicsem(len(names), len(given), only_first)
    squares, building = matrix_suffixes(len(given)), (model_options, regression)
    suffixes = [*result_suffixes(), *squares, *SEM_SUFFIXES]
    prepare_output(out, suffixes, source, *building, *batch.paths)
    intercepts, notes = _fixed_intercepts(own, names)
    if own.two_step is not None:
        notes.append("`two_step` changes nothing here: rg is fitted in one step, as LDSC does")
    reference, families = opened_reference(source, given, alpha, *building, own, run)

    fits, matrices = list[list[RgFit]](), None
    with batch.saving(out, source, families, reference.settings, alpha, building, own):
        work = reference.snps.height * len(pairs_of(batch.names, only_first))
        with run.meanwhile(load_numba) if work >= COMPILED_FROM else nullcontext():
            traits, fitted = _signed_traits(batch, reference, families, only_first, notes)
        _check_first(batch, only_first)
        fitters = Fitters(batch, reference, SumHerOptions(), lambda name: traits[name].statistics)
        for design, model in [chosen_design(fitters, family) for family in families]:
            fitter = PairFitter(
                _predictors(batch, reference, design, own, fitted), intercepts, model
            )
            found, entries = fit_pairs(batch, traits, fitter, only_first)
            fits.append(found)
            if own.genomicsem:
                matrices = for_genomicsem(traits.of(batch.names), fitter, entries, notes)
    written = []
    if out is not None:
        paths = (output_path(out, suffix) for suffix in squares)
        written = list(map(write_correlations, paths, repeat(names), fits))
        written += write_genomicsem(out, matrices) if matrices else []
    every = tuple(without_negative_shares(fit, reference.scores) for fit in chain(*fits))
    notes += notes_on_shares(reference.scores)
    notes = [*reference.unseen_notes, *batch.notes, *notes, *notes_on_pairs(every, batch.failures)]
    settings = ldsc_settings(batch, source, reference, given, alpha, (own, gwas_options))
    results = RgResults(fits=every, notes=tuple(notes), settings=settings, genomicsem=matrices)
    return finish(results, out, run, written, with_fit_notes=False)


def _check_first(batch: Batch, only_first: bool) -> None:
    if only_first and (cause := batch.failures.get(next(iter(batch.sources)))):
        raise InputError(f"{cause}\nWith `pairs=first`, every pair needs this trait.")


def _signed_traits(
    batch: Batch, reference: Tagging, families: Sequence[Family], only_first: bool, notes: list[str]
) -> tuple[SavedValues[SignedTrait], Mask]:
    """Each trait, aligned to the reference, and the SNPs that any has. `notes` gets theirs."""
    snps, for_sumher = reference.snps, any(family.designs[1:] for family in families)

    def signed(_: Run, study: SumStats) -> SignedTrait:
        own = match_snps(study, snps, reference.source)
        trait = SignedTrait.of(own, snps, reference.source, mhc_by_gwas(own, snps))
        return trait if for_sumher else trait.without_chi2()

    traits, fitted = batch.read("match", signed), np.zeros(snps.height, bool)
    having, without = dict[str, str](), dict[str, str]()
    for name, trait in traits.items():
        notes += trait.statistics.notes
        fitted[trait.statistics.rows] = True
        (without if trait.alleles is None else having)[name] = trait.source
    first = next(iter(batch.sources)) if only_first else None
    _fail_unaligned(batch, having, without, first, notes)
    return traits, fitted


def _fail_unaligned(
    batch: Batch,
    having: dict[str, str],
    without: dict[str, str],
    first: str | None,
    notes: list[str],
) -> None:
    """Files with alleles cannot pair with those without, which fail unless only they can pair."""
    cure = "so their signs cannot be aligned. Add the effect allele and the other allele"
    if not having:
        notes.append("No GWAS file has alleles, so their effects are taken as already aligned")
    elif len(having) == 1 and len(without) > 1 and first not in having:
        ((name, source),) = having.items()
        cause = f"{source}: it has alleles and no other usable file has, {cure} to the others."
        batch.fail(name, InputError(cause))
        notes.append("The files without alleles are taken as already aligned with each other")
    else:
        other = next(iter(having.values()))
        for name, source in without.items():
            cause = f"{source}: it has no alleles and {other} has, {cure}, as A1 and A2."
            batch.fail(name, InputError(cause))


def _predictors(
    batch: Batch, reference: Tagging, design: Design, options: RgOptions, fitted: Mask
) -> Predictors:
    """For GenomicSEM, the blocks are cut once, over the `fitted` SNPs of all traits."""
    count, rows = len(batch.names), np.flatnonzero(fitted)
    x = Predictors.of(reference, design, options, batch.run)
    work = len(rows) * len(pairs_of(batch.names, options.pairs == "first"))
    x = replace(
        x,
        run=x.run.serial() if count > 2 else x.run,
        compiled=x.columns.width == 1 and options.solver == "wls" and work >= COMPILED_FROM,
    )
    if not options.genomicsem:
        return x
    return replace(
        x, starts=rows[[block.start for block in x.at(rows, blocks_wanted(count)).blocks]]
    )


def _fixed_intercepts(
    options: RgOptions, names: Sequence[str]
) -> tuple[dict[str | Pair, float | None], list[str]]:
    """The intercepts of traits and of pairs, `None` or absent where fitted, and a note on them."""
    given, count = options.intercept_gencov, len(names)
    fixed: dict[str | Pair, float | None] = {}
    fixed.update(zip(names, h2_intercepts(options, count), strict=True))
    if options.no_intercept and given:
        raise InputError("`no_intercept` and `intercept_gencov` were both given. Keep one.")
    if len(given) <= 1:
        value = given[0] if given else 0.0 if options.no_intercept else None
        fixed.update((pair, value) for pair in pairs_of(names, options.pairs == "first"))
        return fixed, []
    if len(given) != count:
        raise InputError(
            f"`intercept_gencov` has {len(given)} values for {counted(count, 'GWAS file')}. Give "
            "one for all pairs, or one per file for its pair with the first file."
        )
    note = "`intercept_gencov` fixes each trait's pair with the first, so its first value is unused"
    fixed.update(zip(pairs_of(names, only_first=True), given[1:], strict=True))
    return fixed, [note]
