"""Opening genotypes of any format, and the filters on people and SNPs."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from herit.core import packed
from herit.core.arrays import Mask, Matrix
from herit.core.errors import InputError, counted, examples
from herit.core.executor import Executor, spans
from herit.core.genotypes import Genotypes
from herit.core.settings import GenotypeInput
from herit.formats import chromosomes
from herit.formats.fileset import Fileset
from herit.formats.genetic_map import interpolate_cm
from herit.formats.lists import people_in_list, snps_in_list, snps_in_regions
from herit.formats.plink import read_plink

# The setting that names a format, the ending that it leaves out, and the reader.
FORMATS: dict[str, tuple[str, Callable[[Path], Fileset]]] = {
    "bfile": (".bed", read_plink),
}
CALLS_PER_TASK = 2**22


def names_genotypes(settings: GenotypeInput) -> bool:
    """Whether the settings name any genotype file."""
    return any(getattr(settings, name) is not None for name in FORMATS)


def open_genotypes(settings: GenotypeInput, executor: Executor) -> Genotypes:
    """Read the tables of people and SNPs, filter them, and count the alleles."""
    source, filesets = _filesets(settings)
    listed = _listed(filesets)
    genotypes = Genotypes(
        source=source,
        snps=listed,
        people=_people(filesets),
        listed=listed,
        files=tuple(fileset.calls for fileset in filesets),
        paths=tuple(path for fileset in filesets for path in fileset.paths),
        notes=tuple(note for fileset in filesets for note in fileset.notes),
    )
    genotypes = _filter_listed(_filter_people(genotypes, settings), settings)
    snps = genotypes.snps.sort("chrom", "pos", "cm", maintain_order=True).rechunk()
    genotypes = _filter_frequency(replace(genotypes, snps=snps), settings, executor)
    if settings.genetic_map is not None:
        cm = pl.Series("cm", interpolate_cm(settings.genetic_map, genotypes.snps))
        genotypes = replace(genotypes, snps=genotypes.snps.with_columns(cm))
    people = counted(genotypes.n_people, "person", "people")
    return _noted(genotypes, f"{people} and {counted(genotypes.n_snps, 'SNP')} are used")


def _filesets(settings: GenotypeInput) -> tuple[str, list[Fileset]]:
    given = [name for name in FORMATS if getattr(settings, name) is not None]
    if len(given) != 1:
        flags = ", ".join(f"--{name}" for name in FORMATS)
        raise InputError(f"Name the genotypes with exactly one of: {flags}.")
    ending, read = FORMATS[given[0]]
    source = str(getattr(settings, given[0]))
    if not Path(source + ending).exists():
        source = source.removesuffix(ending)
    wanted = chromosomes.parse_chromosomes(settings.chr)
    if not wanted:
        _check_species(source, chromosomes.chromosomes_on_disk(source, ending), settings)
        wanted = list(range(1, (settings.autosomes or chromosomes.HUMAN_AUTOSOMES) + 1))
    paths = chromosomes.chromosome_files(source, wanted, ending)
    return source, [read(path) for path in paths.values()]


def _check_species(source: str, numbers: list[int], settings: GenotypeInput) -> None:
    if settings.autosomes is None and max(numbers, default=0) > chromosomes.HUMAN_CODES:
        raise InputError(
            f"{source}: it has a chromosome {max(numbers)}, so it is not human. "
            "Give the number of autosomes with --autosomes."
        )


def _people(filesets: list[Fileset]) -> pl.DataFrame:
    first, people = filesets[0].paths[-1], filesets[0].people
    if (twice := people.filter(people.is_duplicated()).unique(maintain_order=True)).height:
        raise InputError(
            f"{first}: it lists the same person twice "
            f"({examples(map(' '.join, twice.iter_rows()))}). Give each their own FID and IID."
        )
    for fileset in filesets[1:]:
        if not fileset.people.equals(people):
            raise InputError(
                f"{fileset.paths[-1]}: its people differ from those of {first}. "
                "Every chromosome's file must have the same people in the same order."
            )
    return people


def _listed(filesets: list[Fileset]) -> pl.DataFrame:
    parts = [
        fileset.snps.with_columns(
            chromosomes.chromosome_numbers(fileset.snps["chrom"]),
            info=pl.col("info") if "info" in fileset.snps else pl.lit(None, pl.Float64),
            file=pl.lit(at, pl.UInt16),
        ).with_row_index("row")
        for at, fileset in enumerate(filesets)
    ]
    snps = pl.concat(parts).with_row_index("index").with_columns(name=pl.col("id")).rechunk()
    if snps["id"].n_unique() == snps.height and not (snps["id"] == ".").any():
        return snps
    unclear = pl.col("id").is_duplicated() | (pl.col("id") == ".")
    place = pl.concat_str("chrom", "pos", "a2", "a1", separator=":")
    snps = snps.with_columns(name=pl.when(unclear).then(place).otherwise("id"))
    numbered = pl.concat_str("name", "index", separator="_")
    first = pl.col("name").is_first_distinct()
    return snps.with_columns(name=pl.when(first).then("name").otherwise(numbered))


def _filter_people(genotypes: Genotypes, settings: GenotypeInput) -> Genotypes:
    everyone, kept = genotypes.people, np.ones(genotypes.n_people, bool)
    for path, wanted, reason in (
        (settings.keep, True, "not in --keep"),
        (settings.remove, False, "in --remove"),
    ):
        if path is not None:
            dropped = kept & (people_in_list(path, everyone) != wanted)
            kept &= ~dropped
            count = counted(dropped.sum(), "person", "people")
            genotypes = _noted(genotypes, f"{count} dropped: {reason}")
    if kept.sum() < 3:
        raise InputError(
            f"{genotypes.source}: {counted(kept.sum(), 'person is', 'people are')} left, and at "
            "least 3 are needed. Check --keep and --remove."
        )
    return genotypes if kept.all() else genotypes.select_people(np.flatnonzero(kept))


def _filter_listed(genotypes: Genotypes, settings: GenotypeInput) -> Genotypes:
    """The filters that need no calls."""
    chrom = genotypes.snps["chrom"]
    _check_species(genotypes.source, chrom.unique().to_list(), settings)
    autosomal = chrom.is_between(1, settings.autosomes or chromosomes.HUMAN_AUTOSOMES)
    genotypes = _keep(genotypes, autosomal.to_numpy(), "not on an autosome")
    if wanted := chromosomes.parse_chromosomes(settings.chr):
        genotypes = _keep(
            genotypes, genotypes.snps["chrom"].is_in(wanted).to_numpy(), "not in --chr"
        )
    if settings.extract is not None:
        named = snps_in_list(settings.extract, genotypes.snps, genotypes.listed)
        genotypes = _keep(genotypes, named, "not in --extract")
    if settings.exclude is not None:
        named = snps_in_list(settings.exclude, genotypes.snps, genotypes.listed)
        genotypes = _keep(genotypes, ~named, "in --exclude")
    if settings.exclude_region:
        inside = snps_in_regions(settings.exclude_region, genotypes.snps)
        genotypes = _keep(genotypes, ~inside, "in --exclude-region")
    if settings.min_info is not None:
        info = genotypes.snps["info"]
        if info.null_count() == len(info):
            raise InputError(f"{genotypes.source}: it has no imputation scores. Drop --min-info.")
        passing = (info >= settings.min_info).fill_null(True).to_numpy()
        genotypes = _keep(genotypes, passing, "imputation score under --min-info")
    return genotypes


def _filter_frequency(
    genotypes: Genotypes, settings: GenotypeInput, executor: Executor
) -> Genotypes:
    tasks = spans(genotypes.n_snps, max(1, CALLS_PER_TASK // genotypes.n_people))
    parts = executor.map(partial(_moments, genotypes), tasks, "Counting alleles")
    called, total, squares = np.hstack(list(parts))
    missing = (genotypes.n_people - called).astype(np.int32)
    freq = total / (2 * np.maximum(called, 1))
    snps = genotypes.snps.with_columns(freq=pl.Series(freq), missing=pl.Series(missing))
    varies = squares - 2 * freq * total > 1e-9 * np.maximum(squares, 1)
    genotypes = _keep(replace(genotypes, snps=snps), varies, "monomorphic")
    genotypes = _keep(genotypes, genotypes.maf >= settings.maf, "MAF under --maf")
    alleles = 2 * (genotypes.n_people - genotypes.snps["missing"].to_numpy())
    enough = genotypes.maf * alleles >= settings.mac - 1e-4
    return _keep(genotypes, enough, "minor allele count under --mac")


def _moments(genotypes: Genotypes, snps: slice) -> Matrix:
    """Per SNP: the people called, the sum of their counts, and the sum of their squares."""
    if genotypes.hard_calls:
        return np.array(packed.moments(genotypes.packed(snps), genotypes.n_people))
    values = genotypes.dosages(snps).astype(np.float64)
    return np.array([(values >= 0).sum(1), np.nansum(values, 1), np.nansum(values**2, 1)])


def _keep(genotypes: Genotypes, kept: Mask, reason: str) -> Genotypes:
    if kept.all():
        return genotypes
    if not kept.any():
        raise InputError(
            f"{genotypes.source}: no SNP is left. The last {len(kept):,} were dropped: {reason}. "
            "Check the file and the filters."
        )
    return _noted(genotypes.select(kept), f"{counted((~kept).sum(), 'SNP')} dropped: {reason}")


def _noted(genotypes: Genotypes, note: str) -> Genotypes:
    return replace(genotypes, notes=(*genotypes.notes, f"{genotypes.source}: {note}"))
