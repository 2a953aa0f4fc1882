"""The table of SNPs that goes with genotypes, and the filters on it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from herit.data.align import is_ascending, repeated
from herit.data.allele_counts import AlleleCounts, minor_frequency
from herit.data.arrays import Index, Mask
from herit.data.chromosomes import (
    HUMAN_AUTOSOMES,
    NAMED,
    X,
    check_species,
    chromosome_numbers,
    parse_chromosomes,
    sex_chromosomes,
    some_chromosomes,
    with_chromosome_names,
    x_number,
)
from herit.data.frames import as_frame, as_text
from herit.errors import InputError, counted
from herit.settings.common import GenotypeInput

SNP_COLUMNS = {
    "chrom": pl.String,
    "id": pl.String,
    "cm": pl.Float64,
    "pos": pl.Int64,
    "a1": pl.String,
    "a2": pl.String,
    "info": pl.Float64,
}
# What a user's frame may call each column.
SPELLINGS = {"chrom": ("CHR", "CHROM"), "id": ("SNP", "ID"), "pos": ("BP", "POS")}
LOW_INFO = "imputation score under `min_info`"


def snp_table(batches: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Join pieces that have the `SNP_COLUMNS`, `cm` and `info` only where the format has them.

    `a1` is the counted allele, or a list with commas where a variant has several. The table
    gains `sex_chrom`, which is X or Y where the file names the chromosome so.
    """
    snps = pl.concat(
        batch.select(name for name in SNP_COLUMNS if name in batch).with_columns(
            chromosome_numbers(batch["chrom"]), sex_chrom=sex_chromosomes(batch["chrom"])
        )
        for batch in batches
    )
    absent = {"cm": pl.lit(0.0), "info": pl.lit(None, pl.Float64)}
    columns = (name if name in snps else absent[name].alias(name) for name in SNP_COLUMNS)
    return snps.select(*columns, "sex_chrom")


def on_sex_chromosome(snps: pl.DataFrame, name: str, autosomes: int | None) -> Mask:
    """Which SNPs are on X or on Y, by that name or by PLINK's number for it."""
    number = x_number(autosomes) + "XY".index(name)
    named = (snps["sex_chrom"] == name).fill_null(False) & (snps["chrom"] != X)
    return (named | (snps["chrom"] == number)).to_numpy()


def snps_of_frame(snps: Any) -> pl.DataFrame:
    """A `snp_table` from a user's frame of `CHR SNP CM BP A1 A2`, in which `CM` may be left out."""
    given = {column.name.lstrip("#").upper(): column for column in as_frame(snps, "`snps`")}
    columns = {}
    for name, dtype in SNP_COLUMNS.items():
        spellings = SPELLINGS.get(name, (name.upper(),))
        column = next((given[each] for each in spellings if each in given), None)
        if column is None:
            if name in ("cm", "info"):
                continue
            raise InputError(f"`snps`: it has no column {spellings[0]}. Give CHR SNP CM BP A1 A2.")
        values = as_text(column) if dtype in (pl.String, pl.Int64) else column
        values = columns[name] = values.cast(dtype, strict=False)
        if name == "info":  # It may be missing, and an estimate may lie a little outside 0 to 1.
            values = columns[name] = values.fill_nan(None)
            missing = as_text(column).fill_null("NA").is_in(["NA", "NaN", "nan", ".", "-"])
            usable = values.is_between(-1, 2).fill_null(False) | missing
        elif name == "cm":
            usable = values.is_finite().fill_null(False)
        else:
            usable = values.is_not_null()
        if not usable.all():
            row = int(usable.arg_min() or 0)
            raise InputError(
                f"`snps`, row {row + 1}: {column.name} is {column[row]}. Correct it, or fill it in."
            )
    return snp_table([pl.DataFrame(columns)])


def unique_names(snps: pl.DataFrame) -> pl.Series:
    """Each ID, or else position and alleles where the ID is `.` or is not the SNP's alone."""
    names = snps["id"].alias("name")
    unclear = repeated(names) | (names == ".").to_numpy()
    if not unclear.any():
        return names
    odd = with_chromosome_names(snps.filter(unclear))
    places = odd.select(pl.concat_str("chrom", "pos", "a2", "a1", separator=":")).to_series()
    names = names.scatter(odd["index"], places)
    repeats = snps.select("index", names).filter(repeated(names))
    later = repeats.filter(~pl.col("name").is_first_distinct())
    return names.scatter(later["index"], later["name"] + "_" + later["index"].cast(pl.String))


