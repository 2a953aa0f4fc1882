"""LDSC's `.sumstats` layout: `SNP A1 A2 Z N`, with one row to an ID."""

from pathlib import Path

import polars as pl

from herit.core.sumstats import SumStats
from herit.formats.output import write_frame


def with_names(snps: pl.DataFrame) -> pl.DataFrame:
    """Give a SNP that has no ID the name `chr:pos:other:effect`, which matching reads back."""
    if not snps["id"].has_nulls():
        return snps
    name = pl.concat_str("chrom", "pos", "a2", "a1", separator=":", ignore_nulls=True)
    return snps.with_columns(pl.col("id").fill_null(name))


def write_sumstats(path: Path, gwas: SumStats) -> Path:
    """Where Z has no direction, the alleles are left out, so that nothing aligns it later."""
    n = gwas.snps["n"]
    frame = gwas.snps.select(
        SNP="id",
        A1="a1" if gwas.signed else pl.lit(None, pl.String),
        A2="a2" if gwas.signed else pl.lit(None, pl.String),
        Z="z",
        N=n.cast(pl.Int64) if (n == n.round()).all() else n,
    )
    return write_frame(path, frame, float_precision=6)
