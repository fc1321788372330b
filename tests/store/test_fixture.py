"""Stores that earlier releases wrote must open, verify and take new runs."""

import shutil
from pathlib import Path

import polars as pl
import pytest

import metricgate
from metricgate.audit import verify
from metricgate.store import open_store
from metricgate.tables import FORMAT_VERSION

FIXTURES = Path(__file__).with_name("fixtures")


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def project(request, tmp_path):
    return shutil.copytree(FIXTURES / f"format_{request.param}", tmp_path / "project")


def test_its_runs_are_read_and_reproduced(project):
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
