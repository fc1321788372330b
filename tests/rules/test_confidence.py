import re
from functools import partial

import numpy as np
import polars as pl
import pytest
from scipy.stats import binomtest

from metricgate.core.history import Found, NoneYet
from metricgate.core.job import PER_CLASS
from metricgate.rules import certainty
from rules import made


def shares_of(slices, model="model"):
    """Each metric is the share of true among its rows; row i is in bucket i % 64."""
    rows = []
    for name, metrics in slices.items():
        for metric, hits in metrics.items():
            row = {"model": model, "baseline": "old", "slice": name, "metric": metric}
            if metric == "rows":
                rows.append(row | {"value": hits})
            elif isinstance(hits, float):
                rows.append(row | {"value": hits, "no_interval": "no interval: it is biased"})
            else:
                buckets = np.arange(len(hits)) % 64
                left = [
                    np.sum(each) - np.bincount(buckets, each, 64)
                    for each in (hits, np.ones(len(hits)))
                ]
                row |= {"value": hits.mean(), "trials": len(hits), "buckets": min(len(hits), 64)}
                rows.append(row | {"replicates": list(left[0] / left[1]), "least": 0, "most": 1})
    texts = ["model", "baseline", "slice", "metric", "reason", "no_interval"]
    numbers = ["value", "trials", "buckets", "variance", "covariance", "centre", "least", "most"]
    schema = dict.fromkeys(texts, pl.String) | dict.fromkeys([*numbers, "support"], pl.Float64)
    return pl.DataFrame(rows, schema | {"replicates": pl.Array(pl.Float64, 64)})


checks = partial(made.checks, values_of=shares_of, confidence=0.95)
only = partial(made.only, values_of=shares_of, confidence=0.95)
FOUR_FIFTHS = "min(x) / max(x) >= 0.8"


def share(hits, rows, seed=0):
    return {"rows": rows, "x": np.random.default_rng(seed).permutation(rows) < hits}


def groups(*counts):
    return {f"g={i}": share(hits, rows, seed=i) for i, (hits, rows) in enumerate(counts)}


def wilson(hits, rows, confidence=0.95):
    return binomtest(hits, rows).proportion_ci(confidence, method="wilson")


@pytest.mark.parametrize("expect", ["x >= 0.8", "0.8 < x", "1 - x <= 0.2"])
def test_a_share_is_judged_by_its_wilson_interval(expect):
    for hits in (70, 72, 73, 80, 87, 88, 100):
        low, high = wilson(hits, 100)
        expected = "met" if low > 0.8 else "violated" if high < 0.8 else "inconclusive"
        assert only(expect, {"overall": share(hits, 100)})["outcome"] == expected


def test_the_message_gives_the_interval():
    low, high = wilson(90, 100)
    assert only("x >= 0.8", {"overall": share(90, 100)})["message"] == (
        f"x is 0.900, not below the limit of 0.800. The 95% interval is {low:.3f} to {high:.3f}."
    )


@pytest.mark.parametrize(("hits", "rows", "limit"), [(85, 100, 0.8), (15, 20, 0.8), (20, 20, 0.99)])
def test_the_rows_said_to_settle_it_do(hits, rows, limit):
    check = only(f"x >= {limit}", {"overall": share(hits, rows)})
    assert (check["outcome"], check["status"]) == ("inconclusive", "fail")
    more = re.search(r"Roughly ([\d,]+) more rows would settle it", check["message"])[1]
    times = 1 + int(more.replace(",", "")) / rows
    for factor, settled in ((round(0.8 * times), False), (round(1.2 * times + 0.5), True)):
        low, high = wilson(hits * factor, rows * factor)
        assert (not low < limit < high) == settled


def test_no_rows_settle_a_value_on_its_limit():
    message = only("x >= 0.8", {"overall": share(80, 100)})["message"]
    assert message.endswith("It is too close for more rows to be likely to settle it.")


@pytest.mark.parametrize(
    ("expect", "outcome"),
    [
        ("x > 0.5 and x > 0.79", "inconclusive"),
        ("x > 0.95 and x > 0.79", "violated"),
        ("x > 0.5 or x > 0.79", "met"),
        ("x > 0.95 or x > 0.79", "inconclusive"),
        ("x > 0.95 or x < 0.5", "violated"),
        ("0.5 < x < 0.95", "met"),
        ("abs(x - 0.8) < 0.2", "met"),
        ("abs(x - 0.8) < 0.05", "inconclusive"),
        ("x == 0.8", "inconclusive"),
        ("x == 0.5", "violated"),
        ("x != 0.5", "met"),
        ("rows >= 100 and x > 0.5", "met"),
        ("rows > 100", "violated"),
        ("nmi > 0.1", "inconclusive"),
        ("nmi < 0.1", "violated"),
        ("nmi < 0.1 or x > 0.79", "inconclusive"),
        ("nmi < 0.1 and x > 0.79", "violated"),
        ("x + nmi > 0.1", "inconclusive"),
    ],
)
def test_three_valued_logic(expect, outcome):
    check = only(expect, {"overall": share(80, 100) | {"nmi": 0.9}})
    assert check["outcome"] == outcome
    is_told = "nmi" in expect and " or " not in expect
    assert ("there is no interval: it is biased." in check["message"]) == is_told


