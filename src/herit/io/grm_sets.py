"""Which files make up the GRM under a prefix.

The relationships are binary (`.grm.bin`), a list of all pairs (GCTA's `.grm.gz`, PLINK's `.grm`) or
sparse (`.grm.sp`). Text may be compressed. Each can come in pieces that hold some rows of the
triangle: GCTA's `P.part_3_1.grm.bin`, with the people of those rows beside it, or PLINK's
`P.grm.bin.1`, with one list of everyone.
"""

import glob
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from herit.errors import InputError, examples
from herit.io.output import output_path

VALUES, DIVISORS, PEOPLE, DESCRIPTION = ".grm.bin", ".grm.N.bin", ".grm.id", ".grm.json"
GRM_SUFFIXES = (VALUES, DIVISORS, PEOPLE, DESCRIPTION)
FLOAT = np.dtype("<f4")  # of the binary files
PAIRS, SPARSE = ".grm.gz", ".grm.sp"
DOMINANCE = ".d"  # what GCTA puts before the ending of a dominance GRM

PART = r"\.part_(?P<parts>\d+)_(?P<part>\d+)"
ENDING = r"(?P<form>\.grm(?:\.bin|\.sp)?)(?:\.(?P<piece>\d+))?(?P<packed>(?<!bin)\.(?:gz|zst))?"


@dataclass(frozen=True)
class GrmSet:
    """The files of one format, in the order of their rows. `others` are formats passed over."""

    prefix: str
    ending: str
    values: tuple[Path, ...]
    people: tuple[Path, ...]
    others: tuple[str, ...] = ()

    @property
    def binary(self) -> bool:
        return self.ending == VALUES

    @property
    def sparse(self) -> bool:
        return self.ending.startswith(SPARSE)

    @property
    def whole_binary(self) -> bool:
        return self.values == (output_path(self.prefix, VALUES),)

    @property
    def divisors(self) -> tuple[Path, ...]:
        """The binary files of the divisors, which need not exist."""
        names = (DIVISORS.join(str(path).rsplit(VALUES, 1)) for path in self.values)
        return tuple(map(Path, names)) if self.binary else ()


def is_grm(given: str) -> bool:
    """Whether this is the prefix of a GRM, or the name of one of its files."""
    return bool(_formats(_split(given)[0]))


def find_grm(given: str) -> GrmSet:
    """The GRM of a prefix. An ending chooses a format, and else a whole `.grm.bin` comes first."""
    prefix, typed = _split(given)
    piece = re.fullmatch(rf"(.*){PART}(\.d)?", prefix)
    if piece and int(piece["parts"]) > 1:
        raise InputError(
            f"{given}: this is one piece from GCTA's --make-grm-part. Give "
            f"{piece[1]}{piece[4] or ''}, once, which stands for them all."
        )
    formats = _formats(prefix)
    chosen = [key for key in formats if typed in (None, key[0])]
    if not chosen:
        raise InputError(
            f"{prefix}{typed or VALUES}: there is no such file. Give the path of a {VALUES}, "
            f"{PAIRS} or {SPARSE} file, or the prefix of its pieces."
        )
    whole = [key for key in chosen if not key[1] and (typed or key[0] == VALUES)]
    names = {key: examples([m.string for m in formats[key].values()]) for key in formats}
    if len(chosen := whole or chosen) > 1:
        cure = "Give the one that you mean with its ending."
        if len({ending for ending, _ in chosen}) == 1:
            cure = "They are pieces of different runs: remove those of the earlier one."
        found = "; ".join(names[key] for key in chosen)
        raise InputError(f"{prefix}: several GRMs have this prefix ({found}). {cure}")
    (key,) = chosen
    ending, pieces, folder = key[0], formats[key], Path(prefix).parent
    count = int(pieces[min(pieces)]["parts"] or max(pieces))
    if (absent := next(n for n in range(1, len(pieces) + 2) if n not in pieces)) <= count:
        raise InputError(
            f"{prefix}: piece {absent} of its {ending} is missing, and {len(pieces)} of {count} "
            "are there. Make or copy the rest."
        )
    ordered = [pieces[number] for number in range(1, count + 1)]
    people = dict.fromkeys(folder / (m.string[: m.start("form")] + PEOPLE) for m in ordered)
    others = () if typed else tuple(name for own, name in names.items() if own != key)
    return GrmSet(prefix, ending, tuple(folder / m.string for m in ordered), (*people,), others)


def _split(given: str) -> tuple[str, str | None]:
    """The prefix, and the format if an ending names one."""
    found = re.fullmatch(rf"(.*)(?:{ENDING}|\.grm\.(?:id|json|N\.bin))", given, re.DOTALL)
    if not found or _formats(given):
        return given, None
    return found[1], found["form"] and found["form"] + (found["packed"] or "")


def _formats(prefix: str) -> dict[tuple[str, str], dict[int, re.Match[str]]]:
    """The names of files by their ending and their kind of pieces, and then by number."""
    folder, name = Path(prefix).parent, Path(prefix).name
    stem = name.removesuffix(DOMINANCE)
    pattern = f"{re.escape(stem)}(?:{PART})?{re.escape(name[len(stem) :])}{ENDING}"
    formats: dict[tuple[str, str], dict[int, re.Match[str]]] = {}
    for path in sorted(folder.glob(f"{glob.escape(stem)}.*grm*")):
        if (found := re.fullmatch(pattern, path.name)) and path.is_file():
            cut = found["parts"] or ("parallel" if found["piece"] else "")
            own = formats.setdefault((found["form"] + (found["packed"] or ""), cut), {})
            own[int(found["part"] or found["piece"] or 1)] = found
    return formats
