"""The kinds of plot on the page, and their one style. They know nothing of results."""

import io
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from statistics import fmean, median
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from herit.data.arrays import Matrix
from herit.data.grouping import grouped
from herit.report import study_plots
from herit.report.page.analyses import Interval
from herit.report.table import one_line

COLOURS = study_plots.COLOURS[:6]
# Shape repeats what colour says, for readers and printers without it.
MARKERS = "osD^vP"
INK, GREY, FAINT = "#222222", "#8a8a8a", "#e9e9e9"
DASHED: Any = {"color": GREY, "linewidth": 0.8, "linestyle": (0, (4, 2))}
STYLE: Any = study_plots.STYLE | {
    "font.sans-serif": ["DejaVu Sans", "Arial"],
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": FAINT,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "legend.handletextpad": 0.3,
    "legend.columnspacing": 1,
}
# A plot this wide, in inches, can still be read on a phone. Two fit side by side on a desktop.
WIDTH = 4.6
LONGEST_LABEL = 30
MOST_SIDE_BY_SIDE, MOST_INTERVALS = 3, 200
# An interval this many times the usual width would squash the others, so it does not set the scale.
VAGUE = 6
MOST_NUMBERED = 8
MOST_DOTS = 2000


class RowEstimate(NamedTuple):
    """An estimate of one series, in one row of a forest."""

    row: str
    series: str
    estimate: Interval


class Curve(NamedTuple):
    name: str
    x: Sequence[float]
    y: Sequence[float]
    half: Sequence[float] | None = None


@contextmanager
def styled() -> Iterator[None]:
    """The page's style, whatever the user's own is. Figures are made and saved within it."""
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        # The browser draws the text, in fonts of its own.
        warnings.filterwarnings("ignore", "Glyph .* missing|constrained_layout not applied")
        yield


def rendered(figure: Figure, kind: str, name: str) -> bytes:
    """An SVG or PDF file, the same on every run. No two names share an ID in their SVG."""
    unsaid = ("Date", "Creator", "Format", "Type") if kind == "svg" else ("CreationDate",)
    with rc_context({"svg.hashsalt": name}), io.BytesIO() as file:
        figure.savefig(file, format=kind, metadata=dict.fromkeys(unsaid))
        return file.getvalue()


def inline(svg: bytes) -> str:
    """An SVG file as an element of a page, without the group IDs that every figure repeats."""
    text = svg.decode()
    return re.sub(r'<g id="[^"]*"', "<g", text[text.index("<svg") :])


def shortened(label: str) -> str:
    """Long names often differ only at one end, so both are kept."""
    label, keep = one_line(label), LONGEST_LABEL // 2
    return label if len(label) <= LONGEST_LABEL else f"{label[:keep]}…{label[1 - keep :]}"


def is_crowded(points: Sequence[RowEstimate]) -> bool:
    """Whether a forest shows dots and their means, for lack of room for intervals."""
    most = max(map(len, grouped(points, lambda point: point.row).values()))
    series = len({point.series for point in points})
    return most > 1 and (series > MOST_SIDE_BY_SIDE or len(points) > MOST_INTERVALS)


def is_dense(points: Sequence[RowEstimate]) -> bool:
    """Whether a forest shows each row's range and quartiles, since dots would hide each other."""
    return len(points) > MOST_DOTS and is_crowded(points)


def forest(
    rows: Sequence[str],
    points: Sequence[RowEstimate],
    axis: str,
    null: float | None = None,
    marks: Mapping[str, float] | None = None,
) -> Figure:
    """Estimates by row, with a line at `null` and a tick at each row's mark."""
    series = grouped(points, lambda point: point.series)
    crowded, place = is_crowded(points), {row: at for at, row in enumerate(rows)}
    abreast = not crowded and len(points) > len({point.row for point in points})
    height = 0.1 + 0.09 * len(series) if abreast else 0.24 if len(rows) <= 30 else 0.17
    figure, ax = _rows(rows, height, axis, abreast * 0.2 * len(series))
    estimates = [Interval(p.estimate.value) if crowded else p.estimate for p in points]
    ax.set_xlim(limits := _limits(estimates, points, null, marks or {}))
    if null is not None:
        ax.axvline(null, **DASHED)
    if is_dense(points):
        _boxes(ax, points, place, limits)
    elif crowded:
        _dots(ax, points, [place[p.row] for p in points], limits, color=GREY, alpha=0.45, ms=2.6)
        means = [
            RowEstimate(row, "", Interval(fmean(point.estimate.value for point in own)))
            for row, own in grouped(points, lambda point: point.row).items()
        ]
        _dots(ax, means, [place[p.row] for p in means], limits, color=COLOURS[0], marker="D", ms=5)
    groups = series if abreast else {} if crowded else {"": list(points)}
    handles = []
    for at, own in enumerate(groups.values()):
        y = [place[p.row] + 0.7 * ((at + 0.5) / len(groups) - 0.5) for p in own]
        value, half = np.array([(p.estimate.value, p.estimate.half or 0) for p in own]).T
        ends = np.clip([value - half, value + half], *limits)
        ax.hlines(y, ends[0], ends[1], color=COLOURS[at], linewidth=1.2)
        handles.append(_dots(ax, own, y, limits, color=COLOURS[at], marker=MARKERS[at], ms=4.2))
    if marks:
        ax.plot(list(marks.values()), [place[row] for row in marks], "|", color=INK, ms=11, mew=1.3)
    if abreast:
        _legend(figure, handles, list(series))
    return figure


