"""The names of output files, and writers of tables."""

import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import polars as pl
from xopen import xopen

from herit.data.fit import Row
from herit.io.transaction import atomic
from herit.settings.common import Location


def output_path(out: Location, suffix: str) -> Path:
    """The file that the prefix `out` gives for one ending."""
    return Path(f"{out}{suffix}")


def file_endings(names: Iterable[str]) -> list[str]:
    """Names as parts of file names: plain characters only, and distinct in any letter case."""
    plain = [re.sub(r"[^\w.+-]", "_", name)[:100] for name in names]
    distinct = len({name.lower() for name in plain}) == len(plain)
    return plain if distinct else [f"{name}.{at + 1}" for at, name in enumerate(plain)]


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


def write_rows(path: Path, rows: Sequence[Row], columns: Sequence[str] = ()) -> Path:
    """A table for people and spreadsheets. It has `columns`, and then any other keys of a row."""
    names = list(dict.fromkeys(name for row in (columns, *rows) for name in row))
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
