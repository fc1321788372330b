import pytest

MULTICLASS = {"task": "multiclass", "prediction": "p"}
CLUSTERING = {"task": "clustering", "prediction": "p"}


def table(truth, predictions):
    return "y,p\n" + "".join(f"{y},{p}\n" for y, p in zip(truth, predictions, strict=True))


@pytest.mark.parametrize("keys", [MULTICLASS, CLUSTERING])
@pytest.mark.parametrize("batch_rows", [1, 100])
@pytest.mark.parametrize("word", ["NA", "None", "nan", "<NA>", "NULL"])
def test_na_among_numbers_is_missing(validate, refusal, keys, batch_rows, word):
    data = table([word, 1, 2, 3, word], [1, 1, 2, word, word])
    assert f'(line 2: "{word}", line 6: "{word}")' in refusal(data, **keys)[0]
    validated = validate(data, max_invalid=0.6, batch_rows=batch_rows, **keys)
    assert (validated.labels("y"), validated.accepted.rows_set_aside) == (["1", "2"], 3)


@pytest.mark.parametrize("batch_rows", [1, 100])
@pytest.mark.parametrize(
    ("marker", "classes"),
    [
        *((marker, ["a", "b"]) for marker in ("NA", "None", "?", "-100")),
        *((marker, [0, 1, 2]) for marker in (-100, -1, -999, 255, 99)),
    ],
)
def test_a_marker_that_is_never_predicted_needs_settling(
    validate, refusal, marker, classes, batch_rows
):
    columns = {"y": [*classes, marker], "p": [*classes, classes[0]]}
    for data in (columns, table(*columns.values())):
        [problem] = refusal(data, max_invalid=0.5, batch_rows=batch_rows, **MULTICLASS)
        assert f'y has "{marker}", which often marks a row without a label' in problem
        settled = validate(data, classes=list(map(str, columns["y"])), **MULTICLASS)
        assert settled.labels("y")[-1] == str(marker)


@pytest.mark.parametrize(
    ("truth", "predictions"),
    [
        (["a", "b", "c"], ["a", "b", "b"]),
        (["none", "mild", "Na"], ["mild"] * 3),
        (["NA", "EU", "None"], ["None", "NA", "EU"]),
        ([-1, 0, 1], [0, 0, 1]),
        ([-2, -1, 2], [-2, 2, 2]),
        ([0, 98, 99], [0, 98, 98]),
        ([0, 255, 999, 640], [0, 640, 640, 640]),
        ([0, 1, -99], [0, -99, 1]),
        ([0, 100, -100], [0, -100, 100]),
    ],
)
def test_real_classes_are_kept_whether_or_not_they_are_predicted(validate, truth, predictions):
    validated = validate({"y": truth, "p": predictions}, batch_rows=1, **MULTICLASS)
    assert validated.labels("y") == truth


def test_a_marker_in_the_truth_of_clusters(validate, refusal):
    assert 'y has "NA"' in refusal(table(["a", "NA"], [1, 2]), **CLUSTERING)[0]
    data = {"y": [0, 1, 2, -1], "p": [0, 1, 2, 2]}
    assert 'y has "-1"' in refusal(data, **CLUSTERING)[0]
    assert validate(data, noise="-1", **CLUSTERING).good.height == 4
    assert validate(table([1, 2], [1, "NA"]), noise="NA", **CLUSTERING).good.height == 2


@pytest.mark.parametrize("marker", ["NA", "-100"])
def test_a_marker_is_never_taken_for_the_negative_label(validate, refusal, marker):
    keys = {"positive": "yes", "score": "p"}
    data = table(["yes", marker, marker, "no"], [0.5] * 4)
    assert refusal(data, **keys)[0].startswith('y must be "no" or "yes", but 2 of 4')
    data = table(["yes", marker], [0.5] * 2)
    assert "types: {y: text}" in refusal(data, **keys)[0]
    assert validate(data, types={"y": "text"}, **keys).labels("y") == [True, False]
    assert refusal(table([1, marker], [0.5] * 2), positive="1", score="p")


@pytest.mark.parametrize(("positive", "negative"), [("1", "-1"), ("fraud", "None"), ("+", "-")])
def test_usual_negative_labels(validate, positive, negative):
    data = table([positive, negative], [0.5] * 2)
    assert validate(data, positive=positive, score="p").labels("y") == [True, False]
