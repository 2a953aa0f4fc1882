"""PLINK 1 filesets: `.bed`, `.bim` and `.fam`."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from herit.core import packed
from herit.core.arrays import Bytes, Index, Matrix
from herit.core.errors import InputError
from herit.core.settings import Location
from herit.formats.fileset import Fileset
from herit.formats.output import atomic, output_path, write_frame
from herit.formats.table import Field, is_number, open_table

MAGIC = b"\x6c\x1b\x01"
BIM = {
    "chrom": Field(0, required=True),
    "id": Field(1, required=True),
    "cm": Field(2, "number", required=True),
    "pos": Field(3, "integer", required=True),
    "a1": Field(4, required=True),
    "a2": Field(5, required=True),
}


@dataclass(frozen=True)
class BedFile:
    """The calls of a `.bed` file. It is mapped for each read, so none of it stays in memory."""

    path: Path
    n_snps: int
    n_people: int
    hard_calls: bool = True

    def packed(self, rows: Index, people: Index | None) -> Bytes:
        shape = (self.n_snps, packed.row_bytes(self.n_people))
        calls = np.asarray(np.memmap(self.path, np.uint8, "r", len(MAGIC), shape)).take(rows, 0)
        if people is not None:
            return packed.select_people(calls, people)
        calls[:, -1] &= 0xFF >> 2 * (-self.n_people % 4)  # writers differ in how they pad
        return calls

    def dosages(self, rows: Index, people: Index | None) -> Matrix:
        count = self.n_people if people is None else len(people)
        return packed.unpack(self.packed(rows, people), count)


def read_plink(bed: Path) -> Fileset:
    """The fileset that a `.bed` file belongs to."""
    bim, fam = bed.with_suffix(".bim"), bed.with_suffix(".fam")
    if not bed.is_file():
        raise InputError(f"{bed}: there is no such file. Give --bfile the path without .bed.")
    snps = open_table(bim, lambda cells: len(cells) > 5 and not is_number(cells[3]))
    if snps.width != len(BIM):
        raise InputError(
            f"{bim}: it has {snps.width} columns, not 6 (chromosome, ID, cM, position and two "
            "alleles). Write it again with plink --make-bed."
        )
    listed = snps.read(BIM).drop("line")
    family = open_table(fam, lambda cells: "IID" in map(str.upper, cells[1:2]))
    people = family.read({"fid": Field(0, required=True), "iid": Field(1, required=True)})
    _check_bed(bed, listed.height, people.height)
    calls = BedFile(bed, listed.height, people.height)
    return Fileset(listed, people.drop("line"), calls, (bed, bim, fam))


def _check_bed(bed: Path, n_snps: int, n_people: int) -> None:
    with bed.open("rb") as file:
        start = file.read(len(MAGIC))
    if not MAGIC.startswith(start):
        raise InputError(
            f"{bed}: it is not a SNP-major PLINK 1 .bed file. Write it again with plink --make-bed."
        )
    size, expected = bed.stat().st_size, len(MAGIC) + n_snps * packed.row_bytes(n_people)
    if size != expected:
        cause = "It is truncated, or the" if size < expected else "The"
        raise InputError(
            f"{bed}: it has {size:,} bytes, but {n_snps:,} SNPs and {n_people:,} people need "
            f"{expected:,}. {cause} .bim or .fam does not belong to it. Copy all three again."
        )


def write_plink(
    out: Location, snps: pl.DataFrame, people: pl.DataFrame, calls: Iterable[Bytes]
) -> tuple[Path, ...]:
    """Write a fileset from tables like those of `Genotypes`, and packed calls in pieces."""
    bed, bim, fam = (output_path(out, ending) for ending in (".bed", ".bim", ".fam"))
    with atomic(bed) as draft, draft.open("wb") as file:
        file.write(MAGIC)
        for piece in calls:
            file.write(piece.tobytes())
    write_frame(bim, snps.select(list(BIM)), include_header=False)
    family = people.select("fid", "iid", father=0, mother=0, sex=0, trait=-9)
    write_frame(fam, family, include_header=False)
    return bed, bim, fam
