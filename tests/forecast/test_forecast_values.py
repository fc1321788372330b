"""Values against published ones, against utilsforecast, and against loops over the definitions."""

import json
import os
from datetime import timedelta
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from utilsforecast import losses

from forecast_case import KEYS, frames
from harness import evaluate

FOLDER = Path(os.environ.get("METRICGATE_REFERENCE_DATA", "absent")) / "forecast"
published = pytest.mark.skipif(not FOLDER.exists(), reason="needs METRICGATE_REFERENCE_DATA")


def run(given, **keys):
    return evaluate(given["data"], others={"past": given["past"]}, **{**KEYS, **keys})


def expected(at):
    return json.loads((FOLDER / "expected.json").read_text())[at]["values"]


@published
def test_m4_hourly():
    naive = {"prediction": "naive", "quantiles": {0.025: "naive_lo95", 0.975: "naive_hi95"}}
    intervals = [f"{name}(level=0.95)" for name in ("msis", "coverage", "interval_score")]
    found = evaluate(
        pl.read_parquet(FOLDER / "m4_hourly_forecasts.parquet"),
        others={"past": pl.read_parquet(FOLDER / "m4_hourly_history.parquet")},
        **{"task": "forecast", "series": "series", "time": "t", "truth": "y"},
        **{"past": "past", "season": 24},
        models={"naive": naive, "snaive": {"prediction": "snaive"}},
        metrics=["mase", "rmsse", "smape", "mape", "mae", "rmse", "wape", *intervals],
    )
    for model in ("naive", "snaive"):
        assert found.value("mase", model=model) == pytest.approx(
            expected(0)[model]["mase"], abs=5e-4
        )
        assert found.value("rmsse", model=model) == pytest.approx(expected(2)[model]["rmsse"])
        for name, value in expected(1)[model].items():
            assert found.value(name.removesuffix("_pooled"), model=model) == pytest.approx(value)
    for name, value in expected(3).items():
        assert found.value(f"{name}(level=0.95)", model="naive") == pytest.approx(value, rel=1e-9)
    assert found.value("relative_mase", model="snaive") == pytest.approx(1)
    assert found.checks.filter(rule="worse_than_naive")["status"].to_list() == ["warn", "warn"]


@published
def test_covid_hub_whose_models_cover_different_targets():
    data = pl.read_parquet(FOLDER / "covid_quantiles.parquet")
    found = evaluate(
        data,
        **{"task": "forecast", "series": ["location", "target_type"], "forecaster": "model"},
        **{"time": "target_end_date", "cutoff": "forecast_date", "truth": "observed"},
        quantiles={name[1:]: name for name in data.columns if name.startswith("q0")},
        slices=[["model", "target_type"]],
    )
    names = {"wis": "wis", "ae_median": "mae"}
    names |= {"coverage_50": "coverage(level=0.5)", "coverage_90": "coverage(level=0.9)"}
    for case, values in expected(6).items():
        where = "model={}, target_type={}".format(*case.split("/"))
        assert {key: found.value(names[key], where) for key in values} == pytest.approx(
            values, rel=1e-9
        )


def test_agreement_with_utilsforecast():
    given = frames(gaps=0, seed=1)
    calls = ["mase", "rmsse", "mae", "wis", "pinball(quantile=0.9)", "coverage(level=0.8)"]
    found = run(given, metrics=calls)
    data = given["data"].rename({"origin": "cutoff", "b_lo": "b-lo-80", "b_hi": "b-hi-80"})
    names = {"id_col": "sku", "target_col": "sold"}
    scaled = {"seasonality": 7, "train_df": given["past"], "time_col": "day", **names}
    theirs = [
        losses.mase(data, ["b"], **scaled),
        losses.rmsse(data, ["b"], **scaled),
        losses.mae(data, ["b"], **names),
        losses.mqloss(data, {"b": ["b-lo-80", "b-hi-80"]}, np.array([0.1, 0.9]), **names),
        losses.quantile_loss(data, {"b": "b-hi-80"}, 0.9, **names),
        losses.coverage(data, ["b"], 80, **names),
    ]
    for call, table in zip(calls, theirs, strict=True):
        value = table["b"].mean() * (2 if call == "wis" else 1)
        assert found.value(call, model="b") == pytest.approx(value, rel=1e-9), call


def by_loops(given, weighted, horizon=None):
    """Each metric's definition, with a dictionary for the past."""
    past = {(sku, day): y for sku, day, y in given["past"].select("sku", "day", "sold").rows()}
    week, values, weights, own, naive = timedelta(7), [], [], 0, 0
    for (sku, origin), rows in given["data"].group_by("sku", "origin"):
        known = {day: y for (name, day), y in past.items() if name == sku and day <= origin}
        changes = np.array([y - known[d - week] for d, y in known.items() if d - week in known])
        if horizon and (rows := rows.filter(day=origin + timedelta(horizon))).is_empty():
            continue
        y, b, low, high, w = rows.select("sold", "b", "b_lo", "b_hi", "w").to_numpy().T
        w, scale = w if weighted else np.ones(len(w)), abs(changes).mean()
        winkler = high - low + 10 * (np.maximum(low - y, 0) + np.maximum(y - high, 0))
        mae, mse, score = (np.average(x, weights=w) for x in (abs(b - y), (b - y) ** 2, winkler))
        values.append([mae / scale, (mse / (changes**2).mean()) ** 0.5, score / scale])
        weights.append(w.mean())
        for day, truth, said, weight in zip(rows["day"], y, b, w / len(w), strict=True):
            while day > max(known):
                day -= week
            if day in known:
                own += weight * abs(said - truth) / scale
                naive += weight * abs(known[day] - truth) / scale
    return [*np.average(values, axis=0, weights=weights), own / naive, len(values)]


