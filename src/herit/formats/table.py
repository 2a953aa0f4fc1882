"""The one reader of text tables.

`open_table` finds a file's separator and header from its first lines. `Table.batches` then reads
chosen columns, a few megabytes at a time. Files are UTF-8, plain or compressed. Cells are parted
by tabs, runs of spaces, commas or semicolons, and may be quoted. Blank rows and `#` comments are
skipped. Every other row must have as many cells as the first.
"""

import csv
import io
import re
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Literal, TextIO

import numpy as np
import polars as pl
from xopen import xopen

from herit.core.arrays import Index
from herit.core.errors import InputError
from herit.core.settings import Location

MAX_LINE = 2**20
MAX_COLUMNS = 20_000
SAMPLE_LINES = 1000
BATCH_CHARACTERS = 2**23
MISSING = ("", "NA", "N/A", "#N/A", "#NA", "NAN", "-NAN", "NULL", "NONE", ".")
NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+")

HeaderTest = Callable[[Sequence[str]], bool]


@dataclass(frozen=True)
class Field:
    """A column to read, counted from 0.

    Text comes as it is, and null if empty. A number is null if it is empty or spelled as in
    `MISSING`, and any other text is an error. A `required` field is never null or infinite.
    """

    column: int
    kind: Literal["text", "number", "integer"] = "text"
    required: bool = False


