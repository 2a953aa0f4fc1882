"""Compiled kernels for symmetric matrices whose entries lie near the diagonal.

A skyline holds the lower triangle by rows: row `i` has the columns from `first[i]` to `i`, at
`values[start[i]:start[i + 1]]`. `first` never falls. A Cholesky factor has the same shape, so
its cost follows the local density of SNPs, where a banded solver's would follow the densest spot.
"""

import numpy as np
from numba import uint64

from herit.core.arrays import Index, Matrix, Vector
from herit.core.kernel import kernel


@kernel
def add_block(values: Vector, start: Index, first: Index, block: Matrix, origin: int) -> None:
    """Add a dense symmetric block whose first row and column is `origin`."""
    for k in range(len(block)):
        i = origin + k
        low = max(first[i], origin)
        target, source = values[start[i] + low - first[i] : start[i + 1]], block[k, low - origin :]
        for at in range(uint64(len(target))):
            target[at] += source[at]


@kernel
def multiply(values: Vector, start: Index, first: Index, x: Vector, product: Vector) -> None:
    """`product` is the whole symmetric matrix times `x`."""
    product[:] = 0
    for i in range(len(x)):
        row, before, own = values[start[i] : start[i + 1]], product[first[i] : i], x[i]
        product[i] = _dot(row, x[first[i] :], len(row))
        if own != 0:
            for at in range(uint64(len(before))):
                before[at] += own * row[at]


@kernel
def descend(values: Vector, start: Index, first: Index, b: Vector, sweeps: int, x: Vector) -> None:
    """Lower `x'Gx / 2 - b'x` over `x >= 0`, one coordinate at a time, from `x = 0`."""
    later = np.zeros(len(x))  # what the coordinates after each one add to its gradient
    for _ in range(sweeps):
        for i in range(len(x)):
            row, before = values[start[i] : start[i + 1]], later[first[i] : i]
            wanted = (b[i] - later[i] - _dot(row, x[first[i] :], len(before))) / row[-1]
            x[i] = own = max(wanted, 0.0)
            later[i] = 0
            if own != 0:
                for at in range(uint64(len(before))):
                    before[at] += own * row[at]


@kernel
def solve_among(
    values: Vector, start: Index, first: Index, chosen: Index, near: Index, ridge: float, x: Vector
) -> None:
    """Solve the system of the `chosen` rows and columns in place: `x` comes as its right side.

    `near[r]` is the first of `chosen` that row `chosen[r]` reaches. `ridge` adds to the diagonal.
    The Cholesky factor is found four rows at a time, which share each earlier row that is loaded.
    """
    count = len(chosen)
    at = np.zeros((count + 3) // 4 * 4 + 1, np.int64)
    for r in range(len(at) - 1):
        at[r + 1] = at[r] + (r | 3) + 1 - near[r & ~3]
    factor, inverse = np.zeros(at[-1]), np.empty(count)
    for top in range(0, count, 4):
        low, stop = near[top], min(top + 4, count)
        rows = factor[at[top] : at[top + 4]].reshape(4, -1)
        for r in range(top, stop):
            for c in range(near[r], r + 1):
                rows[r - top, c - low] = values[start[chosen[r]] - first[chosen[r]] + chosen[c]]
        for c in range(low, stop):
            other, size = factor[at[c] + low - near[c & ~3] :], c - low
            s0 = s1 = s2 = s3 = 0.0
            for k in range(uint64(size)):
                s0 += rows[0, k] * other[k]
                s1 += rows[1, k] * other[k]
                s2 += rows[2, k] * other[k]
                s3 += rows[3, k] * other[k]
            if c >= top:
                pivot = other[size] + ridge - (s0, s1, s2, s3)[c - top]
                inverse[c] = 1 / np.sqrt(max(pivot, ridge))
                x[c] = (x[c] - _dot(other, x[low:], size)) * inverse[c]
            for r, total in enumerate((s0, s1, s2, s3)):
                rows[r, size] = (rows[r, size] - total) * inverse[c] if top + r > c else 0.0
    for r in range(count - 1, -1, -1):
        x[r] *= inverse[r]
        row, before, own = factor[at[r] :], x[near[r & ~3] : r], x[r]
        for c in range(uint64(len(before))):
            before[c] -= own * row[c]


@kernel
def _dot(x: Vector, y: Vector, count: int) -> float:
    total = 0.0
    for at in range(uint64(count)):
        total += x[at] * y[at]
    return total
