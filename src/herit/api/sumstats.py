"""Checking GWAS files, and writing them in the layouts of other programs."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import cast

import numpy as np
import polars as pl

from herit.api.batch import Batch
from herit.api.notes import failure_notes
from herit.api.steps import finish, prepare_output, settings_in_force
from herit.data.align import repeated
from herit.data.chromosomes import with_chromosome_names
from herit.data.fit import Row
from herit.data.tails import GENOME_WIDE_CHI2
from herit.errors import InputError
from herit.io.gwas.filters import DroppedRows, count_reasons, describe
from herit.io.gwas.formats import FORMATS, in_ldsc_layout
from herit.io.gwas.matching import REASONS, match_snps
from herit.io.gwas.reader import SumStats
from herit.io.gwas.variants import read_snp_list
from herit.io.output import file_endings, output_path, write_frame, write_rows
from herit.io.records import record_files, recorded_files
from herit.io.stamps import stamps
from herit.io.transaction import atomic, supersede, writes_files
from herit.results import Results
from herit.run import Run
from herit.settings.common import Location, Source, as_source
from herit.settings.gwas import GwasOptions

SUFFIXES = (".sumstats.gz", ".dropped.tsv.gz", ".sumstats.log")
RECORD, TABLE = ".formats.json", ".sumstats.tsv"
SUMMARY = ("trait", "layout", "rows", "kept", "median N", "mean chi2", "lambda GC", "P < 5e-8")
MEDIAN_CHI2 = 0.454936  # of one degree of freedom
GUESSED_ALLELE = (
    "programs that write these columns differ on which allele the effects are of. Name the "
    "effect allele's column with `a1_col` (it is A2 from MungeSumstats)"
)


@dataclass(frozen=True, kw_only=True)
class CleanedGwas(Results):
    """Results with the SNPs that were kept, and the rows that were dropped.

    One trait's are in `gwas`. Those of several are in `snps` by name, or with `out` their files
    are. `failures` has the cause for each trait that failed.
    """

    gwas: SumStats | None = None
    snps: Mapping[str, SumStats | str] = field(default_factory=dict)
    failures: Mapping[str, str] = field(default_factory=dict)

    @property
    def converged(self) -> bool:
        return not self.failures


@writes_files
def sumstats(
    path: Source,
    options: GwasOptions = GwasOptions(),
    *,
    merge_alleles: Source | None = None,
    formats: str | Sequence[str] = (),
    out: Location | None = None,
    run: Run = Run(),
) -> CleanedGwas:
    """Check and filter the summary statistics of each GWAS, and leave one row to an ID.

    Parameters
    ----------
    path
        One or several: files or frames in any layout, `SumStats`, or the results of `gwas`.
    options
        The columns' roles, the sample size and the filters.
    merge_alleles
        A list of SNPs. Only these stay, under its IDs. It also settles which row of a repeated ID
        stays. Without it, all such rows go.
    formats
        Further layouts to write: any of "ssf" (GWAS-SSF), "cojo" and "mtag".
    out
        The prefix of `.sumstats.gz` in LDSC's layout, `.dropped.tsv.gz` and `.sumstats.log`. With
        several traits, each one's name is added to it.
    run
        The threads, memory and progress callback.

    Returns
    -------
    Results
        `gwas` is the `SumStats` of a single trait, and `snps` has several by name. The results go
        wherever GWAS files would.

    Examples
    --------
    >>> frame = pl.DataFrame({"SNP": ["rs1", "rs2", "rs3"], "Z": [1.5, -0.2, None], "N": 5000})
    >>> herit.sumstats(frame).gwas.dropped["reason"].to_list()
    ['no test statistic']
    """
    formats = _checked(formats, out)
    batch = Batch.of(path, options, run, effects=True)
    several = len(batch.sources) > 1 or options.traits is not None
    labels = file_endings(f".{name}" for name in batch.sources) if several else [""]
    endings = dict(zip(batch.sources, labels, strict=True))
    suffixes = [label + suffix for label in labels for suffix in _suffixes(formats)]
    prepare_output(out, [*suffixes, *[TABLE] * several], *batch.paths, options, merge_alleles)
    merge_alleles = None if merge_alleles is None else as_source(merge_alleles, "merge_alleles")
    listed = None if merge_alleles is None else read_snp_list(merge_alleles)

    def clean(_: Run, gwas: SumStats) -> Results:
        gwas = _cleaned(gwas, listed, str(merge_alleles))
        if out is None:
            return CleanedGwas(gwas=gwas, notes=gwas.notes, summary=(_summary(gwas),))
        own = _write(gwas, formats, f"{out}{endings[gwas.trait]}", run)
        about = {name: getattr(own, name) for name in ("notes", "summary", "written")}
        return Results(**about, settings={"files": stamps(own.written)}) if several else own

    def unchanged(own: Results) -> bool:
        return own.settings["files"] == stamps(own.written)

    with nullcontext() if out is None else batch.saving(out, formats, merge_alleles):
        done = dict(batch.read("sumstats", clean, unchanged))
    settings = settings_in_force(run, options, {"merge_alleles": merge_alleles, "formats": formats})
    results = _gathered(done, batch) if several else cast(CleanedGwas, done[batch.names[0]])
    written = list(map(Path, results.written))
    if several and out is not None:
        causes = {name: run.spelling(cause) for name, cause in batch.failures.items()}
        rows = [{**row, "error": causes.get(row["trait"])} for row in results.summary]
        written.insert(0, write_rows(output_path(out, TABLE), rows))
        supersede(lambda: [p for name in causes for p in _earlier_files(f"{out}{endings[name]}")])
    return finish(replace(results, settings=settings), None, run, written)


def _checked(formats: str | Sequence[str], out: Location | None) -> list[str]:
    names = [name.lower() for name in ([formats] if isinstance(formats, str) else formats)]
    if unknown := [name for name in names if name not in FORMATS]:
        raise InputError(
            f"`formats` has {unknown[0]}. Choose from {', '.join(FORMATS)}. LDSC's layout is "
            "always written."
        )
    if names and out is None:
        raise InputError("`formats` are layouts of files. Give `out` too.")
    return list(dict.fromkeys(names))


def _suffixes(formats: Sequence[str]) -> list[str]:
    return [*SUFFIXES, *(FORMATS[name].suffix for name in formats), *[RECORD] * bool(formats)]


def _earlier_files(out: str) -> list[Path]:
    """What an earlier run wrote for one trait. Its log shows that the files are ours."""
    paths = [output_path(out, suffix) for suffix in SUFFIXES]
    return [*paths, *recorded_files(out, RECORD)] if paths[-1].is_file() else []


def _cleaned(gwas: SumStats, listed: pl.DataFrame | None, source: str) -> SumStats:
    """The rows of the listed SNPs, or else all, with an ID to each and one row to an ID."""
    if gwas.signed and gwas.effect_allele == "guessed":  # once written, it would pass for a fact
        note = f"the cleaned file serves for h2 and not for rg: {GUESSED_ALLELE}"
        gwas = gwas.without_signs(GUESSED_ALLELE).with_notes(note)
    dropped, snps = DroppedRows(), gwas.snps
    if listed is not None:
        matched = match_snps(gwas, listed, source)
        rules = {
            why.format(source): matched.outcomes == outcome for outcome, why in REASONS.items()
        }
        ids = listed["id"][matched.rows[np.argsort(matched.gwas_rows)]]
        snps = dropped.keep(snps, rules).with_columns(ids)
    if snps["id"].has_nulls():  # matching reads such a name back
        name = pl.concat_str("chrom", "pos", "a2", "a1", separator=":", ignore_nulls=True)
        snps = snps.with_columns(with_chromosome_names(snps).select(pl.col("id").fill_null(name)))
    twice = repeated(snps["id"])
    snps = dropped.keep(snps, {"its ID is on another row too (`merge_alleles`)": twice})
    if snps.is_empty():
        raise InputError(
            f"{gwas.source}: every ID is on several rows. Name a better column with `snp_col`."
        )
    return _with_dropped(replace(gwas, snps=snps), dropped.to_frame())


def _with_dropped(gwas: SumStats, dropped: pl.DataFrame) -> SumStats:
    """Add to the account of dropped rows, and say what the written layout cannot hold."""
    notes = describe(dropped)
    if gwas.case_share is not None:
        notes.append(
            f"for the liability scale, the cleaned file needs `samp_prev={gwas.case_share:.4g}`"
        )
    both = pl.concat(
        part.cast({"reason": pl.Categorical}) for part in (gwas.dropped, dropped) if part.width
    )
    return replace(gwas, dropped=both).with_notes(*notes)


def _summary(gwas: SumStats) -> Row:
    chi2 = gwas.snps["z"].to_numpy() ** 2
    values = (
        gwas.trait,
        gwas.layout,
        len(chi2) + gwas.dropped.height,
        len(chi2),
        round(np.median(gwas.snps["n"].to_numpy())),
        float(chi2.mean()),
        float(np.median(chi2) / MEDIAN_CHI2),
        int((chi2 > GENOME_WIDE_CHI2).sum()),
    )
    return dict(zip(SUMMARY, values, strict=True))


def _gathered(done: Mapping[str, Results], batch: Batch) -> CleanedGwas:
    """The results of several traits, with a row of the summary for those that failed too."""
    failures = failure_notes(batch.failures.items())
    return CleanedGwas(
        snps={name: getattr(own, "gwas", None) or own.written[0] for name, own in done.items()},
        failures=batch.failures,
        notes=(*batch.notes, *(note for own in done.values() for note in own.notes), *failures),
        summary=[
            done[name].summary[0] if name in done else dict.fromkeys(SUMMARY) | {"trait": name}
            for name in batch.sources
        ],
        written=tuple(path for own in done.values() for path in own.written),
    )


@writes_files
def _write(gwas: SumStats, formats: Sequence[str], out: str, run: Run) -> CleanedGwas:
    """One trait's files appear together, or not at all."""
    prepare_output(out, suffixes := _suffixes(formats))
    further = [FORMATS[name] for name in formats]
    for layout in further:
        table, notes = layout.table(gwas)
        write_frame(output_path(out, layout.suffix), table, null_value=layout.missing)
        gwas = gwas.with_notes(*notes)
    cleaned, dropped, log = (output_path(out, suffix) for suffix in SUFFIXES)
    write_frame(cleaned, in_ldsc_layout(gwas), float_precision=6)
    spelled = {why: run.spelling(why) for why in count_reasons(gwas.dropped)}
    rows = gwas.dropped.with_columns(pl.col("reason").cast(pl.String).replace(spelled))
    write_frame(dropped, rows.sort("line").rename({"id": "SNP"}))
    summary = _summary(gwas)
    facts = [f"{name}: {value}" for name, value in summary.items()]
    lines = [" ".join(["herit", *run.command]), f"file: {gwas.source}", *facts]
    lines += map(run.spelling, gwas.notes)
    with atomic(log) as draft:
        draft.write_text("\n".join(lines) + "\n", encoding="utf-8", errors="replace")
    supersede(lambda: recorded_files(out, RECORD))
    if further:
        record_files(out, RECORD, [layout.suffix for layout in further])
    written = tuple(str(output_path(out, suffix)) for suffix in suffixes)
    return CleanedGwas(gwas=gwas, notes=gwas.notes, summary=(summary,), written=written)
