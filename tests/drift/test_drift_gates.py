"""Drift from files to a verdict: rules by column, mistaken configs, and history."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest

import metricgate
from drift_case import drift, expected, sample
from metricgate.cli import main
from metricgate.config import load_job
from metricgate.core.errors import ConfigError, DataError
from metricgate.engine import contrasts
from metricgate.outputs.report.page import render
from metricgate.summaries.contrast import collecting

CURRENT, REFERENCE = sample(600, 1, shift=2), sample(600, 2)
COLUMNS = ["age", "gappy", "product"]


def outcomes(rule, current=CURRENT, reference=REFERENCE, **keys):
    run = drift(
        current, reference, **{"columns": COLUMNS, "metrics": ["psi"], **keys}, rules=[rule]
    )
    return dict(run.checks.select(pl.coalesce("label", "slice"), "outcome").rows())


def test_each_column_has_its_own_check_and_limit():
    rule = {"expect": "psi <= limit", "per_column": True, "limits": {"age": 0.1, "gappy": 0.5}}
    assert outcomes(rule) == {"age": "violated", "gappy": "met", "product": "undefined"}
    assert outcomes({"expect": "ks <= 0.2", "per_column": ["gappy"]}) == {"gappy": "met"}
    assert outcomes("psi <= 0.1", columns=["age"]) == {"overall": "violated"}


def test_a_custom_metric_is_asked_of_each_column_and_has_no_interval():
    keys = {"custom_metrics": {"filled": "1 - missing_share"}, "confidence": 0.9}
    row = drift(CURRENT, REFERENCE, columns=COLUMNS, **keys).row("filled(column='product')")
    assert row["value"] == pytest.approx(CURRENT["product"].count() / 600)
    assert row["low"] is None


def test_a_slice_that_the_reference_lacks_is_undefined():
    rule = {"expect": "psi(column='gappy') <= 9", "for_each": "region"}
    now, then = (
        CURRENT.filter(pl.col("region") != "north"),
        REFERENCE.filter(pl.col("region") != "west"),
    )
    run = drift(now, then, columns=["gappy"], rules=[rule])
    assert run.checks["outcome"].to_list() == ["met", "undefined"]
    assert run.status == "fail"
    assert "the reference has no rows in this slice" in run.checks["message"][1]
    assert "region=north" in run.record["warnings"][0]


def test_chance_is_no_violation_in_50_small_columns():
    now, then = (pl.DataFrame(each) for each in np.random.default_rng(0).normal(size=(2, 100, 50)))
    rule = {"expect": "psi <= 0.1", "per_column": True, "confidence": 0.95}
    run = drift(now.with_columns(pl.col("column_7") + 3), then, metrics="psi", rules=[rule])
    assert (run.metrics["value"] > 0.1).sum() > 30
    assert run.checks.filter(outcome="violated")["label"].to_list() == ["column_7"]


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"rules": ["psi <= 0.1"]}, "add per_column: true, or name it"),
        ({"rules": ["psi(column='agee') <= 0.1"]}, 'Did you mean "age"'),
        ({"rules": [{"expect": "psi < 1", "per_column": ["x"]}]}, 'unknown column "x"'),
        ({"rules": [{"expect": "rows > 1", "per_column": True}]}, "a metric that a column has"),
        ({"rules": [{"expect": "psi < 1", "per_class": True}]}, "per_class is for multiclass"),
        ({"custom_metrics": {"x": "psi(column='age') + ks"}, "metrics": "x"}, "must for all"),
        ({"models": {"a": {}}}, "not models"),
        ({"weak_segments": {"columns": "region", "metric": "psi"}}, "a row has no loss"),
        ({"unit": "region"}, "takes no unit"),
        ({"categories": ["region"]}, "must be in columns"),
        ({"columns": ["age", "Age"]}, "listed twice"),
        ({"dataset": "then"}, "must be another dataset"),
    ],
)
def test_a_mistaken_config_is_refused(keys, said):
    with pytest.raises(ConfigError, match=said):
        drift(CURRENT, REFERENCE, **{"columns": COLUMNS, **keys})


def test_a_file_is_not_its_own_reference(tmp_path):
    keys = {"task": "drift", "dataset": "now", "reference": "then", "columns": "age"}
    config = {"datasets": {"now": "a.csv", "then": {"path": "a.csv"}}, "evaluations": {"e": keys}}
    with pytest.raises(ConfigError, match="must be another dataset"):
        load_job(config)
    config["datasets"]["then"]["where"] = "year = 2024"
    assert load_job(config).evaluations[0].settings["reference"] == "then"
    (standard := tmp_path / "standard.yaml").write_text("datasets: {then: a.csv}")
    datasets = load_job(config | {"extends": standard, "datasets": {"now": "a.csv"}}).datasets
    assert datasets["now"].path != datasets["then"].path


def test_columns_that_do_not_compare_are_refused(monkeypatch):
    with pytest.raises(DataError, match="day holds times"):
        drift(CURRENT, REFERENCE)
    with pytest.raises(DataError, match=r"holds text in .* categories: \[x\]"):
        drift({"x": ["1", "2"]}, {"x": [1.0, 2.0]})
    assert drift({"x": ["1", "2"]}, {"x": [1.0, 2.0]}, categories="x").value("psi(column='x')") == 0
    monkeypatch.setattr(collecting, "MOST_VALUES", 2)
    with pytest.raises(DataError, match="Is it an id"):
        drift({"x": ["a", "b", "c"]}, {"x": ["a"]})
    monkeypatch.setattr(contrasts, "MOST_CONTRASTS", 3)
    with pytest.raises(DataError, match="1 column in 4 slices are too many"):
        drift(CURRENT, REFERENCE, columns="age", slices="region")


def config(folder, datasets, **keys):
    keys = {"task": "drift", "dataset": "now", "reference": "then", "columns": COLUMNS, **keys}
    store = str(folder / "results")
    return {"name": "drift", "store": store, "datasets": datasets, "evaluations": {"drift": keys}}


def test_a_csv_file_is_compared_with_parquet_as_it_is_with_itself(tmp_path):
    rows = REFERENCE.with_columns(flag=pl.col("age") > 6)
    rows.with_columns(pl.col("age").cast(pl.Float64)).write_csv(tmp_path / "now.csv")
    rows.write_parquet(tmp_path / "then.parquet")
    files = {"now": str(tmp_path / "now.csv"), "then": str(tmp_path / "then.parquet")}
    keys = {"columns": [*COLUMNS, "flag"], "slices": ["age", "flag"], "metrics": ["psi", "ks"]}
    values = metricgate.run(config(tmp_path, files, **keys), store=False).metrics
    ordered = values.filter(pl.col("metric") != "ks(column='product')", pl.col("rows") > 5)
    assert set(ordered["value"]) == {0}


@pytest.mark.parametrize(
    ("now", "then", "keys", "missing"),
    [
        ("NaN NaN", [1.0, 2.0], {}, 1),
        ("NA null", [np.nan], {}, 1),
        ("1 NA", [1, None], {"categories": "x"}, 0.5),
        ("NA NA", ["EU", "NA"], {}, 0),
    ],
)
def test_a_word_for_no_value_is_missing_except_among_names(now, then, keys, missing, tmp_path):
    files = {"now": str(tmp_path / "now.csv"), "then": str(tmp_path / "then.parquet")}
    pl.DataFrame({"x": now.split(), "id": 1}).write_csv(files["now"])
    pl.DataFrame({"x": then}).write_parquet(files["then"])
    job = config(tmp_path, files, columns="x", metrics="missing_share", **keys)
    assert metricgate.run(job, store=False).metrics["value"].item() == missing


def test_durations_are_numbers():
    waits = pl.DataFrame({"x": [timedelta(seconds=n) for n in (0.5, 1.5)]})
    run = drift(waits.cast(pl.Duration("ms")), {"x": [1.5, 2.5]}, metrics=["wasserstein"])
    assert run.value("wasserstein(column='x')") == 1 / 0.5


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_a_column_keeps_its_type_when_it_is_also_a_slice(suffix, tmp_path):
    """Parquet holds its digits as text. In this CSV file they are numbers with a decimal comma."""
    files = {name: str(tmp_path / f"{name}.{suffix}") for name in ("now", "then")}
    for path, rows in zip(files.values(), (CURRENT, REFERENCE), strict=True):
        if suffix == "csv":
            rows.select("region", age=pl.col("age") / 4).write_csv(
                path, separator=";", decimal_comma=True
            )
        else:
            rows.cast({"age": pl.String}).write_parquet(path)
    job = config(tmp_path, files, columns="age", metrics="psi", slices="age")
    run = metricgate.run(job, store=False)
    ages = (e["age"] if suffix == "csv" else e["age"].cast(pl.String) for e in (CURRENT, REFERENCE))
    assert run.metrics["value"][0] == pytest.approx(expected(*ages)["psi"])


def test_types_makes_codes_of_numbers(tmp_path):
    datasets = {}
    for name, rows in (("now", CURRENT), ("then", REFERENCE)):
        rows.write_parquet(path := str(tmp_path / f"{name}.parquet"))
        datasets[name] = {"path": path, "types": {"age": "text"}}
    run = metricgate.run(config(tmp_path, datasets, columns="age", metrics="psi"), store=False)
    texts = (each["age"].cast(pl.String) for each in (CURRENT, REFERENCE))
    assert run.metrics["value"].item() == pytest.approx(expected(*texts)["psi"])


def test_only_the_current_rows_can_be_stale_and_a_new_reference_is_no_history(tmp_path):
    files = {name: str(tmp_path / f"{name}.parquet") for name in ("now", "then")}
    rule = {"expect": "psi <= previous.psi + 9", "per_column": ["age"]}

    def night(day, current, reference):
        sample(200, current).write_parquet(files["now"])
        sample(200, reference).write_parquet(files["then"])
        job = config(tmp_path, files, columns="age", metrics="psi", rules=[rule])
        run = metricgate.run(job, as_of=f"2025-03-0{day}")
        return run.checks.filter(pl.col("status") != "pass")

    night(1, current=1, reference=0)
    assert night(2, current=2, reference=0).is_empty()
    assert night(3, current=2, reference=0)["rule"].to_list() == ["stale_input"]
    (check,) = night(4, current=3, reference=9).to_dicts()
    assert check["status"] == "fail"
    assert "had a reference of 200 rows (checksum" in check["message"]


def test_the_reference_may_be_earlier_rows_of_a_file_that_grows(tmp_path):
    path = str(tmp_path / "log.csv")
    wheres = {"now": "day > '2025-03-09'", "then": "day <= '2025-03-09'"}
    datasets = {name: {"path": path, "where": where} for name, where in wheres.items()}
    rule = {"expect": "psi < previous.psi + 9", "per_column": True}
    job = config(tmp_path, datasets, metrics="psi", rules=[rule])
    for day in (16, 23):
        REFERENCE.filter(pl.col("day").dt.day() <= day).write_csv(path)
        run = metricgate.run(job, as_of=f"2025-03-{day}")
    assert run.checks["outcome"].to_list() == ["met"] * 3


def test_the_report_draws_the_most_drifted_column_first():
    run = drift(
        CURRENT, REFERENCE, columns=["gappy", "age"], slices=[{"column": "day", "every": "1w"}]
    )
    page = render(run, None).decode()
    assert "psi by day" in page
    charts = page.partition("The most drifted first")[2]
    assert charts.index(">age<") < charts.index(">gappy<")
    shares = run.curves.group_by("curve").agg(pl.sum("y", "weight"))
    assert shares.drop("curve").to_numpy() == pytest.approx(np.ones((2, 2)))


def test_init_writes_a_config_that_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, rows in (("train", REFERENCE), ("march", CURRENT)):
        rows.with_columns(id=pl.int_range(600)).write_csv(f"{name}.csv")
    arguments = ["init", "train.csv", "march.csv", "--task", "drift", "--out", "drift.yaml"]
    assert main(arguments) == 0
    assert "Not compared: id" in capsys.readouterr().out
    run = metricgate.run("drift.yaml", store=False)
    assert run.record["evaluations"][0]["dataset"] == "march"
    assert "age" in run.checks.filter(outcome="violated")["label"]
    assert "day=2025-03-03" in run.metrics["slice"]