def ranked(estimates: Sequence[Interval], across: str, up: str, null: float | None) -> Figure:
    """Estimates from the lowest to the highest, where they are too many to name."""
    figure = Figure((WIDTH, 3), layout="constrained")
    ax = figure.subplots()
    value, half = np.array(sorted((each.value, each.half or 0) for each in estimates)).T
    ranks = 1 + np.arange(len(value))
    ax.fill_between(
        ranks, value - half, value + half, step="mid", color=COLOURS[0], alpha=0.25, lw=0
    )
    ax.plot(ranks, value, color=COLOURS[0], linewidth=1.4)
    if null is not None:
        ax.axhline(null, **DASHED)
    limits = _limits(estimates, [RowEstimate("", "", each) for each in estimates], null, {})
    ax.set(xlabel=across, ylabel=up, ylim=limits)
    ax.grid()
    return figure


def bars(
    rows: Sequence[str],
    values: Sequence[float | None],
    axis: str,
    halves: Sequence[float] | None = None,
    bold: int = 0,
) -> Figure:
    """A bar per row, with its value and a line that reaches `halves` to each side."""
    figure, ax = _rows(rows, 0.24, axis)
    lengths = np.array([value or 0 for value in values])
    line = {"linewidth": 0.8, "ecolor": INK}
    drawn = ax.barh(range(len(rows)), lengths, 0.62, color=COLOURS[0], xerr=halves, error_kw=line)
    texts = [
        "not ranked" if v is None else f"{v:,.1f}" if at else "best" for at, v in enumerate(values)
    ]
    ax.bar_label(drawn, texts, padding=3, size=8)
    ax.get_yticklabels()[bold].set_fontweight("bold")
    ax.set_xlim(0, 1.2 * np.max(lengths + (halves or 0)) or 1)
    return figure


def curves(lines: Sequence[Curve], across: str, up: str, diagonal: bool = False) -> Figure:
    """Lines, or points where there are intervals. Too many for a legend are drawn alike."""
    figure = Figure((WIDTH, 3.5), layout="constrained")
    ax = figure.subplots()
    named, handles = len(lines) <= len(COLOURS), []
    for at, line in enumerate(lines):
        style: dict[str, Any] = {"color": COLOURS[0], "alpha": 0.35, "linewidth": 0.8}
        if named:
            style = {"color": COLOURS[at], "marker": MARKERS[at], "ms": 3.2, "linewidth": 1.2}
        if named and line.half is not None:
            y, half = np.array(line.y), np.array(line.half)
            ax.vlines(line.x, y - half, y + half, color=COLOURS[at], linewidth=0.8, alpha=0.55)
        if named and diagonal:
            style["linestyle"] = "none"
        handles += ax.plot(line.x, line.y, **style)
    if diagonal:
        ax.axline((lines[0].x[0],) * 2, slope=1, **DASHED)
    ax.set(xlabel=across, ylabel=up)
    ax.grid()
    if named:
        _legend(figure, handles, [line.name for line in lines])
    return figure


