"""Compiled kernels for sums of outer products of sparse rows.

A sparse matrix is `starts`, `columns` and `values`: row `j` has the entries from `starts[j]` up
to `starts[j + 1]`, in order of column. Indices are unsigned, which spares Numba's test for
negative ones.
"""

import numpy as np
from numba import uint64

from herit.core.arrays import Index, Matrix, Vector
from herit.core.kernel import kernel


@kernel
def entries_by_column(starts: Index, columns: Index, n: int) -> tuple[Index, Index]:
    """The entries of each column, as runs of `spans`.

    Column `i` has the rows from `first[i]` up to `first[i + 1]` of `spans`. Each holds the start
    of that entry's row, and the entry's own place.
    """
    first = np.zeros(n + 1, np.int64)
    for column in columns:
        first[column + 1] += 1
    first = np.cumsum(first)
    free = first.copy()
    spans = np.empty((len(columns), 2), np.uint32)
    for j in range(len(starts) - 1):
        for entry in range(starts[j], starts[j + 1]):
            at = free[columns[entry]]
            spans[at, 0], spans[at, 1] = starts[j], entry
            free[columns[entry]] += 1
    return first, spans


@kernel
def add_sparse_products(
    first: Index, spans: Index, columns: Index, values: Vector, top: int, panel: Matrix
) -> None:
    """Add rows `top` onwards of the lower triangle of `Z'Z` to `panel`."""
    row = np.zeros(panel.shape[1], np.float32)  # small enough to stay in the first cache
    for i in range(top, top + len(panel)):
        for at in range(first[i], first[i + 1]):
            start, own = uint64(spans[at, 0]), uint64(spans[at, 1])
            value = values[own]
            for entry in range(start, own + uint64(1)):
                row[columns[entry]] += value * values[entry]
        for k in range(uint64(i + 1)):
            panel[i - top, k] += row[k]
            row[k] = 0
