import numpy as np
import polars as pl
import pytest

import metricgate
from harness import evaluate
from metricgate.config import load_job
from metricgate.engine.runner import run_job

LABELS = {"task": "binary", "truth": "y", "prediction": "p"}
SCORES = {"task": "binary", "truth": "y", "score": "p"}
CLASSES = {"task": "multiclass", "truth": "y", "prediction": "p"}
VALUES = {"task": "regression", "truth": "y", "prediction": "p"}
CLUSTERS = {"task": "clustering", "truth": "y", "prediction": "p"}


def alarms(y, p, **keys):
    checks = evaluate({"y": y, "p": p}, **keys).checks
    return dict(checks.filter(pl.col("status").is_in(["warn", "fail"]))["rule", "message"].rows())


def test_the_accuracy_paradox_explains_itself():
    data = {"y": ["healthy"] * 98 + ["sick"] * 2, "p": ["healthy"] * 100}
    run = evaluate(data, positive="sick", **LABELS)
    assert run.status == "warn"
    assert dict(run.checks["rule", "message"].rows()) == {
        "accuracy_paradox": 'Accuracy is 0.980, and always answering "healthy" also scores 0.980 '
        "(null error rate 0.020). Judge this model by recall and precision.",
        "constant_prediction": 'Every prediction is "healthy", so the model tells no rows apart. '
        "Check that the predictions were exported whole.",
    }


@pytest.mark.parametrize(
    ("errors", "guards", "warns"),
    [
        (10, {}, False),  # 99.9% on a 99% majority
        (90, {}, False),
        (91, {}, True),
        (90, {"accuracy_paradox": {"margin": 0.2}}, True),
        (91, {"accuracy_paradox": False}, False),
    ],
)
def test_the_paradox_is_about_errors_removed(errors, guards, warns):
    y = [1] * 100 + [0] * 9900
    found = alarms(y, [0] * errors + y[errors:], guards=guards, **LABELS)
    assert list(found) == ["accuracy_paradox"] * warns
    assert all(f"removes only {100 - errors}% of those errors" in each for each in found.values())


def test_a_model_behind_the_majority_is_not_said_to_remove_errors():
    message = alarms([1, 0, 0, 0], [0, 1, 0, 0], **LABELS)["accuracy_paradox"]
    assert "scores 0.750 (null error rate 0.250). Judge" in message


def test_labels_that_no_prediction_joins_are_a_warning():
    scored = {"join": {"dataset": "labels", "key": "id"}}
    config = {
        "datasets": {"scored": scored},
        "evaluations": {"e": {"dataset": "scored", **LABELS}},
    }
    data = {
        "scored": pl.DataFrame({"id": [1, 2], "p": [0, 1]}),
        "labels": pl.DataFrame({"id": [1, 2, 3, 4], "y": [0, 1, 0, 1]}),
    }
    run = run_job(load_job(config, frames=data), frames=data, store=None)
    assert run.checks.filter(status="warn")["rule"].to_list() == ["unused_labels"]


def test_the_paradox_needs_accuracy_to_be_reported():
    assert alarms([1, 0, 0, 0], [0, 1, 0, 0], metrics=["recall"], **LABELS) == {}


def test_the_majority_is_by_weight():
    data = {"y": ["a", "a", "b", "c"], "p": ["a", "a", "a", "c"], "w": [1, 1, 10, 1]}
    guards = {"accuracy_paradox": {"severity": "fail"}}
    run = evaluate(data, weight="w", guards=guards, **CLASSES)
    assert run.status == "fail"
    assert 'always answering "b" scores 0.769' in run.checks["message"][0]


@pytest.mark.parametrize(
    ("y", "p", "keys", "words"),
    [
        ([1, 0, 1], [1, 1, 1], LABELS, 'Every prediction is "1"'),
        ([1, 0, 1], [0.4, 0.1, 0.3], SCORES, "one side of the threshold, 0.5"),
        (["a", "b", "c"], ["b", "b", "b"], CLASSES, 'Every prediction is "b"'),
        ([1.0, 2.0, 4.0], [0.1, 0.1, 0.1], VALUES, "Every prediction is the same"),
        (["a", "b", "b"], [7, 7, 7], CLUSTERS, "the same cluster label"),
    ],
)
def test_constant_prediction(y, p, keys, words):
    assert words in alarms(y, p, **keys)["constant_prediction"]


@pytest.mark.parametrize("metric", ["roc_auc", "precision(top=1)"])
def test_a_threshold_that_no_metric_uses_raises_nothing(metric):
    assert alarms([1, 0, 1], [0.4, 0.1, 0.3], metrics=[metric], **SCORES) == {}


def test_inverted_scores():
    y, p = [1, 1, 0, 0], [0.1, 0.6, 0.5, 0.9]
    found = alarms(y, p, metrics=["brier"], **SCORES)
    assert found["inverted_scores"].startswith("ROC AUC is 0.250, below the 0.5 of guessing")
    assert (
        alarms(y, p, metrics=["roc_auc"], higher_is="negative", score_type="rank", **SCORES) == {}
    )


def test_an_undefined_value_raises_nothing():
    assert alarms([1, 1, 1], [0.9, 0.2, 0.7], metrics=["brier"], **SCORES) == {}
    assert alarms([2.0, 2.0], [2.0, 2.1], **VALUES) == {}


def test_worse_than_mean():
    y = [1.0, 2.0, 3.0, 4.0]
    assert alarms(y, [11.0, 12.0, 13.0, 14.0], **VALUES)["worse_than_mean"].startswith(
        "R² is -79.000"
    )
    assert "worse_than_mean" in alarms(y, [2.5] * 4, **VALUES)
    assert alarms(y, [1.5, 2.0, 3.0, 3.0], **VALUES) == {}


def test_chance_clustering():
    y, p = np.random.default_rng(0).integers(0, 20, (2, 3000))
    found = alarms(y, p, metrics=["rand"], **CLUSTERS)
    assert "The Rand index of 0.90" in found["chance_clustering"]
    # Splitting each class finely has a low adjusted Rand index too, but is not chance.
    assert alarms(y, y * 1000 + np.arange(3000) % 100, **CLUSTERS) == {}


def test_stale_input(tmp_path):
    config = {"name": "daily", "evaluations": {"e": {"dataset": "data", **VALUES}}}

    def stale(as_of, last=3.0):
        data = {"data": pl.DataFrame({"y": [1.0, 2.0, 3.0], "p": [1.0, 2.0, last]})}
        run = metricgate.run(config, data=data, as_of=as_of, store=str(tmp_path))
        return run.run_id, run.checks.filter(rule="stale_input").to_dicts()

    assert stale("2025-03-01")[1] == []
    retry, found = stale("2025-03-01")
    assert found == []
    (check,) = stale("2025-03-02")[1]
    assert (check["status"], check["referenced_runs"]) == ("warn", [retry])
    assert "identical to that of version 2, as of 2025-03-01" in check["message"]
    assert stale("2025-03-03", last=3.1)[1] == []
    assert stale(None, last=3.1)[1] == []
