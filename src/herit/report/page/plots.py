"""Which plots the results allow, and what each one shows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from matplotlib.figure import Figure

from herit.report import study_plots
from herit.report.page import drawing
from herit.report.page.analyses import (
    SIGNIFICANCE,
    Analysis,
    Interval,
    alpha_profile,
    annotations,
    grouped,
    heritability,
    interval,
    leading,
    maf_bins,
    scaled_trait,
    significant_pairs,
)
from herit.report.page.drawing import Curve, Point
from herit.report.page.saved import Saved, SavedFit
from herit.report.page.tables import aic_gaps

MOST_ANNOTATIONS, MOST_CANDIDATES = 100, 30
DEEPEST_PROFILE = 20
MOST_TRAITS_APART = 2
CAPTIONS = {
    "h2": "The share of a trait's variance that the SNPs explain.",
    "intercept": "1 is no confounding. A model that fits badly can also move it.",
    "scaling": "The factor by which confounding inflates every statistic. 1 is none.",
    "methods": "Each method's mean estimate, by scenario.",
    "scenarios": "Each scenario's mean estimate, by method.",
    "spectrum": "The allelic spectrum: the mean estimate in each bin of MAF.",
    "bias": "Each dot is the absolute bias in one cohort and scenario.",
}


@dataclass(frozen=True)
class Plot:
    """`name` is part of its file's name."""

    name: str
    title: str
    caption: str
    figure: Figure


def plots(runs: Sequence[Saved], analyses: Sequence[Analysis]) -> Iterator[Plot]:
    """The plots in the page's order, each drawn when it is asked for."""
    single = [analysis for analysis in analyses if not analysis.of_pairs]
    for run in runs:
        yield from _ranking(run, f" [{run.name}]" * (len(runs) > 1))
    truth = {run.name: {row["trait"]: row["h2"] for row in run.truth} for run in runs}
    yield from _estimates(single, "h2", "Heritability", "h²", 0, heritability, truth)
    yield from _estimates(single, "intercept", "Intercept", "Intercept", 1, _of("intercept"), {})
    yield from _estimates(single, "scaling", "Scaling", "Scaling", 1, _of("scaling"), {})
    for analysis in leading(single, annotations):
        yield _enrichment(analysis)
    for analysis in single:
        yield from _alpha_profile(analysis)
    yield from _chi_square(single)
    for analysis in leading(single, maf_bins):
        yield _spectrum(analysis)
    for run in runs:
        yield from _candidates(run)
    for analysis in analyses:
        yield from _correlations(analysis)
    for run in runs:
        yield from _study(run)


def _ranking(run: Saved, source: str) -> Iterator[Plot]:
    if len(run.ranking) < 2:
        return
    names, gaps = [row["model"] for row in run.ranking], aic_gaps(run.ranking)
    fits = [fit for fit in run.fits if fit.method == "sumher" and fit.model in names]
    if any(gap is not None for gap in gaps):
        mean = "Mean " * (len({fit.trait for fit in fits}) > 1)
        figure = drawing.bars(names, gaps, f"{mean}AIC above the best")
        caption = "Shorter is better. AIC is the fit of a model, less a charge for each parameter."
        yield Plot("ranking", f"Model ranking{source}", caption, figure)
    if points := [Point(f.model, f.trait, r) for f in fits if (r := _of("loco_r")(f))]:
        caption = "The correlation of predicted and observed statistics, in held-out parts."
        yield _forest("prediction", f"Prediction{source}", caption, names, points, "LOCO r")


def _estimates(
    analyses: Sequence[Analysis],
    name: str,
    title: str,
    axis: str,
    null: float,
    estimate: Callable[[SavedFit], Interval | None],
    truth: Mapping[str, Mapping[str, float | None]],
) -> Iterator[Plot]:
    """One quantity by model and, where that leaves no room for intervals, by trait too."""
    trait_of = scaled_trait if name == "h2" else lambda fit: fit.trait
    found = [(a, fit, value) for a in analyses for fit in a.fits if (value := estimate(fit))]
    found = [each for each in found if name == "h2" or each[2].half is not None]  # else it is fixed
    if not found:
        return
    true = {trait_of(f): h2 for a, f, _ in found if (h2 := truth.get(a.run.name, {}).get(f.trait))}
    caption = CAPTIONS[name] + " Black ticks are the simulated values." * bool(true)
    if name == "h2" and len({fit.h2_maf for _, fit, _ in found} - {None}) > 1:
        caption += " These fits cover different ranges of MAF, so need not agree."
    points = [Point(a.label, trait_of(fit), value) for a, fit, value in found]
    models = list(grouped(points, lambda point: point.row))
    traits = list(grouped(points, lambda point: point.series))
    if len(models) > 1:
        marks = dict.fromkeys(models, fmean(true.values())) if true else None
        whole = f"{title} by model" + f": {traits[0]}" * (len(traits) == 1)
        yield _forest(name, whole, caption, models, points, axis, null, marks)
        if not drawing.is_crowded(points):
            return
    turned = [Point(point.series, point.row, point.estimate) for point in points]
    if drawing.is_crowded(turned):
        # The model that has the most traits, which of ranked ones is the best.
        turned = max(grouped(turned, lambda point: point.series).values(), key=len)
    shown = {point.series for point in turned}
    whole = f"{title} by trait" + f": {turned[0].series}" * (len(shown) == 1)
    yield _forest(f"{name}-by-trait", whole, caption, traits, turned, axis, null, true)


