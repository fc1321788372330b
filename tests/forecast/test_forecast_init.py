"""`init` on the layouts of forecasting libraries. Each config that it writes is run."""

import polars as pl
import pytest

import metricgate
from forecast_case import frames
from metricgate.cli import main
from metricgate.config import load_job

DATA, PAST = frames(series=6, gaps=0).values()
LAST = DATA.filter(pl.col("origin") == pl.col("origin").max())
ENDS = {"0.1": "b_lo", "0.9": "b_hi"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def init(*options, **files):
    for name, rows in files.items():
        rows.write_csv(f"{name}.csv")
    assert main(["init", *(f"{name}.csv" for name in files), "--out", "c.yaml", *options]) == 0
    assert main(["run", "c.yaml"]) == 0
    evaluation = load_job("c.yaml").evaluations[0]
    found = {key: value for key, value in evaluation.settings.items() if value}
    found.pop("if_unscaled", None)
    models = {m.name: (m.prediction, m.settings.get("quantiles")) for m in evaluation.models}
    return {"task": evaluation.task.name, "truth": evaluation.truth, **found}, models


def test_nixtla_with_its_past():
    shared = {"unique_id": "sku", "ds": "day", "y": "sold"}
    ends = {"ETS-lo-80": "b_lo", "ETS-hi-80": "b_hi"}
    keys, models = init(
        train=PAST.select(**shared),
        cv=DATA.select(**shared, cutoff="origin", Theta="a", ETS="b", **ends),
    )
    assert keys == {
        **{"task": "forecast", "truth": "y", "series": ["unique_id"], "time": "ds"},
        **{"cutoff": "cutoff", "past": "train", "season": 7},
    }
    assert models == {
        "ETS": ("ETS", {"0.1": "ETS-lo-80", "0.9": "ETS-hi-80"}),
        "Theta": ("Theta", None),
    }


def test_prophet():
    columns = {"yhat": "b", "yhat_lower": "b_lo", "yhat_upper": "b_hi", "y": "sold", "trend": "a"}
    keys, models = init(cv=DATA.filter(sku="s1").select(ds="day", cutoff="origin", **columns))
    assert keys == {"task": "forecast", "truth": "y", "time": "ds", "cutoff": "cutoff"}
    assert models == {"model": ("yhat", {"0.1": "yhat_lower", "0.9": "yhat_upper"})}


def test_autogluon_whose_truth_is_in_the_other_file():
    shared = {"item_id": "sku", "timestamp": "day"}
    keys, models = init(
        said=LAST.select(**shared, mean="b", **ENDS), test=PAST.select(**shared, target="sold")
    )
    assert (keys["truth"], keys["series"], keys["past"]) == ("target", ["item_id"], "test")
    assert models == {"model": ("mean", {"0.1": "0.1", "0.9": "0.9"})}


@pytest.mark.parametrize(("rows", "is_paired"), [(120, True), (100, False)])
def test_a_hub_of_models(rows, is_paired):
    columns = {"location": "sku", "end": "day", "forecast_date": "origin", "observed": "sold"}
    hub = DATA.select(**columns, q10="b_lo", q50="b", q90="b_hi", model=pl.lit("one"))
    keys, models = init(hub=hub.vstack(hub.head(rows).with_columns(model=pl.lit("two"))))
    assert (keys["series"], keys["cutoff"]) == (["location"], "forecast_date")
    assert keys.get("forecaster") == (None if is_paired else "model")
    assert {prediction[-3:] for prediction, _ in models.values()} == {"q50"}


def test_a_date_beside_predictions_is_a_forecast_only_if_told():
    rows = LAST.select("day", shop="sku", actual="sold", predicted="b")
    rows.write_csv("plain.csv")
    assert main(["init", "plain.csv"]) == 0
    assert load_job("plain.yaml").evaluations[0].task.name == "regression"
    keys, _ = init("--task", "forecast", told=rows)
    assert keys == {"task": "forecast", "truth": "actual", "series": ["shop"], "time": "day"}


def test_the_past_tells_the_truth_and_bounds_without_a_level_get_a_note(capsys):
    keys, models = init(backtest=DATA.drop("w"), sales=PAST)
    assert (keys["truth"], keys["series"], keys["cutoff"]) == ("sold", ["sku"], "origin")
    assert models == {"a": ("a", None), "b": ("b", None)}
    assert "a_hi, a_lo, b_hi and b_lo may be the ends of intervals" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("periods", "season"),
    [
        ([f"{year}Q{n}" for year in (2018, 2019, 2020, 2021) for n in (1, 2, 3, 4)], 4),
        ([*(f"2020-W{n}" for n in range(42, 54)), *(f"2021-W0{n}" for n in range(1, 5))], 1),
        ([f"{2020 + n // 12}-{n % 12 + 1:02}" for n in range(16)], 12),
    ],
)
def test_periods_are_times(periods, season):
    """Sales rise by 2 each step, so the scale is 2 * season. Each forecast is 1 too high."""
    rows = pl.DataFrame({"period": periods, "sold": range(0, 32, 2)})
    said = rows.tail(2).with_columns(origin=pl.lit(periods[-3]), forecast=pl.col("sold") + 1)
    keys, _ = init(said=said, past=rows.head(14))
    assert (keys["time"], keys["cutoff"], keys["season"]) == ("period", "origin", season)
    found = metricgate.run("c.yaml", store=False).metrics.filter(metric="mase")
    assert dict(found["slice", "value"].rows()) == pytest.approx(
        dict.fromkeys(("overall", "horizon=1", "horizon=2"), 1 / (2 * season))
    )
