"""`herit.simulate_phenotypes`, and the simulator that draws further replicates."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from herit.api.facts import snp_facts
from herit.api.steps import finish, prepare_output, settings_in_force
from herit.data.arrays import Mask, Matrix, Vector
from herit.data.fit import Row
from herit.data.genotypes import Genotypes
from herit.errors import InputError
from herit.io.output import output_path, write_frame, write_frames, write_rows
from herit.io.transaction import writes_files
from herit.models.facts import SnpFacts
from herit.results import Results, write_json
from herit.run import Run, spans
from herit.settings.common import GenotypeInput, Location, Source, check_kinds
from herit.settings.simulation import TraitOptions, check_seed
from herit.simulation.traits import Effects, TraitModel, Traits

PHENO, TRUTH, EFFECTS = ".pheno", ".truth.tsv", ".effects.tsv.gz"
PHENOTYPES_JSON = ".phenotypes.json"
REPLICATES_AT_ONCE = 100


@dataclass(frozen=True, kw_only=True)
class TraitResults(Results):
    """Simulated traits, which may be given as `phenotypes`. The table `truth` has their h2.

    Attributes
    ----------
    traits : polars.DataFrame
        `FID`, `IID` and a column per replicate.
    """

    traits: pl.DataFrame
    batches: tuple[Traits, ...] = field(repr=False)

    @property
    def genetic_values(self) -> Matrix:
        """People by replicates."""
        return np.hstack([batch.genetic for batch in self.batches])

    def h2_in(self, snps: Mask) -> Vector:
        """Each replicate's true h2 from some SNPs, given as a mask over the genotypes' `snps`."""
        return np.concatenate([batch.h2_in(np.asarray(snps)) for batch in self.batches])


class TraitSimulator:
    """Draws replicates of one trait, a batch at a time. What they share is computed once.

    Parameters
    ----------
    genotypes : GenotypeInput, Genotypes or result
        The people and the SNPs that may be causal.
    options : TraitOptions
        How the trait arises.
    run : Run
        The resources.

    Attributes
    ----------
    genotypes : Genotypes
        The genotypes, opened.
    variance : array
        In proportion to each SNP's expected h2, if it is causal.

    Examples
    --------
    >>> simulator = herit.TraitSimulator(geno, herit.TraitOptions(h2=0.4, causals=50))
    >>> batch = simulator.draw(range(10, 12), seed=1)
    >>> batch.traits.columns
    ['FID', 'IID', 'trait11', 'trait12']
    >>> batch.h2_in(simulator.genotypes.maf > 0).round(6).tolist()
    [0.4, 0.4]
    """

    def __init__(
        self, genotypes: Source, options: TraitOptions = TraitOptions(), *, run: Run = Run()
    ) -> None:
        check_kinds(options=(options, TraitOptions))
        self._facts = facts = snp_facts(genotypes, options, run=run)
        self._model = TraitModel.on(facts, options)
        self.genotypes, self.variance = facts.genotypes, self._model.variance
        named = {"model": getattr(options.model, "name", options.model)}
        groups = GenotypeInput.of(genotypes), options, named, facts.settings()
        self._settings = settings_in_force(run, *groups)

    def draw(
        self, replicates: int | Sequence[int] = 1, seed: int = 1, *, run: Run | None = None
    ) -> TraitResults:
        """So many replicates, or those with these numbers, which count from 0.

        A replicate depends only on its number and the seed. `run` replaces the simulator's own.
        """
        numbers, model, run = replicate_numbers(replicates), self._model, run or self._facts.run
        check_seed(seed)
        run.require_memory(
            (16 * model.n_causal + 32 * self.genotypes.n_people) * len(numbers),
            f"Simulating {len(numbers):,} traits",
            "Ask for fewer `replicates` or `causals`.",
        )
        batches = []
        for batch in spans(len(numbers), REPLICATES_AT_ONCE):
            batches.append(model.draw(numbers[batch], seed, run))
            run.report("Simulating traits", batch.stop, len(numbers))
        truth = [row for traits in batches for row in _truth(traits, self._facts)]
        asked = list(numbers) if np.ndim(replicates) else len(numbers)
        results = TraitResults(
            traits=_phenotypes(self.genotypes, batches),
            batches=tuple(batches),
            notes=(*self.genotypes.notes, *model.notes),
            settings=self._settings | {"seed": seed, "replicates": asked},
            tables={"truth": truth},
            summary=[_means(truth)],
        )
        return finish(results, None, run)


@writes_files
def simulate_phenotypes(
    genotypes: Source,
    options: TraitOptions = TraitOptions(),
    *,
    replicates: int | Sequence[int] = 1,
    seed: int = 1,
    out: Location | None = None,
    run: Run = Run(),
) -> TraitResults:
    """Simulate replicates of a trait on any genotypes.

    Parameters
    ----------
    genotypes : GenotypeInput, Genotypes or result
        The people and the SNPs that may be causal.
    options : TraitOptions
        How the trait arises.
    replicates : int or sequence of int
        How many, or their numbers, counted from 0. Each depends only on its number and the seed.
    seed : int
        Seed of the random numbers.
    out : path, optional
        Prefix of the files `.pheno`, `.truth.tsv`, `.effects.tsv.gz` and `.phenotypes.json`.
    run : Run
        The resources.

    Returns
    -------
    TraitResults
        With `traits`, `genetic_values`, `h2_in` and the table `truth`.

    Examples
    --------
    >>> made = herit.simulate_phenotypes(geno, herit.TraitOptions(h2=0.3), replicates=2)
    >>> made.traits.shape, made.to_frame("truth")["h2_all"].to_list()
    ((300, 4), [0.3, 0.3])
    """
    replicate_numbers(replicates)
    suffixes = [PHENO, TRUTH, EFFECTS, PHENOTYPES_JSON]
    prepare_output(out, suffixes, GenotypeInput.of(genotypes), options)
    simulator = TraitSimulator(genotypes, options, run=run)
    results = simulator.draw(replicates, seed)
    if out is None:
        return results
    written = [
        write_frame(output_path(out, PHENO), results.traits, float_precision=7),
        write_rows(output_path(out, TRUTH), results.tables["truth"]),
        write_frames(output_path(out, EFFECTS), _effects(simulator.genotypes, results.batches)),
        write_json(results, output_path(out, PHENOTYPES_JSON)),
    ]
    return replace(results, written=tuple(map(str, written)))


def replicate_numbers(replicates: int | Sequence[int]) -> Sequence[int]:
    """The numbers of the replicates that a count or a list asks for."""
    given = np.asarray(replicates)
    if given.dtype.kind in "iu" and given.ndim < 2:
        numbers = given.tolist() if given.ndim else range(given.item())
        if numbers and (not given.ndim or (given.min() >= 0 and len(set(numbers)) == given.size)):
            return numbers
    raise InputError(
        f"`replicates` is {replicates!s:.40}. Give 1 or more, or different numbers from 0 up."
    )


def _phenotypes(cohort: Genotypes, batches: Sequence[Traits]) -> pl.DataFrame:
    kind = pl.Float64 if batches[0].options.prevalence is None else pl.Int8
    columns = [
        pl.Series(name, values, nan_to_null=True).cast(kind)
        for traits in batches
        for name, values in zip(traits.names, traits.y.T, strict=True)
    ]
    return cohort.people.select(FID="fid", IID="iid").hstack(columns)


def _truth(traits: Traits, facts: SnpFacts) -> Iterator[Row]:
    binary = traits.options.prevalence is not None
    samples: list[Row] = [
        {"n": int(np.count_nonzero(~np.isnan(y))), "cases": int(np.nansum(y)) if binary else None}
        for y in traits.y.T
    ]
    return truth_rows(traits, facts, samples)


def truth_rows(traits: Effects, facts: SnpFacts, samples: Sequence[Row]) -> Iterator[Row]:
    """The rows of the table `truth`. `samples` has further columns for each replicate."""
    covered, enrichments = (
        traits.h2_in(facts.maf >= facts.h2_maf),
        dict(_enrichments(traits, facts)),
    )
    for at, name in enumerate(traits.names):
        yield {
            "trait": name,
            "h2_all": traits.options.h2,
            "h2": float(covered[at]),
            "h2_maf": facts.h2_maf,
            "causals": int(np.count_nonzero(traits.effects[at])),
            **samples[at],
            **{f"enrichment_{label}": values[at] for label, values in enrichments.items()},
        }


def _enrichments(traits: Effects, facts: SnpFacts) -> Iterator[tuple[str, list[float | None]]]:
    """Each 0/1 annotation's share of h2 over its share of SNPs, among the heritability SNPs."""
    covered = facts.maf >= facts.h2_maf
    whole = traits.h2_in(covered)
    for column in (c for file in facts.annotations for c in file.values if c.dtype == pl.Boolean):
        inside = covered & column.to_numpy()
        if 0 < inside.sum() < covered.sum():
            parts = traits.h2_in(inside) * covered.sum() / inside.sum()
            yield (
                column.name,
                [float(p / w) if w else None for p, w in zip(parts, whole, strict=True)],
            )


