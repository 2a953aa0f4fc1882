"""Stretches of the genome, and BED files of them as annotations."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from herit.core.annotations import Annotations
from herit.core.arrays import Mask
from herit.core.errors import InputError, counted, examples
from herit.core.genotypes import Genotypes
from herit.core.settings import Location
from herit.formats.chromosomes import chromosome_files, chromosome_numbers
from herit.formats.table import Field, Table, is_number, open_table

BED_ENDING = re.compile(r"\.(bed\d*|narrowPeak|broadPeak|gappedPeak)(\.b?gz|\.bz2)?$", re.I)
# Lines for the UCSC browser, which may stand anywhere in a BED file.
BROWSER_LINE = re.compile(r"^(?=(track|browser)\b)", re.M)


def covered(snps: pl.DataFrame, intervals: pl.DataFrame) -> Mask:
    """Which SNPs lie in any interval: on its `chrom`, from its `start` to its `end` inclusive."""
    chrom, pos = snps["chrom"].to_numpy(), snps["pos"].to_numpy()
    inside = np.zeros(snps.height, bool)
    for (number,), own in intervals.partition_by("chrom", as_dict=True).items():
        starts, ends = (np.sort(own[name].to_numpy()) for name in ("start", "end"))
        rows = np.flatnonzero(chrom == number)
        # A SNP is in an interval if more of them have started than have ended.
        inside[rows] = np.searchsorted(starts, pos[rows], "right") > np.searchsorted(
            ends, pos[rows]
        )
    return inside


def read_intervals(table: Table, chrom: int, start: int, end: int, **more: Field) -> pl.DataFrame:
    """The `chrom`, `start` and `end` of each row, as the file counts them, and `more` fields."""
    bounds = {"start": Field(start, "integer", True), "end": Field(end, "integer", True)}
    fields = {"chrom": Field(chrom, required=True), **bounds, **more}
    rows = pl.concat(table.batches(fields, lambda lines: BROWSER_LINE.sub("#", lines)))
    if (backward := rows.filter(pl.col("start") > pl.col("end"))).height:
        raise table.error(backward["line"][0], end, "the end is before the start. Swap them.")
    numbers = chromosome_numbers(rows["chrom"])
    if not (numbers > 0).any():
        codes = examples(rows["chrom"].unique(maintain_order=True))
        raise InputError(
            f"{table.path}: none of its chromosomes ({codes}) is an autosome. Name them 1 or chr1."
        )
    return rows.with_columns(numbers)


def is_bed(pattern: Location) -> bool:
    """Whether a file holds intervals, which its name tells."""
    return bool(BED_ENDING.search(str(pattern)))


def read_bed(pattern: Location, genotypes: Genotypes) -> Annotations:
    """One 0/1 annotation, named after the file. `@` stands for the chromosome."""
    paths = chromosome_files(pattern, [chrom for chrom, _ in genotypes.chromosomes()]).values()
    rows = pl.concat(read_intervals(_open_bed(path), 0, 1, 2) for path in paths)
    # BED counts from 0, and leaves out the end.
    inside = covered(genotypes.snps, rows.with_columns(pl.col("start") + 1))
    name = annotation_name(BED_ENDING.sub("", str(pattern)))
    note = (
        f"{pattern}: its {counted(rows.height, 'interval')} cover {inside.sum():,} of "
        f"{counted(genotypes.n_snps, 'SNP')}, if they are on the genotypes' genome build"
    )
    return Annotations(str(pattern), pl.DataFrame({name: inside}), (note,))


def annotation_name(stem: str) -> str:
    """A file's name as that of a column, which LDSC and LDAK would split at a space."""
    return "_".join(re.sub(r"[._-]?(chr)?@", "", Path(stem).name).strip("._-").split()) or "regions"


def _open_bed(path: Path) -> Table:
    table = open_table(path, _is_header)
    rows = [row for row in table.sample if not BROWSER_LINE.match(row[0])]
    if not rows or len(rows[0]) < 3:
        raise InputError(f"{path}: a BED file has a chromosome, a start and an end in each row.")
    return table if table.header else replace(table, width=len(rows[0]))


def _is_header(cells: Sequence[str]) -> bool:
    return len(cells) > 2 and not BROWSER_LINE.match(cells[0]) and not any(map(is_number, cells))
