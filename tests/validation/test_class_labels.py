import polars as pl
import pytest

LABELS = {"task": "multiclass", "prediction": "q"}
SCORES = {"task": "multiclass", "scores": "p_{class}"}
CLUSTERS = {"task": "clustering", "prediction": "q"}


@pytest.mark.parametrize(
    "labels",
    [["404", "ok", "500"], ["007", "07", "7"], ["None", "NA", "nan"], ["1.1", "1.10", "1"]],
)
@pytest.mark.parametrize("keys", [LABELS, CLUSTERS])
def test_labels_that_look_like_something_else_stay_as_written(validate, labels, keys):
    result = validate("y,q\n" + "".join(f"{label},{label}\n" for label in labels), **keys)
    assert result.labels("y") == result.labels("q") == labels


@pytest.mark.parametrize(
    "prediction", [[1.0, 2.0, 3.0], ["1.0", " 2", "3.00"], pl.Series([1, 2, 3], dtype=pl.UInt8)]
)
@pytest.mark.parametrize("classes", [{}, {"classes": ["1", "2", "3"]}])
def test_truth_and_predictions_get_one_type(validate, prediction, classes):
    result = validate({"y": [1, 2, 3], "q": prediction}, **LABELS, **classes)
    assert result.labels("y") == result.labels("q")
    assert result.good.dtypes[-1] == result.good.dtypes[-2]


@pytest.mark.parametrize("batch_rows", [1, 100])
def test_labels_that_differ_in_case_are_an_error_that_names_both(refusal, batch_rows):
    [problem] = refusal("y,q\na,b\nA,b\nb,b\n", batch_rows=batch_rows, **LABELS)
    assert problem.startswith('the labels "A" and "a" in y differ only in case.')


def test_case_may_not_differ_between_columns_either(refusal):
    [problem] = refusal("y,q\ncat,Cat\ndog,dog\n", **LABELS)
    assert problem.startswith('the labels "Cat" and "cat" in y and q')


@pytest.mark.parametrize(
    ("classes", "expected"), [(["a", "b"], ["a", "a", "b"]), (["a", "A", "b"], ["a", "A", "b"])]
)
def test_classes_settle_case(validate, classes, expected):
    assert validate("y,q\na,a\nA,A\nb,b\n", classes=classes, **LABELS).labels("y") == expected


def test_a_label_between_two_declared_spellings_is_refused(refusal):
    assert refusal("y,q\nab,ab\nAb,ab\n", classes=["ab", "AB"], **LABELS) == [
        'y must be "ab" or "AB", but 1 of 2 rows is not (line 3: "Ab").'
    ]


@pytest.mark.parametrize("prediction", [[0, 1], [0.3, 0.8]])
def test_codes_or_scores_against_names_are_refused(refusal, prediction):
    [problem] = refusal({"y": ["cat", "dog"], "q": prediction}, **LABELS)
    assert problem.startswith("q and y have no label in common")


def test_estimates_against_whole_numbers_are_refused(refusal):
    [problem] = refusal({"y": [1, 2, 3], "q": [1.0, 2.2, 2.9]}, **LABELS)
    assert problem.startswith("q has fractions where y has whole numbers")


def test_a_model_may_be_wrong_on_every_row(validate):
    [warning] = validate("y,q\ncat,dog\n", **LABELS).accepted.warnings
    assert "no label in common" in warning


def test_scores_are_bound_by_name(validate):
    data = "y,p_high,p_low,p_mid\nlow,.1,.8,.1\n"
    evaluation = validate(data, classes=["low", "mid", "high"], **SCORES).evaluation
    assert list(evaluation.models[0].scores.items()) == [
        ("low", "p_low"),
        ("mid", "p_mid"),
        ("high", "p_high"),
    ]


def test_numbered_classes_are_in_numeric_order(validate):
    result = validate("y,p_1,p_10,p_2\n10.0,.1,.8,.1\n", **SCORES)
    assert result.evaluation.classes == ("1", "2", "10")
    assert result.labels("y") == ["10"]


