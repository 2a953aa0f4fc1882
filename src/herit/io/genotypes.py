"""Opening genotypes of any format, and filtering their people and SNPs."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from herit.data.chromosomes import (
    HUMAN_AUTOSOMES,
    NAMED,
    X_NAMES,
    X,
    check_species,
    parse_chromosomes,
    x_number,
)
from herit.data.genotypes import Genotypes
from herit.data.people import refuse_repeats, rows_of, some_people
from herit.data.snps import SnpFilter, on_sex_chromosome
from herit.data.x_chromosome import coded_by_sex
from herit.errors import InputError, counted, examples
from herit.io.bgen import read_bgen
from herit.io.call_filters import filter_calls, people_called
from herit.io.chromosomes import chromosome_files, chromosomes_on_disk, spellings_on_disk
from herit.io.fileset import Fileset
from herit.io.genetic_map import interpolate_cm
from herit.io.info import read_info
from herit.io.lists import filter_by_lists, kept_people
from herit.io.pgen import read_pgen
from herit.io.plink import read_plink
from herit.io.transaction import reading
from herit.io.vcf import read_vcf
from herit.run import Run
from herit.settings.common import GenotypeInput, InMemory, Source

# The setting that names each format, and the ending that it may leave out.
FORMATS = {"bfile": ".bed", "pfile": ".pgen", "bgen": ".bgen", "vcf": ""}
COMPANIONS = (".bim", ".fam", ".pvar", ".psam", ".")


def read_genotypes(genotypes: Source = None, *, run: Run = Run(), **settings: Any) -> Genotypes:
    """Open genotypes once for several analyses, or filter those that are open.

    Parameters
    ----------
    genotypes : Genotypes, GenotypeInput, result or path, optional
        Genotypes, a result that has them, or the prefix of a PLINK 1 fileset.
    run : Run
        The resources.
    **settings
        Any fields of `GenotypeInput`, such as `bfile`, `vcf`, `maf`, `keep` and `extract`.

    Returns
    -------
    Genotypes
        Allele frequencies are those of the people who are kept.

    Examples
    --------
    >>> herit.read_genotypes(geno, chr=[1, 2], keep=geno.people[:200]).shape
    (200, 1000)
    """
    if unknown := settings.keys() - GenotypeInput.parameters().keys():
        raise InputError(f"`{min(unknown)}` is not a field of GenotypeInput. Check its spelling.")
    return open_genotypes(replace(GenotypeInput.of(genotypes), **settings), run)


def names_genotypes(source: Source) -> bool:
    """Whether there are genotypes to open, and not just filters."""
    return bool(_formats(GenotypeInput.of(source)))


def open_genotypes(source: Source, run: Run, keep_dosages: bool = True) -> Genotypes:
    """Read the tables of people and SNPs, filter them, and count the alleles.

    `source` is a `GenotypeInput`, or anything that `GenotypeInput.of` takes. `keep_dosages` is
    as for `Genotypes.filtered`.
    """
    settings = GenotypeInput.of(source)
    if len(formats := _formats(settings)) != 1:
        names = ", ".join(f"`{name}`" for name in FORMATS)
        raise InputError(f"Name the genotypes with exactly one of: {names}.")
    if settings.sample is not None and formats != ["bgen"]:
        raise InputError("`sample` names the people of a BGEN file. Give `bgen`, or drop `sample`.")
    if not isinstance(given := getattr(settings, formats[0]), InMemory):
        return _filtered(_read(settings, formats[0], run), settings, run, keep_dosages)
    genotypes = _in_memory(given)
    reading(*genotypes.paths)
    if settings.given() == formats:
        return genotypes
    if settings.id_delim:
        raise InputError(
            "`id_delim` splits the IDs of a file, and these genotypes are open already."
        )
    # The species is settled, and so are the positions that a genetic map gave.
    listed, snps = genotypes.listed, genotypes.snps
    numbered = (chrom for chrom, _ in genotypes.chromosomes() if chrom < NAMED)
    autosomes = settings.autosomes or max(HUMAN_AUTOSOMES, *map(int, numbered), 0)
    rows = snps["index"].sort()
    listed = listed.with_columns(listed["cm"].clone().scatter(rows, snps.sort("index")["cm"]))
    return _filtered(
        replace(genotypes, listed=listed), replace(settings, autosomes=autosomes), run, keep_dosages
    )


def open_x_chromosome(settings: GenotypeInput, autosomal: Genotypes, run: Run) -> Genotypes:
    """The X SNPs outside the pseudoautosomal regions, for the people of `autosomal`.

    They pass the same filters, bar `chr`. Males are coded 0 or 2, and count once in `freq`.
    """
    steps = [*autosomal.filters, *([] if settings in autosomal.filters else [settings])]
    autosomes = steps[0].autosomes
    whole = _x_fileset(steps[0], autosomal, run) or autosomal
    on_x = on_sex_chromosome(whole.listed, "X", autosomes)
    if not on_x.any():
        raise InputError(
            f"{whole.source}: it has no SNP on the X chromosome (X, chrX or "
            f"{x_number(autosomes)}). Add them, or drop `x_chromosome`."
        )
    listed = whole.listed.filter(on_x).with_columns(
        chrom=pl.lit(int(X), pl.Int32), index=pl.int_range(pl.len(), dtype=pl.UInt32)
    )
    known = pl.concat(each.listed.select("id", "name") for each in {whole, autosomal})
    several = listed["a1"].str.contains(",", literal=True)
    # That the autosomes' dosages are whole says nothing of these.
    files = tuple(replace(file, hard_calls=False) for file in whole.files)
    x = replace(whole, source=f"{whole.source} (X)", files=files, notes=())
    x = coded_by_sex(replace(x, snps=listed.filter(~several), listed=listed), autosomal, run)
    if several.any():
        x = x.noted(f"{counted(int(several.sum()), 'SNP')} dropped: more than two alleles")
    for step in steps:
        if (scores := step.info_file) is not None:
            if text := _x_spelling(str(scores), autosomes):
                scores = str(scores).replace("@", text)
            if text or (whole is not autosomal and "@" not in str(scores)):
                x = replace(x, listed=x.listed.with_columns(read_info(scores, x.listed, [])))
        by_lists = partial(_filter_snps, x, run, known)
        x = x.filtered(replace(step, chr=()), run, by_lists)
    return x.noted(f"{counted(x.n_snps, 'SNP')} used, in {counted(x.males.sum(), 'male')}")


def _x_spelling(pattern: str, autosomes: int | None) -> str | None:
    """What `@` stands for in the name of the X chromosome's file, if there is one."""
    names = rf"{X_NAMES}|{x_number(autosomes)}"
    return next((t for t in spellings_on_disk(pattern) if re.fullmatch(names, t, re.I)), None)