def _forest(
    name: str,
    title: str,
    caption: str,
    rows: Sequence[str],
    points: Sequence[Point],
    axis: str,
    null: float | None = None,
    marks: Mapping[str, float] | None = None,
) -> Plot:
    """A forest, whose caption says how it is drawn."""
    if len({point.row for point in points}) == len(points) and len({p.series for p in points}) > 1:
        # Each row has a series of its own, so the row's name can say which.
        names = {point.row: f"{point.row}, {point.series}" for point in points}
        rows, points = list(names.values()), [p._replace(row=names[p.row]) for p in points]
        marks = {names[row]: mark for row, mark in (marks or {}).items() if row in names}
    if drawing.is_crowded(points):
        caption += (
            " Grey dots are traits, and a diamond is the mean of those that have an estimate."
        )
    elif any(point.estimate.half for point in points):
        caption += " Lines are 95% intervals."
    return Plot(name, title, caption, drawing.forest(rows, points, axis, null, marks))


def _enrichment(analysis: Analysis) -> Plot:
    points = [
        Point(part.name, fit.trait, value)
        for fit in analysis.fits
        for part in annotations(fit)
        if (value := interval(fit, part.enrichment, part.enrichment_se))
    ]
    rows = grouped(points, lambda point: point.row)
    caption = "An annotation's share of h², over its share of the SNPs. 1 is no enrichment."
    if len(rows) > MOST_ANNOTATIONS:
        caption += f" These are the {MOST_ANNOTATIONS} of {len(rows):,} that differ most surely."

    def sureness(row: str) -> float:
        return fmean(abs(value - 1) / (half or np.inf) for _, _, (value, half) in rows[row])

    names = sorted(rows, key=sureness, reverse=True)[:MOST_ANNOTATIONS]
    names.sort(key=lambda row: -fmean(point.estimate.value for point in rows[row]))
    points = [point for point in points if point.row in names]
    return _forest(
        "enrichment", _title("Enrichment", analysis), caption, names, points, "Enrichment", 1
    )


def _spectrum(analysis: Analysis) -> Plot:
    points, even = [], dict[str, list[float]]()
    for fit in analysis.fits:
        for (low, high), part in maf_bins(fit):
            if value := interval(fit, part.h2, part.h2_se):
                points.append(Point(row := f"MAF {low} to {high}", fit.trait, value))
                if fit.h2 is not None and part.snp_share is not None:
                    even.setdefault(row, []).append(fit.h2 * part.snp_share)
    marks = {row: fmean(values) for row, values in even.items()}
    caption = "The h² of the SNPs in each bin of minor allele frequency, on the observed scale."
    if len(analysis.fits) > 1 and not drawing.is_crowded(points):
        marks = {}  # a mean over traits is no yardstick for each
    if marks:
        mean = ", on average over the traits" * (len(analysis.fits) > 1)
        caption += f" Black ticks are what a bin would have if every SNP gave the same{mean}."
    rows, title = list(grouped(points, lambda p: p.row)), _title("Allelic spectrum", analysis)
    return _forest("spectrum", title, caption, rows, points, "h²", 0, marks)


def _alpha_profile(analysis: Analysis) -> Iterator[Plot]:
    lines = []
    for fit in analysis.fits:
        if len(profile := alpha_profile(fit, analysis.run)) > 2:
            alphas, logls = zip(*profile, strict=True)
            lines.append(Curve(fit.trait, alphas, [logl - max(logls) for logl in logls]))
    if lines:
        figure = drawing.curves(lines, "Alpha", "logl below its top")
        depth = min(-min(min(line.y) for line in lines), DEEPEST_PROFILE) or 1
        figure.axes[0].set_ylim(-1.05 * depth, 0.05 * depth)
        caption = (
            "How well each alpha fits, a line per trait. At -1, a SNP's expected h² does not "
            "depend on its frequency. Above -1, common SNPs give more."
        )
        yield Plot("alpha", f"Alpha profile: {analysis.label}", caption, figure)


