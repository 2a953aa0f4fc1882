"""Which row of a GWAS belongs to which SNP of a reference."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from herit.core.arrays import Index, Mask, Vector
from herit.core.errors import InputError
from herit.core.sumstats import SumStats


@dataclass(frozen=True)
class Matched:
    """The reference's SNPs that the GWAS has. All arrays have one entry per such SNP.

    `rows` are ascending rows of the reference, and `gwas_rows` their rows of `SumStats.snps`.
    `z` is for the reference's `a1` where both sides have alleles, and else as the GWAS gives it.
    `alignable` marks the signs that rg can trust.
    """

    rows: Index
    gwas_rows: Index
    z: Vector
    n: Vector
    alignable: Mask
    notes: tuple[str, ...] = ()


def match_snps(gwas: SumStats, reference: pl.DataFrame, source: str) -> Matched:
    """Match a GWAS to `reference`, which has `id` and may have `chrom`, `pos`, `a1` and `a2`."""
    alleles = [
        pl.col(a) if a in reference else pl.lit(None, pl.String).alias(a) for a in ("a1", "a2")
    ]
    known = reference.select("id", *alleles).with_row_index("row")
    pairs = known.join(gwas.snps.with_row_index("gwas_row"), on="id", suffix="_gwas").sort("row")
    if pairs.is_empty():
        raise InputError(f"{gwas.source}: none of its SNPs are in {source}. Check the IDs.")
    swapped = (pairs["a1"] != pairs["a1_gwas"]).fill_null(False).to_numpy()
    ambiguous = (pairs["a1_gwas"] + pairs["a2_gwas"]).is_in(["AT", "TA", "CG", "GC"])
    return Matched(
        pairs["row"].to_numpy().astype(np.int64),
        pairs["gwas_row"].to_numpy().astype(np.int64),
        np.where(swapped, -1, 1) * pairs["z"].to_numpy(),
        pairs["n"].to_numpy(),
        ~ambiguous.fill_null(False).to_numpy(),
    )
