"""A genetic relationship matrix (GRM), and what is known of the SNPs behind it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from herit.core.arrays import Index, Matrix, Vector
from herit.core.executor import spans

ALL_SNPS = "*"
TILE = 256


@dataclass(frozen=True)
class Makeup:
    """The column `a_j` that a GRM was made from.

    `weight` is `sum_j a_j`, and `n_snps` counts the SNPs with `a_j > 0`. For each named set of
    SNPs, `set_weights` has that sum over its heritability SNPs (MAF of at least `h2_maf`), and
    `set_sizes` their count. `ALL_SNPS` is one of the sets. `model_snps` counts the SNPs of all
    the model's GRMs. Of another program's GRM, only the count of SNPs is known.
    """

    weight: float
    n_snps: int
    column: str | None = None
    model: str | None = None
    alpha: float | None = None
    model_snps: int | None = None
    h2_maf: float = 0.0
    set_weights: Mapping[str, float] = field(default_factory=dict)
    set_sizes: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Grm:
    """`values` is symmetric float32, in the order of `people` (`fid` and `iid`).

    `divisor` is `sum_j a_j` over the SNPs called in both of a pair, which for an unweighted model
    is their count: one number where no call is missing, else the lower triangle by rows. It is
    `None` where it is not known or not needed.
    """

    name: str
    values: Matrix
    people: pl.DataFrame
    divisor: float | Vector | None = None
    makeup: Makeup | None = None

    @property
    def n_people(self) -> int:
        return len(self.values)

    def select(self, people: Index) -> "Grm":
        """Some of the people, in the order given."""
        if np.array_equal(people, np.arange(self.n_people)):
            return self
        values, divisor = submatrix(self.values, people), self.divisor
        if isinstance(divisor, np.ndarray):
            divisor = lower_triangle(submatrix(symmetric(divisor, self.n_people), people))
        return replace(self, values=values, people=self.people[people], divisor=divisor)


def submatrix(values: Matrix, people: Index) -> Matrix:
    """Some rows and the same columns. It is `values` itself where they are all, in order."""
    if np.array_equal(people, np.arange(len(values))):
        return values
    chosen = np.empty((len(people), len(people)), values.dtype)
    for rows in spans(len(people), TILE):
        values[people[rows]].take(people, axis=1, out=chosen[rows], mode="clip")
    return chosen


def triangle_size(n: int) -> int:
    """The entries of a lower triangle of `n` rows, with its diagonal."""
    return n * (n + 1) // 2


def lower_triangle(values: Matrix) -> Vector:
    """The lower triangle by rows, as GCTA's files hold it."""
    return np.concatenate([row[: i + 1] for i, row in enumerate(values)])


def symmetric(triangle: Vector, n: int) -> Matrix:
    """The float32 matrix of a lower triangle."""
    values = np.zeros((n, n), np.float32)
    for i, row in enumerate(values):
        row[: i + 1] = triangle[triangle_size(i) : triangle_size(i + 1)]
    return mirror(values)


def mirror(values: Matrix) -> Matrix:
    """Copy the lower triangle onto the upper, in place, in tiles that stay in cache."""
    tiles = spans(len(values), TILE)
    for at, rows in enumerate(tiles):
        for columns in tiles[:at]:
            values[columns, rows] = values[rows, columns].T
        corner = values[rows, rows]
        corner[:] = np.tril(corner) + np.tril(corner, -1).T
    return values
