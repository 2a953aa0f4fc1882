"""Values as the text of a cell, for the terminal and the page alike."""

import math

from herit.core.fit import Fit
from herit.models.catalogue import ALPHA_SUFFIX


def with_se(value: float | None, se: float | None = None) -> str | None:
    """An estimate as `0.1234 (0.0123)`, with four significant digits where it is small."""
    if value is None or not math.isfinite(value):
        return None
    size = max(abs(value), se if se is not None and math.isfinite(se) else 0)
    digits = 4 if size >= 0.01 or size == 0 else 3 - math.floor(math.log10(size))
    style = f".{digits}f" if digits <= 7 and size < 1e5 else ".3e"
    return f"{value:{style}}" + (f" ({se:{style}})" if se is not None and math.isfinite(se) else "")


def printable(text: str) -> str:
    """Text without the control characters that a terminal would act on."""
    return "".join(c if c.isprintable() or c == "\n" else "?" for c in text)


def formatted(value: float | None, style: str) -> str | None:
    return None if value is None else format(value, style)


def model_name(model: str, variant: str | None) -> str:
    return model if variant is None else f"{model} ({variant})"


def alpha_text(fit: Fit) -> str | None:
    """Alpha with its SE, or the bound on it, where it was fitted."""
    if not fit.converged or not fit.model.endswith(ALPHA_SUFFIX):
        return None
    bound = getattr(fit, "alpha_bound", None)
    return (
        f"{bound} {fit.alpha:g}"
        if bound and fit.alpha is not None
        else with_se(fit.alpha, fit.alpha_se)
    )
