"""Workflows that prepare a cohort: principal components, and a set of unrelated people."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from herit.core.arrays import Mask, Vector
from herit.core.errors import InputError, counted, examples
from herit.core.executor import Executor
from herit.core.fit import Results, Row
from herit.core.grm import Grm
from herit.core.run import Run
from herit.core.settings import GenotypeInput, Location
from herit.core.window import Window
from herit.formats.filters import kept_people
from herit.formats.gcta import open_grm
from herit.formats.genotypes import names_genotypes, open_genotypes
from herit.formats.output import output_path, write_frame
from herit.individual import relatives
from herit.individual.clusters import ancestry_clusters
from herit.individual.gram import gram_bytes
from herit.individual.grm import kinship
from herit.individual.pca import Components, components_of_genotypes, components_of_grm
from herit.individual.settings import PcaOptions
from herit.individual.tiles import unrelated_in_tiles
from herit.ld.thinning import thin
from herit.workflows.steps import prepare_output

PRUNE_KB = 1000
# A GRM's cost per call grows with the people. Some 25 passes cost the same at about this many.
MOST_PEOPLE_IN_A_GRM = 10_000


@dataclass(frozen=True, kw_only=True)
class PcaResults(Results):
    """`people` has `fid`, `iid`, `PC1` and so on, and `cluster` (from 1) if there are clusters."""

    people: pl.DataFrame
    eigenvalues: Vector


@dataclass(frozen=True, kw_only=True)
class UnrelatedResults(Results):
    """`people` has `fid`, `iid` and `kept`."""

    people: pl.DataFrame


def pca(
    genotypes: GenotypeInput = GenotypeInput(),
    options: PcaOptions = PcaOptions(),
    *,
    grm: Location | None = None,
    seed: int = 0,
    out: Location | None = None,
    run: Run = Run(),
) -> PcaResults:
    """The top eigenvectors of GCTA's GRM, or of a stored `grm`, and k-means clusters on them."""
    lists = [f".cluster{number + 1}.keep" for number in range(options.clusters or 0)]
    pruning = [".prune.in"] if options.prune_r2 is not None else []
    prepare_output(out, [".eigenvec", ".eigenval", *lists, *pruning], genotypes)
    files: dict[str, pl.DataFrame] = {}
    _check_one_source(genotypes, grm)
    if grm is not None:
        if pruning or options.solver == "matrix-free":
            raise InputError("--prune-r2 and --solver matrix-free need genotypes, not --grm.")
        stored, notes = _stored_grm(grm, genotypes, run.executor)
        people = stored.people
        found = components_of_grm(stored.values, options.pcs, run.executor, seed)
    else:
        found, people, snps, notes = _from_genotypes(genotypes, options, run.executor, seed)
        files |= dict.fromkeys(pruning, snps)
    names = [f"PC{at + 1}" for at in range(options.pcs)]
    if loose := [name for name, settled in zip(names, found.settled, strict=True) if not settled]:
        notes.append(f"{examples(loose)}: approximate, as neighbouring eigenvalues are too close")
    table = people.hstack(pl.DataFrame(found.vectors, names, orient="row"))
    files |= {".eigenvec": table, ".eigenval": pl.DataFrame({"value": found.values})}
    shown: dict[str, list[Row]] = {
        "": [{"PC": at + 1, "eigenvalue": v} for at, v in enumerate(found.values.tolist())]
    }
    if options.clusters:
        dimensions = options.cluster_pcs or options.clusters - 1
        labels = ancestry_clusters(found, options.clusters, dimensions, seed)
        table = table.with_columns(cluster=labels + 1)
        files |= {suffix: people.filter(labels == at) for at, suffix in enumerate(lists)}
        sizes = enumerate(np.bincount(labels).tolist(), start=1)
        shown["Clusters"] = [{"cluster": number, "people": size} for number, size in sizes]
    return PcaResults(
        people=table,
        eigenvalues=found.values,
        notes=tuple(notes),
        shown=shown,
        written=_write(out, files),
    )


