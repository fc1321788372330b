"""Regression errors with a heavy tail, or correlated in time."""

import numpy as np
import polars as pl
import pytest
from benchmarks.coverage.hard_errors import series

from harness import evaluate
from metricgate.core.errors import ConfigError, DataError

KEYS = {"task": "regression", "truth": "y", "prediction": "p", "confidence": 0.95}
WEEKS = {"column": "at", "every": "1w"}


def test_a_visible_tail_leaves_squared_errors_without_an_interval():
    data = {"y": np.random.default_rng(0).lognormal(0, 1.5, 300), "p": 0.0}
    run = evaluate(data, rules=[{"expect": "rmse <= 100", "confidence": 0.95}], **KEYS)
    check = run.checks.filter(rule="rmse <= 100").row(0, named=True)
    assert check["outcome"] == "inconclusive"
    assert "Judge by mae" in check["message"]
    assert run.row("r2")["low"] is None
    assert run.row("mae")["high"] > run.value("mae")


def test_being_mostly_exact_is_no_tail():
    errors = np.zeros(1_000)
    errors[::125] = [1, 2, 1, 1, 2, 1, 3, 1]
    assert evaluate({"y": errors, "p": 0.0}, **KEYS).row("rmse")["high"] < 1


@pytest.mark.parametrize("batch_rows", [50, 10_000])
def test_errors_that_persist_point_to_windows_of_time(batch_rows):
    frame = pl.concat([series(kept).frame(0, 1).with_columns(kept=kept) for kept in (0.0, 0.8)])
    run = evaluate(frame, slices=["kept"], engine={"batch_rows": batch_rows}, **KEYS)
    assert run.row("mae", "kept=0")["reason"] is None
    assert "unit: {column: at, every: 1w}" in run.row("mae", "kept=0.8")["reason"]


@pytest.mark.parametrize("order", ["y", "p", "region", pl.col("p") - pl.col("y")], ids=str)
def test_a_sorted_file_is_no_time_series(order):
    random = np.random.default_rng(0)
    region, y = random.integers(1, 5, 5_000), random.normal(size=5_000)
    frame = pl.DataFrame({"y": y, "p": y / 2 + region * random.normal(size=5_000) / 4})
    assert evaluate(frame.with_columns(region=region).sort(order), **KEYS).row("mae")["low"]


def test_windows_make_the_order_of_rows_irrelevant():
    frame = series(0.9).frame(0, 1)
    ordered, shuffled, as_if_independent = (
        evaluate(rows, **KEYS, **unit).row("bias")["standard_error"]
        for rows, unit in (
            (frame, {"unit": WEEKS}),
            (frame.sample(fraction=1, shuffle=True, seed=0), {"unit": WEEKS}),
            (frame.sample(fraction=1, shuffle=True, seed=0), {}),
        )
    )
    assert shuffled == pytest.approx(ordered)
    # The variance of such a series' mean is (1 + 0.9) / (1 - 0.9) times as large.
    assert ordered / as_if_independent == pytest.approx(19**0.5, rel=0.4)


@pytest.mark.parametrize(("days", "has_interval"), [(35, False), (42, True)])
def test_six_windows_are_enough(days, has_interval):
    frame = series(0.5).frame(0, 1).head(days).with_columns(pl.col("at").cast(pl.String))
    row = evaluate(frame, unit=WEEKS | {"timezone": "Europe/Berlin"}, **KEYS).row("mae")
    assert (row["low"] is not None) == has_interval


@pytest.mark.parametrize(
    ("unit", "complaint"),
    [
        ({"column": "at"}, '"every" is missing'),
        (WEEKS | {"every": "weekly"}, "every must be a count"),
        (WEEKS | {"timezone": "Europe/Berln"}, "Europe/Berlin"),
        (WEEKS | {"bins": [1]}, 'unknown key "bins"'),
        (["a", "b"], "unit is one column"),
    ],
)
def test_a_wrong_unit_is_refused(unit, complaint):
    with pytest.raises(ConfigError, match=complaint):
        evaluate(series(0).frame(0, 1), unit=unit, **KEYS)


@pytest.mark.parametrize("at", [["2025-01-01", None], ["2025-01-01", "soon"]])
def test_a_row_needs_a_time_to_be_in_a_window(at):
    with pytest.raises(DataError, match="at must"):
        evaluate({"y": [1, 2], "p": [1, 3], "at": at}, unit=WEEKS, **KEYS)
