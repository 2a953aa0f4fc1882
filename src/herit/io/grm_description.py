"""`P.grm.json`, which is ours and optional: a GRM's name, kind, `SnpSums` and checksums."""

import glob
import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from herit.data.grm import Grm, Kind, SnpSums, triangle_size
from herit.errors import InputError
from herit.io import checksums
from herit.io.grm_sets import DESCRIPTION, FLOAT, GRM_SUFFIXES, PAIRS, SPARSE, VALUES, GrmSet
from herit.io.output import output_path
from herit.io.transaction import atomic
from herit.settings.common import Location
from herit.version import VERSION

FORMAT_VERSION = 4
ROWS_PER_CHECKSUM = 256  # a part of the format

Checksums = dict[str, list[int]]
"""By a file's ending. A binary triangle has one for each run of `ROWS_PER_CHECKSUM` rows."""


@dataclass(frozen=True)
class Description:
    name: str
    kind: Kind
    sums: SnpSums | None = None
    checksums: Checksums = field(default_factory=dict)


def write_description(
    prefix: Location, grm: Grm, sums: Checksums, ending: str, listed_in: str
) -> None:
    """`ending` and `listed_in` follow `out` in the GRM's prefix and in the name of its list."""
    document = {
        "format": FORMAT_VERSION,
        "herit": VERSION,
        "name": grm.name,
        "kind": grm.kind,
        "makeup": grm.sums and asdict(grm.sums),
        "ending": ending,
        "listed_in": listed_in,
        "checksums": sums,
    }
    with atomic(output_path(prefix, DESCRIPTION)) as draft:
        draft.write_text(checksums.sealed(document))


def read_description(files: GrmSet) -> Description | None:
    """That of a GRM, if there is one and it is of these files."""
    prefix, path = files.prefix, output_path(files.prefix, DESCRIPTION)
    if not (files.whole_binary or files.ending == PAIRS) or not path.is_file():
        return None
    try:
        document: dict[str, Any] = json.loads(path.read_bytes())
        if document.get("format", 1) > FORMAT_VERSION:
            raise InputError(
                f"{path}: herit {document['herit']} wrote it in format {document['format']}, and "
                f"this is herit {VERSION}, which reads up to {FORMAT_VERSION}. Upgrade herit."
            )
        if "format" in document or "checksums" in document:
            if not checksums.is_intact(document):
                raise changed(prefix, DESCRIPTION)
        else:  # format 1 tells only whether another program has written a new GRM in its place
            with output_path(prefix, VALUES).open("rb") as file:
                if document["checksum"] != checksums.of_bytes(file.read(2**16)):
                    return None
        sums = document["makeup"] and SnpSums(**document["makeup"])
        kind, known = document.get("kind", "additive"), document.get("checksums", {})
        found = Description(str(document["name"]), kind, sums, known)
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{path}: it is damaged. Delete it, or make the GRM again.") from None
    return found if files.binary or _is_ours(prefix, PAIRS, known) else None


def files_under(out: Location) -> Iterator[Path]:
    """The GRMs and lists that herit wrote under this very `out`, and that are still its own."""
    prefixes: dict[Path, set[str]] = {}
    for path in Path(out).parent.glob(f"{glob.escape(Path(out).name)}.*grm.json"):
        prefix = str(path).removesuffix(DESCRIPTION)
        with suppress(OSError, ValueError, KeyError, TypeError):
            document = json.loads(path.read_bytes())
            if Path(prefix) == output_path(out, document["ending"]):
                first = triangle_size(ROWS_PER_CHECKSUM)
                start = np.fromfile(output_path(prefix, VALUES), FLOAT, first)
                if checksums.of_bytes(start) == document["checksums"][VALUES][0]:
                    text = [
                        e for e in (PAIRS, SPARSE) if _is_ours(prefix, e, document["checksums"])
                    ]
                    yield from (output_path(prefix, end) for end in (*GRM_SUFFIXES, *text))
                    listing = output_path(out, document["listed_in"])
                    prefixes.setdefault(listing, set()).add(Path(prefix).name)
    for listing, names in prefixes.items():
        with suppress(OSError, ValueError):
            if {Path(line).name for line in listing.read_text("utf-8").splitlines()} == names:
                yield listing


def changed(prefix: str, ending: str) -> InputError:
    """The error for a file that fails its checksum."""
    return InputError(
        f"{prefix}{ending}: it has changed since herit wrote the GRM, as its checksum shows. Copy "
        "the GRM's files again, or make it anew. If another program has since written a whole "
        f"GRM under this name, delete {prefix}{DESCRIPTION}."
    )


def _is_ours(prefix: str, ending: str, sums: Checksums) -> bool:
    """Whether a text file is as herit wrote it."""
    path = output_path(prefix, ending)
    return ending in sums and path.is_file() and sums[ending] == [checksums.of_file(path)]


def people_checksums(people: pl.DataFrame) -> list[int]:
    """Of the IDs and not of the bytes, so a change of line ends or separators does no harm."""
    return [checksums.of_column(people[name]) for name in ("fid", "iid")]
