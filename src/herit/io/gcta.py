"""GCTA's GRM files.

`P.grm.bin` and `P.grm.N.bin` hold the lower triangle by rows, diagonal included, in little-endian
float32: the relationships and their divisors. `P.grm.id` has FID and IID. LDAK writes no divisors,
but has one for all pairs in `P.grm.adjust`. A `.mgrm` file lists prefixes, one a line.
`grm_sets` finds the files, which may also be in pieces or text, and `grm_description` adds ours.
"""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import numpy as np
import polars as pl

from herit.data.arrays import Vector
from herit.data.grm import Grm, SnpSums, StoredGrm, mirror, triangle_size
from herit.data.people import NO_FID, refuse_repeats, rows_of
from herit.errors import InputError
from herit.io import checksums, grm_text
from herit.io.grm_description import (
    ROWS_PER_CHECKSUM,
    Checksums,
    Description,
    changed,
    people_checksums,
    read_description,
    write_description,
)
from herit.io.grm_sets import (
    DESCRIPTION,
    DIVISORS,
    DOMINANCE,
    FLOAT,
    PEOPLE,
    VALUES,
    GrmSet,
    find_grm,
    is_grm,
)
from herit.io.output import output_path, write_frame
from herit.io.table import FEW_ROWS, Field, open_table
from herit.io.transaction import atomic, reading, together
from herit.run import Run, spans
from herit.settings.common import Location

MGRM = ".mgrm"
LDAK_ADJUST = ".grm.adjust"

TextForms = Sequence[tuple[str, float | None]]
"""The endings of text files to write too, each with its threshold if it is sparse."""


