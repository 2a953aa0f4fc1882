"""GCTA's GRM files.

`P.grm.bin` and `P.grm.N.bin` hold the lower triangle by rows, diagonal included, in little-endian
float32: the relationships and their divisors. `P.grm.id` has FID and IID. `P.grm.json` is ours,
and optional: the GRM's name and `Makeup`. A `.mgrm` file lists prefixes, one a line.
"""

import json
import math
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import polars as pl

from herit.core.arrays import Vector
from herit.core.errors import InputError
from herit.core.executor import Executor, spans
from herit.core.grm import TILE, Grm, Makeup, fill_rows, triangle_size
from herit.core.settings import Location
from herit.formats.output import atomic, output_path, together, write_frame
from herit.formats.people import NO_FID, refuse_repeats, rows_of
from herit.formats.table import FEW_ROWS, Field, open_table

VALUES, DIVISORS, PEOPLE, MAKEUP = ".grm.bin", ".grm.N.bin", ".grm.id", ".grm.json"
GRM_SUFFIXES = (VALUES, DIVISORS, PEOPLE, MAKEUP)
FLOAT = np.dtype("<f4")


@dataclass(frozen=True)
class GrmFile:
    """A GRM on disk, whose size fits its people."""

    prefix: str
    name: str
    people: pl.DataFrame
    makeup: Makeup | None

    @property
    def paths(self) -> list[Path]:
        return [output_path(self.prefix, suffix) for suffix in GRM_SUFFIXES]

    def read(self, people: pl.DataFrame, executor: Executor, divisor: bool = False) -> Grm:
        """The matrix of some of its people and, on request, its divisors."""
        n, path = self.people.height, output_path(self.prefix, VALUES)
        values = np.empty((n, n), np.float32)

        def fill(rows: slice) -> None:
            first, end = triangle_size(rows.start), triangle_size(rows.stop)
            stored = np.fromfile(path, FLOAT, end - first, offset=FLOAT.itemsize * first)
            if not np.isfinite(stored).all():
                row = (math.isqrt(8 * (first + int(np.isfinite(stored).argmin())) + 1) - 1) // 2
                raise InputError(
                    f"{path}: the row of {' '.join(self.people.row(row))} has a value that is "
                    "not a number. Make the GRM again, without people who have no calls."
                )
            fill_rows(values, rows, stored)

        list(executor.map(fill, spans(n, TILE)))
        divisors = self._divisors() if divisor else None
        whole = Grm(self.name, values, self.people, divisors, self.makeup)
        return whole.select(rows_of(people, self.people).to_numpy())

    def _divisors(self) -> Vector:
        path = output_path(self.prefix, DIVISORS)
        _check_size(path, self.people.height)
        return np.fromfile(path, FLOAT)


def open_grm(prefix: Location) -> GrmFile:
    """Read a GRM's people and check its size. The prefix may carry one of the endings."""
    prefix = _without_ending(str(prefix))
    values, ids = output_path(prefix, VALUES), output_path(prefix, PEOPLE)
    if not values.is_file():
        raise InputError(f"{values}: there is no such file. Give the GRM's path without {VALUES}.")
    table = open_table(ids, sample_rows=FEW_ROWS)
    rows = table.read(
        {"fid": Field(0, required=True), "iid": Field(min(table.width - 1, 1), required=True)}
    )
    rows = rows[int(rows["iid"][0].upper() == "IID") :]  # PLINK 2 writes a header
    people = rows.select(fid="fid" if table.width > 1 else pl.lit(NO_FID), iid="iid")
    refuse_repeats(ids, people)
    _check_size(values, people.height)
    name, makeup = _read_makeup(prefix)
    return GrmFile(prefix, name, people, makeup)


