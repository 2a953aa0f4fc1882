"""Standard errors, intervals and P values from a delete-one-block jackknife."""

import math
from functools import cache

import numpy as np

from herit.core.arrays import Matrix, Vector


def standard_error(deleted: Matrix) -> Vector:
    """The SE of each column, from its values with one block (row) left out at a time."""
    blocks = len(deleted)
    if blocks < 2:
        return np.full(deleted.shape[1:], np.nan)
    return np.sqrt((blocks - 1) * np.var(deleted, axis=0))


def interval(estimate: float, se: float, blocks: int) -> tuple[float, float]:
    """A 95% interval, by Student's t since the blocks may be few."""
    half = _critical_value(blocks) * se
    return estimate - half, estimate + half


def upper_tail(statistic: float, blocks: int) -> float:
    """The one-sided P value of an estimate over its jackknife SE, by Student's t.

    SciPy has this too, but importing it would take a sixth of a whole LD score regression's time.
    """
    df, square = blocks - 1, statistic * statistic
    if df < 1 or math.isnan(statistic):
        return math.nan
    if square < 3:
        beyond = 1 - _incomplete_beta(square / (df + square), 0.5, df / 2)
    else:
        beyond = _incomplete_beta(df / (df + square), df / 2, 0.5)
    return beyond / 2 if statistic > 0 else 1 - beyond / 2


def _incomplete_beta(x: float, a: float, b: float) -> float:
    """`I_x(a, b) = x^a (1-x)^b / (a B(a, b)) * sum_k (a+b)_k / (a+1)_k x^k`."""
    if x == 0:
        return 0.0
    k = np.arange(int(50 / (1 - x)))
    series = 1 + np.cumprod(x * (a + b + k) / (a + 1 + k)).sum()
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    return math.exp(a * math.log(x) + b * math.log1p(-x) - log_beta) / a * float(series)


@cache
def _critical_value(blocks: int) -> float:
    low, high = 1.9, 13.0  # it is 1.96 for very many blocks, and 12.7 for two
    while high - low > 1e-11:
        middle = (low + high) / 2
        low, high = (middle, high) if upper_tail(middle, blocks) > 0.025 else (low, middle)
    return low if blocks > 1 else math.nan
