"""Relatives in a GRM: counting them, and choosing people who have none."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from herit.core.arrays import Mask, Matrix
from herit.core.executor import spans
from herit.core.grm import TILE

RELATED = 0.05


def unrelated(kinship: Matrix, cutoff: float) -> Mask:
    """Many people, no pair of whom has a relationship above `cutoff`.

    The person with the fewest relatives left stays, and those relatives go. That is the best
    choice wherever relatives form trees or cliques. Ties go to the earlier person.
    """
    n = len(kinship)
    relatives = np.concatenate([(kinship[rows] > cutoff).sum(1) for rows in spans(n, TILE)])
    relatives -= kinship.diagonal() > cutoff
    kept = relatives == 0
    undecided = ~kept
    while undecided.any():
        person = np.where(undecided, relatives, n).argmin()
        kept[person], undecided[person] = True, False
        for dropped in np.flatnonzero(undecided & (kinship[person] > cutoff)):
            undecided[dropped] = False
            relatives -= kinship[dropped] > cutoff
    return kept


@dataclass(frozen=True)
class RelatedPairs:
    """The pairs above a level, and how many of them the noise of a finite set of SNPs explains."""

    above: int
    by_chance: int

    @property
    def beyond_chance(self) -> int:
        """The excess, or 0 where it is within three SDs of a Poisson count."""
        excess = self.above - self.by_chance
        return excess if excess > 3 * self.by_chance**0.5 else 0


def related_pairs(kinship: Matrix, level: float = RELATED) -> RelatedPairs:
    """Count the pairs above `level`.

    Unrelated pairs follow a skewed bell curve, as rare alleles add only to the right. Its first
    three cumulants come from the pairs within five robust SDs, and give the tail by the
    Wilson-Hilferty approximation.
    """
    n = len(kinship)
    above = sum(np.count_nonzero(kinship[rows] > level) for rows in spans(n, TILE))
    above = (above - np.count_nonzero(kinship.diagonal() > level)) // 2
    rows = range(1, n, max(1, n * n // 2**20))
    pairs = np.concatenate([kinship[i, :i] for i in rows]).astype(np.float64)
    low, middle = np.quantile(pairs, [NormalDist().cdf(-1), 0.5])
    bulk = pairs[np.abs(pairs - middle) <= 5 * (middle - low)]
    if bulk.std() == 0:
        return RelatedPairs(int(above), 0)
    z = (bulk - bulk.mean()) / bulk.std()
    skew, score = max(np.mean(z * z * z), 1e-6), (level - bulk.mean()) / bulk.std()
    normal_score = 6 / skew * (np.cbrt(1 + skew * score / 2) - 1) + skew / 6
    return RelatedPairs(int(above), round(NormalDist().cdf(-normal_score) * n * (n - 1) / 2))
