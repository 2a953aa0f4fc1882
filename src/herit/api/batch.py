"""The GWAS of one call: read side by side, failing one by one, and saved as they are done."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from herit.data.fit import Fit
from herit.errors import InputError
from herit.io.checkpoint import Checkpoint, SavedValues, checkpoint
from herit.io.gwas.reader import SumStats, gwas_reader
from herit.io.gwas.sources import gwas_sources
from herit.io.gwas.trait_table import read_trait_table
from herit.io.stamps import digest, stamps
from herit.io.transaction import files_read
from herit.run import GB, LazySequence, Run
from herit.settings.common import InMemory, Location, Source, check_kinds
from herit.settings.gwas import GwasOptions
from herit.version import VERSION

Task = TypeVar("Task")
Found = TypeVar("Found")
F = TypeVar("F", bound=Fit)

FEWEST_SAVED = 3
# Polars spreads one file over several cores, so further readers would only add memory.
MOST_READERS = 4
LEAST_BYTES_TO_READ, BYTES_PER_BYTE_READ = 0.4 * GB, 10


@dataclass
class Batch:
    """Traits by name, in the user's order.

    An `InputError` in one trait's work goes to `failures`, and later steps pass that trait over.
    It is raised if fewer than `fewest` traits are then left.
    """

    sources: dict[str, Source]
    run: Run
    fewest: int = 1
    notes: list[str] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    _options: dict[str, GwasOptions] = field(default_factory=dict)
    _readers: dict[str, Callable[[], SumStats]] = field(default_factory=dict)
    _ready: dict[str, SumStats] = field(default_factory=dict)
    _keys: dict[str, str] = field(default_factory=dict)
    _saved: Checkpoint | None = None

    @classmethod
    def of(
        cls, gwas: Source, options: GwasOptions, run: Run, fewest: int = 1, effects: bool = False
    ) -> "Batch":
        """Check each trait's options and header, so that a bad one fails before any long work.

        With `effects`, each SNP's effect and SE are kept too.
        """
        check_kinds(gwas_options=(options, GwasOptions))
        rows, notes = ({}, []) if options.traits is None else read_trait_table(options.traits)
        sources = gwas_sources(gwas)
        if rows and sources:
            raise InputError("`traits` stands in place of the GWAS files. Give one or the other.")
        if not (sources := sources or {name: row.path for name, row in rows.items()}):
            raise InputError("No GWAS file was given. Give one for each trait, or `traits`.")
        batch = cls(sources, run, fewest, notes)
        for name, own in zip(sources, options.per_file(len(sources)), strict=True):
            try:
                batch._options[name] = own = rows[name].options(own) if rows else own
                batch._readers[name] = gwas_reader(sources[name], name, own, effects)
            except InputError as error:
                batch.fail(name, error)
        return batch

    @property
    def names(self) -> list[str]:
        """The traits that have not failed."""
        return [name for name in self.sources if name not in self.failures]

    @property
    def paths(self) -> list[Location]:
        return [own for own in self.sources.values() if isinstance(own, str | Path)]

    def fail(self, name: str, error: InputError) -> None:
        """Go on without a trait. A cause that recurs word for word is not the trait's own."""
        cause = str(error)
        if cause in self.failures.values() and str(self.sources[name]) not in cause:
            raise error
        self.failures[name] = cause
        if len(self.names) < self.fewest:
            first, *others = self.failures.values()
            more = f"\nAnother {len(others):,} of the traits failed too, the last with: {cause}"
            raise InputError(first + more) if others else error

    def meanwhile(self, work: Callable[[], Found]) -> Found:
        """`work()`, with the first GWAS being read beside it."""
        name = self.names[0]
        with self.run.meanwhile(work) as done:
            gwas = _attempt(self._readers[name])
        if isinstance(gwas, InputError):
            self.fail(name, gwas)
        else:
            self._ready[name] = gwas
        return done.result()

    @contextmanager
    def saving(self, out: Location | None, *settings: object) -> Iterator[None]:
        """Within this block, each trait's results wait on disk, where a later run can find them.

        Open the reference first: work is reused only under the same `settings`, and if no file
        that was read so far has changed. A trait's own file matters only to its own work.
        """
        with ExitStack() as stack:
            if len(self.sources) >= FEWEST_SAVED and out is not None:
                own = [*self.paths, *(p for o in self._options.values() for p in o.files())]
                shared = stamps(files_read() - {Path(path).absolute() for path in own})
                key = digest(VERSION, settings, shared)
                self._saved = stack.enter_context(checkpoint(Path(out), key))
                self._keys = {name: self._key(name) for name in self.names}
                self.notes += self._saved.notes
                self._saved = replace(self._saved, notes=self.notes)
            elif len(self.paths) >= FEWEST_SAVED:
                folder = stack.enter_context(TemporaryDirectory(prefix="herit"))
                self._saved = Checkpoint(Path(folder), [])
            yield

    def read(
        self,
        step: str,
        work: Callable[[Run, SumStats], Found],
        still_holds: Callable[[Found], bool] | None = None,
    ) -> SavedValues[Found]:
        """`work(run, gwas)` for each trait, a few at a time. It may depend on no other trait.

        `still_holds` checks what an earlier run saved, where that tells of other files.
        """
        found: SavedValues[Found] = self.values(step, together=False)
        saved = {name for name in self.names if name in found}
        saved = {name for name in saved if still_holds is None or still_holds(found[name])}
        names = [name for name in self.names if name not in saved]
        readers = max(1, min(self.run.threads, len(names), self._readers_that_fit()))
        inner = self.run.local()
        if readers > 1:
            inner = Run(self.run.threads // readers, self.run.memory_limit() / readers / GB)

        def one(name: str) -> InputError | None:
            read = partial(self._ready.pop, name) if name in self._ready else self._readers[name]
            own = _attempt(lambda: work(inner, read()))
            if isinstance(own, InputError):
                return own
            found[name] = own
            return None

        label = "Reading traits" if len(names) > 1 else None
        with inner.blas():
            errors = replace(self.run, threads=readers).map(one, names, label)
            for name, error in zip(names, errors, strict=True):
                if error:
                    self.fail(name, error)
        return found.of(self.names)

    def each(
        self, step: str, work: Callable[[Run, Task], Found], task: Callable[[str], Task]
    ) -> SavedValues[Found]:
        """`work(run, task(name))` for each trait: in turn, or side by side on a cluster."""
        found: SavedValues[Found] = self.values(step)
        names = [name for name in self.names if name not in found]
        run, label = (self.run, "Fitting traits") if names[1:] else (self.run.local(), None)
        done = run.each(partial(_attempt, work), LazySequence(task, names), label)
        for name, own in zip(names, done, strict=True):
            if isinstance(own, InputError):
                self.fail(name, own)
            else:
                found[name] = own
        return found.of(self.names)

    def values(self, step: str, together: bool = True) -> SavedValues[Any]:
        """Room for a value per trait. With `together`, each may depend on all the traits."""
        shared = digest([self._keys.get(name) for name in self.names]) if together else ""
        files = {name: digest(step, name, self._keys.get(name), shared) for name in self.names}
        return SavedValues(self._saved, files)

    def with_failures(
        self, fits: Iterable[F], kind: type[F], method: str, models: Sequence[str]
    ) -> tuple[F, ...]:
        """The fits in the traits' order, and one per model that says why a trait failed."""
        failed = (
            kind(trait=name, method=method, model=model, converged=False, notes=(cause,))
            for name, cause in self.failures.items()
            for model in models
        )
        place = {name: at for at, name in enumerate(self.sources)}
        return tuple(sorted([*fits, *failed], key=lambda fit: place[fit.trait]))

    def _key(self, name: str) -> str:
        source, options = self.sources[name], replace(self._options[name], traits=None)
        if isinstance(source, str | Path):
            return digest(options, stamps([source]))
        return digest(options, source if isinstance(source, InMemory) else InMemory(source, name))

    def _readers_that_fit(self) -> int:
        largest = 0
        for path in self.paths:
            with suppress(OSError):
                largest = max(largest, Path(path).stat().st_size)
        each = max(LEAST_BYTES_TO_READ, BYTES_PER_BYTE_READ * largest)
        return min(MOST_READERS, int(self.run.memory_limit() / 2 // each))


def _attempt(work: Callable[..., Found], *arguments: Any) -> Found | InputError:
    try:
        return work(*arguments)
    except InputError as error:
        return InputError(str(error))  # without the traceback, which holds the trait's data