@dataclass
class SnpFilter:
    """Chooses SNPs from `listed` (see `Genotypes`): those still `kept`, and why the others went.

    The table is large, so it is copied once at most.
    """

    source: str
    listed: pl.DataFrame
    settings: GenotypeInput
    kept: Mask
    notes: list[str] = field(default_factory=list)

    def keep(self, passing: Mask | pl.Series, reason: str, asked: bool = False) -> None:
        """A filter that was `asked` for is reported even when it drops nothing."""
        before = np.count_nonzero(self.kept)
        self.kept &= passing.to_numpy() if isinstance(passing, pl.Series) else passing
        dropped = int(before - np.count_nonzero(self.kept))
        if dropped == before:
            raise InputError(
                f"{self.source}: no SNP is left. The last {before:,} were dropped: {reason}. "
                "Check the file and the filters."
            )
        if dropped or asked:
            self.notes.append(f"{counted(dropped, 'SNP')} dropped: {reason}")

    def keep_biallelic_autosomal(self) -> None:
        """Drop what is not on a wanted autosome, or has more than two alleles."""
        chrom, autosomes = self.listed["chrom"], self.settings.autosomes or HUMAN_AUTOSOMES
        present = set(chrom.unique())
        check_species(self.source, list(present), self.settings.autosomes)
        # Beside all the human autosomes, any name is that of a contig.
        human = self.settings.autosomes is None and present >= set(range(1, autosomes + 1))
        named = (chrom >= NAMED) & ((chrom == X) | (not human))
        self.keep(chrom.is_between(1, autosomes) | named, "not on an autosome")
        if wanted := parse_chromosomes(self.settings.chr, autosomes):
            if absent := [number for number in wanted if number >= NAMED and number not in present]:
                raise InputError(
                    f"{self.source}: it has no chromosome {some_chromosomes(absent)}. In `chr`, "
                    "give autosomes by number, as in `chr=1-5,22`, or each by its name."
                )
            self.keep(chrom.is_in(wanted), "not in `chr`")
        self.keep(~self.listed["a1"].str.contains(",", literal=True), "more than two alleles")

    def genome_order(self) -> Index | None:
        """The kept rows by chromosome and position, or `None` where that is every row in turn."""
        keys = self.listed.select("chrom", "pos", "cm", "index")
        keys = keys if self.kept.all() else keys.filter(self.kept)
        if is_ascending(keys, "chrom", "pos", "cm"):
            return None if self.kept.all() else keys["index"].to_numpy()
        return keys.sort(keys.columns)["index"].to_numpy()

    def by_counts(self, order: Index | None, counts: AlleleCounts, n_people: int) -> pl.DataFrame:
        """The table of SNPs that are left, of those in `genome_order` that have these `counts`."""
        listed, settings = self.listed, self.settings
        self.kept = np.ones(len(counts.freq), bool)
        self.keep(counts.missing < n_people, "no one is called")
        self.keep(counts.varies, "monomorphic")
        if settings.maf or settings.mac:
            maf = minor_frequency(counts.freq)
            self.keep(maf >= settings.maf, "MAF under `maf`")
            minor = maf * counts.alleles
            self.keep(minor >= settings.mac - 1e-4, "minor allele count under `mac`")

        found = pl.DataFrame({"freq": counts.freq, "missing": counts.missing})
        info = listed["info"] if order is None else listed["info"].gather(order)
        if not counts.whole.all() and info.null_count() and settings.info_file is None:
            unscored = counted(info.filter(self.kept).null_count(), "SNP")
            self.notes.append(f"for {unscored}, the imputation score is estimated from the dosages")
            info = info.fill_null(pl.Series(counts.estimated_info))
        if settings.min_info is not None:
            self._by_info(info, settings.min_info)
        if info.null_count() < len(info):
            found = found.with_columns(info.clip(0, 1))

        if not self.kept.all():
            order = np.flatnonzero(self.kept) if order is None else order[self.kept]
            found = found.filter(self.kept)
        return (listed if order is None else listed[order]).with_columns(found).rechunk()

    def _by_info(self, info: pl.Series, least: float) -> None:
        if info.null_count() == len(info):
            raise InputError(
                f"{self.source}: it has neither imputation scores nor dosages. "
                "Give scores with `info_file`, or drop `min_info`."
            )
        self.keep((info >= least).fill_null(True), "estimated " + LOW_INFO)
        if unscored := info.filter(self.kept).null_count():
            self.notes.append(f"`min_info` keeps {counted(unscored, 'SNP')} without a score")
