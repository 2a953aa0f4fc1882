"""Student's t, against SciPy's."""

import numpy as np
import pytest
from scipy import stats

from herit.core.jackknife import interval, upper_tail


@pytest.mark.parametrize("blocks", [2, 3, 8, 200, 10_000])
def test_p_values_and_intervals_are_students(blocks):
    t = np.array([-np.inf, -30, -1, 0, 1e-4, 0.5, 1.732, 1.733, 2.5, 8, 30, 1e4, np.inf])
    found = [upper_tail(value, blocks) for value in t]
    np.testing.assert_allclose(found, stats.t.sf(t, blocks - 1), rtol=1e-9, atol=1e-300)
    assert interval(1, 2, blocks) == pytest.approx(stats.t.interval(0.95, blocks - 1, 1, 2), 1e-9)
