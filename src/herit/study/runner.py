"""Runs a study: each model's data is built once, and batches go to processes or a cluster.

A batch is saved under a digest of all that it depends on. So a study resumes after a kill, and a
changed setting or file redoes just the batches that it touches.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from herit.api.simulate_gwas import LESS_CHANCE, SimulatedGwas, chance_is_notable
from herit.api.simulate_phenotypes import TraitResults
from herit.data.arrays import Mask
from herit.data.grouping import grouped
from herit.errors import InputError, counted
from herit.io import checksums
from herit.io.genotypes import read_genotypes
from herit.io.stamps import digest, stamps
from herit.io.transaction import atomic
from herit.run import SERIAL, Run, spans
from herit.settings.common import Settings
from herit.simulation.imputation import chosen_imputer, imputer_notes
from herit.study.cohort import Memo, OpenCohort, Simulator
from herit.study.measures import MEASURES, Replicates, true_sets, useless_annotations
from herit.study.methods import Method, ModelData, sharing_key, with_both, with_grms, with_tagging
from herit.study.plan import OwnGenotypes, Study, StudyJob
from herit.study.toml import as_keys
from herit.version import VERSION

REPLICATES_PER_BATCH, REPLICATES_PER_CHECK_BATCH = 20, 50
KEPT_TRAIT_BYTES = 2**28
STATISTICS_PER_SCAN, BYTES_PER_STATISTIC = 2**22, 120

Saved = dict[str, list[Any]]
"""The `rows` that were measured, and `notes`."""
Draw = Callable[[str, range], TraitResults | SimulatedGwas]
"""Gives some replicates of a scenario."""


@dataclass(frozen=True)
class StudyBatch:
    """Replicates of a job, fitted and saved together. Without `traits`, a worker draws them."""

    job: StudyJob
    replicates: range
    path: Path
    traits: Replicates | None = None


@dataclass
class Runner:
    """`folder` holds the saved batches and the simulated genomes."""

    study: Study
    folder: Path
    run: Run
    notes: list[str] = field(default_factory=list)
    _openers: dict[str, Callable[[], OpenCohort]] = field(default_factory=dict)

    def run_all(self) -> dict[StudyJob, list[dict[str, Any]]]:
        """The rows of every job."""
        self.folder.mkdir(exist_ok=True)
        batches = list(self._batches())
        waiting = [batch for batch in batches if _read(batch.path) is None]
        self._note_reuse(batches, waiting)
        cohorts = grouped(waiting, lambda batch: batch.job.cohort)
        finished = (each for name, own in cohorts.items() for each in self._run_cohort(name, own))
        for done, _ in enumerate(finished, start=1):
            self.run.report("Fitting batches", done, len(waiting))
        found: dict[StudyJob, list[dict[str, Any]]] = {}
        for batch in batches:
            if (saved := _read(batch.path)) is None:
                raise InputError(f"{batch.path}: it vanished during the run. Run the study again.")
            found.setdefault(batch.job, []).extend(saved["rows"])
            self.notes += [f"{batch.job.cohort}, {batch.job.view}: {n}" for n in saved["notes"]]
        return found

    def _batches(self) -> Iterator[StudyBatch]:
        study, identities = self.study, Memo()
        for job, count in study.jobs().items():
            with self._naming(f"cohorts.{job.cohort}"):
                cohort = identities.once(job.cohort, partial(self._identity, job.cohort))
            groups: list[Settings] = [study.scenarios[name] for name in job.scenarios]
            groups += [study.designs[name] for name in job.scenarios if name in study.designs]
            groups += [study.methods[name] for name in job.methods]
            key = cohort, study.seed, job, groups, [stamps(group.files()) for group in groups]
            if panel := study.ld_people[job.cohort]:
                key = (digest(cohort, panel), *key[1:])
            size = REPLICATES_PER_CHECK_BATCH if job.check else REPLICATES_PER_BATCH
            for span in spans(count, size):
                path = self.folder.absolute() / f"{digest(key, span.start, span.stop)}.json"
                yield StudyBatch(job, range(count)[span], path)

    def _identity(self, name: str) -> str:
        """A digest of a cohort's data. A user's genotypes are opened, and so checked, here."""
        cohort, seed = self.study.cohorts[name], self.study.seed_of(name)
        if isinstance(cohort, OwnGenotypes):
            views = {view: read_genotypes(on, run=self.run) for view, on in cohort.views.items()}
            self._openers[name] = partial(OpenCohort, views, cohort.annot, self.run)
            self.notes += [note for view in views.values() for note in view.notes]
            files = [*cohort.annot, *(path for view in views.values() for path in view.paths)]
            files += [path for view in cohort.views.values() for path in view.files()]
            return digest(VERSION, cohort, stamps(files))
        imputer = chosen_imputer(cohort)
        self.notes += [f"{name}: {note}" for note in imputer_notes(imputer)]
        identity = digest(VERSION, replace(cohort, imputer="auto"), imputer, seed)
        folder = self.folder / f"genomes-{identity}"
        self._openers[name] = partial(OpenCohort.simulated, cohort, seed, folder, self.run)
        return identity

    def _note_reuse(self, batches: Sequence[StudyBatch], waiting: Sequence[StudyBatch]) -> None:
        if reused := len(batches) - len(waiting):
            self.notes.append(f"{self.folder}: {reused:,} of {len(batches):,} batches were saved")
        if other := {*self.folder.absolute().glob("[!.]*.json")} - {b.path for b in batches}:
            self.notes.append(
                f"{self.folder}: {counted(len(other), 'batch', 'batches')} from other settings or "
                "files went unused"
            )

    def _run_cohort(self, name: str, batches: Sequence[StudyBatch]) -> Iterator[None]:
        study, simulators = self.study, {}
        with self._naming(f"cohorts.{name}"):
            cohort = self._openers[name]().with_panel(study.ld_people[name], study.seed_of(name))
        for scenario in dict.fromkeys(s for batch in batches for s in batch.job.scenarios):
            with self._naming(f"scenarios.{scenario}", name):
                simulator = cohort.simulator(study.scenarios[scenario], study.designs.get(scenario))
            simulators[scenario] = simulator, study.seed_of(name, scenario)
        causals = max(study.scenarios[s].causals or cohort.first.n_snps for s in simulators)
        trait_bytes = 16 * causals + 24 * cohort.first.n_people
        # The methods of a study of bias meet the same traits in turn, so these are drawn here.
        kept = KEPT_TRAIT_BYTES // (trait_bytes * REPLICATES_PER_BATCH)
        draw_once = lru_cache(kept)(partial(_draw, simulators))

        def sharing(batch: StudyBatch) -> tuple[object, ...]:
            job = batch.job
            from_ld = job.scenarios[0] in study.designs
            return (
                job.view,
                job.check,
                from_ld,
                *(sharing_key(study.methods[m]) for m in job.methods),
            )

        for own in grouped(batches, sharing).values():
            job, methods = own[0].job, self._methods(cohort, own)
            first = methods[job.methods[0]]
            needed = max(method.data.worker_bytes for method in methods.values())
            needed += STATISTICS_PER_SCAN * BYTES_PER_STATISTIC * (not first.options.on_grms)
            with self._naming(f"methods.{job.methods[0]}", name):
                sets = {} if job.check else true_sets(cohort, first)
                if (from_ld := job.scenarios[0] in study.designs) or job.check:
                    used = {s: simulators[s] for batch in own for s in batch.job.scenarios}
                    draw = partial(_traits, draw=partial(_draw, used), sets=sets)
                    work, tasks = partial(_run_batch, methods, draw), iter(own)
                    drawn = trait_bytes + from_ld * 16 * cohort.first.n_snps
                    needed += 3 * len(own[0].replicates) * drawn
                else:
                    work = partial(_run_batch, methods, None)
                    tasks = (replace(b, traits=_traits(b, draw_once, sets)) for b in own)
                if not self.run.on_cluster:
                    self.run.require_memory(needed, "One fit", "Use fewer people.")
                yield from self.run.in_processes(work, tasks, needed)
            del methods, first, work  # before the next model's GRMs are made

    def _methods(self, cohort: OpenCohort, batches: Sequence[StudyBatch]) -> dict[str, Method]:
        """The methods of some batches, which all have one view and one check."""
        job, shared, found = batches[0].job, Memo(), {}
        for name in dict.fromkeys(name for batch in batches for name in batch.job.methods):
            own = self.study.methods[name]
            with self._naming(f"methods.{name}", job.cohort):
                data = shared.once(sharing_key(own), partial(self._model_data, cohort, job, name))
                people = cohort.unrelated(own.grm_cutoff)
                found[name] = Method(own, data, cohort.components(own.pcs), people)
        return found

    def _model_data(self, cohort: OpenCohort, job: StudyJob, name: str) -> ModelData:
        method = self.study.methods[name]
        if job.check == "ranking":
            return with_both(cohort, job.view, method)
        if job.check == "useless":
            snps, seed = cohort.views[method.ld_view or job.view], self.study.seed_of(job.cohort)
            return with_tagging(cohort, job.view, method, useless_annotations(snps, seed))
        return (with_grms if method.on_grms else with_tagging)(cohort, job.view, method)

    @contextmanager
    def _naming(self, place: str, cohort: str | None = None) -> Iterator[None]:
        """Say which entry of the study's file a fault comes from."""
        try:
            yield
        except InputError as error:
            where = f"{self.study.source}, [{place}]" + (f" on {cohort}" if cohort else "")
            raise InputError(f"{where}: {as_keys(str(error))}") from None


