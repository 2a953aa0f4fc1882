"""Preparing a cohort: principal components, ancestry clusters and unrelated people."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from herit.api.grm_inputs import one_grm
from herit.api.steps import cluster_lists, finish, prepare_output, settings_in_force, write_lists
from herit.data.arrays import Index, Matrix, Vector
from herit.data.fit import Row
from herit.data.window import Window
from herit.errors import InputError, counted, examples
from herit.individual import relatives
from herit.individual.grm import unrelated_people
from herit.individual.pca import (
    Components,
    ancestry_clusters,
    components_of_grm,
    principal_components,
)
from herit.io.genotypes import open_genotypes
from herit.io.output import output_path
from herit.io.transaction import supersede, writes_files
from herit.ld.thinning import thin
from herit.results import Results, write_json
from herit.run import Run
from herit.settings.common import GenotypeInput, Location, Source, check_kinds
from herit.settings.individual import PcaOptions

PRUNE_KB = 1000
PCA_JSON = ".pca.json"  # `.json` is left to an estimator with the same prefix
PLOTTED_PCS, PLOTTED_PEOPLE, PLOT_CELLS = 4, 2000, 32


@dataclass(frozen=True, kw_only=True)
class PcaResults(Results):
    """`people` has `fid`, `iid`, `PC1` and so on, and `cluster` (from 1) if there are clusters."""

    people: pl.DataFrame
    eigenvalues: Vector


@writes_files
def pca(
    genotypes: Source = GenotypeInput(),
    options: PcaOptions = PcaOptions(),
    *,
    grm: Source = None,
    seed: int = 0,
    out: Location | None = None,
    run: Run = Run(),
) -> PcaResults:
    """Find the leading eigenvectors of GCTA's GRM, and k-means clusters on them.

    Parameters
    ----------
    genotypes, out, run
        As for `reml`.
    options
        How many components, on which SNPs, and how many clusters.
    grm
        One GRM in place of genotypes: a path, a square array or frame, or the results of `grm`.
    seed
        For the random starts.

    Returns
    -------
    PcaResults
        The estimators and `gwas` take them as `covariates`, and `write_report` plots them.

    Examples
    --------
    >>> herit.pca(geno, herit.PcaOptions(pcs=2)).people.columns
    ['fid', 'iid', 'PC1', 'PC2']
    """
    check_kinds(options=(options, PcaOptions))
    genotypes = GenotypeInput.of(genotypes)
    lists = [f".cluster{number + 1}.keep" for number in range(options.clusters or 0)]
    pruning = [".prune.in"] if options.prune_r2 is not None else []
    prepare_output(out, [".eigenvec", ".eigenval", PCA_JSON, *lists, *pruning], genotypes)
    if out is not None:
        supersede(lambda: cluster_lists(out))
    files: dict[str, pl.DataFrame] = {}
    if grm is not None and (pruning or options.solver == "matrix-free"):
        raise InputError("`prune_r2` and `solver=matrix-free` need genotypes, not `grm`.")
    if given := one_grm(genotypes, grm, run):
        stored, notes = given
        people = stored.people
        found = components_of_grm(stored.values, options.pcs, run, seed)
    else:
        found, people, snps, notes = _from_genotypes(genotypes, options, run, seed)
        files |= dict.fromkeys(pruning, snps)
    names = [f"PC{at + 1}" for at in range(options.pcs)]
    if loose := [name for name, settled in zip(names, found.settled, strict=True) if not settled]:
        notes.append(f"{examples(loose)}: approximate, as neighbouring eigenvalues are too close")
    table = people.hstack(pl.DataFrame(found.vectors, names, orient="row"))
    files |= {".eigenvec": table, ".eigenval": pl.DataFrame({"value": found.values})}
    values = [{"PC": at, "eigenvalue": v} for at, v in enumerate(found.values.tolist(), 1)]
    clusters: list[Row] = []
    if options.clusters:
        dimensions = options.cluster_pcs or options.clusters - 1
        labels = ancestry_clusters(found, options.clusters, dimensions, seed)
        table = table.with_columns(cluster=labels + 1)
        files |= {suffix: people.filter(labels == at) for at, suffix in enumerate(lists)}
        sizes = enumerate(np.bincount(labels).tolist(), start=1)
        clusters = [{"cluster": number, "people": size} for number, size in sizes]
    plotted = table.select(*names[:PLOTTED_PCS], pl.col("^cluster$"))
    results = PcaResults(
        people=table,
        eigenvalues=found.values,
        notes=tuple(notes),
        summary=(*values, *clusters),
        settings=settings_in_force(run, genotypes, options, {"grm": grm, "seed": seed}),
        tables={
            "cohort": [{"people": people.height}],
            "eigenvalues": values,
            "clusters": clusters,
            "plotted_people": plotted[_to_plot(found.vectors[:, :PLOTTED_PCS], seed)].to_dicts(),
        },
    )
    results = finish(results, None, run)
    # The JSON comes first, and so claims no other file: a later run must not remove `.prune.in`.
    saved = [] if out is None else [str(write_json(results, output_path(out, PCA_JSON)))]
    return replace(results, written=(*write_lists(out, files, float_precision=9), *saved))


def _to_plot(vectors: Matrix, seed: int) -> Index:
    """A random sample, and someone from each cell of a plot's grid, so that outliers show."""
    order = np.random.default_rng(seed).permutation(len(vectors))
    places = (vectors[order] - vectors.min(0)) / np.ptp(vectors, axis=0).clip(1e-300)
    cells = (places * PLOT_CELLS).astype(int)
    chosen = [order[:PLOTTED_PEOPLE]]
    for pair in cells[:, :2], cells[:, -2:]:
        firsts = np.unique(pair[:, 0] * (PLOT_CELLS + 1) + pair[:, -1], return_index=True)[1]
        chosen.append(order[firsts])
    return np.unique(np.concatenate(chosen))


