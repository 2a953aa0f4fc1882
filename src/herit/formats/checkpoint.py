"""Work that is saved on the way to a result, so that a run that is stopped can go on."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from herit.core.errors import InputError
from herit.formats.output import atomic

SUFFIX, PREFIX = ".unfinished", "from-"


@dataclass(frozen=True)
class Checkpoint:
    """A folder of saved work. `notes` say what an earlier run left."""

    folder: Path
    notes: list[str]

    @property
    def result(self) -> Path:
        """Where the parts of the result gather."""
        return self.folder / "result"

    def array(self, name: str, find: Callable[[], NDArray[Any]]) -> NDArray[Any]:
        """The saved array of this name, or else what `find` gives, which is then saved."""
        if (path := self.folder / f"{name}.npy").exists():
            return np.load(path)
        values = find()
        with atomic(path) as draft:
            np.save(draft, values)
        return values


@contextmanager
def checkpoint(result: Path, key: str) -> Iterator[Checkpoint]:
    """The saved work towards `result`. It is deleted when the block ends well.

    `key` stands for all settings and inputs. It is part of the path, so work from others cannot
    be mixed in.
    """
    outer = result.with_name(result.name + SUFFIX)
    saved = Checkpoint(outer / f"{PREFIX}{key}", [])
    for folder in outer.glob(f"{PREFIX}*"):
        if folder == saved.folder:
            saved.notes.append(f"{outer}: going on from the work that an earlier run saved here")
        else:
            saved.notes.append(f"{outer}: its work came from other settings or files, so is redone")
            shutil.rmtree(folder)
    try:
        saved.folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{outer}: {error.strerror}. Choose another --out.") from None
    for half_written in saved.folder.rglob(".part*"):
        half_written.unlink()
    try:
        yield saved
        shutil.rmtree(saved.folder)
    finally:
        for folder in (saved.result, saved.folder, outer):
            with suppress(OSError):  # it holds saved work
                folder.rmdir()
