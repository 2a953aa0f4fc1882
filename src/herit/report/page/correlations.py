"""The plots of genetic correlations: one pair, one trait against many, or a matrix."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage

from herit.data.fit import Fit
from herit.errors import counted
from herit.report.contents import traits_of
from herit.report.page import drawing, forests
from herit.report.page.analyses import (
    Analysis,
    criterion,
    interval,
    shared_trait,
    significant_pairs,
)
from herit.report.page.drawing import RowEstimate
from herit.report.page.enrichments import most_significant
from herit.report.page.forests import Plot
from herit.report.table import get
from herit.report.tables import by_p

MOST_IN_FOREST, MOST_IN_MATRIX = 30, 100


def plots(analysis: Analysis) -> Iterator[Plot]:
    """The plots that suit an analysis's pairs of traits, if it has any."""
    fits = analysis.fits
    known = [(fit, rg) for fit in fits if (rg := interval(fit, "rg"))]
    if not known or not analysis.of_pairs:
        return
    title = f"Genetic correlation: {analysis.label}"
    estimated = _traits([fit for fit, _ in known])
    if len(estimated) <= 2:  # a matrix of one cell would hide the interval
        fit, rg = known[0]
        point = RowEstimate(f"{fit.trait}, {get(fit, 'trait2')}", "", rg)
        yield forests.captioned("rg", title, "", [point.row], [point], "rg", 0)
    elif shared := shared_trait(fits):
        yield from _against_many(f"Genetic correlation with {shared}: {analysis.label}", fits)
    else:
        yield _matrix(title, fits, estimated)
    if len(fits) <= drawing.MOST_SIDE_BY_SIDE:
        yield from _by_annotation(analysis)


def _by_annotation(analysis: Analysis) -> Iterator[Plot]:
    points = [
        RowEstimate(part.name, f"{fit.trait}, {get(fit, 'trait2')}", covariance)
        for fit in analysis.fits
        for part in fit.components
        if part.snp_share != 1 and (covariance := interval(fit, "gencov", part))
    ]
    if points:
        rows, shown, cut = most_significant(points, 0, MOST_IN_FOREST)
        title = f"Genetic covariance by annotation: {analysis.label}"
        caption = "The part of the genetic covariance that an annotation's SNPs hold." + cut
        yield forests.captioned("gencov", title, caption, rows, shown, "Genetic covariance", 0)


def _traits(fits: Sequence[Fit]) -> list[str]:

    return list(dict.fromkeys(name for fit in fits for name in traits_of(fit)))


def _against_many(title: str, fits: Sequence[Fit]) -> Iterator[Plot]:
    significant = set(map(id, significant_pairs(fits)))
    points = [
        RowEstimate(get(fit, "trait2") + " •" * (id(fit) in significant), "", rg)
        for fit in by_p(fits)
        if (rg := interval(fit, "rg"))
    ]
    shown = sorted(points[:MOST_IN_FOREST], key=lambda point: -point.estimate.value)
    caption = f"A dot after a name marks {criterion(fits)}."
    if len(points) > len(shown):
        caption += f" These are the {len(shown)} of {len(points):,} traits with the lowest P."
    yield forests.captioned("rg", title, caption, [p.row for p in shown], shown, "rg", 0)
    if len(points) > len(shown):
        yield forests.in_order("rg-by-trait", title, "Every trait with an rg.", points, "rg", 0)


def _matrix(title: str, fits: Sequence[Fit], estimated: Sequence[str]) -> Plot:
    names, significant = [n for n in _traits(fits) if n in estimated], significant_pairs(fits)
    caption = f"A dot marks {criterion(fits)}. Grey cells have no estimate."
    if absent := len(_traits(fits)) - len(names):
        caption += f" It leaves out {counted(absent, 'trait')} with no rg."
    place = {name: at for at, name in enumerate(names)}
    values, starred = np.full((len(names),) * 2, np.nan), np.zeros((len(names),) * 2)
    marked = set(map(id, significant))
    for fit in fits:
        if rg := interval(fit, "rg"):
            pair = [place[fit.trait], place[get(fit, "trait2")]]
            values[pair, pair[::-1]], starred[pair, pair[::-1]] = rg.value, id(fit) in marked
    order = np.arange(len(names))
    if len(names) > MOST_IN_MATRIX:
        order = np.argsort(-starred.sum(0), kind="stable")[:MOST_IN_MATRIX]
        caption += f" These are the {len(order)} of {len(names):,} traits with the most dots."
    if len(order) > drawing.MOST_NUMBERED + 1:
        profiles = (np.nan_to_num(values).clip(-1, 1) + np.eye(len(names)))[order]
        order = order[leaves_list(linkage(profiles, "average", optimal_ordering=True))]
        caption += " Traits with like correlations are side by side."
    cells = np.ix_(order, order)
    figure = drawing.matrix([names[at] for at in order], values[cells], starred[cells], "rg")
    return Plot("rg", title, caption, figure)
