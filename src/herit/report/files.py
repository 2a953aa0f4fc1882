"""The files of an estimator: `O.json`, `O.tsv`, `O.components.tsv`, and its further tables."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from herit.core.fit import Results, Row
from herit.core.settings import Location
from herit.core.version import VERSION
from herit.formats.output import atomic, output_path, together, write_rows


def result_suffixes(tables: Iterable[str] = ()) -> list[str]:
    """The endings that `write_results` uses."""
    return [".json", ".tsv", ".components.tsv", *(f".{name}.tsv" for name in tables)]


@together()
def write_results(results: Results, out: Location, command: Sequence[str]) -> list[Path]:
    """Write the tables, and the JSON last."""
    fits, components = results.rows("fits"), results.rows("components")
    tables: dict[str, Sequence[Row]] = {".tsv": fits, ".components.tsv": components}
    tables |= {f".{name}.tsv": rows for name, rows in results.tables.items()}
    written = [write_rows(output_path(out, suffix), rows) for suffix, rows in tables.items()]
    return [write_json(results, output_path(out, ".json"), command), *written]


def write_json(results: Results, path: Path, command: Sequence[str]) -> Path:
    """Write all that a command found, and the settings that would repeat it."""
    document = {
        "herit": VERSION,
        "command": command,
        "notes": results.notes,
        "settings": results.settings,
        "fits": [asdict(fit) for fit in results.fits],
        **results.tables,
    }
    with atomic(path) as draft:
        draft.write_text(json.dumps(_plain(document), indent=1, allow_nan=False) + "\n")
    return path


def _plain(value: Any) -> Any:
    """What JSON can hold. A number that does not exist is null."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Path):
        return str(value)
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
