"""Shares of heritability, enrichments and their tests, for every estimator.

With `E[h2_j] = sum_k a_jk tau_k`, a set of SNPs has the heritability `sum_k tau_k sum_j a_jk`. Its
share is that over the heritability of all SNPs, and its enrichment is that share over its share of
the SNPs. Enrichment is a ratio, with heavy tails. The heritability beyond a fair share is 0 where
the enrichment is 1, and has none (Finucane et al. 2015), so that is what is tested.

`tau* = tau sd(a) M / h2` is the change in a SNP's heritability, over that of the mean SNP, when its
column rises by one SD (Gazal et al. 2017). It can be compared across columns and traits.
"""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace

import numpy as np

from herit.data.arrays import Mask, Matrix, Vector
from herit.data.estimate import Estimate, number, upper_tail
from herit.data.fit import Component, Quintile


@dataclass(frozen=True)
class SetSums:
    """Sums of a model's `K` columns. Each gives a heritability when multiplied by `tau`.

    `h2` is over the heritability SNPs, and `h2_all` over all. Row `c` of `sets` is over the
    heritability SNPs in set `c`, which are `snp_share[c]` of them. The first `K` sets are the
    columns' own. What does not exist, or is not known, is NaN.

    Shares are of `h2` unless `of_snps` is given, which leaves out terms that stand for no SNPs.
    A column's contribution is over the SNPs of `h2` unless `contributions` is given.
    `spread` is each column's `sd(a) M`. `quintiles` are further sets, each with its row of sums.
    """

    names: Sequence[str]
    h2: Vector
    h2_all: Vector
    sets: Matrix
    snp_share: Vector
    of_snps: Vector | None = None
    contributions: Vector | None = None
    spread: Vector | None = None
    quintiles: Mapping[Quintile, Vector] = field(default_factory=dict)

    @property
    def excess(self) -> Matrix:
        """What gives each set's heritability beyond its fair share."""
        return self.sets - np.outer(self.snp_share, self._whole)

    @property
    def _whole(self) -> Vector:
        return self.h2 if self.of_snps is None else self.of_snps

    @property
    def _spread(self) -> Vector:
        return np.full(len(self.h2), np.nan) if self.spread is None else self.spread

    def totals(self, tau: Estimate) -> Estimate:
        """All that is linear in `tau`, for `partition`. Totals at several alphas can be blended."""
        own = self.h2 if self.contributions is None else self.contributions
        rows = [self.h2, self.h2_all, self._whole, np.eye(len(own)), np.diag(own)]
        rows += [np.diag(self._spread), self.sets, *self.quintiles.values()]
        return tau.linear(np.vstack(rows))


@dataclass(frozen=True)
class Support:
    """What a jackknife needs for small annotations: of each `tau`, and then of each set's excess.

    `least_se` is a floor under the SE, `informative_blocks` the effective count of blocks, `df`
    the degrees of freedom of the test, and `skewness` that of the estimate if it is truly 0.
    """

    least_se: Vector
    informative_blocks: Vector
    df: Vector
    skewness: Vector

    def p_values(self, estimate: Estimate, at: slice) -> Vector:
        """Two-sided tests against 0, of the estimates that lie `at` these places.

        An estimate of skewness `g` has a low SE when it falls on its short side, so `t` has a long
        tail there, and `t + g t^2 / 3` is nearer to Student's (Johnson 1978). To that order it is
        `t / sqrt(1 - 2 g t / 3)`, which never turns back as `t` grows. On the other side `t` is
        left alone, since there the expansion makes P far too small if the skewness is large.
        """
        value, se = estimate.values, estimate.se
        missed = np.fmax(-2 / 3 * self.skewness[at] * value * se, 0)
        null_se = np.maximum(np.sqrt(se**2 + missed), np.nan_to_num(self.least_se[at]))
        return 2 * upper_tail(np.abs(value), null_se, self.df[at])


@dataclass(frozen=True)
class Partition:
    """`components` has one for each set, so the model's columns come first.

    `by_block` has the estimates behind some fields of the components, with a value per column.
    """

    h2: Estimate
    h2_all: Estimate
    tau: Estimate
    components: tuple[Component, ...]
    quintiles: tuple[Quintile, ...]
    by_block: Mapping[str, Estimate]


def partition(
    totals: Estimate, sums: SetSums, fitted: Mask | None = None, support: Support | None = None
) -> Partition:
    """What is reported of `sums.totals(tau)`. A column that was not `fitted` keeps its share."""
    size, named = len(sums.h2), len(sums.sets)
    snp_share = np.r_[sums.snp_share, np.array([q.snp_share for q in sums.quintiles], float)]
    count = len(snp_share)
    tau, contribution = totals[3 : 3 + size], totals[3 + size : 3 + 2 * size]
    tau_star = totals.map(lambda own: own[:, 3 + 2 * size : 3 + 3 * size] / own[:, 2:3])
    h2, share = totals[-count:], totals.map(lambda own: own[:, -count:] / own[:, 2:3])
    excess = totals.map(lambda own: own[:, -count:] - own[:, 2:3] * snp_share)
    unlimited = np.full((4, size + count), [[0], [np.nan], [totals.df], [0]])
    if support:  # quintiles are large, and have none
        unlimited[:, : size + named] = astuple(support)
    support = Support(*unlimited)
    least_tau, least_h2 = np.split(np.nan_to_num(support.least_se), [size])
    own = sums.h2 if sums.contributions is None else sums.contributions

    def with_se(name: str, estimate: Estimate, least_se: Vector) -> dict[str, Vector]:
        return {name: estimate.values, f"{name}_se": np.maximum(estimate.se, np.abs(least_se))}

    with np.errstate(divide="ignore", invalid="ignore"):
        least_share, per_snp = least_h2 / totals.values[2], 1 / snp_share
        of_sets = with_se("h2", h2, least_h2) | with_se("share", share, least_share)
        of_sets |= with_se("enrichment", share * per_snp, least_share * per_snp)
        of_columns = with_se("tau_star", tau_star, least_tau * sums._spread / totals.values[2])
    of_sets |= with_se("excess", excess, least_h2)
    testable = (snp_share != 0) & (snp_share != 1)
    of_sets["enrichment_p"] = np.where(testable, support.p_values(excess, np.s_[size:]), np.nan)
    of_sets["snp_share"] = snp_share
    of_columns |= with_se("tau", tau, least_tau)
    of_columns |= with_se("contribution", contribution, least_tau * own)
    of_columns["tau_p"] = support.p_values(tau, np.s_[:size])
    of_columns["informative_blocks"] = support.informative_blocks

    def component(at: int, name: str) -> Component:
        has_tau = at < size and (fitted is None or fitted[at])
        fields = of_sets | of_columns if has_tau else of_sets
        return Component(name=name, **{key: number(values[at]) for key, values in fields.items()})

    components = tuple(component(at, name) for at, name in enumerate(sums.names))
    quintiles = tuple(
        replace(quintile, **{key: number(values[at]) for key, values in of_sets.items()})  # type: ignore[arg-type]
        for at, quintile in enumerate(sums.quintiles, start=named)
    )
    by_block = {"tau_star": tau_star, "share": share[:size], "excess": excess[:size]}
    return Partition(totals[0], totals[1], tau, components, quintiles, by_block)
