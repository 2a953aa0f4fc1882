"""Sets of genes as annotations: the SNPs in or near any gene of a set."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import polars as pl

from herit.data.annotations import Annotations
from herit.data.frames import as_frame, as_text
from herit.data.genotypes import Genotypes
from herit.errors import InputError, counted, examples
from herit.io.intervals import annotation_name, check_naming, covered, is_bed, read_intervals
from herit.io.table import FEW_ROWS, Field, is_number, open_table
from herit.io.text.source import all_lines, no_rows
from herit.settings.common import InMemory, Source

GENE_HEADERS = ("GENE", "GENE_ID", "ENSG", "SYMBOL", "GENE_NAME", "NAME", "ID")
CHROMOSOME_HEADERS = ("CHR", "CHROM", "CHROMOSOME", "SEQNAME")
MAGMA_WIDTH = 6
WORD = re.compile(r"""[^\s,;|"']+""")


def is_gmt(path: Source) -> bool:
    """Whether a file holds many sets of genes, which its name tells."""
    return str(path).lower().endswith((".gmt", ".gmt.gz"))


def read_gene_sets(
    paths: Sequence[Source], coordinates: Source | None, window_kb: float, genotypes: Genotypes
) -> list[Annotations]:
    """An annotation for each list of genes, and for each set of a `.gmt` file."""
    if not paths:
        return []
    if coordinates is None:
        raise InputError(
            f"{paths[0]}: genes need their places. Give a table of GENE, CHR, START and END as "
            "`gene_coords`."
        )
    reach = round(1000 * window_kb)
    genes = _read_coordinates(coordinates).with_columns(
        pl.col("start") - reach, pl.col("end") + reach
    )
    check_naming(coordinates, genes, genotypes.listed)
    return [_annotations(path, genes, coordinates, genotypes) for path in paths]


def _read_coordinates(path: Source) -> pl.DataFrame:
    """`gene`, `chrom`, `start` and `end`, counted from 1. A gene has a row under each of its names.

    The file is LDSC's (with a header), MAGMA's (ID, chromosome, start, end, strand, symbol), or
    BED with the gene in column 4.
    """
    table = open_table(path, lambda cells: len(cells) > 3 and not any(map(is_number, cells)))
    places: Sequence[int | None] = (1, 2, 3)
    names = [0, MAGMA_WIDTH - 1] if table.width == MAGMA_WIDTH else [0]
    if is_bed(path):
        places, names = (0, 1, 2), [3]
    elif table.header:
        places = (table.find(*CHROMOSOME_HEADERS), table.find("START"), table.find("END", "STOP"))
        names = [at for name in GENE_HEADERS if (at := table.find(name)) is not None]
    chrom, start, end = places
    if chrom is None or start is None or end is None or not names:
        raise InputError(f"{path}: it needs the columns GENE, CHR, START and END. Rename them so.")
    rows = read_intervals(table, chrom, start, end, **{str(at): Field(at) for at in names})
    first = pl.col("start") + int(is_bed(path))
    return pl.concat(
        rows.select("chrom", first, "end", gene=_plain(pl.col(str(at)))) for at in names
    )


def _plain(gene: pl.Expr) -> pl.Expr:
    """In upper case, and without the version of an Ensembl ID."""
    return gene.str.to_uppercase().str.replace(r"^(ENS[A-Z]*\d+)\.\d+$", "$1")


def _annotations(
    path: Source, genes: pl.DataFrame, coordinates: Source, genotypes: Genotypes
) -> Annotations:
    notes: list[str] = []
    if isinstance(path, InMemory):
        sets = _sets_in_memory(path)
    elif is_gmt(path):
        sets = _read_gmt(Path(path))
    else:
        sets = _read_list(Path(path), genes["gene"], notes)
    sets = sets.with_columns(plain=_plain(pl.col("gene")))
    named = sets.unique("plain", maintain_order=True)
    absent = named.filter(~pl.col("plain").is_in(genes["gene"].implode()))["gene"]
    if 2 * len(absent) > named.height:
        raise InputError(
            f"{path}: {len(absent):,} of its {counted(named.height, 'gene')} ({examples(absent)}) "
            f"are not in {coordinates} ({examples(genes['gene'])}). Use one kind of ID in both."
        )
    placed = sets.join(genes, left_on="plain", right_on="gene").partition_by("set", as_dict=True)
    values = {
        name: covered(genotypes.snps, placed.get((name,), genes.clear()))
        for name in sets["set"].unique(maintain_order=True)
    }
    note = f"{path}: {counted(named.height - len(absent), 'gene')} placed"
    if len(absent):
        note += f", and {len(absent):,} dropped as not in {coordinates} ({examples(absent)})"
    return Annotations(str(path), pl.DataFrame(values), (note, *notes))


