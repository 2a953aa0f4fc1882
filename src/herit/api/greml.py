"""Heritability from GRMs: REML, Haseman-Elston regression and PCGC."""

from collections.abc import Sequence
from functools import partial
from itertools import combinations

from herit.api.blup import BLUP_SUFFIXES, check_blup, with_blups
from herit.api.grm_inputs import open_grms, with_models, with_traits
from herit.api.steps import (
    FURTHER_TABLES,
    finish,
    further_tables,
    prepare_output,
    settings_in_force,
)
from herit.data.grm_fits import MomentFit, PairFit, RemlFit
from herit.data.phenotypes import Phenotypes
from herit.errors import InputError
from herit.individual.analysis import Estimator, fit_models
from herit.individual.bivariate import fit_bivariate, fit_bivariate_he
from herit.individual.blup import Predictor
from herit.individual.moments import check_case_control, fit_he, fit_pcgc
from herit.individual.reml import fit_reml
from herit.individual.solvers import choose_solver
from herit.io.hsq import write_hsq
from herit.io.output import file_endings, output_path
from herit.io.traits import phenotype_input
from herit.io.transaction import writes_files
from herit.models.catalogue import Models
from herit.results import Results, result_suffixes
from herit.run import Run
from herit.settings.common import (
    GenotypeInput,
    Location,
    ModelOptions,
    Source,
    check_kinds,
)
from herit.settings.individual import GrmInput, MomentOptions, RemlOptions

HE = Estimator("he", fit_he, MomentFit)
BIVARIATE_HE = Estimator("he-bivariate", fit_bivariate_he, PairFit)
PCGC = Estimator("pcgc", fit_pcgc, MomentFit, check_case_control)


@writes_files
def reml(
    phenotypes: Source,
    genotypes: Source = GenotypeInput(),
    models: Models = (),
    model_options: ModelOptions = ModelOptions(),
    *,
    covariates: Source = None,
    grms: Source = GrmInput(),
    fitting: RemlOptions = RemlOptions(),
    out: Location | None = None,
    run: Run = Run(),
) -> Results:
    """Estimate heritability by GREML, from genotypes and models or from finished GRMs.

    Parameters
    ----------
    phenotypes
        An array in the people's order (a column per trait, NaN if missing), a frame with IDs, or
        a `PhenotypeInput`.
    genotypes
        `Genotypes` or a `GenotypeInput`. Beside `grms`, only its `keep` and `remove` apply.
    models
        Names from the catalogue, or `Model`s. Beside the results of `grm`, some of their models.
    model_options
        What the models are built from.
    covariates
        An array or a frame, as the traits are given, or the results of `pca`.
    grms
        In place of genotypes: the results of `grm`, a square array or frame, a list or dict of
        these, or a path. A `GrmInput` holds any of them, and says what to do about relatives.
        It also adds terms for dominance, GxE and the X chromosome, to genotypes as well.
        A matrix without IDs is in the order of the traits' rows.
    fitting
        Constraints, tests, pairs of traits, BLUPs and the solver.
    out
        The prefix of the files to write, if any.
    run
        Threads, memory and progress.

    Returns
    -------
    Results
        A fit per trait and model. A GRM whose SNPs are not known has its h2 as its `fit.tau`.
        Among several traits, a bad one has `converged` false, and the cause in its `notes`.
        With the option `blup`, the frames `.blup` and `.effects` have a column per trait.

    Examples
    --------
    >>> fit = herit.reml(y, geno, "gcta").fits[0]
    >>> kinship = herit.grm(geno, "gcta").grms[0].values
    >>> abs(herit.reml(y, grms={"G": kinship}).fits[0].h2 - fit.h2) < 1e-6
    True
    """
    check_kinds(fitting=(fitting, RemlOptions))
    if fitting.bivariate and fitting.reml_lrt:
        raise InputError("`bivariate` tests the genetic covariance. Leave out `reml_lrt`.")
    fit = (
        Estimator("reml-bivariate", partial(fit_bivariate, constrain=fitting.constrain), PairFit)
        if fitting.bivariate
        else Estimator("reml", partial(fit_reml, options=fitting), RemlFit)
    )
    return _estimate(
        fit, phenotypes, genotypes, models, model_options, covariates, grms, fitting, out, run
    )


@writes_files
def he(
    phenotypes: Source,
    genotypes: Source = GenotypeInput(),
    models: Models = (),
    model_options: ModelOptions = ModelOptions(),
    *,
    covariates: Source = None,
    grms: Source = GrmInput(),
    fitting: MomentOptions | RemlOptions = MomentOptions(),
    out: Location | None = None,
    run: Run = Run(),
) -> Results:
    """Estimate heritability by Haseman-Elston regression.

    Parameters
    ----------
    phenotypes, genotypes, models, model_options, covariates, grms, out, run
        As for `reml`.
    fitting
        Pairs of traits, the solver and its seed.

    Returns
    -------
    Results
        A fit per trait and model.

    Examples
    --------
    >>> herit.he(y, geno, "gcta").fits[0].n
    300
    """
    fitting = _for_moments(fitting)
    fit = BIVARIATE_HE if fitting.bivariate else HE
    return _estimate(
        fit, phenotypes, genotypes, models, model_options, covariates, grms, fitting, out, run
    )


