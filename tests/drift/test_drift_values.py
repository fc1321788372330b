"""Drift's values against SciPy and the reference data, however the rows arrive."""

import json
import os
from datetime import date
from math import log, sqrt
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

from drift_case import NUMBERS, SLICES, TEXTS, drift, expected, psi, sample

CURRENT, REFERENCE = sample(1_500, 1, shift=0.7), sample(1_101, 2)
COLUMNS = [*NUMBERS, *TEXTS]
SMALL = {"batch_rows": 512, "memory": 1}


def repeated(rows):
    return rows[np.arange(rows.height).repeat(rows["weight"])]


@pytest.mark.parametrize(
    ("weight", "engine"), [(None, None), ("weight", SMALL)], ids=["plain", "weighted and spilled"]
)
def test_every_slice_agrees_with_scipy(weight, engine):
    keys = {"weight": weight} if weight else {}
    run = drift(
        CURRENT, REFERENCE.drop("day"), columns=COLUMNS, slices=SLICES, engine=engine, **keys
    )
    sides = [repeated(each) if weight else each for each in (CURRENT, REFERENCE)]
    slices = run.metrics.select("slice", "slice_keys", "slice_values").unique("slice")
    assert slices.height == 1 + 3 + 3 + 9
    for name, columns, values in slices.rows():
        (now, then), chosen = sides, dict(zip(columns, values, strict=True))
        if "region" in chosen:
            now, then = (each.filter(region=chosen["region"]) for each in sides)
        if "day" in chosen:
            now = now.filter(pl.col("day").dt.truncate("1w") == date.fromisoformat(chosen["day"]))
        found = dict(run.metrics.filter(slice=name).select("metric", "value").drop_nulls().rows())
        wanted = {
            f"{metric}(column='{column}')": value
            for column in COLUMNS
            for metric, value in expected(now[column], then[column]).items()
            if value is not None
        }
        assert found == pytest.approx(wanted, rel=1e-9, abs=1e-12), name


def test_fractional_weights_agree_with_scipy_at_any_scale():
    random = np.random.default_rng(0)
    now, then = (
        each.with_columns(weight=random.lognormal(size=each.height))
        for each in (CURRENT, REFERENCE)
    )
    keys = {"columns": ["amount", "age"], "weight": "weight"}
    run = drift(now, then, **keys)
    for name in keys["columns"]:
        area = stats.wasserstein_distance(now[name], then[name], now["weight"], then["weight"])
        spread = sqrt(np.cov(then[name], aweights=then["weight"], ddof=0))
        assert run.value(f"wasserstein(column='{name}')") == pytest.approx(area / spread, rel=1e-9)
    scaled = drift(now, then.with_columns(pl.col("weight") * 1e-7), **keys)
    assert scaled.metrics["value"].to_list() == pytest.approx(run.metrics["value"].to_list())


def test_row_order_changes_no_value_interval_or_picture():
    keys = {"columns": ["gappy", "product"], "slices": ["region"], "confidence": 0.95}
    whole = drift(CURRENT, REFERENCE, **keys)
    shuffled = (each.sample(fraction=1, shuffle=True, seed=1) for each in (CURRENT, REFERENCE))
    parts = drift(*shuffled, engine=SMALL, **keys)
    assert whole.metrics["low"].count() == whole.metrics["value"].count()
    for table in ("metrics", "curves"):
        assert_frame_equal(*(getattr(run, table).drop("run_id") for run in (whole, parts)))
    assert len({run.record["evaluations"][0]["definition"] for run in (whole, parts)}) == 1


def test_a_value_that_fills_many_ranges_and_a_far_outlier_in_another_slice():
    now, then = (
        each.select(
            "region",
            x=pl.when(pl.col("age") < 8).then(0.0).otherwise("amount")
            + pl.when(pl.col("age") > 12, region="west").then(1e30).otherwise(0.0),
        )
        for each in (CURRENT, REFERENCE)
    )
    run = drift(now, then, columns=["x"], slices=["region"], engine={"batch_rows": 200})
    for region in ("north", "west"):
        wanted = expected(now.filter(region=region)["x"], then.filter(region=region)["x"])
        for metric in ("ks", "wasserstein"):
            found = run.value(f"{metric}(column='x')", f"region={region}")
            assert found == pytest.approx(wanted[metric], rel=1e-9)


@pytest.mark.parametrize("shift", [0, 0.2])
def test_enough_rows_for_most_to_need_no_second_sort(shift):
    random = np.random.default_rng(0)
    now, then = (
        pl.DataFrame({"x": random.normal(mean, 1, rows)}).with_columns(
            tied=pl.col("x").round(2), far=pl.col("x") + 1e6
        )
        for mean, rows in ((shift, 60_000), (0, 45_001))
    )
    run = drift(now, then, metrics=["ks", "wasserstein", "psi"], engine={"batch_rows": 25_000})
    wanted = [expected(now[name], then[name]) for name in now.columns]
    wanted = [each[metric] for metric in ("ks", "wasserstein", "psi") for each in wanted]
    assert run.metrics["value"].to_list() == pytest.approx(wanted, rel=1e-9)


