"""Counting each SNP's alleles, in one pass over the calls."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from herit.data import packed
from herit.data.arrays import Bytes, Index, Mask, Matrix, Vector
from herit.data.genotype_files import CALLS_IN_CACHE, to_steps
from herit.run import Run, spans

CALLS_PER_TASK, DOSAGES_IN_CACHE = 2**23, 2**18


class Countable(Protocol):
    """What counting needs of `Genotypes`."""

    @property
    def shape(self) -> tuple[int, int]: ...
    @property
    def hard_calls(self) -> bool: ...
    @property
    def steps_per_allele(self) -> int: ...
    def packed(self, snps: slice) -> Bytes: ...
    def dosages(self, snps: slice) -> Matrix: ...


@dataclass(frozen=True)
class AlleleCounts:
    """Per SNP: allele 1's frequency, the missing calls, and the variance of the others.

    `whole` marks the SNPs that have no fractional dosage. `alleles` counts those that are called.
    """

    freq: Vector
    missing: Index
    variance: Vector
    whole: Mask
    alleles: Index

    @property
    def varies(self) -> Mask:
        return self.variance > 1e-9

    @property
    def estimated_info(self) -> Vector:
        """MaCH's r2: the dosages' variance over `2f(1-f)` (Li et al. 2010). Hard calls get 1."""
        expected = np.maximum(2 * self.freq * (1 - self.freq), 1e-12)
        return np.where(self.whole, 1, self.variance / expected)


def minor_frequency(freq: Vector) -> Vector:
    """Rounded, so that a MAF on a bin's edge is the same whichever allele is counted."""
    return np.minimum(freq, 1 - freq).round(12)


def count_alleles(
    calls: Countable,
    males: Index | None,
    run: Run,
    label: str | None = None,
    decoded: NDArray[Any] | None = None,
) -> AlleleCounts:
    """Any `males` have one allele. The dosages that are read go into `decoded`, if it is given."""
    n, m = calls.shape
    counts = AlleleCounts(
        np.empty(m),
        np.empty(m, np.int32),
        np.empty(m, np.float32),
        np.ones(m, bool),
        np.empty(m, np.int32),
    )

    at_once = max(1, (CALLS_IN_CACHE if calls.hard_calls else DOSAGES_IN_CACHE) // n)

    def count(task: slice) -> None:
        for snps in spans(task, at_once):
            if calls.hard_calls:
                called, total, squares = packed.moments(calls.packed(snps), n)
            else:
                values = calls.dosages(snps)
                called, total, squares, counts.whole[snps] = _moments(values)
                if decoded is not None:
                    decoded[snps] = to_steps(values, calls.steps_per_allele)
            counts.missing[snps] = n - called
            mean = total / np.maximum(called, 1)
            counts.variance[snps] = squares / np.maximum(called, 1) - mean**2
            alleles = 2 * called
            if males is not None:
                own = calls.dosages(snps)[:, males]
                alleles = alleles - np.isfinite(own).sum(1)
                total = total - np.nansum(own, 1, np.float64) / 2
            counts.alleles[snps], counts.freq[snps] = alleles, total / np.maximum(alleles, 1)

    list(run.map(count, spans(m, max(1, CALLS_PER_TASK // n)), label))
    return counts


def _moments(dosages: Matrix) -> tuple[Vector, Vector, Vector, Mask]:
    """As `packed.moments`, and whether all of a SNP's dosages are whole."""
    exact, called = dosages.astype(np.float64), np.full(len(dosages), dosages.shape[1])
    if np.isnan(dosages.max()):
        missing = np.isnan(dosages)
        exact[missing] = 0
        called -= np.count_nonzero(missing, axis=1)
    total, squares = np.vecdot(exact, np.ones(exact.shape[1])), np.vecdot(exact, exact)
    whole = squares == np.rint(squares)  # this rules out most SNPs at no cost
    whole[whole] = (exact[whole] == np.rint(exact[whole])).all(1)
    return called, total, squares, whole
