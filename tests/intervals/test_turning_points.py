"""A formula that is flat at the measured value must not look certain."""

import pytest

from harness import evaluate

DATA = {"y": [1] * 100 + [0] * 100, "p": [1] * 70 + [0] * 120 + [1] * 10}


@pytest.mark.parametrize(
    ("formula", "has_interval"),
    [
        ("(recall - 0.7) * (recall - 0.7)", False),
        ("recall * (1 - recall)", False),
        ("mcc * mcc", False),
        ("(tp + fp) * (tp + fn) / (rows * rows)", True),
        ("(1 - recall) * (1 - specificity)", True),
    ],
)
def test_a_custom_metric_that_may_turn_has_no_interval(formula, has_interval):
    keys = {"task": "binary", "truth": "y", "prediction": "p", "confidence": 0.95}
    run = evaluate(DATA, **keys, custom_metrics={"own": {"formula": formula}})
    assert (run.row("own")["high"] is not None) == has_interval


def test_the_square_in_a_rule_is_not_proved_by_its_flatness():
    # Recall is 0.70 ± 0.09, so its squared distance from 0.7 may well be 0.005.
    rules = [
        {"expect": f"(recall - 0.7) * (recall - 0.7) <= {limit}", "confidence": 0.95}
        for limit in (0.002, 0.1)
    ]
    run = evaluate(DATA, task="binary", truth="y", prediction="p", rules=rules, guards=False)
    assert run.checks["outcome"].to_list() == ["inconclusive", "met"]
