"""Products of a symmetric matrix with a few columns, from its lower triangle alone.

With so few columns, a BLAS spends its time copying the matrix. Here each entry is read once, and
serves both of its places. The matrix is C-contiguous float32, and columns are `[rows, LANES]`.
"""

import numpy as np

from herit.data.arrays import Matrix
from herit.kernels import kernel
from herit.kernels.lanes import LANES, load, store, zero_rows, zeros


def lower_times(matrix: Matrix, rows: slice, columns: Matrix, mirrored: bool) -> Matrix:
    """Some rows of `L columns`, and if `mirrored`, what those rows add to `L' columns`.

    `L` is the lower triangle with half the diagonal, so that the matrix is `L + L'`. The result has
    a row for each one up to the last of `rows`.
    """
    found = np.empty((rows.stop, columns.shape[1]), np.float32)
    for first in range(0, columns.shape[1], LANES):
        some = columns[: rows.stop, first : first + LANES]
        x, total = (zero_rows(rows.stop, found) for _ in range(2))
        x[:, : some.shape[1]] = some
        _add_product(matrix, rows.start, rows.stop, x, total, mirrored)
        found[:, first : first + LANES] = total[:, : some.shape[1]]
    return found


@kernel
def _add_product(
    a: Matrix, start: int, stop: int, x: Matrix, total: Matrix, mirrored: bool
) -> None:
    """Four rows at a time, left of their square on the diagonal. The rest goes entry by entry."""
    whole = start + (stop - start) // 4 * 4
    for i in range(start, whole, 4):
        a0, a1, a2, a3, at = a[i], a[i + 1], a[i + 2], a[i + 3], LANES * i
        s0, s1, s2, s3 = zeros(x), zeros(x), zeros(x), zeros(x)
        x0, x1 = load(x, at), load(x, at + LANES)
        x2, x3 = load(x, at + 2 * LANES), load(x, at + 3 * LANES)
        for j in range(i):
            own, b0, b1, b2, b3 = load(x, LANES * j), a0[j], a1[j], a2[j], a3[j]
            s0, s1, s2, s3 = s0 + own * b0, s1 + own * b1, s2 + own * b2, s3 + own * b3
            if mirrored:
                above = load(total, LANES * j)
                store(total, LANES * j, above + x0 * b0 + x1 * b1 + x2 * b2 + x3 * b3)
        store(total, at, s0)
        store(total, at + LANES, s1)
        store(total, at + 2 * LANES, s2)
        store(total, at + 3 * LANES, s3)
    for i in range(start, stop):
        for j in range(i - (i - start) % 4 if i < whole else 0, i + 1):
            entry = a[i, j] if j < i else a[i, j] / 2
            store(total, LANES * i, load(total, LANES * i) + load(x, LANES * j) * entry)
            if mirrored:
                store(total, LANES * j, load(total, LANES * j) + load(x, LANES * i) * entry)


@kernel
def add_rows(total: Matrix, a: Matrix, weight: float, start: int, stop: int, fresh: bool) -> None:
    """Add `weight a` to some rows of the lower triangle, which count as 0 if they are `fresh`."""
    for i in range(start, stop):
        own, source = total[i], a[i]
        if fresh:
            own[: i + 1] = 0
        for j in range(i + 1):
            own[j] += weight * source[j]
