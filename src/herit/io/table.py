"""The one reader of tables, in text files, in Parquet files or in memory.

`open_table` finds a file's separator and header from its first lines. `Table.batches` then reads
chosen columns, a few megabytes at a time. Files are UTF-8, plain or compressed. Cells are separated
by tabs, runs of spaces, commas or semicolons, and may be quoted. Blank rows, `#` comments and
repeats of the header are skipped. Every other row must have as many cells as the first. Row labels
from pandas or R are passed over, and columns count from the one after them.

A frame, an array or a Parquet file is read as its text would be, with its names for a header.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from herit.data.frames import as_frame, as_text, has_names
from herit.errors import InputError, counted
from herit.io.parquet import ParquetRows, is_parquet
from herit.io.text import layout
from herit.io.text.layout import MISSING, NUMBER, THOUSANDS, HeaderTest, is_number
from herit.io.text.rows import SAMPLE_CELLS, TextRows, WithoutFooter, first_lines
from herit.io.text.source import no_rows
from herit.settings.common import InMemory, Source, as_source

__all__ = ["FEW_ROWS", "Field", "Table", "is_number", "open_table"]

MAX_COLUMNS = 20_000
SAMPLE_ROWS = 1000
FEW_ROWS = 40  # enough to show the layout of a file that a program wrote
DTYPES = {
    "text": pl.String(),
    "number": pl.Float64(),
    "single": pl.Float32(),
    "integer": pl.Float64(),
}


@dataclass(frozen=True)
class Field:
    """A column to read, counted from 0.

    Text comes as it is, and null if empty. A number is null if it is empty or spelled as in
    `MISSING`, and any other text is an error. A `single` is a number in single precision. A
    `required` field is never null or infinite.
    """

    column: int
    kind: Literal["text", "number", "single", "integer"] = "text"
    required: bool = False


@dataclass(frozen=True)
class Table:
    """A table whose layout is known. `path` names it in messages, and may be an `InMemory`.

    Each of its `rows` has `labels` cells to pass over, and then the `width` that `header` names.
    `preamble` holds the lines above the header, and `first_rows` the cells of the rows below it.
    """

    path: Source
    rows: TextRows | ParquetRows | pl.DataFrame
    width: int
    header: tuple[str, ...] | None
    first_rows: tuple[tuple[str, ...], ...]
    preamble: tuple[str, ...] = ()
    labels: int = 0

    def find(self, *names: str) -> int | None:
        """The column of the first of `names` that the header has, in any letter case."""
        header = [cell.lstrip("#").upper() for cell in self.header or ()]
        for name in names:
            if header.count(name.upper()) > 1:
                raise InputError(f"{self.path}: two columns are named {name}. Rename one.")
            if name.upper() in header:
                return header.index(name.upper())
        return None

    def find_each(self, headers: Mapping[str, Sequence[str]]) -> dict[str, int]:
        """The result of `find` for each key's names, without the keys that have no column."""
        found = {key: self.find(*names) for key, names in headers.items()}
        return {key: at for key, at in found.items() if at is not None}

    def read(self, fields: Mapping[str, Field]) -> pl.DataFrame:
        """The fields under their given names, and each row's `line` in the file."""
        return pl.concat(self.batches(fields)).rechunk()

    def batches(
        self, fields: Mapping[str, Field], body: WithoutFooter | None = None
    ) -> Iterator[pl.DataFrame]:
        """What `read` gives, in pieces. `body` may cut a footer off each run of whole lines."""
        for field in fields.values():
            if field.column >= self.width:
                raise InputError(
                    f"{self.path}: it has {counted(self.width, 'column')}, and column "
                    f"{field.column + 1} is needed. Check that this is the right file."
                )
        dtypes = {self.labels + f.column: DTYPES[f.kind] for f in fields.values()}
        dtypes |= {self.labels + f.column: pl.String() for f in fields.values() if f.kind == "text"}
        if self._decimal_comma:
            dtypes = dict.fromkeys(dtypes, pl.String())
        if isinstance(self.rows, TextRows):
            batches = self.rows.batches(dtypes, body)
        else:
            places = list(dtypes) or [0]  # without a column, there would be no rows
            rows = self.rows
            own = rows.read(places) if isinstance(rows, ParquetRows) else rows[:, places]
            columns = {str(at): _cast(own.to_series(k), dtypes[at]) for k, at in enumerate(dtypes)}
            batches = iter([(pl.DataFrame(columns), 1 + np.arange(own.height))])
        for frame, numbers in batches:
            cells, lines = frame.to_dict(), pl.Series("line", numbers)
            values = {
                name: self._checked(cells[str(self.labels + field.column)], lines, field)
                for name, field in fields.items()
            }
            yield pl.DataFrame({**values, "line": lines})

    def numbers(self, cells: pl.Series, lines: pl.Series, column: int) -> pl.Series:
        """Cells that were read as text, as Float64."""
        values = cells.cast(pl.Float64, strict=False)
        if values.null_count() == cells.null_count() and not self._decimal_comma:
            return values.fill_nan(None)
        spelled = self.decimal_points(cells)
        values = spelled.cast(pl.Float64, strict=False)
        bad = values.is_null() & ~spelled.fill_null("").str.to_uppercase().is_in(MISSING)
        if self._decimal_comma:  # where 1.200 may be a thousand and more
            bad |= cells.str.contains(r"^[-+]?[1-9]\d{0,2}\.\d{3}$").fill_null(False)
        if bad.any():
            cell = cells.filter(bad)[0]
            problem = f"{cell[:40]!r} is not a number. Correct it, or write NA if missing."
            if NUMBER.fullmatch(cell) or THOUSANDS.fullmatch(cell):
                problem = (
                    f"in {cell[:40]!r}, the mark could separate decimals or thousands. "
                    "Write numbers with a decimal point and no thousands marks."
                )
            raise self.error(lines.filter(bad)[0], column, problem)
        return values.fill_nan(None)

    def decimal_points(self, cells: pl.Series) -> pl.Series:
        """Numbers as text, with a plain minus, and a point where the file has a decimal comma."""
        cells = cells.str.replace_all("\N{MINUS SIGN}", "-", literal=True)
        return cells.str.replace(",", ".", literal=True) if self._decimal_comma else cells

    def place(self, line: int) -> str:
        """A line of a file or a row of a frame, counted from 1, for a message."""
        return f"{self.path}, {'line' if isinstance(self.rows, TextRows) else 'row'} {line}"

    def error(self, line: int, column: int, problem: str) -> InputError:
        """An error about one cell."""
        name = f" ({self.header[column]})" if self.header else ""
        return InputError(f"{self.place(line)}, column {self.labels + column + 1}{name}: {problem}")

    def with_labels(self) -> "Table":
        """The table with its row labels as a first column, for labels that are IDs."""
        header = (layout.LABELS_AS_IDS, *(self.header or ()))
        return replace(self, labels=self.labels - 1, width=self.width + 1, header=header)

    @cached_property
    def sample(self) -> tuple[tuple[str, ...], ...]:
        """The first rows, as cells."""
        return tuple(row[self.labels :] for row in self.first_rows)

    @cached_property
    def _decimal_comma(self) -> bool:
        return layout.has_decimal_commas(self.sample)

    def _checked(self, values: pl.Series, lines: pl.Series, field: Field) -> pl.Series:
        def refuse(bad: pl.Series, problem: str) -> None:
            if bad.any():
                raise self.error(lines.filter(bad)[0], field.column, problem)

        if field.kind != "text":
            if values.dtype == pl.String:
                values = self.numbers(values, lines, field.column).cast(DTYPES[field.kind])
            if not math.isfinite(values.sum()):
                values = values.fill_nan(None)
                if field.required:
                    limit = ", or beyond 1e38" * (field.kind == "single")
                    refuse(
                        values.is_infinite(), f"the value is infinite{limit}. Give a finite one."
                    )
        if field.required and values.null_count():
            refuse(values.is_null(), "the value is missing. Fill it in, or remove the row.")
        if field.kind != "integer":
            return values
        whole = values.cast(pl.Int64, strict=False)
        refuse(whole.ne_missing(values), "the value is not a whole number. Check the columns.")
        return whole


