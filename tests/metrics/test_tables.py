"""The confusion and curves tables, and values for each class."""

import numpy as np
import polars as pl
import pytest
from pytest import approx
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

from harness import evaluate
from synthetic import CLASSES, KEYS, predictions


def points(run, curve, *columns, **where):
    return run.curves.filter(curve=curve, **where).sort("point").select(columns).to_numpy().T


def test_the_binary_matrix_has_all_four_cells_for_each_slice():
    frame = {"y": ["ill", "well", "well"], "p": [0.9, 0.8, 0.1], "g": ["a", "a", "b"]}
    run = evaluate(frame, positive="ill", slices=["g"], **KEYS["binary"])
    assert run.confusion.filter(slice="g=a").select("truth", "prediction", "count").rows() == [
        ("well", "well", 0),
        ("well", "ill", 1),
        ("ill", "well", 0),
        ("ill", "ill", 1),
    ]


def test_the_multiclass_matrix_is_weighted():
    frame = predictions("multiclass")
    said = np.take(CLASSES, frame.select("^p_.*$").to_numpy().argmax(axis=1))
    expected = sk.confusion_matrix(frame["y"], said, sample_weight=frame["weight"])
    cells = evaluate(frame, weight="weight", **KEYS["multiclass"]).confusion
    assert cells["count"].to_list() == approx(expected[expected > 0])
    assert cells.select("truth", "prediction").row(1) == ("ant", "bee")


def test_small_curves_are_exact():
    frame = predictions("binary", 150, ties=False)
    run = evaluate(frame, **KEYS["binary"])
    assert sk.auc(*points(run, "roc", "x", "y")) == approx(sk.roc_auc_score(frame["y"], frame["p"]))
    recall, precision = points(run, "precision_recall", "x", "y")
    expected = sk.average_precision_score(frame["y"], frame["p"])
    assert np.diff(recall, prepend=0) @ precision == approx(expected)
    expected = calibration_curve(frame["y"], frame["p"], n_bins=10)
    assert points(run, "calibration", "y", "x") == approx(np.array(expected))


def test_large_curves_are_thinned_to_true_points():
    frame = predictions("binary", 30_000, ties=False)
    run = evaluate(frame, engine={"batch_rows": 4_000}, **KEYS["binary"])
    x, y, thresholds = points(run, "roc", "x", "y", "threshold")
    assert len(x) < 410
    assert sk.auc(x, y) == approx(run.value("roc_auc"), abs=0.001)
    at = np.flatnonzero(~np.isnan(thresholds))[77]
    flagged = (frame["p"] >= thresholds[at]).to_numpy()
    assert (x[at], y[at]) == approx([flagged[frame["y"] == label].mean() for label in (0, 1)])


def test_residual_summaries_add_up_to_the_bias():
    frame = predictions("regression")
    run = evaluate(frame, weight="weight", **KEYS["regression"])
    errors, weights = points(run, "residuals", "y", "weight")
    expected = np.average(frame["p"] - frame["y"], weights=frame["weight"])
    assert np.average(errors, weights=weights) == approx(expected)
    assert points(run, "residual_histogram", "y").sum() == approx(1)


def test_the_residual_sample_does_not_depend_on_batches():
    frame = predictions("regression", 120_000, ties=False)
    one, other = (
        evaluate(frame, engine={"batch_rows": rows}, **KEYS["regression"])
        for rows in (9_000, 10**6)
    )
    assert points(one, "residuals", "x", "y") == approx(points(other, "residuals", "x", "y"))


@pytest.mark.parametrize("metric", ["recall", "fpr", "mcc", "roc_auc", "prevalence"])
def test_values_for_each_class_equal_those_asked_one_by_one(metric):
    frame = predictions("multiclass", 60)
    keys = {"slices": ["region"], "weight": "weight", "confidence": 0.9, **KEYS["multiclass"]}
    asked = [f"{metric}(label='{label}')" for label in CLASSES]
    by_rule = evaluate(frame, rules=[{"expect": f"{metric} >= 0", "per_class": True}], **keys)
    by_name = evaluate(frame, metrics=asked, **keys)
    one, other = (
        run.metrics.filter(pl.col("metric").is_in(asked)).select("value", "low", "high").to_numpy()
        for run in (by_rule, by_name)
    )
    assert one == approx(other, nan_ok=True)
