"""SumHer by a general optimiser, with a jackknife that really refits."""

import numpy as np
from scipy.optimize import minimize


def expectation(theta, n, tagged, confounding, mean_n):
    polygenic = 1 + n * (theta[1:] @ tagged)
    if confounding == "additive":
        return polygenic + theta[0] * n / mean_n
    return polygenic * (1 + theta[0]) if confounding == "multiplicative" else polygenic


def logl(chi2, expected, u):
    s, e = (np.where(values > 0, values, 1e-6) for values in (chi2, expected))
    return -0.5 * np.sum((s / e + np.log(s * e) + np.log(2 * np.pi)) / u)


def fit(chi2, n, u, tagged, confounding, mean_n=None):
    """`(A or C - 1, tau)` and logl."""
    mean_n = mean_n or np.average(n, weights=1 / u)
    scale = np.append(1, 1 / (n.mean() * np.abs(tagged).mean(1)))

    def loss(x):
        return -logl(chi2, expectation(x * scale, n, tagged, confounding, mean_n), u)

    found = minimize(loss, np.full(len(scale), 0.05), method="BFGS", jac="3-point", tol=1e-8)
    return found.x * scale, -found.fun


def least_squares(chi2, n, u, tagged, expected):
    """The additive model's `(A, tau)` by one weighted regression."""
    x = np.vstack([n / np.average(n, weights=1 / u), n * tagged]).T
    root = 1 / np.sqrt(2 * u * expected**2)
    scale = np.abs(x).mean(0)
    return np.linalg.lstsq(x / scale * root[:, None], (chi2 - 1) * root)[0] / scale


def jackknife_se(values):
    return np.sqrt((len(values) - 1) * np.var(values, axis=0))