@writes_files
def pcgc(
    phenotypes: Source,
    genotypes: Source = GenotypeInput(),
    models: Models = (),
    model_options: ModelOptions = ModelOptions(),
    *,
    covariates: Source = None,
    grms: Source = GrmInput(),
    fitting: MomentOptions | RemlOptions = MomentOptions(),
    out: Location | None = None,
    run: Run = Run(),
) -> Results:
    """Estimate the liability-scale heritability of binary traits by PCGC regression.

    Parameters
    ----------
    phenotypes
        A `PhenotypeInput` with a `prevalence` for each trait.
    genotypes, models, model_options, covariates, grms, fitting, out, run
        As for `he`.

    Returns
    -------
    Results
        A fit per trait and model. The estimate is `h2_liability`.

    Examples
    --------
    >>> disease = herit.PhenotypeInput(pheno=1.0 * (y > 0), prevalence=0.1)
    >>> herit.pcgc(disease, geno, "gcta").fits[0].h2_liability > 0
    True
    """
    fitting = _for_moments(fitting)
    if fitting.bivariate:
        raise InputError(
            "`bivariate`: PCGC allows for the ascertainment of one trait, not of two. "
            "Use `herit.he`, whose rg is the same on the observed and the liability scale."
        )
    return _estimate(
        PCGC, phenotypes, genotypes, models, model_options, covariates, grms, fitting, out, run
    )


def _estimate(
    estimator: Estimator,
    phenotypes: Source,
    genotypes: Source,
    models: Models,
    model_options: ModelOptions,
    covariates: Source,
    grms: Source,
    fitting: RemlOptions | MomentOptions,
    out: Location | None,
    run: Run,
) -> Results:
    check_kinds(model_options=(model_options, ModelOptions))
    grms = grms if isinstance(grms, GrmInput) else GrmInput(grm=grms)
    given, genotypes = phenotype_input(phenotypes, covariates), GenotypeInput.of(genotypes)
    groups = given, genotypes, model_options, grms
    suffixes, pairs = result_suffixes(FURTHER_TABLES), estimator.kind is PairFit
    blup = isinstance(fitting, RemlOptions) and fitting.blup
    suffixes += BLUP_SUFFIXES * blup
    prepare_output(out, suffixes, *groups)
    tables = [*given.values("pheno"), *given.qcovar, *given.covar]
    keep_dosages = fitting.solver != "stochastic"  # which holds them in less memory itself
    opened = open_grms(genotypes, models, model_options, grms, run, tables, keep_dosages)
    # Refuse now what cannot be done, since the models' columns and the GRMs can take long.
    opened, traits = with_traits(opened, given, grms)
    traits = estimator.screened(traits)
    if blup:
        check_blup(opened.source, traits, len(opened.models), pairs, run)
    writes_hsq = out is not None and isinstance(fitting, RemlOptions)
    hsq = _hsq_endings(traits, opened.models, pairs) if writes_hsq else []
    prepare_output(out, [*suffixes, *hsq], *groups, *opened.paths)
    choose_solver(opened.source, traits, grms, fitting, run)

    opened = with_models(opened, models, model_options, run)
    predict = Predictor(opened.source, run) if blup else None
    fits, members, notes = fit_models(estimator, opened.source, traits, grms, fitting, run, predict)
    results = Results(
        fits=tuple(fits),
        notes=(*opened.notes, *opened.source.notes, *traits.notes, *notes),
        settings=settings_in_force(
            run, {"model": opened.models}, *groups, fitting, opened.settings
        ),
        tables=further_tables(fits, members),
    )
    written = [
        write_hsq(output_path(out, ending), fit)
        for ending, fit in zip(hsq, fits, strict=False)
        if out is not None and fit.converged and isinstance(fit, RemlFit)
    ]
    if predict is not None:
        results, files = with_blups(results, predict, traits.asked, opened.models, out)
        written += files
    return finish(results, out, run, written)


def _for_moments(fitting: MomentOptions | RemlOptions) -> MomentOptions:
    if isinstance(fitting, RemlOptions):
        return MomentOptions(fitting.solver, fitting.seed, fitting.bivariate)
    check_kinds(fitting=(fitting, MomentOptions))
    return fitting


def _hsq_endings(phenotypes: Phenotypes, models: Sequence[str], pairs: bool) -> list[str]:
    """`.hsq` for each fit, after the trait and the model where there are several."""
    traits = list(phenotypes.asked)
    traits = [".".join(pair) for pair in combinations(traits, 2)] if pairs else traits
    stems = [
        f".{trait}" * (len(traits) > 1) + f".{model}" * (len(models) > 1)
        for trait in traits
        for model in models
    ]
    return [f"{stem}.hsq" for stem in file_endings(stems)]