def _read_list(path: Path, known: pl.Series, notes: list[str]) -> pl.DataFrame:
    """The genes of the column that a header names or, without a header, those of every column."""
    lines = [line for line in all_lines(path) if line.strip()]
    if any(_is_header(WORD.findall(line.lstrip("#"))) for line in lines[:FEW_ROWS]):
        table = open_table(path, _is_header)
        cells = table.read({"gene": Field(table.find(*GENE_HEADERS) or 0, required=True)})["gene"]
        genes = [gene for cell in cells for gene in WORD.findall(cell)]
    else:
        rows = [row for line in lines if (row := WORD.findall(line.partition("#")[0]))]
        if not rows:
            raise no_rows(path)
        genes = _genes_in(path, rows, known, notes)
    name = annotation_name(path, r"(\.[^./]+)??(\.gz)?$")
    return pl.DataFrame({"gene": genes}).with_columns(set=pl.lit(name))


def _sets_in_memory(source: InMemory) -> pl.DataFrame:
    """A column of genes, or a dict of them by the name of the set."""
    given = source.value if isinstance(source.value, Mapping) else {source.name: source.value}
    frames = {name: as_frame(genes, source) for name, genes in given.items()}
    if not frames or any(frame.is_empty() for frame in frames.values()):
        raise InputError(f"{source}: a set has no genes. Give each at least one.")
    return pl.concat(
        as_text(next((c for c in frame if _is_header([c.name])), frame[:, 0]))
        .drop_nulls()
        .to_frame("gene")
        .with_columns(set=pl.lit("_".join(str(name).split())))
        for name, frame in frames.items()
    )


def _is_header(cells: Sequence[str]) -> bool:
    return any(cell.lstrip("#").upper() in GENE_HEADERS for cell in cells)


def _genes_in(path: Path, rows: list[list[str]], known: pl.Series, notes: list[str]) -> list[str]:
    """Every word, but for those of a table's other columns, such as scores and labels."""
    words = pl.DataFrame(
        [(at, word) for row in rows for at, word in enumerate(row)], ["at", "word"], orient="row"
    ).with_columns(known=_plain(pl.col("word")).is_in(known.implode()))
    first = words.filter(at=0)
    if len(rows) == 1 or not words["known"].any():
        return words["word"].to_list()
    if not first["known"].any() and max(map(len, rows)) > 2:
        raise InputError(
            f"{path}: its lines start with words that are not genes ({examples(first['word'])}). "
            "If each line is a set, give a .gmt file. Otherwise, head the genes' column GENE."
        )
    # A score or a rank can pass for an Entrez ID, so numbers count only in a list of numbers.
    if not all(map(is_number, first["word"])) and first["known"].any():
        words = words.with_columns(pl.col("known") & ~pl.col("word").str.contains(r"^\d+$"))
    other = (pl.len().over("at") == len(rows)) & ~pl.col("known").any().over("at")
    if unused := words.filter(other)["at"].unique(maintain_order=True).to_list():
        notes.append(f"{path}: no gene is in column {examples(at + 1 for at in unused)}, unused")
    return words.filter(~other)["word"].to_list()


def _read_gmt(path: Path) -> pl.DataFrame:
    """Each line has a set's name, a description and then its genes, so this is not a table."""
    sets: dict[str, list[str]] = {}
    for number, line in enumerate(all_lines(path), start=1):
        if not line.strip():
            continue
        name, *rest = (cell.strip() for cell in line.split("\t"))
        name, genes = "_".join(name.split()), WORD.findall(" ".join(rest[1:]))
        if not genes or name in sets:
            raise InputError(
                f"{path}, line {number}: each line needs a name of its own, a description and "
                "some genes, separated by tabs."
            )
        sets[name] = genes
    if not sets:
        raise no_rows(path)
    return pl.DataFrame({"set": list(sets), "gene": list(sets.values())}).explode("gene")
