"""PLINK 1 filesets: `.bed`, `.bim` and `.fam`."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from herit.data import packed
from herit.data.arrays import Bytes, Index
from herit.data.genotype_files import GenotypeFile
from herit.data.people import NO_FID, SID_MARK
from herit.data.snps import snp_table
from herit.errors import InputError
from herit.io.fileset import Fileset, damaged, first_bytes
from herit.io.lists import named_id_columns, read_ids, read_pedigree
from herit.io.output import output_path, write_frame
from herit.io.table import Field, Table, is_number, open_table
from herit.io.transaction import atomic, together
from herit.settings.common import Location

MAGIC = b"\x6c\x1b\x01"
SNPS_TO_CHECK = 256
BIM = {
    "chrom": Field(0, required=True),
    "id": Field(1, required=True),
    "cm": Field(2, "number", required=True),
    "pos": Field(3, "integer", required=True),
    "a1": Field(4, required=True),
    "a2": Field(5, required=True),
}


@dataclass(frozen=True, eq=False)
class BedFile(GenotypeFile):
    """The calls of a `.bed` file. It is opened for each read, so none of it stays in memory."""

    path: Path
    n_snps: int

    def packed(self, rows: Index, people: Index | None) -> Bytes:
        calls = self.stored(rows)
        calls[:, -1] &= 0xFF >> 2 * (-self.n_people % 4)  # writers differ in how they pad
        return packed.select_people(calls, people)

    def stored(self, rows: Index) -> Bytes:
        """Some rows as the file has them."""
        width = packed.row_bytes(self.n_people)
        if not len(rows) or (np.diff(rows) != 1).any():
            whole = np.memmap(self.path, np.uint8, "r", len(MAGIC), (self.n_snps, width))
            return np.asarray(whole).take(rows, 0)
        calls = np.empty((len(rows), width), np.uint8)
        with self.path.open("rb") as file:  # for one stretch, cheaper than a mapping
            file.seek(len(MAGIC) + int(rows[0]) * width)
            if file.readinto(calls.data) != calls.size:
                raise damaged(self.path, "it shrank while it was being read")
        return calls


def read_plink(bed: Path) -> Fileset:
    """The fileset that a `.bed` file belongs to."""
    bim, fam = bed.with_suffix(".bim"), bed.with_suffix(".fam")
    if not MAGIC.startswith(first_bytes(bed, len(MAGIC))):
        raise InputError(
            f"{bed}: it is not a SNP-major PLINK 1 .bed file. Write it again with plink --make-bed."
        )
    snps = open_table(bim, lambda cells: len(cells) in (5, 6) and not is_number(cells[-3]))
    listed, (people, pedigree) = snp_table(snps.batches(bim_fields(snps))), read_people(fam)
    calls = BedFile(bed, listed.height, n_people=people.height)
    _check_size(bed, listed.height, people.height)
    _check_last_byte(calls, fam)
    return Fileset(listed, people, calls, (bed, bim, fam), pedigree=pedigree)


def bim_fields(table: Table) -> dict[str, Field]:
    """The column of cM may be left out, as in PLINK."""
    if table.width == len(BIM):
        return BIM
    # Positions in the fourth of five columns show that it is an allele that is left out.
    if table.width != len(BIM) - 1 or any(
        row[3].isdecimal() and len(row[3]) > 1 for row in table.sample if len(row) > 3
    ):
        raise InputError(
            f"{table.path}: it has {table.width} columns, not 6 (chromosome, ID, cM, position and "
            "two alleles), or those without cM. Write it again with plink --make-bed."
        )
    names = (name for name in BIM if name != "cm")
    return {name: replace(BIM[name], column=at) for at, name in enumerate(names)}


def read_people(path: Path) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The IDs and pedigree in a `.fam` or `.psam` file. An SID joins an IID that samples share."""
    table = open_table(path, lambda cells: "IID" in (c.lstrip("#").upper() for c in cells))
    people = read_ids(table, named_id_columns(table) or {"fid": 0, "iid": 1})
    if "fid" not in people:
        people = people.with_columns(fid=pl.lit(NO_FID))
    if "sid" in people:
        shared = pl.struct("fid", "iid").is_duplicated()
        joined = pl.concat_str("iid", "sid", separator=SID_MARK)
        people = people.with_columns(iid=pl.when(shared).then(joined).otherwise("iid"))
    return people.select("fid", "iid"), read_pedigree(table, people.height)


def _check_size(bed: Path, n_snps: int, n_people: int) -> None:
    size, expected = bed.stat().st_size, len(MAGIC) + n_snps * packed.row_bytes(n_people)
    if size != expected:
        cause = "It is truncated, or the" if size < expected else "The"
        raise InputError(
            f"{bed}: it has {size:,} bytes, but {n_snps:,} SNPs and {n_people:,} people need "
            f"{expected:,}. {cause} .bim or .fam does not belong to it. Copy all three again."
        )


def _check_last_byte(calls: BedFile, fam: Path) -> None:
    """Four people share a byte, so a `.fam` file can be a few rows off and still fit the size.

    With too few rows, the padding at the end of each SNP holds calls. With too many, the last
    person has two copies of allele 1 at every SNP, which is how padding reads.
    """
    rows = np.unique(np.linspace(0, calls.n_snps - 1, SNPS_TO_CHECK).astype(int))
    stored = calls.stored(rows)
    codes = packed.PAIRS_OF_BYTE[stored[:, -1]]
    used = (calls.n_people - 1) % 4 + 1
    if np.ptp(codes[:, used:], axis=0).any():
        problem = "calls for more people than"
    elif len(rows) == SNPS_TO_CHECK and not codes[:, used - 1].any() and _two_is_rare(stored):
        problem = "no calls for the last of"
    else:
        return
    raise InputError(
        f"{calls.path}: it has {problem} the {calls.n_people:,} in {fam.name}. Use the .fam file "
        "that was written with it, and drop people with `remove`."
    )


def _two_is_rare(stored: Bytes) -> bool:
    """Whether under half of the calls are two copies of allele 1, judged by the first people."""
    return stored.shape[1] > 1 and (packed.PAIRS_OF_BYTE[stored[:, :-1][:, :64]] == 0).mean() < 0.5


@together()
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
    parents = {name: name if name in people else 0 for name in ("father", "mother")}
    family = people.select("fid", "iid", **parents, sex=0, trait=-9)
    write_frame(fam, family, include_header=False)
    return bed, bim, fam