def open_mgrm(path: Location) -> list[GrmFile]:
    """The GRMs of a list, looked for from the working folder as GCTA does, then beside the list."""
    path = Path(path)
    if not path.is_file() and output_path(path, ".mgrm").is_file():
        path = output_path(path, ".mgrm")
    try:
        lines = [line.strip() for line in path.read_text(encoding="utf-8-sig").splitlines()]
    except (OSError, UnicodeDecodeError):
        raise InputError(
            f"{path}: there is no such text file. Give a list of GRM prefixes, one a line."
        ) from None
    found = []
    for line in lines:
        if line and not line.startswith("#"):
            given = Path(line.strip('"'))
            places = [_without_ending(str(p)) for p in (given, path.parent / given)]
            places.append(str(path.parent / Path(places[0]).name))
            existing = (place for place in places if output_path(place, VALUES).is_file())
            found.append(open_grm(next(existing, given)))
    if not found:
        raise InputError(f"{path}: it lists no GRM. Give one prefix a line.")
    return found


def write_grm(prefix: Location, grm: Grm) -> list[Path]:
    """Write a GRM's files."""
    values, divisors, ids, makeup = (output_path(prefix, suffix) for suffix in GRM_SUFFIXES)
    with together():
        _write_floats(values, (row[: i + 1] for i, row in enumerate(grm.values)))
        written = [values, write_frame(ids, grm.people.select("fid", "iid"), include_header=False)]
        if isinstance(grm.divisor, np.ndarray):
            written.append(_write_floats(divisors, [grm.divisor]))
        elif grm.divisor is not None:
            same = np.full(grm.n_people, grm.divisor, FLOAT)
            written.append(_write_floats(divisors, (same[: i + 1] for i in range(grm.n_people))))
    makeup.unlink(missing_ok=True)
    if grm.makeup is not None:
        document = {"name": grm.name, "checksum": _checksum(values), "makeup": asdict(grm.makeup)}
        with atomic(makeup) as draft:
            draft.write_text(json.dumps(document, indent=1) + "\n")
        written.append(makeup)
    return written


def write_mgrm(path: Path, prefixes: Sequence[Location]) -> Path:
    """List GRMs as their paths were given, which is how GCTA looks for them."""
    with atomic(path) as draft:
        draft.write_text("".join(f"{prefix}\n" for prefix in prefixes), encoding="utf-8")
    return path


def _without_ending(prefix: str) -> str:
    if output_path(prefix, VALUES).is_file():
        return prefix
    return next((prefix.removesuffix(s) for s in GRM_SUFFIXES if prefix.endswith(s)), prefix)


def _check_size(path: Path, n_people: int) -> None:
    if not path.is_file():
        raise InputError(f"{path}: there is no such file. Copy all the files of the GRM.")
    size, expected = path.stat().st_size, FLOAT.itemsize * triangle_size(n_people)
    if size != expected:
        cause = "It is truncated, or the" if size < expected else "The"
        raise InputError(
            f"{path}: it has {size:,} bytes, but {n_people:,} people need {expected:,}. "
            f"{cause} {PEOPLE} file does not belong to it. Copy the GRM's files again."
        )


def _checksum(values: Path) -> int:
    with values.open("rb") as file:
        return zlib.crc32(file.read(2**16))


def _read_makeup(prefix: str) -> tuple[str, Makeup | None]:
    path = output_path(prefix, MAKEUP)
    if path.is_file():
        try:
            document = json.loads(path.read_text())
            # Another program may have written a new GRM under the same prefix.
            if document["checksum"] == _checksum(output_path(prefix, VALUES)):
                return str(document["name"]), Makeup(**document["makeup"])
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{path}: it is damaged. Delete it, or make the GRM again.") from None
    counts = output_path(prefix, DIVISORS)
    most = np.fromfile(counts, FLOAT, 2**16).max(initial=0) if counts.is_file() else 0
    return Path(prefix).name, Makeup(float(most), round(most)) if 0 < most < np.inf else None


def _write_floats(path: Path, pieces: Iterable[Vector]) -> Path:
    with atomic(path) as draft, draft.open("wb", buffering=2**20) as file:
        for piece in pieces:
            file.write(np.ascontiguousarray(piece, FLOAT).data)
    return path
