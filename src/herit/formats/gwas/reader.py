"""The one reader of GWAS files."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from herit.core.errors import InputError
from herit.core.liability import liability_factor
from herit.core.settings import Location
from herit.core.sumstats import SumStats
from herit.formats.chromosomes import chromosome_numbers
from herit.formats.gwas.settings import GwasOptions
from herit.formats.table import Field, open_table

TEXT = {"id": ("SNP", "ID", "RSID"), "chrom": ("CHR", "CHROM"), "a1": ("A1",), "a2": ("A2",)}
NUMBERS = {
    "pos": ("POS", "BP"),
    "z": ("Z",),
    "beta": ("BETA",),
    "se": ("SE",),
    "n": ("N", "OBS_CT"),
}


def read_gwas_files(
    paths: Sequence[Location], options: GwasOptions = GwasOptions()
) -> Iterator[SumStats]:
    """Check every path and count at once, then read the files one at a time."""
    own = options.per_file(len(paths))
    for path in paths:
        open_table(path)
    names = [Path(path).name.split(".")[0] for path in paths]
    names = [n if names.count(n) == 1 else f"{n}_{at + 1}" for at, n in enumerate(names)]
    return map(_read, paths, names, own)


def _read(path: Location, trait: str, options: GwasOptions) -> SumStats:
    table = open_table(path, lambda names: any(n.upper() in TEXT["id"] for n in names))
    found = {role: table.find(*names) for role, names in (TEXT | NUMBERS).items()}
    fields = {
        role: Field(at, "text" if role in TEXT else "number")
        for role, at in found.items()
        if at is not None
    }
    frame = table.read(fields)
    if "n" not in fields and not options.n:
        raise InputError(f"{path}: it has no column of sample sizes. Give one with --n.")
    frame = frame.with_columns(pl.lit(None, pl.String).alias(r) for r in found if r not in fields)
    snps = frame.select(
        "id",
        chromosome_numbers(frame["chrom"]),
        pl.col("pos").cast(pl.Int64),
        pl.col("a1", "a2").str.to_uppercase(),
        z=pl.col("z") if "z" in fields else pl.col("beta") / pl.col("se"),
        n=pl.lit(options.n[0]) if options.n else pl.col("n"),
    ).drop_nulls(["z", "n"])
    factor = None
    if options.pop_prev:
        if not options.samp_prev:
            raise InputError(f"{path}: --pop-prev needs the share of cases. Give --samp-prev.")
        factor = liability_factor(options.pop_prev[0] or 0, options.samp_prev[0] or 0)
    return SumStats(trait, str(path), snps, liability_factor=factor, rows_read=frame.height)
