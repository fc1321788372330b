"""`mean`, `median` and `std` across groups, against NumPy and SciPy."""

import re

import numpy as np
import pytest
from scipy import stats

from metricgate.intervals.groups import median_rank, t_quantile, t_tails
from rules import made


def seeds(values, prefix=""):
    return {f"{prefix}seed={i}": {"x": float(x), "rows": 100} for i, x in enumerate(values)}


def only(expect, values, old=None, **keys):
    baseline = None if old is None else seeds(old)
    slices = {"overall": {"x": 0.5, "rows": 100 * len(values)}, **seeds(values)}
    return made.only(expect, slices, baseline=baseline, across=("seed",), **keys)


def test_students_distribution_agrees_with_scipy():
    freedom = np.array([1, 2, 3, 4, 5, 9, 30, 1000, 100_000], float).repeat(7)
    levels = np.tile([0.5, 0.8, 0.95, 0.99, 1 - 1e-4, 1 - 1e-8, 1 - 1e-13], 9)
    t = stats.t.isf((1 - levels) / 2, freedom)
    assert t_quantile(levels, freedom) == pytest.approx(t, rel=1e-9)
    for at in (t, -t / 50, 0 * t):
        expected = 2 * stats.t.sf(abs(at), freedom)
        assert t_tails(at, freedom) == pytest.approx(expected, rel=1e-9, abs=0)


@pytest.mark.parametrize("confidence", [0.8, 0.95, 0.999])
def test_the_medians_interval_is_the_sign_tests(confidence):
    for size in (2, 5, 6, 7, 12, 50, 3001):
        low = stats.quantile_test(np.arange(1, size + 1)).confidence_interval(confidence).low
        assert median_rank(confidence, size) == np.nan_to_num(low)


def test_values():
    values = [0.7, 0.9, 0.6, 0.85]
    for name, value in {"mean": 0.7625, "median": 0.775, "std": np.std(values, ddof=1)}.items():
        assert only(f"{name}(x) > 0", values)["value"] == pytest.approx(value)
    assert only("min(x) >= mean(x) - std(x)", values)["outcome"] == "violated"


@pytest.mark.parametrize("name", ["mean", "median", "std"])
def test_an_undefined_group_is_not_passed_over(name):
    slices = {**seeds([0.7, 0.9]), "seed=9": {"x": "no row is positive"}}
    check = made.only(f"{name}(x) > 0", slices, across=("seed",))
    assert (check["outcome"], check["value"]) == ("undefined", None)


@pytest.mark.parametrize("size", [2, 3, 4, 5, 30])
@pytest.mark.parametrize(
    "expect",
    [
        "mean(x - baseline.x) > 0",
        "mean(baseline.x) < mean(x)",
        "-(2 * mean(x) - mean(baseline.x) / 0.5) < 0",
    ],
)
def test_a_mean_is_proved_exactly_where_a_paired_t_test_is(expect, size):
    draw = np.random.default_rng(size)
    old, noise = draw.normal(0.7, 0.05, size), draw.normal(0, 0.01, size)
    for sign, proved in ((1, "met"), (-1, "violated")):
        new = old + noise - noise.mean() + sign * 2.5 * stats.sem(noise)
        p = stats.ttest_rel(new, old).pvalue
        for confidence, outcome in ((1 - p - 1e-9, proved), (1 - p + 1e-9, "inconclusive")):
            assert only(expect, new, old, confidence=confidence)["outcome"] == outcome


def test_the_message_has_the_value_the_interval_and_the_groups():
    test = stats.ttest_1samp(values := [0.74, 0.91, 0.84], 0.8)
    low, high = test.confidence_interval()
    assert only("mean(x) > 0.8", values, confidence=0.95)["message"] == (
        "mean(x) is 0.830, above the limit of 0.800. The 95% interval over 3 groups is "
        f"{low:.3f} to {high:.3f} (t-test: p = {test.pvalue:.2g}), which proves neither side. Each "
        "group counts once, so it takes more groups to settle it. "
        "Compared: seed=0 (0.740); seed=1 (0.910); seed=2 (0.840)."
    )


@pytest.mark.parametrize("name", ["mean", "median"])
@pytest.mark.parametrize(("gain", "outcome"), [(0.1, "inconclusive"), (-0.1, "violated")])
def test_groups_that_differ_only_by_rounding_prove_nothing(name, gain, outcome):
    old = np.linspace(0.2, 0.8, 7)
    assert np.ptp((old + gain) - old) > 0
    check = only(f"{name}(x - baseline.x) > 0", old + gain, old, confidence=0.95)
    assert check["outcome"] == outcome
    assert "the groups show no variation" in check["message"]


