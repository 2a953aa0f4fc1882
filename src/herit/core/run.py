"""The resources of one call."""

from dataclasses import dataclass

from herit.core.executor import Executor, Progress
from herit.core.machine import usable_cores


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
