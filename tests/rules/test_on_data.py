"""Rules from the config's keys to the run's checks, on synthetic rows."""

import numpy as np
import pytest
from sklearn.metrics import recall_score

from harness import evaluate

LABELS = {"task": "binary", "truth": "y", "prediction": "p", "guards": False}
SCORES = {"task": "binary", "truth": "y", "score": "p", "guards": False}


def test_auc_on_one_class_is_never_a_pass():
    run = evaluate({"y": [1, 1], "p": [0.9, 0.8]}, rules=["roc_auc >= 0.8"], **SCORES)
    assert (run.status, run.checks["outcome"].item()) == ("fail", "undefined")
    assert run.row("roc_auc")["reason"] in run.checks["message"].item()


def test_a_slice_with_no_rows_is_never_a_pass():
    data = {"y": [1, 0], "p": [1, 0], "split": ["train", "Test"]}
    run = evaluate(data, rules=[{"expect": "fp <= 0", "slice": {"split": "test"}}], **LABELS)
    assert run.status == "fail"
    assert run.checks["message"].item() == 'No row has split=test. Did you mean "Test"?'


@pytest.mark.parametrize(
    ("positive", "rate"), [("yes", "selection_rate"), ("no", "1 - selection_rate")]
)
def test_the_four_fifths_ratio_is_of_the_favourable_outcome(positive, rate):
    approved = ["yes"] + ["no"] * 9 + ["yes"] * 2 + ["no"] * 8
    data = {"y": approved, "p": approved, "sex": ["f"] * 10 + ["m"] * 10}
    rule = {"expect": f"min({rate}) / max({rate}) >= 0.8", "across": "sex"}
    run = evaluate(data, positive=positive, rules=[rule], **LABELS)
    assert run.status == "fail"
    assert run.checks["value"].item() == pytest.approx(0.5)


def test_values_that_look_like_slice_names_stay_apart():
    data = {"y": [1, 1, 1, 1], "p": [1, 0, 0, 1], "g": [None, "(missing)", "a, b=c", "a, b=c"]}
    rules = [
        {"expect": "tp == 1", "slice": {"g": "(missing)"}},
        {"expect": "recall == 0.5", "slice": {"g": "a, b=c"}},
        "slice(g='a, b=c').recall == 0.5",
    ]
    assert evaluate(data, rules=rules, **LABELS).checks["outcome"].to_list() == ["met"] * 3


def test_slices_of_numbers_flags_and_bins():
    data = {"y": [1, 1, 1], "p": [1, 0, 1], "year": [2024, 2025, 2025], "new": [True, False, True]}
    rules = [
        "slice(year=2025).recall == 0.5",
        "slice(new=True).recall == 1",
        {"expect": "recall == 0", "slice": {"new": False, "year": 2025}},
        {"expect": "rows == limit", "for_each": "age", "limits": {"[-inf, 30)": 1, "[30, inf)": 2}},
    ]
    bins = [{"column": "age", "bins": [30]}]
    run = evaluate(data | {"age": [20, 30, 40]}, slices=bins, rules=rules, **LABELS)
    assert run.checks["outcome"].to_list() == ["met"] * 5, run.checks["message"].to_list()


def test_each_class_in_each_slice_against_the_baseline():
    draw = np.random.default_rng(0)
    y, old, new = draw.choice(["cat", "dog", "it's"], (3, 300))
    site, w = draw.choice(["a", "b"], 300), draw.uniform(0.001, 0.01, 300)
    rule = {
        "expect": "f1 + 1 > baseline.recall",
        "per_class": True,
        "for_each": "site",
        "min_rows": 20,
    }
    checks = evaluate(
        {"y": y, "old": old, "new": new, "site": site, "w": w},
        task="multiclass",
        truth="y",
        weight="w",
        models={"old": {"prediction": "old"}, "new": {"prediction": "new"}},
        baseline="old",
        rules=[rule],
        guards=False,
    ).checks
    assert checks["model", "outcome"].rows() == [("new", "met")] * 6
    for (name,), label, limit in checks["slice_values", "label", "limit"].rows():
        rows = site == name
        expected = recall_score(y[rows] == label, old[rows] == label, sample_weight=w[rows])
        assert limit == pytest.approx(expected)


@pytest.mark.parametrize(("rows", "outcome"), [(200, "inconclusive"), (20_000, "met")])
def test_non_inferiority_takes_enough_rows(rows, outcome):
    draw = np.random.default_rng(1)
    y = draw.integers(0, 2, rows)
    shared = y + draw.normal(size=rows)
    run = evaluate(
        {"y": y, **{name: shared + draw.normal(0, 0.2, rows) for name in ("old", "new")}},
        task="binary",
        truth="y",
        score_type="rank",
        models={"old": {"score": "old"}, "new": {"score": "new"}},
        baseline="old",
        rules=[{"expect": "roc_auc >= baseline.roc_auc - 0.005", "confidence": 0.95}],
    )
    assert run.checks.filter(guard=False)["outcome"].item() == outcome


def test_groups_with_confidence():
    draw = np.random.default_rng(2)
    group = draw.integers(0, 3, 9000)
    data = {
        "y": draw.normal(size=9000) * np.where(group == 2, 2, 1),
        "p": np.zeros(9000),
        "g": group,
    }
    rules = [
        {"expect": f"max(mae) / min(mae) <= {most}", "across": "g", "confidence": 0.95}
        for most in (1.5, 2, 2.5)
    ]
    run = evaluate(data, task="regression", truth="y", prediction="p", rules=rules, guards=False)
    assert run.checks["outcome"].to_list() == ["violated", "inconclusive", "met"]


@pytest.mark.parametrize(
    ("values", "written"),
    [
        ([True, False], "True"),
        (["True", "False"], "true"),
        ([1.0, 2.0], "1.0"),
        (["1.0", "2.0"], "1"),
    ],
)
def test_a_slice_is_found_however_its_file_types_it(values, written):
    rules = [
        {"expect": "accuracy >= limit", "slice": {"g": written}, "limits": {written: 1}},
        f"slice(g={written.title()}).accuracy == 1",
    ]
    run = evaluate({"y": [1, 1], "p": [1, 0], "g": values}, rules=rules, **LABELS)
    assert run.checks["outcome"].to_list() == ["met", "met"]


@pytest.mark.parametrize("values", [["07", "8"], ["7.0", "7.00"]])
def test_a_slice_is_not_guessed(values):
    rule = {"expect": "accuracy > 0", "slice": {"g": "7"}}
    run = evaluate({"y": [1, 1], "p": [1, 1], "g": values}, rules=[rule], **LABELS)
    assert run.checks["outcome"].item() == "undefined"


def test_a_reason_that_ends_in_a_question_gets_no_full_stop():
    keys = {**LABELS, "task": "multiclass", "rules": ["recall(label='Cat') > 0"]}
    run = evaluate({"y": ["cat", "dog"], "p": ["cat", "dog"]}, **keys)
    assert run.checks["message"].item().endswith('Did you mean "cat"?')


def test_a_class_may_be_sliced_by_its_own_score():
    data = {"y": ["a", "b"], "p_a": [0.9, 0.6], "p_b": [0.1, 0.4]}
    keys = {"task": "multiclass", "truth": "y", "scores": "p_{class}", "classes": ["a", "b"]}
    run = evaluate(data, slices=[{"column": "p_a", "bins": [0.8]}], **keys)
    assert run.value("accuracy", "p_a=[0.8, inf)") == 1
