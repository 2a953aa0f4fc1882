"""The association scan, one least-squares fit at a time."""

import numpy as np


def regress(x, y, covariates):
    """beta, se, n and the allele frequency, among the people with nothing missing."""
    rows = np.isfinite(np.column_stack([x, y, covariates])).all(1)
    x, y = x[rows].astype(float), y[rows]
    fixed = np.column_stack([np.ones(rows.sum()), covariates[rows]])
    design = np.column_stack([x, fixed])
    rank = np.linalg.matrix_rank(design)
    if rank == np.linalg.matrix_rank(fixed) or rank >= len(y):
        return np.nan, np.nan, len(y), x.mean() / 2
    inverse = np.linalg.pinv(design, 1e-12)
    residuals = y - design @ inverse @ y
    variance = residuals @ residuals / (len(y) - rank)
    return inverse[0] @ y, np.sqrt(variance * inverse[0] @ inverse[0]), len(y), x.mean() / 2
