"""A small version of benchmarks/coverage. Its bounds allow for the noise of so few trials."""

import polars as pl
import pytest
from benchmarks.coverage import alarms
from benchmarks.coverage.populations import REGULAR
from benchmarks.coverage.trials import Study, coverage


@pytest.mark.parametrize("design", ["plain", "weight", "unit"])
@pytest.mark.parametrize("task", REGULAR)
def test_every_metrics_interval_covers(task, design):
    study = Study(REGULAR[task], design)
    found = coverage(study, study.every_metric(), {200: 400})
    # 400 trials have a standard error of 1.2 points.
    assert found.filter((pl.col("covered") < 0.89) | (pl.col("given") < 0.9)).rows() == []
    assert 0.93 <= found["covered"].median() <= 0.97


def test_paired_differences_cover():
    study = Study(REGULAR["binary"], paired=True)
    found = coverage(study, ["recall", "f1", "roc_auc", "log_loss"], {200: 500})
    assert found["covered"].is_between(0.92, 0.98).all()


def test_identical_slices_violate_by_values_but_rarely_by_intervals():
    found = alarms.false_violations(15, rows_per_region=200, error_rate=0.1)
    assert found["by values"].min() == 1
    assert found["rate"].mean() <= 0.05
