"""`herit.screen`: which candidate annotations add to a model."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

from herit.api.facts import candidate_columns
from herit.api.reference import Reference, as_models, as_reference, tagged_families
from herit.api.regressions import prepared
from herit.api.steps import finish, prepare_output
from herit.data.candidates import ScoredCandidate
from herit.data.design import Family
from herit.data.summary_fits import CandidateTest
from herit.data.tagging import WITH_CANDIDATES, Tagging
from herit.errors import InputError, counted, examples
from herit.io.cell_types import read_cell_types
from herit.io.transaction import writes_files
from herit.models.catalogue import Models, find_models
from herit.models.facts import SnpFacts
from herit.models.model import Model
from herit.results import Results, result_suffixes
from herit.run import Run
from herit.settings.common import (
    GenotypeInput,
    Location,
    ModelOptions,
    Source,
    as_paths,
    check_kinds,
)
from herit.settings.gwas import GwasOptions
from herit.settings.sumher import RegressionOptions, SumHerOptions
from herit.summary.cell_types import screen_scores
from herit.summary.loading import stored_families
from herit.summary.screen import check_base, screen_trait, with_candidates

FEW_BLOCKS = 5


@dataclass(frozen=True, kw_only=True)
class ScreenResults(Results):
    """`fits` are those of the base model. `tests` are also the table `candidates`."""

    tests: tuple[CandidateTest, ...] = ()

    @property
    def converged(self) -> bool:
        return super().converged and all(test.converged for test in self.tests)


@writes_files
def screen(
    gwas: Source,
    genotypes: Reference,
    model: Models = (),
    candidates: Source = None,
    *,
    ref_ld_chr_cts: Location | None = None,
    model_options: ModelOptions = ModelOptions(),
    gwas_options: GwasOptions = GwasOptions(),
    regression: RegressionOptions = RegressionOptions(),
    options: SumHerOptions = SumHerOptions(),
    out: Location | None = None,
    run: Run = Run(),
) -> ScreenResults:
    """Add each candidate annotation in turn to one base model, and test it.

    Parameters
    ----------
    gwas, model_options, gwas_options, regression, options, out, run
        As for `sumher`.
    genotypes
        The reference panel, or a tagging that was made with `candidates`. With `ref_ld_chr_cts`,
        a `ScoreInput` or any tagging.
    model
        The base model: a name, or a `Model`. That of LD scores is all of them, as they are.
    candidates
        The annotations to test, given as for `annot`. A tagging holds its own.
    ref_ld_chr_cts
        LDSC's `.ldcts` list, in place of `candidates`. Each line has a name and comma-separated
        prefixes of LD scores: the first is tested, and the others are controls. The solver `wls`
        then gives the coefficients of LDSC's `--h2-cts`.

    Returns
    -------
    Results
        With the base model's fits, and `.tests`, which are also the table `candidates`.

    Examples
    --------
    >>> made = herit.tagging(geno, "gcta", candidates=annot)
    >>> [test.candidate for test in herit.screen(herit.gwas(geno, y), made).tests]
    ['coding']
    """
    genotypes = as_reference(genotypes, "genotypes")
    bases = find_models(model) if isinstance(genotypes, GenotypeInput) else as_models(model)
    if len(bases) > 1:
        raise InputError("screen takes one base model. Give one `model`.")
    tested = ModelOptions(
        annot=tuple(as_paths(() if candidates is None else candidates, "candidates"))
    )
    suffixes, notes = result_suffixes(["candidates"]), list[str]()
    prepare_output(out, suffixes, tested, ref_ld_chr_cts)
    lines, cleanup = list[ScoredCandidate](), ExitStack()
    if ref_ld_chr_cts is not None:
        check_kinds(regression=(regression, RegressionOptions), options=(options, SumHerOptions))
        _check_list(ref_ld_chr_cts, genotypes, tested, options)
        if options.solver == "wls":  # LDSC limits chi-square instead, and its weights lack the MHC
            regression = replace(regression, keep_mhc=True)
            options = options if "max_effect" in options.given() else replace(options, max_effect=1)

    def choose(source: SnpFacts | Tagging) -> list[Family]:
        if isinstance(source, Tagging) and ref_ld_chr_cts is not None:
            base = _base_of_list(source, bases, model_options.alpha)
            beside = None if out is None else Path(out).parent
            scratch = cleanup.enter_context(TemporaryDirectory(prefix=".herit", dir=beside))
            found, on_lines = read_cell_types(ref_ld_chr_cts, source, Path(scratch), run)
            lines.extend(found)
            notes.extend(on_lines)
            return [base]
        if isinstance(source, SnpFacts):
            base = find_models(bases)[0].family(source)
            columns, on_candidates = candidate_columns(source, tested.annot)
            notes.extend(on_candidates)
            return [base, with_candidates(base, columns)]
        if source.scores:
            raise InputError(
                f"{source.source}: beside LD scores, candidates must be LD scores too. List them "
                "in `ref_ld_chr_cts`, or give `candidates` with genotypes."
            )
        (base,) = tagged_families(source, bases, model_options.alpha)
        if tested.annot or base.name + WITH_CANDIDATES not in source.families:
            raise InputError(
                f"{source.source}: `candidates` need a pass over LD. Give them with genotypes, or "
                f"give them with the model {base.name} to `herit.tagging` and not here."
            )
        return [base, *stored_families(source, [base.name + WITH_CANDIDATES], model_options.alpha)]

    groups = model_options, gwas_options, regression, options
    with cleanup, prepared(gwas, genotypes, choose, groups, out, suffixes, run) as ready:
        if lines:
            each = ready.fitters.each("screen", screen_scores, lambda _: (ready.families[0], lines))
        else:
            each = ready.fitters.each("screen", screen_trait, lambda _: ready.families)
        screened = list(each.values())
    tests = [test for own in screened for test in own.tests]
    unread = {line.name for line in lines if line.failure}
    for own in screened:
        notes += _notes([test for test in own.tests if test.candidate not in unread])
    given = {"candidates": tested.annot, "ref_ld_chr_cts": ref_ld_chr_cts}
    results = ScreenResults(
        fits=ready.with_failures((own.base for own in screened), ready.families[:1]),
        tests=tuple(tests),
        notes=(*ready.notes, *notes),
        settings=ready.settings | {"model": [ready.families[0].name]} | given,
        tables={"candidates": [vars(test) for test in tests]},
    )
    return finish(results, out, run, replicated=[fit for own in screened for fit in own.fits])


def _check_list(
    path: Location, reference: Reference, tested: ModelOptions, options: SumHerOptions
) -> None:
    if not isinstance(path, str | PathLike):
        raise InputError(f"`ref_ld_chr_cts` is a {type(path).__name__}. Give the list's path.")
    if tested.annot:
        raise InputError("`candidates` and `ref_ld_chr_cts` both give what to test. Keep one.")
    if isinstance(reference, GenotypeInput):
        raise InputError(
            "`ref_ld_chr_cts` lists LD scores, so it needs no genotypes. Give the base as "
            "`ref_ld_chr` with `w_ld_chr`, or as a `tagging`."
        )
    if options.solver == "gls":
        raise InputError(
            "`solver=gls` needs the panel's LD, which the scores of `ref_ld_chr_cts` do not hold. "
            "Use `solver=ml` or `solver=wls`, or give `candidates` with genotypes."
        )


def _base_of_list(tagging: Tagging, models: Sequence[str | Model], alpha: float | None) -> Family:
    if tagging.scores and not models and alpha is None:
        return tagging.scores.family
    (base,) = tagged_families(tagging, models, alpha)
    check_base(base)
    if base.fits_alpha or not set(base.designs[0].keys) <= set(tagging.keys):
        raise InputError(
            f"The base of `ref_ld_chr_cts` needs one alpha, at which {tagging.source} holds it, "
            f"and {base.name} has none. Give `herit.tagging` a model without +alpha."
        )
    return base


def _notes(tests: Sequence[CandidateTest]) -> list[str]:
    reasons = {
        "did not converge": [test.candidate for test in tests if not test.converged],
        "added nothing to the model's columns, so had no test": [
            test.candidate for test in tests if test.converged and test.tau is None
        ],
        f"rest on under {FEW_BLOCKS} jackknife blocks, so their tests have little power": [
            test.candidate for test in tests if (test.informative_blocks or FEW_BLOCKS) < FEW_BLOCKS
        ],
    }
    return [
        f"{tests[0].trait}: {counted(len(names), 'candidate')} {reason}: {examples(names, 10)}"
        for reason, names in reasons.items()
        if names
    ]
