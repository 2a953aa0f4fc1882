"""r2 times columns: `T[k, j] = sum_l r2[j, l] * a[k, l]` over the window of SNP `j`."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from operator import itemgetter

import numpy as np

from herit.data.arrays import Index, Matrix, Vector
from herit.data.genotypes import Genotypes
from herit.data.window import Window
from herit.ld.r2 import r2_tiles, stretches
from herit.ld.windows import Neighbours, neighbours
from herit.run import Run

# With more columns than these two allow, finding each r2 twice costs less than adding it twice.
FEW_COLUMNS, PEOPLE_PER_COLUMN = 24, 16
SPARSE = 0.35  # the share of nonzeros up to which a column is multiplied entry by entry
FEWEST_DENSE = 5  # with fewer other columns, BLAS would spend its time copying the tile
FEW_BYTES = 2048  # of a SNP's calls, columns and sums

ColumnSource = Callable[[slice], Matrix]
"""Gives `a` for a run of SNPs, as float32, columns by SNPs."""


def r2_sums(
    genotypes: Genotypes,
    window: Window,
    columns: ColumnSource,
    run: Run,
    rows: Index | None = None,
    label: str | None = None,
) -> Matrix:
    """The sums of unbiased r2 times each column, as float32, for the ascending `rows` or all."""
    first, *more = r2_sums_by_chromosome(genotypes, window, columns, run, rows, label)
    return np.hstack([first, *more]) if more else first


def r2_sums_by_chromosome(
    genotypes: Genotypes,
    window: Window,
    columns: ColumnSource,
    run: Run,
    rows: Index | None = None,
    label: str | None = None,
) -> Iterator[Matrix]:
    """The same, a chromosome at a time. The threads go on to the next one meanwhile."""
    near, count = neighbours(genotypes, window), len(columns(slice(0, 1)))
    rows = np.arange(genotypes.n_snps) if rows is None else rows.astype(np.int64)
    cheap_r2 = genotypes.hard_calls and count > FEW_COLUMNS + genotypes.n_people / PEOPLE_PER_COLUMN
    tasks, chromosomes = list[tuple[slice, bool]](), []
    for chrom, snps in genotypes.chromosomes():
        own = _rows_in(rows, snps)
        once = own.stop - own.start == snps.stop - snps.start and not cheap_r2
        small = not once and genotypes.n_people + 8 * count < FEW_BYTES
        for stretch in stretches(snps, near.hi, small):
            tasks.append((stretch, once))
            chromosomes.append((chrom, own))
    work = partial(_stretch_sums, genotypes.portable(), near, columns, rows)
    done = zip(chromosomes, run.spread(work, tasks, label), strict=True)
    for (_, own), parts in groupby(done, itemgetter(0)):
        sums, filled = np.empty((count, own.stop - own.start), np.float32), 0
        for _, (where, part) in parts:  # each starts within what is filled, and ends at or past it
            start, stop = where.start - own.start, where.stop - own.start
            sums[:, start:filled] += part[:, : filled - start]
            sums[:, filled:stop], filled = part[:, filled - start :], stop
        yield sums
        del sums


def ld_scores(genotypes: Genotypes, window: Window, run: Run) -> Vector:
    """The LD score of every SNP."""
    return r2_sums(genotypes, window, _ones, run, label="LD scores")[0]


def _ones(snps: slice) -> Matrix:
    return np.ones((1, snps.stop - snps.start), np.float32)


def _stretch_sums(
    genotypes: Genotypes,
    near: Neighbours,
    columns: ColumnSource,
    rows: Index,
    task: tuple[slice, bool],
) -> tuple[slice, Matrix]:
    """What one stretch adds to the sums, and to which of `rows`."""
    stretch, once = task
    where = _rows_in(rows, stretch)
    if where.start == where.stop:
        return where, np.zeros((1, 0), np.float32)
    if once:
        sums = _all_pairs_once(genotypes, near, columns, stretch)
    else:
        sums = _whole_windows(genotypes, near, columns, rows[where])
    return slice(where.start, where.start + sums.shape[1]), sums


def _whole_windows(
    genotypes: Genotypes, near: Neighbours, columns: ColumnSource, rows: Index
) -> Matrix:
    """Each row looks both ways, and columns that are mostly 0 cost only their nonzeros."""
    from herit.kernels.sparse_columns import nonzeros, sparse_products

    lo, hi = near.lo[rows], near.hi[rows]
    a = np.ascontiguousarray(columns(slice(int(lo[0]), int(hi[-1]))))
    sparse, *entries = nonzeros(a, int(SPARSE * a.shape[1]))
    sparse &= sparse.sum() > FEW_COLUMNS
    if sparse.any() and 0 < np.count_nonzero(~sparse) < FEWEST_DENSE:
        sparse, *entries = nonzeros(a, a.shape[1])
    dense, sums = a[~sparse], np.empty((len(a), len(rows)), np.float32)
    for part, snps, r2 in r2_tiles(genotypes, rows, lo, hi, unbiased=True):
        others = _shifted(snps, lo[0])
        if sparse.any():
            sparse_products(*entries, others.start, r2, sums, part.start)
        if len(dense):
            sums[~sparse, part] = dense[:, others] @ r2.T
    return sums


def _all_pairs_once(
    genotypes: Genotypes, near: Neighbours, columns: ColumnSource, stretch: slice
) -> Matrix:
    """r2 is symmetric, so each SNP looks forward only, and each pair adds to both its SNPs."""
    rows, hi = np.arange(stretch.start, stretch.stop), near.hi[stretch]
    a = columns(slice(stretch.start, int(hi[-1])))
    sums = np.zeros(a.shape, np.float32)
    for part, snps, r2 in r2_tiles(genotypes, rows, rows, hi, unbiased=True):
        ahead = _shifted(snps, stretch.start)
        sums[:, part] += a[:, ahead] @ r2.T
        np.fill_diagonal(r2, 0)
        sums[:, ahead] += a[:, part] @ r2
    return sums


def _rows_in(rows: Index, snps: slice) -> slice:
    return slice(*np.searchsorted(rows, [snps.start, snps.stop]).tolist())


def _shifted(snps: slice, origin: int) -> slice:
    return slice(snps.start - origin, snps.stop - origin)
