"""Products of rare SNPs with 16 columns at a time, in one vector addition for each minor allele.

`lists` come from `herit.kernels.carriers`, and `chosen` picks SNPs of them. The columns are
float32, as `[chunks, rows, LANES]`. People are padded to whole words.
"""

import numpy as np
from numba import uint64

from herit.data.arrays import Index, Matrix, Vector
from herit.kernels import kernel
from herit.kernels.carriers import GROUP, Carriers, people_blocks
from herit.kernels.lanes import LANES, load, store, zero_rows, zeros


@kernel
def sum_over_carriers(lists: Carriers, chosen: Index, columns: Matrix) -> Matrix:
    """Each SNP's sum of its carriers' rows of `columns`."""
    (listed, ends), n = lists, columns.shape[1]
    blocks, depth = people_blocks(n // 32)
    people, sums = (
        zero_rows(1 + 32 * depth, columns),
        zero_rows(len(chosen) * len(columns), columns),
    )
    for block, chunk in np.ndindex(blocks, len(columns)):
        first = 32 * depth * block
        for i in range(min(32 * depth, n - first)):
            store(people, LANES * (1 + i), load(columns, LANES * (chunk * n + first + i)))
        for k in range(len(chosen)):
            place = LANES * (k * len(columns) + chunk)
            at, stop = uint64(ends[block, chosen[k]]), uint64(ends[block, chosen[k] + 1])
            total = load(sums, place)
            while at < stop:
                part = zeros(people)
                for member in range(GROUP):
                    part += load(people, LANES * listed[at + uint64(member)])
                total += part
                at += uint64(GROUP)
            store(sums, place, total)
    return sums.reshape(len(chosen), len(columns) * LANES)


@kernel
def add_to_carriers(
    lists: Carriers, chosen: Index, columns: Matrix, constant: Vector, sums: Matrix
) -> None:
    """Add each SNP's row of `columns` to its carriers' rows of `sums`, and `constant` to all."""
    (listed, ends), (n, width) = lists, sums.shape
    blocks, depth = people_blocks(n // 32)
    people = zero_rows(1 + 32 * depth, columns)
    for block, chunk in np.ndindex(blocks, len(columns)):
        for k in range(len(chosen)):
            at, stop = uint64(ends[block, chosen[k]]), uint64(ends[block, chosen[k] + 1])
            values = load(columns, LANES * (chunk * columns.shape[1] + k))
            while at < stop:
                for member in range(GROUP):
                    place = LANES * listed[at + uint64(member)]
                    store(people, place, load(people, place) + values)
                at += uint64(GROUP)
        first, left = uint64(32 * depth * block), uint64(LANES * chunk)
        for i in range(uint64(max(min(32 * depth, n - 32 * depth * block), 0))):
            for lane in range(uint64(min(LANES, width - LANES * chunk))):
                sums[first + i, left + lane] += people[i + uint64(1), lane] + constant[left + lane]
            store(people, LANES * (1 + np.intp(i)), zeros(people))
