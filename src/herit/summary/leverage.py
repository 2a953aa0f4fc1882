"""What the jackknife needs to be right for an annotation of any size.

In the regression that is weighted as the base model expects, an estimate is a sum over SNPs,
`sum_j h_j e_j`, of residuals `e_j` that have variance 1 if the SNPs do not repeat each other.
Its leverages `h` show three ways in which the jackknife fails.

1. The estimate rests on a few blocks. With `v_b` the sum of `h^2` in block `b`, it has
   `(sum v)^2 / sum v^2` informative blocks (Carter, Schnepel and Steigerwald 2017), and Student's
   t has one degree less.
2. The estimate rests on a few SNPs. Chi-square statistics are skewed, so most small sets of SNPs
   have both a low mean and a low spread, and look depleted with certainty. The variance is
   therefore kept above a share of the model's own, `dispersion * sum v`. That share grows with the
   skewness of the estimate, so a large annotation keeps the jackknife's SE.
3. The trait rests on a few loci. A set that misses them has a low estimate and a low SE, even if it
   is a fifth of the genome. The replicates of that set cannot show what it missed, so the skewness
   of the residuals is pooled over all blocks. Times `sum h^3 / (sum h^2)^1.5`, that is the skewness
   of the estimate, which its test allows for (`Support.p_values`).
"""

from functools import partial

import numpy as np

from herit.data.arrays import Mask, Matrix, Vector
from herit.models.partition import SetSums, Support
from herit.run import spans
from herit.summary.regression import (
    VALUES_IN_CACHE,
    WeightedRegression,
    block_sums,
    by_kernel,
    kernels,
    solve_free,
)

# The share of the model's variance is this many times `sum h^3 / (sum h^2)^1.5`. Statistics in
# LD leave about `LARGEST_SHARE` of it. `make verify` checks the tests that these two give.
SHARE_PER_SKEW, LARGEST_SHARE = 4, 0.6
# From here on, the t distribution hardly changes, so all blocks are counted.
MANY_BLOCKS = 100
CHI2_SKEWNESS = 8**0.5


def plain_support(sums: SetSums, blocks: int) -> Support:
    """The jackknife as it is: no floor under an SE, all blocks count, and nothing is skewed."""
    count = len(sums.h2) + len(sums.sets)
    return Support(*np.full((4, count), [[0.0], [blocks], [max(blocks - 1, 1)], [0.0]]))


def support(
    regression: WeightedRegression,
    free: Mask,
    u: Vector,
    sums: SetSums,
    information: Matrix | None = None,
) -> Support:
    """That of each `tau`, and of each set's excess, where `free` marks the fitted parameters.

    The weights of the regression are `1 / (2 u E^2)`. An estimator that is more precise than it
    gives its `information`, by which the least SEs shrink.
    """
    blocks, size = regression.blocks, regression.size
    if len(blocks) < 2:
        return plain_support(sums, len(blocks))
    contrasts = np.vstack([np.eye(size - 1), sums.excess])
    known = np.isfinite(contrasts).all(1)
    gram = regression.sums(by_block=False)
    right = np.vstack([gram[-1, :-1], np.pad(contrasts[known], ((0, 0), (1, 0)))])
    moments = _block_moments(regression, u, solve_free(gram[:-1, :-1], right, free))
    weights, scores = moments[:, 0], -moments[:, 1]
    cubes, squares = np.split(moments[:, 2:], 2, axis=1)
    dispersion, variance = np.sum(scores**2) / weights.sum(), squares.sum(0)
    least_se, informative, skewness = np.full((3, len(contrasts)), np.nan)
    with np.errstate(divide="ignore", invalid="ignore"):
        skew = cubes.sum(0) / variance**1.5
        skewness[known] = skew * _residual_skewness(regression, u, scores / np.sqrt(dispersion))
        share = SHARE_PER_SKEW * np.abs(skew) * np.sqrt(max(dispersion, 1))
        share = np.minimum(share, LARGEST_SHARE)
        if information is not None:
            own = np.sum(right[1:] * solve_free(information, right[1:], free), axis=1)
            share *= np.where(own > 0, np.minimum(own / (LARGEST_SHARE * variance), 1), 1)
        least_se[known] = np.sqrt(share * dispersion * variance)
        informative[known] = variance**2 / np.sum(squares**2, axis=0)
    informative[informative >= MANY_BLOCKS] = len(blocks)
    skewness[np.abs(skewness) < regression.ignored_skewness] = 0
    return Support(least_se, informative, np.maximum(informative - 1, 1), skewness)


def _residual_skewness(regression: WeightedRegression, u: Vector, scores: Vector) -> float:
    """That of one independent statistic, from the blocks' `scores` over the root of the dispersion.

    Sums over many SNPs show it only roughly, so chi-squares get at least that of their own law.
    """
    cubes = 0.0
    for snps in spans(len(u), VALUES_IN_CACHE):
        weight = regression.weight(snps)
        cubes += np.einsum("j,j", weight, np.sqrt(weight * u[snps]))
    found = float(np.sum(scores**3) / cubes)
    return found if regression.of_products else max(found, CHI2_SKEWNESS)


def _block_moments(regression: WeightedRegression, u: Vector, solved: Matrix) -> Matrix:
    """Each block's sums of the `_moments`. `solved` has `theta`, and then a row for each `h`."""
    over = regression.blocks, regression.size, regression.run
    if regression.compiled:
        work = partial(kernels().leverage_moments, *regression.arrays, u, solved)
        return np.concatenate(by_kernel(work, *over))
    solved = np.pad(solved, ((0, 0), (0, 1)))
    solved[0, -1] = -1  # so that the first row gives the fit less the response
    return block_sums(partial(_moments, regression, u, solved), *over)[:, 0]


def _moments(
    regression: WeightedRegression, u: Vector, solved: Matrix, snps: slice
) -> tuple[Matrix, Matrix]:
    """Ones, and what they sum: the weight, the fit's weighted excess, each `h^3` and each `h^2`."""
    terms, weight = regression.terms(snps)[0], regression.weight(snps)
    moments = np.empty((2 * len(solved), len(weight)))
    moments[0] = weight
    np.matmul(solved, terms, out=moments[1 : 1 + len(solved)])
    moments[1] *= np.sqrt(weight)
    h, squares = np.split(moments[2:], 2)
    h *= np.square(h, out=squares)
    # A SNP stands for `1 / u` of an independent statistic, which has `sqrt(u)` times its `h`.
    h *= np.sqrt(u[snps])
    return np.ones((1, len(weight))), moments
