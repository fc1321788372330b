"""A small version of benchmarks/coverage. Its bounds allow for the noise of so few trials."""

from dataclasses import replace

import polars as pl
import pytest
from benchmarks.coverage import alarms, hard_errors, hard_labels
from benchmarks.coverage.populations import REGULAR
from benchmarks.coverage.promise import error_rates
from benchmarks.coverage.trials import Study, coverage


@pytest.mark.parametrize("design", ["plain", "weight", "unit"])
@pytest.mark.parametrize("task", REGULAR)
def test_every_metrics_interval_covers(task, design):
    study = Study(REGULAR[task], design)
    found = coverage(study, study.every_metric(), {200: 400})
    # 400 trials have a standard error of 1.2 points.
    assert found.filter((pl.col("covered") < 0.89) | (pl.col("given") < 0.9)).rows() == []
    # These rows are about 36 units, which leave much room for one with large errors.
    most = 0.998 if (task, design) == ("regression", "unit") else 0.99
    assert 0.93 <= found["covered"].median() <= most


def test_paired_differences_cover():
    study = Study(REGULAR["binary"], paired=True)
    found = coverage(study, ["recall", "f1", "roc_auc", "log_loss"], {200: 500})
    assert found["covered"].min() >= 0.92


HARD = [
    hard_labels.binormal(10, 190, 0.9),
    hard_labels.paired_auc(30, 270, 0.95, 0.95, 0.95, blind=2 / 45),
    hard_labels.auc_since(10, 0.95, 10, 0.85),
    hard_labels.paired_recall(30, 0.05),
    hard_labels.ranked(400, 0.5, 0.95, "recall(fpr=0.001) >=", "roc_auc(max_fpr=0.03) >="),
    hard_labels.rare_surprises(200, 0.01),
    hard_labels.weighted(100, 1.5, 0.9, 0.3),
    hard_labels.clustered(12, 0, 0.85, 0.99),
    hard_labels.small_classes([200, 90, 5], [0.95, 0.9, 0.8]),
    hard_labels.small_classes([5] * 40, [0.99] * 40, ("f1 >=",)),
    hard_labels.clusters(60, 3, 0.05),
    hard_errors.tail("mixed scales", 50),
    hard_errors.tail("lognormal(1.5)", 200),
    hard_errors.series(0.9, {"column": "at", "every": "1w"}),
    hard_errors.runs_of_misses(0.9, "3d"),
]


@pytest.mark.parametrize("case", HARD, ids=lambda case: case.name)
def test_a_model_at_its_limit_rarely_passes(case):
    found = error_rates(case, 500)
    assert found["passes"].max() <= 0.055
    assert found["violations"].max() <= 0.065


def test_a_model_well_above_its_limit_mostly_passes():
    good = replace(hard_labels.binormal(100, 900, 0.95), rules=("roc_auc >= 0.9",))
    assert error_rates(good, 500)["passes"].item() >= 0.87


def test_identical_slices_violate_by_values_but_rarely_by_intervals():
    found = alarms.false_violations(15, rows_per_region=200, error_rate=0.1)
    assert found["by values"].min() == 1
    assert found["rate"].mean() <= 0.05
