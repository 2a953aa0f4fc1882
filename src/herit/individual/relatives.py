"""Relatives in a GRM: counting them, and choosing people who have none."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import NormalDist

import numpy as np

from herit.core.arrays import Index, Mask, Matrix, Vector
from herit.core.executor import SERIAL, Executor, spans
from herit.core.grm import TILE, Grm, mirror

RELATED = 0.05
ROWS_IN_CACHE = 16


def unrelated(kinship: Matrix, cutoff: float) -> Mask:
    """Many people, no pair of whom has a relationship above `cutoff`.

    The person with the fewest relatives left stays, and those relatives go. That is the best
    choice wherever relatives form trees or cliques. Ties go to the earlier person.
    """
    counts = np.concatenate([(kinship[rows] > cutoff).sum(1) for rows in spans(len(kinship), TILE)])
    counts -= kinship.diagonal() > cutoff
    return _greedy(counts, lambda person: np.flatnonzero(kinship[person] > cutoff))


def unrelated_in(n: int, pairs: Index) -> Mask:
    """The same choice, given each related pair as a column of two people."""
    own, other = np.hstack([pairs, pairs[::-1]])
    counts, other = np.bincount(own, minlength=n), other[np.argsort(own)]
    starts = np.cumsum([0, *counts])
    return _greedy(counts, lambda person: other[starts[person] : starts[person + 1]])


def _greedy(counts: Index, relatives: Callable[[int], Index]) -> Mask:
    kept = counts == 0
    undecided = ~kept
    while undecided.any():
        person = int(np.where(undecided, counts, len(counts)).argmin())
        kept[person], undecided[person] = True, False
        own = relatives(person)
        for dropped in own[undecided[own]]:
            undecided[dropped] = False
            counts[relatives(dropped)] -= 1
    return kept


def pairs_above(kinship: Matrix, levels: Vector) -> Index:
    """How many pairs have a relationship above each of some ascending levels."""
    counts = np.zeros(len(levels) + 1, int)
    for rows in spans(len(kinship), TILE):
        square = kinship[rows, rows][np.tril_indices(rows.stop - rows.start, -1)]
        for part in (kinship[rows, : rows.start], square):
            passed = np.searchsorted(levels, part[part > levels[0]])
            counts += np.bincount(passed, minlength=len(counts))
    return np.cumsum(counts[::-1])[::-1][1:]


@dataclass(frozen=True)
class RelatedPairs:
    """The pairs above a level, about how many noise would put there, and the clear excess."""

    above: int
    by_chance: int
    beyond_chance: int


def related_pairs(kinship: Matrix, level: float = RELATED) -> RelatedPairs:
    """Count the pairs above `level`, and those that a finite set of SNPs does not explain."""
    n = len(kinship)
    some = np.concatenate([kinship[i, :i] for i in range(1, n, max(1, n * n // 2**20))])
    return _against_chance(some, partial(pairs_above, kinship), n * (n - 1) / 2, level)


def related_among(some: Vector, highest: Vector, pairs: float, level: float) -> RelatedPairs:
    """The same for so many `pairs`, given a sample of them and all that are above `level`."""
    ordered = np.sort(highest)
    return _against_chance(
        some, lambda levels: len(ordered) - np.searchsorted(ordered, levels, "right"), pairs, level
    )


def _against_chance(
    some: Vector, count_above: Callable[[Vector], Index], pairs: float, level: float
) -> RelatedPairs:
    """Compare the counts above some levels with what `some` of the pairs lead one to expect.

    Unrelated pairs follow a bell curve, which rare alleles skew to the right. Its first three
    cumulants come from the pairs within five robust SDs of the median, and give its tail by the
    Wilson-Hilferty approximation. That is rough, so the excess is taken at the lowest level, from
    `level` up, at which there are clearly ten times the pairs that chance gives.
    """
    normal = NormalDist()
    low, middle = np.quantile(some, [normal.cdf(-1), 0.5], method="nearest")
    bulk = some[np.abs(some - middle) <= 5 * (middle - low)].astype(np.float64)
    levels = level + bulk.std() * np.arange(0, 20, 0.25)
    above = count_above(levels.astype(some.dtype))
    if bulk.std() == 0:
        return RelatedPairs(int(above[0]), 0, int(above[0]))
    z, scores = ((values - bulk.mean()) / bulk.std() for values in (bulk, levels))
    skew = max(np.mean(z * z * z), 1e-6)
    normal_scores = 6 / skew * (np.cbrt(1 + skew * scores / 2) - 1) + skew / 6
    chance = pairs * np.array([normal.cdf(-score) for score in normal_scores])
    clear = np.flatnonzero((above > 10 * chance + 5 * np.sqrt(chance)) & (above > 0))
    excess = round((above - chance)[clear[0]]) if len(clear) else 0
    return RelatedPairs(int(above[0]), round(chance[0]), excess)


def pooled(grms: Sequence[Grm], executor: Executor = SERIAL) -> Matrix:
    """The GRM of all the GRMs' SNPs: their mean, weighted by their sums of `a` where known."""
    if len(grms) == 1:
        return grms[0].values
    weights = np.array([grm.makeup.weight if grm.makeup else np.nan for grm in grms])
    weights = np.ones(len(grms)) if np.isnan(weights).any() else weights
    fractions = (weights / weights.sum()).astype(np.float32)
    mean = np.empty_like(grms[0].values)

    def fill(rows: slice) -> None:
        for some in spans(rows, ROWS_IN_CACHE):
            tile = some, slice(rows.stop)
            mean[tile] = sum(f * grm.values[tile] for f, grm in zip(fractions, grms, strict=True))
        mirror(mean, rows)

    list(executor.map(fill, spans(len(mean), TILE)))
    return mean


def threshold_grm(grms: Sequence[Grm], threshold: float) -> Grm:
    """The relationships above a threshold, and 0 elsewhere (Zaitlen et al. 2013)."""
    kinship = pooled(grms)
    values = np.where(kinship > threshold, kinship, np.float32(0))
    return Grm(f"above_{threshold:g}", values, grms[0].people)
