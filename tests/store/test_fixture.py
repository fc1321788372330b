"""The store that version 0.1.0 wrote must open, verify and take new runs."""

import shutil
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest

import metricgate
from metricgate.audit import verify
from metricgate.store import digests, open_store, reading

FIXTURES = Path(__file__).with_name("fixtures")


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(FIXTURES / "format_1", tmp_path / "project")


@pytest.mark.parametrize("rows_at_once", [2, 100_000])
def test_its_runs_are_read_and_reproduced(project, rows_at_once, monkeypatch):
    monkeypatch.setattr(reading, "_MOST_ROWS_AT_ONCE", rows_at_once)
    monkeypatch.setattr(digests, "_ROWS_AT_ONCE", rows_at_once)
    store = open_store(project / "results")
    assert store.runs("churn")["status"].to_list() == ["warn", "error", "fail"]
    # All 4 churners score above 0.5, then 2 do; then 13 of the 16 pairs are in the right order.
    values = store.metric_history("churn", ["recall", "roc_auc"]).sort("version", "metric")
    assert values["value"].to_list() == [1, 1, 2 / 4, 13 / 16]
    for version in (1, 3):
        result = verify(store, store.read("churn", version), config_dir=project)
        assert result.reproduced, result.problems


def test_a_new_run_follows_them(project):
    pl.read_csv(project / "scored.csv").reverse().write_csv(project / "scored.csv")
    run = metricgate.run(project / "churn.yaml", as_of="2025-03-04")
    third = open_store(project / "results").read("churn", 3)
    assert run.version == 4
    assert run.checks.filter(~pl.col("guard"))["referenced_runs"].to_list() == [[third.run_id]]


def test_runs_with_a_join_and_every_task_are_reproduced(project):
    store = open_store(project / "results")
    for version, status in [(1, "warn"), (2, "fail")]:
        run = store.read("nightly", version)
        result = verify(store, run, config_dir=project)
        assert (run.status, run.record["tool_version"]) == (status, "0.1.0")
        assert result.reproduced, result.problems
        assert "Its intervals came from an earlier method, and were not compared." in result.notes


def test_a_retry_does_not_clear_a_regression_that_they_hold(project):
    rows = pl.read_csv(project / "nightly.csv")
    rows.reverse().write_csv(project / "nightly.csv")
    retry = metricgate.run(project / "nightly.yaml")
    rows.with_columns(guess=pl.col("id") % 3).write_csv(project / "nightly.csv")
    mended = metricgate.run(project / "nightly.yaml")
    assert [(run.version, run.status) for run in (retry, mended)] == [(3, "fail"), (4, "pass")]

    store = open_store(project / "results")
    store.compact()
    for version in (2, 4):
        assert verify(store, store.read("nightly", version), config_dir=project).outcome != "edited"


def test_their_predictions_can_be_stale(project):
    run = metricgate.run(project / "churn.yaml", as_of="2025-03-04")
    assert "version 3" in run.checks.filter(rule="stale_input")["message"].item()


@pytest.mark.parametrize(("rule", "cause"), [("recall <= 5", "refused"), ("recall > 0", "checks")])
def test_a_run_that_is_judged_otherwise_now_names_its_version(project, rule, cause):
    """The rule stands for one that a mended fault makes come out differently."""
    store = open_store(project / "results")
    run = store.read("churn", 3)
    config = run.record["config"].replace("recall >= previous.recall - 0.1", rule)
    store.append(replace(run, runs=run.runs.with_columns(config=pl.lit(config))))
    result = verify(store, store.read("churn", 4), config_dir=project)
    assert result.outcome == "results_differ"
    assert any(cause in each for each in result.problems)
    assert result.problems[-1].endswith("install metricgate 0.1.0.")
