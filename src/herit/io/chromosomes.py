"""Sets of files with one per chromosome."""

import glob
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from herit.data.chromosomes import NAMED, ROMAN_NINE, ChromosomeCode, X, autosome_number
from herit.errors import InputError, examples
from herit.settings.common import Location, Source


def chromosome_files(
    pattern: Source, wanted: Sequence[int], ending: str = ""
) -> dict[int | None, Any]:
    """The file of each wanted chromosome, where `@` stands for it, and else `{None: file}`.

    A file that really has `@` in its path is taken as it is, and so is data in memory.
    """
    if not isinstance(pattern, str | Path):
        return {None: pattern}
    name = f"{pattern}{ending}"
    if "@" not in name or Path(name).exists():
        return {None: Path(name)}
    spelled = _named_on_disk(name) if max(wanted, default=0) >= NAMED else {}
    files: dict[int | None, Any] = {
        c: Path(name.replace("@", spelled.get(c) or str(ChromosomeCode(c)))) for c in wanted
    }
    absent = [path for path in files.values() if not path.exists()]
    if len(absent) == len(files):
        raise InputError(f"{name}: no file matches, such as {absent[0]}. Check the path.")
    if absent:
        raise InputError(
            f"{name}: the set lacks {examples(absent)}. Add what is missing, or name the "
            "chromosomes that you mean with `chr`."
        )
    return files


def chromosomes_on_disk(pattern: Location, ending: str = "") -> list[int]:
    """The chromosomes that `@` can stand for."""
    name = f"{pattern}{ending}"
    numbers = [int(text) for text in spellings_on_disk(name) if text.isdecimal()]
    named = _named_on_disk(name)
    if numbers:  # only the like of 2A, since `all` or `merged` may lie beside them
        named = {c: text for c, text in named.items() if re.fullmatch(r"\d+[A-Za-z]", text)}
    if ROMAN_NINE not in named:
        named.pop(X, None)
    return sorted(map(ChromosomeCode, [*numbers, *named]))


def _named_on_disk(name: str) -> dict[int, str]:
    """A name has a count in it, in Arabic or Roman numerals, and a dot only before a version."""
    likely = re.compile(r"(?!(?i:chr)\d+$)([^\W\d]*\d+[A-Za-z]{0,2}(\.\d+)?|(?i:chr)?[IVX]+)")
    found = {
        autosome_number(text): text for text in spellings_on_disk(name) if likely.fullmatch(text)
    }
    return {number: text for number, text in found.items() if number >= NAMED}


def spellings_on_disk(name: str) -> list[str]:
    """Each text that makes `name` a file, in the place of `@`."""
    parts = str(Path(name)).split("@")  # with no doubled slash, which glob would not give back
    pattern = re.compile("(.+)".join(map(re.escape, parts)))
    found = glob.glob("*".join(map(glob.escape, parts)))  # noqa: PTH207
    return sorted(m[1] for m in map(pattern.fullmatch, found) if m and m.groups())
