"""Dot products of allele counts, in a time that falls with the MAF.

The dot product of `g` with `g'` is the sum of `g'` over the carrier of each of `g`'s alleles. One
vector holds a person's `g'` at `STRIP` SNPs, so one addition serves them all.

`bits` is SNPs by words. A person has two bits, of which as many are set as their count. A strip is
`[blocks, 1 + people, LANES]`, and the first person of each block is all 0. Its SNP
`LANES * q + lane` is in bits `4 q` to `4 q + 3` of that lane.

Indices are unsigned where Numba's test for negative ones would slow a loop.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import int64, uint32, uint64
from numba.extending import intrinsic

from herit.data.arrays import Bytes, Index, Matrix, Words
from herit.data.packed import LOW_BITS
from herit.kernels import kernel
from herit.kernels.lanes import LANES, aligned, load, store, transpose, zeros

Carriers = tuple[Index, Index]
"""`listed, ends`. In block `b`, SNP `j` has the people `listed[ends[b, j] : ends[b, j + 1]]`."""

STRIP = 8 * LANES
WORDS_PER_BLOCK = 32  # of 32 people each, whose part of a strip stays in the second-level cache
# Four bits hold a sum of so many counts, and a byte holds so many of those sums.
GROUP, GROUPS = 7, 18
ONE = np.uint64(1)


@intrinsic
def popcount(_context: Any, _word: Any) -> Any:
    def generate(_target: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return int64(uint64), generate


@intrinsic
def lowest_bit(_typing: Any, word: Any) -> Any:
    """The place of the lowest bit that is set, or 64."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return word(word), generate


@kernel
def minor_alleles(words: Words, n: int) -> tuple[Words, Words, Index]:
    """From packed calls, the bits of the minor allele's count `g`, and of `m`, which marks missing.

    `g` takes the place of `words`, and `m` has no rows if no call is missing. With them come each
    SNP's sums of `g`, `g^2` and `m`, and 1 where the minor allele is allele 2.
    """
    sums, m = np.empty((4, len(words)), np.int64), words[:0].copy()
    for j in range(len(words)):
        own, ones, none, missing = words[j], 0, 0, 0
        for w in range(uint64(len(own))):
            low, high = own[w] & LOW_BITS, (own[w] >> ONE) & LOW_BITS
            ones += popcount(high & ~low)
            none += popcount(high & low)
            missing += popcount(low & ~high)
        both = n - ones - none - missing
        twos, flip = min(both, none), LOW_BITS * uint64(both <= none)
        sums[0, j], sums[1, j], sums[2, j] = ones + 2 * twos, ones + 4 * twos, missing
        sums[3, j] = both > none
        if missing and not len(m):
            m = np.zeros(words.shape, np.uint64)
        for w in range(uint64(len(own) if missing else 0)):
            m[j, w] = own[w] & ~(own[w] >> ONE) & LOW_BITS
        for w in range(uint64(len(own))):
            low, high = own[w] & LOW_BITS, (own[w] >> ONE) & LOW_BITS
            homozygous = (low ^ flip) & (high ^ flip)
            own[w] = (high & ~low) | homozygous | (homozygous << ONE)
        own[-1] &= ~uint64(0) >> uint64(2 * (-n % 32))
    return words, m, sums


@kernel
def people_blocks(words: int) -> tuple[int, int]:
    """The count of blocks for so many words of people, and the words in each."""
    count = -(-words // WORDS_PER_BLOCK)
    return count, -(-words // count)


@kernel
def in_strips(bits: Words, snps: Index) -> Bytes:
    """The strips of some SNPs. The last SNP fills up the last strip."""
    blocks, depth = people_blocks(bits.shape[1])
    shape = -(-len(snps) // STRIP), blocks, 1 + 32 * depth, LANES
    size = shape[0] * shape[1] * shape[2] * LANES
    strips = aligned(np.empty(size + LANES, np.uint32))[:size].reshape(shape)
    by_snp = np.zeros((STRIP, depth + -depth % (LANES // 2)), np.uint64)
    by_people = np.empty((2 * by_snp.shape[1], STRIP), np.uint32)
    for strip, block in np.ndindex(shape[:2]):
        first, people = uint64(block * depth), strips[strip, block]
        for k in range(STRIP):
            j = snps[min(strip * STRIP + k, len(snps) - 1)]
            for w in range(uint64(max(min(depth, bits.shape[1] - block * depth), 0))):
                word = bits[j, first + w]
                by_snp[k, w] = word - ((word >> ONE) & LOW_BITS)
        transpose(by_snp.view(np.uint32), by_people)
        store(people, 0, zeros(people))
        for person in range(32 * depth):
            counts, at, shift = zeros(people), STRIP * (person >> 4), uint32(2 * (person & 15))
            for q in range(8):
                counts += ((load(by_people, at + LANES * q) >> shift) & uint32(3)) << uint32(4 * q)
            store(people, LANES * (1 + person), counts)
    return strips


@kernel
def carriers(bits: Words, snps: Index) -> Carriers:
    """The person of each set bit. The first person fills up each list to whole groups."""
    (blocks, depth), size = people_blocks(bits.shape[1]), 0
    for j in snps:
        for w in range(uint64(bits.shape[1])):
            size += popcount(bits[j, w])
    ends = np.empty((blocks, len(snps) + 1), np.int64)
    listed, at = np.empty(size + ends.size * GROUP + LANES, np.uint16), 0
    for block in range(blocks):
        ends[block, 0], first = at, uint64(depth * block)
        count = uint64(max(min(depth, bits.shape[1] - depth * block), 0))
        for k in range(len(snps)):
            row, start = uint64(snps[k]), at
            for w in range(count):
                word, place, person = bits[row, first + w], uint64(at), uint64(32) * w + ONE
                at += popcount(word)
                while True:  # four at a time, even past the last bit, so that few branches differ
                    for step in range(4):
                        listed[place + uint64(step)] = person + (lowest_bit(word) >> ONE)
                        word &= word - ONE
                    place += uint64(4)
                    if not word:
                        break
            store(listed, at, zeros(listed))
            ends[block, k + 1] = at = at + (start - at) % GROUP
    return listed, ends


@kernel
def dot_products(lists: Carriers, chosen: Index, strip: Bytes, out: Matrix) -> None:
    """Write in `out[k]`, as uint32, the products of SNP `chosen[k]` of `lists` with a strip."""
    listed, ends = lists
    for k in range(len(chosen)):
        for q in range(8):
            store(out, STRIP * k + LANES * q, zeros(out))
    for block in range(len(strip)):
        people = strip[block]
        for k in range(len(chosen)):
            at, stop = uint64(ends[block, chosen[k]]), uint64(ends[block, chosen[k] + 1])
            while at < stop:
                even = odd = zeros(people)
                end = min(at + uint64(GROUP * GROUPS), stop)
                while at < end:
                    sums = zeros(people)
                    for member in range(GROUP):
                        sums += load(people, LANES * listed[at + uint64(member)])
                    even += sums & uint32(0x0F0F0F0F)
                    odd += (sums >> uint32(4)) & uint32(0x0F0F0F0F)
                    at += uint64(GROUP)
                for byte in range(4):
                    place, shift = STRIP * k + 2 * LANES * byte, uint32(8 * byte)
                    store(out, place, load(out, place) + ((even >> shift) & uint32(255)))
                    place += LANES
                    store(out, place, load(out, place) + ((odd >> shift) & uint32(255)))
