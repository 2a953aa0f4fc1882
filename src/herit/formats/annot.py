"""LDSC `.annot` files: full, with CHR, BP, SNP and CM columns, or thin, without them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from herit.core.annotations import Annotations
from herit.core.arrays import Index
from herit.core.errors import InputError, counted, examples
from herit.core.genotypes import Genotypes
from herit.core.settings import Location
from herit.formats.chromosomes import chromosome_files, chromosome_numbers
from herit.formats.table import Field, Table, is_number, open_table

KEYS = {"chrom": ("CHR", "CHROM"), "pos": ("BP", "POS"), "id": ("SNP", "RSID", "ID")}
NOT_ANNOTATIONS = {"CM", "A1", "A2", *(name for names in KEYS.values() for name in names)}


def read_annotations(pattern: Location, genotypes: Genotypes) -> Annotations:
    """The annotations of each SNP of `genotypes`. `@` stands for the chromosome."""
    stretches = dict(genotypes.chromosomes())
    parts: list[pl.DataFrame] = []
    for chrom, path in chromosome_files(pattern, list(stretches)).items():
        snps = genotypes.snps if chrom is None else genotypes.snps[stretches[chrom]]
        listed = genotypes.listed if chrom is None else genotypes.listed.filter(chrom=chrom)
        keys, values = read_annot(path)
        if parts and set(values.columns) != set(parts[0].columns):
            odd = sorted(set(values.columns) ^ set(parts[0].columns))
            raise InputError(
                f"{path}: its annotations differ from the first chromosome's ({examples(odd)}). "
                "Give every chromosome the same columns."
            )
        rows = (
            _joined(path, keys, listed, snps)
            if keys.width
            else _aligned(path, values, listed, snps)
        )
        in_order = len(rows) == values.height and (np.diff(rows) == 1).all()
        values = values if in_order else values[rows]
        parts.append(
            values.select(pl.nth(values.columns.index(c)) for c in parts[0].columns)
            if parts
            else values
        )
    return Annotations(str(pattern), _compact(_stacked(parts)))


def read_annot(path: Path) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A file's `chrom`, `pos` and `id` columns, where it has them, and its annotations."""
    table = open_table(path, _is_header)
    names = _annotation_columns(table)
    fields = {
        name: Field(at, "integer" if name == "pos" else "text", required=True)
        for name, spellings in KEYS.items()
        if (at := table.find(*spellings)) is not None
    }
    key_names = list(fields)
    fields |= {str(at): Field(at, "number", required=True) for at in names}
    keys, values = [], []
    for batch in table.batches(fields):
        keys.append(batch.select(key_names))
        values.append(_compact(pl.DataFrame({name: batch[str(at)] for at, name in names.items()})))
    found = pl.concat(keys)
    if "chrom" in found:
        found = found.with_columns(chromosome_numbers(found["chrom"]))
    return found, _stacked(values)


def _is_header(cells: Sequence[str]) -> bool:
    return bool(cells) and (
        cells[0].upper() in NOT_ANNOTATIONS - {"A1", "A2"} or not any(map(is_number, cells))
    )


def _annotation_columns(table: Table) -> dict[int, str]:
    if table.header is None:
        raise InputError(f"{table.path}: it has no header. Name each annotation in a first row.")
    header = dict(enumerate(table.header))
    # A1 and A2 are alleles in some annotation files, and annotations in others.
    numeric = {
        at for at in header if all(is_number(row[at]) for row in table.sample[:20] if at < len(row))
    }
    names = {
        at: name
        for at, name in header.items()
        if name.lstrip("#").upper() not in NOT_ANNOTATIONS
        or (name in ("A1", "A2") and at in numeric)
    }
    if not names:
        raise InputError(f"{table.path}: it has no annotation columns. Check the file.")
    if twice := [name for name in names.values() if table.header.count(name) > 1]:
        raise InputError(f"{table.path}: two columns are named {twice[0]}. Rename one.")
    return names


def _compact(values: pl.DataFrame) -> pl.DataFrame:
    def compact(column: pl.Series) -> pl.Series:
        if column.dtype == pl.Boolean:
            return column
        numbers = column.to_numpy()
        return column.cast(pl.Boolean if ((numbers == 0) | (numbers == 1)).all() else pl.Float32)

    return pl.DataFrame([compact(column) for column in values])


def _stacked(parts: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(parts, how="vertical_relaxed")


def _aligned(path: Path, values: pl.DataFrame, listed: pl.DataFrame, snps: pl.DataFrame) -> Index:
    """The row of each SNP in a thin file, which follows the genotype file before any filter."""
    if values.height != listed.height:
        raise InputError(
            f"{path}: it names no SNPs, so it needs one row for each of the {listed.height:,} in "
            f"the genotypes, but it has {values.height:,}. Add CHR, BP and SNP columns."
        )
    return np.searchsorted(listed["index"].to_numpy(), snps["index"].to_numpy())


def _joined(path: Path, keys: pl.DataFrame, listed: pl.DataFrame, snps: pl.DataFrame) -> Index:
    """The row of each SNP in a full file. SNPs that share a key pair off in order."""
    on = keys.columns
    if keys.equals(listed.select(on)):
        return _aligned(path, keys, listed, snps)
    if "id" not in on and on != ["chrom", "pos"]:
        raise InputError(f"{path}: it needs a SNP column, or both CHR and BP. Add them.")
    nth = pl.int_range(pl.len()).over(on).alias("nth")
    rows = keys.with_row_index("at").with_columns(nth)
    found = listed.select("index", *on, nth).join(rows, [*on, "nth"]).select("index", "at")
    joined = snps.join(found, "index", "left", maintain_order="left")
    if (absent := joined.filter(pl.col("at").is_null())).height:
        moved = "id" in on and absent["id"].is_in(keys["id"].implode()).sum() > absent.height / 2
        cause = "It has their IDs at other positions: use annotations on the same genome build."
        cure = "Add rows for them, or leave them out with --extract or --chr."
        raise InputError(
            f"{path}: it has no row for {counted(absent.height, 'SNP')} of the genotypes "
            f"({examples(absent['name'])}). {cause if moved else cure}"
        )
    return joined["at"].to_numpy().astype(np.int64)
