import polars as pl
import pytest

FRAUD = "y,p\nfraud,.9\nfraud,.8\nok,.3\nok,.1\n"


def test_without_positive_the_error_lists_the_labels(refusal):
    assert refusal(FRAUD, score="p") == [
        'y has the labels "fraud" and "ok". Say which one is positive, with "positive" in'
        " evaluation e."
    ]


def test_positive_names_the_class_and_the_other_is_learnt(validate):
    result = validate(FRAUD, score="p", positive="fraud")
    assert result.labels("y") == [True, True, False, False]
    assert result.evaluation.classes == ("ok", "fraud")
    assert result.accepted.warnings == []


@pytest.mark.parametrize("labels", [[1, 1, 1, 2], [-1, 1, 1, 1]])
def test_other_numbers_need_positive_even_where_rows_may_be_set_aside(refusal, labels):
    [problem] = refusal({"y": labels, "p": [0.5] * 4}, score="p", max_invalid=0.5)
    assert "Say which one is positive" in problem


@pytest.mark.parametrize(
    "prediction",
    [
        [1.0, 0.0, 1.0, -0.0],
        pl.Series([1, 0, 1, 0], dtype=pl.UInt8),
        pl.Series([1, 0, 1, 0], dtype=pl.Float32),
        [True, False, True, False],
        ["1.0", "0.0", "1", " 0.00"],
        ["TRUE", "false", "True", "0"],
        ["1.000000000000000000e+00", "0.000000000000000000e+00", "1,0", "-0.0"],
    ],
)
@pytest.mark.parametrize("positive", [{}, {"positive": "1.0"}, {"positive": "true"}])
def test_one_label_however_it_is_typed(validate, prediction, positive):
    result = validate({"y": [1, 0, 1, 0], "q": prediction}, prediction="q", **positive)
    assert result.labels("y") == result.labels("q") == [True, False, True, False]


@pytest.mark.parametrize(
    ("labels", "classes"), [([0, 1], ("0", "1")), ([False, True], ("false", "true"))]
)
def test_flags_need_no_positive(validate, labels, classes):
    evaluation = validate({"y": labels, "p": [0.1, 0.9]}, score="p").evaluation
    assert (evaluation.classes, evaluation.settings["positive"]) == (classes, classes[1])


def test_zero_can_be_the_positive_label(validate):
    result = validate({"y": [0, 1, 1], "p": [0.5] * 3}, score="p", positive="0")
    assert result.labels("y") == [True, False, False]


def test_case_and_spaces_make_no_new_class(validate):
    data = {"y": ["Yes", " yes", "NO", "no"], "p": [0.5] * 4}
    assert validate(data, score="p", positive="yes").labels("y") == [True, True, False, False]


@pytest.mark.parametrize("batch_rows", [1, 2, 100])
def test_a_third_value_names_its_row(refusal, batch_rows):
    data = "y,p\nmaybe,.5\nYes,.5\n yes,.5\nno,.5\nNO,.5\n"
    assert refusal(data, score="p", positive="yes", batch_rows=batch_rows) == [
        'y must be "no" or "yes", but 1 of 5 rows is not (line 2: "maybe").'
    ]


def test_leading_zeros_make_another_label(refusal):
    [problem] = refusal("y,p\n7,.5\n07,.5\n07,.5\n007,.5\n", score="p", positive="7")
    assert problem == 'y must be "07" or "7", but 1 of 4 rows is not (line 5: "007").'


@pytest.mark.parametrize("max_invalid", [0, 0.5])
def test_a_misspelt_positive_is_refused(refusal, max_invalid):
    data = {"y": ["ok"] * 9 + ["fraud"], "p": [0.5] * 10}
    assert refusal(data, score="p", positive="frad", max_invalid=max_invalid) == [
        '"positive" is "frad" in evaluation e, but y has only "fraud" and "ok".'
        ' Did you mean "fraud"?'
    ]


def test_a_positive_that_never_occurs_beside_one_label_warns(validate):
    result = validate("y,p\nok,.1\nok,.2\n", score="p", positive="fraud")
    assert result.labels("y") == [False, False]
    [warning] = result.accepted.warnings
    assert 'y has only "ok". Every row counts as negative.' in warning


@pytest.mark.parametrize("label", [0, 1])
def test_one_class_of_flags_is_ordinary(validate, label):
    result = validate({"y": [label] * 4, "p": [0.9] * 4}, score="p")
    assert result.labels("y") == [bool(label)] * 4
    assert result.accepted.warnings == []


def test_the_negative_label_may_first_appear_far_down(validate):
    data = {"y": ["yes"] * 50_000 + ["no"], "p": [0.5] * 50_001}
    result = validate(data, score="p", positive="yes", batch_rows=30_000)
    assert result.evaluation.classes == ("no", "yes")


def test_a_stray_label_among_sorted_rows_never_replaces_the_negative_class(refusal):
    labels = ["oops"] + ["yes"] * 50_000 + ["no"] * 5
    data = {"y": labels, "p": [0.5] * len(labels)}
    problems = refusal(data, score="p", positive="yes", max_invalid=0.01, batch_rows=30_000)
    assert 'y has the labels "no", "oops" and "yes"' in problems[0]


def test_predictions_in_other_words_are_not_set_aside(refusal):
    data = {"y": ["fraud"] + ["ok"] * 9, "q": ["FRAUDULENT"] + ["ok"] * 9}
    problems = refusal(data, prediction="q", positive="fraud", max_invalid=0.5)
    assert 'too few rows are "fraud"' in problems[0]


def test_scores_given_as_predictions_get_a_hint(refusal):
    [problem] = refusal({"y": [0, 1], "q": [0.2, 0.7]}, prediction="q")
    assert problem.endswith('If it holds scores, name it under "score".')


@pytest.mark.parametrize("labels", [[0, 1, None], [0.0, 1.0, float("nan")], ["0", "1", " "]])
def test_a_missing_label_is_refused(refusal, labels):
    [problem] = refusal({"y": labels, "p": [0.5] * 3}, score="p")
    assert "1 of 3 rows is not (row 3" in problem