def test_only_violations_are_corrected_for_the_number_of_slices():
    # Of 100 rows, 71 is proved below 0.8 at 95% but not at 1 - 0.05 / 10; 88 is proved above.
    assert wilson(71, 100).high < 0.8 < wilson(71, 100, 0.995).high
    assert wilson(88, 100, 0.995).low < 0.8 < wilson(88, 100).low
    slices = groups((71, 100), (60, 100), *[(88, 100)] * 8, (0, 12))
    found = checks("x >= 0.8", slices, for_each=("g",), min_rows=20)
    assert found["status"].to_list() == ["warn", "fail", *["pass"] * 8, "skip"]
    assert "widened for 10 comparisons" in found["message"][0]
    assert only("x >= 0.8", slices, slice={"g": "0"})["outcome"] == "violated"


def test_identical_slices_rarely_show_a_violation():
    draw = np.random.default_rng(3)
    alarms = 0
    for _ in range(20):
        slices = {f"g={i}": {"x": draw.random(200) < 0.8} for i in range(20)}
        alarms += "violated" in checks("x >= 0.8", slices, for_each=("g",))["outcome"]
    assert alarms <= 2


def test_if_inconclusive_and_limits():
    limits = {("0",): 0.5, ("1",): 0.79, ("2",): 0.99, ("9",): 0.5}
    slices = groups(*[(80, 100)] * 4)
    found = checks("x >= limit", slices, for_each=("g",), limits=limits, if_inconclusive="skip")
    assert found["status"].to_list() == ["pass", "skip", "fail", "fail", "fail"]


def test_a_baseline_is_paired():
    old = share(1600, 2000)
    better = old["x"] | (np.arange(2000) % 25 == 0)  # right wherever the baseline is
    apart = share(better.sum(), 2000, seed=1)["x"]
    for x, outcome in ((better, "met"), (apart, "inconclusive")):
        check = only("x > baseline.x", {"overall": {"x": x}}, baseline={"overall": old})
        assert check["outcome"] == outcome


@pytest.mark.parametrize(
    ("error", "outcome"), [(0.01, "met"), (0.05, "inconclusive"), (None, "inconclusive")]
)
def test_an_earlier_run_brings_its_own_uncertainty(error, outcome):
    then = made.earlier({"overall": {"x": 0.75}})
    then = Found(then.run, then.metrics.with_columns(standard_error=pl.lit(error, pl.Float64)))
    past = made.Past({"previous": then})
    assert (
        only("x > previous.x", {"overall": share(1600, 2000)}, history=past)["outcome"] == outcome
    )


@pytest.mark.parametrize(
    ("expect", "counts", "outcome"),
    [
        (FOUR_FIFTHS, [(2500, 5000), (2550, 5000), (2600, 5000)], "met"),
        (FOUR_FIFTHS, [(2500, 5000), (2500, 5000)], "met"),
        # The small group is neither the least nor the greatest, but could be either.
        (FOUR_FIFTHS, [(2500, 5000), (2600, 5000), (26, 51)], "inconclusive"),
        # The least is too small to prove anything, but another pair does.
        (FOUR_FIFTHS, [(2500, 5000), (1700, 5000), (4, 12)], "violated"),
        (FOUR_FIFTHS, [(2500, 5000), (0, 500), (0, 500)], "violated"),
        (FOUR_FIFTHS, [(25, 50), (18, 50)], "inconclusive"),
        ("max(x) - min(x) <= 0.1", [(2500, 5000), (2600, 5000)], "met"),
        ("max(x) - min(x) <= 0.1", [(2500, 5000), (3500, 5000)], "violated"),
        ("max(x) - min(x) >= 0.1", [(2500, 5000), (3500, 5000), (6, 12)], "met"),
        ("min(x) >= 0.4", [(2500, 5000), (7, 12)], "inconclusive"),
        ("max(x) >= 0.4", [(2500, 5000), (7, 12)], "met"),
        ("max(x) >= 0.6", [(2500, 5000), (4, 12)], "inconclusive"),
        ("min(x) >= 0.6", [(2500, 5000), (4, 12)], "violated"),
        ("abs(min(x) - 0.5) <= 0.1", [(2750, 5000), (7, 12)], "inconclusive"),
        ("abs(min(x) - 0.5) <= 0.1", [(2750, 5000), (4000, 5000)], "met"),
        ("abs(min(x) - 0.5) <= 0.1", [(3500, 5000), (4000, 5000)], "violated"),
        ("abs(min(x) - 0.5) <= 0.1", [(1500, 5000), (7, 12)], "violated"),
        ("abs(min(x) - max(x)) <= 0.1", [(2500, 5000), (2600, 5000)], "met"),
        ("abs(min(x) - max(x)) <= 0.1", [(2500, 5000), (2600, 5000), (26, 51)], "inconclusive"),
        ("max(abs(x - 0.95)) <= 0.1", [(4750, 5000), (100, 100)], "met"),
        ("max(abs(x - 0.95)) <= 0.1", [(4750, 5000), (10, 10)], "inconclusive"),
        ("max(abs(x - 0.95)) <= 0.1", [(4000, 5000), (10, 10)], "violated"),
        ("max(abs(x - 0.5)) - min(abs(x - 0.5)) <= 0.1", [(1500, 5000), (3500, 5000)], "met"),
        ("min(x) * min(rows) >= 2000", [(2500, 5000), (3500, 5000)], "met"),
    ],
)
def test_min_and_max_are_judged_by_pairs(expect, counts, outcome):
    check = only(expect, groups(*counts), across=("g",))
    assert check["outcome"] == outcome, check["message"]


