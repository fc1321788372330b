"""DeLong's intervals against the values that pROC publishes for the aSAH data."""

import json
import os
from pathlib import Path

import polars as pl
import pytest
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
    run = evaluate(
        pl.read_csv(Path(folder) / "asah.csv"),
        task="binary",
        truth="outcome",
        positive="Poor",
        score_type="rank",
        models={name: {"score": name} for name in ("wfns", "s100b")},
        baseline="s100b",
        metrics=["roc_auc", "gini"],
        confidence=0.95,
    )
    return run, published


@pytest.mark.parametrize("score", ["wfns", "s100b"])
def test_the_interval_of_auc(asah, score):
    run, published = asah
    row, variance = run.row("roc_auc", model=score), published["delong_variance", score]
    assert row["standard_error"] ** 2 == pytest.approx(variance, abs=1e-12)
    expected = stats.norm.interval(0.95, row["value"], variance**0.5)
    assert (row["low"], row["high"]) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(("metric", "scale"), [("roc_auc", 1), ("gini", 2)])
def test_the_paired_difference(asah, metric, scale):
    run, published = asah
    row = run.row(metric, model="wfns")
    for end in ("low", "high"):
        expected = scale * published[f"delong_paired_diff_ci95_{end}", None]
        assert row[f"difference_{end}"] == pytest.approx(expected, abs=1e-9)
    assert row["p_value"] == pytest.approx(published["delong_paired_p", None], abs=1e-9)
