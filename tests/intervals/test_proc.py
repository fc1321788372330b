"""DeLong's standard errors against the values that pROC publishes for the aSAH data."""

import json
import os
from pathlib import Path

import polars as pl
import pytest
from benchmarks.coverage.populations import Population
from benchmarks.coverage.trials import Study
from scipy import stats

from harness import evaluate


@pytest.fixture(scope="module")
def asah():
    if not (folder := os.environ.get("METRICGATE_REFERENCE_DATA")):
        pytest.skip("METRICGATE_REFERENCE_DATA is not set")
    listed = json.loads((Path(folder) / "published.json").read_text())
    datasets = listed if isinstance(listed, list) else listed["datasets"]
    (entry,) = (each for each in datasets if each["file"] == "asah.csv")
    published = {(p["metric"], p["args"].get("score")): p["value"] for p in entry["published"]}
    frame = pl.read_csv(Path(folder) / "asah.csv")
    keys = {
        "task": "binary",
        "truth": "outcome",
        "positive": "Poor",
        "score_type": "rank",
        "models": {name: {"score": name} for name in ("wfns", "s100b")},
        "baseline": "s100b",
        "metrics": ["roc_auc", "gini"],
    }
    values = Study(Population("binary", None, {"new": {}})).values(frame, **keys)
    return evaluate(frame, confidence=0.95, **keys), published, values


@pytest.mark.parametrize("score", ["wfns", "s100b"])
def test_the_interval_of_auc(asah, score):
    run, published, _ = asah
    row, variance = run.row("roc_auc", model=score), published["delong_variance", score]
    assert row["standard_error"] ** 2 == pytest.approx(variance, abs=1e-12)
    low, high = stats.norm.interval(0.95, row["value"], variance**0.5)
    assert low - 0.02 < row["low"] < low
    assert high < row["high"] < high + 0.002


@pytest.mark.parametrize(("metric", "scale"), [("roc_auc", 1), ("gini", 2)])
def test_the_paired_variance(asah, metric, scale):
    run, published, values = asah
    own, other = values.filter(metric=metric).iter_rows(named=True)
    error = (own["variance"] + other["variance"] - 2 * own["covariance"]) ** 0.5
    low, high = (scale * published[f"delong_paired_diff_ci95_{e}", None] for e in ("low", "high"))
    row = run.row(metric, model="wfns")
    assert stats.norm.interval(0.95, row["difference"], error) == pytest.approx(
        (low, high), abs=1e-9
    )
    assert row["difference_low"] < low < high < row["difference_high"]
