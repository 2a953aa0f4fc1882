"""LDSC's files: scores in `.l2.ldscore.gz`, counts in `.l2.M` and `.l2.M_5_50`, and `.frq`."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import polars as pl

from herit.data.align import align, is_ascending
from herit.data.arrays import Index, Vector
from herit.data.chromosomes import (
    HUMAN_AUTOSOMES,
    HUMAN_CODES,
    NAMED,
    chromosome_numbers,
    not_an_autosome,
    with_chromosome_names,
)
from herit.data.genotypes import Genotypes
from herit.errors import InputError, counted, examples
from herit.io.annot import allele_columns
from herit.io.chromosomes import chromosome_files, chromosomes_on_disk
from herit.io.output import output_path, write_frame, write_frames
from herit.io.table import FEW_ROWS, Field, open_table
from herit.io.transaction import atomic, together
from herit.run import Run
from herit.settings.common import Location

SCORES, COUNTS, COMMON_COUNTS = ".l2.ldscore", ".l2.M", ".l2.M_5_50"
ANNOTATIONS, FREQUENCIES = ".annot", ".frq"
PARQUET = ".parquet"
COMPRESSIONS = (".gz", ".bz2", "", PARQUET)
FILE_ENDING = re.compile(r"\.(l2\.(ldscore|M|M_5_50)|annot|frq)(\.gz|\.bz2|\.parquet)?$")
COMMON_MAF = 0.05
SNP_FIELDS = {"id": "SNP", "chrom": "CHR", "pos": "BP", "cm": "CM", "maf": "MAF"}


@dataclass(frozen=True)
class Prefix:
    """Names a set of files. `@` in `pattern` stands for each of `chromosomes`."""

    pattern: str
    chromosomes: tuple[int, ...]
    name: str = field(default="", compare=False)

    @classmethod
    def of(
        cls, given: Location, per_chromosome: bool, chromosomes: Sequence[int], name: str
    ) -> "Prefix":
        """As LDSC reads it: a chromosome's number follows the prefix, unless it has `@`.

        Without `chromosomes`, it stands for all the autosomes. `name` is the parameter that
        takes one file, such as `ref_ld`.
        """
        pattern = FILE_ENDING.sub("", str(given))
        if per_chromosome and "@" not in pattern and cls(pattern, ()).is_one_file():
            stem = re.sub(r"\d+$", "", pattern)
            cure = f"Give it as `{name}`."
            if stem != pattern:
                cure = f"Give {stem or '@'}, which is what stands before the chromosome's number."
            raise InputError(f"{given}: this names one file, and not a prefix of many. {cure}")
        if per_chromosome and "@" not in pattern:
            # A `Path` loses the slash at the end of a folder's name.
            folder = Path(pattern).is_dir() and not chromosomes_on_disk(
                pattern + "@", COMMON_COUNTS
            )
            pattern = str(Path(pattern) / "@") if folder else pattern + "@"
        prefix = cls(pattern, tuple(chromosomes), name)
        return replace(prefix, chromosomes=prefix._settled()) if "@" in pattern else prefix

    def is_one_file(self) -> bool:
        """Whether the pattern names one chromosome's file, or the whole genome's and no others."""
        endings = [end + c for end in (SCORES, FREQUENCIES) for c in COMPRESSIONS]
        named = any(Path(self.pattern + end).is_file() for end in endings)
        return named and (
            self.pattern[-1:].isdigit()
            or not any(chromosomes_on_disk(self.pattern + "@", end) for end in endings)
        )

    def _settled(self) -> tuple[int, ...]:
        """The chromosomes to read. No file beyond the human autosomes is passed over unasked."""
        found = {n for c in COMPRESSIONS for n in chromosomes_on_disk(self.pattern, SCORES + c)}
        last = max(found, default=0)
        if self.chromosomes:
            if last == HUMAN_AUTOSOMES and (beyond := [c for c in self.chromosomes if c > last]):
                raise not_an_autosome(beyond[0])
            return self.chromosomes
        if last >= NAMED:
            return tuple(sorted(found))
        if HUMAN_AUTOSOMES < last <= HUMAN_CODES:
            raise InputError(
                f"{self}: its files go up to chromosome {last}, which may be a sex chromosome. "
                f"Name the autosomes: `chr=1-{HUMAN_AUTOSOMES}` for humans, or `chr=1-{last}`."
            )
        return tuple(range(1, max(last, HUMAN_AUTOSOMES) + 1))

    def has(self, ending: str) -> bool:
        """Whether every file with this ending is there."""
        try:
            return all(path.exists() for path in self.files(ending))
        except InputError:
            return False

    def form_of(self, ending: str) -> str | None:
        """The ending as most of the files have it, compressed or not, if there are any."""
        numbers = self.chromosomes if "@" in self.pattern else ()
        stems = [self.pattern, *(self.pattern.replace("@", str(own)) for own in numbers)]
        more = ("",) if ending in (COUNTS, COMMON_COUNTS) else COMPRESSIONS
        found = {ending + c: sum(Path(own + ending + c).exists() for own in stems) for c in more}
        return max(found, key=found.__getitem__) if any(found.values()) else None

    def files(self, ending: str) -> list[Path]:
        """The one file with this ending, or that of each chromosome."""
        usual = ending if ending in (COUNTS, COMMON_COUNTS) else ending + COMPRESSIONS[0]
        form = self.form_of(ending) or usual
        return list(chromosome_files(self.pattern, self.chromosomes, form).values())

    def __str__(self) -> str:
        return self.pattern


@dataclass(frozen=True)
class ScoreTable:
    """One set of scores, in genome order.

    `snps` has `id`, `chrom`, `pos`, `cm` and `maf`, the last two null where the files lack them,
    and PolyFun's `a1` and `a2` where they have those.
    `scores` has a Float32 column per score, named as in the files.
    """

    snps: pl.DataFrame
    scores: pl.DataFrame


def read_scores(prefix: Prefix, run: Run) -> ScoreTable:
    """The scores of all the prefix's files."""
    paths = prefix.files(SCORES)
    if not paths[0].exists():
        split = chromosomes_on_disk(f"{prefix}@", SCORES + ".gz")
        cure = f"It has a file per chromosome: give it as `{prefix.name}_chr`."
        raise InputError(
            f"{paths[0]}: there is no such file. {cure if split else 'Check the path.'}"
        )
    parts = list(run.map(_read_score_file, paths, "Reading LD scores"))
    for path, part in zip(paths, parts, strict=True):
        if part.scores.columns != parts[0].scores.columns:
            raise InputError(
                f"{path}: its columns differ from those of {paths[0]}. "
                "Give every chromosome the same annotations, in the same order."
            )
    nothing = pl.DataFrame(schema={"cm": pl.Float64, "maf": pl.Float64})
    snps = pl.concat([*(part.snps for part in parts), nothing], how="diagonal")
    scores = pl.concat([part.scores for part in parts], rechunk=False)
    if not is_ascending(snps, "chrom", "pos"):
        order = snps.select(pl.arg_sort_by("chrom", "pos", maintain_order=True)).to_series()
        snps, scores = snps[order], scores[order]
    return ScoreTable(snps, scores)


