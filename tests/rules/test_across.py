import pytest

from metricgate.rules import verdict
from rules.made import checks, only

FOUR_FIFTHS = "min(rate) / max(rate) >= 0.8"
GROUPS = {
    "overall": {"rate": 0.15},
    "group=a": {"rows": 500, "rate": 0.1},
    "group=b": {"rows": 500, "rate": 0.2},
    "group=c": {"rows": 7, "rate": "no row is positive"},
}


def test_the_message_names_the_groups_compared_and_left_out():
    check = only(FOUR_FIFTHS, GROUPS, across=("group",), min_rows=30)
    assert (check["slice"], check["outcome"], check["value"]) == ("overall", "violated", 0.5)
    assert check["message"] == (
        "min(rate) / max(rate) is 0.500, below the limit of 0.800 (min(rate) is 0.100 in group=a; "
        "max(rate) is 0.200 in group=b). Compared: group=a; group=b. "
        "Left out for having under 30 rows: group=c (7 rows)."
    )


@pytest.mark.parametrize("expect", [FOUR_FIFTHS, "max(rate) <= 1", "min(rate) >= 0"])
def test_an_undefined_group_spreads(expect):
    check = only(expect, GROUPS, across=("group",))
    assert (check["outcome"], check["status"]) == ("undefined", "fail")
    assert check["message"] == "In group=c, rate is undefined: no row is positive."


def test_a_division_by_zero_in_one_group_spreads():
    groups = {"g=a": {"tp": 1, "fp": 2}, "g=b": {"tp": 1, "fp": 0}}
    check = only("min(tp / fp) > 0", groups, across=("g",))
    assert check["message"] == "In g=b, tp / fp is undefined: it divides by zero."


def test_one_group_is_not_a_comparison():
    check = only(FOUR_FIFTHS, {"group=a": {"rate": 0.1}}, across=("group",))
    assert (check["outcome"], check["status"]) == ("undefined", "fail")
    assert check["message"] == "There are no two groups to compare, only group=a."


@pytest.mark.parametrize("min_rows", [100, 10_000])
def test_fewer_than_two_large_groups_warns(min_rows):
    groups = {"group=a": {"rows": 900, "rate": 0.1}, "group=b": {"rows": 9, "rate": 0.1}}
    found = checks(FOUR_FIFTHS, groups, across=("group",), min_rows=min_rows)
    assert found["outcome"].to_list() == ["too_few_rows", "undecided"]
    assert "group=b (9 rows)" in found["message"][0]
    assert verdict(found) == "warn"


@pytest.mark.parametrize(
    ("expect", "value"),
    [
        ("max(abs(rate - overall.rate)) < 1", 0.05),
        ("rate - min(rate) < 1", 0.05),
    ],
)
def test_formulas_inside_and_outside(expect, value):
    assert only(expect, GROUPS, across=("group",), min_rows=30)["value"] == pytest.approx(value)


def test_groups_are_compared_within_each_slice():
    rates = {
        ("EU", "f"): 0.5,
        ("EU", "m"): 0.55,
        ("US", "f"): 0.1,
        ("US", "m"): 0.2,
        ("UK", "f"): 1,
    }
    slices = {f"region={region}": {} for region, _ in rates}
    slices |= {
        f"sex={sex}, region={region}": {"rate": rate} for (region, sex), rate in rates.items()
    }
    found = checks(FOUR_FIFTHS, slices, for_each=("region",), across=("sex",))
    assert found["outcome"].to_list() == ["met", "violated", "undefined"]
    assert only(FOUR_FIFTHS, slices, slice={"region": "US"}, across=("sex",))["value"] == 0.5


def test_many_groups_are_counted_not_listed():
    groups = {f"g={i}": {"rate": 0.5} for i in range(1200)}
    assert only(FOUR_FIFTHS, groups, across=("g",))["message"].endswith("g=9 and 1,190 others.")