def panels(lines: Mapping[str, Sequence[Curve]], across: str, up: str, null: float) -> Figure:
    """A small plot under each title, whose lines have whole numbers for `x`."""
    columns = min(len(lines), 2)
    rows = -(-len(lines) // columns)
    figure = Figure((WIDTH, 1 + 1.3 * rows), layout="constrained")
    names = list(dict.fromkeys(line.name for own in lines.values() for line in own))
    handles = {}
    for place, (title, own) in enumerate(lines.items(), start=1):
        ax = figure.add_subplot(rows, columns, place)
        ax.axhline(null, **DASHED)
        for line in own:
            at = names.index(line.name)
            x = np.add(line.x, 0.12 * (at - (len(names) - 1) / 2))
            style: dict[str, Any] = {"color": COLOURS[at], "marker": MARKERS[at], "ms": 3.2}
            handles[line.name] = ax.errorbar(x, line.y, line.half, linewidth=1, **style)
        ax.set_title(shortened(title), size=8)
        ax.set_xticks(own[0].x)
        ax.tick_params(labelsize=8)
    figure.supxlabel(across, size=9)
    figure.supylabel(up, size=9)
    if len(names) > 1:
        _legend(figure, list(handles.values()), list(handles))
    return figure


def matrix(names: Sequence[str], values: Matrix, starred: Matrix, scale: str) -> Figure:
    """The lower triangle of correlations. Cells without a value are grey."""
    count = len(names) - 1
    side = max(WIDTH, 2.4 + (0.15 if count <= 50 else 0.11) * count)
    figure = Figure((side, side - 0.8 if count > 2 else 2.6), layout="constrained")
    ax = figure.subplots()
    values, starred, upper = values[1:, :-1], starred[1:, :-1], ~np.tri(count, dtype=bool)
    colours = colormaps["RdBu_r"].with_extremes(bad="#bdbdbd")
    ax.imshow(np.dstack([colours((values + 1) / 2)[..., :3], ~upper]), interpolation="none")
    size = 9 if count <= 20 else 7.5 if count <= 50 else 7
    ax.set_yticks(range(count), list(map(shortened, names[1:])), size=size)
    labels = list(map(shortened, names[:-1]))
    turn = 40 if count <= 20 else 90
    ax.set_xticks(
        range(count), labels, size=size, rotation=turn, ha="right", rotation_mode="anchor"
    )
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    dark = np.abs(np.nan_to_num(values)) > 0.6
    if count <= MOST_NUMBERED:
        for y, x in np.argwhere(~upper & ~np.isnan(values)):
            text, ink = (
                f"{values[y, x]:.2f}" + "•" * int(starred[y, x]),
                "white" if dark[y, x] else INK,
            )
            ax.text(x, y, text, ha="center", va="center", size=9 if count < 6 else 6.5, color=ink)
    else:
        for shade, ink in (dark, "white"), (~dark, INK):
            y, x = np.nonzero(shade & ~upper & (starred > 0))
            ax.plot(x, y, "o", ms=2, color=ink)
    key = ScalarMappable(Normalize(-1, 1), colours)
    figure.colorbar(key, ax=ax, label=scale, shrink=min(0.9, 2.4 / side + 0.2))
    return figure


def _rows(rows: Sequence[str], height: float, axis: str, more: float = 0) -> tuple[Figure, Axes]:
    figure = Figure((WIDTH, 0.65 + more + max(height * len(rows), 0.6)), layout="constrained")
    ax = figure.subplots()
    ax.set_yticks(range(len(rows)), list(map(shortened, rows)), size=9 if len(rows) <= 30 else 8)
    ax.set(ylim=(len(rows) - 0.4, -0.6), xlabel=axis)
    ax.locator_params("x", nbins=5)
    ax.tick_params("y", length=0)
    ax.spines["left"].set_visible(False)
    ax.grid(axis="x")
    if len(rows) > 30:  # a tall plot needs its scale at both ends, and a guide for the eye
        ax.tick_params("x", top=True, labeltop=True)
        ax.hlines(
            range(len(rows)), 0, 1, FAINT, transform=ax.get_yaxis_transform(), lw=0.5, zorder=0
        )
    return figure, ax


def _limits(
    drawn: Sequence[Interval],
    points: Sequence[RowEstimate],
    null: float | None,
    marks: Mapping[str, float],
) -> tuple[float, float]:
    """Room for all but the estimates that are too vague to differ from the usual one."""
    usual = median(point.estimate.half or 0 for point in points)
    centre = median(point.estimate.value for point in points)
    ends = [centre, *marks.values(), *([] if null is None else [null])]
    for (value, half), (_, _, (_, whole)) in zip(drawn, points, strict=True):
        if not usual or (whole or 0) <= VAGUE * usual or abs(value - centre) > (whole or 0):
            ends += [value - (half or 0), value + (half or 0)]
    low, high = min(ends), max(ends)
    margin = 0.05 * max(high - low, 1e-6 * abs(high)) or 0.05
    return low - margin, high + margin


def _dots(
    ax: Axes,
    points: Sequence[RowEstimate],
    y: Sequence[float],
    limits: tuple[float, float],
    **style: Any,
) -> Any:
    """Markers, with an arrowhead at the edge for each value that is off the scale."""
    x, at = np.array([point.estimate.value for point in points]), np.array(y)
    style = {"marker": "o", "linestyle": "none", "mew": 0, **style}
    for off, edge, head in (x < limits[0], limits[0], "<"), (x > limits[1], limits[1], ">"):
        if off.any():
            arrow: dict[str, Any] = style | {"marker": head, "ms": 6, "clip_on": False}
            ax.plot(np.full(off.sum(), edge), at[off], **arrow)
    return ax.plot(x, at, **style)[0]


def _boxes(
    ax: Axes, points: Sequence[RowEstimate], place: Mapping[str, int], limits: tuple[float, float]
) -> None:
    """Each row's range, its middle half and its median."""
    rows = grouped(points, lambda point: point.row)
    values = ([point.estimate.value for point in own] for own in rows.values())
    marks = np.array([np.percentile(own, [0, 25, 50, 75, 100]) for own in values]).T
    y, ends = [place[row] for row in rows], np.clip(marks, *limits)
    ax.hlines(y, ends[0], ends[4], color=GREY, linewidth=0.7)
    ax.hlines(y, ends[1], ends[3], color=COLOURS[0], linewidth=4)
    medians = [RowEstimate(row, "", Interval(at)) for row, at in zip(rows, marks[2], strict=True)]
    _dots(ax, medians, y, limits, color=INK, marker="D", ms=4)


def _legend(figure: Figure, handles: Sequence[Any], names: Sequence[str]) -> None:
    labels = list(map(shortened, names))
    across = max(1, 60 // (max(map(len, labels)) + 6))
    figure.legend(handles, labels, loc="outside upper right", ncols=min(across, len(labels)))
