"""A genetic relationship matrix (GRM), and what is known of the SNPs behind it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view

from herit.data.arrays import Index, Matrix, Vector
from herit.data.people import rows_of
from herit.run import Run, spans

ALL_SNPS = "*"
TILE = 256

Kind = Literal["additive", "x", "dominance", "interaction", "pedigree"]
"""`additive` is of the autosomes, and `x` is additive on the X chromosome."""


@dataclass(frozen=True)
class SnpSums:
    """Sums over the SNPs of the column `a_j` that a GRM was made from.

    `weight` is `sum_j a_j`, and `n_snps` counts the SNPs with `a_j > 0`. For each named set of
    SNPs, `set_weights` has that sum over its heritability SNPs (MAF of at least `h2_maf`), and
    `set_sizes` their count. `ALL_SNPS` is one of the sets. `model_snps` counts the SNPs of all
    the model's GRMs. `chromosomes` are theirs, where known. Of another program's GRM, only the
    weight and the count of SNPs are known.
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
    chromosomes: list[int | str] = field(default_factory=list)
    squares: float | None = None

    @property
    def spread(self) -> float:
        """`sd(a) M` over the heritability SNPs. `squares` is their `sum_j a_j^2`, from format 3."""
        indicator = self.alpha == -1 and self.weight == self.n_snps
        if not self.set_sizes or (self.squares is None and not indicator):
            return np.nan
        total, count = self.set_weights[ALL_SNPS], self.set_sizes[ALL_SNPS]
        return max(count * (self.squares or total) - total**2, 0) ** 0.5


@dataclass(frozen=True)
class Term:
    """One random effect of a fit, whose covariance is a GRM. `sums` is `None` where not known.

    A pedigree term adds to h2 and stands for no SNPs, so that it has no share.
    """

    name: str
    kind: Kind = field(default="additive", kw_only=True)
    sums: SnpSums | None = field(default=None, kw_only=True)

    @property
    def in_h2(self) -> bool:
        """Whether it is additive, on any chromosome or by pedigree."""
        return self.kind not in ("dominance", "interaction")


class StoredGrm(Term):
    """A term whose GRM is finished, in memory or in files."""

    people: pl.DataFrame

    @property
    def source(self) -> str:
        """What a message calls it."""
        return self.name

    def read(self, people: pl.DataFrame, run: Run, divisor: bool = False) -> "Grm":
        """The matrix of some of its people and, on request, its divisors."""
        raise NotImplementedError


@dataclass(frozen=True)
class Grm(StoredGrm):
    """`values` is symmetric float32, in the order of `people` (`fid` and `iid`).

    `divisor` is `sum_j a_j` over the SNPs called in both of a pair, which for an unweighted model
    is their count: one number where no call is missing, else the lower triangle by rows. It is
    `None` where it is not known or not needed.
    """

    name: str
    values: Matrix
    people: pl.DataFrame
    divisor: float | Vector | None = None

    @property
    def n_people(self) -> int:
        return len(self.values)

    def read(self, people: pl.DataFrame, run: Run, divisor: bool = False) -> "Grm":
        whole = self if divisor else replace(self, divisor=None)
        if people.equals(self.people):
            return whole
        return whole.select(rows_of(people, self.people).to_numpy())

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


def times_by_rows(values: Matrix, columns: Matrix, run: Run, size: int = TILE) -> Matrix:
    """`values @ columns` as float64. Taking `size` rows at a time spares a whole converted copy."""
    parts = run.map(lambda rows: values[rows] @ columns, spans(len(values), size))
    return np.vstack(list(parts), dtype=np.float64)


def triangle_size(n: int) -> int:
    """The entries of a lower triangle of `n` rows, with its diagonal."""
    return n * (n + 1) // 2


def lower_triangle(values: Matrix, first: int = 0) -> Vector:
    """The lower triangle by rows, as GCTA's files hold it. `values` starts at row `first`."""
    return np.concatenate([row[: i + 1] for i, row in enumerate(values, first)])


def symmetric(triangle: Vector, n: int) -> Matrix:
    """The float32 matrix of a lower triangle."""
    values = np.empty((n, n), np.float32)
    for rows in spans(n, TILE):
        fill_rows(values, rows, triangle[triangle_size(rows.start) : triangle_size(rows.stop)])
    return values


def padded_rows(rows: slice, triangle: Vector) -> Matrix:
    """Some rows of a lower triangle, each run on to the length of the last with unused values."""
    lengths = np.arange(rows.start, rows.stop) + 1
    return sliding_window_view(triangle, rows.stop)[np.cumsum(lengths) - lengths]


def fill_rows(values: Matrix, rows: slice, triangle: Vector) -> None:
    """Fill some rows of a symmetric matrix, and those columns, from their part of the triangle."""
    values[rows, : rows.stop] = padded_rows(rows, triangle)
    mirror(values, rows)


def mirror(values: Matrix, rows: slice) -> None:
    """Copy some rows of the lower triangle onto the upper, in tiles that stay in cache."""
    for columns in spans(rows.start, TILE):
        values[columns, rows] = values[rows, columns].T
    corner = values[rows, rows]
    corner[:] = np.tril(corner) + np.tril(corner, -1).T
