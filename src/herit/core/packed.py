"""Hard calls at two bits each, in the coding of a PLINK 1 `.bed` file.

A row holds one SNP, four people to a byte, the first person in the lowest bits. The codes count
allele 1: 00 is two copies, 10 is one, 11 is none and 01 is missing. Unused bits at the end of a
row are 00.
"""

import numpy as np

from herit.core.arrays import Bytes, Index, Matrix, Vector, Words

MISSING = 0b01
CODE_OF_COUNT = np.array([0b11, 0b10, 0b00], np.uint8)
COUNT_OF_CODE = np.array([2, np.nan, 1, 0], np.float32)
SHIFTS = np.array([0, 2, 4, 6], np.uint8)
COUNTS_OF_BYTE = COUNT_OF_CODE[(np.arange(256)[:, None] >> SHIFTS) & 3]
LOW_BITS = np.uint64(0x5555555555555555)


def row_bytes(n_people: int) -> int:
    """The bytes that one SNP takes."""
    return (n_people + 3) // 4


def unpack(packed: Bytes, n_people: int) -> Matrix:
    """Allele counts as float32, SNPs by people, NaN where missing."""
    counts = COUNTS_OF_BYTE.take(packed, axis=0)
    return counts.reshape(len(packed), 4 * packed.shape[1])[:, :n_people]


def pack(counts: Matrix | Index) -> Bytes:
    """The inverse of `unpack`. NaN, or a negative count, is missing."""
    called = counts >= 0
    codes = CODE_OF_COUNT[np.where(called, counts, 0).astype(np.uint8)]
    codes[~called] = MISSING
    return _join(codes)


def select_people(packed: Bytes, people: Index) -> Bytes:
    """The same SNPs for some of the people, in the order given."""
    return _join((packed.take(people >> 2, axis=1) >> SHIFTS[people & 3]) & 3)


def _join(codes: Bytes) -> Bytes:
    padded = np.zeros((len(codes), 4 * row_bytes(codes.shape[1])), np.uint8)
    padded[:, : codes.shape[1]] = codes
    quads = padded.view("<u4")
    return (quads | quads >> 6 | quads >> 12 | quads >> 18).astype(np.uint8)


def as_words(packed: Bytes, multiple: int = 1) -> Words:
    """Rows as 64-bit words of 32 people, padded with code 00 to a multiple of words."""
    words = -(-packed.shape[1] // (8 * multiple)) * multiple
    padded = np.zeros((len(packed), 8 * words), np.uint8)
    padded[:, : packed.shape[1]] = packed
    return padded.view("<u8")


def moments(packed: Bytes, n_people: int) -> tuple[Vector, Vector, Vector]:
    """Per SNP: the people called, the sum of their counts, and the sum of their squares."""
    words = as_words(packed)
    low, high = words & LOW_BITS, (words >> np.uint64(1)) & LOW_BITS
    ones = np.ones(words.shape[1])
    lows, highs, none = (np.bitwise_count(bits) @ ones for bits in (low, high, low & high))
    called, one = n_people - (lows - none), highs - none
    two = called - one - none
    return called, one + 2 * two, one + 4 * two
