"""Which columns of a model can be fitted."""

import numpy as np

from herit.core.arrays import Mask, Matrix

# Columns are float32, so one that is a combination of others keeps about 1e-13 of its square.
COLLINEAR = 1e-10


def independent_columns(gram: Matrix) -> Mask:
    """The columns that are neither all zero nor a combination of earlier ones.

    `gram` holds their inner products.
    """
    left, free = gram.copy(), np.zeros(len(gram), bool)
    for k in range(len(gram)):
        if left[k, k] > COLLINEAR * gram[k, k] > 0:
            free[k] = True
            left -= np.outer(left[k], left[k] / left[k, k])
    return free