def _read_score_file(path: Path) -> ScoreTable:
    table = open_table(path, lambda cells: "SNP" in map(str.upper, cells), FEW_ROWS)
    at = {name: table.find(spelling) for name, spelling in SNP_FIELDS.items()}
    at |= allele_columns(table)
    names = {c: name for c, name in enumerate(table.header or ()) if c not in at.values()}
    if None in (at["id"], at["chrom"], at["pos"]) or not names:
        raise InputError(
            f"{path}: LD scores need the columns CHR, SNP and BP, and a score such as L2. "
            "Check that this is the right file."
        )
    if len(set(names.values())) < len(names):
        raise InputError(f"{path}: two of its columns have the same name. Rename one.")
    fields = {
        name: Field(column, "number")
        if name in ("cm", "maf")
        else Field(column, "integer" if name == "pos" else "text", required=True)
        for name, column in at.items()
        if column is not None
    }
    numbers = {str(column): Field(column, "single", required=True) for column in names}
    rows = pl.concat(
        batch.replace_column(batch.get_column_index("chrom"), chromosome_numbers(batch["chrom"]))
        for batch in table.batches(fields | numbers)
    )
    if "a1" in rows:
        rows = rows.with_columns(pl.col("a1", "a2").str.to_uppercase())
    scores = pl.DataFrame({name: rows[str(at)] for at, name in names.items()})
    return ScoreTable(pl.DataFrame([rows[name] for name in fields]), scores)