def _from_genotypes(
    settings: GenotypeInput, options: PcaOptions, run: Run, seed: int
) -> tuple[Components, pl.DataFrame, pl.DataFrame, list[str]]:
    """The components, their people and SNPs, and the notes."""
    genotypes = open_genotypes(settings, run)
    notes = list(genotypes.notes)
    if options.prune_r2 is not None:
        window = Window(options.prune_kb or PRUNE_KB, "kb")
        kept = thin(genotypes, run, options.prune_r2, window)
        genotypes = genotypes.select(kept)
        notes.append(
            f"{counted((~kept).sum(), 'SNP')} dropped: r2 above {options.prune_r2:g} within "
            f"{window}. {genotypes.n_snps:,} are left"
        )
    found, on_solver = principal_components(genotypes, options.pcs, options.solver, run, seed)
    return found, genotypes.people, genotypes.snps.select("name"), notes + on_solver


@dataclass(frozen=True, kw_only=True)
class UnrelatedResults(Results):
    """`people` has `fid`, `iid` and `kept`."""

    people: pl.DataFrame


@writes_files
def unrelated(
    genotypes: Source = GenotypeInput(),
    *,
    grm: Source = None,
    cutoff: float = relatives.RELATED,
    out: Location | None = None,
    run: Run = Run(),
) -> UnrelatedResults:
    """Choose many people, no two of whom are related above `cutoff` in GCTA's GRM.

    Parameters
    ----------
    genotypes, grm, out, run
        As for `pca`.
    cutoff
        The highest relationship to leave.

    Returns
    -------
    UnrelatedResults
        `people` has `fid`, `iid` and `kept`. A `GenotypeInput` takes the results as `keep`.

    Examples
    --------
    >>> herit.unrelated(geno, cutoff=0.5).people["kept"].sum()
    300
    """
    if not 0 < cutoff < 2:
        raise InputError(
            f"`cutoff` is {cutoff:g}. Give a relationship above 0, such as 0.05. "
            "Siblings have about 0.5."
        )
    genotypes = GenotypeInput.of(genotypes)
    prepare_output(out, [".keep", ".remove"], genotypes)
    if given := one_grm(genotypes, grm, run, cutoff):
        matrix, notes = given
        people, kept = matrix.people, relatives.unrelated(matrix.values, cutoff)
        pairs = relatives.related_pairs(matrix.values, cutoff)
    else:
        opened = open_genotypes(genotypes, run)
        people, notes = opened.people, list(opened.notes)
        kept, pairs = unrelated_people(opened, cutoff, run)
    if 2 * pairs.by_chance > pairs.above > 0:
        notes.append(
            f"Chance alone would put about {counted(pairs.by_chance, 'pair')} above {cutoff:g}, so "
            "many who are dropped are not relatives. Use more SNPs, or a higher `cutoff`"
        )
    row = {
        "people": people.height,
        "cutoff": cutoff,
        "pairs above": pairs.above,
        "removed": int((~kept).sum()),
        "kept": int(kept.sum()),
    }
    files = {".keep": people.filter(kept), ".remove": people.filter(~kept)}
    return UnrelatedResults(
        people=people.with_columns(kept=kept),
        notes=tuple(notes),
        summary=(row,),
        written=write_lists(out, files),
    )