def _chi_square(analyses: Sequence[Analysis]) -> Iterator[Plot]:
    def plot(subject: str, named: Sequence[tuple[str, SavedFit]]) -> Plot:
        lines = []
        for name, fit in named:
            expected, observed, errors = zip(*fit.chi2_bins, strict=True)
            halves = [(interval(fit, 0, se) or Interval(0)).half or 0 for se in errors]
            lines.append(Curve(name, expected, observed, halves))
        figure = drawing.curves(lines, "Expected χ²", "Observed χ²", diagonal=True)
        caption = "Means in bins of SNPs, sorted by what the model expects. "
        few = len(lines) <= len(drawing.COLOURS)
        caption += "Bars are 95% intervals." if few else "Each line is a trait."
        caption += " A good model follows the dashed line, and spreads the bins far along it."
        return Plot("chi-square", f"Observed against expected χ²: {subject}", caption, figure)

    able = [analysis for analysis in analyses if any(fit.chi2_bins for fit in analysis.fits)]
    for own in grouped(able, lambda analysis: analysis.run.name).values():
        # The first model, which is the best if they are ranked, beside the one they are held to.
        reference = [a for a in own[1:] if a.fits[0].model == a.run.setting("relative_to")]
        pair = [own[0], *(reference or own[1:][-1:])]
        named = [(a.label, fit) for a in pair for fit in a.fits if fit.chi2_bins]
        if len(traits := grouped(named, lambda each: each[1].trait)) <= MOST_TRAITS_APART:
            yield from (plot(trait, fits) for trait, fits in traits.items())
        else:
            yield plot(own[0].label, [(fit.trait, fit) for fit in own[0].fits if fit.chi2_bins])


def _candidates(run: Saved) -> Iterator[Plot]:
    points = [
        Point(test["candidate"], test["trait"], Interval(test["z"]))
        for test in run.candidates
        if test["z"] is not None
    ]
    ranked = grouped(sorted(points, key=lambda point: -point.estimate.value), lambda p: p.row)
    if names := list(ranked)[:MOST_CANDIDATES]:
        caption = "Each candidate's coefficient over its SE, when it is added to the model."
        if len(ranked) > len(names):
            caption += f" These are the top {len(names)} of {len(ranked):,}."
        title = f"Candidate annotations, on top of {run.candidates[0]['model']}"
        points = [point for point in points if point.row in names]
        yield _forest("candidates", title, caption, names, points, "z", 0)


def _correlations(analysis: Analysis) -> Iterator[Plot]:
    fits = analysis.fits
    known = [(fit, rg) for fit in fits if fit.trait2 is not None and (rg := _of("rg")(fit))]
    if not known:
        return
    title = f"Genetic correlation: {analysis.label}"
    names = list(dict.fromkeys(name for fit in fits for name in (fit.trait, fit.trait2 or "")))
    if len(names) <= 2:  # a matrix of one cell would hide the interval
        points = [Point(f"{fit.trait}, {fit.trait2}", "", rg) for fit, rg in known]
        yield _forest("rg", title, "", [points[0].row], points[:1], "rg", 0)
        return
    place = {name: at for at, name in enumerate(names)}
    values, starred = np.full((len(names),) * 2, np.nan), np.zeros((len(names),) * 2)
    for cells, own in (
        (values, known),
        (starred, [(f, Interval(1)) for f in significant_pairs(fits)]),
    ):
        for fit, (value, _) in own:
            first, second = place[fit.trait], place[fit.trait2 or ""]
            cells[first, second] = cells[second, first] = value
    caption = f"A dot marks P < {SIGNIFICANCE} after Bonferroni's correction."
    caption += " Grey cells have no estimate."
    yield Plot("rg", title, caption, drawing.matrix(names, values, starred, "rg"))


def _study(run: Saved) -> Iterator[Plot]:
    for grid, cells in grouped(run.cells, lambda row: row["grid"]).items():
        parts = [row for row in run.components if row["grid"] == grid]
        asked, title = (run.setting("grids", grid, key) for key in ("figures", "title"))
        kinds = asked if asked and isinstance(asked, list) else ["methods"]
        for kind in (kind for kind in study_plots.FIGURES if kind in kinds):
            if figure := study_plots.draw(kind, cells, parts):
                heading = f"{grid}: {title}" if title else grid
                yield Plot(f"study-{kind}", heading, CAPTIONS.get(kind, ""), figure)


def _of(name: str) -> Callable[[SavedFit], Interval | None]:
    return lambda fit: interval(fit, getattr(fit, name), getattr(fit, f"{name}_se"))


def _title(subject: str, analysis: Analysis) -> str:
    trait = f", {analysis.fits[0].trait}" * (len(analysis.fits) == 1)
    return f"{subject}: {analysis.label}{trait}"
