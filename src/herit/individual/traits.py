"""Traits and covariates, aligned to the people of some genotypes or GRMs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from herit.core.arrays import Index, Matrix, Vector
from herit.core.errors import InputError, counted, examples
from herit.formats.phenotypes import PeopleTable, open_people_table
from herit.individual.settings import PhenotypeInput

INTERCEPT = "intercept"
# The part of a column's SD that must be its own. Files round to about six digits, so that a sum of
# other columns is not exactly one.
COLLINEAR = 1e-5
FEWEST_DEGREES_OF_FREEDOM = 3


@dataclass(frozen=True)
class Trait:
    """A value per person, NaN where missing. A binary trait is 1 for cases and 0 for controls."""

    name: str
    values: Vector
    binary: bool = False
    prevalence: float | None = None


@dataclass(frozen=True)
class Sample:
    """The traits that the same people have, with no gaps.

    `people` counts rows of the `Phenotypes`, and `positions` its traits. `y` is people by traits.
    `covariates` is people by columns of full rank, the intercept first. `basis` has orthonormal
    columns that span the same space.
    """

    people: Index
    positions: tuple[int, ...]
    traits: tuple[Trait, ...]
    y: Matrix
    covariates: Matrix
    covariate_names: tuple[str, ...]
    basis: Matrix
    notes: tuple[str, ...] = ()

    @property
    def degrees_of_freedom(self) -> int:
        return len(self.people) - self.basis.shape[1]

    @cached_property
    def scales(self) -> Vector:
        """Each trait's SD beside the covariates. No square is taken that could overflow."""
        sizes = np.abs(self.residuals).max(0)
        return sizes * np.linalg.norm(self.residuals / sizes, axis=0) / self.degrees_of_freedom**0.5

    @cached_property
    def standardised(self) -> Matrix:
        """The residuals, with variance 1."""
        return self.residuals / self.scales

    @cached_property
    def residuals(self) -> Matrix:
        """`y` with the covariates projected out."""
        centred = self.y - self.y.mean(0)
        return centred - self.basis @ (self.basis.T @ centred)


@dataclass(frozen=True)
class Phenotypes:
    """Traits, and covariates as people by columns without the intercept. NaN is missing."""

    traits: tuple[Trait, ...]
    covariates: Matrix
    covariate_names: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, y: Matrix, covariates: Matrix | None = None) -> "Phenotypes":
        """From arrays with a row per person. Columns are named by their number."""
        columns = np.asarray(y, np.float64).reshape(len(y), -1).T
        traits = tuple(Trait(f"trait{at + 1}", values) for at, values in enumerate(columns))
        x = np.empty((len(y), 0)) if covariates is None else covariates.reshape(len(y), -1)
        return cls(traits, x, tuple(f"covariate{at + 1}" for at in range(x.shape[1])))

    @property
    def usable(self) -> Index:
        """The people with every covariate and at least one trait."""
        any_trait = np.any([~np.isnan(trait.values) for trait in self.traits], axis=0)
        return np.flatnonzero(any_trait & ~np.isnan(self.covariates).any(1))

    def select(self, people: Index) -> "Phenotypes":
        """Some of the people, in the order given."""
        traits = tuple(replace(trait, values=trait.values[people]) for trait in self.traits)
        return replace(self, traits=traits, covariates=self.covariates[people])

    def samples(self) -> list[Sample]:
        """The traits, grouped by who has them and every covariate."""
        complete = ~np.isnan(self.covariates).any(1)
        groups: dict[bytes, list[int]] = {}
        for at, trait in enumerate(self.traits):
            groups.setdefault((complete & ~np.isnan(trait.values)).tobytes(), []).append(at)
        return [
            self._sample(np.flatnonzero(np.frombuffer(mask, bool)), positions)
            for mask, positions in groups.items()
        ]

    def _sample(self, people: Index, positions: Sequence[int]) -> Sample:
        traits = tuple(self.traits[at] for at in positions)
        names = (INTERCEPT, *self.covariate_names)
        x = np.column_stack([np.ones(len(people)), self.covariates[people]])
        kept, basis, dropped = _independent(x, names) if len(people) else ([], x, [])
        if len(people) < len(kept) + FEWEST_DEGREES_OF_FREEDOM:
            raise InputError(
                f"{traits[0].name}: {counted(len(people), 'person has', 'people have')} the trait "
                f"and every covariate, too few for {counted(len(names), 'fixed effect')}. Check "
                "the missing values, and that no --covar column has a level per person."
            )
        who = "" if len(traits) == len(self.traits) else f"{examples(t.name for t in traits)}: "
        y = np.column_stack([trait.values[people] for trait in traits])
        kept_names = tuple(names[at] for at in kept)
        notes = tuple(who + note for note in dropped)
        sample = Sample(people, tuple(positions), traits, y, x[:, kept], kept_names, basis, notes)
        for trait, values, rest in zip(traits, y.T, sample.residuals.T, strict=True):
            if np.ptp(values) == 0 or np.ptp(rest) < COLLINEAR * np.ptp(values):
                cause = "the covariates explain all of it" if np.ptp(values) else "it is constant"
                raise InputError(
                    f"{trait.name}: {cause} among the {len(people):,} people used. Choose other "
                    "traits with --mpheno or --pheno-name, or check the covariates."
                )
        return sample


