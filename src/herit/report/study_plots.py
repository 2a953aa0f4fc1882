"""A study's plots, after Figures 1 to 5 of Evans et al. 2018."""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from herit.data.fit import Row
from herit.data.grouping import grouped
from herit.data.tails import Z_95
from herit.io.transaction import atomic
from herit.report.table import one_line

# Okabe and Ito's colours, which stay apart under colour blindness. Hatches follow the eighth.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#999999")
HATCHES = ("", "///", "...", "xxx")
# A name such as "$5 arrays" is text, not a formula.
STYLE: Any = {"text.parse_math": False, "text.usetex": False, "font.size": 9}
MAF_BIN = "maf_"
MOST_INCHES = 60
PANEL_HEIGHT = 2.4


def draw(kind: str, cells: Sequence[Row], parts: Sequence[Row]) -> Figure | None:
    """One figure of a grid, unless the grid has nothing of that kind to show."""
    rows = [row for row in parts if row["component"].startswith(MAF_BIN)]
    rows = rows if kind == "spectrum" else list(cells)
    return None if all(row.get("mean") is None for row in rows) else FIGURES[kind](rows)


def plot(kind: str, title: str, path: Path, cells: Sequence[Row], parts: Sequence[Row]) -> bool:
    """Save that figure, if there is one."""
    with rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|constrained_layout not applied")
        if (figure := draw(kind, cells, parts)) is None:
            return False
        figure.suptitle(one_line(title))
        with atomic(path) as draft:
            figure.savefig(draft, dpi=130)
    return True


def _means(rows: Sequence[Row], across: str, colour: str, panels: Sequence[str]) -> Figure:
    """Bars of the mean estimate, with its 95% Monte Carlo interval, and the truth in black."""
    places, series = _distinct(rows, across), _distinct(rows, colour)
    figure, axes = _panels(rows, panels, len(places) * (0.16 * len(series) + 0.3))
    width, handles = 0.84 / len(series), {}
    for own, ax in axes:
        for row in own:
            at = series.index(row[colour])
            x = places.index(row[across]) + (at - (len(series) - 1) / 2) * width
            (handles[at],) = ax.bar(
                x,
                row.get("mean") or 0,
                width,
                yerr=Z_95 * (row.get("mean_mc_se") or 0),
                color=COLOURS[at % len(COLOURS)],
                hatch=HATCHES[at // len(COLOURS) % len(HATCHES)],
                error_kw={"elinewidth": 0.8},
            )
            if failures := row.get("failures"):
                ax.text(x, 0, f" {failures} failed", rotation=90, ha="center", va="bottom", size=6)
            if (truth := row.get("simulated_h2", row.get("truth"))) is not None:
                ax.hlines(truth, x - width / 2, x + width / 2, "black")
        ax.axhline(0, color="black", linewidth=0.5)
        ax.set_ylabel("Mean estimate of h²")
    _label(axes[-1][1], places)
    shown = sorted(handles)
    labels = [one_line(series[at]) for at in shown]
    figure.legend([handles[at] for at in shown], labels, loc="outside right center", title=colour)
    figure.supxlabel("Black lines: the simulated h². Whiskers: 95% intervals of the mean.", size=8)
    return figure


def _bias(rows: Sequence[Row]) -> Figure:
    """For each method, a box of the absolute bias over the cohorts and scenarios."""
    methods = _distinct(rows, "method")
    figure, axes = _panels(rows, ["view"], 0.6 * len(methods))
    for own, ax in axes:
        own = [row for row in own if None not in (row.get("mean"), row.get("total_bias"))]
        biases = [[abs(r["total_bias"]) for r in own if r["method"] == name] for name in methods]
        ax.boxplot(biases, positions=range(len(methods)), medianprops={"color": COLOURS[5]})
        for at, values in enumerate(biases):
            ax.plot(at + np.linspace(-0.1, 0.1, len(values)), values, ".", color=COLOURS[0])
        ax.set_ylabel("Absolute bias")
    axes[0][1].set_ylim(bottom=0)
    _label(axes[-1][1], methods)
    return figure


FIGURES: dict[str, Callable[[Sequence[Row]], Figure]] = {
    "methods": lambda rows: _means(rows, "method", "scenario", ["cohort", "view"]),
    "scenarios": lambda rows: _means(rows, "scenario", "method", ["cohort", "view"]),
    "spectrum": lambda rows: _means(rows, "component", "method", ["cohort", "view", "scenario"]),
    "bias": _bias,
}


def _panels(
    rows: Sequence[Row], keys: Sequence[str], inches: float
) -> tuple[Figure, list[tuple[list[Row], Axes]]]:
    """A panel for each combination of the keys, one below another, on the same scales."""
    groups = grouped(rows, lambda row: ", ".join(f"{key} {row[key]}" for key in keys))
    size = max(inches, 4) + 3, PANEL_HEIGHT * len(groups) + 1.6
    figure = Figure((min(size[0], MOST_INCHES), min(size[1], MOST_INCHES)), layout="constrained")
    axes = figure.subplots(len(groups), sharex=True, sharey=True, squeeze=False)[:, 0]
    for title, ax in zip(groups, axes, strict=True):
        ax.set_title(one_line(title), loc="left", size=9)
        ax.spines[["top", "right"]].set_visible(False)
    return figure, list(zip(groups.values(), axes, strict=True))


def _label(ax: Axes, names: Sequence[str]) -> None:
    labels = list(map(one_line, names))
    ax.set_xticks(range(len(names)), labels, rotation=30, ha="right", rotation_mode="anchor")


def _distinct(rows: Sequence[Row], key: str) -> list[str]:
    return list(dict.fromkeys(row[key] for row in rows))
