"""Settings of the estimators on genotypes. Each field is a flag of the same name."""

from dataclasses import dataclass
from typing import Annotated, Literal

from herit.core.settings import Flag, Location, Settings

Solver = Literal["auto", "exact", "stochastic"]
SOLVER = Flag("Form the GRMs, or use random probes and form none. auto picks by time and memory.")
SEED = Flag("Seed of the stochastic solver's probes.", low=0)


@dataclass(frozen=True)
class PhenotypeInput(Settings):
    """Which traits and covariates to read."""

    TITLE = "Traits and covariates"

    pheno: Annotated[
        Location | None, Flag("Traits: FID, IID, and a column for each.", file=True)
    ] = None
    mpheno: Annotated[tuple[int, ...], Flag("Only these traits, counted from 1.", low=1)] = ()
    pheno_name: Annotated[tuple[str, ...], Flag("Only the traits with these names.")] = ()
    qcovar: Annotated[
        tuple[Location, ...], Flag("Covariates that are numbers. May be repeated.", file=True)
    ] = ()
    covar: Annotated[
        tuple[Location, ...], Flag("Covariates that are categories, as in GCTA.", file=True)
    ] = ()
    prevalence: Annotated[
        tuple[float | None, ...],
        Flag("Share of cases in the population, per trait. NA if not binary.", low=0, high=1),
    ] = ()


@dataclass(frozen=True)
class GrmInput(Settings):
    """Stored GRMs to use in place of genotypes, and what to do about relatives."""

    TITLE = "GRMs"

    grm: Annotated[Location | None, Flag("A GRM in GCTA's files, without .grm.bin.")] = None
    mgrm: Annotated[Location | None, Flag("A list of such GRMs, one a line.", file=True)] = None
    grm_cutoff: Annotated[
        float | None, Flag("Drop people until no pair's relationship is above this.", low=0)
    ] = None
    threshold: Annotated[
        float | None, Flag("Add a GRM of the relationships above this, for relatives.", low=0)
    ] = None


@dataclass(frozen=True)
class RemlOptions(Settings):
    """How variance components are fitted."""

    TITLE = "REML"

    constrain: Annotated[bool, Flag("Keep every variance at 0 or above.")] = False
    reml_lrt: Annotated[
        tuple[int, ...], Flag("Test these GRMs, counted from 1. Default: all together.", low=1)
    ] = ()
    bivariate: Annotated[bool, Flag("Fit each pair of traits, for the genetic correlation.")] = (
        False
    )
    solver: Annotated[Solver, SOLVER] = "auto"
    seed: Annotated[int, SEED] = 0


@dataclass(frozen=True)
class MomentOptions(Settings):
    """How the sums over pairs of people are found."""

    TITLE = "Regression"

    solver: Annotated[Solver, SOLVER] = "auto"
    seed: Annotated[int, SEED] = 0