@dataclass(frozen=True)
class GrmFile(StoredGrm):
    """A GRM on disk, whose size fits its people. `checksums` are by ending, where there are any."""

    files: GrmSet
    people: pl.DataFrame
    checksums: Checksums

    @property
    def source(self) -> str:
        return self.files.prefix + ("" if self.files.binary else self.files.ending)

    @property
    def paths(self) -> list[Path]:
        files = self.files
        return [
            *files.values,
            *files.divisors,
            *files.people,
            output_path(files.prefix, DESCRIPTION),
        ]

    def read(self, people: pl.DataFrame, run: Run, divisor: bool = False) -> Grm:
        n, wanted = self.people.height, rows_of(people, self.people).to_numpy()
        if not self.files.binary:
            values, counts = grm_text.read_pairs(self.files, n, wanted, divisor)
            return Grm(self.name, values, people, counts, kind=self.kind, sums=self.sums)
        kept = np.arange(n) if divisor else np.unique(wanted)
        values = np.empty((len(kept), len(kept)), np.float32)

        def fill(rows: slice) -> None:
            first, stored = triangle_size(rows.start), self._rows(VALUES, rows)
            if not np.isfinite(stored).all():
                row = (math.isqrt(8 * (first + int(np.isfinite(stored).argmin())) + 1) - 1) // 2
                raise InputError(
                    f"{self.source}{VALUES}: the row of {' '.join(self.people.row(row))} has a "
                    "value that is not a number. Make the GRM again, without people who have "
                    "no calls."
                )
            own = slice(*np.searchsorted(kept, [rows.start, rows.stop]).tolist())
            for at, person in enumerate(kept[own].tolist(), own.start):
                columns = slice(at + 1) if at == person else kept[: at + 1]
                values[at, : at + 1] = stored[triangle_size(person) - first :][columns]
            mirror(values, own)

        list(run.map(fill, spans(n, ROWS_PER_CHECKSUM)))
        divisors = self._divisors() if divisor else None
        found = Grm(self.name, values, self.people[kept], divisors, kind=self.kind, sums=self.sums)
        return found.read(people, run, divisor)

    def _rows(self, ending: str, rows: slice) -> Vector:
        """Some rows of the triangle, from the pieces that hold them."""
        first, last, parts = triangle_size(rows.start), triangle_size(rows.stop), []
        for path in self.files.values if ending == VALUES else self.files.divisors:
            size = path.stat().st_size // FLOAT.itemsize
            if (start := max(first, 0)) < (stop := min(last, size)):
                parts.append(np.fromfile(path, FLOAT, stop - start, offset=FLOAT.itemsize * start))
            first, last = first - size, last - size
        stored = parts[0] if len(parts) == 1 else np.concatenate(parts)
        sums = self.checksums.get(ending)
        if sums and checksums.of_bytes(stored) != sums[rows.start // ROWS_PER_CHECKSUM]:
            raise changed(self.files.prefix, ending)
        return stored

    def _divisors(self) -> float | Vector:
        files, n = self.files, self.people.height
        absent = not files.divisors[0].is_file()
        if absent and not self.checksums and (ldak := _ldak_sums(files.prefix)):
            return ldak.weight
        _check_sizes(files.divisors, [n])
        divisors = np.empty(triangle_size(n), FLOAT)
        for rows in spans(n, ROWS_PER_CHECKSUM):
            stored = self._rows(DIVISORS, rows)
            divisors[triangle_size(rows.start) : triangle_size(rows.stop)] = stored
        return divisors


def open_grm(prefix: Location) -> GrmFile:
    """Read a GRM's people and check its size. The prefix may carry one of the endings."""
    files = find_grm(str(prefix))
    prefix, own = files.prefix, (DESCRIPTION, LDAK_ADJUST)
    reading(*files.values, *files.divisors, *files.people, *(output_path(prefix, e) for e in own))
    lists = [_read_people(path) for path in files.people]
    people, heights = pl.concat(lists), [each.height for each in lists]
    refuse_repeats(files.people[0] if len(lists) == 1 else f"The pieces of {prefix}", people)
    if files.sparse:
        return GrmFile("pedigree", files, people, {}, kind="pedigree")
    if files.binary:
        _check_sizes(files.values, heights)
    if (about := read_description(files)) is None:
        about = Description(Path(prefix).name, "additive")
        about = Description("dominance", "dominance") if prefix.endswith(DOMINANCE) else about
    if about.checksums and about.checksums[PEOPLE] != people_checksums(people):
        raise changed(prefix, PEOPLE)
    sums = about.sums or _foreign_sums(files, heights)
    file = GrmFile(about.name, files, people, about.checksums, kind=about.kind, sums=sums)
    # Another program's GRM under the same prefix shows now, before any work.
    if about.checksums and files.binary:
        file._rows(VALUES, spans(people.height, ROWS_PER_CHECKSUM)[0])
    return file


def open_mgrm(path: Location) -> list[GrmFile]:
    """The GRMs of a list, looked for from the working folder as GCTA does, then beside the list."""
    path = Path(path)
    if not path.is_file() and output_path(path, MGRM).is_file():
        path = output_path(path, MGRM)
    reading(path)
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
            places = map(str, (given, path.parent / given, path.parent / given.name))
            found.append(open_grm(next(filter(is_grm, places), given)))
    if not found:
        raise InputError(f"{path}: it lists no GRM. Give one prefix a line.")
    return found


@together()
def write_grm(
    prefix: Location,
    grm: Grm,
    ending: str = "",
    listed_in: str = "",
    text: TextForms = (),
) -> list[Path]:
    """Write a GRM's files. `ending` and `listed_in` are as for `write_description`."""
    n, divisor = grm.n_people, grm.divisor
    rows = {VALUES: (row[: i + 1] for i, row in enumerate(grm.values))}
    if isinstance(divisor, np.ndarray):
        rows[DIVISORS] = (divisor[triangle_size(i) : triangle_size(i + 1)] for i in range(n))
    elif divisor is not None:
        same = np.full(n, divisor, FLOAT)
        rows[DIVISORS] = (same[: i + 1] for i in range(n))
    sums = {end: _write_rows(output_path(prefix, end), own) for end, own in rows.items()}
    write_frame(output_path(prefix, PEOPLE), grm.people.select("fid", "iid"), include_header=False)
    sums[PEOPLE] = people_checksums(grm.people)
    for end, above in text:
        if above is None or grm.in_h2:  # a sparse GRM is read as one of relatives
            sums[end] = [grm_text.write_pairs(output_path(prefix, end), grm, above)]
    write_description(prefix, grm, sums, ending, listed_in)
    return [output_path(prefix, end) for end in (*sums, DESCRIPTION)]


def write_mgrm(path: Path, prefixes: Sequence[Location]) -> Path:
    """List GRMs as their paths were given, which is how GCTA looks for them."""
    with atomic(path) as draft:
        draft.write_text("".join(f"{prefix}\n" for prefix in prefixes), encoding="utf-8")
    return path


def _read_people(path: Path) -> pl.DataFrame:
    table = open_table(path, sample_rows=FEW_ROWS)
    rows = table.read(
        {"fid": Field(0, required=True), "iid": Field(min(table.width - 1, 1), required=True)}
    )
    rows = rows[int(rows["iid"][0].upper() == "IID") :]  # PLINK 2 writes a header
    return rows.select(fid="fid" if table.width > 1 else pl.lit(NO_FID), iid="iid")


def _check_sizes(paths: Sequence[Path], heights: Sequence[int]) -> None:
    """`heights` counts the people of each piece, or has one count for all pieces together."""
    for path in paths:
        if not path.is_file():
            raise InputError(f"{path}: there is no such file. Copy all the files of the GRM.")
    groups = [[path] for path in paths] if len(heights) > 1 else [list(paths)]
    for own, n, stop in zip(groups, heights, accumulate(heights), strict=True):
        size = sum(path.stat().st_size for path in own)
        expected = FLOAT.itemsize * (triangle_size(stop) - triangle_size(stop - n))
        if size != expected:
            cause = "It is truncated, or the" if size < expected else "The"
            pieces = ", or a piece is missing or from another run" * (len(paths) > 1)
            raise InputError(
                f"{own[-1]}: it has {size:,} bytes{' with the pieces before it' * (len(own) > 1)}, "
                f"but {n:,} people need {expected:,}. {cause} {PEOPLE} file does not belong to "
                f"it{pieces}. Copy the GRM's files again."
            )


def _foreign_sums(files: GrmSet, heights: Sequence[int]) -> SnpSums | None:
    """The count of SNPs, from the first pairs. Those of each piece must fit the others'."""
    if not files.binary:
        counts = [grm_text.first_counts(files, sum(heights))]
    elif not any(path.is_file() for path in files.divisors):
        return _ldak_sums(files.prefix)
    else:
        if len(files.values) > 1:
            _check_sizes(files.divisors, heights)
        counts = [np.fromfile(path, FLOAT, 2**16) for path in files.divisors]
    # A piece starts with a pair of the first person, who cannot share more SNPs than they have.
    # And where no call is missing, all pairs have the same count.
    complete = len(counts) > 1 and all(own.size and np.ptp(own) == 0 for own in counts)
    for path, own in zip(files.values[1:], counts[1:], strict=False):
        if own.size and (own[0] > counts[0][0] or (complete and own[0] != counts[0][0])):
            raise InputError(
                f"{path}: it rests on {own[0]:,.0f} SNPs, and {files.values[0]} on "
                f"{counts[0][0]:,.0f}, so they are pieces of different GRMs. Make all alike."
            )
    most = counts[0].max(initial=0)
    return SnpSums(float(most), round(most)) if 0 < most < np.inf else None


def _ldak_sums(prefix: str) -> SnpSums | None:
    """LDAK divides its sum over `Num_Preds` SNPs by the mean of its diagonal, `Denominator`."""
    if not (path := output_path(prefix, LDAK_ADJUST)).is_file():
        return None
    with suppress(OSError, ValueError, KeyError):
        lines = map(str.split, path.read_text("utf-8-sig", "replace").splitlines())
        entries = {words[0]: words[-1] for words in lines if words}
        count = int(entries["Num_Preds"])
        if count > 0 and 0 < (weight := float(entries.get("Denominator", count))) < np.inf:
            return SnpSums(weight, count)
    raise InputError(
        f"{path}: it lacks a positive Num_Preds or Denominator, so it is damaged. Copy it again, "
        "or delete it to fit the GRM without its count of SNPs."
    )


def _write_rows(path: Path, rows: Iterable[Vector]) -> list[int]:
    """Write a triangle, and return a checksum for each run of `ROWS_PER_CHECKSUM` rows."""
    sums: list[int] = []
    with atomic(path) as draft, draft.open("wb", buffering=2**20) as file:
        for at, row in enumerate(rows):
            file.write(data := np.ascontiguousarray(row, FLOAT).data)
            sums.append(checksums.of_bytes(data, sums.pop() if at % ROWS_PER_CHECKSUM else 0))
    return sums
