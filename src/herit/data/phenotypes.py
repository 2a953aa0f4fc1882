"""Traits and covariates, aligned to the people of some genotypes or GRMs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from herit.data.arrays import Index, Matrix, Vector
from herit.data.grouping import grouped
from herit.errors import InputError, counted, examples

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
    """The traits that the same people have, with no missing values.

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


Located = tuple[Sample, int]
"""A trait, as a sample and a column of it."""
TraitCheck = Callable[[Sample, int], None]
"""Raises an `InputError` if an estimator cannot take one of a sample's traits."""


@dataclass(frozen=True)
class Phenotypes:
    """Traits, and covariates as people by columns without the intercept. NaN is missing.

    `asked` names every trait that was asked for, in order. `failed` has the cause for each of
    those that cannot be used, which are not among `traits`.
    """

    traits: tuple[Trait, ...]
    covariates: Matrix
    covariate_names: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    asked: tuple[str, ...] = ()
    failed: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.failed and not self.traits:
            lead = f"None of the {len(self.asked):,} traits can be used. " * (len(self.asked) > 1)
            raise InputError(lead + self.failed[self.asked[0]])

    @classmethod
    def of(cls, y: Matrix, covariates: Matrix | None = None) -> "Phenotypes":
        """From arrays with a row per person. Columns are named by their number."""
        columns = np.asarray(y, np.float64).reshape(len(y), -1).T
        traits = tuple(Trait(f"trait{at + 1}", values) for at, values in enumerate(columns))
        x = np.empty((len(y), 0)) if covariates is None else covariates.reshape(len(y), -1)
        names = tuple(f"covariate{at + 1}" for at in range(x.shape[1]))
        return cls(traits, x, names, asked=tuple(trait.name for trait in traits))

    @property
    def usable(self) -> Index:
        """The people with every covariate and at least one trait."""
        any_trait = np.any([~np.isnan(trait.values) for trait in self.traits], axis=0)
        return np.flatnonzero(any_trait & ~np.isnan(self.covariates).any(1))

    def select(self, people: Index) -> "Phenotypes":
        """Some of the people, in the order given."""
        if np.array_equal(people, np.arange(len(self.covariates))):
            return self
        traits = tuple(replace(trait, values=trait.values[people]) for trait in self.traits)
        return replace(self, traits=traits, covariates=self.covariates[people])

    def select_traits(self, positions: Sequence[int]) -> "Phenotypes":
        """Some of the traits, in ascending order."""
        if len(positions) == len(self.traits):
            return self
        return replace(self, traits=tuple(self.traits[at] for at in positions))

    def screened(self, check: TraitCheck | None = None) -> "Phenotypes":
        """The same, with each trait that cannot be fitted to these people moved to `failed`."""
        failed = {}
        for sample in self._groups:
            for at, trait in enumerate(sample.traits):
                try:
                    self._check(sample, at)
                    if check is not None:
                        check(sample, at)
                except InputError as error:
                    failed[trait.name] = str(error)
        if not failed:
            return self
        traits = tuple(trait for trait in self.traits if trait.name not in failed)
        return replace(self, traits=traits, failed={**self.failed, **failed})

    @cached_property
    def samples(self) -> list[Sample]:
        """The traits, grouped by who has them and every covariate. All must be fit for use."""
        for sample in self._groups:
            for at in range(len(sample.traits)):
                self._check(sample, at)
        return self._groups

    @property
    def located(self) -> list[Located]:
        """Where each trait is among the `samples`, in the order of the traits."""
        found = {p: (own, at) for own in self.samples for at, p in enumerate(own.positions)}
        return [found[position] for position in sorted(found)]

    @cached_property
    def _groups(self) -> list[Sample]:
        complete = ~np.isnan(self.covariates).any(1)
        masks = [(complete & ~np.isnan(trait.values)).tobytes() for trait in self.traits]
        groups = grouped(range(len(masks)), masks.__getitem__)
        return [
            self._sample(np.flatnonzero(np.frombuffer(mask, bool)), positions)
            for mask, positions in groups.items()
        ]

    def _sample(self, people: Index, positions: Sequence[int]) -> Sample:
        traits = tuple(self.traits[at] for at in positions)
        names = (INTERCEPT, *self.covariate_names)
        x = np.column_stack([np.ones(len(people)), self.covariates[people]])
        kept, basis, dropped = _independent(x, names) if len(people) else ([], x, [])
        who = "" if len(traits) == len(self.traits) else f"{examples(t.name for t in traits)}: "
        y = np.column_stack([trait.values[people] for trait in traits])
        kept_names = tuple(names[at] for at in kept)
        notes = tuple(who + note for note in dropped)
        return Sample(people, tuple(positions), traits, y, x[:, kept], kept_names, basis, notes)

    def _check(self, sample: Sample, at: int) -> None:
        name, values, n = sample.traits[at].name, sample.y[:, at], len(sample.people)
        if n < len(sample.covariate_names) + FEWEST_DEGREES_OF_FREEDOM:
            effects = counted(1 + len(self.covariate_names), "fixed effect")
            raise InputError(
                f"{name}: {counted(n, 'person has', 'people have')} the trait and every "
                f"covariate, too few for {effects}. Check the missing values, and that no `covar` "
                "column has a level per person."
            )
        if np.ptp(values) == 0 or np.ptp(sample.residuals[:, at]) < COLLINEAR * np.ptp(values):
            cause = "the covariates explain all of it" if np.ptp(values) else "it is constant"
            raise InputError(
                f"{name}: {cause} among the {n:,} people used. Choose other traits with `mpheno` "
                "or `pheno_name`, or check the covariates."
            )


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
