"""How a workflow runs, and the steps that open and close each one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from herit.core.executor import Executor, Progress, usable_cores
from herit.core.fit import Results
from herit.core.settings import Location, Settings
from herit.formats.output import check_outputs
from herit.report.files import write_results

R = TypeVar("R", bound=Results)
RESOURCES = ("threads", "memory", "scheduler")


@dataclass(frozen=True)
class Run:
    """The resources that a call may use.

    `threads` defaults to the cores that the process may use, and `memory` (GB) to the machine's
    or the container's. `progress` is called with a step's label, the tasks done and the tasks in
    all. `command` is recorded in the JSON. `scheduler` is the address of a Dask scheduler, or the
    path of its scheduler file.
    """

    threads: int | None = None
    memory: float | None = None
    progress: Progress | None = None
    command: tuple[str, ...] = ()
    scheduler: str | None = None

    @property
    def executor(self) -> Executor:
        threads = usable_cores() if self.threads is None else self.threads
        return Executor(threads, self.memory, self.progress, self.scheduler)


def prepare_output(
    out: Location | None, suffixes: Iterable[str], *inputs: Settings | Location | None
) -> None:
    """Before any work, check that `out` can be written and overwrites none of the inputs."""
    paths: list[Location] = []
    for item in inputs:
        if item is not None:
            paths += item.files() if isinstance(item, Settings) else [item]
    check_outputs(out, suffixes, paths)


def settings_in_force(run: Run, *groups: Settings | Mapping[str, Any] | None) -> dict[str, Any]:
    """Every setting of a call, defaults too. Later groups override earlier ones."""
    found: dict[str, Any] = {name: getattr(run.executor, name) for name in RESOURCES}
    for group in groups:
        found |= asdict(group) if isinstance(group, Settings) else group or {}  # type: ignore[call-overload]
    return found


def finish(results: R, out: Location | None, run: Run, written: Sequence[Path] = ()) -> R:
    """Add each fit's notes to the run's, and write the estimator's files if there is an `out`."""
    notes = [f"{fit.trait}, {fit.model}: {note}" for fit in results.fits for note in fit.notes]
    results = replace(results, notes=tuple(dict.fromkeys([*results.notes, *notes])))
    if out is not None:
        written = [*write_results(results, out, run.command), *written]
    return replace(results, written=tuple(map(str, written)))
