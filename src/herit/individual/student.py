"""P values of t statistics, as logarithms, so that none underflows."""

import numpy as np

from herit.core.arrays import Index, Matrix

SMALLEST = 1e-290
TERMS = 8


def log10_p(t: Matrix, df: Index) -> Matrix:
    """`log10` of the two-sided P value of Student's t.

    P is the incomplete beta function `I_x(a, 1/2)` with `a = df / 2` and `x = df / (df + t^2)`.
    Too far out for a float, that is `x^a (1-x)^(-1/2) / (a B(a, 1/2))` times the series
    `sum_k (1/2)_k / (a+1)_k (-df / t^2)^k`, whose terms fall by about `(2k + 1) / t^2`.
    """
    from scipy.special import betaln, stdtr

    p = 2 * stdtr(df, -np.abs(t))
    found = np.log10(np.maximum(p, SMALLEST))
    far = p < SMALLEST
    if far.any():
        a, odds = df[far] / 2, df[far] / t[far] ** 2
        steps = np.arange(TERMS)[:, None]
        series = 1 + np.cumprod(-odds * (steps + 0.5) / (a + 1 + steps), axis=0).sum(0)
        with np.errstate(divide="ignore"):  # a perfect fit has an infinite t
            log_p = np.log(series / a) - a * np.log1p(1 / odds) + np.log1p(odds) / 2
        found[far] = (log_p - betaln(a, 0.5)) / np.log(10)
    return found
