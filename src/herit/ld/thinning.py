"""Thinning: dropping SNPs until no near pair is in high LD."""

from functools import partial

import numpy as np

from herit.core.arrays import Index, Mask
from herit.core.executor import Executor
from herit.core.genotypes import Genotypes
from herit.core.window import Window
from herit.ld.r2 import r2_tiles, stretches
from herit.ld.windows import neighbours

# What LDAK's models take for duplicates (Speed et al. 2020).
LDAK_WINDOW = Window(100, "kb")
LDAK_R2 = 0.98


def thin(
    genotypes: Genotypes, executor: Executor, r2: float = LDAK_R2, window: Window = LDAK_WINDOW
) -> Mask:
    """Which SNPs stay. Of two near ones with a raw r2 above `r2`, the rarer goes, as in PLINK."""
    from herit.ld.kernels import drop_partners

    kept, maf = np.ones(genotypes.n_snps, bool), genotypes.maf
    work = partial(_close_pairs, genotypes, neighbours(genotypes, window).hi, r2)
    for earlier, later in executor.map(work, stretches(genotypes), "Thinning"):
        drop_partners(earlier, later, maf, kept)
    return kept


def _close_pairs(genotypes: Genotypes, hi: Index, r2: float, stretch: slice) -> tuple[Index, Index]:
    rows = np.arange(stretch.start, stretch.stop)
    pairs = []
    for tile in r2_tiles(genotypes, rows, rows, hi[stretch]):
        np.fill_diagonal(tile.r2, 0)
        found = np.divmod(np.flatnonzero(tile.r2 > r2), tile.r2.shape[1])
        pairs.append(np.array(found) + tile.snps.start)
    earlier, later = np.hstack(pairs)
    return earlier, later
