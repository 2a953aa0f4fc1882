"""The centred genotypes `X` of a `Coding`, SNPs by people, with 0 where a call is missing.

A stretch of SNPs is one task, and is multiplied a block at a time.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from herit.data import packed
from herit.data.arrays import Index, Mask, Matrix, Vector, Words
from herit.data.genotypes import Genotypes
from herit.individual.coding import CodingRule, additive
from herit.individual.matrix_free.dosages import (
    MOST_BYTES_PER_CALL,
    Dosages,
    bytes_per_snp,
    in_tiles,
)
from herit.individual.matrix_free.rare import RareCalls, bytes_per_call, entries_per_person
from herit.run import Run, spans

SNPS_PER_BLOCK, FEWEST_SNPS_PER_BLOCK = 4096, 1024  # with fewer, making the tables takes over
CALLS_PER_BLOCK, DOSAGES_PER_BLOCK = 2**28, 2**24
MOST_STRETCHES = 512
SHARE_HELD = 0.6  # of the memory that is left
# If more than this share of a file's people is used, it is quicker to read them all and give the
# rest weight 0.
WORTH_SELECTING = 0.5

CALLED = np.isfinite(packed.COUNT_OF_CODE).astype(np.float32)


@dataclass(frozen=True)
class LaidOut:
    """Columns with a row per person, as float32 in the layout of the blocks, and their sums."""

    values: Any  # an array for dosages, and `PeopleColumns` for hard calls
    totals: Vector


@dataclass(frozen=True)
class HardCalls:
    """The SNPs `rows` of `words`. `freq`, `incomplete` and `rare` go with `rows`."""

    words: Words
    rows: Index
    freq: Vector
    incomplete: Mask
    coding: CodingRule = additive
    rare: RareCalls | None = None

    def select(self, rows: Index | Mask) -> "HardCalls":
        own = self.rows[rows], self.freq[rows], self.incomplete[rows]
        return HardCalls(self.words, *own, self.coding, self.rare and self.rare.select(rows))

    def _common(self, rare: RareCalls) -> "HardCalls":
        return replace(self, rare=None).select(~rare.listed)

    def scores(self, columns: LaidOut) -> Matrix:
        """`X columns`. Counting the minor allele keeps rare SNPs' sums small, and so precise."""
        from herit.kernels.lookup import sum_over_people

        def sums(some: Mask | slice, values: Vector) -> Matrix:
            rows, flipped = self.rows[some], coding.flipped[some]
            return sum_over_people(self.words, rows, flipped, values, missing, columns.values)

        if self.rare is not None:
            scores = np.empty((len(self.rows), len(columns.totals)))
            scores[self.rare.listed] = self.rare.scores(columns)
            scores[~self.rare.listed] = self._common(self.rare).scores(columns)
            return scores
        coding, missing = self.coding(self.freq), bool(self.incomplete.any())
        scores = -coding.mean[:, None] * columns.totals
        if missing:
            lacking = sums(self.incomplete, 1 - CALLED)
            scores[self.incomplete] += coding.mean[self.incomplete, None] * lacking
        for power, coefficient in enumerate(coding.coefficients, 1):
            scores += coefficient[:, None] * sums(slice(None), packed.COUNTS**power)
        return scores

    def missing(self, columns: LaidOut) -> Matrix:
        """For each SNP, the sums of `columns` over the people who lack its call."""
        from herit.kernels.lookup import sum_over_people

        unflipped = np.zeros(len(self.rows), bool)
        return sum_over_people(self.words, self.rows, unflipped, 1 - CALLED, True, columns.values)

    def combined(self, effects: Matrix, power: int = 1) -> Matrix:
        """`X' effects`, with each call of `X` to a power. A missing one stays 0."""
        from herit.kernels.lookup import sum_over_snps

        if self.rare is not None and power == 1:
            listed = self.rare.listed
            sums = np.ascontiguousarray(self._common(self.rare).combined(effects[~listed]))
            self.rare.add_combined(effects[listed], sums)
            return sums
        counts = np.tile(packed.COUNTS.astype(np.float64), (len(self.rows), 1))
        values = (self.coding(self.freq).centred(counts) ** power * CALLED).astype(np.float32)
        return sum_over_snps(self.words, self.rows, values, bool(self.incomplete.any()), effects)


Block = HardCalls | Dosages


