"""LD score regression (Bulik-Sullivan et al. 2015), with the weights and steps of LDSC 1.0.1.

    E[chi2_j] = a + N_j sum_c tau_c l_jc,    h2 = sum_c M_c tau_c.

The scores `l` are a tagging's `T`, and the weights' score `l_w` is its `u`. Two traits have the
same form, with `z1 z2` for `chi2`, `sqrt(N1 N2)` for `N`, and the genetic covariance for `h2`.
Where a weight needs one `l` and one `M`, those are summed over the columns.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from herit.data.arrays import Mask, Matrix, Vector
from herit.data.estimate import Estimate
from herit.data.ldsc_weight import LEAST_VARIANCE, product_weight
from herit.errors import InputError
from herit.summary.blocks import between
from herit.summary.gls import GlsRegression, solve_sums
from herit.summary.ldsc.predictors import Predictors
from herit.summary.regression import WeightedRegression, solve_by_blocks

REWEIGHTINGS = 2
FIRST_STEP_CHI2 = 30
# A fixed limit on chi-square that removes more of the SNPs than this cuts into the signal.
MOST_OUTLIERS = 0.01
# Less skewness than this adds under 1% to a tail of 2.5%, so the P value stays that of LDSC.
SLIGHT_SKEWNESS = 0.1
# Taking a run of rows from a wide frame has a cost of its own, so runs are at least this long.
SNPS_AT_ONCE = 2**12


@dataclass(frozen=True)
class Coefficients:
    """A fit. `total` is `M . tau`. `free` marks the intercept and the columns that were fitted.

    A fit by GLS has the `first` fit, which gave its weights.
    """

    intercept: Estimate
    tau: Estimate
    total: Estimate
    free: Mask
    first: "Coefficients | None" = None

    @property
    def point(self) -> tuple[float, float]:
        """The intercept and the total, which the next weights depend on."""
        if self.first:
            return self.first.point
        return self.intercept.values.item(), self.total.values.item()


Weights = Callable[[slice], Vector]
"""The weights of a run of SNPs. They are made a run at a time, while it is in the cache."""

Weighting = Callable[[float, float], Weights]
"""The weights that go with an intercept and a total."""


def _regression(
    x: Predictors, y: Vector, n: Vector, weights: Weights, intercept: float | None
) -> WeightedRegression:
    """A given `intercept` is held fixed."""
    confounder = np.broadcast_to(float(intercept is None), len(n))
    response, size = y - intercept if intercept else y, 1 + x.columns.width
    terms = size, x.scores, n, confounder, response, weights
    return WeightedRegression(
        *terms, x.blocks, x.run, SNPS_AT_ONCE, ignored_skewness=SLIGHT_SKEWNESS
    )


def solve(x: Predictors, regression: WeightedRegression, intercept: float | None) -> Coefficients:
    """The coefficients of one regression, in which a given `intercept` was held fixed."""
    return _coefficients(x, *regression.solve(), intercept)


def _coefficients(
    x: Predictors, theta: Estimate, free: Mask, intercept: float | None
) -> Coefficients:
    if not free[1:].any():
        raise InputError(
            f"{x.tagging.source}: its scores do not vary over the GWAS's SNPs, so there is no "
            "slope to fit. Check the file, and the window that it was made with."
        )
    tau, offset = theta[1:], intercept or 0
    return Coefficients(theta.map(lambda own: own[:, 0] + offset), tau, tau.linear(x.sums.h2), free)


def _reweighted(
    x: Predictors, y: Vector, n: Vector, weights: Weights, then: Weighting, intercept: float | None
) -> Coefficients:
    for _ in range(1 + REWEIGHTINGS):
        found = solve(x, _regression(x, y, n, weights, intercept), intercept)
        weights = then(*found.point)
    return found


def _by_gls(
    x: Predictors,
    y: Vector,
    n: Vector,
    first: Coefficients,
    variance: Callable[[Vector, slice], Vector],
) -> Coefficients:
    """A first fit again by GLS, if asked for. `variance` takes `max(l, 1) / M` of a half."""
    if x.halves is None:
        return first
    fixed, count = None if first.free[0] else first.point[0], x.sums.h2.sum()

    def of_half(terms: Matrix, snps: slice) -> Vector:
        own = variance(np.maximum(terms[1:].sum(0) / n[snps], 1) / count, snps)
        return np.maximum(own, LEAST_VARIANCE)

    regression = GlsRegression(
        x.halves, n, np.ones(len(n)), y - (fixed or 0), x.blocks, x.run, x.rows
    )
    theta = solve_sums(regression.sums(of_half), first.free)
    return replace(_coefficients(x, theta, first.free, fixed), first=first)


def _reweighted_in_kernel(
    x: Predictors,
    y: Vector,
    sizes: Sequence[Vector],
    traits: Sequence[Coefficients],
    intercept: float | None,
) -> Coefficients:
    """`_reweighted` for one column. `y` is `z1 z2` of two `traits`, or without any, chi-square."""
    from herit.kernels.ldsc import mean_predictor, weighted_sums

    def line(expected: Callable[..., Vector], point: tuple[float, float]) -> Vector:
        return expected(np.array([0, 1 / x.sums.h2.sum()]), np.array([point[0], 0]), point[1])

    start = float(not traits) if intercept is None else intercept
    point = start, _moment_estimate(x, y, mean_predictor(*sizes, x.total), start)
    edges = np.array([0, *(block.stop for block in x.blocks)])
    for _ in range(1 + REWEIGHTINGS):
        lines = [line(_expected_chi2, own) for own in [t.point for t in traits] or [point] * 3]
        lines += [line(_expected_product, point)] if traits else []
        sums = weighted_sums(y, *sizes, x.total, x.u, edges, np.array(lines))
        if intercept is not None:
            sums[:, :, 2] -= intercept * sums[:, :, 0]
            sums[:, 0] = sums[:, :, 0] = 0
        found = _coefficients(x, *solve_by_blocks(sums[:, :, :2], sums[:, :, 2]), intercept)
        point = found.point
    return found


def _moment_estimate(x: Predictors, y: Vector, tagged: float, intercept: float) -> float:
    """The total that makes the mean response what the model expects. `tagged` is mean `N l`."""
    return float(x.sums.h2.sum() * (y.mean() - intercept) / tagged) if tagged else 0.0


def _expected_chi2(share: Vector, intercept: float, h2: float) -> Vector:
    return intercept + min(max(h2, 0), 1) * share


def _expected_product(share: Vector, intercept: float, covariance: float) -> Vector:
    return intercept + min(max(covariance, -1), 1) * share


def _chi2_weights(u: Vector, share: Vector, intercept: float, h2: float) -> Weights:
    def weights(j: slice) -> Vector:
        expected = _expected_chi2(share[j], intercept, h2)
        return product_weight(expected, expected, expected, u[j])

    return weights


def _weightings(
    x: Predictors, chi2: Vector, n: Vector, intercept: float | None
) -> tuple[Weights, Weighting]:
    """The first weights, and the rule for later ones."""
    start = 1.0 if intercept is None else intercept
    weighting = partial(_chi2_weights, x.u, x.tagged_share(n))
    return weighting(
        start, _moment_estimate(x, chi2, float(np.mean(n * x.total)), start)
    ), weighting


def with_first_weights(
    x: Predictors, chi2: Vector, n: Vector, intercept: float | None
) -> WeightedRegression:
    """The regression that is never reweighted, by which LDSC fits several columns."""
    return _regression(x, chi2, n, _weightings(x, chi2, n, intercept)[0], intercept)


def fit_one_step(x: Predictors, chi2: Vector, n: Vector, intercept: float | None) -> Coefficients:
    """Heritability and intercept together, reweighted twice."""
    if x.compiled:
        found = _reweighted_in_kernel(x, chi2, (n, n), (), intercept)
    else:
        found = _reweighted(x, chi2, n, *_weightings(x, chi2, n, intercept), intercept)
    return _by_gls(
        x, chi2, n, found, lambda ld, j: 2 * _expected_chi2(n[j] * ld, *found.point) ** 2
    )


def ordinary(x: Predictors, chi2: Vector, n: Vector, limit: float) -> tuple[Mask, bool]:
    """The SNPs that are not outliers, and whether `limit` had to rise with the expected statistic.

    LDSC's limits are meant for a few large loci. In a strong GWAS, a fixed one would cut the most
    from the SNPs of the highest scores, and so flatten the slope and raise the intercept.
    """
    if np.mean(kept := chi2 < limit) >= 1 - MOST_OUTLIERS:
        return kept, False
    share = x.tagged_share(n)
    expected = 1 + max(chi2.mean() - 1, 0) * share / share.mean()
    return chi2 < limit * expected, True


def fit_two_steps(x: Predictors, chi2: Vector, n: Vector, kept: Mask) -> Coefficients:
    """One column: the intercept from the SNPs that are `kept`, then the slope from all SNPs."""
    first, weighting = _weightings(x, chi2, n, None)
    w0, slope = np.concatenate([first(block) for block in x.blocks]), n * x.total
    small = np.flatnonzero(kept)
    some = x.at(x.rows[small])
    # LDSC's first step reweights with `N l / mean N` in place of `l`.
    scaled = partial(_chi2_weights, some.u, x.tagged_share(n, slope / n.mean())[small])
    one = _reweighted(some, chi2[small], n[small], lambda j: w0[small[j]], scaled, None)

    edges = [0, *(int(small[block.start]) for block in some.blocks[1:]), len(chi2)]
    two = _reweighted(replace(x, blocks=between(edges)), chi2, n, first, weighting, one.point[0])
    # The slope moves with the intercept, so it takes on the first step's uncertainty.
    leverage = np.einsum("j,j", w0, slope) / np.einsum("j,j,j", w0, slope, slope)
    moved = leverage * (one.intercept.replicates - one.intercept.values)
    tau = Estimate(two.tau.values, two.tau.replicates - moved)
    return Coefficients(one.intercept, tau, tau.linear(x.sums.h2), one.free)


def _product_weighting(
    x: Predictors, sizes: Sequence[Vector], traits: Sequence[Coefficients]
) -> tuple[Vector, Weighting]:
    """`sqrt(N1 N2)`, and the rule for the weights of `z1 z2`."""
    first, second = (
        _expected_chi2(x.tagged_share(n), *trait.point)
        for n, trait in zip(sizes, traits, strict=True)
    )
    n = np.sqrt(sizes[0] * sizes[1])
    share, u = x.tagged_share(n), x.u

    def weighting(*point: float) -> Weights:
        return lambda j: product_weight(
            first[j], second[j], _expected_product(share[j], *point), u[j]
        )

    return n, weighting


def covariance_regression(
    x: Predictors,
    products: Vector,
    sizes: Sequence[Vector],
    traits: Sequence[Coefficients],
    found: Coefficients,
) -> WeightedRegression:
    """The regression of `z1 z2`, weighted as the fit that was `found` expects."""
    n, weighting = _product_weighting(x, sizes, traits)
    fixed = None if found.free[0] else found.point[0]
    return replace(_regression(x, products, n, weighting(*found.point), fixed), of_products=True)


def fit_covariance(
    x: Predictors,
    products: Vector,
    sizes: Sequence[Vector],
    traits: Sequence[Coefficients],
    intercept: float | None,
) -> Coefficients:
    """Genetic covariance and intercept from `z1 z2`, reweighted twice."""
    if x.compiled:
        return _reweighted_in_kernel(x, products, sizes, traits, intercept)
    (n, weighting), start = _product_weighting(x, sizes, traits), intercept or 0.0
    weights = weighting(start, _moment_estimate(x, products, float(np.mean(n * x.total)), start))
    found = _reweighted(x, products, n, weights, weighting, intercept)

    def variance(ld: Vector, j: slice) -> Vector:
        own = (_expected_chi2(m[j] * ld, *t.point) for m, t in zip(sizes, traits, strict=True))
        return math.prod(own) + _expected_product(n[j] * ld, *found.point) ** 2

    return _by_gls(x, products, n, found, variance)
