"""Comparisons in proportion, on values that are negative."""

import pytest

from metricgate.core.history import NoneYet
from rules.made import Past, checks, earlier, only


def judged(expect, now, then, **keys):
    old = {"overall": {"r2": then}}
    history = Past({"previous": earlier(old), "last_passed": earlier(old)})
    return only(expect, {"overall": {"r2": now, "n": 9}}, baseline=old, history=history, **keys)


@pytest.mark.parametrize(
    "expect",
    [
        "(r2 - baseline.r2) / baseline.r2 >= 0.05",
        "r2 / previous.r2 >= 1",
        "baseline.r2 / r2 <= 0.99",
        "r2 >= 1.05 * baseline.r2",
        "baseline.r2 * (1 + 5%) <= r2",
        "r2 >= baseline.r2 / 0.95",
        "0.95 * r2 >= baseline.r2",
        "r2 - baseline.r2 >= 0.05 * baseline.r2",
        "-r2 + 1.05 * baseline.r2 <= 0",
        "r2 >= baseline.r2 * (1 + 0.15 / sqrt(n))",
        "r2 > -5 and 100 * (r2 / previous.r2 - 1) >= 1",
    ],
)
def test_a_worse_model_does_not_gain_from_a_negative_value(expect):
    check = judged(expect, now=-0.82, then=-0.8)
    assert (check["outcome"], check["status"]) == ("undefined", "fail")
    assert "Use its size, abs(" in check["message"]
    assert judged(expect, now=0.9, then=0.8)["outcome"] == "met"


def test_the_message_names_the_value():
    assert judged("(r2 - baseline.r2) / baseline.r2 >= 0.05", -2.2, -0.8)["message"] == (
        "baseline.r2 is -0.800, and scaling or dividing by a negative value turns better into "
        "worse. Use its size, abs(baseline.r2), as in r2 >= baseline.r2 + 5% * abs(baseline.r2)."
    )


@pytest.mark.parametrize(
    "expect",
    [
        "(r2 - baseline.r2) / abs(baseline.r2) >= 5%",
        "r2 >= baseline.r2 + 5% * abs(baseline.r2)",
        "100 * (r2 - baseline.r2) >= 5",
        "100 * r2 >= 100 * baseline.r2 + 5",
        "-r2 * 100 <= -100 * baseline.r2",
        "r2 / 10 >= 0.1 * baseline.r2",
        "r2 >= (previous.r2 + last_passed.r2) / 2",
        "1 - r2 <= 0.95 * (1 - baseline.r2)",
        "(1 - r2) / (1 - baseline.r2) <= 0.95",
        "abs(r2 / baseline.r2) <= 1",
        "2 * r2 + baseline.r2 >= -2",
        "1 / r2 <= -1",
    ],
)
def test_forms_that_hold_for_any_sign_are_judged(expect):
    assert judged(expect, now=-0.5, then=-0.8)["outcome"] == "met"
    assert judged(expect, now=-2.2, then=-0.8)["outcome"] == "violated"


def test_zero_can_be_scaled():
    assert judged("r2 >= 1.05 * baseline.r2", now=0.1, then=0.0)["outcome"] == "met"


def test_the_first_run_has_no_history_whatever_its_sign():
    first = Past({"previous": NoneYet("this is the first run")})
    found = checks("r2 >= 0.95 * previous.r2", {"overall": {"r2": -1}}, history=first)
    assert found["outcome"][0] == "no_history"


SITES = {"overall": {"r2": -0.5}, "g=a": {"r2": -0.52}, "g=b": {"r2": 0.1}}


@pytest.mark.parametrize(
    ("expect", "keys"),
    [
        ("r2 / overall.r2 >= 0.9", {"slice": {"g": "a"}}),
        ("r2 >= 1.05 * slice(g='a').r2", {}),
        ("max(r2) / min(r2) <= 1.25", {"across": ("g",)}),
        ("max(r2) <= 1.25 * min(r2)", {"across": ("g",)}),
        ("max(r2 / overall.r2) <= 1.1", {"across": ("g",)}),
        ("min(r2) >= min(1.05 * overall.r2)", {"across": ("g",)}),
    ],
)
def test_slices_and_groups(expect, keys):
    check = only(expect, SITES, **keys)
    assert check["outcome"] == "undefined"
    assert "a negative value" in check["message"]


@pytest.mark.parametrize("expect", ["100 * min(r2) >= -60", "abs(min(r2 / overall.r2)) <= 1"])
def test_groups_that_are_not_in_proportion(expect):
    assert only(expect, SITES, across=("g",))["outcome"] == "met"
