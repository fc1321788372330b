"""`top` with weights: a budget of alerts, or sampling weights."""

import pytest

from harness import evaluate
from metricgate.core.errors import ConfigError

PAYMENTS = {"y": [1, 0, 1, 0, 1], "p": [0.9, 0.8, 0.7, 0.7, 0.1], "amount": [50, 10, 20, 40, 30]}
KEYS = {"task": "binary", "truth": "y", "score": "p", "weight": "amount"}


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("precision(by='weight', top=2)", 1),
        ("precision(by='rows', top=2)", 50 / 60),
        ("recall(by='rows', top=0.4)", 50 / 100),
        ("recall(by='rows', top=3)", (50 + 20 / 2) / 100),  # two rows tie for the third place
        ("fp(by='rows', top=3)", 10 + 40 / 2),
        ("precision(by='rows', top=99)", 100 / 150),
    ],
)
def test_by_places_the_cut_and_the_counts_stay_weighted(call, expected):
    assert evaluate(PAYMENTS, metrics=[call], **KEYS).value(call) == pytest.approx(expected)


@pytest.mark.parametrize(
    "keys",
    [
        {"metrics": ["precision(top=1000)"]},
        {"rules": ["lift(top=0.1) >= 2"]},
        {"custom_metrics": {"caught": "recall(top=10)"}},
        {"custom_metrics": {"cost": "5 * fn + fp"}, "metrics": ["cost(top=10)"]},
    ],
)
def test_top_with_weight_must_say_what_it_counts(keys):
    with pytest.raises(ConfigError, match="could count rows or amount"):
        evaluate(PAYMENTS, **KEYS, **keys)


def test_by_needs_top():
    with pytest.raises(ConfigError, match="needs top"):
        evaluate(PAYMENTS, metrics=["recall(by='rows')"], **KEYS)