@dataclass(frozen=True)
class Stretch:
    """The SNPs of one task. Where `held` is not `None`, blocks stay in it once they are read.

    With `excluded_samples`, rows hold people whose missing calls `genotypes` does not count.
    `rare` marks the SNPs whose carriers are listed too.
    """

    genotypes: Genotypes
    excluded_samples: bool
    held: dict[int, Block] | None
    coding: CodingRule
    rare: Mask

    def blocks(self) -> Iterator[slice]:
        return iter(spans(self.genotypes.n_snps, block_size(self.genotypes)))

    def block(self, snps: slice, rows: Index) -> Block:
        """Some ascending `rows` of one of `blocks`."""
        if self.held is None:
            return self._read(snps.start + rows)
        if snps.start not in self.held:
            self.held[snps.start] = self._read(np.arange(snps.start, snps.stop))
        return self.held[snps.start].select(rows)

    def _read(self, snps: Index) -> Block:
        genotypes = self.genotypes
        if not genotypes.hard_calls:
            return Dosages.read(genotypes, snps, self.coding)
        words = packed.as_words(genotypes.packed(snps)[:, : packed.row_bytes(genotypes.n_people)])
        incomplete = genotypes.snps["missing"].to_numpy()[snps] > 0
        if self.excluded_samples:
            incomplete = packed.has_missing(words)
        freq, rare = genotypes.freq[snps], self.rare[snps]
        lists = RareCalls.of(words, genotypes.n_people, freq, rare) if rare.any() else None
        return HardCalls(words, np.arange(len(snps)), freq, incomplete, self.coding, lists)


def block_size(genotypes: Genotypes) -> int:
    """The SNPs that are multiplied at once."""
    if not genotypes.hard_calls:
        return min(max(DOSAGES_PER_BLOCK // genotypes.n_people, 64), SNPS_PER_BLOCK)
    return min(max(CALLS_PER_BLOCK // genotypes.n_people, FEWEST_SNPS_PER_BLOCK), SNPS_PER_BLOCK)


def pass_bytes(genotypes: Genotypes, n: int, width: int, threads: int, batches: int = 1) -> float:
    """The memory of a pass with so many columns: each thread's block, and the sums that wait."""
    per_call = 1.25 if genotypes.hard_calls else 2 * MOST_BYTES_PER_CALL  # with its copies
    block = per_call * n * min(block_size(genotypes), genotypes.n_snps)
    further = (batches - 1) * width * (4 * n + 16 * threads * block_size(genotypes))
    return threads * (block + 16 * n * width) + 40 * n * width + further


def room_for_calls(run: Run, needed: float) -> float:
    """The bytes left to hold genotypes in. On a cluster none are, as workers read their own."""
    return 0 if run.on_cluster else SHARE_HELD * (run.memory_limit() - needed)


class Calls:
    """The genotypes of some `people`, in stretches. As many are held as fit in `room` bytes.

    The blocks have `rows` people, of whom ours are at `places`. `batches` has the labels of
    `herit.individual.matrix_free.batches`: for everyone as given, and for our people as kept.
    """

    def __init__(
        self,
        genotypes: Genotypes,
        room: float,
        people: Index | None = None,
        batches: Index | None = None,
        coding: CodingRule = additive,
    ) -> None:
        batches = np.zeros(genotypes.n_people, np.intp) if batches is None else batches
        ours = batches if people is None else batches[people]
        self.batches: Index = np.unique(ours, return_inverse=True)[1]
        if people is not None and not np.array_equal(people, np.arange(genotypes.n_people)):
            genotypes = genotypes.select_people(people)
        self.genotypes, kept = genotypes, genotypes.kept_people
        self.rows = genotypes.n_people
        self.places: Index = np.arange(self.rows)
        read = genotypes.portable()
        if genotypes.hard_calls and kept is not None and len(kept) > WORTH_SELECTING * kept.max():
            self.places, self.rows = kept, int(kept.max()) + 1
            read = replace(read, kept_people=None, people=pl.select(pl.repeat(None, self.rows)))
        self.snp_bytes: float = packed.row_bytes(self.rows)
        rare = np.zeros(genotypes.n_snps, bool)
        if not genotypes.hard_calls:
            self.snp_bytes = bytes_per_snp(genotypes, coding, room)
        elif coding is additive:
            rare = np.isfinite(entries := entries_per_person(genotypes))
            self.snp_bytes += self.rows * bytes_per_call(entries)
        size = max(SNPS_PER_BLOCK, -(-genotypes.n_snps // MOST_STRETCHES))
        self.spans = spans(genotypes.n_snps, size)
        fitting = [snps for snps in self.spans if self.snp_bytes * snps.stop <= room]
        self.held_bytes = self.snp_bytes * fitting[-1].stop if fitting else 0.0
        excluded_samples = kept is not None
        self.stretches = [
            Stretch(
                read.select(snps),
                excluded_samples,
                {} if snps in fitting else None,
                coding,
                rare[snps],
            )
            for snps in self.spans
        ]

    def laid_out(self, columns: Matrix) -> LaidOut:
        """Columns with a row for each of our people, as the blocks take them."""
        values = np.zeros((self.rows, columns.shape[1]), np.float32)
        values[self.places] = columns
        totals = values.sum(0, np.float64)
        if self.genotypes.hard_calls:
            from herit.kernels.lookup import PeopleColumns

            return LaidOut(PeopleColumns(values), totals)
        return LaidOut(in_tiles(values), totals)