def same_snps(wanted: pl.DataFrame, snps: pl.DataFrame) -> bool:
    """Whether two tables of scores have the same SNPs, in the same order."""
    return all(wanted[name].equals(snps[name]) for name in ["id", *_alleles(wanted, snps)])


def rows_of_snps(wanted: pl.DataFrame, snps: pl.DataFrame) -> Index:
    """Each wanted SNP's row, or -1. SNPs that share an ID differ by position, or by alleles."""
    placed = ["id", "chrom", "pos"]
    if not (alleles := _alleles(wanted, snps)):
        return align(wanted, snps, "id", placed, repeats="order")
    either = {"low": pl.min_horizontal(alleles), "high": pl.max_horizontal(alleles)}
    wanted, snps = wanted.with_columns(**either), snps.with_columns(**either)
    return align(wanted, snps, placed + alleles, ["id", *either], "id", placed, repeats="order")


def _alleles(*tables: pl.DataFrame) -> list[str]:
    return ["a1", "a2"] * all("a1" in own and not own["a1"].has_nulls() for own in tables)


def read_counts(prefix: Prefix, ending: str, names: Sequence[str]) -> Vector:
    """`M`: the sum of each annotation over the panel's SNPs, or over its common ones."""
    total = np.zeros(len(names))
    for path in prefix.files(ending):
        table = open_table(path)
        cells = [cell for row in table.sample for cell in row if cell]
        counts = pl.Series(cells).cast(pl.Float64, strict=False).to_numpy()
        if len(cells) != len(names) or not np.isfinite(counts).all():
            raise InputError(
                f"{path}: it should be one row of {counted(len(names), 'number')}, one for each "
                f"score ({examples(names)}). Use the file that was written with the scores."
            )
        total += counts
    return total


def read_frequencies(path: Path) -> pl.DataFrame:
    """The `id` and `maf` of each row of a file that `plink --freq` wrote."""
    spellings = ("MAF", "FRQ", "ALT_FREQS")
    table = open_table(path, lambda cells: any(cell.upper() in spellings for cell in cells))
    snp, frequency = table.find("SNP", "ID"), table.find(*spellings)
    if snp is None or frequency is None:
        raise InputError(f"{path}: it needs the columns SNP and MAF. Make it with plink --freq.")
    rows = table.read({"id": Field(snp, required=True), "freq": Field(frequency, "number")})
    if (odd := rows.filter(~pl.col("freq").is_between(0, 1))).height:
        raise table.error(odd["line"][0], frequency, "a frequency lies between 0 and 1.")
    freq = pl.col("freq").fill_null(0)
    return rows.select("id", maf=pl.min_horizontal(freq, 1 - freq).round(12))


def maf_as_counted(genotypes: Genotypes) -> Vector:
    """The MAF that decides `M_5_50`, where it must exceed 0.05.

    LDSC finds that of allele 1 as `1 - 0.95`, which is a little over 0.05 in floating point.
    """
    maf = genotypes.maf
    return np.where((maf == COMMON_MAF) & (genotypes.freq < 0.5), COMMON_MAF + 1e-9, maf)


@together()
def write_scores(
    out: Location, parts: Iterable[pl.DataFrame], decimals: int, counts: Vector, common: Vector
) -> None:
    """Write scores as they arrive, and the sums of their annotations over all and common SNPs."""
    write_frames(output_path(out, SCORES + ".gz"), parts, float_precision=decimals)
    for ending, sums in ((COUNTS, counts), (COMMON_COUNTS, common)):
        with atomic(output_path(out, ending)) as draft:
            draft.write_text("\t".join(f"{value:.9g}" for value in sums) + "\n")


def write_overlap(out: Location, genotypes: Genotypes, parts: Iterable[pl.DataFrame]) -> None:
    """The `.annot.gz` and `.frq` files for `overlap_annot`. `parts` hold the annotations."""

    def rows() -> Iterator[pl.DataFrame]:
        start = 0
        for part in parts:
            own = with_chromosome_names(genotypes.snps.slice(start, part.height))
            places = own.select(CHR="chrom", BP="pos", SNP="name", CM="cm")
            yield places.hstack(part.rename({n: n + "_" for n in places.columns if n in part}))
            start += part.height

    write_frames(output_path(out, ANNOTATIONS + ".gz"), rows())
    frequencies = genotypes.snps.select(CHR="chrom", SNP="name", MAF=maf_as_counted(genotypes))
    write_frame(output_path(out, FREQUENCIES), with_chromosome_names(frequencies, "CHR"))
