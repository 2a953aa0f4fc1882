"""LD, thinning and LDAK weights from dense matrices, and small random panels to try them on."""

import numpy as np
from bed_reader import open_bed, to_bed
from scipy.optimize import nnls


def counts(prefix):
    """SNPs by people, NaN where missing."""
    return open_bed(f"{prefix}.bed").read(dtype="float64").T


def r2(g):
    filled = np.where(np.isnan(g), np.nanmean(g, 1, keepdims=True), g)
    return np.corrcoef(filled) ** 2


def near(chrom, position, reach):
    chrom, position = np.asarray(chrom), np.asarray(position, float)
    return (chrom[:, None] == chrom) & (np.abs(position[:, None] - position) <= reach)


def window_r2(g, chrom, position, reach):
    """The unbiased r2 of every pair, and 0 outside the window."""
    raw = r2(g)
    return (raw - (1 - raw) / (g.shape[1] - 2)) * near(chrom, position, reach)


def weights(g, chrom, pos):
    return nnls(r2(g) * near(chrom, pos, 100_000), np.ones(len(g)), maxiter=100 * len(g))[0]


def write_panel(prefix, seed, people=70, snps=200, missing=0.0, chromosomes=2, spacing=5000):
    """A fileset in which each SNP is a noisy copy of the one before. None is monomorphic."""
    rng = np.random.default_rng(seed)
    haplotypes = np.empty((snps, 2, people), bool)
    for j in range(snps):
        fresh = rng.random((2, people)) < rng.uniform(0.05, 0.6)
        redrawn = rng.random((2, people)) < (rng.choice([0, 0.05, 0.3, 1]) if j else 1)
        haplotypes[j] = np.where(redrawn, fresh, haplotypes[j - 1])
    g = haplotypes.sum(1).astype(float)
    g[rng.random(g.shape) < missing] = np.nan
    g[:, :2] = [0, 1]
    pos = np.cumsum(rng.integers(0, 2 * spacing, snps)) + 1
    properties = {
        "iid": [f"p{i}" for i in range(people)],
        "sid": [f"rs{j}" for j in range(snps)],
        "chromosome": (1 + np.arange(snps) * chromosomes // snps).astype(str),
        "bp_position": pos,
        "cm_position": pos // 1024 / 128,
        "allele_1": ["A"] * snps,
        "allele_2": ["G"] * snps,
    }
    to_bed(f"{prefix}.bed", g.T, properties)
    return g
