import random

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import metricgate
from harness import evaluate
from metricgate.rules import batches

CONDITIONS = [
    "recall >= {0}",
    "fp < {0}",
    "abs(recall - {1} * overall.precision) <= {0}",
    "{0} < tp / (tp + fn) < {1} + precision",
    "recall >= overall.precision - {0} or mcc / {1} > 1",
]
PLACES = [{}, {"for_each": "g"}, {"slice": {"g": "a"}}, {"slice": {"g": "gone"}}]


@pytest.mark.parametrize("seed", range(2))
def test_rules_decided_together_come_out_as_each_alone(seed, monkeypatch):
    draw, rows = random.Random(seed), np.random.default_rng(seed)
    y = rows.random(600) < 0.4
    data = {
        "y": y,
        "p": y ^ (rows.random(600) < 0.2),
        "g": rows.choice(list("abc"), 600, p=[0.6, 0.38, 0.02]),
    }
    shared = [{}, {"confidence": 0.9}, {"confidence": 0.9, "min_rows": 50}]
    rules = []
    for condition in CONDITIONS:
        keys = shared[seed + 1] if "fp" not in condition else shared[seed]
        for place in PLACES:
            numbers = draw.choice([0.1, 0.75, "80%", 0.9]), draw.choice([0.75, 0.8, 0.9])
            severity = draw.choice(["fail", "warn"])
            own = {"name": f"rule {len(rules)}", "expect": condition.format(*numbers)}
            rules.append({**own, "severity": severity, **keys, **place})
    draw.shuffle(rules)

    def checks():
        run = evaluate(data, task="binary", truth="y", prediction="p", rules=rules)
        return run.checks.drop("run_id")

    together = checks()
    monkeypatch.setattr(batches, "_stands_alone", lambda _: True)
    assert_frame_equal(together, checks())
    assert {"met", "violated", "undefined"} <= set(together["outcome"])


def test_only_the_rules_that_scale_a_negative_value_unevenly_are_undefined():
    data = {"y": [0.0, 2.0], "old": [3.0, 3.0], "new": [2.0, 2.0]}  # R² is 1 - 10/2 and 1 - 4/2
    factors = ["1 * r2 >= 100% * baseline.r2", "2 * r2 >= 3 * baseline.r2"]
    models = {name: {"prediction": name} for name in ("old", "new")}
    keys = {"task": "regression", "truth": "y", "models": models, "baseline": "old"}
    checks = evaluate(data, rules=factors, guards=False, **keys).checks
    assert checks.select("value", "limit", "outcome").rows() == [
        (-1, -4, "met"),
        (-2, -12, "undefined"),
    ]
    assert checks["message"][0].startswith("1 * r2 is -1, not below 100% * baseline.r2 = -4")


def test_a_plain_limit_forgives_rounding_beside_other_rules_too():
    data = {"y": [0.3], "p": [0.1 + 0.2]}
    run = evaluate(
        data, task="regression", truth="y", prediction="p", rules=["mae <= 0", "mae <= 1"]
    )
    assert run.checks.filter(guard=False)["outcome"].to_list() == ["met", "met"]


def test_each_model_of_each_evaluation_is_judged_by_its_own_values():
    data = {"y": [0.0, 0.0], "t": [1.0, 1.0], "a": [1.0, 1.0], "b": [2.0, 2.0], "g": ["x", "z"]}
    models = {name: {"prediction": name} for name in "ba"}
    shared = {"task": "regression", "models": models, "guards": False}
    evaluations = {
        "second": {**shared, "truth": "y", "rules": ["mae <= 1.5", "mae <= 3"]},
        "first": {**shared, "truth": "t", "rules": [{"expect": "mae <= 0.5", "for_each": "g"}]},
    }
    config = {"name": "test", "datasets": {"d": {}}, "evaluations": evaluations}
    run = metricgate.run(config, {"d": pl.DataFrame(data)}, store=False)
    assert run.checks.select("evaluation", "model", "value", "limit", "status").rows() == [
        ("second", "b", 2, 1.5, "fail"),
        ("second", "a", 1, 1.5, "pass"),
        ("second", "b", 2, 3, "pass"),
        ("second", "a", 1, 3, "pass"),
        *[("first", "b", 1, 0.5, "fail")] * 2,
        *[("first", "a", 0, 0.5, "pass")] * 2,
    ]