def open_table(
    source: Source, is_header: HeaderTest | None = None, sample_rows: int = SAMPLE_ROWS
) -> Table:
    """Find the layout of a file, a frame, an array or a result's table.

    The header is a row that passes `is_header` and comes before the first row of data.
    Titles and comments above it go to `preamble`. Without such a row, `header` is `None`.
    """
    source = as_source(source)
    if isinstance(source, InMemory):
        return _open_frame(source, as_frame(source.value, source), is_header, sample_rows)
    if is_parquet(path := Path(source)):
        stored = ParquetRows.of(path)
        table = _open_frame(path, stored.head(sample_rows), is_header, sample_rows)
        return replace(table, rows=stored)
    lines = first_lines(path, sample_rows)
    rows = list(filter(layout.is_row, lines))
    if not rows:
        raise no_rows(path)
    separator = layout.find_separator(rows)
    found = layout.find_header(lines, separator, is_header) if is_header else None
    above, header = found or (lines.index(rows[0]), ())
    if not (width := len(header)):
        # Less the empty columns that a spreadsheet adds.
        filled = max(len(layout.trimmed(layout.split(row, separator))) for row in rows[:100])
        width = min(len(layout.split(rows[0], separator)), filled)
    if width > MAX_COLUMNS:
        raise InputError(f"{path}: it has over {MAX_COLUMNS:,} columns. Split it by columns.")
    text = TextRows(path, separator, width, above + bool(header), header)
    sample = tuple(tuple(cells) for cells in map(text.cells, lines[text.skip :]) if cells)
    if not sample:
        raise InputError(f"{path}: it has a header and no rows. Check that the file is whole.")
    if header and layout.lacks_label_name(header, sample, quoted=rows[-1].startswith('"')):
        header, text = ("", *header), replace(text, width=width + 1)
    columns = enumerate(zip(*sample[:FEW_ROWS], strict=False))
    whole = frozenset(at for at, cells in columns if all(map(str.isdecimal, cells)))
    text = replace(text, integers=whole)
    table = Table(path, text, text.width, header or None, sample, tuple(lines[:above]))
    return _without_labels(table)


