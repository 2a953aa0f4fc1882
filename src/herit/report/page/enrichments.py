"""The plots of annotations: each trait's enrichment, means over traits, and quintiles."""

from collections.abc import Iterator, Sequence
from statistics import fmean

import numpy as np

from herit.data.grouping import grouped
from herit.report.contents import rows_of
from herit.report.page import drawing
from herit.report.page.analyses import Analysis, Interval, annotations, interval, row_interval
from herit.report.page.drawing import Curve, RowEstimate
from herit.report.page.forests import Plot, captioned

MOST_ANNOTATIONS, MOST_MEANS, MOST_PANELS = 100, 30, 12
ENRICHMENT = "An annotation's share of h², over its share of the SNPs. 1 is no enrichment."
# For each mean over traits: its axis, the value that means no effect, and its caption.
MEANS = {
    "enrichment": ("Enrichment", 1, ENRICHMENT),
    "tau_star": (
        *("τ*", 0),
        "The change in a SNP's h² for one SD of an annotation, given the others, over the mean.",
    ),
}


def by_annotation(analysis: Analysis) -> Iterator[Plot]:
    """The means over traits, if there are any, and then each trait's enrichments."""
    kind = analysis.fits[0].method, analysis.fits[0].model
    meta = [row for row in rows_of(analysis.run, "meta") if (row["method"], row["model"]) == kind]
    for name, (axis, null, caption) in MEANS.items():
        if points := [
            RowEstimate(row["name"], "", mean) for row in meta if (mean := row_interval(row, name))
        ]:
            rows, shown, cut = most_significant(points, null, MOST_MEANS)
            title = analysis.title(f"{axis}, as a random-effects mean over traits")
            file = f"meta-{name.replace('_', '-')}"
            yield captioned(file, title, caption + cut, rows, shown, axis, null)
    points = [
        RowEstimate(part.name, fit.trait, value)
        for fit in analysis.fits
        for part in annotations(fit)
        if (value := interval(fit, "enrichment", part))
    ]
    rows, shown, cut = most_significant(
        points, 1, MOST_MEANS if meta and drawing.is_dense(points) else MOST_ANNOTATIONS
    )
    title = analysis.title("Enrichment")
    yield captioned("enrichment", title, ENRICHMENT + cut, rows, shown, "Enrichment", 1)


def most_significant(
    points: Sequence[RowEstimate], null: float, most: int
) -> tuple[list[str], list[RowEstimate], str]:
    """The rows of lowest P against `null`, highest first; their points; and a sentence on a cut."""
    rows = grouped(points, lambda point: point.row)

    def significance(row: str) -> float:
        return fmean(abs(value - null) / (half or np.inf) for _, _, (value, half) in rows[row])

    names = sorted(rows, key=significance, reverse=True)[:most]
    names.sort(key=lambda row: -fmean(point.estimate.value for point in rows[row]))
    cut = f" These are the {most} of {len(rows):,} that differ most significantly from {null}."
    return names, [point for point in points if point.row in names], cut * (len(rows) > most)


def by_quintile(analysis: Analysis) -> Plot:
    """A panel per continuous annotation, with a line per trait or else one for all."""
    found = [
        (part, fit.trait, value)
        for fit in analysis.fits
        for part in fit.quintiles
        if (value := interval(fit, "enrichment", part))
    ]
    few = len({trait for _, trait, _ in found}) <= drawing.MOST_SIDE_BY_SIDE
    panels: dict[str, list[Curve]] = {}
    for (name, trait), own in grouped(found, lambda f: (f[0].name, f[1] * few)).items():
        steps = grouped(own, lambda each: each[0].quintile)
        y, half = zip(
            *(_summary([each[2] for each in step]) for step in steps.values()), strict=True
        )
        panels.setdefault(name, []).append(Curve(trait, list(steps), y, half))
    caption = "The enrichment of the SNPs in each fifth of an annotation, from its lowest values. "
    caption += (
        "Bars are 95% intervals."
        if few
        else "A point is the median of the traits, and a bar reaches their median distance from it."
    )
    if len(panels) > MOST_PANELS:
        caption += f" These are the {MOST_PANELS} of {len(panels):,} that vary most."
        steepest = sorted(panels, key=lambda name: -max(np.ptp(line.y) for line in panels[name]))
        panels = {name: panels[name] for name in steepest[:MOST_PANELS]}
    figure = drawing.panels(panels, "Quintile", "Enrichment", 1)
    return Plot("quintiles", analysis.title("Enrichment by quintile"), caption, figure)


def _summary(estimates: Sequence[Interval]) -> tuple[float, float]:
    """One estimate with its interval, or the median of several with their median deviation."""
    if len(estimates) == 1:
        return estimates[0].value, estimates[0].half or 0
    values = np.array([estimate.value for estimate in estimates])
    return float(np.median(values)), float(np.median(abs(values - np.median(values))))
