"""r2 between the SNPs of one stretch, in tiles. Thinning, weights and tagging all start here."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from herit.data import packed
from herit.data.arrays import Index, Matrix
from herit.data.genotypes import Genotypes
from herit.run import spans

SNPS_PER_TASK = 8192
MOST_PARTS, FEWEST_SNPS_PER_PART = 4, 2048
ROWS_PER_TILE = 128
DOSAGES_IN_CACHE = 2**18

TileFiller = Callable[[Index, Index, Index, float, Matrix], None]
Correlations = Callable[[Index, Index, Index], Matrix]


def stretches(chromosome: slice, hi: Index, small: bool = False) -> list[slice]:
    """Runs of a chromosome's SNPs that make one task each. `hi` ends each SNP's window.

    So that a short one serves several threads too, it is first cut into a few parts with equally
    many pairs. Where each SNP's data is `small`, tasks are twice as long.
    """
    pairs = np.cumsum(hi[chromosome] - np.arange(chromosome.start, chromosome.stop))
    parts = min(MOST_PARTS, max(1, len(pairs) // FEWEST_SNPS_PER_PART))
    cuts = chromosome.start + np.searchsorted(pairs, pairs[-1] * np.arange(1, parts) / parts)
    ends = pairwise([chromosome.start, *cuts.tolist(), chromosome.stop])
    return [span for part in ends for span in spans(slice(*part), SNPS_PER_TASK * (1 + small))]


def r2_tiles(
    genotypes: Genotypes, rows: Index, lo: Index, hi: Index, unbiased: bool = False
) -> Iterator[tuple[slice, slice, Matrix]]:
    """r2 of SNP `rows[i]` with SNPs `lo[i]` up to `hi[i]`, which include it. All three ascend.

    Yields a part of `rows`, a run of SNPs, and their r2, which is 0 outside the windows.
    A missing call takes the mean. `unbiased` gives `r2 - (1 - r2) / (n - 2)`, which is what sums
    over windows use (Bulik-Sullivan et al. 2015).
    """
    first = int(lo[0])
    fill = _filler(genotypes, slice(first, int(hi[-1])))
    bias = 1 / (genotypes.n_people - 2) if unbiased else 0.0
    for part in spans(len(rows), ROWS_PER_TILE):
        snps = slice(int(lo[part.start]), int(hi[part.stop - 1]))
        tile = np.empty((part.stop - part.start, snps.stop - snps.start), np.float32)
        fill(rows[part] - first, lo[part] - first, hi[part] - first, bias, tile)
        yield part, snps, tile


def r2_matrices(genotypes: Genotypes, snps: slice, runs: Sequence[slice]) -> Iterator[Matrix]:
    """The raw r2 of all pairs in each run, which counts from the start of `snps`."""
    fill = _filler(genotypes, snps)
    for own in runs:
        rows = np.arange(own.start, own.stop)
        square = np.empty((len(rows), len(rows)), np.float32)
        fill(rows, np.full(len(rows), own.start), np.full(len(rows), own.stop), 0.0, square)
        yield square


def _filler(genotypes: Genotypes, snps: slice) -> TileFiller:
    if genotypes.hard_calls:
        return _from_calls(genotypes, snps)
    correlations = _from_steps(genotypes, snps) or _from_dosages(genotypes, snps)

    def fill(rows: Index, lo: Index, hi: Index, bias: float, tile: Matrix) -> None:
        np.square(correlations(rows, lo, hi), out=tile)
        tile *= 1 + bias
        tile -= bias
        others = np.arange(lo[0], hi[-1], dtype=np.int32)
        tile *= (others >= lo[:, None].astype(np.int32)) & (others < hi[:, None].astype(np.int32))

    return fill


def _from_calls(genotypes: Genotypes, snps: slice) -> TileFiller:
    from herit.kernels.carriers import carriers, in_strips, minor_alleles
    from herit.kernels.r2 import r2_tile

    n = genotypes.n_people
    g, m, (total, squares, missing, _) = minor_alleles(packed.as_words(genotypes.packed(snps)), n)
    mean = total / np.maximum(n - missing, 1)
    strips, lacking = in_strips(g, np.arange(len(g))), carriers(m, np.arange(len(m)))
    return partial(r2_tile, g, m, strips, lacking, mean, _inverse(squares - mean * total), n)


def _from_steps(genotypes: Genotypes, snps: slice) -> Correlations | None:
    """By exact products of integers, if the dosages are coarse enough and none is missing."""
    from herit.kernels import integer_products as kernels

    steps, n = genotypes.steps_per_allele, genotypes.n_people
    if not steps or genotypes.snps["missing"][snps].sum():
        return None
    values = kernels.padded(snps.stop - snps.start, n)
    totals, squares = np.empty((2, len(values)))
    shift = max(0, steps.bit_length() - kernels.BITS_PER_ALLELE)
    for own in spans(len(values), max(1, DOSAGES_IN_CACHE // n)):
        block = genotypes.in_steps(slice(snps.start + own.start, snps.start + own.stop))
        rows = values[own].view(np.int16)
        if not kernels.copy_with_sums(block, shift, rows, totals[own], squares[own]):
            return None
    scale = np.sqrt(_inverse(squares - totals**2 / n))
    return partial(kernels.correlations, values, totals / np.sqrt(n), scale)


def _from_dosages(genotypes: Genotypes, snps: slice) -> Correlations:
    n = genotypes.n_people
    z = np.empty((snps.stop - snps.start, n), np.float32)
    for own in spans(len(z), max(1, DOSAGES_IN_CACHE // n)):
        block = genotypes.centred(slice(snps.start + own.start, snps.start + own.stop))
        scale = np.sqrt(_inverse(np.einsum("ji,ji->j", block, block, dtype=np.float64)))
        np.multiply(block, scale[:, None], out=z[own])
    return lambda rows, lo, hi: z[rows] @ z[lo[0] : hi[-1]].T


def _inverse(squares: Matrix) -> Matrix:
    return np.divide(1, squares, out=np.zeros_like(squares), where=squares > 1e-9)