def test_a_pattern_leaves_out_the_columns_of_a_longer_pattern(validate):
    models = {"old": {"scores": "p_{class}"}, "new": {"scores": "p_new_{class}"}}
    result = validate(
        "y,p_a,p_b,p_new_b,p_new_a\na,.5,.5,.4,.6\n", task="multiclass", models=models
    )
    assert [model.scores for model in result.evaluation.models] == [
        {"a": "p_a", "b": "p_b"},
        {"a": "p_new_a", "b": "p_new_b"},
    ]


def test_models_must_score_the_same_classes(refusal):
    models = {"old": {"scores": "p_{class}"}, "new": {"scores": "q_{class}"}}
    problems = refusal("y,p_a,p_b,q_a,q_c\na,.5,.5,.5,.5\n", task="multiclass", models=models)
    assert problems[0] == 'the scores of new have no column for "b".'


def test_a_label_without_a_score_column_is_refused(refusal):
    assert refusal("y,p_a,p_b\na,.5,.5\nc,.5,.5\n", **SCORES) == [
        'y must be "a" or "b", but 1 of 2 rows is not (line 3: "c").'
    ]


def scored(rows, dtype=pl.Float64):
    names = [f"p_{number}" for number in range(len(rows[0]))]
    return pl.DataFrame(rows, dict.fromkeys(names, dtype), orient="row").with_columns(y=0)


@pytest.mark.parametrize(
    "row", [[0.33] * 3, [0.17] * 6, [0.14] * 7, [0.0033] * 300, [0.3341, 0.3341, 0.3341]]
)
@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64])
def test_rounded_probabilities_are_accepted_and_not_rescaled(validate, row, dtype):
    assert validate(scored([row], dtype), **SCORES).good["p_0"][0] == pytest.approx(row[0])


@pytest.mark.parametrize(
    ("row", "total"),
    [
        ([0.25, 0.25], "0.5"),
        ([0.3, 0.3, 0.3], "0.9"),
        ([0.6, 0.6], "1.2"),
        ([0.0, 0.0], "0"),
        ([0.098765] * 10, "0.98765"),  # ten values rounded to 0.01 could be off by more
        ([0.01] * 50 + [0.0] * 150, "0.5"),
    ],
)
def test_probabilities_must_sum_to_one(refusal, row, total):
    [problem] = refusal(scored([row]), **SCORES)
    assert f"must be 1, but 1 of 1 rows is not (row 1: {total})." in problem


def test_a_bad_probability_is_one_fault_and_not_also_a_bad_sum(refusal):
    [problem] = refusal(scored([[0.5, 0.5], [None, 0.5]]), **SCORES)
    assert problem.startswith("p_0 must be filled in")


def test_cluster_ids_keep_their_case_but_not_their_float_form(validate):
    result = validate("y,q\na,1\nA,1.0\nb,-1.0\n", noise="-1.0", **CLUSTERS)
    assert result.labels("y") == ["a", "A", "b"]
    assert result.labels("q") == ["1", "1", result.evaluation.settings["noise"]] == ["1", "1", "-1"]


def test_float_cluster_ids_must_be_whole(validate, refusal):
    assert validate({"y": [1, 2], "q": [0.0, 3.0]}, **CLUSTERS).labels("q") == [0, 3]
    assert refusal({"y": [1, 2, 3], "q": [0.0, 0.5, 1e30]}, **CLUSTERS) == [
        "q must be a name or a whole number, but 2 of 3 rows are not (row 2: 0.5, row 3: 1e+30)."
    ]


def test_a_noise_label_that_never_occurs_warns(validate):
    [warning] = validate("y,q\na,x\nb,Noise\n", noise="noise", **CLUSTERS).accepted.warnings
    assert '"noise" is "noise" in evaluation e, but no row of q has that label.' in warning