def _open_frame(
    source: Source, frame: pl.DataFrame, is_header: HeaderTest | None, sample_rows: int
) -> Table:
    if frame.is_empty():
        raise InputError(f"{source}: it has no rows. Check the step that made it.")
    if nested := [c.name for c in frame if c.dtype.is_nested() or c.dtype == pl.Object]:
        raise InputError(f"{source}: column {nested[0]} holds neither numbers nor text. Drop it.")
    first = frame.head(min(sample_rows, max(50, SAMPLE_CELLS // frame.width)))
    cells = first.cast({pl.Boolean: pl.UInt8}).cast(pl.String).rows()
    sample = tuple(tuple((cell or "").strip() for cell in row) for row in cells)
    names = tuple(name.strip() for name in frame.columns)
    named = is_header and has_names(frame) and layout.passes(names, is_header)
    return _without_labels(Table(source, frame, frame.width, names if named else None, sample))


def _without_labels(table: Table) -> Table:
    if table.header is None:
        return table
    labels = layout.count_labels(table.header, table.first_rows)
    first, *rest = table.header[labels:]
    header = (layout.LABELS_AS_IDS if layout.UNNAMED.fullmatch(first) else first, *rest)
    return replace(table, labels=labels, width=len(header), header=header)


def _cast(column: pl.Series, dtype: pl.DataType) -> pl.Series:
    """A frame's column as numbers if it holds numbers and they are wanted, and else as text."""
    numeric = column.dtype.is_numeric() or column.dtype == pl.Boolean
    return column.cast(dtype) if numeric and dtype != pl.String else as_text(column)
