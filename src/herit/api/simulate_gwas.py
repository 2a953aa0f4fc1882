"""`herit.simulate_gwas`, and the simulator that draws further replicates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from herit.api.facts import panel_facts
from herit.api.simulate_phenotypes import TRUTH, mean_of, replicate_numbers, truth_rows
from herit.api.steps import finish, prepare_output, settings_in_force
from herit.data.arrays import Mask, Vector
from herit.data.chromosomes import with_chromosome_names
from herit.data.fit import Row
from herit.errors import InputError, counted
from herit.io.output import output_path, write_frame, write_rows
from herit.io.transaction import writes_files
from herit.results import Results, write_json
from herit.run import GB, Run, spans
from herit.settings.common import GenotypeInput, Location, Source, check_kinds
from herit.settings.simulation import GwasDesign, TraitOptions, check_seed
from herit.simulation.statistics import GwasModel, Statistics, TaperedLd
from herit.simulation.traits import Effects, TraitModel

GWAS_JSON = ".gwas.json"
MOST_TRAITS_AT_ONCE, MOST_WORKING_BYTES = 100, GB
NOTABLE_CHANCE = 0.01  # of the mean chi-square that heritability adds
LESS_CHANCE = "Use more people, a longer genome, more `causals`, or a lower `n` or `h2`"


@dataclass(frozen=True, kw_only=True)
class SimulatedGwas(Results):
    """Simulated statistics, which may be given as `gwas`. The table `truth` has their h2.

    Attributes
    ----------
    snps : dict
        Each trait's table: `SNP`, `A1`, `A2`, `Z`, `N`, `CHR`, `BP` and `FRQ`. With `out`, the path
        of its file.
    """

    snps: Mapping[str, Any] = field(repr=False)
    batches: tuple[Effects, ...] = field(repr=False)

    def h2_in(self, snps: Mask) -> Vector:
        """Each replicate's true h2 from some SNPs, given as a mask over the genotypes' `snps`."""
        if not self.batches:
            raise InputError("With `out`, the effects are not kept. Simulate without it.")
        return np.concatenate([batch.h2_in(np.asarray(snps)) for batch in self.batches])


class GwasSimulator:
    """Draws replicates of one GWAS, a batch at a time. What they share is computed once.

    Parameters
    ----------
    genotypes, options, study, run
        As for `simulate_gwas`.

    Attributes
    ----------
    genotypes : Genotypes
        The genotypes, opened.
    variance : array
        In proportion to each SNP's expected h2, if it is causal.

    Examples
    --------
    >>> study = herit.GwasDesign(n=2000, rg=0.5)
    >>> simulator = herit.GwasSimulator(geno, herit.TraitOptions(h2=0.2), study)
    >>> simulator.draw([10, 11], seed=1).to_frame("truth")["trait", "pair"].rows()
    [('trait11', 'trait12'), ('trait12', 'trait11')]
    """

    def __init__(
        self,
        genotypes: Source,
        options: TraitOptions = TraitOptions(),
        study: GwasDesign = GwasDesign(),
        *,
        run: Run = Run(),
    ) -> None:
        check_kinds(options=(options, TraitOptions), study=(study, GwasDesign))
        study.check_trait(options)
        self._facts = facts = panel_facts(genotypes, options, run)
        if facts.genotypes.n_people < 3:
            raise InputError(f"{facts.genotypes.source}: LD needs 3 people or more. Give more.")
        ld = TaperedLd.of(facts.genotypes, facts.window, study.taper)
        self._model = GwasModel(TraitModel.on(facts, options), study, ld)
        self.genotypes, self.variance = facts.genotypes, self._model.trait.variance
        named = {"model": getattr(options.model, "name", options.model)}
        groups = GenotypeInput.of(genotypes), options, named, facts.settings(), study
        self._settings = settings_in_force(run, *groups)

    def draw(
        self, replicates: int | Sequence[int] = 1, seed: int = 1, *, run: Run | None = None
    ) -> SimulatedGwas:
        """So many replicates, or those with these numbers, which count from 0.

        A replicate depends only on its number and the seed. `run` replaces the simulator's own.
        """
        return self._draw(replicates, seed, None, run or self._facts.run)

    def _draw(
        self, replicates: int | Sequence[int], seed: int, out: Location | None, run: Run
    ) -> SimulatedGwas:
        numbers = replicate_numbers(replicates)
        check_seed(seed)
        snps: dict[str, Any] = {}
        truth: list[Row] = []
        batches, shared = [], self._shared_columns(as_text=out is not None)
        for batch in spans(len(numbers), self._batch_size(len(numbers) * (out is None), run)):
            run.report("Simulating GWAS", batch.start, len(numbers))
            effects, found = self._model.draw(numbers[batch], seed, run)
            truth += truth_rows(effects, self._facts, list(map(self._truth, numbers[batch], found)))
            tables = {n: _table(own, *shared) for n, own in zip(effects.names, found, strict=True)}
            snps |= tables if out is None else _write(tables, out, run)
            batches += [effects] * (out is None)
            del effects, found, tables
        run.report("Simulating GWAS", len(numbers), len(numbers))
        asked = list(numbers) if np.ndim(replicates) else len(numbers)
        results = SimulatedGwas(
            snps=snps,
            batches=tuple(batches),
            notes=(*self.genotypes.notes, *self._model.trait.notes, *self._cautions(truth)),
            settings=self._settings | {"seed": seed, "replicates": asked},
            tables={"truth": truth},
            summary=[_means(truth)],
        )
        return finish(results, None, run)

    def _batch_size(self, n_held: int, run: Run) -> int:
        model = self._model
        held = n_held * (8 * self.genotypes.n_snps + 12 * model.trait.n_causal)
        group = model.group_size * model.bytes_per_trait
        run.require_memory(
            held + group,
            f"Simulating {counted(n_held or 1, 'GWAS', 'GWAS')}",
            "Ask for fewer `replicates`, or give `out`." if held > group else "Use fewer people.",
        )
        room = min(MOST_WORKING_BYTES, (run.memory_limit() - held) / 2)
        return min(MOST_TRAITS_AT_ONCE, model.group_size * max(1, int(room // group)))

    def _shared_columns(self, as_text: bool) -> list[pl.DataFrame]:
        """The columns before Z, and those after N. For files, each part is spelled only once."""
        snps, freq = self.genotypes.snps, pl.col("freq").round_sig_figs(5).cast(pl.Float32)
        parts = [
            snps.select(SNP="name", A1="a1", A2="a2"),
            with_chromosome_names(snps).select(CHR="chrom", BP="pos", FRQ=freq),
        ]
        joined = pl.concat_str(pl.all(), separator="\t")
        return [p.select(joined.alias("\t".join(p.columns))) if as_text else p for p in parts]

    def _truth(self, number: int, found: Statistics) -> Row:
        design, options = self._model.design, self._model.trait.options
        cases = options.case_share or options.prevalence
        row = {
            "n": design.n,
            "cases": cases and round(cases * design.n),
            "mean_n": float(found.n.mean()),
            "mean_chi2": float(np.nanmean(np.square(found.z, dtype=np.float64))),
            "intercept": found.intercept,
            "inflation": design.inflation,
            "chance_chi2": found.chance_chi2,
        }
        pair = {
            "pair": f"trait{(number ^ 1) + 1}",
            "rg": found.rg,
            "overlap": design.overlap,
            "cross_intercept": found.cross_intercept,
        }
        return row if design.rg is None else row | pair

    def _cautions(self, truth: Sequence[Row]) -> list[str]:
        note = (
            f"Chance LD among {self.genotypes.n_people:,} people adds "
            f"{mean_of(truth, 'chance_chi2'):.2g} to the mean chi-square, which an estimator will "
            f"take for confounding or heritability. {LESS_CHANCE}"
        )
        return [note] * chance_is_notable(truth)


def chance_is_notable(truth: Sequence[Row]) -> bool:
    """Whether the chance LD that the noise could not make up for may bias an estimator."""
    added = max(mean_of(truth, "mean_chi2") - mean_of(truth, "intercept"), 0)
    return mean_of(truth, "chance_chi2") > NOTABLE_CHANCE * added


@writes_files
def simulate_gwas(
    genotypes: Source,
    options: TraitOptions = TraitOptions(),
    study: GwasDesign = GwasDesign(),
    *,
    replicates: int | Sequence[int] = 1,
    seed: int = 1,
    out: Location | None = None,
    run: Run = Run(),
) -> SimulatedGwas:
    """Simulate the summary statistics of a GWAS of any size, from the LD of any genotypes.

    Parameters
    ----------
    genotypes : GenotypeInput, Genotypes or result
        The SNPs, and unrelated people who give their LD.
    options : TraitOptions
        How the trait arises.
    study : GwasDesign
        The sample size, confounding, and pairs of traits.
    replicates : int or sequence of int
        How many traits, or their numbers, counted from 0. Each depends only on its number and the
        seed.
    seed : int
        Seed of the random numbers.
    out : path, optional
        Prefix of the files `.traitK.sumstats.gz`, `.truth.tsv` and `.gwas.json`. With it, no
        statistics are kept in memory.
    run : Run
        The resources.

    Returns
    -------
    SimulatedGwas
        With `snps`, `h2_in` and the table `truth`. `sumher`, `ldsc` and `rg` take it as it is.

    Examples
    --------
    >>> made = herit.simulate_gwas(geno, herit.TraitOptions(h2=0.2), herit.GwasDesign(n=2000))
    >>> made.snps["trait1"].columns
    ['SNP', 'A1', 'A2', 'Z', 'N', 'CHR', 'BP', 'FRQ']
    >>> made.to_frame("truth")["h2_all", "n", "intercept"].rows()
    [(0.2, 2000, 1.0)]
    """
    files = [_suffix(f"trait{number + 1}") for number in replicate_numbers(replicates)]
    prepare_output(out, [*files, TRUTH, GWAS_JSON], GenotypeInput.of(genotypes), options)
    results = GwasSimulator(genotypes, options, study, run=run)._draw(replicates, seed, out, run)
    if out is None:
        return results
    written = [
        *results.snps.values(),
        write_rows(output_path(out, TRUTH), results.tables["truth"]),
        write_json(results, output_path(out, GWAS_JSON)),
    ]
    return replace(results, written=tuple(map(str, written)))


def _table(found: Statistics, before: pl.DataFrame, after: pl.DataFrame) -> pl.DataFrame:
    n = pl.Series(found.n) if len(found.n) > 1 else pl.lit(found.n[0])
    table = before.with_columns(Z=pl.Series(found.z), N=n).hstack(after)
    return table.drop_nans("Z") if np.isnan(found.z).any() else table


def _suffix(trait: str) -> str:
    return f".{trait}.sumstats.gz"


def _write(tables: Mapping[str, pl.DataFrame], out: Location, run: Run) -> dict[str, Path]:
    def write(name: str) -> Path:
        return write_frame(output_path(out, _suffix(name)), tables[name])

    return dict(zip(tables, run.map(write, list(tables)), strict=True))


def _means(truth: Sequence[Row]) -> Row:
    return {
        "replicates": len(truth),
        "N": round(mean_of(truth, "mean_n")),
        "causal SNPs": round(mean_of(truth, "causals")),
        "h2": mean_of(truth, "h2_all"),
        f"mean h2 at MAF >= {truth[0]['h2_maf']:g}": mean_of(truth, "h2"),
        "mean chi2": mean_of(truth, "mean_chi2"),
    }