def test_other_bins():
    sizes = (2, 4, 25)
    run = drift(CURRENT, REFERENCE, columns=NUMBERS, metrics=[f"psi(bins={n})" for n in sizes])
    wanted = [expected(CURRENT[name], REFERENCE[name], n)["psi"] for n in sizes for name in NUMBERS]
    assert run.metrics["value"].to_list() == pytest.approx(wanted, rel=1e-9)


def test_a_value_that_takes_every_quantile_has_a_bin_of_its_own():
    run = drift({"flag": [True] * 40 + [False] * 60}, {"flag": [1] * 2 + [0] * 98})
    assert run.value("psi(column='flag')") == pytest.approx(psi(np.r_[40, 60], np.r_[2, 98]))
    moved = drift({"x": [5, 6, 6, 6]}, {"x": [5] * 4})
    assert moved.value("psi(column='x')") == pytest.approx(psi(np.r_[1, 3], np.r_[4, 0]))
    assert "the reference is constant" in moved.row("wasserstein(column='x')")["reason"]
    assert set(drift({"x": [0.1] * 3}, {"x": [0.1] * 7}).metrics["value"]) == {0}


def test_infinities_are_the_outermost_values():
    now, then = [-np.inf, 1.0, 2.0, np.inf, np.inf], [0, 1, 2, 3, np.inf]
    run = drift(
        {"x": now},
        {"x": pl.Series(then, dtype=pl.Float64)},
        metrics=["ks", "wasserstein", "psi(bins=2)"],
    )
    assert run.value("ks(column='x')") == pytest.approx(0.2)
    # The median is 2.
    assert run.value("psi(bins=2, column='x')") == 0
    assert "infinite" in run.row("wasserstein(column='x')")["reason"]


def test_a_column_that_has_gone_missing_is_all_in_one_bin():
    run = drift({"x": pl.Series([None, ""], dtype=pl.String)}, {"x": range(100)})
    assert run.value("missing_share(column='x')") == 1
    assert run.value("js_distance(column='x')") == pytest.approx(1)
    assert run.row("ks(column='x')")["reason"] == "all current values are missing"
    run = drift({"x": [1.0, 2.0]}, {"x": [np.nan] * 3})
    assert run.value("unseen_share(column='x')") == 1


def test_numbers_that_were_saved_in_32_bits_are_the_same_numbers():
    rows = pl.DataFrame({"x": [0.1, 0.2, 0.3] * 20})
    for sides in ((rows, rows.cast(pl.Float32)), (rows.cast(pl.Float32), rows)):
        assert set(drift(*sides).metrics["value"]) == {0}


def test_quantile_slices_are_cut_on_each_side():
    slices = [{"column": "amount", "quantiles": 2}]
    run = drift(CURRENT, REFERENCE, columns=["age"], slices=slices)
    low = (e.filter(pl.col("amount") <= pl.median("amount"))["age"] for e in (CURRENT, REFERENCE))
    assert run.value("ks(column='age')", "amount=q1/2") == pytest.approx(expected(*low)["ks"])


@pytest.fixture(scope="module")
def published():
    folder = Path(os.environ.get("METRICGATE_REFERENCE_DATA", "")) / "drift"
    if not (folder / "expected.json").exists():
        pytest.skip("METRICGATE_REFERENCE_DATA has no folder drift")
    cases = json.loads((folder / "expected.json").read_text())

    def measured(case, **keys):
        (values,) = (each["values"] for each in cases if each["case"].startswith(case))
        files = (f"{case.split(':')[0]}_{side}.parquet" for side in ("current", "reference"))
        now, then = (pl.read_parquet(folder / name) for name in files)
        return values, drift(now, then, columns=list(values), **keys), then

    return measured


def test_california(published):
    values, run, then = published("california: current")
    for name, wanted in values.items():
        area = run.value(f"wasserstein(column='{name}')") * then[name].std(ddof=0)
        found = {"ks": run.value(f"ks(column='{name}')"), "wasserstein": area}
        assert found == pytest.approx(wanted, rel=1e-9)
    values, run, _ = published("california: PSI")
    for name, wanted in values.items():
        assert run.value(f"psi(column='{name}')") == pytest.approx(wanted["floor_1e4"], rel=1e-9)


def test_census(published):
    codes = ["SCHL", "MAR", "RELP", "SEX", "RAC1P"]
    values, run, _ = published("census: categories", categories=codes)
    for name, wanted in values.items():
        in_nats = run.value(f"js_distance(column='{name}')") * sqrt(log(2))
        found = {"psi": run.value(f"psi(column='{name}')"), "jensenshannon": in_nats}
        assert found == pytest.approx(wanted, rel=1e-7)
    values, run, _ = published("census: current")
    for name, wanted in values.items():
        assert run.value(f"ks(column='{name}')") == pytest.approx(wanted["ks"], rel=1e-9)
