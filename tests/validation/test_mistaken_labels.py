"""Columns that would give a number, and a wrong one, if they were taken as they stand."""

import numpy as np
import polars as pl
import pytest

from harness import evaluate

TRUTH = [1] * 5 + [0] * 5
GUESS = [1, 1, 1, 1, 0, 1, 0, 0, 0, 0]
SURE = np.array([0.95, 0.9, 0.85, 0.7, 0.6, 0.55, 0.65, 0.7, 0.8, 0.9])
BOTH = {"score": "p", "prediction": "guess"}


@pytest.mark.parametrize("batch_rows", [1, 3, 100])
def test_a_confidence_is_not_taken_for_a_probability(refusal, batch_rows):
    [problem] = refusal({"y": TRUTH, "guess": GUESS, "p": SURE}, batch_rows=batch_rows, **BOTH)
    assert "no score in p is under 0.5" in problem
    assert "set score_type: confidence" in problem


@pytest.mark.parametrize(
    ("scores", "guess"),
    [
        (SURE, SURE >= 0.8),
        (SURE, [1, 1, 1, 1, 0, 0, 0, 0, 1, 1]),  # 0.7 is on both sides, by rounding
        (SURE, [1] * 10),
        ([*SURE[:9], 0.49], GUESS),
    ],
)
def test_high_probabilities_are_valid(validate, scores, guess):
    data = {"y": TRUTH, "guess": guess, "p": scores}
    assert validate(data, batch_rows=3, **BOTH).accepted.warnings == []


@pytest.mark.parametrize(
    ("scale", "keys", "said"),
    [
        (1, {"score": "p"}, "name that label's column under prediction"),
        (100, {**BOTH, "score_type": "rank"}, "divide it by 100"),
    ],
)
def test_what_may_be_a_confidence_is_warned_of(validate, scale, keys, said):
    [warning] = validate({"y": TRUTH, "guess": GUESS, "p": scale * SURE}, **keys).accepted.warnings
    assert said in warning


def test_a_probability_is_not_taken_for_a_confidence(refusal):
    data = {"y": TRUTH, "guess": GUESS, "p": np.where(GUESS, SURE, 1 - SURE)}
    [problem] = refusal(data, batch_rows=3, score_type="confidence", **BOTH)
    assert 'it is the probability of "1"' in problem


def test_binary_predictions_in_other_codes(refusal):
    [problem] = refusal("y,guess\n1,-1\n0,1\n", prediction="guess")
    assert 'guess has the labels "-1" and "1", but y has "0" and "1"' in problem


LABELS = {"task": "multiclass", "prediction": "guess"}


@pytest.mark.parametrize("keys", [{}, {"classes": ["1", "2", "3"], "max_invalid": 0.9}])
def test_labels_that_differ_by_one(refusal, keys):
    [problem, *_] = refusal("y,guess\n1,0\n2,1\n3,2\n2,2\n", batch_rows=1, **LABELS, **keys)
    assert "0 is only in guess, and 3 is in y but is never predicted" in problem
    assert "columns: {guess: guess + 1}" in problem


def test_labels_one_too_high_from_a_model_that_skips_a_class(refusal):
    [problem] = refusal({"y": [0, 1, 2, 3, 3], "guess": [2, 2, 3, 4, 4]}, **LABELS)
    assert "columns: {guess: guess - 1}" in problem


def test_a_shift_is_seen_where_the_last_label_comes_late(refusal):
    truth = np.append(np.arange(9_000) % 2 + 1, 3)
    [problem] = refusal({"y": truth, "guess": truth - 1}, batch_rows=10_000, **LABELS)
    assert "3 is in y but is never predicted" in problem


def test_a_model_may_have_a_class_that_the_truth_lacks(validate):
    data = {"y": [1, 1, 2, 2, 3], "guess": [0, 1, 2, 2, 1]}
    assert len(validate(data, **LABELS).accepted.warnings) == 1
    shifted = {"y": [1, 2, 3], "guess": [0, 1, 2]}
    assert validate(shifted, **LABELS, classes=list("0123")).accepted.warnings == []


