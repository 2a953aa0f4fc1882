"""LDSC's `.ldcts` lists: each line has a name, the prefix of a score to test, and its controls."""

import os.path
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from herit.data.arrays import Vector
from herit.data.candidates import ScoredCandidate, StoredScore
from herit.data.chromosomes import check_every_chromosome
from herit.data.tagging import Tagging
from herit.errors import InputError, counted, examples
from herit.io import ldscore
from herit.io.annot import read_annot
from herit.io.ldscore import Prefix
from herit.io.text.source import all_lines
from herit.run import Run
from herit.settings.common import Location

LEAST_SHARE_OF_SNPS = 0.5
FORM = "Write a name, a tab, and prefixes separated by commas: the one to test, then any controls."


@dataclass(frozen=True)
class _Line:
    place: str
    name: str
    prefixes: tuple[Prefix, ...]


def read_cell_types(
    path: Location, base: Tagging, scratch: Path, run: Run
) -> tuple[list[ScoredCandidate], list[str]]:
    """A candidate per line, and notes. Each set of scores is read once, and waits in `scratch`."""
    lines = _lines(Path(path), tuple(base.snps["chrom"].unique().drop_nulls().sort()))
    prefixes = list(dict.fromkeys(prefix for line in lines for prefix in line.prefixes))
    # A set of files per chromosome keeps the threads busy by itself.
    inner, outer = (run, run.serial())
    if not any("@" in prefix.pattern and prefix.chromosomes[1:] for prefix in prefixes):
        inner, outer = outer, inner
    work = partial(_stored, base, scratch, Run(inner.threads))
    done = outer.map(work, list(enumerate(prefixes)))
    stored: dict[Prefix, list[StoredScore] | str] = {}
    for prefix, own in zip(prefixes, done, strict=True):
        stored[prefix] = own
        run.report("Reading the candidates' scores", len(stored), len(prefixes))
    candidates: list[ScoredCandidate] = []
    for line in lines:
        candidates.append(_candidate(line, stored, [own.name for own in candidates]))
    if all(own.failure for own in candidates):
        raise InputError(f"No line of the list can be used. {candidates[0].failure}")
    return candidates, _notes(candidates)


def _lines(path: Path, chromosomes: tuple[int, ...]) -> list[_Line]:
    lines = []
    for number, text in enumerate(all_lines(path), start=1):
        if (text := text.strip()) and not text.startswith("#"):
            name, *rest = text.split("\t" if "\t" in text else None, 1)
            given = filter(None, (own.strip(' \t"') for own in "".join(rest).split(",")))
            prefixes = tuple(_prefix(own, path.parent, chromosomes) for own in given)
            lines.append(_Line(f"{path}, line {number}", name.strip(' "'), prefixes))
    if not lines:
        raise InputError(f"{path}: it lists nothing. {FORM}")
    return lines


def _prefix(given: str, folder: Path, chromosomes: tuple[int, ...]) -> Prefix:
    """From the working folder, as in LDSC, or else from the list's.

    No folder is listed, since a published one has tens of thousands of files.
    """
    given = ldscore.FILE_ENDING.sub("", os.path.expandvars(os.path.expanduser(given)))  # noqa: PTH111
    forms = [given] if "@" in given else [given + "@", given]
    patterns = [os.path.join(start, form) for start in ("", folder) for form in forms]  # noqa: PTH118
    options = [Prefix(pattern, chromosomes) for pattern in patterns]
    return next((own for own in options if own.form_of(ldscore.SCORES)), options[0])


def _stored(
    base: Tagging, scratch: Path, run: Run, task: tuple[int, Prefix]
) -> list[StoredScore] | str:
    """A set's scores at the SNPs of the base, or why it cannot be used."""
    number, prefix = task
    try:
        table = ldscore.read_scores(prefix, run)
        ending = ldscore.COUNTS if base.h2_maf == 0 else ldscore.COMMON_COUNTS
        counts = ldscore.read_counts(prefix, ending, table.scores.columns)
        scores = _at_snps(prefix, table, base)
        binary = _is_indicator(prefix, counts)
    except InputError as error:
        return str(error)
    found = []
    for at, column in enumerate(scores):
        file = scratch / f"{number}.{at}.npy"
        np.save(file, column.to_numpy())
        name = str(prefix) + f":{column.name}" * bool(at)
        found.append(StoredScore(name, file, float(counts[at]), binary, column.null_count()))
    return found


def _at_snps(prefix: Prefix, table: ldscore.ScoreTable, base: Tagging) -> pl.DataFrame:
    if ldscore.same_snps(base.snps, table.snps):
        return table.scores
    rows = ldscore.rows_of_snps(base.snps, table.snps)
    if (rows >= 0).mean() < LEAST_SHARE_OF_SNPS:
        absent = base.snps["id"].filter(rows < 0)
        raise InputError(
            f"{prefix}: it lacks {counted(len(absent), 'SNP')} of the {len(rows):,} in "
            f"{base.source} ({examples(absent)}). Use scores of the same SNPs and IDs."
        )
    check_every_chromosome(prefix, base.snps["chrom"], rows >= 0, "score")
    return table.scores.select(pl.all().gather(pl.Series(rows).replace(-1, None)))


def _is_indicator(prefix: Prefix, counts: Vector) -> bool:
    """Whether the annotations hold only 0 and 1, going by M and by the last `.annot` file."""
    if (counts % 1).any() or not prefix.has(ldscore.ANNOTATIONS):
        return False
    values = read_annot(prefix.files(ldscore.ANNOTATIONS)[-1])[1]
    return all(column.dtype == pl.Boolean and column.any() for column in values)


def _candidate(
    line: _Line, stored: dict[Prefix, list[StoredScore] | str], earlier: Sequence[str]
) -> ScoredCandidate:
    sets = [stored[prefix] for prefix in line.prefixes]
    causes = [own for own in sets if isinstance(own, str)]
    if not sets:
        causes.append(f"it has no prefix. {FORM}")
    if line.name in earlier:
        causes.append(f"an earlier line is also named {line.name}. Rename one.")
    if causes:
        return ScoredCandidate(line.name, failure=f"{line.place}: {causes[0]}")
    tested, *controls = (score for own in sets if not isinstance(own, str) for score in own)
    return ScoredCandidate(line.name, tested, tuple(dict.fromkeys(controls)))


def _notes(candidates: Sequence[ScoredCandidate]) -> list[str]:
    notes = [f"{own.name} has no test: {own.failure}" for own in candidates if own.failure]
    lacking = {own.name: max((s.absent for s in own.scores), default=0) for own in candidates}
    if names := [name for name, count in lacking.items() if count]:
        notes.append(
            f"{counted(len(names), 'candidate')} ({examples(names)}) had no score for up to "
            f"{counted(max(lacking.values()), 'SNP')} of the base, so their tests leave those out"
        )
    return notes
