"""Lists of SNPs, of people and of regions."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from herit.data.arrays import Mask
from herit.data.chromosomes import X, autosome_number, x_number
from herit.data.people import (
    ID_HEADERS,
    PEDIGREE_HEADERS,
    id_keys,
    matching_rows,
    pedigree_table,
    some_people,
)
from herit.data.snps import SnpFilter
from herit.errors import InputError, counted, examples
from herit.io.intervals import check_naming, covered
from herit.io.table import Field, Table, is_number, open_table
from herit.settings.common import GenotypeInput, InMemory, Lists, Source, as_lists

SNP_HEADERS = ("SNP", "RSID", "ID", "PREDICTOR", "SNPID", "MARKERNAME", "VARIANT_ID")
REGION = re.compile(r"([\w.|-]+):(\d+)-(\d+)")
FAM_PEDIGREE = {"PAT": 2, "MAT": 3, "SEX": 4}
REGION_COLUMNS = dict.fromkeys(("chrom", "start", "end"), pl.Int64)


def filter_by_lists(chosen: SnpFilter, known: pl.DataFrame | None = None) -> None:
    """Apply `extract`, `exclude` and `exclude_region`. Lists may name any of the `known` SNPs."""
    settings, listed = chosen.settings, chosen.listed
    known = listed if known is None else known
    if settings.extract is not None:
        named = snps_in_list(settings.extract, listed, known, chosen.notes)
        chosen.keep(named, "not in `extract`", asked=True)
    if settings.exclude is not None:
        named = snps_in_list(settings.exclude, listed, known, chosen.notes)
        chosen.keep(~named, "in `exclude`", asked=True)
    if settings.exclude_region:
        rows = [row for region in settings.exclude_region for row in _regions(region)]
        rows += [(int(X), *row[1:]) for row in rows if row[0] == x_number(settings.autosomes)]
        regions = pl.DataFrame(rows, REGION_COLUMNS, orient="row")
        check_naming("`exclude_region`", regions, listed)
        named = covered(listed, regions)
        chosen.keep(~named, "in `exclude_region`", asked=True)


def snps_in_list(
    paths: Lists, snps: pl.DataFrame, listed: pl.DataFrame, notes: list[str] | None = None
) -> Mask:
    """Which of `snps` any of the lists names. `listed` holds the SNPs before any filter.

    `notes` gains a count of each list's rows that name none of `listed`.
    """
    found = np.zeros(snps.height, bool)
    for path in _each(paths):
        table = open_table(path, lambda cells: any(cell.upper() in SNP_HEADERS for cell in cells))
        rows = table.read({str(at): Field(at) for at in _id_columns(table)}).drop("line")
        ids = pl.concat(rows.get_columns()).drop_nulls()
        usable = ids.filter(ids != ".").implode()
        named = pl.col("id").is_in(usable) | pl.col("name").is_in(usable)
        among = listed.select(named).to_series()
        if not among.any():
            raise no_snp_matches(path, ids, listed)
        found |= (among if snps is listed else snps.select(named).to_series()).to_numpy()
        if notes is not None:
            known = pl.concat([listed[name].filter(among) for name in ("id", "name")]).implode()
            unknown = rows.filter(~pl.any_horizontal(pl.all().is_in(known)).fill_null(False))
            if unknown.height:
                first = examples(unknown.to_series())
                notes.append(_unmatched(path, unknown.height, rows.height, "SNP", first))
    return found


def _each(lists: Lists) -> tuple[Source, ...]:
    found = as_lists(lists)
    if isinstance(found, InMemory) and isinstance(found.value, list):
        found = as_lists(found.value, found.name)  # they may be files that were written since
    return found if isinstance(found, tuple) else () if found is None else (found,)


def _unmatched(path: Source, count: int, total: int, noun: str, first: str) -> str:
    verb = "matches" if count == 1 else "match"
    return f"{count:,} of the {counted(total, 'row')} of {path} {verb} no {noun} ({first})"


def _id_columns(table: Table) -> list[int]:
    """Without a header, any word may be an ID, as in PLINK. Numbers after the first are not."""
    if table.header:
        return [table.find(*SNP_HEADERS) or 0]
    first = table.sample[0][: table.width]
    if len(first) == 6 and is_number(first[3]):  # a .bim file
        return [1]
    return [at for at, cell in enumerate(first) if at == 0 or not is_number(cell)]


def no_snp_matches(path: Source, ids: pl.Series, snps: pl.DataFrame) -> InputError:
    """The error for a file whose IDs are all absent from the genotypes."""
    return InputError(
        f"{path}: none of its SNPs ({examples(ids)}) is in the genotypes "
        f"({examples(snps['name'])}). Use the same style of ID in both."
    )


def kept_people(
    source: str, people: pl.DataFrame, settings: GenotypeInput
) -> tuple[Mask, list[str]]:
    """Who passes `keep` and `remove`, and notes on the others."""
    kept = np.ones(people.height, bool)
    notes: list[str] = []
    for paths, wanted, reason in (
        (settings.keep, True, "not in `keep`"),
        (settings.remove, False, "in `remove`"),
    ):
        if paths is not None:
            dropped = kept & (_people_in_list(paths, people, notes) != wanted)
            kept &= ~dropped
            notes.append(f"{counted(dropped.sum(), 'person', 'people')} dropped: {reason}")
    if kept.sum() < 3:
        raise InputError(
            f"{source}: {counted(kept.sum(), 'person is', 'people are')} left, and at "
            "least 3 are needed. Check the file, `keep` and `remove`."
        )
    return kept, notes


def _people_in_list(paths: Lists, people: pl.DataFrame, notes: list[str]) -> Mask:
    """Which of `people` any of the lists names. `notes` gains a count of rows that name no one."""
    found = np.zeros(people.height, bool)
    for path in _each(paths):
        table = open_table(path, _is_header_of_ids)
        unnamed = {"fid": 0, "iid": 1} if table.width > 1 else {"iid": 0}
        named = read_ids(table, named_id_columns(table) or unnamed)
        pairs = matching_rows(named, people, id_keys(named, people))
        if not pairs.height:
            raise no_one_matches(path, named, people)
        found[pairs["person"].to_numpy()] = True
        unknown = named.filter(~np.isin(np.arange(named.height), pairs["row"].to_numpy()))
        if unknown.height:
            notes.append(
                _unmatched(path, unknown.height, named.height, "one", some_people(unknown))
            )
    return found


def _is_header_of_ids(cells: Sequence[str]) -> bool:
    names = [cell.lstrip("#").upper() for cell in cells]
    return "IID" in names or all(name in (*ID_HEADERS, "ID_2") for name in names)


def named_id_columns(table: Table) -> dict[str, int]:
    """Where the header has `fid`, `iid` and `sid`. It is empty unless there is an IID."""
    columns = table.find_each({name: [name.upper()] for name in ("fid", "iid", "sid")})
    return columns if "iid" in columns else {}


def read_ids(table: Table, columns: Mapping[str, int]) -> pl.DataFrame:
    """Columns of text in which no cell may be empty."""
    return table.read({name: Field(at, required=True) for name, at in columns.items()})


def read_pedigree(table: Table, count: int) -> pl.DataFrame:
    """The `pedigree_table` of `count` people. Without a header, the file is a `.fam` file."""
    columns = {name: at for name, at in FAM_PEDIGREE.items() if at < table.width}
    if table.header:
        columns = table.find_each({names[0]: names for names in PEDIGREE_HEADERS})
    fields = {name: Field(at) for name, at in columns.items()}
    return pedigree_table(table.read({"id": Field(0), **fields}), count)


def no_one_matches(path: Source, ids: pl.DataFrame, people: pl.DataFrame) -> InputError:
    """The error for a table whose people are all absent from the genotypes."""
    cure = "Use the same IDs in both."
    if ids["iid"].is_in(people["iid"].implode()).any():
        cure = "The IIDs match and the FIDs do not: correct or remove the FID column."
    return InputError(
        f"{path}: none of its people ({some_people(ids)}) is in the genotypes "
        f"({some_people(people)}). {cure}"
    )


def _regions(region: Source) -> list[tuple[int, int, int]]:
    """Chromosome, start and end, from `chr:from-to` or from a file of such three columns."""
    if match := REGION.fullmatch(str(region)):
        rows = [(int(autosome_number(match[1])), int(match[2]), int(match[3]))]
    elif isinstance(region, InMemory) or Path(region).exists():
        rows = _read_regions(region).rows()
    else:
        raise InputError(
            f"`exclude_region={region}`: this is neither a file nor a region in base pairs, "
            "such as 6:25000000-34000000."
        )
    for _, start, end in rows:
        if start > end:
            raise InputError(f"`exclude_region={region}`: {start} is after {end}. Swap them.")
    return rows


def _read_regions(path: Source) -> pl.DataFrame:
    table = open_table(path, lambda cells: len(cells) > 2 and not any(map(is_number, cells[:3])))
    bounds = {"start": Field(1, "integer", True), "end": Field(2, "integer", True)}
    rows = table.read({"chrom": Field(0, required=True), **bounds}).drop("line")
    # BED intervals count from 0, and lack their end.
    if ".bed" in Path(str(path).lower()).suffixes:
        rows = rows.filter(pl.col("start") != pl.col("end")).with_columns(pl.col("start") + 1)
    numbers = {code: int(autosome_number(code)) for code in rows["chrom"].unique()}
    return rows.with_columns(pl.col("chrom").replace_strict(numbers, return_dtype=pl.Int32))