def _draw(
    simulators: Mapping[str, tuple[Simulator, int]], scenario: str, replicates: range
) -> TraitResults | SimulatedGwas:
    simulator, seed = simulators[scenario]
    with SERIAL.blas():
        return simulator.draw(replicates, seed, run=SERIAL)


def _traits(batch: StudyBatch, draw: Draw, sets: Mapping[str, Mask]) -> Replicates:
    """The batch's traits, with their true h2 in some sets of SNPs."""
    columns, tables, truth, notes = [], [], {}, []
    for scenario in batch.job.scenarios:
        drawn = draw(scenario, batch.replicates)
        if isinstance(drawn, SimulatedGwas):
            tables += list(drawn.snps.values())
            if chance_is_notable(drawn.tables["truth"]):
                notes.append(
                    f"{scenario}: chance LD adds to its statistics. {as_keys(LESS_CHANCE)}"
                )
        else:
            columns.append(drawn.traits.drop("FID", "IID").to_numpy())
        truth = {name: drawn.h2_in(snps) for name, snps in sets.items()}
    labels = list(product(batch.job.scenarios, batch.replicates))
    y, prevalence = (
        np.hstack(columns, dtype=float) if columns else None,
        drawn.settings["prevalence"],
    )
    cases = drawn.settings["case_share"] or prevalence
    return Replicates(y, labels, prevalence, truth, tables=tables, case_share=cases, notes=notes)