def _independent(x: Matrix, names: Sequence[str]) -> tuple[list[int], Matrix, list[str]]:
    """The columns that add to those before them, a basis of these, and notes on the rest."""
    kept, notes = [0], []
    basis = np.empty((x.shape[1], len(x)))
    basis[0] = len(x) ** -0.5
    for at in range(1, x.shape[1]):
        column = x[:, at] - x[:, at].mean()
        if np.ptp(column) == 0:
            notes.append(f"The covariate {names[at]} is dropped: it is constant")
            continue
        column /= np.ptp(column)
        column /= np.linalg.norm(column)
        for _ in range(2):  # the second pass removes the rounding of the first
            column -= (basis[: len(kept)] @ column) @ basis[: len(kept)]
        if (own := np.linalg.norm(column)) < COLLINEAR:
            notes.append(f"The covariate {names[at]} is dropped: it is collinear with earlier ones")
            continue
        basis[len(kept)] = column / own
        kept.append(at)
    return kept, basis[: len(kept)].T, notes


def read_phenotypes(settings: PhenotypeInput, people: pl.DataFrame) -> Phenotypes:
    """The traits and covariates that the settings name, in the order of `people`."""
    if settings.pheno is None:
        raise InputError("Give the traits with --pheno: a table of FID, IID and a column for each.")
    traits, notes = _read_traits(settings, open_people_table(settings.pheno, people))
    columns: dict[str, Vector] = {}
    files = [(path, "qcovar") for path in settings.qcovar] + [(p, "covar") for p in settings.covar]
    for path, kind in files:
        table = open_people_table(path, people, numeric=kind == "qcovar")
        notes.append(table.note)
        for name, values in _read_covariates(table, kind, notes):
            columns[_unused(name, [INTERCEPT, *columns])] = values
    covariates = np.column_stack([np.empty((people.height, 0)), *columns.values()])
    complete = ~np.isnan(covariates).any(1)
    for trait in traits:
        has = ~np.isnan(trait.values)
        reasons = {"no value": (~has).sum(), "a missing covariate": (has & ~complete).sum()}
        if dropped := ", ".join(f"{n:,} with {reason}" for reason, n in reasons.items() if n):
            used = counted((has & complete).sum(), "person", "people")
            notes.append(f"{trait.name}: {used} left, after dropping {dropped}")
    return Phenotypes(tuple(traits), covariates, tuple(columns), tuple(notes))


