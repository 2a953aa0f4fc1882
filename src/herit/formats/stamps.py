"""Telling whether saved work was made from the same settings and files."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

from herit.core.settings import Location

MOST_CHROMOSOMES = 100


def stamps(patterns: Iterable[Location]) -> list[tuple[str, int, int]]:
    """The size and time of each file, with `@` standing for any chromosome."""
    names = {str(p).replace("@", str(chrom)) for p in patterns for chrom in range(MOST_CHROMOSOMES)}
    found = {name: Path(name).stat() for name in sorted(names) if Path(name).is_file()}
    return [(name, status.st_size, status.st_ctime_ns) for name, status in found.items()]


def digest(*parts: object) -> str:
    """A short name for some settings and stamps."""
    text = json.dumps(parts, default=lambda part: getattr(part, "__dict__", None) or str(part))
    return hashlib.sha256(text.encode()).hexdigest()[:24]
