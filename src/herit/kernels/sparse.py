"""Kernels for sparse data: a GRM's rare SNPs, and the association scan's missing calls.

Indices are unsigned, which spares Numba's test for negative ones.
"""

import numpy as np

from herit.data.arrays import Bytes, Index, Matrix, Vector
from herit.data.packed import LOW_BITS
from herit.kernels import kernel
from herit.kernels.carriers import lowest_bit
from herit.kernels.lanes import LANES, aligned, load, store, zeros
from herit.kernels.prefetch import prefetch

HALF, COLUMNS = 4 * LANES, 8 * LANES


@kernel
def coded_entries(calls: Bytes, values: Matrix, n: int) -> tuple[Index, Index, Vector]:
    """The entries that are not 0, of the rows `values[j, code_ji]` of `n` people's packed calls.

    The result is each row's count of them, and their columns and values.
    """
    words, marks = np.zeros((n + 31) // 32, np.uint64), np.empty((n + 31) // 32, np.uint64)
    counts, total = np.zeros(len(calls), np.int64), 0
    columns, found = np.empty(n, np.uint32), np.empty(n, np.float32)
    copy, one = words.view(np.uint8), np.uint64(1)
    for j in range(len(calls)):
        if total + n > len(columns):
            columns, found = np.concatenate((columns, columns)), np.concatenate((found, found))
        for at in range(calls.shape[1]):
            copy[at] = calls[j, at]
        marks[:] = 0
        for code in range(4):
            if values[j, code] != 0:
                for w in range(len(words)):
                    differ = words[w] ^ LOW_BITS * np.uint64(code)
                    marks[w] |= ~(differ | differ >> one) & LOW_BITS
        marks[-1] &= LOW_BITS >> np.uint64(2 * (-n % 32))
        before = total
        for w in range(len(words)):
            left = marks[w]
            while left:
                bit = lowest_bit(left)
                columns[total] = 32 * w + np.int64(bit >> one)
                found[total] = values[j, words[w] >> bit & np.uint64(3)]
                left, total = left & left - one, total + 1
        counts[j] = total - before
    return counts, columns[:total].copy(), found[:total].copy()


@kernel
def by_person(counts: Index, columns: Index, n: int) -> tuple[Index, Index, Index]:
    """Regroup entries that are in order of row, of which row `j` has `counts[j]`.

    Person `i` has those from `starts[i]` to `starts[i + 1]`. The result is `starts`, and each
    one's row and former place.
    """
    starts, entry = np.zeros(n + 2, np.int64), 0
    rows, places = np.empty(len(columns), np.uint32), np.empty(len(columns), np.uint32)
    for i in columns:
        starts[i + 2] += 1
    starts = np.cumsum(starts)
    for j in range(len(counts)):
        for i in columns[entry : entry + counts[j]]:
            rows[starts[i + 1]], places[starts[i + 1]] = j, entry
            starts[i + 1] += 1
            entry += 1
    return starts[:-1], rows, places


@kernel
def add_sparse_products(
    row_starts: Index,
    columns: Index,
    values: Vector,
    starts: Index,
    rows: Index,
    places: Index,
    first: int,
    panel: Matrix,
) -> None:
    """Add to `panel` the rows of `Z'Z` from `first`, up to the diagonal.

    Row `j` of `Z` has the entries from `row_starts[j]`. The next three come from `by_person`.
    """
    sums = np.zeros(panel.shape[1], np.float32)
    for i in range(first, first + len(panel)):
        for own in range(starts[i], starts[i + 1]):
            soon = min(own + 4, len(rows) - 1)
            for entry in range(row_starts[rows[soon]], places[soon] + LANES, LANES):
                prefetch(columns, entry)
                prefetch(values, entry)
            value = values[places[own]]
            for entry in range(np.uint64(row_starts[rows[own]]), np.uint64(places[own] + 1)):
                sums[columns[entry]] += value * values[entry]
        total = panel[i - first]
        for k in range(i + 1):
            total[k] += sums[k]
            sums[k] = 0


@kernel
def add_rows_of_missing(
    calls: Bytes, values: Index, first: int, starts: Index, rows: Index, total: Matrix
) -> None:
    """To each person's row of `total`, add `values[j, code_jk]` of each row `j` that they lack.

    The columns `k` are the `COLUMNS` people from `first`, a multiple of 4. `values` are below
    2^15 in size. Reading them takes the time, so two share a word, each with 2^15 added.
    """
    words = aligned(np.empty(len(calls) * HALF + LANES, np.int32))
    decoded, sums = np.zeros(COLUMNS, np.int32), np.empty(COLUMNS, np.int32)
    for j in range(len(calls)):
        some, own, out = calls[j, first // 4 : (first + COLUMNS) // 4], values[j], words[HALF * j :]
        for at in range(len(some)):
            for slot in range(4):
                decoded[4 * at + slot] = own[some[at] >> 2 * slot & 3] + 2**15
        for k in range(HALF):
            out[k] = (decoded[HALF + k] << 16) + decoded[k]
    for i in range(len(total)):
        a = b = c = d = upper_a = upper_b = upper_c = upper_d = zeros(words)
        for j in rows[starts[i] : starts[i + 1]]:
            one, two = load(words, HALF * j), load(words, HALF * j + LANES)
            three, four = load(words, HALF * j + 2 * LANES), load(words, HALF * j + 3 * LANES)
            a, b, c, d = a + one, b + two, c + three, d + four
            upper_a, upper_b = upper_a + (one >> 16), upper_b + (two >> 16)
            upper_c, upper_d = upper_c + (three >> 16), upper_d + (four >> 16)
        for at, lanes in enumerate((a, b, c, d, upper_a, upper_b, upper_c, upper_d)):
            store(sums, LANES * at, lanes)
        bias = 2**15 * (starts[i + 1] - starts[i])
        for k in range(HALF):  # the sums of whole words wrap around, and the difference undoes that
            total[i, k] += np.float32(np.int32(sums[k] - (sums[HALF + k] << 16) - bias))
            total[i, HALF + k] += np.float32(np.int32(sums[HALF + k] - bias))


@kernel
def leave_out_missing(
    starts: Index,
    absent: Index,
    members: Vector,
    columns: Matrix,
    xq: Matrix,
    collinear: float,
    sxx: Vector,
    sxy: Matrix,
    syy: Matrix,
    n: Index,
    rank: Index,
) -> None:
    """Turn sums over all `members` of a sample into sums over those who are called.

    SNP `j` lacks the people `absent[starts[j] : starts[j + 1]]`. `columns` is `[Q, y]`, and `xq`
    is `x'Q` with 0 for a missing call.

    Over the people called, `Q` is no longer orthonormal, nor `y` orthogonal to it. So the rows of
    the others leave the cross products, and Gaussian elimination projects `Q` out again.
    """
    c, t = xq.shape[1], sxy.shape[1]
    cross = np.empty((c, c + t + 1))  # Q' [Q, y, x]
    for j in range(len(xq)):
        cross[:] = 0
        for a in range(c):
            cross[a, a], cross[a, c + t] = 1, xq[j, a]
        everyone = n[j]
        for i in absent[starts[j] : starts[j + 1]]:
            if members[i]:
                n[j] -= 1
                row = columns[i]
                for a in range(c):
                    weight = row[a]
                    for b in range(c + t):
                        cross[a, b] -= weight * row[b]
                for k in range(t):
                    syy[j, k] -= row[c + k] ** 2
        if n[j] == everyone:
            continue
        for a in range(c):
            sxx[j] += xq[j, a] ** 2
            pivot, x = cross[a, a], cross[a, c + t]
            if pivot <= collinear:  # say, a category whose members all lack the call
                rank[j] -= 1
                continue
            sxx[j] -= x * x / pivot
            for k in range(t):
                sxy[j, k] -= x * cross[a, c + k] / pivot
                syy[j, k] -= cross[a, c + k] ** 2 / pivot
            for later in range(a + 1, c):
                factor = cross[a, later] / pivot
                for b in range(c + t + 1):
                    cross[later, b] -= factor * cross[a, b]