@pytest.mark.parametrize("keys", [{}, {"weight": "w", "unit": {"column": "day", "every": "1d"}}])
def test_backtests_with_gaps_follow_the_definitions(keys):
    given = frames(gaps=0.2)
    calls = ["mase", "rmsse", "msis(level=0.8)", "relative_mase", "forecasts"]
    found = run(given, metrics=calls, slices=["horizon"], **keys)
    for where, horizon in {"overall": None, "horizon=9": 9}.items():
        values = [found.value(call, where, "b") for call in calls]
        assert values == pytest.approx(by_loops(given, bool(keys), horizon), rel=1e-9)


def test_the_scale_sees_nothing_from_the_first_forecast_on():
    past = {"t": [1, 2, 3, 4, 5], "y": [1, 3, 7, 1000, -1000]}  # the scale is (2 + 4) / 2
    found = evaluate(
        {"t": [5, 4], "y": [-1000, 1000], "p": [-1003, 1009]},
        others={"past": past},
        **{"task": "forecast", "time": "t", "truth": "y", "prediction": "p"},
        **{"past": "past", "season": 1, "slices": ["horizon"]},
    )
    assert [found.value("mase", each) for each in ("overall", "horizon=1")] == [6 / 3, 9 / 3]


def test_a_huge_series_does_not_drown_a_tiny_one():
    given, size = frames(), pl.when(pl.col("region") == "south").then(1e-12).otherwise(1e12)
    scaled = {name: rows.with_columns(pl.col(pl.Float64) * size) for name, rows in given.items()}
    found = run(scaled, metrics=["mase", "rmsse"], guards=False)
    for name in ("mase", "rmsse"):
        assert found.value(name, model="a") == pytest.approx(usual().value(name, model="a"))


def test_bounds_are_closed_and_the_median_is_the_point_forecast():
    data = {"t": [1, 2, 3, 4], "y": [0, 4, 5, 2], "lo": 0, "mid": 2, "hi": 4}
    found = evaluate(
        pl.DataFrame(data),
        **{"task": "forecast", "time": "t", "truth": "y"},
        quantiles={0.25: "lo", 0.5: "mid", 0.75: "hi"},
        metrics=["coverage(level=50%)", "interval_width(level=0.5)", "mae", "wis", "wql"],
    )
    wis = 2 * (0.25 * 11 + 0.5 * 7 + (0.25 * 6 + 0.75 * 1)) / 3 / 4
    values = found.metrics["value"].head(5).to_list()
    assert values == pytest.approx([0.75, 4, 7 / 4, wis, wis / (11 / 4)])


@cache
def usual():
    return run(frames(), slices=["horizon"])


def test_the_curves_agree_with_the_values():
    found = usual()
    curves = found.curves.filter(model="b")
    for horizon, error in curves.filter(curve="horizon").select("x", "y").rows():
        assert error == pytest.approx(found.value("mae", f"horizon={horizon:g}", "b"))
    assert curves.filter(curve="coverage").select("x", "y").row(0) == pytest.approx(
        (0.8, found.value("coverage(level=0.8)", model="b"))
    )
    name, before, after = curves.filter(curve="gained").select("label", "x", "y").row(0)
    sku, origin = name.split(", ")
    given = frames()
    given["data"] = given["data"].filter(pl.col("origin").cast(str) == origin, sku=sku)
    alone = run(given, metrics="mase", guards=False)
    assert (before, after) == pytest.approx([alone.value("mase", model=m) for m in "ab"])


@pytest.mark.parametrize("metric", ["mase", "rmsse", "mae", "coverage(level=0.8)"])
def test_one_long_series_has_an_interval_only_over_windows_of_time(metric):
    rng = np.random.default_rng(0)
    days = pl.date_range(pl.date(2020, 1, 1), pl.date(2022, 12, 31), eager=True)
    past = pl.DataFrame({"day": days, "y": rng.normal(size=len(days))})
    keys = {"task": "forecast", "time": "day", "truth": "y", "past": "past", "season": 1}
    keys |= {"quantiles": {0.1: "lo", 0.5: "p", 0.9: "hi"}, "confidence": 0.95, "metrics": metric}
    data, others = past.tail(700).with_columns(lo=-1.3, p=0.0, hi=1.3), {"past": past}
    alone = evaluate(data, others=others, **keys).row(metric)
    assert alone["low"] is None and "windows of time" in alone["reason"]
    row = evaluate(data, others=others, unit={"column": "day", "every": "1w"}, **keys).row(metric)
    # Of 700 normal errors, the mean size varies by 2.9% and the root mean square by 2.7%.
    assert 0.014 < row["standard_error"] / row["value"] < 0.04
