"""Output files: checked before the work starts, and renamed into place only when whole."""

import math
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import polars as pl
from xopen import xopen

from herit.core.errors import InputError
from herit.core.fit import Row
from herit.core.settings import Location

_waiting: ContextVar[ExitStack | None] = ContextVar("waiting", default=None)


def output_path(out: Location, suffix: str) -> Path:
    """The file that the prefix `--out` gives for one ending."""
    return Path(f"{out}{suffix}")


def file_endings(names: Iterable[str]) -> list[str]:
    """Names as parts of file names: plain characters only, and distinct in any letter case."""
    plain = [re.sub(r"[^\w.+-]", "_", name)[:100] for name in names]
    distinct = len({name.lower() for name in plain}) == len(plain)
    return plain if distinct else [f"{name}.{at + 1}" for at, name in enumerate(plain)]


def check_outputs(
    out: Location | None, suffixes: Iterable[str], inputs: Iterable[Location]
) -> None:
    """Make the folder of `out`, and refuse a prefix that would overwrite an input."""
    if out is None:
        return
    if str(out).endswith(os.sep) or Path(out).name in ("", ".."):
        raise InputError(
            f"--out {out} is a folder. Add a name for the files, as in results/height."
        )
    folder = Path(out).parent
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"--out {out}: {error.strerror}. Choose another folder.") from None
    if not os.access(folder, os.W_OK):
        raise InputError(f"--out {out}: {folder} cannot be written to. Choose another folder.")
    sources = [Path(source).resolve() for source in inputs]
    for path in (output_path(out, suffix) for suffix in suffixes):
        if any(source.is_relative_to(path.resolve()) for source in sources):
            raise InputError(f"{path} is an input, and would be overwritten. Choose another --out.")


@contextmanager
def together() -> Iterator[None]:
    """Hold back the files that this block writes until all are whole, so that they match."""
    with ExitStack() as waiting:
        waiting.callback(_waiting.reset, _waiting.set(_waiting.get() or waiting))
        yield


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A temporary name beside `path`, for a file or folder that replaces `path` once whole."""
    with ExitStack() as own:
        yield own.enter_context(_draft(path))
        if waiting := _waiting.get():
            waiting.push(own.pop_all())


@contextmanager
def _draft(path: Path) -> Iterator[Path]:
    draft = path.with_name(f".part{os.getpid()}.{path.name}")
    old = path.with_name(f".old{os.getpid()}.{path.name}")
    try:
        yield draft
        if draft.is_dir() and path.is_dir():
            path.rename(old)
        draft.replace(path)
        shutil.rmtree(old, ignore_errors=True)
    except OSError as error:
        raise InputError(
            f"{path}: it could not be written ({error.strerror or error}). "
            "Free some space, or choose another --out."
        ) from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        draft.unlink(missing_ok=True)


def write_frame(path: Path, frame: pl.DataFrame, **options: Any) -> Path:
    """A table for other programs: tab-separated and unquoted, and gzipped if its name says so."""
    return write_frames(path, [frame], **options)


def write_frames(path: Path, frames: Iterable[pl.DataFrame], **options: Any) -> Path:
    """The same, for a table that arrives in parts."""
    options = {"separator": "\t", "null_value": "NA", "quote_style": "never"} | options
    with atomic(path) as draft, xopen(draft, "wb", threads=0) as file:
        for frame in frames:
            rows = 2**21 // max(frame.width, 8)
            for start in range(0, max(frame.height, 1), rows):
                file.write(frame.slice(start, rows).write_csv(**options).encode())
                options["include_header"] = False
    return path


def write_rows(path: Path, rows: Sequence[Row]) -> Path:
    """A table for people and spreadsheets. Columns with no value in any row are left out."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    names = [name for name in names if any(_cell(row.get(name)) != "NA" for row in rows)]
    lines = [map(_cell, names), *([_cell(row.get(name)) for name in names] for row in rows)]
    with atomic(path) as draft:
        draft.write_text("".join("\t".join(line) + "\n" for line in lines), encoding="utf-8")
    return path


def spreadsheet_text(text: str) -> str:
    """Text that a spreadsheet will neither run as a formula nor split."""
    text = " ".join(text.splitlines()).replace("\t", " ")
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@", '"')) else text


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.10g}" if math.isfinite(value) else "NA"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        return spreadsheet_text(value)
    return "NA" if value is None else str(value)
