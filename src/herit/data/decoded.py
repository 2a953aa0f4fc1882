"""Dosages that are slow to decode, kept in memory from their first reading."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from herit.data.arrays import Bytes, Index, Matrix
from herit.data.genotype_files import GenotypeFile, common_steps, from_steps, to_steps
from herit.run import Run

MOST_BYTES, MOST_SHARE_OF_MEMORY = 2**31, 1 / 8


@dataclass(frozen=True, eq=False)
class DecodedDosages(GenotypeFile):
    """A compressed `file`, with the dosages of some rows and people kept from a first reading.

    `values` is SNPs by people, as `to_steps` gives them. `row_at` and `person_at` are the places
    in it of the file's rows and people, or -1. A pickle has the file alone.
    """

    file: GenotypeFile
    values: NDArray[Any]
    row_at: Index
    person_at: Index

    def packed(self, rows: Index, people: Index | None) -> Bytes:
        if (self.row_at[rows] < 0).any():
            return self.file.packed(rows, people)
        return super().packed(rows, people)

    def dosages(self, rows: Index, people: Index | None) -> Matrix:
        return from_steps(self.in_steps(rows, people), self.steps)

    def in_steps(self, rows: Index, people: Index | None) -> NDArray[Any]:
        at, columns = self.row_at[rows], self.person_at[slice(None) if people is None else people]
        if (at < 0).any() or (columns < 0).any():
            return to_steps(self.file.dosages(rows, people), self.steps)
        values = self.values.take(at, 0)
        if not np.array_equal(columns, np.arange(values.shape[1])):
            values = values.take(columns, 1)
        return values

    @property
    def calls_multiallelic(self) -> bool:  # type: ignore[override]
        return self.file.calls_multiallelic

    def __reduce__(self) -> tuple[Any, ...]:
        return replace, (replace(self.file, hard_calls=self.hard_calls),)


def room_for_dosages(
    files: Sequence[GenotypeFile], n_snps: int, n_people: int, run: Run
) -> NDArray[Any] | None:
    """An array for the `values` of `DecodedDosages`, if keeping them saves time and they fit."""
    hard_calls = all(file.hard_calls for file in files)
    if hard_calls or run.on_cluster or not all(file.compressed for file in files):
        return None
    kind = np.dtype(np.uint16 if common_steps(files) else np.float32)
    room = min(MOST_BYTES, MOST_SHARE_OF_MEMORY * run.memory_limit())
    fits = 0 < n_snps * n_people * kind.itemsize <= room
    return np.empty((n_snps, n_people), kind) if fits else None


def decoded_files(
    files: Sequence[GenotypeFile],
    values: NDArray[Any],
    snps: pl.DataFrame,
    listed: pl.DataFrame,
    people: Index | None,
) -> tuple[GenotypeFile, ...]:
    """The files, with `values` as the dosages of some `people` at the `snps` among all `listed`."""
    n, steps = files[0].n_people, common_steps(files)
    person_at = np.full(n, -1)
    person_at[slice(None) if people is None else people] = np.arange(values.shape[1])

    def decoded(at: int, file: GenotypeFile) -> DecodedDosages:
        own = np.flatnonzero(snps["file"].to_numpy() == at)
        row_at = np.full(int((listed["file"] == at).sum()), -1, np.int32)
        row_at[snps["row"].to_numpy()[own]] = own
        return DecodedDosages(
            file, values, row_at, person_at, n_people=n, hard_calls=file.hard_calls, steps=steps
        )

    return tuple(decoded(at, file) for at, file in enumerate(files))