def _from_genotypes(
    settings: GenotypeInput, options: PcaOptions, executor: Executor, seed: int
) -> tuple[Components, pl.DataFrame, pl.DataFrame, list[str]]:
    """The components, their people and SNPs, and the notes."""
    genotypes = open_genotypes(settings, executor)
    notes = list(genotypes.notes)
    if options.prune_r2 is not None:
        window = Window(options.prune_kb or PRUNE_KB, "kb")
        kept = thin(genotypes, executor, options.prune_r2, window)
        genotypes = genotypes.select(kept)
        notes.append(
            f"{counted((~kept).sum(), 'SNP')} dropped: r2 above {options.prune_r2:g} within "
            f"{window}. {genotypes.n_snps:,} are left"
        )
    small = _grm_is_small(genotypes.n_people, executor)
    if options.solver == "grm" or (options.solver == "auto" and small):
        found = components_of_grm(kinship(genotypes, executor).values, options.pcs, executor, seed)
    else:
        found = components_of_genotypes(genotypes, options.pcs, executor, seed)
        notes.append("The components come from passes over the SNPs, without a GRM")
    return found, genotypes.people, genotypes.snps.select("name"), notes


def unrelated(
    genotypes: GenotypeInput = GenotypeInput(),
    *,
    grm: Location | None = None,
    cutoff: float = relatives.RELATED,
    out: Location | None = None,
    run: Run = Run(),
) -> UnrelatedResults:
    """Many people, no two of whom are related above `cutoff` in GCTA's GRM or a stored `grm`."""
    if not 0 < cutoff < 2:
        raise InputError(
            f"--cutoff is {cutoff:g}. Give a relationship above 0, such as 0.05. "
            "Siblings have about 0.5."
        )
    prepare_output(out, [".keep", ".remove"], genotypes)
    _check_one_source(genotypes, grm)
    if grm is not None:
        matrix, notes = _stored_grm(grm, genotypes, run.executor)
        people, (kept, pairs) = matrix.people, _unrelated_in(matrix, cutoff)
    else:
        opened = open_genotypes(genotypes, run.executor)
        people, notes = opened.people, list(opened.notes)
        if _grm_is_small(opened.n_people, run.executor):  # there, rare alleles cost less
            kept, pairs = _unrelated_in(kinship(opened, run.executor), cutoff)
        else:
            kept, pairs = unrelated_in_tiles(opened, cutoff, run.executor)
    if 2 * pairs.by_chance > pairs.above > 0:
        notes.append(
            f"Chance alone would put about {counted(pairs.by_chance, 'pair')} above {cutoff:g}, so "
            "many who are dropped are not relatives. Use more SNPs, or a higher --cutoff"
        )
    row = {
        "people": people.height,
        "cutoff": f"{cutoff:g}",
        "pairs above": pairs.above,
        "removed": int((~kept).sum()),
        "kept": int(kept.sum()),
    }
    files = {".keep": people.filter(kept), ".remove": people.filter(~kept)}
    return UnrelatedResults(
        people=people.with_columns(kept=kept),
        notes=tuple(notes),
        shown={"": [row]},
        written=_write(out, files),
    )


def _unrelated_in(matrix: Grm, cutoff: float) -> tuple[Mask, relatives.RelatedPairs]:
    return relatives.unrelated(matrix.values, cutoff), relatives.related_pairs(
        matrix.values, cutoff
    )


def _grm_is_small(n: int, executor: Executor) -> bool:
    return n <= MOST_PEOPLE_IN_A_GRM and 6 * n * n + gram_bytes(n) <= executor.memory_limit()


def _check_one_source(genotypes: GenotypeInput, grm: Location | None) -> None:
    if names_genotypes(genotypes) == (grm is not None):
        raise InputError("Give either genotypes (--bfile, --pfile, --bgen or --vcf) or --grm.")
    flags = [genotypes.flags()[n][1] for n in genotypes.given() if n not in ("keep", "remove")]
    if grm is not None and flags:
        raise InputError(f"{flags[0]} has no effect on a stored GRM. Drop it, or give genotypes.")


def _stored_grm(
    prefix: Location, settings: GenotypeInput, executor: Executor
) -> tuple[Grm, list[str]]:
    file = open_grm(prefix)
    kept, notes = kept_people(file.prefix, file.people, settings)
    n, some = len(kept), 0 if kept.all() else int(kept.sum())
    job = f"Reading a GRM of {n:,} people"
    executor.require_memory(4 * (n * n + some * some), job, "Use a machine with more.")
    return file.read().select(np.flatnonzero(kept)), [f"{file.prefix}: {note}" for note in notes]


def _write(out: Location | None, files: dict[str, pl.DataFrame]) -> tuple[str, ...]:
    """Without headers, as GCTA and PLINK read them."""
    paths: list[Path] = [
        write_frame(output_path(out, suffix), table, include_header=False, float_precision=9)
        for suffix, table in files.items()
        if out is not None
    ]
    return tuple(map(str, paths))
