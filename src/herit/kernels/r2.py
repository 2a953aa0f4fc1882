"""r2 between hard calls.

Let `g` count the minor allele, with 0 for a missing call, which `m` marks. If such a call takes
its SNP's mean `mu`, the covariance of two SNPs is

    (g + mu m) . (g' + mu' m') - n mu mu'.

Its four dot products are of whole numbers, and `herit.kernels.carriers` gives them exactly. Those
with an `m` are sums over the missing calls, which are few.
"""

import numpy as np
from numba import uint64

from herit.data.arrays import Bytes, Index, Matrix, Vector, Words
from herit.kernels import kernel
from herit.kernels.carriers import STRIP, Carriers, carriers, dot_products, in_strips
from herit.kernels.lanes import LANES, aligned, transpose


@kernel
def r2_tile(
    g: Words,
    m: Words,
    strips: Bytes,
    lacking: Carriers,
    mean: Vector,
    precision: Vector,
    n: int,
    rows: Index,
    lo: Index,
    hi: Index,
    bias: float,
    tile: Matrix,
) -> None:
    """Write `r2 - bias * (1 - r2)` of SNP `rows[i]` with SNPs `lo[i]` to `hi[i]` in `tile[i]`.

    `tile` starts at SNP `lo[0]`, and gets 0 elsewhere. `strips` are those of `g`, and `lacking` the
    carriers of `m`. `precision` is 1 over the sum of a SNP's squares about its `mean`.
    """
    size = 5 * STRIP * STRIP
    spare = aligned(np.empty(size + LANES, np.uint32))[:size].reshape(5, STRIP, STRIP)
    gg, mg, gm, mm, mirrored = spare[0], spare[1], spare[2], spare[3], spare[4]
    dots = spare.view(np.int32)  # which convert faster
    for i in range(len(rows)):
        tile[i, : lo[i] - lo[0]] = 0
        tile[i, hi[i] - lo[0] :] = 0
    for top in range(0, len(rows), STRIP):
        some, starts, stops = rows[top : top + STRIP], lo[top : top + STRIP], hi[top : top + STRIP]
        own, own_g, own_m = carriers(g, some), strips, strips
        if len(m):
            own_g, own_m = in_strips(g, some), in_strips(m, some)
        for left in range(starts[0] // STRIP * STRIP, stops[-1], STRIP):
            right = min(left + STRIP, stops[-1])
            first, last = np.count_nonzero(stops <= left), np.count_nonzero(starts < right)
            dot_products(own, np.arange(first, last), strips[left // STRIP], gg[first:])
            if len(m):
                dot_products(lacking, some[first:last], strips[left // STRIP], mg[first:])
                for strip, products in ((own_g[0], gm), (own_m[0], mm)):
                    dot_products(lacking, np.arange(left, right), strip, mirrored)
                    transpose(mirrored, products)
            for i in range(first, last):
                start, mu = max(starts[i], left), mean[some[i]]
                snp, column, at = uint64(start), uint64(start - left), uint64(start - lo[0])
                scale = precision[some[i]] * (1 + bias)
                for k in range(uint64(min(stops[i], right) - start)):
                    with_g, with_mean = float(dots[0, i, column + k]), -n * mu
                    if len(m):
                        with_g += mu * dots[1, i, column + k]
                        with_mean += dots[2, i, column + k] + mu * dots[3, i, column + k]
                    cov = with_g + with_mean * mean[snp + k]
                    tile[top + i, at + k] = cov * cov * scale * precision[snp + k] - bias