def _read_traits(settings: PhenotypeInput, table: PeopleTable) -> tuple[list[Trait], list[str]]:
    names: list[str] = []
    for at, name in enumerate(table.names):
        names.append(_unused(name or f"trait{at + 1}", names))
    chosen = _chosen(settings, names)
    prevalences = settings.prevalence or (None,) * len(chosen)
    if len(prevalences) != len(chosen):
        raise InputError(
            f"--prevalence has {counted(len(prevalences), 'value')} for "
            f"{counted(len(chosen), 'trait')} ({examples(names[at] for at in chosen)}). "
            "Give one per trait, in order, with NA for a trait that is not binary."
        )
    traits, notes = [], [table.note]
    for at, values, prevalence in zip(chosen, table.numbers(chosen).T, prevalences, strict=True):
        seen = set(np.unique(values[~np.isnan(values)])[:4])
        if {1, 2} <= seen <= {0, 1, 2}:
            if 0 in seen:
                notes.append(f"{names[at]}: it is read as binary, with 2 a case and 0 missing")
            values = np.where(values == 0, np.nan, values - 1)
        binary = seen <= {0, 1} or {1, 2} <= seen <= {0, 1, 2}
        if prevalence is not None and not binary:
            raise InputError(
                f"{settings.pheno}: {names[at]} has a --prevalence, and is not coded 0/1 or 1/2. "
                "Recode it, or give NA as its prevalence."
            )
        if prevalence in (0, 1):
            raise InputError(f"--prevalence is {prevalence:g}. Give a fraction between 0 and 1.")
        traits.append(Trait(names[at], table.aligned(values), binary, prevalence))
    return traits, notes


def _chosen(settings: PhenotypeInput, names: Sequence[str]) -> list[int]:
    if settings.mpheno and settings.pheno_name:
        raise InputError("--mpheno and --pheno-name were both given. Keep one.")
    chosen = [number - 1 for number in settings.mpheno]
    folded = [name.upper() for name in names]
    for name in settings.pheno_name:
        if name.upper() not in folded:
            raise InputError(
                f"{settings.pheno}: it has no trait {name}. Choose from {examples(names, 10)}."
            )
        chosen.append(names.index(name) if name in names else folded.index(name.upper()))
    if max(chosen, default=0) >= len(names):
        raise InputError(
            f"{settings.pheno}: it has {counted(len(names), 'trait')}, and --mpheno asks for "
            f"number {max(chosen) + 1}. Count from 1, after the IDs."
        )
    return list(dict.fromkeys(chosen)) or list(range(len(names)))


def _read_covariates(table: PeopleTable, kind: str, notes: list[str]) -> list[tuple[str, Vector]]:
    """Named columns. A category has an indicator for each level but its first, and a note."""
    names = [name or f"{kind}{at + 1}" for at, name in enumerate(table.names)]
    if kind == "qcovar":
        return list(zip(names, table.aligned(table.numbers(range(len(names)))).T, strict=True))
    columns = []
    for at, name in enumerate(names):
        levels, codes = table.categories(at)
        codes = table.aligned(codes)
        present, sizes = np.unique(codes[~np.isnan(codes)].astype(int), return_counts=True)
        if len(present) > max(10, len(table.rows) / 2):
            raise InputError(
                f"{table.table.path}: {name} has {len(present):,} categories for "
                f"{len(table.rows):,} people. Give covariates that are numbers with --qcovar."
            )
        listed = (f"{levels[code]} ({size:,})" for code, size in zip(present, sizes, strict=True))
        notes.append(f"{name} has {counted(len(present), 'level')}: {examples(listed, 8)}")
        if len(present) < 2:  # a constant, to be dropped by name
            columns.append((name, 0 * codes))
        columns += [(f"{name}={levels[c]}", (codes == c) + 0 * codes) for c in present[1:]]
    return columns


def _unused(name: str, taken: Sequence[str]) -> str:
    """`name`, with a number after it if it is taken."""
    numbered = (f"{name}_{number}" for number in range(2, len(taken) + 2))
    return next(n for n in numbered if n not in taken) if name in taken else name