@dataclass(frozen=True)
class Table:
    """A text table whose layout is known. `sample` holds its first rows, as cells."""

    path: Path
    separator: str
    width: int
    header: tuple[str, ...] | None
    preamble: tuple[str, ...]
    skip: int
    sample: tuple[tuple[str, ...], ...]

    def find(self, *names: str) -> int | None:
        """The column of the first of `names` that the header has, in any letter case."""
        header = [cell.lstrip("#").upper() for cell in self.header or ()]
        return next((header.index(name.upper()) for name in names if name.upper() in header), None)

    def read(self, fields: Mapping[str, Field]) -> pl.DataFrame:
        """The fields under their given names, and each row's `line` in the file."""
        return pl.concat(self.batches(fields)).rechunk()

    def batches(
        self, fields: Mapping[str, Field], body: Callable[[str], str] = str
    ) -> Iterator[pl.DataFrame]:
        """What `read` gives, in pieces. `body` may cut a footer off each run of whole lines."""
        for field in fields.values():
            if field.column >= self.width:
                raise InputError(
                    f"{self.path}: it has {self.width} columns, and column {field.column + 1} is "
                    "needed. Check that this is the right file."
                )
        with _text(self.path) as text:
            for _ in range(self.skip):
                text.readline()
            first = self.skip + 1
            while chunk := text.read(BATCH_CHARACTERS):
                chunk += _line(self.path, text)
                data, lines, count = self._regular(body(chunk), first)
                first += count
                if len(lines):
                    yield self._parse(data, lines, fields)

    def numbers(self, cells: pl.Series, lines: pl.Series, column: int) -> pl.Series:
        """Cells that were read as text, as Float64."""
        spelled = self.decimal_points(cells)
        values = spelled.cast(pl.Float64, strict=False)
        bad = values.is_null() & ~spelled.fill_null("").str.to_uppercase().is_in(MISSING)
        if self._decimal_comma:
            bad |= cells.str.contains(r"\d\.\d").fill_null(False)
        if bad.any():
            cell, line = cells.filter(bad)[0], lines.filter(bad)[0]
            if NUMBER.fullmatch(cell) or THOUSANDS.fullmatch(cell):
                raise self.error(
                    line,
                    column,
                    f"in {cell!r}, the mark could part decimals or thousands. "
                    "Write numbers with a decimal point and no thousands marks.",
                )
            raise self.error(
                line, column, f"{cell[:40]!r} is not a number. Correct it, or write NA if missing."
            )
        return values.fill_nan(None)

    def decimal_points(self, cells: pl.Series) -> pl.Series:
        """Numbers as text, with a decimal point where the file has a decimal comma."""
        cells = cells.str.strip_chars()
        return cells.str.replace(",", ".", literal=True) if self._decimal_comma else cells

    def error(self, line: int, column: int, problem: str) -> InputError:
        """An error about one cell."""
        name = f" ({self.header[column]})" if self.header else ""
        return InputError(f"{self.path}, line {line}, column {column + 1}{name}: {problem}")

    @property
    def _decimal_comma(self) -> bool:
        cells = (cell for row in self.sample for cell in row if "," in cell)
        return any(DECIMAL_COMMA.fullmatch(c) and not THOUSANDS.fullmatch(c) for c in cells)

    def _regular(self, chunk: str, first: int) -> tuple[bytes, Index, int]:
        """Rows of exactly `width` cells, their line numbers, and the count of lines read."""
        data = _tidy(chunk.encode() + b"\n" * (not chunk.endswith("\n")), self.separator)
        characters = np.frombuffer(data, np.uint8)
        ends = np.flatnonzero(characters == ord("\n"))
        starts = np.concatenate([[0], ends[:-1] + 1])
        lines = first + np.arange(len(ends))
        if (ends - starts).max() > MAX_LINE:
            raise _too_long(self.path)
        marks = (characters == ord(self.separator)).view(np.uint8)
        counts = np.add.reduceat(marks, starts, dtype=np.uint32)
        odd = (counts != self.width - 1) | (ends - starts == counts)
        odd |= characters[starts] == ord("#")
        if b'"' in data:
            odd |= np.add.reduceat(characters == ord('"'), starts, dtype=np.uint8) % 2 == 1
            odd |= (characters[starts] == ord('"')) & (ends - starts <= 3 * self.width)
        if not odd.any():
            return data, lines, len(lines)
        rows, originals = data.split(b"\n"), chunk.split("\n")
        for at in np.flatnonzero(odd):
            rows[at] = self._mend(originals[at], first + int(at))
        kept = [at for at, row in enumerate(rows) if row]
        return b"".join(rows[at] + b"\n" for at in kept), lines[kept], len(lines)

    def _mend(self, text: str, line: int) -> bytes:
        cells = _cells(text, self.separator)
        if not any(cells) or text.lstrip().startswith("#"):
            return b""
        if self.separator == "\t" and len(cells) < self.width == len(text.split()):
            cells = text.split()
        if len(cells) < self.width or any(cells[self.width :]):
            first = "the header" if self.header else "the first row"
            raise InputError(
                f"{self.path}, line {line}: it has {len(cells)} columns, and {first} has "
                f"{self.width}. Give every row the same columns, with NA for a missing value, "
                "and check that the file is whole."
            )
        quoted = ('"' + cell.replace('"', '""') + '"' if cell else "" for cell in cells)
        return self.separator.join(islice(quoted, self.width)).encode()

    def _parse(self, data: bytes, lines: Index, fields: Mapping[str, Field]) -> pl.DataFrame:
        columns = sorted({field.column for field in fields.values()})
        text = {field.column for field in fields.values() if field.kind == "text"}

        def parse(numeric: set[int]) -> pl.DataFrame:
            kinds = {str(c): pl.Float64 if c in numeric else pl.String for c in range(self.width)}
            return pl.read_csv(
                data, has_header=False, separator=self.separator, columns=columns, schema=kinds
            )

        try:
            try:
                frame = parse(set() if self._decimal_comma else set(columns) - text)
            except pl.exceptions.ComputeError:  # NA, or a cell that `numbers` will point out
                frame = parse(set())
        except pl.exceptions.ComputeError:
            frame = pl.DataFrame()
        if frame.height != len(lines):
            raise InputError(
                f"{self.path}, lines {lines[0]} to {lines[-1]}: a quotation mark is out of place. "
                "Remove it, or quote the whole cell."
            )
        line = pl.Series("line", lines)
        values = {name: self._typed(frame[str(f.column)], line, f) for name, f in fields.items()}
        return pl.DataFrame({**values, "line": line})

    def _typed(self, values: pl.Series, lines: pl.Series, field: Field) -> pl.Series:
        def refuse(bad: pl.Series, problem: str) -> None:
            if bad.any():
                raise self.error(lines.filter(bad)[0], field.column, problem)

        if field.kind != "text":
            if values.dtype == pl.String:
                values = self.numbers(values, lines, field.column)
            if not np.isfinite(values.to_numpy()).all():
                values = values.fill_nan(None)
                if field.required:
                    refuse(values.is_infinite(), "the value is infinite. Give a finite one.")
        if field.required and values.null_count():
            refuse(values.is_null(), "the value is missing. Fill it in, or remove the row.")
        if field.kind != "integer":
            return values
        whole = values.cast(pl.Int64, strict=False)
        refuse(whole.ne_missing(values), "the value is not a whole number. Check the columns.")
        return whole


def is_number(cell: str) -> bool:
    """Whether a cell is a number, or stands for a missing one."""
    return bool(NUMBER.fullmatch(cell)) or cell.upper() in MISSING


