"""For a mean, the jackknife gives the textbook figures."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

from metricgate.intervals.jackknife import jackknife

SKEWED = np.random.default_rng(0).exponential(size=40)


def of(statistic, sample, windows=False):
    """Variance, bias and degrees of freedom, with a bucket for each number and the rest empty."""
    value = statistic(sample)
    replicates = np.full((1, 64), value)
    replicates[0, : len(sample)] = [statistic(np.delete(sample, at)) for at in range(len(sample))]
    frame = pl.DataFrame({"replicates": replicates}).with_columns(
        value=value, buckets=len(sample), windows=windows
    )
    with np.errstate(all="ignore"):
        return tuple(each.item() for each in jackknife(frame, np.array([1e-12])))


def test_a_mean_has_its_usual_variance_and_no_bias():
    assert of(np.mean, SKEWED)[:2] == pytest.approx((stats.sem(SKEWED) ** 2, 0))


def test_a_variance_loses_its_bias():
    variance, bias, _ = of(np.var, SKEWED)
    assert np.var(SKEWED) - bias == pytest.approx(np.var(SKEWED, ddof=1))
    without = [np.var(np.delete(SKEWED, at)) for at in range(40)]
    assert variance == pytest.approx(39 * np.var(without))


def test_a_heavy_tail_costs_degrees_of_freedom():
    # A variance of n values with kurtosis k is as sure as a chi-square with 2 n / (k - 1).
    expected = 2 * 40 / (stats.kurtosis(SKEWED, fisher=False) - 1)
    assert of(np.mean, SKEWED)[2] == pytest.approx(expected)
    assert of(np.mean, np.arange(40.0))[2] == 39
    assert of(np.mean, np.eye(40)[0])[2] == 5


@pytest.mark.parametrize(("run", "kept"), [(1, 0), (4, 1 / 2 + 1 / 64), (32, 0.9)])
def test_windows_that_resemble_the_next_add_variance(run, kept):
    """In runs of four, three neighbours are alike and one is opposite: a correlation of 1/2."""
    series = np.arange(64) // run % 2 * 1.0
    variance, _, freedom = of(np.mean, series, windows=True)
    growth = (1 + kept) / (1 - kept)
    assert variance == pytest.approx(stats.sem(series) ** 2 * growth)
    assert freedom == pytest.approx(max(64 / growth - 1, 5))


def test_rounding_is_no_variation():
    assert of(np.mean, 1 + SKEWED * 1e-13)[:2] == (0, 0)
