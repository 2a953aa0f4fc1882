"""The summary statistics of one GWAS."""

from dataclasses import dataclass

import polars as pl


@dataclass(frozen=True)
class SumStats:
    """One row per SNP that passed the filters.

    `snps` always has `id`, `chrom` (Int32), `pos` (Int64), `a1` (the effect allele), `a2`, `z`
    and `n`. All but `z` and `n` are null where the file does not give them. Alleles are in upper
    case. `signed` is false where the file gives no direction of effect, so that `z` is positive.

    `case_share` is the share of cases that goes with this `n` on the liability scale, where the
    file tells: that of the sample for a total, and 0.5 for an effective size (`effective_n`).
    """

    trait: str
    source: str
    snps: pl.DataFrame
    signed: bool = True
    case_share: float | None = None
    effective_n: bool = False
    notes: tuple[str, ...] = ()
