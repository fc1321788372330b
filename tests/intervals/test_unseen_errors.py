"""An error that a small slice happens to lack is still allowed for."""

from statistics import NormalDist

import numpy as np
import pytest

from harness import evaluate

Z = NormalDist().inv_cdf(0.975)


@pytest.mark.parametrize("rule", ["balanced_accuracy >= 0.85", "cost <= 0.2"])
def test_ten_found_positives_do_not_prove_that_none_is_missed(rule):
    frame = {"y": [1] * 10 + [0] * 190, "p": [1] * 29 + [0] * 171}
    run = evaluate(
        frame,
        task="binary",
        truth="y",
        prediction="p",
        confidence=0.95,
        custom_metrics={"cost": "(10 * fn + fp) / total_weight"},
        metrics=["balanced_accuracy"],
        rules=[{"expect": rule, "confidence": 0.95}],
    )
    assert run.checks.filter(rule=rule)["outcome"].item() == "inconclusive"
    wilson_recall, specificity = 10 / (10 + Z * Z), 171 / 190
    assert run.row("balanced_accuracy")["low"] < (wilson_recall + specificity) / 2


def patients(count, rows_each=200):
    """Each has the same rows, of which 80% are right, so that they show no variation at all."""
    row = np.arange(count * rows_each)
    y = row % 2 == 0
    p = np.where(y ^ (row % 10 < 2), 0.9, 0.1)
    return {"y": y, "p": p, "old": p, "patient": row // rows_each}


@pytest.mark.parametrize(("metric", "worst"), [("accuracy", 0), ("brier", 0.81)])
def test_twelve_alike_units_do_not_prove_that_none_is_all_wrong(metric, worst):
    keys = {"task": "binary", "truth": "y", "score": "p", "unit": "patient", "confidence": 0.95}
    row = evaluate(patients(12), metrics=[metric], **keys).row(metric)
    # If a fifth of all patients were such, twelve would lack them in 0.8 ** 12 = 7% of samples.
    assert row["low"] < 0.8 * row["value"] + 0.2 * worst < row["high"]


@pytest.mark.parametrize(("count", "outcome"), [(30, "inconclusive"), (300, "met")])
@pytest.mark.parametrize(
    "rule", ["accuracy >= baseline.accuracy - 0.04", "brier <= baseline.brier + 0.04"]
)
def test_models_that_agree_on_a_few_units_may_differ_on_the_next(rule, count, outcome):
    models = {"new": {"score": "p"}, "old": {"score": "old"}}
    keys = {"task": "binary", "truth": "y", "models": models, "baseline": "old", "unit": "patient"}
    run = evaluate(patients(count, 20), rules=[{"expect": rule, "confidence": 0.95}], **keys)
    assert run.checks.filter(rule=rule)["outcome"].item() == outcome


@pytest.mark.parametrize("ratio", ["recall / fpr", "likelihood_ratio"])
def test_a_ratio_may_be_as_high_as_its_divisor_may_be_low(ratio):
    # With 140 negatives at an fpr of 0.025, six false alarms or more come 14% of the time.
    data = {"y": [1] * 60 + [0] * 140, "p": [1] * 48 + [0] * 12 + [1] * 6 + [0] * 134}
    rules = [{"expect": f"{ratio} <= 0.8 / 0.025", "confidence": 0.95}]
    keys = {"task": "binary", "truth": "y", "prediction": "p", "guards": False, "rules": rules}
    run = evaluate(data, custom_metrics={"likelihood_ratio": "recall / fpr"}, **keys)
    assert run.checks["outcome"].item() == "inconclusive"
