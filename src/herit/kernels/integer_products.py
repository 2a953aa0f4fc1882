"""Exact products of dosages that are whole numbers of a few steps, as those of BGEN files are.

They take 16 bits each, and a processor multiplies those twice as fast as single precision. A row
holds one SNP as int32, two people to each, and is padded with 0 to a multiple of `LANES`.
"""

from typing import Any

import numpy as np
from numba import uint16, uint32, uint64

from herit.data.arrays import Index, Matrix, Vector
from herit.kernels import kernel
from herit.kernels.lanes import AVX_512, LANES, aligned, load, pair_products, total, zeros

PAIRS_IN_CACHE = 1024
BITS_PER_ALLELE = 9  # with more, the sum over `PAIRS_IN_CACHE` could overflow
ROWS_AT_ONCE = 4 if AVX_512 else 1  # whose sums with four others fit in the registers


@kernel
def padded(count: int, n_people: int) -> Index:
    """Rows for so many SNPs. An odd number of cache lines keeps them from evicting one another."""
    width = LANES * (-(-n_people // (2 * LANES)) | 1)
    rows = aligned(np.empty(count * width + LANES, np.int32))[: count * width].reshape(count, width)
    rows[:, n_people // 2 :] = 0
    return rows


@kernel
def copy_with_sums(steps: Index, shift: int, rows: Index, sums: Vector, squares: Vector) -> bool:
    """Copy `steps >> shift` into the int16 view `rows`, and sum each SNP and its squares.

    Returns whether the shift lost nothing.
    """
    bits = uint16(0)
    for j in range(len(steps)):
        first = second = uint64(0)
        for i in range(uint64(steps.shape[1])):
            value = uint32(steps[j, i] >> (shift & 15))
            rows[j, i], bits = value, uint16(bits | steps[j, i])
            first += uint64(value)
            second += uint64(uint32(value * value))
        sums[j], squares[j] = first, second
    return bool(bits % (1 << shift) == 0)


@kernel
def correlations(
    values: Index, offset: Vector, scale: Vector, rows: Index, lo: Index, hi: Index
) -> Matrix:
    """r of SNP `rows[i]` with SNPs `lo[i]` to `hi[i]`, from column `lo[0]`. The rest is junk.

    That is `(x . x' - offset offset') scale scale'`.
    """
    width, flat, others = values.shape[1], values.ravel(), np.arange(lo[0], hi[-1])
    sums = np.zeros((len(rows) + 3, len(others) + 3))
    for start in range(0, width, PAIRS_IN_CACHE):
        for k in range(0, len(others), 4):
            k0, k1, k2, k3 = _four_starts(others, k, width)
            for i in range(0, len(rows), ROWS_AT_ONCE):
                if lo[i] > others[k] + 3 or hi[min(i + ROWS_AT_ONCE, len(rows)) - 1] <= others[k]:
                    continue
                i0, i1, i2, i3 = _four_starts(rows, i, width)
                s0 = s1 = s2 = s3 = (zeros(flat), zeros(flat), zeros(flat), zeros(flat))
                for at in range(start, min(start + PAIRS_IN_CACHE, width), LANES):
                    a, b = load(flat, k0 + at), load(flat, k1 + at)
                    four = a, b, load(flat, k2 + at), load(flat, k3 + at)
                    s0 = _with_products(s0, load(flat, i0 + at), four)
                    if ROWS_AT_ONCE > 1:
                        s1 = _with_products(s1, load(flat, i1 + at), four)
                        s2 = _with_products(s2, load(flat, i2 + at), four)
                        s3 = _with_products(s3, load(flat, i3 + at), four)
                for row in range(ROWS_AT_ONCE):
                    own = (s0, s1, s2, s3)[row]
                    for column in range(4):
                        sums[i + row, k + column] += total(own[column])
    offsets, scales = offset[lo[0] :], scale[lo[0] :]
    for i, j in enumerate(rows):
        for k in range(uint64(len(others))):
            sums[i, k] = (sums[i, k] - offset[j] * offsets[k]) * scale[j] * scales[k]
    return sums[: len(rows), : len(others)]


@kernel
def _four_starts(snps: Index, first: int, width: int) -> tuple[int, int, int, int]:
    """Where the rows of four SNPs start. The last SNP stands in for any past it."""
    last = len(snps) - 1
    a, b, c = snps[min(first + 1, last)], snps[min(first + 2, last)], snps[min(first + 3, last)]
    return width * snps[first], width * a, width * b, width * c


@kernel
def _with_products(sums: Any, own: Any, four: Any) -> Any:
    return (
        sums[0] + pair_products(own, four[0]),
        sums[1] + pair_products(own, four[1]),
        sums[2] + pair_products(own, four[2]),
        sums[3] + pair_products(own, four[3]),
    )
