"""What the reader of each genotype format returns."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from herit.core.genotypes import GenotypeFile


@dataclass(frozen=True)
class Fileset:
    """One genotype file and its companions, before any filter.

    `snps` has a row per row of `calls`: `chrom` (as text), `id`, `cm`, `pos`, `a1` (the counted
    allele), `a2`, and `info` where the format has it. `people` has `fid` and `iid`.
    """

    snps: pl.DataFrame
    people: pl.DataFrame
    calls: GenotypeFile
    paths: tuple[Path, ...]
    notes: tuple[str, ...] = ()
