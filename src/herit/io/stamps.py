"""Telling whether saved work was made from the same settings and files."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from herit.data.tagging import Tagging
from herit.io.chromosomes import spellings_on_disk
from herit.io.text.source import on_disk
from herit.settings.common import InMemory, Location


def stamps(patterns: Iterable[Location]) -> list[tuple[str, int, int]]:
    """The size and time of each file, with `@` standing for any chromosome.

    A pipe has those of its copy, so that no work is resumed from what another pipe gave.
    """
    names = {p.replace("@", at) for p in map(str, patterns) for at in ("@", *spellings_on_disk(p))}
    paths = {name: on_disk(Path(name)) for name in sorted(names)}
    found = {name: path.stat() for name, path in paths.items() if path.is_file()}
    return [(name, status.st_size, status.st_ctime_ns) for name, status in found.items()]


def digest(*parts: object) -> str:
    """A short name for some settings and stamps."""
    text = json.dumps(parts, default=_identity)
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def _identity(part: object) -> object:
    if isinstance(part, Tagging | pl.Series):
        part = InMemory(part, "data")
    return (
        part.checksum
        if isinstance(part, InMemory)
        else getattr(part, "__dict__", None) or str(part)
    )
