"""The association scan."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from herit.api.notes import failure_notes, merged_notes
from herit.api.steps import prepare_output
from herit.data.arrays import Matrix
from herit.data.chromosomes import with_chromosome_names
from herit.data.fit import Row
from herit.data.phenotypes import Phenotypes
from herit.data.tails import GENOME_WIDE_P, student_log10_p
from herit.errors import counted
from herit.individual.scan import Scanner, scanner_for
from herit.io import association
from herit.io.genotypes import open_genotypes
from herit.io.output import output_path
from herit.io.traits import phenotype_input, read_phenotypes
from herit.io.transaction import atomic, supersede, writes_files
from herit.results import TRAIT_NOTES, Results
from herit.run import Run
from herit.settings.common import GenotypeInput, Location, Source


@dataclass(frozen=True, kw_only=True)
class GwasResults(Results):
    """Without `out`, `snps` has each trait's table: a file's columns, but `LOG10_P` for P.

    With `out`, the rows go to the files as they are found, and `snps` is empty.
    """

    snps: Mapping[str, pl.DataFrame]

    @property
    def converged(self) -> bool:
        """Whether every trait was scanned. The `summary` has the cause for one that was not."""
        return all(row.get("converged", True) for row in self.summary)


@writes_files
def gwas(
    genotypes: Source,
    phenotypes: Source,
    *,
    covariates: Source = None,
    out: Location | None = None,
    run: Run = Run(),
) -> GwasResults:
    """Regress each trait on each SNP and the covariates.

    Parameters
    ----------
    genotypes, phenotypes, covariates, run
        As for `reml`.
    out
        The prefix of a file per trait. With it, no table is kept in memory.

    Returns
    -------
    GwasResults
        `snps` has a table per trait. `sumher`, `ldsc` and `rg` take the results as they are.

    Examples
    --------
    >>> herit.gwas(geno, y).snps["trait1"].height
    2000
    """
    genotypes = GenotypeInput.of(genotypes)
    prepare_output(out, [])
    opened = open_genotypes(genotypes, run)
    phenotypes = phenotype_input(phenotypes, covariates)
    known = read_phenotypes(phenotypes, opened.people).screened()
    names = [trait.name for trait in known.traits]
    suffixes = dict(zip(known.asked, association.file_suffixes(known.asked), strict=True))
    prepare_output(out, suffixes.values(), genotypes, phenotypes)
    scanner = scanner_for(opened, known, run)

    paths = [] if out is None else [output_path(out, suffixes[name]) for name in names]
    if out is not None:  # an earlier run's scan of a trait that has now failed
        supersede(lambda: [output_path(out, suffixes[name]) for name in known.failed])
    totals, held = np.zeros((3, len(names))), []
    sites = with_chromosome_names(opened.snps).select(**association.SITE)
    tasks = [(snps, sites[snps]) for snps in scanner.tasks()]
    work = partial(_stretch, scanner, as_text=out is not None)
    with ExitStack() as stack:
        drafts = [stack.enter_context(atomic(path)) for path in paths]
        for draft in drafts:
            draft.write_bytes(association.header_line())
        for pieces, sums in run.spread(work, tasks, "Scanning"):
            totals += sums
            if out is None:
                held.append(pieces)
            for draft, text in zip(drafts, pieces, strict=False):
                with draft.open("ab") as file:  # there may be more traits than open files
                    file.write(text)

    notes = [*opened.notes, *known.notes, *(n for s in scanner.samples for n in s.notes)]
    rows = _summary(scanner, names, totals)
    notes += _cautions(known, rows, opened.n_snps)
    causes = {
        name: run.spelling(cause.removeprefix(f"{name}: ")) for name, cause in known.failed.items()
    }
    notes += failure_notes(causes.items())
    notes, own = merged_notes(notes, known.asked)
    return GwasResults(
        snps=dict(zip(names, map(pl.concat, zip(*held, strict=True)), strict=False)),
        notes=tuple(notes),
        tables={TRAIT_NOTES: own} if own else {},
        summary=tuple(_with_failed(rows, known.asked, causes) if causes else rows),
        written=tuple(map(str, paths)),
    )


def _stretch(
    scanner: Scanner, task: tuple[slice, pl.DataFrame], as_text: bool
) -> tuple[list[Any], Matrix]:
    """Each trait's rows, as a table or as text; and its SNPs tested, their t^2 and its hits."""
    snps, sites = task
    found = scanner.scan(snps)
    t = found.z
    logs = student_log10_p(t, found.df)
    hits = logs < np.log10(GENOME_WIDE_P)
    sums = np.array([(~np.isnan(t)).sum(0), np.nansum(t * t, axis=0), hits.sum(0)])
    rows: dict[int, Any] = {}
    for sample in scanner.samples:
        first = sample.positions[0]
        table = sites.with_columns(N=found.n[:, first], AF1=found.freq[:, first])
        shared = association.shared_text(table) if as_text else None
        for at in sample.positions:
            beta, se, log = (np.ascontiguousarray(v[:, at]) for v in (found.beta, found.se, logs))
            if shared is None:
                rows[at] = table.with_columns(BETA=beta, SE=se, LOG10_P=log).fill_nan(None)
            else:
                rows[at] = association.rows_as_text(shared, beta, se, log)
    return [rows[at] for at in sorted(rows)], sums


def _summary(scanner: Scanner, names: Sequence[str], totals: Matrix) -> list[Row]:
    people = {at: len(sample.people) for sample in scanner.samples for at in sample.positions}
    return [
        {
            "trait": name,
            "people": people[at],
            "SNPs": int(tested),
            "mean chi2": squares / tested if tested else None,
            "P < 5e-8": int(hits),
        }
        for at, (name, (tested, squares, hits)) in enumerate(zip(names, totals.T, strict=True))
    ]


def _with_failed(rows: Sequence[Row], names: Sequence[str], causes: Mapping[str, str]) -> list[Row]:
    """A row for each trait that was asked for."""
    scanned = {row["trait"]: row for row in rows}
    return [
        {
            **scanned.get(name, dict.fromkeys(rows[0]) | {"trait": name}),
            "converged": name in scanned,
            "cause": causes.get(name),
        }
        for name in names
    ]


def _cautions(known: Phenotypes, rows: Sequence[Row], n_snps: int) -> list[str]:
    notes = []
    for trait, row in zip(known.traits, rows, strict=True):
        if untested := n_snps - row["SNPs"]:
            notes.append(
                f"{trait.name}: NA for {counted(untested, 'SNP')} that the covariates explain, or "
                "with no variance among its people"
            )
        if trait.binary:
            notes.append(
                f"{trait.name}: it is binary, so BETA is a change in risk, not in log odds"
            )
        if trait.prevalence is not None:
            notes.append("`prevalence` has no effect here. Give it to sumher, as `pop_prev`")
    return list(dict.fromkeys(notes))
