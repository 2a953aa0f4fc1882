"""Products of packed calls with 16 columns at a time, by table look-up.

A byte holds four calls, so their part of a product is one of 256 rows of a table, and one vector
addition does the work of four multiply-adds (Arlazarov et al. 1970). A 64-bit word of calls uses
eight tables. Both directions take this form: for `X'S`, blocks of 32 x 32 calls are transposed so
that a word holds 32 SNPs of one person.

`words` is SNPs by words, coded as `herit.data.packed` says, and `rows` picks SNPs of it. Sums are
in the precision of the columns, which the compiled functions take as `[chunks, rows, LANES]`.
Missing calls are allowed only where `missing` is true.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from herit.data import packed
from herit.data.arrays import Bytes, Index, Mask, Matrix, Vector, Words
from herit.data.packed import LOW_BITS
from herit.kernels import kernel
from herit.kernels.lanes import LANES, load, store, zero_rows, zeros
from herit.run import spans

TABLE_ROWS = 256 + 5  # the spare rows spread the eight tables over the sets of the cache
STRIP_WORDS = 8
TILE_WORDS = 128  # the sums of this many words of people stay in the second-level cache
TILE_STRIDE = TILE_WORDS + 8
PEOPLE_AT_ONCE = 128


class PeopleColumns:
    """Columns with a row per person, laid out once for any number of `sum_over_people`."""

    def __init__(self, columns: Matrix) -> None:
        self.count = columns.shape[1]
        self.chunks = in_chunks(columns, 32 * -(-len(columns) // 32))


def sum_over_people(
    words: Words, rows: Index, flipped: Mask, values: Vector, missing: bool, columns: PeopleColumns
) -> Matrix:
    """`sum_i values[code_ji] columns_i`, as SNPs by columns. `flipped` SNPs swap their alleles."""
    sums = _sum_over_people(words, rows, flipped, values, missing, columns.chunks)
    return np.hstack(list(sums))[:, : columns.count]


def sum_over_snps(
    words: Words, rows: Index, values: Matrix, missing: bool, columns: Matrix
) -> Matrix:
    """`sum_j values[j, code_ji] columns_j` in float32, with a row for each call of the words."""
    chunks = in_chunks(columns.astype(np.float32, copy=False), len(columns))
    sums = _sum_over_snps(words, words.shape[1], rows, values, missing, chunks)
    return sums[:, : columns.shape[1]]


class CodedRows:
    """`Z[j, i] = values[j, code_ji]`, for packed `calls` and float32 `values`.

    `Z'Z` by look-up takes about half the time of a matrix multiply.
    """

    def __init__(self, calls: Bytes, values: Matrix) -> None:
        self.words, self.values = packed.as_words(calls), values
        self.missing = bool(packed.has_missing(self.words).any())

    def add_products(self, first: int, total: Matrix) -> None:
        """Add to `total` the rows of `Z'Z` from `first`, as far as it has rows and columns."""
        rows, stop = np.arange(len(self.words)), total.shape[1]
        width = -(-stop // 32)
        for part in spans(len(total), PEOPLE_AT_ONCE):
            count = part.stop - part.start
            columns = np.zeros((-(-count // LANES), len(rows), LANES), np.float32)
            _decode(self.words, self.values, first + part.start, count, columns)
            sums = _sum_over_snps(self.words, width, rows, self.values, self.missing, columns)
            total[part] += sums[:stop, :count].T


def in_chunks(columns: Matrix, rows: int) -> Matrix:
    """The layout of the compiled functions, padded with 0 to so many rows."""
    parts = spans(columns.shape[1], LANES)
    chunks = np.zeros((len(parts), rows, LANES), columns.dtype)
    for chunk, part in zip(chunks, parts, strict=True):
        chunk[: len(columns), : part.stop - part.start] = columns[:, part]
    return chunks


@kernel
def _decode(words: Words, values: Matrix, first: int, count: int, columns: Matrix) -> None:
    """`count` columns of `Z` from `first`, in chunks."""
    for chunk in range(len(columns)):
        for j in range(len(words)):
            for lane in range(min(LANES, count - LANES * chunk)):
                person = first + LANES * chunk + lane
                code = (np.int64(words[j, person >> 5]) >> 2 * (person & 31)) & 3
                columns[chunk, j, lane] = values[j, code]


@intrinsic
def _swap_bits(_typing: Any, words: Any, _one: Any, _other: Any, _shift: Any, _mask: Any) -> Any:
    """Swap `mask << shift` of eight words from flat index `one` with `mask` of those at `other`."""
    eight = ir.VectorType(ir.IntType(64), 8)

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        def repeated(value: Any) -> Any:
            first = builder.insert_element(eight(None), value, ir.IntType(32)(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), 8)(None))

        data = context.make_array(words)(context, builder, arguments[0]).data
        at = [builder.bitcast(builder.gep(data, [i]), eight.as_pointer()) for i in arguments[1:3]]
        upper, lower = (builder.load(place, align=8) for place in at)
        shift, mask = map(repeated, arguments[3:])
        change = builder.and_(builder.xor(builder.lshr(upper, shift), lower), mask)
        builder.store(builder.xor(upper, builder.shl(change, shift)), at[0], align=8)
        builder.store(builder.xor(lower, change), at[1], align=8)

    return types.void(words, types.int64, types.int64, types.uint64, types.uint64), generate


@kernel
def _tables(like: Matrix) -> tuple[Matrix, Matrix, Matrix]:
    """Room for the first three arguments of `_fill_tables`."""
    return zero_rows(8 * TABLE_ROWS, like), zero_rows(128, like), zero_rows(32, like)


@kernel
def _fill_tables(tables: Matrix, per_call: Matrix, halves: Matrix, missing: bool) -> None:
    """Row `4 i + code` of `per_call` is what that code adds as call `i` of a word."""
    for b in range(8):
        for half in range(2):
            first = 16 * b + 8 * half
            for two in range(16):
                one, other = LANES * (first + two % 4), LANES * (first + 4 + two // 4)
                store(
                    halves, LANES * (16 * half + two), load(per_call, one) + load(per_call, other)
                )
        for high in range(16):
            if missing or (high % 4 != 1 and high // 4 != 1):
                upper, row = load(halves, LANES * (16 + high)), b * TABLE_ROWS + 16 * high
                for low in range(16):
                    if missing or (low % 4 != 1 and low // 4 != 1):
                        store(tables, LANES * (row + low), load(halves, LANES * low) + upper)


@kernel
def _add_looked_up(sums: Matrix, first: int, tables: Matrix, words: Words, count: int) -> None:
    """To each of `count` rows of `sums`, add the rows of `tables` that its word's bytes pick."""
    for j in range(count):
        word, at, part = np.int64(words[np.uint64(j)]), LANES * (first + j), zeros(tables)
        for b in range(8):
            part += load(tables, LANES * (b * TABLE_ROWS + ((word >> 8 * b) & 255)))
        store(sums, at, load(sums, at) + part)


