"""The summary statistics of one GWAS."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import polars as pl


@dataclass(frozen=True)
class SumStats:
    """One row per SNP that passed the filters.

    `snps` always has `id`, `chrom` (Int32), `pos` (Int64), `a1` (the effect allele), `a2`, `z`
    and `n`. All but `z` and `n` are null where the file does not give them. Alleles are in upper
    case. `signed` is false where the file gives no direction of effect, so that `z` is positive.

    `case_share` is the share of cases that goes with this `n` on the liability scale, where the
    file tells: that of the sample for a total, and 0.5 for an effective size (`effective_n`).
    `liability_factor` turns an observed-scale h2 into a liability-scale one. It is set only where
    a prevalence was given.

    An ID may be on several rows, which `summary.matching` tells apart. `rows_read` counts the
    file's rows, and `dropped` those that are not in `snps`, by reason.
    """

    trait: str
    source: str
    snps: pl.DataFrame
    signed: bool = True
    case_share: float | None = None
    effective_n: bool = False
    liability_factor: float | None = None
    rows_read: int = 0
    dropped: Mapping[str, int] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