def test_the_message_names_the_deciding_pair():
    check = only(FOUR_FIFTHS, groups((2500, 5000), (1700, 5000), (4, 12)), across=("g",))
    assert "interval for g=1 and g=0, widened for 6 comparisons, is" in check["message"]


def test_the_worst_group_against_the_baselines_worst():
    old = groups((2500, 5000), (4500, 5000))
    for counts, outcome in (
        ([(3000, 5000), (3000, 5000)], "met"),
        ([(5000, 5000), (2000, 5000)], "violated"),
        ([(5000, 5000), (2510, 5000)], "inconclusive"),
    ):
        check = only("min(x) >= min(baseline.x)", groups(*counts), baseline=old, across=("g",))
        assert check["outcome"] == outcome


def test_too_many_pairs_prove_nothing(monkeypatch):
    monkeypatch.setattr(certainty, "MOST_PAIRS", 8)
    check = only(FOUR_FIFTHS, groups(*[(2500, 5000)] * 3), across=("g",))
    assert check["outcome"] == "inconclusive"
    assert "more than 8 pairs" in check["message"]


def test_nothing_to_weigh():
    found = checks(FOUR_FIFTHS, groups((5, 10), (5, 10)), across=("g",), min_rows=50)
    assert found["outcome"].to_list() == ["too_few_rows", "undecided"]
    assert only("x > 0", groups((5, 10)), slice={"g": "7"})["outcome"] == "undefined"


@pytest.mark.parametrize(
    "expect", ["abs(x - 0.9) <= 0.15", "0.15 >= abs(0.9 - x)", "1 - 2 * abs(x - 0.9) >= 0.7"]
)
def test_abs_is_judged_on_both_sides(expect):
    slices = groups(*[(hits, rows) for rows in (5, 10, 30, 100) for hits in range(rows + 1)])
    found = checks(expect, slices, for_each=("g",))
    for each, outcome in zip(slices.values(), found["outcome"], strict=True):
        assert (outcome == "met") == (wilson(each["x"].sum(), each["rows"]).low > 0.75)
    chain = checks("-0.15 <= x - 0.9 <= 0.15", slices, for_each=("g",))
    assert found["outcome"].equals(chain["outcome"])
    assert set(found["outcome"]) == {"met", "violated", "inconclusive"}


def test_the_message_gives_the_interval_inside_abs():
    low, high = wilson(10, 10)
    assert (
        f"abs(x - 0.95) is 0.050, not above the limit of 0.100 (x is 1.000). The 95% interval of "
        f"x - 0.95 is {low - 0.95:.3f} to {high - 0.95:.3f}, which proves neither side."
    ) in only("abs(x - 0.95) <= 0.1", {"overall": share(10, 10)})["message"]
    message = only("2 * abs(x - 0.95) <= 0.2", {"overall": share(10, 10)})["message"]
    assert "interval on the deciding side of abs is" in message
    message = only("abs(abs(x - 0.5) - 0.4) <= 0.13", {"overall": share(88, 100)})["message"]
    assert re.search(r"of abs\(x - 0.5\) - 0.4, widened .*, is -0.1\d+ to 0.0", message)