def test_groups_that_are_all_zero_prove_nothing():
    assert only("mean(x) < 1", [0, 0, 0], confidence=0.95)["outcome"] == "inconclusive"


def test_small_values_do_vary():
    check = only("1e15 * mean(x) < 9", [1e-15, 2e-15, 3e-15], confidence=0.95)
    assert check["outcome"] == "met"


NINE = np.array([0.5, 0.81, 0.82, 0.83, 0.84, 0.85, 0.86, 0.87, 0.99])
(LOW, HIGH), WIDER = map(stats.ttest_1samp(NINE, 0).confidence_interval, (0.95, 0.975))


@pytest.mark.parametrize(
    ("expect", "outcome", "said"),
    [
        ("median(x) > 0.8", "met", "is 0.810 to 0.870."),
        ("median(x) > 0.815", "inconclusive", "is 0.810 to 0.870, which"),
        ("median(x) > 0.81", "inconclusive", "is 0.810 to 0.870, which"),
        ("median(x) > 0.9", "violated", "over 9 groups"),
        ("mean(x) > 0.71", "met", f"is {LOW:.3f} to {HIGH:.3f} (t-test"),
        ("mean(x) > 0.71 or mean(x) < 0", "inconclusive", f"is {WIDER.low:.3f} to"),
        ("abs(mean(x) - 0.8) < 0.12", "met", f"is 0.0000 to {HIGH - 0.8:.4f}."),
        ("abs(mean(x) - 0.85) < 0.12", "inconclusive", f"is 0.000 to {0.85 - LOW:.3f},"),
        ("abs(mean(x) - 0.5) > 0.21", "inconclusive", "widened for 2"),
        ("mean(x) > 0.7 + 1 / rows", "met", "of the gap"),
        ("mean(x) > 0.7 + 1 / mean(rows)", "met", "of the gap"),
        ("mean(x) * mean(x) > 0.5", "met", f"is {LOW**2:.3f} to {HIGH**2:.3f}."),
        ("mean(x) / mean(1 - x) > 2", "met", f"is {WIDER.low / (1 - WIDER.low):.3f} to"),
        ("ln(mean(x)) > ln(0.71)", "met", f"is {np.log(LOW):.3f} to"),
        ("1 / (mean(x) - 0.8) > 2", "inconclusive", "can be undefined"),
        ("std(x) < 0.5", "inconclusive", "Judge std in a rule without confidence"),
        ("std(x) < 0.1", "violated", "The value decides"),
        ("mean(x) > overall.x", "inconclusive", "overall.x varies by row"),
        ("min(x) > mean(x) - 0.5", "inconclusive", "min(x) varies by row"),
        ("mean(x) > 0.7 and mean(rows) >= 100", "met", "over 9 groups"),
    ],
)
def test_formulas_of_statistics(expect, outcome, said):
    check = only(expect, NINE, confidence=0.95)
    assert check["outcome"] == outcome
    assert said in check["message"]


def test_a_median_takes_six_groups():
    few, enough = (only("median(x) > 0.8", NINE[1:n], confidence=0.95) for n in (6, 7))
    assert (few["outcome"], enough["outcome"]) == ("inconclusive", "met")
    assert "a median takes 6 groups for one" in few["message"]


def test_each_slice_has_its_own_groups_and_limit():
    values = {"a": [0.80, 0.81, 0.82], "b": [0.1], "c": [0.50, 0.51, 0.53, 0.54]}
    slices = {f"r={name}": {} for name in values}
    for name, each in values.items():
        slices |= seeds(each, f"r={name}, ")
    limits = {("a",): 0.7, ("b",): 0.0, ("c",): 0.6}
    keys = {"for_each": ("r",), "across": ("seed",), "limits": limits, "confidence": 0.95}
    found = made.checks("mean(x) >= limit", slices, **keys)
    assert found["outcome"].to_list() == ["met", "undefined", "violated"]
    for row, level in ((0, 0.95), (2, 0.975)):  # two slices could show a violation
        ends = re.search(r"is (\S+) to (\S+) ", found["message"][row]).groups()
        expected = stats.ttest_1samp([*values.values()][row], 0).confidence_interval(level)
        assert list(map(float, ends)) == pytest.approx(expected, abs=5e-4)
