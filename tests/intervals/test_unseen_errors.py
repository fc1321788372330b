"""An error that a small slice happens to lack is still allowed for."""

from statistics import NormalDist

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
