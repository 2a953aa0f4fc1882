"""Thinning: dropping SNPs until no near pair is in high LD."""

from functools import partial

import numpy as np

from herit.data.arrays import Index, Mask
from herit.data.genotypes import Genotypes
from herit.data.window import Window
from herit.ld.r2 import r2_tiles, stretches
from herit.ld.windows import neighbours
from herit.run import Run

# What LDAK's models take for duplicates (Speed et al. 2020).
LDAK_WINDOW = Window(100, "kb")
LDAK_R2 = 0.98
# 2^64 over the golden ratio, as a signed word. Products with it wrap, and their sign is the hash.
GOLDEN_MULTIPLIER = 0x9E3779B97F4A7C15 - 2**64


def thin(genotypes: Genotypes, run: Run, r2: float = LDAK_R2, window: Window = LDAK_WINDOW) -> Mask:
    """Which SNPs stay. Of two near ones with a raw r2 above `r2`, one goes.

    LDAK tosses a coin for which. Ours is a hash of the two positions, so it favours neither end
    of the chromosome nor any frequency, and falls the same way in every run.
    """
    from herit.kernels.windows import drop_partners

    kept, pos = np.ones(genotypes.n_snps, bool), genotypes.snps["pos"].to_numpy()
    hi = neighbours(genotypes, window).hi
    work = partial(_close_pairs, genotypes.portable(), hi, r2)
    tasks = [stretch for _, snps in genotypes.chromosomes() for stretch in stretches(snps, hi)]
    for earlier, later in run.spread(work, tasks, "Thinning"):
        heads = (pos[earlier] + pos[later]).astype(np.int64) * GOLDEN_MULTIPLIER < 0
        drop_partners(np.where(heads, earlier, later), np.where(heads, later, earlier), kept)
    return kept


def _close_pairs(genotypes: Genotypes, hi: Index, r2: float, stretch: slice) -> tuple[Index, Index]:
    rows = np.arange(stretch.start, stretch.stop)
    pairs = []
    for _, snps, tile in r2_tiles(genotypes, rows, rows, hi[stretch]):
        np.fill_diagonal(tile, 0)
        found = np.divmod(np.flatnonzero(tile > r2), tile.shape[1])
        pairs.append(np.array(found) + snps.start)
    earlier, later = np.hstack(pairs)
    return earlier, later
