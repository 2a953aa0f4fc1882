"""The additive `X` of rare SNPs, from lists of who has a minor allele and who lacks the call.

With `g` the count and `m` the mark of a missing call, `X = g + mean m - mean`.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from herit.data.arrays import Index, Mask, Matrix, Vector, Words
from herit.data.genotypes import Genotypes
from herit.individual.coding import additive

if TYPE_CHECKING:
    from herit.kernels.carriers import Carriers

MOST_LISTED = 0.25  # a SNP's entries for each person. With more, a look-up is faster
BYTES_PER_ENTRY, SPARE_BYTES_PER_PERSON = 2, 0.04


def entries_per_person(genotypes: Genotypes) -> Vector:
    """The length of each SNP's lists, or NaN if it is too common for them."""
    entries = 2 * genotypes.maf + genotypes.snps["missing"].to_numpy() / genotypes.n_people
    return np.where(entries < MOST_LISTED, entries, np.nan)


def bytes_per_call(entries: Vector) -> float:
    """What the lists take, on average over all SNPs."""
    each = BYTES_PER_ENTRY * entries + SPARE_BYTES_PER_PERSON
    return float(np.nansum(each) / len(each))


@dataclass(frozen=True)
class RareCalls:
    """Each SNP of a block has the number of its lists in `slots`, or -1. `mean` goes with those."""

    alleles: "Carriers"
    missing: "Carriers | None"
    slots: Index
    mean: Vector

    @classmethod
    def of(cls, words: Words, n: int, freq: Vector, rare: Mask) -> "RareCalls":
        from herit.kernels.carriers import carriers, minor_alleles

        rows, coding, slots = np.flatnonzero(rare), additive(freq), np.full(len(freq), -1)
        g, m, (*_, flipped) = minor_alleles(words[rows], n)
        # Excluded samples are in `words` too, and among them the other allele may be the rare one.
        usable = np.flatnonzero(flipped == coding.flipped[rows])
        slots[rows[usable]] = np.arange(len(usable))
        return cls(carriers(g, usable), carriers(m, usable) if len(m) else None, slots, coding.mean)

    @property
    def listed(self) -> Mask:
        return self.slots >= 0

    def select(self, rows: Index | Mask) -> "RareCalls":
        return replace(self, slots=self.slots[rows], mean=self.mean[rows])

    def scores(self, columns: Any) -> Matrix:
        """`X columns`, for the `listed` SNPs."""
        from herit.kernels.rare import sum_over_carriers

        def sums(lists: "Carriers") -> Matrix:
            return sum_over_carriers(lists, own.slots, columns.values.chunks)[:, : len(totals)]

        own, totals = self.select(self.listed), columns.totals
        called = totals if self.missing is None else totals - sums(self.missing)
        return sums(self.alleles) - own.mean[:, None] * called

    def add_combined(self, effects: Matrix, sums: Matrix) -> None:
        """Add `X' effects` to `sums`, for the `listed` SNPs."""
        from herit.kernels.lookup import in_chunks
        from herit.kernels.rare import add_to_carriers

        def add(lists: "Carriers", values: Matrix, constant: Vector) -> None:
            chunks = in_chunks(values.astype(np.float32), len(values))
            add_to_carriers(lists, own.slots, chunks, constant.astype(np.float32), sums)

        own = self.select(self.listed)
        add(self.alleles, effects, -own.mean @ effects)
        if self.missing is not None:
            add(self.missing, own.mean[:, None] * effects, np.zeros(effects.shape[1]))
