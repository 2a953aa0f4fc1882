"""What one call reads and writes, so that its outputs appear together and harm no other file.

Readers report each file to `reading`, and writers go through `atomic`. Within a function marked
`@writes_files`, the outputs that were announced to `check_outputs` wait as drafts until it returns.
They then take their names under a lock on `out`, and what an earlier run left is removed.
"""

import fcntl
import logging
import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import wraps
from pathlib import Path
from typing import ParamSpec, TypeVar
from uuid import uuid4

from herit.errors import InputError
from herit.io.chromosomes import chromosomes_on_disk
from herit.settings.common import Location

P = ParamSpec("P")
T = TypeVar("T")
Identity = tuple[int, int] | str
DRAFT = ".part"
QUIET_SECONDS = 2


@dataclass
class _Transaction:
    """A call within another shares its `read`, `made` and `locked`."""

    read: set[Path] = field(default_factory=set)
    made: set[Path] = field(default_factory=set)
    locked: set[Identity] = field(default_factory=set)
    holds_all: bool = False
    prefixes: dict[Path, Path] = field(default_factory=dict)  # the `--out` of each announced output
    replaced: dict[Identity, Path] = field(default_factory=dict)  # the files that they will replace
    drafts: dict[Path, Path] = field(default_factory=dict)
    published: list[Path] = field(default_factory=list)
    stale: list[Callable[[], Iterable[Path]]] = field(default_factory=list)
    locks: ExitStack = field(default_factory=ExitStack)


_current: ContextVar[_Transaction | None] = ContextVar("transaction", default=None)


def writes_files(function: Callable[P, T]) -> Callable[P, T]:
    """Make each call of a public function one transaction."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        outer = _current.get() or _Transaction()
        with _opened(_Transaction(outer.read, outer.made, outer.locked)):
            return function(*args, **kwargs)

    return call


@contextmanager
def together() -> Iterator[None]:
    """Hold back the files of this block until all are whole. `writes_files` does so already."""
    with ExitStack() as stack:
        if _current.get() is None:
            stack.enter_context(_opened(_Transaction(holds_all=True)))
        yield


@contextmanager
def _opened(own: _Transaction) -> Iterator[None]:
    token = _current.set(own)
    try:
        yield
        publish()
    finally:
        _current.reset(token)
        for draft in own.drafts.values():
            _remove(draft)
        own.locks.close()


def reading(*paths: Location) -> None:
    """Record files or folders as inputs, which this call may then neither replace nor remove."""
    if own := _current.get():
        for path in {Path(path).absolute() for path in paths} - own.read:
            if own.made.isdisjoint((path, path.parent)):
                own.read.add(path)
                if output := own.replaced.get(_identity(path)):
                    raise _overwrite(output)


def files_read() -> set[Path]:
    """The inputs of this call so far. A folder stands for the files in it."""
    paths = own.read.copy() if (own := _current.get()) else set()
    return paths | {file for path in paths if path.is_dir() for file in path.iterdir()}


def check_outputs(
    out: Location | None, suffixes: Iterable[str], inputs: Iterable[Location]
) -> None:
    """Announce the outputs, make their folder, and refuse now any that would replace an input."""
    if out is None:
        return
    if str(out).endswith((os.sep, f"{os.sep}.")) or Path(out).name in ("", ".."):
        raise InputError(
            f"`out={out}` is a folder. Add a name for the files, as in results/height."
        )
    folder = Path(out).parent
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"`out={out}`: {error.strerror}. Choose another folder.") from None
    if not os.access(folder, os.W_OK):
        raise InputError(f"`out={out}`: {folder} cannot be written to. Choose another folder.")
    own, paths = _current.get() or _Transaction(), [Path(f"{out}{end}") for end in suffixes]
    for source in map(str, inputs):
        each = (source.replace("@", str(chrom)) for chrom in chromosomes_on_disk(source))
        own.read.update(Path(name).absolute() for name in (source, *each))
    _refuse_inputs(own, paths)
    own.prefixes |= {path.absolute(): Path(out).absolute() for path in paths}
    own.replaced |= {_identity(path): path for path in paths if path.exists()}


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A temporary name beside `path`, for a file or folder that replaces `path` once whole."""
    own, draft = _current.get() or _Transaction(), _beside(path, DRAFT)
    with ExitStack() as cleanup, _failure_reported(path):
        cleanup.callback(_remove, draft)
        yield draft
        if own.holds_all or path.absolute() in own.prefixes:
            if earlier := own.drafts.pop(path.absolute(), None):
                _remove(earlier)
            own.drafts[path.absolute()] = draft
        else:
            _replace(own, {path: draft})
        cleanup.pop_all()