def _x_fileset(settings: GenotypeInput, autosomal: Genotypes, run: Run) -> Genotypes | None:
    """The X file of a set with `@`. It may list its people in another order, or list more."""
    kind, source = next(iter(_formats(settings)), None), autosomal.source
    if kind is None or "@" not in source:
        return None
    ending = "" if source.endswith(FORMATS[kind]) else FORMATS[kind]
    if (text := _x_spelling(source + ending, settings.autosomes)) is None:
        return None
    sample = settings.sample
    if isinstance(sample, str | Path) and not Path(sample).exists():
        sample = str(sample).replace("@", text)
    own: dict[str, Any] = {kind: source.replace("@", text), "sample": sample}
    x = _read(replace(settings, **own), kind, run)
    rows = rows_of(autosomal.people, x.people)
    if (absent := autosomal.people.filter(rows.is_null())).height:
        raise InputError(
            f"{x.source}: it lacks {counted(absent.height, 'person', 'people')} of the autosomes "
            f"({some_people(absent)}). Leave them out with `keep` or `remove`."
        )
    return x.select_people(rows.to_numpy())


def _formats(settings: GenotypeInput) -> list[str]:
    return [name for name in FORMATS if getattr(settings, name) is not None]


def _in_memory(given: InMemory) -> Genotypes:
    found = getattr(given.value, "genotypes", given.value)
    if isinstance(found, np.ndarray):
        return Genotypes.from_array(found)
    if not isinstance(found, Genotypes):
        raise InputError(
            f"`{given.name}` is a {type(given.value).__name__}, which holds no genotypes. Give a "
            "GenotypeInput, Genotypes (see Genotypes.from_array), or simulated genotypes."
        )
    return found


def _filtered(
    genotypes: Genotypes, settings: GenotypeInput, run: Run, keep_dosages: bool
) -> Genotypes:
    kept, notes = kept_people(genotypes.source, genotypes.people, settings)
    genotypes = genotypes if kept.all() else genotypes.select_people(np.flatnonzero(kept))
    listed = genotypes.listed
    if settings.info_file is not None:
        wanted = wanted_chromosomes(settings, listed["chrom"].unique().to_list())
        present = [chrom for chrom in wanted if chrom in listed["chrom"]]
        listed = listed.with_columns(read_info(settings.info_file, listed, present or wanted))
    genotypes = replace(genotypes, listed=listed).noted(*notes)
    if settings.mind is not None:
        genotypes = people_called(genotypes, settings, run, filter_by_lists)
    by_lists = partial(_filter_snps, genotypes, run, None)
    genotypes = genotypes.filtered(settings, run, by_lists, keep_dosages)
    if settings.genetic_map is not None:
        cm = pl.Series("cm", interpolate_cm(settings.genetic_map, genotypes.snps))
        genotypes = replace(genotypes, snps=genotypes.snps.with_columns(cm))
    people = counted(genotypes.n_people, "person", "people")
    return genotypes.noted(f"{people} and {counted(genotypes.n_snps, 'SNP')} are used")