@pytest.mark.parametrize(
    ("expect", "outcome"),
    [
        # 88 of 100 is proved above 0.8 at 95%, but not at 97.5%. It is proved above 0.78 at both.
        ("x > 0.8", "met"),
        ("x > 0.8 and x > 0.5", "met"),
        ("x > 0.8 or x < 0.1", "inconclusive"),
        ("x > 0.78 or x < 0.1", "met"),
        ("x > 0.8 or rows < 10", "met"),
        ("x > 0.5 and (x < 0.1 or x > 0.8)", "inconclusive"),
        ("x > 0.8 and (x < 0.1 or x > 0.5)", "met"),
        ("x < 0.8 or x < 0.1", "violated"),
        ("0.1 < x < 0.8", "inconclusive"),
        ("0.1 < x < 0.78", "violated"),
        ("x < 0.8 and rows > 10", "violated"),
        ("abs(x - 0.5) >= 0.3", "inconclusive"),
        ("abs(0.5 - x) >= 0.28", "met"),
        ("abs(x - 0.5) <= 0.3", "inconclusive"),
        ("abs(x - 0.5) <= 0.28", "violated"),
        ("abs(x - 0.9) >= 0.11", "violated"),
        ("abs(x - 0.9) >= 0.09", "inconclusive"),
        ("x != 0.8", "inconclusive"),
        ("x != 0.78", "met"),
        ("abs(abs(x - 0.5) - 0.4) <= 0.13", "met"),
        ("abs(abs(x - 0.5) - 0.4) <= 0.09", "inconclusive"),
        ("1 / abs(0.5 - x) <= 1 / 0.3", "met"),
        ("1 / (1 + abs(x - 0.87)) >= 1 / 1.065", "inconclusive"),
        ("sqrt(abs(x - 0.87)) <= sqrt(0.065)", "inconclusive"),
        ("sqrt(abs(x - 0.5)) <= 0.7", "met"),
        (" + ".join(f"abs(x - {i})" for i in range(6)) + " < 99", "met"),
        (" + ".join(f"abs(x - {i})" for i in range(7)) + " < 99", "inconclusive"),
    ],
)
def test_each_chance_to_prove_it_is_paid_for(expect, outcome):
    assert 0.78 < wilson(88, 100, 0.975).low < 0.8 < wilson(88, 100).low
    check = only(expect, {"overall": share(88, 100)})
    assert check["outcome"] == outcome, check["message"]


@pytest.mark.parametrize("keys", [{}, {"if_inconclusive": "pass"}, {"severity": "warn"}])
def test_a_value_without_an_interval_that_breaks_the_limit_is_a_violation(keys):
    slices = {"g=dead": {"x": 0.5}, "g=unsure": share(79, 100), "g=fine": {"x": 0.9}}
    found = checks("x >= 0.8", slices, for_each=("g",), **keys)
    assert found["outcome"].to_list() == ["violated", "inconclusive", "inconclusive"]
    unsure = keys.get("if_inconclusive", "warn")
    assert found["status"].to_list() == [keys.get("severity", "fail"), unsure, unsure]
    assert found["message"][0].endswith("The value decides, as there is no interval: it is biased.")


@pytest.mark.parametrize(
    ("expect", "bare", "outcome"),
    [
        ("min(x) >= 0.8", 0.795, "violated"),  # though another group is lower
        ("min(x) >= 0.8", 0.9, "inconclusive"),
        ("min(x) > 0.7", 0.7 + 1e-14, "violated"),
        ("min(x) >= 0.5", 0.9, "inconclusive"),
        ("max(x) >= 0.8", 0.5, "inconclusive"),  # the other group may yet meet it
        ("max(x) >= 0.95", 0.5, "violated"),
        (FOUR_FIFTHS, 0.5, "violated"),
        ("max(abs(x - 0.8)) <= 0.1", 0.5, "violated"),
    ],
)
def test_a_group_without_an_interval(expect, bare, outcome):
    slices = {"g=bare": {"x": bare}, "g=unsure": share(79, 100)}
    assert only(expect, slices, across=("g",))["outcome"] == outcome


def test_among_classes_an_unproved_check_warns_and_a_dead_one_fails():
    hits = {"cat": share(81, 100)["x"], "dog": 0.0}
    values = {"overall": {f"recall(label='{label}')": each for label, each in hits.items()}}
    found = checks("recall >= 0.8", values, classes=tuple(hits), each=PER_CLASS)
    assert found["outcome", "status"].rows() == [("inconclusive", "warn"), ("violated", "fail")]


@pytest.mark.parametrize(("joint", "outcome"), [("and", "inconclusive"), ("or", "no_history")])
def test_a_first_run_must_prove_what_needs_no_history(joint, outcome):
    first = made.Past({"previous": NoneYet("this is the first run")})
    found = checks(f"x >= 0.8 {joint} x >= previous.x", {"overall": share(75, 100)}, history=first)
    assert found["outcome"][0] == outcome
    assert ("proves neither side" in found["message"][0]) == (joint == "and")
