"""Where calls come from: what every format's file offers, and the calls that are in memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from herit.data import packed
from herit.data.arrays import Bytes, Index, Matrix
from herit.errors import InputError
from herit.run import spans

MISSING_STEPS = 0xFFFF
CALLS_IN_CACHE = 2**20


@dataclass(frozen=True, eq=False, kw_only=True)
class GenotypeFile:
    """The calls in one file or array. Picklable, and safe to read from several threads.

    A subclass defines `packed` or `dosages`, and the other follows from it. `rows` are ascending
    or not, and `people` is `None` for everyone. Counts are of allele 1. `hard_calls` says that
    every call is known to be 0, 1, 2 or missing, so that `packed` loses nothing.

    `compressed` says that dosages are slow to decode. If `steps` is not 0, each is a whole number
    of so many steps to an allele.
    """

    n_people: int
    hard_calls: bool = True
    steps: int = 0
    owner: object = None  # keeps a scratch file from being deleted
    calls_multiallelic: ClassVar[bool] = False  # `packed` shows who is missing at such variants
    compressed: ClassVar[bool] = False

    def packed(self, rows: Index, people: Index | None) -> Bytes:
        """SNPs by bytes, coded as `herit.data.packed` says. Dosages are rounded."""
        return (packed.pack if self.hard_calls else packed.hard_calls)(self.dosages(rows, people))

    def dosages(self, rows: Index, people: Index | None) -> Matrix:
        """A new float32 array of SNPs by people, NaN where missing."""
        count = self.n_people if people is None else len(people)
        return packed.unpack(self.packed(rows, people), count)

    def in_steps(self, rows: Index, people: Index | None) -> NDArray[Any]:
        """The dosages as `to_steps` gives them."""
        return to_steps(self.dosages(rows, people), self.steps)


@dataclass(frozen=True, eq=False)
class CallsInMemory(GenotypeFile):
    """Packed hard calls, a row per SNP."""

    values: Bytes

    def packed(self, rows: Index, people: Index | None) -> Bytes:
        return packed.select_people(self.values.take(rows, 0), people)


@dataclass(frozen=True, eq=False)
class DosagesInMemory(GenotypeFile):
    """Dosages as float32, a row per SNP."""

    values: Matrix

    def dosages(self, rows: Index, people: Index | None) -> Matrix:
        return self.values.take(rows, 0) if people is None else self.values[np.ix_(rows, people)]


def dosage_matrix(dosages: Any) -> NDArray[Any]:
    """A user's array of people by SNPs, with NaN where it is masked."""
    try:
        values = np.asarray(dosages)
        if np.ma.isMaskedArray(dosages):
            values = np.ma.filled(dosages.astype(np.float32), np.nan)
        values = values if values.dtype.kind in "fiub" else values.astype(np.float32)
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.ndim != 2 or len(values) < 3 or not values.size:
        raise InputError(
            "`dosages` is not a matrix of numbers with at least 3 rows. Give a row per person and "
            "a column per SNP, with NaN where a call is missing."
        )
    return values


def copied_calls(dosages: NDArray[Any]) -> GenotypeFile:
    """A copy of an array of people by SNPs, packed if every call is whole."""
    n, m = dosages.shape
    calls, whole = np.empty((m, packed.row_bytes(n)), np.uint8), True
    for snps in spans(m, max(1, CALLS_IN_CACHE // n)):
        block = dosages[:, snps].T.astype(np.float32)
        if (outside := np.abs(block - 1) > 1).any():
            snp, person = np.argwhere(outside)[0]
            raise InputError(
                f"`dosages` has {block[snp, person]:g} at [{person}, {snps.start + snp}]. "
                "Give counts of A1 from 0 to 2, and NaN where a call is missing."
            )
        if whole := whole and not (block > np.floor(block)).any():
            calls[snps] = packed.pack(block)
    if whole:
        return CallsInMemory(calls, n_people=n)
    return DosagesInMemory(np.array(dosages.T, np.float32, order="C"), n_people=n, hard_calls=False)


def common_steps(files: Sequence[GenotypeFile]) -> int:
    """The `steps` that all the files have, or 0."""
    return files[0].steps if len({file.steps for file in files}) == 1 else 0


def to_steps(dosages: Matrix, per_allele: int) -> NDArray[Any]:
    """Float32 dosages as the nearest count of steps, in 16 bits. With 0 steps, as they are."""
    if not per_allele:
        return dosages
    steps = dosages * np.float32(per_allele)
    if np.isnan(np.rint(steps, out=steps).max(initial=0)):
        steps[np.isnan(steps)] = MISSING_STEPS
    return steps.astype(np.uint16)


def from_steps(steps: NDArray[Any], per_allele: int) -> Matrix:
    """The inverse of `to_steps`."""
    if not per_allele:
        return steps
    dosages = steps.astype(np.float32)
    dosages /= np.float32(per_allele)
    if steps.max(initial=0) == MISSING_STEPS:
        dosages[steps == MISSING_STEPS] = np.nan
    return dosages