def _filter_snps(
    genotypes: Genotypes, run: Run, known: pl.DataFrame | None, chosen: SnpFilter
) -> None:
    filter_by_lists(chosen, known)
    filter_calls(chosen, genotypes, run)


def _read(settings: GenotypeInput, kind: str, run: Run) -> Genotypes:
    source, filesets = _filesets(settings, kind, run)
    people, id_notes = _people(filesets, settings.id_delim)
    # A cluster's workers, or a notebook later on, may be in another folder.
    files = [replace(each.calls, path=each.calls.path.absolute()) for each in filesets]
    paths = tuple(path for fileset in filesets for path in fileset.paths)
    reading(*paths)
    notes = (*(note for fileset in filesets for note in fileset.notes), *id_notes)
    tables = [fileset.snps for fileset in filesets]
    pedigree = filesets[0].pedigree
    del filesets
    whole = Genotypes.unfiltered(source, tables, people, files)
    return replace(whole, paths=paths, notes=notes, pedigree=pedigree)


def wanted_chromosomes(settings: GenotypeInput, present: Sequence[int] = ()) -> list[int]:
    """The chromosomes that `@` stands for. Where some have names, they are those `present`."""
    last = settings.autosomes or HUMAN_AUTOSOMES
    every = list(range(1, last + 1))
    if max(present, default=0) >= NAMED and (settings.autosomes or not set(every) <= set(present)):
        every = sorted(chrom for chrom in present if chrom in every or chrom >= NAMED)
    return parse_chromosomes(settings.chr, last) or every


def _filesets(settings: GenotypeInput, kind: str, run: Run) -> tuple[str, list[Fileset]]:
    source, ending = str(getattr(settings, kind)), FORMATS[kind]
    if kind == "bgen" and (source.endswith(ending) or Path(source).is_file()):
        ending = ""
    if ending and not Path(source + ending).exists():
        typed = next((end for end in (ending, *COMPANIONS) if source.endswith(end)), "")
        source = source.removesuffix(typed)
    present = chromosomes_on_disk(source, ending)
    if not settings.chr:
        check_species(source, present, settings.autosomes)
    wanted = wanted_chromosomes(settings, present)
    paths = chromosome_files(source, wanted, ending)
    samples = chromosome_files(settings.sample or None, wanted)

    def read(chrom: int | None) -> Fileset:
        if kind == "bgen":
            return read_bgen(paths[chrom], samples.get(chrom) or next(iter(samples.values())))
        return {"bfile": read_plink, "pfile": read_pgen, "vcf": read_vcf}[kind](paths[chrom])

    return source, list(run.map(read, list(paths), "Reading genotypes"))


def _people(filesets: list[Fileset], delimiter: str | None) -> tuple[pl.DataFrame, list[str]]:
    first, people = filesets[0].paths[-1], filesets[0].people
    refuse_repeats(first, people)
    for fileset in filesets[1:]:
        if not fileset.people.equals(people):
            raise InputError(
                f"{fileset.paths[-1]}: its people differ from those of {first}. "
                "Every chromosome's file must have the same people in the same order."
            )
    if filesets[0].single_id:
        return _split_ids(first, people, delimiter)
    if delimiter:
        raise InputError(f"{first}: its IDs need no splitting. Drop `id_delim`.")
    return people, []


def _split_ids(
    path: Path, people: pl.DataFrame, delimiter: str | None
) -> tuple[pl.DataFrame, list[str]]:
    """FID and IID from one ID. Unasked, only where every ID is the same text twice."""
    ids = people["iid"].to_list()
    if delimiter is None:
        halves = [name[: len(name) // 2] for name in ids]
        if ids and ids == [f"{half}_{half}" for half in halves]:
            note = f"{path}: IDs such as {ids[0]} are read as FID_IID (`id_delim` '' stops that)"
            return pl.DataFrame({"fid": halves, "iid": halves}), [note]
    if not delimiter:
        return people, []
    parts = [name.split(delimiter) for name in ids]
    if odd := [delimiter.join(pair) for pair in parts if len(pair) != 2 or not all(pair)]:
        raise InputError(
            f"{path}: `id_delim={delimiter}` does not split every ID in two ({examples(odd)}). "
            "Give another character, or drop it and use whole IDs as IIDs."
        )
    return pl.DataFrame(parts, ["fid", "iid"], orient="row"), []