def supersede(find: Callable[[], Iterable[Path]]) -> None:
    """Remove an earlier run's files as this one's appear. Inputs among them stay.

    `find` is called under the lock, and must give only files that herit wrote.
    """
    own = _current.get()
    assert own is not None, "only within `writes_files` or `together`"
    own.stale.append(find)


def outputs_so_far(path: Path) -> tuple[Path, dict[str, Path]]:
    """The `out` that `path` belongs to, and where its finished files now are, by ending."""
    own, path = _current.get() or _Transaction(), path.absolute()
    prefix = own.prefixes.get(path, path.with_suffix(""))
    places = {each: each for each in own.published} | own.drafts
    return prefix, {
        each.name.removeprefix(prefix.name): place
        for each, place in places.items()
        if own.prefixes.get(each, prefix) == prefix and each != path and place.is_file()
    }


def publish() -> None:
    """Give the finished outputs their names now. No other run touches them until the call ends."""
    if (own := _current.get()) is None:
        return
    for prefix in sorted({own.prefixes[path] for path in own.drafts if path in own.prefixes}):
        lock(prefix)
    stale = [path for find in own.stale for path in find()]
    _replace(own, own.drafts, stale)
    own.published += own.drafts
    own.drafts, own.stale, own.replaced = {}, [], {}


def lock(path: Path) -> None:
    """Wait until no other run holds `path`, and hold it until this call ends."""
    own, key = _current.get(), os.path.join(os.path.realpath(path.parent), path.name)  # noqa: PTH118
    if own is not None and key not in own.locked:
        own.locks.enter_context(locked(path))
        own.locked.add(key)
        own.locks.callback(own.locked.discard, key)


@contextmanager
def locked(path: Path) -> Iterator[bool]:
    """Wait until no other run holds `path`, and hold it. It gives false where no lock can be had.

    The system lets go of the lock of a process that is killed, so none is ever stuck.
    """
    name, start, held = path.with_name(f".{path.name}.lock"), time.monotonic(), False
    with ExitStack() as stack:
        while not held:
            stack.close()
            try:
                file = stack.enter_context(name.open("ab"))
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                status = os.fstat(file.fileno())
                held = _identity(name) == (status.st_dev, status.st_ino)  # or its holder removed it
            except BlockingIOError:
                if time.monotonic() > start + QUIET_SECONDS:
                    logging.getLogger("herit").info(f"{path}: waiting for another run to finish")
                    start = float("inf")
                time.sleep(0.05)
            except OSError:  # some network file systems have no locks
                break
        stack.callback(_remove, name)
        yield held


def _replace(own: _Transaction, drafts: dict[Path, Path], stale: Iterable[Path] = ()) -> None:
    """The one place where a file is replaced or removed. Nothing changes if a check fails."""
    _refuse_inputs(own, [path for path in drafts if path.exists()])
    for path, draft in drafts.items():
        if path.is_dir() and not draft.is_dir():
            raise InputError(f"{path} is a folder. Move it, or choose another `out`.")
    stale = {path.absolute() for path in stale} - own.made - drafts.keys()
    for path in stale - _inputs_among(own, stale):
        with _failure_reported(path):
            path.unlink(missing_ok=True)
    for path, draft in drafts.items():
        with _failure_reported(path):
            if draft.is_dir() and path.is_dir():
                old = path.rename(_beside(path, ".old"))
                draft.replace(path)
                _remove(old)
            else:
                draft.replace(path)
        own.made.add(path.absolute())


def _refuse_inputs(own: _Transaction, paths: Iterable[Path]) -> None:
    if taken := _inputs_among(own, paths):
        raise _overwrite(min(taken))


def _inputs_among(own: _Transaction, paths: Iterable[Path]) -> set[Path]:
    """The paths that are an input under any name, or a folder that holds one."""
    if not (paths := [path for path in paths if path.absolute() not in own.made]):
        return set()
    sources = {name for path in own.read.copy() for name in (path, Path(os.path.realpath(path)))}
    folders = {folder for path in sources for folder in path.parents}
    taken = set(map(_identity, sources | folders))
    return {path for path in paths if _identity(path) in taken}


def _identity(path: Path) -> Identity:
    """What is the same under every name of a file: links, and other letter cases."""
    try:
        status = path.stat()
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino


def _overwrite(path: Path) -> InputError:
    return InputError(f"{path} is an input, and would be overwritten. Choose another `out`.")


def _beside(path: Path, kind: str) -> Path:
    return path.with_name(f"{kind}{uuid4().hex[:12]}.{path.name}")


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()


@contextmanager
def _failure_reported(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{path}: it could not be written ({error.strerror or error}). "
            "Free some space, or choose another `out`."
        ) from None
