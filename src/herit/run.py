"""The resources of one call: threads, processes or a cluster, progress, and memory."""

import math
import os
import resource
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from contextvars import Context, copy_context
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from herit.cluster import connect, results_on_cluster
from herit.errors import InputError

Task = TypeVar("Task")
Result = TypeVar("Result")

Progress = Callable[[str, int, int], None]
"""Called with a step's label, the tasks done and the tasks in all."""

GB = 2**30
BYTES_PER_PROCESS = 2**28  # Python and its libraries
ROOT = Path("/")


def spans(whole: int | slice, size: int) -> list[slice]:
    """Cut a slice, or `range(whole)`, into slices of at most `size`."""
    first, stop = (whole.start, whole.stop) if isinstance(whole, slice) else (0, whole)
    return [slice(start, min(start + size, stop)) for start in range(first, stop, size)]


@dataclass(frozen=True)
class LazySequence(Sequence[Task]):
    """Tasks that are too large to hold at once. Each is made from its key when it is reached."""

    make: Callable[[Any], Task]
    keys: Sequence[Any]

    def __len__(self) -> int:
        return len(self.keys)

    def __iter__(self) -> Iterator[Task]:
        return map(self.make, self.keys)

    def __getitem__(self, at: Any) -> Any:
        return self.make(self.keys[at])


