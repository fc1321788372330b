import re
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from metricgate.outputs.blocks import Column, Table
from metricgate.outputs.text import number
from metricgate.outputs.verdict import verdict
from outputs import made
from outputs.made import check, drawn, made_run, page, value


def cells_wide(line):
    return sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in line)


@pytest.mark.parametrize(
    "run",
    [made.typical(), made.contest(), made.many_slices(500), made.many_classes(1000)],
    ids=["typical", "models", "500 slices", "1000 classes"],
)
def test_the_page(run, snapshot):
    assert page(run) == snapshot


def test_models_that_do_not_fit_continue_below(snapshot):
    assert page(made.contest(), width=50) == snapshot


def test_the_page_is_no_longer_for_many_more_slices():
    few, many = page(made.many_slices(500)), page(made.many_slices(20_000))
    assert many.count("\n") <= few.count("\n") + 2  # longer numbers may wrap
    assert "and 19,967 more slices (9,967 failed, 10,000 passed)" in many
    assert "10,000 checks failed, 10,000 passed" in many


def test_everything_lists_each_slice_and_each_failed_check():
    text = page(made.many_slices(40), everything=True)
    assert len(re.findall(r"^  shop=\d+ ", text, re.MULTILINE)) == 40
    assert len(re.findall(r"shop=\d+: recall is", text)) == 20
    assert "more" not in text


def test_the_worst_slices_are_the_highest_where_lower_is_better():
    errors = [value("mae", n, f"shop={n}") for n in range(30)]
    text = page(made_run([value("mae", 1), *errors, value("mae", None, "shop=x")]))
    assert re.findall(r"  shop=(\w+)", text) == [str(n) for n in range(29, 21, -1)]
    assert "23 more slices (1 undefined). Worst mae: 21.000 (shop=21)." in text


def test_a_weak_segment_that_is_also_a_listed_slice_appears_as_both():
    metrics = [value("mae", 2, rows=2000), value("mae", 3, "shop=a"), value("mae", 1, "shop=b")]
    found = {"weak_segments": ["shop=a"], "weak_segments_metric": "mae"}
    assert page(made_run(metrics, evaluation=found)).count("shop=a") == 2


@pytest.mark.parametrize(
    ("checks", "said"),
    [
        ([], "no rules, so nothing was checked."),
        ([check("g", "pass", guard=True)], "no rules; 1 built-in guard passed."),
        ([check("a", "skip"), check("b", "pass")], "1 check skipped, 1 passed."),
        ([check("a", "pass"), *[check("b", "fail")] * 2], "2 checks failed, 1 passed."),
    ],
)
def test_the_verdict_counts_every_check(checks, said):
    assert verdict(made_run(checks=checks)).text == f"churn: {said}"


def test_strict_shows_a_warning_as_the_failure_that_it_then_is():
    assert verdict(made.contest(), strict=True).status == "fail"


def test_a_failure_is_listed_before_hundreds_of_passes():
    checks = [*(check(f"rule {n}", "pass") for n in range(300)), check("last", "fail", "No.")]
    lines = page(made_run(checks=checks)).splitlines()
    assert next(line for line in lines if line.startswith(("pass", "fail"))) == "fail  last"
    assert "pass  ... and 280 more rules" in lines


@pytest.mark.parametrize("width", [40, 80, 120])
@pytest.mark.parametrize("encoding", ["utf-8", "ascii", "cp1252"])
def test_long_wide_text_fits_any_terminal(width, encoding):
    text = page(made.with_text("東京都の渋谷区 é" * 20), width, encoding)
    text.encode(encoding)
    assert max(map(cells_wide, text.splitlines())) <= width


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
def test_columns_line_up_beside_wide_characters(encoding):
    table = Table([Column("city", "text"), Column("rows")], [["東京", "1"], ["Oslo", "22"]])
    assert len(set(map(cells_wide, drawn([table], encoding=encoding).splitlines()))) == 1


def test_control_characters_are_spelt_out():
    text = page(made.with_text("a\x1b[2J\r\n\x9b\u202eb"))
    assert r"a\x1b[2J\r\n\x9b\u202eb" in text
    assert all(line.isprintable() for line in text.split("\n"))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.text("ab 東\x1b", max_size=90), min_size=3, max_size=9),
    st.integers(1, 3),
    st.integers(40, 100),
)
def test_any_table_fits(texts, keys, width):
    table = Table([Column(each, "text") for each in texts], [texts[::-1]], keys)
    assert max(map(cells_wide, drawn([table], width).split("\n"))) <= width


@pytest.mark.parametrize(
    ("given", "metric", "shown"),
    [
        (0.98, "accuracy", "0.980"),
        (1.0, "accuracy", "1.000"),
        (0.99996, "accuracy", "0.99996"),
        (0.9991, "accuracy", "0.999"),
        (0.9995, "accuracy", "0.9995"),
        (0.00042, "fpr", "0.00042"),
        (3e-9, "mse", "3.00e-09"),
        (-0.0, "bias", "0.000"),
        (1234.56, "mae", "1,234.6"),
        (1e300, "sse", "1.00e+300"),
        (1.0, "tp(label='a')", "1"),
        (2.5, "tp", "2.500"),
        (None, "recall", "undefined"),
    ],
)
def test_a_number_never_reads_as_a_perfect_score_that_it_is_not(given, metric, shown):
    assert number(given, metric) == shown