def mean_of(truth: Sequence[Row], name: str) -> float:
    """A column's mean over the replicates."""
    return float(np.mean([row[name] for row in truth]))


def _means(truth: Sequence[Row]) -> Row:
    return {
        "replicates": len(truth),
        "people": round(mean_of(truth, "n")),
        "cases": None if truth[0]["cases"] is None else round(mean_of(truth, "cases")),
        "causal SNPs": round(mean_of(truth, "causals")),
        "h2": mean_of(truth, "h2_all"),
        f"mean h2 at MAF >= {truth[0]['h2_maf']:g}": mean_of(truth, "h2"),
    }


def _effects(cohort: Genotypes, batches: Sequence[Traits]) -> Iterator[pl.DataFrame]:
    """Each causal SNP's effect per copy of A1, and its part of h2."""
    snps = cohort.snps.select(SNP="name", A1="a1", A2="a2", FREQ=pl.col("freq").cast(pl.Float32))
    for traits in batches:
        for name, rows, effects, h2 in zip(
            traits.names, traits.causal, traits.effects, traits.snp_h2, strict=True
        ):
            beta = effects / np.sqrt(2 * cohort.freq[rows] * (1 - cohort.freq[rows]))
            table = snps[rows].with_columns(BETA=beta.astype(np.float32), H2=h2.astype(np.float32))
            yield table.select(pl.lit(name).alias("TRAIT"), pl.all()).filter(effects != 0)
