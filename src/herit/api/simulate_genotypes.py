"""`herit.simulate_genotypes`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from herit.api.steps import finish, prepare_output, require_msprime, settings_in_force
from herit.data.fit import Row
from herit.data.genotype_files import CallsInMemory
from herit.data.genotypes import Genotypes
from herit.data.snps import snp_table
from herit.io.genotypes import open_genotypes
from herit.io.output import output_path, write_frame
from herit.io.plink import write_plink
from herit.io.transaction import publish, writes_files
from herit.results import Results, write_json
from herit.run import Run
from herit.settings.common import GenotypeInput, Location, check_kinds
from herit.settings.simulation import GenomeOptions, check_seed

if TYPE_CHECKING:
    from herit.simulation.genomes import Genomes

VIEWS = {"sequence": "", "array": ".array", "imputed": ".imputed"}  # what each adds to `out`
ANNOT, INFO, POPULATIONS = ".annot.gz", ".imputed.info", ".populations"
GENOTYPES_JSON = ".genotypes.json"
SUFFIXES = (
    *(view + ending for view in VIEWS.values() for ending in (".bed", ".bim", ".fam")),
    *(ANNOT, INFO, POPULATIONS, GENOTYPES_JSON),
)
DECIMALS = 4


@dataclass(frozen=True, kw_only=True)
class GenomeResults(Results):
    """Simulated genomes, which may be given as `genotypes` and as `annot`.

    Attributes
    ----------
    views : dict of Genotypes
        The same people's `sequence`, `array` and, unless `panel=0`, `imputed` genotypes.
    annotations : polars.DataFrame
        The table of an LDSC `.annot` file, for every view.
    populations : polars.DataFrame
        `FID`, `IID` and `population`.
    imputer : str or None
        What made the imputed view: `minimac4`, `beagle` or `noise`.
    """

    views: Mapping[str, Genotypes]
    annotations: pl.DataFrame
    populations: pl.DataFrame
    imputer: str | None

    @property
    def genotypes(self) -> Genotypes:
        """The sequence view."""
        return self.views["sequence"]


@writes_files
def simulate_genotypes(
    options: GenomeOptions = GenomeOptions(),
    *,
    out: Location | None = None,
    seed: int = 1,
    run: Run = Run(),
) -> GenomeResults:
    """Simulate genomes with msprime, as seen by sequencing, by an array and by imputation.

    Parameters
    ----------
    options : GenomeOptions
        The people, their chromosomes and the views.
    out : path, optional
        Prefix of the PLINK filesets and annotations to write. Without it, all stays in memory,
        but for the temporary files of an imputation program.
    seed : int
        Seed of the random numbers.
    run : Run
        The resources.

    Returns
    -------
    GenomeResults
        With `genotypes`, `views`, `annotations`, `populations` and `imputer`.

    Examples
    --------
    >>> options = herit.GenomeOptions(people=50, chromosomes=1, length_mb=0.1, panel=0)
    >>> made = herit.simulate_genotypes(options)
    >>> list(made.views), made.genotypes.n_people
    (['sequence', 'array'], 50)
    """
    check_kinds(options=(options, GenomeOptions))
    check_seed(seed)
    require_msprime()
    from herit.simulation.genomes import simulate_genomes
    from herit.simulation.imputation import imputer_notes

    prepare_output(out, SUFFIXES)
    written: list[Path] = []
    if out is None:
        genomes = simulate_genomes(options, seed, None, run)
    else:
        with TemporaryDirectory(prefix=".simulating", dir=Path(out).parent) as scratch:
            genomes = simulate_genomes(options, seed, Path(scratch), run)
            for view, snps in genomes.snps.items():
                prefix = output_path(out, VIEWS[view])
                written += write_plink(prefix, snps, genomes.people, genomes.calls(view))
    annotations = genomes.annotations()
    populations = genomes.people.select(FID="fid", IID="iid", population="population")
    if out is not None:
        written.append(write_frame(output_path(out, ANNOT), annotations, float_precision=DECIMALS))
        if genomes.imputer:
            scores = genomes.snps["imputed"].select(SNP="id", INFO="info")
            written.append(write_frame(output_path(out, INFO), scores, float_precision=DECIMALS))
        written.append(write_frame(output_path(out, POPULATIONS), populations))
        publish()
    views = {view: _opened(genomes, view, out, run) for view in genomes.snps}
    results = GenomeResults(
        views=views,
        annotations=_as_written(annotations),
        populations=populations,
        imputer=genomes.imputer,
        notes=tuple(imputer_notes(genomes.imputer)),
        settings=settings_in_force(run, options, {"seed": seed, "imputer": genomes.imputer}),
        tables={"views": [_view_row(*view) for view in views.items()]},
    )
    results = finish(results, None, run)
    if out is not None:
        written.append(write_json(results, output_path(out, GENOTYPES_JSON)))
    return replace(results, written=tuple(map(str, written)))


def stored_view(out: Location, view: str) -> GenotypeInput:
    """The files of one view, among those that `simulate_genotypes` wrote."""
    scores = output_path(out, INFO) if view == "imputed" else None
    return GenotypeInput(output_path(out, VIEWS[view]), info_file=scores)


def _opened(genomes: "Genomes", view: str, out: Location | None, run: Run) -> Genotypes:
    if out is not None:
        return open_genotypes(stored_view(out, view), run)
    snps, people = genomes.snps[view], genomes.people.select("fid", "iid")
    snps = snps.with_columns(pl.col("chrom").cast(pl.String))
    snps = snps.with_columns(_as_written(snps.select("info"))) if "info" in snps else snps
    calls = np.concatenate(list(genomes.calls(view))).reshape(snps.height, -1)
    files = [CallsInMemory(calls, n_people=people.height)]
    whole = Genotypes.unfiltered(f"<{view}>", [snp_table([snps])], people, files)
    return whole.filtered(GenotypeInput(), run)


def _as_written(table: pl.DataFrame) -> pl.DataFrame:
    """With the decimals that the files have, so that no answer depends on `out`."""
    floats = table.select(pl.col(pl.Float64))
    text = floats.write_csv(float_precision=DECIMALS).encode()
    return table.with_columns(pl.read_csv(text, schema=floats.schema))


def _view_row(view: str, genotypes: Genotypes) -> Row:
    maf, info = genotypes.maf, genotypes.snps["info"].drop_nulls().to_numpy()
    return {
        "view": view,
        "people": genotypes.n_people,
        "SNPs": genotypes.n_snps,
        "least MAF": float(maf.min()),
        "MAF < 0.01": int((maf < 0.01).sum()),
        "mean score": float(info.mean()) if len(info) else None,
        "bfile": genotypes.source,
    }
