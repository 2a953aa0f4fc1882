"""LDSC `.annot` files: full, with CHR, BP, SNP and CM columns, or thin, without them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from herit.core.annotations import Annotations
from herit.core.errors import InputError, examples
from herit.core.genotypes import Genotypes
from herit.core.settings import Location, ModelOptions
from herit.formats.annot_rows import annotation_rows
from herit.formats.chromosomes import chromosome_files, chromosome_numbers
from herit.formats.genes import is_gmt, read_gene_sets
from herit.formats.intervals import is_bed, read_bed
from herit.formats.table import Field, Table, is_number, open_table

KEYS = {"chrom": ("CHR", "CHROM"), "pos": ("BP", "POS"), "id": ("SNP", "RSID", "ID")}
NOT_ANNOTATIONS = {"CM", *(name for names in KEYS.values() for name in names)}
SAMPLE_ROWS = 100
ALLELES = {"a1": ("A1", "ALT"), "a2": ("A2", "REF")}


def read_all_annotations(options: ModelOptions, genotypes: Genotypes) -> list[Annotations]:
    """The annotations of every file that the options name."""
    files = [read_annotations(name, genotypes) for name in options.annot if not is_gmt(name)]
    sets = [*filter(is_gmt, options.annot), *options.gene_set]
    return files + read_gene_sets(sets, options.gene_coords, options.gene_window_kb, genotypes)


def read_annotations(pattern: Location, genotypes: Genotypes) -> Annotations:
    """The annotations of each SNP, from a `.annot` or BED file. `@` stands for the chromosome."""
    if is_bed(pattern):
        return read_bed(pattern, genotypes)
    stretches = dict(genotypes.chromosomes())
    parts: list[pl.DataFrame] = []
    for chrom, path in chromosome_files(pattern, list(stretches)).items():
        snps = genotypes.snps if chrom is None else genotypes.snps[stretches[chrom]]
        listed = genotypes.listed if chrom is None else genotypes.listed.filter(chrom=chrom)
        keys, values = read_annot(path)
        names = (parts[0] if parts else values).columns
        if odd := sorted(set(values.columns) ^ set(names)):
            raise InputError(
                f"{path}: its annotations differ from the first chromosome's ({examples(odd)}). "
                "Give every chromosome the same columns."
            )
        rows = annotation_rows(path, keys, values, listed, snps)
        if not np.array_equal(rows, np.arange(values.height)):
            values = values[rows]
        parts.append(pl.DataFrame([values[name] for name in names]))
    return Annotations(str(pattern), pl.DataFrame(map(_compact, _stacked(parts))))


def read_annot(path: Path) -> tuple[pl.DataFrame, pl.DataFrame]:
    """What a file has of `chrom`, `pos`, `id`, `a1` and `a2`, and its annotations."""
    table = open_table(path, _is_header, SAMPLE_ROWS)
    if table.header is None:
        raise InputError(
            f"{path}: it has no header. Name each annotation in a first row. If it holds "
            "intervals, end its name in .bed, and if it lists genes, give it as --gene-set."
        )
    key_fields = _key_fields(table)
    names = _annotation_columns(table, {field.column for field in key_fields.values()})
    fields = key_fields | {str(at): Field(at, "single", required=True) for at in names}
    keys, values = [], []
    for batch in table.batches(fields):
        own = (batch[name] for name in key_fields)
        keys.append(pl.DataFrame([chromosome_numbers(c) if c.name == "chrom" else c for c in own]))
        values.append(pl.DataFrame([_compact(batch[str(at)]).alias(n) for at, n in names.items()]))
    return pl.concat(keys), _stacked(values)


def _is_header(cells: Sequence[str]) -> bool:
    return cells[0].lstrip("#").upper() in NOT_ANNOTATIONS or not any(map(is_number, cells))


def _key_fields(table: Table) -> dict[str, Field]:
    columns = {name: table.find(*spellings) for name, spellings in KEYS.items()}
    # A1 and A2 are alleles in some files, and annotations in others.
    alleles = {name: table.find(*spellings) for name, spellings in ALLELES.items()}
    first = table.sample[0]
    if all(at is not None and at < len(first) and first[at].isalpha() for at in alleles.values()):
        columns |= alleles
    return {
        name: Field(at, "integer" if name == "pos" else "text", required=True)
        for name, at in columns.items()
        if at is not None
    }


def _annotation_columns(table: Table, taken: set[int]) -> dict[int, str]:
    header = table.header or ()
    names = {
        at: name
        for at, name in enumerate(header)
        if at not in taken and name.lstrip("#").upper() not in NOT_ANNOTATIONS
    }
    if not names:
        raise InputError(f"{table.path}: it has no annotation columns. Check the file.")
    for at, name in names.items():
        if not name:
            raise InputError(f"{table.path}: column {at + 1} has no name. Name it, or remove it.")
        if header.count(name) > 1:
            raise InputError(f"{table.path}: two columns are named {name}. Rename one.")
        if name.upper() in ("START", "END", "CHROMSTART", "CHROMEND"):
            raise InputError(f"{table.path}: it seems to hold intervals. End its name in .bed.")
    return names


def _compact(column: pl.Series) -> pl.Series:
    """Boolean, at one bit a SNP, if the column holds only 0 and 1. Else Float32."""
    if column.dtype == pl.Boolean:
        return column
    numbers = column.to_numpy()
    ones = numbers == 1
    binary = np.count_nonzero(ones) == np.count_nonzero(numbers != 0)
    # A copy, since the column may be part of one array with those that shrink.
    return pl.Series(column.name, ones if binary else numbers.copy())


def _stacked(parts: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(parts, how="vertical_relaxed")