@pytest.mark.parametrize(
    "truth",
    [[repr(each.encode()) for each in ("cat", "café", "it's")], [b"cat", "café".encode(), b"it's"]],
)
def test_bytes_are_the_label_that_they_spell(truth):
    run = evaluate({"y": truth, "guess": ["cat", "café", "it's"]}, truth="y", **LABELS)
    assert run.value("accuracy") == 1


def test_the_ignore_index_is_no_class_even_where_predictions_are_padded(refusal):
    [problem] = refusal({"y": [0, 1, 2, -100], "guess": [0, 1, 1, -100]}, **LABELS)
    assert "y NOT IN (-100)" in problem
    assert "never predicted" not in problem


HOT = np.eye(3, dtype=int)[[0, 1, 2, 2]]


@pytest.mark.parametrize(
    ("data", "truth"),
    [
        ({"y": HOT}, "y"),
        ({"y": HOT.astype(bool)}, "y"),
        ({"y": [str(row) for row in HOT.astype(float)]}, "y"),
        ({"y_c": HOT[:, 2], "y_a": HOT[:, 0], "y_b": HOT[:, 1]}, "y_{class}"),
    ],
)
def test_one_hot_truth(data, truth):
    run = evaluate({**data, "guess": list("abcb")}, truth=truth, classes=list("abc"), **LABELS)
    assert run.value("accuracy") == 3 / 4


def test_one_hot_truth_beside_scores_needs_no_classes():
    scores = 0.1 + 0.7 * HOT[[0, 1, 2, 1]]
    run = evaluate({"y": HOT, "p": scores}, task="multiclass", truth="y", scores="p")
    assert run.value("log_loss") == pytest.approx(-(3 * np.log(0.8) + np.log(0.1)) / 4)


@pytest.mark.parametrize("row", [[0, 0, 0], [1, 1, 0], [0.5, 0.5, 0], [1, 0, 2], [1, None, 0]])
@pytest.mark.parametrize("form", ["list", "text", "columns"])
def test_a_row_that_is_not_one_hot_is_bad(validate, row, form):
    lists = pl.Series([*HOT.tolist(), row], dtype=pl.List(pl.Float64), strict=False)
    data = {"y": lists if form == "list" else [str(each) for each in lists.to_list()]}
    if form == "columns":
        data = {f"y{at}": lists.list.get(at) for at in range(3)}
    truth = "y{class}" if form == "columns" else "y"
    found = validate({**data, "guess": [0, 1, 2, 1, 0]}, truth=truth, max_invalid=0.5, **LABELS)
    assert found.accepted.set_aside["row"].to_list() == [5]
    assert found.labels(truth) == list("0122")


def test_a_range_is_a_class_and_no_one_hot_list(validate):
    ranges = ["[0, 1]", "[0, 1]", "(1, 2]"]
    assert validate({"y": ranges, "guess": ranges}, **LABELS).labels("y") == ranges


@pytest.mark.parametrize("form", ["[{}]", "[[{}]]", "tensor({})", "array([{}], dtype=float32)"])
def test_a_wrapped_number_is_that_number(form):
    data = {"y": [10.0, 2.0], "guess": [form.format(11.5), form.format(1.125)]}
    run = evaluate(data, task="regression", truth="y", prediction="guess")
    assert run.value("mae") == (1.5 + 0.875) / 2


def test_lists_named_as_one_score(refusal):
    [problem] = refusal("y,p\n1,[0.1 0.9]\n0,[0.8 0.2]\n", score="p")
    assert 'Name it under "scores"' in problem


@pytest.mark.parametrize("batch_rows", [7, 100])
def test_a_confidence_in_labels_of_another_threshold(refusal, batch_rows):
    p = np.linspace(0.01, 0.99, 40)
    data = {"y": [0, 1] * 20, "guess": 1 * (p > 0.3)}
    [problem] = refusal(data | {"p": np.where(p > 0.3, p, 1 - p)}, batch_rows=batch_rows, **BOTH)
    assert "set score_type: confidence" in problem
    [problem] = refusal(data | {"p": p}, batch_rows=batch_rows, score_type="confidence", **BOTH)
    assert 'it is the probability of "1"' in problem
