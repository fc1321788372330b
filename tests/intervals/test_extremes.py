"""Rows without any variation: a perfect model passes, and a dead one fails."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

from harness import evaluate

ROW = np.arange(10_000)
COLUMNS = {
    "weight": 1 + ROW % 7 / 3,
    "unit": ROW // 5,
    "at": np.datetime64("2025-01-01") + ROW // 50,
}
DESIGNS = {
    "plain": {},
    "weight": {"weight": "weight"},
    "unit": {"unit": "unit"},
    "both": {"weight": "weight", "unit": "unit"},
    "weeks": {"unit": {"column": "at", "every": "1w"}},
}
BINARY = {"task": "binary", "truth": "y", "score": "p"}
THREE = {"task": "multiclass", "truth": "y", "scores": "p_{class}"}
every_design = pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)


def outcomes(data, rules, keys, **more):
    asked = [{"expect": rule, "confidence": 0.95, **more} for rule in rules]
    checks = evaluate(data, rules=asked, guards=False, **keys).checks
    return dict(checks.select("rule", "outcome").rows())


def at_least(limit, names):
    return [f"{name} >= {limit}" for name in names.split()]


PERFECT = {
    "binary": (
        {"y": ROW % 3 == 0, "p": (ROW % 3 == 0) * 1.0},
        BINARY | {"custom_metrics": {"both": "precision * roc_auc"}},
        [
            *at_least(0.97, "roc_auc gini average_precision f1 mcc kappa both recall(fpr=0.01)"),
            *("log_loss <= 0.1", "brier <= 0.01", "ece <= 0.01", "fn <= 50", "lift >= 2.5"),
        ],
    ),
    "multiclass": (
        {"y": ROW % 3} | {f"p_{at}": (at == ROW % 3) * 1.0 for at in range(3)},
        THREE,
        at_least(0.97, "roc_auc f1 mcc accuracy balanced_accuracy f1(average='micro') f1(label=1)"),
    ),
    "regression": (
        {"y": 1.0 + ROW % 11, "p": 1.0 + ROW % 11},
        {"task": "regression", "truth": "y", "prediction": "p"},
        at_least(0.97, "r2 pearson explained_variance")
        + [f"{name} <= 0.01" for name in ("mae", "rmse", "mape", "median_ae", "abs(bias)")],
    ),
    "clustering": (
        {"y": ROW % 4, "p": ROW % 4},
        {"task": "clustering", "truth": "y", "prediction": "p"},
        at_least(0.97, "nmi purity homogeneity"),
    ),
}


@every_design
@pytest.mark.parametrize("task", PERFECT)
def test_a_perfect_model_passes(task, design):
    data, keys, rules = PERFECT[task]
    assert outcomes(COLUMNS | data, rules, keys | design) == dict.fromkeys(rules, "met")


@every_design
def test_constant_scores_fail(design):
    rules = at_least(0.6, "roc_auc average_precision recall f1 mcc kappa balanced_accuracy")
    data = COLUMNS | {"y": ROW % 3 == 0, "p": 0.3, "region": "north"}
    found = outcomes(data, rules, BINARY | design, for_each="region")
    assert found == dict.fromkeys(rules, "violated")


@every_design
def test_a_class_that_is_never_predicted_fails(design):
    rules = at_least(0.5, "recall f1 mcc")
    keys = {"task": "multiclass", "truth": "y", "prediction": "p", "guards": False}
    asked = [{"expect": rule, "confidence": 0.95, "per_class": True} for rule in rules]
    data = COLUMNS | {"y": ROW % 3, "p": np.minimum(ROW % 3, 1)}
    checks = evaluate(data, rules=asked, **keys, **design).checks
    assert checks.filter(label="2")["outcome"].to_list() == ["violated"] * 3


@pytest.mark.parametrize("design", ["plain", "weight", "unit"])
def test_fewer_errors_never_lower_the_bound_by_much(design):
    errors = pl.Series("errors", [0, 1, 2, 5, 20, 60])
    frame = errors.to_frame().join(pl.select(row=pl.int_range(600)), how="cross")
    row, y = pl.col("row"), pl.col("row") % 2 == 0
    is_wrong = row * 91 % 600 < pl.col("errors")
    frame = frame.with_columns(y=y, p=(y ^ is_wrong) * 1.0, unit=row // 30, weight=1 + row % 7)
    keys = {"metrics": ["accuracy", "f1", "mcc", "roc_auc"], "slices": ["errors"], "guards": False}
    found = evaluate(frame, confidence=0.95, **BINARY, **keys, **DESIGNS[design]).metrics
    for lows in found.filter(pl.col("slice") != "overall").group_by("metric").agg("low")["low"]:
        assert lows.null_count() == 0
        assert lows.diff().max() < 0.01


@pytest.mark.parametrize("units", [10, 11, 12])
def test_a_dozen_units_have_an_interval_whatever_their_ids(units):
    random, rows = np.random.default_rng(units), np.arange(500 * units * 4)
    data = {"y": True, "p": 1.0, "trial": rows // (4 * units)}
    data["unit"] = random.integers(2**62, size=500 * units).repeat(4)
    keys = {"metrics": ["recall"], "slices": ["trial"], "unit": "unit", "confidence": 0.95}
    lows = evaluate(data, **BINARY, **keys).metrics.filter(metric="recall")["low"][1:]
    # The next unit might be all wrong, however many rows each has.
    wilson = stats.binomtest(units, units).proportion_ci(method="wilson").low
    assert lows.null_count() == 0
    assert lows.median() == pytest.approx(wilson, abs=0.04)


def test_positives_count_by_their_own_units_and_weights():
    is_sick = ROW < 500  # ten patients of 200
    data = {"y": is_sick, "p": is_sick * 1.0, "patient": ROW // 50, "w": np.where(is_sick, 1, 90)}
    by_unit, by_weight = (
        evaluate(data, confidence=0.95, **BINARY, **key).row("recall")["low"]
        for key in ({"unit": "patient"}, {"weight": "w"})
    )
    assert by_unit < 0.75
    assert by_weight == pytest.approx(
        stats.binomtest(500, 500).proportion_ci(method="wilson").low, abs=1e-3
    )
