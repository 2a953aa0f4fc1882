"""Lists of SNPs, of people and of regions."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from herit.core.arrays import Mask
from herit.core.errors import InputError, examples
from herit.core.settings import Location
from herit.formats.chromosomes import chromosome_numbers
from herit.formats.intervals import covered
from herit.formats.people import NO_FID, some_people
from herit.formats.table import Field, Table, is_number, open_table

SNP_HEADERS = ("SNP", "RSID", "ID", "PREDICTOR", "SNPID", "MARKERNAME", "VARIANT_ID")
REGION = re.compile(r"(?:chr)?(\d+):(\d+)-(\d+)", re.I)


def snps_in_list(path: Location, snps: pl.DataFrame, listed: pl.DataFrame) -> Mask:
    """Which of `snps` a list of IDs names. `listed` holds the SNPs before any filter."""
    table = open_table(path, lambda cells: any(cell.upper() in SNP_HEADERS for cell in cells))
    fields = {str(at): Field(at) for at in _id_columns(table)}
    ids = pl.concat(table.read(fields).drop("line").get_columns()).drop_nulls()
    usable = ids.filter(ids != ".").implode()
    named = pl.col("id").is_in(usable) | pl.col("name").is_in(usable)
    found = snps.select(named).to_series().to_numpy()
    if not found.any() and not listed.select(named.any()).item():
        raise no_snp_matches(path, ids, listed)
    return found


def _id_columns(table: Table) -> list[int]:
    """Without a header, any word may be an ID, as in PLINK. Numbers after the first are not."""
    if table.header:
        return [table.find(*SNP_HEADERS) or 0]
    first = table.sample[0][: table.width]
    if len(first) == 6 and is_number(first[3]):  # a .bim file
        return [1]
    return [at for at, cell in enumerate(first) if at == 0 or not is_number(cell)]


def no_snp_matches(path: Location, ids: pl.Series, snps: pl.DataFrame) -> InputError:
    """The error for a file whose IDs are all foreign to the genotypes."""
    return InputError(
        f"{path}: none of its SNPs ({examples(ids)}) is in the genotypes "
        f"({examples(snps['name'])}). Use the same style of ID in both."
    )


def people_in_list(path: Location, people: pl.DataFrame) -> Mask:
    """Which of `people` a list names: by FID and IID, or by IID where either has no FID."""
    table = open_table(path, lambda cells: "IID" in (c.lstrip("#").upper() for c in cells))
    if table.header:
        columns = {"fid": table.find("FID"), "iid": table.find("IID")}
    else:
        columns = {"fid": 0, "iid": 1} if table.width > 1 else {"iid": 0}
    fields = {name: Field(at, required=True) for name, at in columns.items() if at is not None}
    named = table.read(fields).drop("line")
    with_fid = "fid" in fields and not any((t["fid"] == NO_FID).all() for t in (named, people))
    on = ["fid", "iid"] if with_fid else ["iid"]
    found = people.with_row_index().join(named, on, "semi")["index"].to_numpy()
    if not len(found):
        raise InputError(
            f"{path}: none of its people ({some_people(named)}) is in the "
            f"genotypes ({some_people(people)}). Use the same IDs in both."
        )
    return np.isin(np.arange(people.height), found)


def snps_in_regions(regions: Sequence[Location], snps: pl.DataFrame) -> Mask:
    """Which of `snps` lie in any region: `chr:from-to`, or a file of such three columns."""
    rows = []
    for region in regions:
        for number, start, end in _regions(str(region)):
            if start > end:
                raise InputError(f"--exclude-region {region}: {start} is after {end}. Swap them.")
            rows.append((number, start, end))
    return covered(snps, pl.DataFrame(rows, ["chrom", "start", "end"], orient="row"))


def _regions(region: str) -> list[tuple[int, ...]]:
    if match := REGION.fullmatch(region):
        return [tuple(map(int, match.groups()))]
    if not Path(region).exists():
        raise InputError(
            f"--exclude-region {region}: this is neither a file nor a region in base pairs, "
            "such as 6:25000000-34000000."
        )
    table = open_table(region, lambda cells: len(cells) > 2 and not any(map(is_number, cells[:3])))
    bounds = {"start": Field(1, "integer", True), "end": Field(2, "integer", True)}
    rows = table.read({"chrom": Field(0, required=True), **bounds}).drop("line")
    if ".bed" in Path(region.lower()).suffixes:  # BED intervals count from 0, and lack their end
        rows = rows.filter(pl.col("start") != pl.col("end")).with_columns(pl.col("start") + 1)
    return rows.with_columns(chromosome_numbers(rows["chrom"])).rows()
