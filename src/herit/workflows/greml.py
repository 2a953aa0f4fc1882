"""Heritability from GRMs: REML, Haseman-Elston regression and PCGC."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from pathlib import Path

from herit.core.arrays import Index
from herit.core.design import Design, Family
from herit.core.errors import InputError, counted
from herit.core.fit import Results
from herit.core.grm import Grm
from herit.core.settings import GenotypeInput, Location, ModelOptions
from herit.formats.output import output_path
from herit.individual import moments, relatives
from herit.individual.bivariate import fit_bivariate
from herit.individual.estimates import GrmFit
from herit.individual.families import FamilyFits, fit_family
from herit.individual.reml import RemlFit, fit_reml, reml_bytes
from herit.individual.settings import GrmInput, PhenotypeInput, RemlOptions
from herit.individual.traits import Phenotypes, read_phenotypes
from herit.report.files import result_suffixes
from herit.report.grm_tables import FURTHER_TABLES, further_tables, shown_tables
from herit.report.hsq import write_hsq
from herit.workflows.grm_sources import GrmSource, open_source
from herit.workflows.grms import file_endings
from herit.workflows.run import Run, finish, prepare_output, settings_in_force

OVERHEAD_BYTES = 2**28


@dataclass(frozen=True)
class Request:
    """The inputs that the three estimators share."""

    phenotypes: PhenotypeInput
    genotypes: GenotypeInput
    models: Sequence[str]
    options: ModelOptions
    grms: GrmInput
    out: Location | None
    run: Run


def reml(
    phenotypes: PhenotypeInput,
    genotypes: GenotypeInput = GenotypeInput(),
    models: Sequence[str] | str = (),
    options: ModelOptions = ModelOptions(),
    *,
    grms: GrmInput = GrmInput(),
    fitting: RemlOptions = RemlOptions(),
    out: Location | None = None,
    run: Run = Run(),
) -> Results:
    """GREML, from genotypes and models or from stored `grms`. A fit per trait and model."""
    if fitting.bivariate and (fitting.constrain or fitting.reml_lrt):
        raise InputError(
            "--bivariate is unconstrained, and tests the genetic covariance. "
            "Leave out --constrain and --reml-lrt."
        )

    def estimator(made: Sequence[Grm], traits: Phenotypes, model: str) -> Sequence[GrmFit]:
        if fitting.bivariate:
            return fit_bivariate(made, traits, run.executor, model)
        return fit_reml(made, traits, fitting, run.executor, model)

    request = Request(phenotypes, genotypes, models, options, grms, out, run)
    return _estimate(request, "reml", estimator, fitting)


def he(
    phenotypes: PhenotypeInput,
    genotypes: GenotypeInput = GenotypeInput(),
    models: Sequence[str] | str = (),
    options: ModelOptions = ModelOptions(),
    *,
    grms: GrmInput = GrmInput(),
    out: Location | None = None,
    run: Run = Run(),
) -> Results:
    """Haseman-Elston regression, with the inputs of `reml`."""
    request = Request(phenotypes, genotypes, models, options, grms, out, run)
    return _estimate(request, "he", lambda g, y, model: moments.fit_he(g, y, run.executor, model))


def pcgc(
    phenotypes: PhenotypeInput,
    genotypes: GenotypeInput = GenotypeInput(),
    models: Sequence[str] | str = (),
    options: ModelOptions = ModelOptions(),
    *,
    grms: GrmInput = GrmInput(),
    out: Location | None = None,
    run: Run = Run(),
) -> Results:
    """PCGC regression of binary traits, with the inputs of `reml`. See `h2_liability`."""
    request = Request(phenotypes, genotypes, models, options, grms, out, run)
    return _estimate(request, "pcgc", lambda g, y, m: moments.fit_pcgc(g, y, run.executor, m))


Estimator = Callable[[Sequence[Grm], Phenotypes, str], Sequence[GrmFit]]


def _estimate(
    request: Request, method: str, estimator: Estimator, fitting: RemlOptions | None = None
) -> Results:
    groups = request.phenotypes, request.genotypes, request.options, request.grms
    out, run, pairs = request.out, request.run, bool(fitting and fitting.bivariate)
    suffixes = result_suffixes(FURTHER_TABLES)
    prepare_output(out, suffixes, *groups)
    source = open_source(
        request.genotypes, request.models, request.options, request.grms, run.executor
    )
    phenotypes = read_phenotypes(request.phenotypes, source.people)
    _check_traits(phenotypes, method, pairs)
    hsq = _hsq_endings(phenotypes, source.models, pairs) if fitting else []
    prepare_output(out, [*suffixes, *hsq], *groups, *source.paths)
    _require_memory(request, source, phenotypes, fitting, 1)
    families = source.families()
    _require_memory(request, source, phenotypes, fitting, max(map(source.count, families)))
    people, notes = _chosen_people(source, phenotypes, request.grms.grm_cutoff)
    job = Job(source, people, phenotypes.select(people), request.grms.threshold, estimator, pairs)
    found = [job.fit(family) for family in families]
    fits = [fit for own in zip(*(each.chosen for each in found), strict=True) for fit in own]
    results = Results(
        fits=tuple(fits),
        notes=(*source.notes, *phenotypes.notes, *notes, *job.notes()),
        settings=settings_in_force(
            run, {"model": source.models}, *groups, fitting, source.settings()
        ),
        tables=further_tables(fits, [fit for each in found for fit in each.members]),
        shown=shown_tables(fits),
    )
    return finish(results, out, run, _write_hsq(out, hsq, fits))


@dataclass
class Job:
    """One estimator on the chosen people, for any model."""

    source: GrmSource
    people: Index
    phenotypes: Phenotypes
    threshold: float | None
    estimator: Estimator
    pairs: bool
    related: int | None = None

    def fit(self, family: Family) -> FamilyFits:
        return fit_family(family, partial(self._fit_design, family))

    def _fit_design(
        self, family: Family, design: Design, positions: Sequence[int] | None
    ) -> Sequence[GrmFit]:
        grms = self.source.grms(family, design, self.people)
        if self.related is None:
            self.related = relatives.related_pairs(relatives.pooled(grms)).beyond_chance
        if self.threshold is not None:
            grms.append(relatives.threshold_grm(grms, self.threshold))
        phenotypes = self.phenotypes
        if positions is not None and not self.pairs:
            traits = tuple(phenotypes.traits[at] for at in positions)
            phenotypes, positions = replace(phenotypes, traits=traits), None
        fits = self.estimator(grms, phenotypes, family.name)
        fits = fits if positions is None else [fits[at] for at in positions]
        return [replace(fit, related_pairs=self.related) for fit in fits]

    def notes(self) -> list[str]:
        """On the covariates that were dropped, and on relatives."""
        notes = [note for sample in self.phenotypes.samples() for note in sample.notes]
        related = f"{counted(self.related or 0, 'pair')} of people above {relatives.RELATED:g}"
        if self.threshold is not None:
            advice = ". h2 is the pedigree h2, which the threshold GRM adds to that of the SNPs"
        else:
            advice = ". Relatives inflate h2: use --grm-cutoff or --threshold" * bool(self.related)
        return [*notes, f"Relatedness: {related}, beyond chance{advice}"]


def _check_traits(phenotypes: Phenotypes, method: str, pairs: bool) -> None:
    """Refuse before any GRM is made what the estimator would refuse after."""
    if method == "pcgc":
        moments.check_case_control(phenotypes.traits)
    if pairs and len(phenotypes.traits) < 2:
        raise InputError("--bivariate needs two traits. Give a --pheno with two or more.")
    phenotypes.samples()


def _require_memory(
    request: Request,
    source: GrmSource,
    phenotypes: Phenotypes,
    fitting: RemlOptions | None,
    count: int,
) -> None:
    n, count = len(phenotypes.usable), count + (request.grms.threshold is not None)
    work = 4.0 * n * n * (count > 1 or request.grms.grm_cutoff is not None)
    if fitting is not None:
        gaps = len(phenotypes.samples()) > 1
        work = max(work, reml_bytes(n, count, gaps, fitting.bivariate))
    needed = 4 * n * n * count + max(work, source.spare_bytes(n))
    executor = request.run.executor
    room = int(n * (max(executor.memory_limit() - OVERHEAD_BYTES, 0) / needed) ** 0.5)
    job = f"{'Exact REML' if fitting else 'Regression'} on {counted(count, 'GRM')} of {n:,} people"
    cure = "Use more memory" + ", or a model with fewer GRMs" * (count > 1)
    cure += f", or --keep about {room:,} people." if room else "."
    executor.require_memory(needed + OVERHEAD_BYTES, job, cure)


def _chosen_people(
    source: GrmSource, phenotypes: Phenotypes, cutoff: float | None
) -> tuple[Index, list[str]]:
    people = phenotypes.usable
    if cutoff is None:
        return people, []
    kept = people[relatives.unrelated(source.kinship(people), cutoff)]
    dropped = counted(len(people) - len(kept), "person", "people")
    note = f"{dropped} dropped: related above --grm-cutoff {cutoff:g}. {len(kept):,} are left"
    if 2 * len(kept) < len(people):
        note += ". With few SNPs, unrelated pairs exceed a low cutoff by chance"
    return kept, [note]


def _hsq_endings(phenotypes: Phenotypes, models: Sequence[str], pairs: bool) -> list[str]:
    """`.hsq` for each fit, after the trait and the model where there are several."""
    traits = [trait.name for trait in phenotypes.traits]
    traits = [".".join(pair) for pair in combinations(traits, 2)] if pairs else traits
    stems = [
        f".{trait}" * (len(traits) > 1) + f".{model}" * (len(models) > 1)
        for trait in traits
        for model in models
    ]
    return [f"{stem}.hsq" for stem in file_endings(stems)]


def _write_hsq(out: Location | None, endings: Sequence[str], fits: Sequence[GrmFit]) -> list[Path]:
    written = []
    for ending, fit in zip(endings, fits, strict=False) if out is not None else ():
        path = output_path(str(out), ending)
        if fit.converged and isinstance(fit, RemlFit):
            written.append(write_hsq(path, fit))
        else:
            path.unlink(missing_ok=True)  # or an earlier run's estimate would pass for this one's
    return written
