"""Chromosome codes.

Tables hold every chromosome as a number. One with a name, such as wheat's 1A, has a number above
`NAMED`: a hash of the name, or the next that is free. All files of a process agree on it. Whatever
is shown or stored goes back through `ChromosomeCode`, `chromosome_label` or
`with_chromosome_names`.
"""

import re
import zlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl

from herit.data.arrays import Mask
from herit.errors import InputError, examples

HUMAN_AUTOSOMES = 22
HUMAN_CODES = 26
NOT_AUTOSOMAL = 0
NAMED = 2**30
# A chromosome that should hold this many of a file's SNPs does not lack them all by chance.
EXPECTED_SNPS = 15

X_NAMES, Y_NAMES = r"(?:chr)?X|NC_000023\.\d+", r"(?:chr)?Y|NC_000024\.\d+"
NO_AUTOSOME = re.compile(
    rf"{X_NAMES}|{Y_NAMES}|XY|PAR[12]?|[ZW]"  # sex chromosomes
    r"|MT?|MtDNA|mito.*|Pt|Pltd|C|chloro.*|NC_012920.*"  # organelles
    r"|U|Un([_.\d].*)?|Un(k|pl|a).*|NA|NaN|None|null|[-+.\d]*|\W*"  # no place
    r"|.*_(random|alt|fix|decoy|patch|hap\d+)|(GL|JH|K[BEINQVZ]|ML|MU|NT_)\d{6}.*"  # human contigs
    r"|([\dXY]{1,2})_[A-Z]{2}\d{6}.*|HLA-.*|HSCHR.*|hs3\dd\d|EBV|NC_007605.*|phiX.*",
    re.I,
)
_UNITS = ("", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX")
ROMAN = {"X" * (value // 10) + _UNITS[value % 10]: value for value in range(1, 40)}
_names: dict[int, tuple[str, str]] = {}  # each name met so far, and its plainest spelling


class ChromosomeCode(int):
    """A chromosome's number, which prints as its name."""

    def __str__(self) -> str:
        return _names[self][0] if self in _names else repr(self)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process learns the name."""
        return _unpickled, (int(self), _names.get(self))


def _unpickled(number: int, names: tuple[str, str] | None) -> ChromosomeCode:
    if names:
        _names.setdefault(number, names)
    return ChromosomeCode(number)


def named_chromosome(name: str) -> ChromosomeCode:
    """Names that differ only in a count, as 1A, 1B and 2A or I and II do, keep their order."""
    if parts := re.fullmatch(r"(\D*)(\d+)([A-Z]?)(.*)", name.upper(), re.S):
        series, place = f"{parts[1]}#{parts[4]}", 27 * int(parts[2]) + ord(parts[3] or "@") - 64
    else:
        series, place = ("", ROMAN[name]) if name in ROMAN else (name.upper(), 0)
    hashed, plain = zlib.crc32(series.encode()) + place, f"{series} {place}"
    while _names.setdefault(NAMED + hashed % NAMED, (name, plain))[1] != plain:
        hashed += 1  # among 50,000 scaffolds, two are likely to share a hash
    return ChromosomeCode(NAMED + hashed % NAMED)


X, ROMAN_NINE = named_chromosome("X"), named_chromosome("IX")


def chromosome_number(code: object) -> ChromosomeCode:
    """`chr1`, `01` and `1` are 1, and `chr1A` is `1A`. `NO_AUTOSOME` is `NOT_AUTOSOMAL`."""
    name = re.sub(r"^chr(?!om|[_.-])", "", str(code).strip(), flags=re.I)
    if digits := re.fullmatch(r"(\d{1,9})(?:\.0+)?", name):
        return ChromosomeCode(digits[1])
    return ChromosomeCode(NOT_AUTOSOMAL) if NO_AUTOSOME.fullmatch(name) else named_chromosome(name)


def autosome_number(code: object) -> ChromosomeCode:
    """The number of what is known to be analysed, so that X is not `NOT_AUTOSOMAL`."""
    return X if re.fullmatch(X_NAMES, str(code), re.I) else chromosome_number(code)


def chromosome_numbers(codes: pl.Series) -> pl.Series:
    """Each `chromosome_number`, and null for null. Beside a chromosome IX, X is the tenth."""
    runs = codes.rle().struct.unnest()  # files are mostly sorted, so there are few
    distinct = runs["value"].unique(maintain_order=True).drop_nulls()
    numbers = [int(chromosome_number(code)) for code in distinct]
    if ROMAN_NINE in numbers:
        numbers = [int(autosome_number(code)) for code in distinct]
    if not numbers:
        return codes.cast(pl.Int32)
    values = runs["value"].replace_strict(distinct, numbers, default=None, return_dtype=pl.Int32)
    each = pl.Series(codes.name, np.repeat(values.fill_null(0).to_numpy(), runs["len"].to_numpy()))
    return each.set(codes.is_null(), None) if codes.has_nulls() else each


def x_number(autosomes: int | None) -> int:
    """PLINK's number for X. That for Y is the next."""
    return (autosomes or HUMAN_AUTOSOMES) + 1


def sex_chromosomes(codes: pl.Series) -> pl.Series:
    """X or Y where a code names one, and else null."""
    distinct = codes.unique().drop_nulls()
    found = {
        code: name
        for name, pattern in (("X", X_NAMES), ("Y", Y_NAMES))
        for code in distinct.filter(distinct.str.contains(f"(?i)^(?:{pattern})$"))
    }
    kind = pl.Enum(["X", "Y"])
    if not found:
        return pl.repeat(None, len(codes), dtype=kind, eager=True)
    return codes.replace_strict(found, default=None, return_dtype=kind)


def chromosome_label(number: int) -> int | str:
    """A chromosome's name if it has one, and else its number."""
    return str(ChromosomeCode(number)) if number >= NAMED else int(number)


def with_chromosome_names(table: pl.DataFrame, column: str = "chrom") -> pl.DataFrame:
    """The table for output. If any chromosome has a name, `column` becomes text."""
    if not (table[column] >= NAMED).any():
        return table
    names = {number: str(ChromosomeCode(number)) for number in table[column].drop_nulls().unique()}
    return table.with_columns(pl.col(column).replace_strict(names, default=None))


def some_chromosomes(numbers: Iterable[int], count: int = 5) -> str:
    """The first few, for a message."""
    return examples([str(ChromosomeCode(number)) for number in numbers], count)


def parse_chromosomes(items: Sequence[object], autosomes: int | None = None) -> list[int]:
    """The chromosomes that `1-3,22` or `1A,1B` names. No number may exceed `autosomes`."""
    chosen: set[int] = set()
    names = [item.strip() for item in ",".join(map(str, items)).split(",")] if items else []
    roman = any(chromosome_number(name) == ROMAN_NINE for name in names)
    for item in names:
        numbers: Sequence[int] = [(autosome_number if roman else chromosome_number)(item)]
        if match := re.fullmatch(r"(?:chr)?(\d{1,4})-(?:chr)?(\d{1,4})", item, re.I):
            numbers = range(int(match[1]), int(match[2]) + 1)
        if not numbers or NOT_AUTOSOMAL in numbers:
            raise InputError(
                f"`chr={item}`: give autosomes by number, as in `chr=1-5,22`, or by name."
            )
        chosen.update(numbers)
    if autosomes and (beyond := [c for c in sorted(chosen) if autosomes < c < NAMED]):
        raise not_an_autosome(beyond[0], "For another species, give `autosomes`.")
    return sorted(map(ChromosomeCode, chosen))


def not_an_autosome(chrom: int, cure: str = "Leave it out of `chr`.") -> InputError:
    """The error for `chr=23`."""
    human = {23: "X", 24: "Y", 25: "XY", 26: "MT"}.get(chrom)
    what = f"in humans, that is {human}" if human else "humans have no such chromosome"
    return InputError(f"`chr={chrom}`: {what}, and only autosomes are analysed. {cure}")


def check_every_chromosome(path: object, chrom: pl.Series, present: Mask, what: str) -> None:
    """Refuse a file that should span the genome, and has `what` for no SNP of some chromosome.

    `chrom` is that of each SNP in use, and `present` marks those that the file covers.
    """
    table = pl.DataFrame({"chrom": chrom, "present": present})
    totals = table.group_by("chrom").agg(pl.len(), pl.sum("present")).sort("chrom")
    numbers, sizes, found = (column.to_numpy() for column in totals)
    rate = found.sum() / max(sizes[found > 0].sum(), 1)
    bare = np.flatnonzero(found == 0)
    if (rate * sizes[bare] >= EXPECTED_SNPS).any():
        raise InputError(
            f"{path}: it has no {what} on chromosome{'s' * (len(bare) > 1)} "
            f"{some_chromosomes(numbers[bare])}. "
            "Give a file that covers them, or name the chromosomes that you mean with `chr`."
        )


def check_species(source: str, numbers: list[int], autosomes: int | None) -> None:
    """Refuse to take chromosomes 23 and up of another species for sex chromosomes."""
    numbers = [number for number in numbers if number < NAMED]
    if autosomes is None and max(numbers, default=0) > HUMAN_CODES:
        raise InputError(
            f"{source}: it has a chromosome {max(numbers)}, so it is not human. "
            "Give the number of autosomes with `autosomes`."
        )
