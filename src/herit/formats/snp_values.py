"""Files with a number for each SNP: LDAK weights, and per-SNP heritabilities."""

import polars as pl

from herit.core.arrays import Vector
from herit.core.errors import InputError
from herit.core.genotypes import Genotypes
from herit.core.settings import Location
from herit.formats.lists import SNP_HEADERS, no_snp_matches
from herit.formats.table import Field, is_number, open_table


def read_weights(path: Location, genotypes: Genotypes) -> tuple[Vector, int]:
    """Each SNP's weight, and the count of SNPs that the file lacks, which get 0."""
    table = open_table(path, lambda cells: len(cells) > 1 and not is_number(cells[1]))
    weight = Field(table.find("WEIGHT") or 1, "number", required=True)
    rows = table.read({"name": Field(0, required=True), "weight": weight})
    if (negative := rows.filter(pl.col("weight") < 0)).height:
        raise table.error(negative["line"][0], weight.column, "weights cannot be negative.")
    rows = rows.unique(["name", "weight"], maintain_order=True)
    if (repeated := rows.filter(~pl.col("name").is_first_distinct())).height:
        problem = f"{repeated['name'][0]} already has another weight. Keep one row per SNP."
        raise table.error(repeated["line"][0], 0, problem)
    return by_snp(path, rows.select("name", "weight"), genotypes.snps)


def read_per_snp(path: Location, genotypes: Genotypes) -> tuple[Vector, int]:
    """The values of a file of `sumher --per-snp`, or of any two columns of ID and value."""
    table = open_table(path, lambda cells: not is_number(cells[-1]))
    column = table.find("H2") if table.header else None
    if column is None and table.width != 2:
        raise InputError(
            f"{path}: it has no column h2. Give the file that `herit sumher --per-snp` writes for "
            "one trait and model, or two columns: ID and variance."
        )
    named = table.find(*SNP_HEADERS) if table.header else None
    column = (0 if named == 1 else 1) if column is None else column
    ids = Field((1 if column == 0 else 0) if named is None else named, required=True)
    rows = table.read({"name": ids, "h2": Field(column, "number", required=True)})
    if (repeated := rows.filter(~pl.col("name").is_first_distinct())).height:
        raise table.error(repeated["line"][0], ids.column, "the SNP is listed twice. Keep one row.")
    return by_snp(path, rows.select("name", "h2"), genotypes.snps)


def by_snp(path: Location, rows: pl.DataFrame, snps: pl.DataFrame) -> tuple[Vector, int]:
    """Each SNP's value in rows of `name` and value, or 0; and the count of SNPs that have none."""
    values = snps.select("name").join(rows, "name", "left", maintain_order="left")[:, 1]
    if values.null_count() == len(values):
        raise no_snp_matches(path, rows["name"], snps)
    return values.fill_null(0).to_numpy(), values.null_count()