def usable_cores(root: Path = ROOT) -> int:
    """The least of the process's cores, a container's or a job's quota, and SLURM's count.

    joblib's `cpu_count` knows neither SLURM nor a quota below the root control group, and it loads
    NumPy, whose threads must be set first.
    """
    limits = [visible_cores()]
    if (granted := os.environ.get("SLURM_CPUS_PER_TASK", "").strip()).isdecimal():
        limits.append(int(granted))
    for group in _cgroups(root, "cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError, ZeroDivisionError):  # no quota is "max", or -1
                quota, period = (int(w) for n in names for w in (group / n).read_text().split())
                limits.append(math.ceil(quota / period))
    return min(limit for limit in limits if limit > 0)


def visible_cores() -> int:
    """The cores that the process may be scheduled on, which is what libraries go by."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def usable_memory(root: Path = ROOT) -> float:
    """The least of the machine's, the container's, the job's and the process's memory, in bytes."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    names = "memory.max", "memory.limit_in_bytes"
    paths = [group / name for group in _cgroups(root, "memory") for name in names]
    texts = [path.read_text().strip() for path in paths if path.exists()]
    limits += [int(text) for text in texts if text.isdigit()]
    own = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return min(limits + [limit for limit in own if limit != resource.RLIM_INFINITY])


def _cgroups(root: Path, controller: str) -> Iterator[Path]:
    """The folders of our control group and those above it, such as SLURM's for a job."""
    own, mounted = root / "proc/self/cgroup", root / "sys/fs/cgroup"
    for line in own.read_text().splitlines() if own.exists() else ():
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        for above in (group, *group.parents):
            if not controllers:
                yield mounted / above
            elif controller in controllers.split(","):
                yield mounted / controller / above


class _Thread(threading.local):
    in_task = False


_thread = _Thread()


@contextmanager
def _pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    """Our threads. One pool at a time: BLAS stays serial meanwhile.

    Inside a task it is so already. Searching for its library again could then deadlock with
    another task's import.
    """
    with ExitStack() as stack:
        if not _thread.in_task:
            stack.enter_context(_blas_threads(1))
        pool = ThreadPoolExecutor(threads, initializer=_start_thread, initargs=(copy_context(),))
        stack.callback(pool.shutdown, cancel_futures=True)
        yield pool


def _start_thread(caller: Context) -> None:
    """A task sees its caller's context, so the files that it reads count as the call's inputs."""
    _thread.in_task = True
    for variable, value in caller.items():
        variable.set(value)


def _blas_threads(threads: int) -> AbstractContextManager[object]:
    return _loaded_libraries(len(sys.modules)).limit(limits=threads)


@lru_cache(1)
def _loaded_libraries(_modules_imported: int) -> ThreadpoolController:
    """The search takes 1 ms, too long for each step of a fit. Only an import can add a library."""
    return ThreadpoolController()


@dataclass(frozen=True)
class Run:
    """The resources that a call may use, and the running of its tasks on them.

    Callers cut their work without looking at `threads` and get results in task order, so that
    no answer depends on the number of threads.

    Parameters
    ----------
    threads
        Default: the cores that the process may use.
    memory
        In GB. Default: the machine's, or the container's.
    progress
        Is called with a step's label, the tasks done and the tasks in all.
    command
        Is recorded in the JSON.
    scheduler
        The address of a Dask scheduler, or the path of its scheduler file.
    spelling
        Rewrites each note of the results. The command line uses it to name flags.

    Examples
    --------
    >>> herit.Run(threads=2, memory=8).memory_limit() / 2**30
    8.0
    """

    threads: int = field(default_factory=usable_cores)
    memory: float | None = None
    progress: Progress | None = None
    command: tuple[str, ...] = ()
    scheduler: str | None = None
    spelling: Callable[[str], str] = str

    def __post_init__(self) -> None:
        if self.threads is None:
            object.__setattr__(self, "threads", usable_cores())
        if self.threads < 1:
            raise InputError(f"`threads` is {self.threads}. Give 1 or more.")
        if self.memory is not None and not self.memory > 0:
            raise InputError(f"`memory` is {self.memory:g}. Give a number of GB above 0.")
        if self.scheduler is not None:
            connect(self.scheduler)

    @property
    def on_cluster(self) -> bool:
        """Whether large work goes to a Dask cluster."""
        return self.scheduler is not None

    def map(
        self, work: Callable[[Task], Result], tasks: Sequence[Task], label: str | None = None
    ) -> Iterator[Result]:
        """`work(task)` for each task, in order, on our threads. `work` should release the GIL."""
        return self._reported(self._results(work, tasks), len(tasks), label)

    def spread(
        self, work: Callable[[Task], Result], tasks: Sequence[Task], label: str | None = None
    ) -> Iterator[Result]:
        """Like `map`, but on the cluster if there is one.

        So `work` and the tasks must pickle, and may run twice. `work` is sent once for all tasks,
        and should name its data on disk, as `Genotypes.portable` does, and not carry it.
        """
        if self.scheduler is None:
            return self.map(work, tasks, label)

        def waiting(still: bool) -> None:
            self.report("Waiting for a worker", int(not still), 1)

        results = results_on_cluster(self.scheduler, work, tasks, waiting)
        return self._reported(results, len(tasks), label)

    def each(
        self, work: Callable[["Run", Task], Result], tasks: Sequence[Task], label: str | None = None
    ) -> Iterator[Result]:
        """`work(run, task)` for tasks that are large enough to use threads themselves.

        Here they run in turn, each on all threads. On a cluster they run side by side.
        """
        if self.on_cluster:
            return self.spread(partial(work, self.serial()), tasks, label)
        return self._reported(map(partial(work, self), tasks), len(tasks), label)

    def in_processes(
        self, work: Callable[[Task], Result], tasks: Iterable[Task], bytes_each: float
    ) -> Iterator[Result]:
        """Like `spread`, for work that holds the GIL, as SciPy's LAPACK does.

        Here there are as many processes as threads, and as fit in half of the memory. Large arrays
        reach them as one mapped file, so all share a copy.
        """
        if self.on_cluster:
            yield from self.spread(work, list(tasks))
            return
        from joblib import Parallel, delayed, parallel_config

        room = self.memory_limit() / 2 // (bytes_each + BYTES_PER_PROCESS)
        workers = max(1, min(self.threads, int(room)))
        with parallel_config("loky", inner_max_num_threads=1):
            pool = Parallel(workers, return_as="generator", mmap_mode="c", batch_size=1)
            yield from pool(map(delayed(work), tasks))

    def _reported(
        self, results: Iterator[Result], total: int, label: str | None
    ) -> Iterator[Result]:
        self.report(label, 0, total)
        for done, result in enumerate(results, start=1):
            self.report(label, done, total)
            yield result

    def _results(self, work: Callable[[Task], Result], tasks: Sequence[Task]) -> Iterator[Result]:
        if len(tasks) < 2:
            yield from map(work, tasks)
            return
        # Only a few tasks run ahead of the consumer, which bounds the memory of their results.
        with _pool(self.threads) as pool:
            running: deque[Future[Result]] = deque()
            for task in tasks:
                running.append(pool.submit(work, task))
                if len(running) >= 2 * self.threads:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()

    @contextmanager
    def meanwhile(self, work: Callable[[], Result]) -> Iterator[Future[Result]]:
        """Run `work` beside the block, which counts as a task. With one thread, it goes first."""
        with _pool(1) as pool:
            done, was_in_task = pool.submit(work), _thread.in_task
            if self.threads == 1:
                wait([done])
            _thread.in_task = True
            try:
                yield done
            finally:
                _thread.in_task = was_in_task
            done.result()

    def serial(self) -> "Run":
        """The resources for work inside a task."""
        return Run(1, self.memory)

    def local(self) -> "Run":
        """The same resources, without the cluster."""
        return replace(self, scheduler=None)

    def blas(self) -> AbstractContextManager[object]:
        """Hands all our threads to BLAS, for one large operation. In a task, it stays serial."""
        return nullcontext() if _thread.in_task else _blas_threads(self.threads)

    def report(self, label: str | None, done: int, total: int) -> None:
        """Tell the progress callback how far a labelled step has come."""
        if label and self.progress:
            self.progress(label, done, total)

    def memory_limit(self) -> float:
        """The bytes that a job may plan to use."""
        return usable_memory() if self.memory is None else self.memory * GB

    def require_memory(self, needed: float, job: str, hint: str) -> None:
        """Refuse, before it starts, a job that needs more bytes than we may use."""
        if needed > self.memory_limit():
            raise InputError(
                f"{job} needs about {needed / GB:.3g} GB of memory, and "
                f"{self.memory_limit() / GB:.3g} GB may be used. {hint}"
            )


SERIAL = Run(1)
