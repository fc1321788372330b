import numpy as np
import pytest
from scipy import stats

from metricgate.intervals.quantiles import normal_quantile, normal_tails, student_quantile

Z = np.array([0.01, 0.67, 1.96, 2.58, 3.3, 5.0])


def test_the_normal_distribution_agrees_with_scipy():
    tails = 2 * stats.norm.sf(Z)
    assert normal_tails(Z) == pytest.approx(tails, rel=1e-12)
    assert normal_quantile(1 - tails) == pytest.approx(Z, rel=1e-9)


@pytest.mark.parametrize("freedom", [5, 5.5, 9, 20.3, 63])
def test_students_quantile_agrees_with_scipy(freedom):
    expected = stats.t.isf(stats.norm.sf(Z), freedom)
    assert student_quantile(Z, np.full(len(Z), freedom)) == pytest.approx(expected, rel=1e-4)