def open_table(path: Location, is_header: HeaderTest | None = None) -> Table:
    """Find a table's layout.

    The header is the first row that passes `is_header`, unless a row of data comes before it.
    Titles and comments above it go to `preamble`. Without such a row, `header` is `None`.
    """
    path = Path(path)
    with _text(path) as text:
        lines = list(_first_lines(path, text))
    if any("\0" in line for line in lines):
        raise _not_text(path)
    filled = [at for at, line in enumerate(lines) if line.strip(' \t\n,;"')]
    rows = [at for at in filled if not lines[at].lstrip().startswith("#")]
    if not rows:
        raise InputError(f"{path}: it has no rows. Check that the step which wrote it finished.")
    separator = _separator([lines[at] for at in rows])
    cells = {at: _cells(lines[at], separator) for at in filled}
    start, header = rows[0], None
    usual = len(_trimmed(cells[rows[len(rows) // 2]]))
    for at in filled if is_header else ():
        names = _trimmed(cells[at][1:] if cells[at][0] == "#" else cells[at])
        comment = lines[at].lstrip().startswith("#")
        if is_header and is_header(names) and not (comment and len(names) < usual):
            start, header = at + 1, tuple(names)
            break
        if not comment and len(names) == usual and (usual == 1 or any(map(is_number, names))):
            break
    sample = [cells[at] for at in rows if at >= start]
    if not sample:
        raise InputError(f"{path}: it has a header and no rows. Check that the file is whole.")
    width = len(header) if header else _width(sample)
    if width > MAX_COLUMNS:
        raise InputError(f"{path}: it has over {MAX_COLUMNS:,} columns. Split it by columns.")
    preamble = tuple(line.rstrip("\n") for line in lines[: start - bool(header)])
    return Table(path, separator, width, header, preamble, start, tuple(map(tuple, sample)))


def _width(sample: list[list[str]]) -> int:
    """The first row's count of cells, less the empty columns that a spreadsheet adds."""
    return min(len(sample[0]), max(len(_trimmed(row)) for row in sample))


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max((at + 1 for at, cell in enumerate(cells) if cell), default=0)]


def _separator(lines: list[str]) -> str:
    """The separator that most rows have. Decimal commas give way to any other."""
    body = lines[len(lines) // 2 :][:50]

    def widths(separator: str, rows: list[str]) -> set[int]:
        return {len(_cells(row, separator)) for row in rows}

    def parts(separator: str) -> bool:
        return 2 * sum(len(_cells(row, separator)) > 1 for row in body) > len(body)

    if parts("\t"):
        # PLINK allows tabs and spaces in one row; other tables have spaces inside cells.
        spaced = widths(" ", [lines[0], *body])
        return " " if len(spaced) == 1 and min(spaced) > max(widths("\t", body)) else "\t"
    for mark in ";,":
        steady = len(widths(mark, body)) == 1 and all(mark in row for row in lines[-SAMPLE_LINES:])
        words = [word for row in body for word in row.split() if mark in word]
        inside = mark == "," and all(DECIMAL_COMMA.fullmatch(word) for word in words)
        if parts(mark) and (
            not parts(" ") or (steady and not inside) or len(widths(" ", body)) > 1
        ):
            return mark
    return " "


def _cells(line: str, separator: str) -> list[str]:
    line = line.rstrip("\n")
    if separator == " ":
        line = line.replace("\t", " ").strip()
    if '"' not in line:
        cells = line.split() if separator == " " else line.split(separator)
    else:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _tidy(data: bytes, separator: str) -> bytes:
    """Drop the spaces that pad cells."""
    if separator == " ":
        data = data.replace(b"\t", b" ")
    if b" " not in data:
        return data
    for mark in (separator.encode(), b"\n"):
        for padded in (b" " + mark, mark + b" "):
            while padded in data:
                data = data.replace(padded, mark)
    return data.lstrip(b" ")


def _first_lines(path: Path, text: TextIO) -> Iterator[str]:
    """Enough lines to tell the layout, after any run of `##` metadata."""
    count = size = 0
    while count < SAMPLE_LINES and size < BATCH_CHARACTERS and (line := _line(path, text)):
        count += not line.startswith("##")
        size += len(line)
        yield line


def _line(path: Path, text: TextIO) -> str:
    line = text.readline(MAX_LINE + 1)
    if len(line) > MAX_LINE:
        raise _too_long(path)
    return line


@contextmanager
def _text(path: Path) -> Iterator[TextIO]:
    try:
        with path.open("rb") as raw, xopen(raw, "rb", threads=0) as stream:
            yield io.TextIOWrapper(stream, encoding="utf-8-sig")
    except FileNotFoundError:
        raise InputError(f"{path}: there is no such file. Check the path.") from None
    except UnicodeDecodeError:
        raise _not_text(path) from None
    except (IsADirectoryError, PermissionError) as error:
        raise InputError(f"{path}: {error.strerror}. Give a file that you can read.") from None
    except (EOFError, OSError, zlib.error) as error:
        raise InputError(
            f"{path}: the file is truncated or damaged ({error}). Copy or download it again."
        ) from None


def _not_text(path: Path) -> InputError:
    return InputError(f"{path}: it is not UTF-8 text. Save it as plain text, in UTF-8.")


def _too_long(path: Path) -> InputError:
    return InputError(
        f"{path}: a line has over {MAX_LINE:,} characters. Check that this is a text table."
    )
