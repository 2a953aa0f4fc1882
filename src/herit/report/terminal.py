"""Short tables for the terminal, as plain text that survives a pipe."""

import math
from collections.abc import Sequence

from rich.cells import cell_len

from herit.core.fit import Row


def with_se(value: float | None, se: float | None = None) -> str | None:
    """An estimate as `0.1234 (0.0123)`, with four significant digits where it is small."""
    if value is None or not math.isfinite(value):
        return None
    size = max(abs(value), se if se is not None and math.isfinite(se) else 0)
    digits = 4 if size >= 0.01 or size == 0 else 3 - math.floor(math.log10(size))
    style = f".{digits}f" if digits <= 7 and size < 1e5 else ".3e"
    return f"{value:{style}}" + (f" ({se:{style}})" if se is not None and math.isfinite(se) else "")


def render(title: str, rows: Sequence[Row]) -> str:
    """Rows under their keys, in aligned columns. Columns with no value are left out."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    names = [name for name in names if any(row.get(name) is not None for row in rows)]
    cells = [names, *([_cell(row.get(name)) for name in names] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    words = [any(_is_word(cell) for cell in column[1:]) for column in zip(*cells, strict=True)]
    lines = ["  ".join(map(_padded, line, widths, words)).rstrip() for line in cells]
    return "\n".join([printable(title), *lines] if title else lines)


def printable(text: str) -> str:
    """Text without the control characters that a terminal would act on."""
    return "".join(c if c.isprintable() or c == "\n" else "?" for c in text)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return with_se(value) or "-"
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    return "-" if value is None else printable(str(value))


def _is_word(cell: str) -> bool:
    return not set(cell) <= set("0123456789.,+-e() ")


def _padded(cell: str, width: int, left: bool) -> str:
    padding = " " * (width - cell_len(cell))
    return cell + padding if left else padding + cell
