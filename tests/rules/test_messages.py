import random
import re

import pytest

from rules.made import checks, only


@pytest.mark.parametrize(
    ("expect", "value", "message"),
    [
        ("x >= 0.8", 0.79996, "x is 0.79996, below the limit of 0.80000."),
        ("x >= 0.8", 0.8, "x is 0.800, not below the limit of 0.800."),
        ("x >= 0.8", 0.799, "x is 0.7990, below the limit of 0.8000."),
        ("x >= -(-1)", 0.5, "x is 0.500, below the limit of 1.000."),
        ("x > 0.8", 0.8, "x is 0.800, not above the limit of 0.800."),
        ("x >= 1", 0, "x is 0.000, below the limit of 1.000."),
        ("0.8 <= x", 0.5, "x is 0.500, below the limit of 0.800."),
        ("x <= 100", 12345, "x is 12345, above the limit of 100."),
        ("x >= -0.5", -79, "x is -79.000, below the limit of -0.500."),
        ("x < 0.00001", 0.000034, "x is 0.000034, not below the limit of 0.000010."),
        ("x < 1", 2.5e300, "x is 2.5e+300, not below the limit of 1."),
        ("x >= 0", -1e-17, "x is 0.000, not below the limit of 0.000."),
        ("0.2 < x < 0.4", 0.5, "x is 0.500, not below the limit of 0.400."),
        (
            "x < 0.2 or x > 0.6",
            0.5,
            "x is 0.500, not below the limit of 0.200. x is 0.500, not above the limit of 0.600.",
        ),
        ("x > 0.5", "only one class is present", "x is undefined: only one class is present."),
        ("x <= 5%", 0.07, "x is 0.070, above the limit of 0.050."),
        ("sqrt(ln(x)) < 1", 0, "ln(x) is undefined: it needs a value above 0."),
        ("sqrt(ln(x)) < 1", 0.5, "sqrt(ln(x)) is undefined: it needs a value of 0 or more."),
        ("ln(1 / x) < 1", 0, "ln(1 / x) is undefined: it divides by zero."),
        ("1 / x > 0.5", 0, "1 / x is undefined: it divides by zero."),
    ],
)
def test_message(expect, value, message):
    assert only(expect, {"overall": {"x": value}})["message"] == message


def test_the_deciding_comparison_gives_the_figures():
    check = only("a > 0.1 and 0.9 <= b", {"overall": {"a": 0.5, "b": 0.6}})
    assert [check[key] for key in ("metric", "value", "operator", "limit")] == ["b", 0.6, ">=", 0.9]


def test_the_digits_always_show_why():
    draw = random.Random(2)
    slices = {}
    for i in range(2000):
        limit = round(draw.uniform(-1, 1), draw.randint(1, 6)) * 10 ** draw.randint(-6, 12)
        gap = max(abs(limit), 1) * 10 ** draw.uniform(-11, 0)
        slices[f"g={i}"] = {"x": limit - gap, "y": limit}
    found = checks("x >= y", slices, for_each=("g",))
    for message, truth in zip(found["message"], slices.values(), strict=True):
        value, limit = map(float, re.fullmatch(r"x is (\S+), below y = (\S+)\.", message).groups())
        assert value < limit
        assert value == pytest.approx(truth["x"], abs=0.0006)


def test_braces_and_patterns_in_names_stay_text():
    check = only("x > 0", {"^a.*$={}": {"x": 1}}, slice={"^a.*$": "{0}"})
    assert check["message"].startswith("No row has ^a.*$={0}.")


def test_a_plain_metric_is_the_subject_before_a_formula():
    check = only("2 * b <= a", {"overall": {"a": 0.5, "b": 0.2}})
    assert (check["metric"], check["operator"], check["limit"]) == ("a", ">=", 0.4)


def test_a_count_in_a_formula_has_no_decimals():
    found = only("x / y < 0.1", {"overall": {"x": 485, "y": 2505}})
    assert "(x is 485; y is 2505)" in found["message"]