@kernel
def _sum_over_people(
    words: Words, rows: Index, flipped: Mask, values: Vector, missing: bool, columns: Matrix
) -> Matrix:
    m, width, chunks = len(rows), words.shape[1], len(columns)
    sums, strip = zero_rows(chunks * m, columns), np.empty((STRIP_WORDS, m + 8), np.uint64)
    tables, per_call, halves = _tables(columns)
    for first in range(0, width, STRIP_WORDS):
        count = min(STRIP_WORDS, width - first)
        for j in range(m):
            row = np.uint64(rows[j])
            for w in range(np.uint64(count)):
                strip[w, j] = words[row, np.uint64(first) + w]
        for w in range(count):
            for j in range(m):
                word, flip = strip[w, j], LOW_BITS * np.uint64(flipped[j])
                homozygous = ~(word ^ (word >> np.uint64(1))) & flip
                strip[w, j] = word ^ homozygous ^ (homozygous << np.uint64(1))
        for chunk in range(chunks):
            for w in range(count):
                people, calls = columns[chunk, 32 * (first + w) :], strip[w]
                for i in range(32):
                    for code in range(4):
                        for lane in range(LANES):
                            per_call[4 * i + code, lane] = values[code] * people[i, lane]
                _fill_tables(tables, per_call, halves, missing)
                _add_looked_up(sums, chunk * m, tables, calls, m)
    return sums.reshape(chunks, m, LANES)


@kernel
def _transpose(tile: Words, count: int) -> None:
    """Within each of the first `count` columns, swap call `i` of row `j` with call `j` of `i`."""
    step, mask = 16, np.uint64(0xFFFFFFFF)
    while step:
        shift = np.uint64(2 * step)
        for j in range(32):
            if not j & step:
                for w in range(0, count, 8):
                    _swap_bits(tile, j * TILE_STRIDE + w, (j + step) * TILE_STRIDE + w, shift, mask)
        step //= 2
        mask ^= mask << np.uint64(2 * step)


@kernel
def _sum_over_snps(
    words: Words, width: int, rows: Index, values: Matrix, missing: bool, columns: Matrix
) -> Matrix:
    m, chunks = len(rows), len(columns)
    out = np.empty((32 * width, chunks * LANES), columns.dtype)
    sums, tile = (
        zero_rows(chunks * 32 * TILE_WORDS, columns),
        np.zeros((32, TILE_STRIDE), np.uint64),
    )
    tables, per_call, halves = _tables(columns)
    for first in range(0, width, TILE_WORDS):
        count = min(TILE_WORDS, width - first)
        sums[:] = 0
        for start in range(0, m, 32):
            height = min(32, m - start)
            tile[height:], per_call[4 * height :] = 0, 0
            for j in range(height):
                own, copy = words[rows[start + j], first:], tile[j]
                for w in range(count):
                    copy[w] = own[w]
            _transpose(tile, count)
            for chunk in range(chunks):
                snps, own_values = columns[chunk, start:], values[start:]
                for j in range(height):
                    for code in range(4):
                        value = own_values[j, code]
                        for lane in range(LANES):
                            per_call[4 * j + code, lane] = value * snps[j, lane]
                _fill_tables(tables, per_call, halves, missing)
                for i in range(32):
                    _add_looked_up(sums, (32 * chunk + i) * count, tables, tile[i], count)
        for w in range(count):
            for i in range(32):
                person = out[32 * (first + w) + i]
                for chunk in range(chunks):
                    found, part = sums[(32 * chunk + i) * count + w], person[LANES * chunk :]
                    for lane in range(LANES):
                        part[lane] = found[lane]
    return out
