"""The jackknife blocks of LD score regression."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from herit.core.arrays import Index, Vector
from herit.core.errors import InputError
from herit.core.window import Window
from herit.summary.blocks import WINDOWS_PER_BLOCK, genome_places, jackknife_blocks
from herit.summary.ldsc.settings import LdscOptions


@dataclass(frozen=True)
class Blocking:
    """Cuts rows of a reference into `most` runs of equal count, as LDSC and LDAK do.

    If `long`, each run spans at least two LD windows, as in SumHer. Over a whole genome, that
    changes next to nothing. `place` is each SNP's place in windows.
    """

    place: Vector
    most: int
    long: bool

    @classmethod
    def of(cls, snps: pl.DataFrame, window: Window | None, options: LdscOptions) -> "Blocking":
        return cls(genome_places(snps, window), options.blocks, options.long_blocks)

    def cut(self, rows: Index) -> list[slice]:
        if not self.long:
            edges = np.linspace(0, len(rows), min(self.most, len(rows)) + 1).astype(int)
            return [slice(start, stop) for start, stop in pairwise(edges.tolist())]
        if len(blocks := jackknife_blocks(self.place[rows], self.most)) < 2:
            raise InputError(
                "--long-blocks: the SNPs span under four LD windows, which is too little for a "
                "jackknife. Give more of the genome."
            )
        return blocks

    def notes(self, rows: Index) -> list[str]:
        """A warning, where neighbouring blocks share much of their LD."""
        if self.long or np.ptp(self.place[rows[[0, -1]]]) >= WINDOWS_PER_BLOCK * self.most:
            return []
        return [
            "the jackknife blocks span under two LD windows, so the standard errors may be too "
            "small. --long-blocks prevents that"
        ]