def _run_batch(
    methods: Mapping[str, Method],
    draw: Callable[[StudyBatch], Replicates] | None,
    batch: StudyBatch,
) -> None:
    """Measure and save. BLAS stays serial, so that no digit depends on the workers."""
    own, rows = {name: methods[name] for name in batch.job.methods}, []
    traits = batch.traits if draw is None else draw(batch)
    assert traits is not None
    with SERIAL.blas():
        for some in _scanned(traits, next(iter(own.values()))):
            for name, method in own.items():
                for at, row in MEASURES[batch.job.check](method, some):
                    scenario, number = some.labels[at]
                    names = {"scenario": scenario, "method": name, "replicate": number + 1}
                    rows.append({**names, **row})
    notes = [*traits.notes, *(note for method in own.values() for note in method.data.notes)]
    with atomic(batch.path) as draft:
        draft.write_text(checksums.sealed({"rows": rows, "notes": notes}, default=float))


def _scanned(traits: Replicates, method: Method) -> Iterator[Replicates]:
    """As many traits at a time as one scan may hold, with their GWAS if the method needs it."""
    if method.data.tested is None:
        yield traits
        return
    for span in spans(len(traits.labels), max(1, STATISTICS_PER_SCAN // method.data.tested.n_snps)):
        y = None if traits.y is None else traits.y[:, span]
        gwas = list(map(method.of_tested, traits.tables[span])) if y is None else method.gwas(y)
        truth = {name: h2[span] for name, h2 in traits.truth.items()}
        yield replace(traits, y=y, labels=traits.labels[span], truth=truth, gwas=gwas)


def _read(path: Path) -> Saved | None:
    """What a batch saved, if it is there and whole."""
    try:
        saved = json.loads(path.read_text())
        return saved if checksums.is_intact(saved) else None
    except (OSError, ValueError, AttributeError):
        return None
