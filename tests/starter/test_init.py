import io
import json
import os
import random
from datetime import date, timedelta
from pathlib import Path

import polars as pl
import pytest
import yaml
from jsonschema import Draft7Validator
from sklearn.metrics import roc_auc_score

import metricgate
from metricgate.cli import main
from metricgate.config import json_schema, load_job

CHANCE = random.Random(0)
P = [round(CHANCE.random(), 3) for _ in range(200)]
Y = [int(CHANCE.random() < p) for p in P]
WORDS = ["fraud" if y else "ok" for y in Y]


def init(columns, *options):
    """The evaluation that init writes for these columns, once it is seen to fit the data."""
    pl.DataFrame(columns).write_csv("data.csv")
    assert main(["init", "data.csv", *options]) == 0
    assert main(["validate", "data.yaml"]) == 0
    return load_job("data.yaml").evaluations[0]


def test_without_a_file_it_writes_an_example_that_passes(capsys, monkeypatch):
    monkeypatch.setattr("metricgate.starter.saving.json_schema", json_schema)
    assert main(["init"]) == 0
    assert "metricgate run example.yaml" in capsys.readouterr().out
    assert main(["run", "example.yaml", "--strict"]) == 0
    text = Path("example.yaml").read_text()
    schema = Path(text.splitlines()[0].removeprefix("# yaml-language-server: $schema="))
    Draft7Validator(json.loads(schema.read_text())).validate(yaml.safe_load(text))


@pytest.mark.parametrize("taken", ["example.yaml", "example_synthetic.csv"])
def test_nothing_is_overwritten(taken):
    Path(taken).write_text("mine")
    assert main(["init"]) == 2
    assert {file.name: file.read_text() for file in Path().iterdir()} == {taken: "mine"}


def test_guesses_are_marked_and_what_was_given_is_not():
    days = [date(2025, 1, 1) + timedelta(n % 60) for n in range(200)]
    columns = {"id": range(200), "left": Y, "pChurn": P, "region": ["EU", "US"] * 100, "at": days}
    read = init(columns, "--truth", "LEFT", "--higher-is", "positive")
    assert (read.task.name, read.truth, read.models[0].score) == ("binary", "left", "pChurn")
    assert [(key.column, key.every) for [key] in read.slicings] == [("region", None), ("at", "1w")]
    lines = Path("data.yaml").read_text().splitlines()
    assert "    truth: left" in lines
    assert "    score: pChurn  # guess: by its name" in lines


def test_the_positive_label_is_never_guessed(capsys, monkeypatch):
    pl.DataFrame({"label": WORDS, "score": P}).write_csv("data.csv")
    assert main(["init", "data.csv"]) == 2
    assert "Give --positive with one of: fraud, ok." in capsys.readouterr().err
    assert main(["init", "data.csv", "--positive", "frad"]) == 2
    assert not Path("data.yaml").exists()
    typed = io.StringIO("frad\nfraud\npositive\n")
    typed.isatty = lambda: True
    monkeypatch.setattr("sys.stdin", typed)
    assert main(["init", "data.csv", "--out", "asked/data.yaml"]) == 0
    assert "none of the choices" in capsys.readouterr().err
    assert load_job("asked/data.yaml").evaluations[0].settings["positive"] == "fraud"
    assert main(["validate", "asked/data.yaml"]) == 0


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ({"p_ok": [1 - p for p in P], "p_fraud": P}, ("p_fraud", "probability", "positive")),
        ({"p_ok": [1 - p for p in P]}, ("p_ok", "probability", "negative")),
        ({"p_fraud": [1 - p for p in P]}, ("p_fraud", "probability", "positive")),
        ({"fraud_logit": [8 * p - 4 for p in P]}, ("fraud_logit", "logit", "positive")),
    ],
)
def test_the_score_and_its_direction(scores, expected):
    [model] = init({"truth": WORDS, **scores}, "--positive", "fraud").models
    assert (model.score, model.score_type, model.higher_is) == expected


def test_a_flag_is_not_taken_for_the_prediction():
    [model] = init({"y": Y, "is_mobile": Y[::-1], "p": P}).models
    assert (model.score, model.prediction) == ("p", None)


@pytest.mark.parametrize(
    ("columns", "task", "prediction"),
    [
        ({"y_true": Y, "y_pred": Y[::-1]}, "binary", "y_pred"),
        ({"actual": [*"abcabc"], "answer": [*"abcabb"]}, "multiclass", "answer"),
        ({"target": [1, 2, 3, 3], "forecast": [1.2, 2.1, 2.7, 3.3]}, "regression", "forecast"),
        ({"y": P, "model": P[::-1]}, "regression", "model"),
        ({"label": [*"aabb"], "cluster": [0, 0, 1, 2]}, "clustering", "cluster"),
    ],
)
def test_tasks(columns, task, prediction):
    read = init(columns)
    assert (read.task.name, read.models[0].prediction) == (task, prediction)


def test_one_label_does_not_tell_the_task(capsys):
    pl.DataFrame({"y": [0, 0], "pred": [0, 1]}).write_csv("data.csv")
    assert main(["init", "data.csv"]) == 2
    assert "Give --task" in capsys.readouterr().err
    assert main(["init", "data.csv", "--task", "multiclass"]) == 0


def test_class_scores_are_bound_by_name():
    scores = {"p_2": [0.1, 0.2, 0.7], "p_0": [0.8, 0.2, 0.2], "p_1": [0.1, 0.6, 0.1]}
    [model] = init({"label": [0, 1, 2], **scores}).models
    assert model.scores == {"0": "p_0", "1": "p_1", "2": "p_2"}


def test_odd_names_and_labels_stay_text():
    columns = {"a: #b": ["${x}" if y else "~" for y in Y], "[score] 'x'": P}
    read = init(columns, "--truth", "a: #b", "--positive", "${x}", "--higher-is", "positive")
    assert (read.truth, read.settings["positive"], read.models[0].score) == (
        "a: #b",
        "${x}",
        "[score] 'x'",
    )


def test_many_gaps_are_not_set_aside_unasked():
    pl.DataFrame({"y": Y, "p": P[:100] + [None] * 100}).write_csv("data.csv")
    assert main(["init", "data.csv"]) == 0
    assert "100 of 200 rows lack a prediction" in Path("data.yaml").read_text()
    assert "max_invalid" not in Path("data.yaml").read_text()
    assert main(["validate", "data.yaml"]) == 3


def test_gaps_in_a_rare_class_are_not_set_aside():
    pl.DataFrame({"y": [1] * 5 + [0] * 195, "p": [None, *P[1:]]}).write_csv("data.csv")
    assert main(["init", "data.csv"]) == 0
    assert load_job("data.yaml").datasets["predictions"].max_invalid == 0


@pytest.mark.parametrize("gap", [None, "NA", "NaN"])
def test_rows_without_a_truth_are_left_out_as_it_says(gap, capsys):
    init({"y": [gap] * 50 + list(map(str, Y[50:])), "p": P})
    assert "50 of 200 rows have an empty truth" in capsys.readouterr().out
    found = (
        metricgate.run("data.yaml", store=False).metrics.filter(metric="roc_auc")["value"].item()
    )
    assert found == pytest.approx(roc_auc_score(Y[50:], P[50:]))


def test_what_is_made_from_the_truth_or_the_score_is_no_slice():
    made = {
        "diagnosis": WORDS,
        "kind": [f"{word}{n % 2}" for n, word in enumerate(WORDS)],
        "grade": ["abc"[int(3 * p)] for p in P],
        "hit": [(p > 0.5) == y for p, y in zip(P, Y, strict=True)],
    }
    read = init({"y_true": Y, "y_prob": P, "site": [*"aabb"] * 50, **made}, "--prediction", "none")
    assert [key.column for [key] in read.slicings] == ["site"]


def test_a_file_without_a_header_is_asked_for_its_names(capsys):
    pl.DataFrame({"y": Y, "p": P}).write_csv("data.csv", include_header=False)
    assert main(["init", "data.csv", "--truth", "1"]) == 2
    assert "Give --columns as" in capsys.readouterr().err
    assert main(["init", "data.csv", "--truth", "1", "--columns", "left,p"]) == 0
    found = (
        metricgate.run("data.yaml", store=False).metrics.filter(metric="roc_auc")["value"].item()
    )
    assert found == pytest.approx(roc_auc_score(Y, P))


def test_odd_names_and_labels_stay_text_in_sql_and_comments(capsys):
    said = 'pred "x"\x1b[2J ${y} #'
    columns = {
        "truth": ["o'k" if y else "${n}" for y in Y],
        said: ["it's" if y else "--" for y in Y],
    }
    init(columns, "--positive", "o'k", "--predicted-positive", "it's")
    assert "\x1b" not in Path("data.yaml").read_text() + capsys.readouterr().out
    assert (
        metricgate.run("data.yaml", store=False).metrics.filter(metric="accuracy")["value"].item()
        == 1
    )


def test_a_german_export_with_gaps():
    rows = [f"{y};{str(p).replace('.', ',')};Köln" for y, p in zip(Y, P, strict=True)]
    Path("data.csv").write_text("\n".join(["Label;Score;Ort", *rows, "1;;Köln"]), "utf-16")
    assert main(["init", "data.csv"]) == 0
    [dataset] = load_job("data.yaml").datasets.values()
    assert (dataset.read.separator, dataset.max_invalid) == (";", 0.01)
    assert main(["validate", "data.yaml"]) == 0


@pytest.mark.parametrize(
    ("file", "options", "task", "column"),
    [
        (
            "asah",
            ["--truth=outcome", "--positive=Poor", "--score=s100b", "--higher-is=positive"],
            "binary",
            "s100b",
        ),
        ("compas_two_year", ["--truth", "two_year_recid"], "binary", "decile_score"),
        ("hpc_cv", [], "multiclass", "pred"),
        ("manning_ir", [], "clustering", "cluster"),
        ("nist_longley", [], "regression", "fitted"),
        ("nist_norris", [], "regression", "fitted"),
        ("solubility_test", ["--truth", "solubility"], "regression", "prediction"),
        ("two_class_example", ["--positive", "Class1"], "binary", "Class1"),
        ("two_class_example", ["--positive", "Class2"], "binary", "Class2"),
    ],
)
def test_other_peoples_files(file, options, task, column):
    if not (folder := os.environ.get("METRICGATE_REFERENCE_DATA")):
        pytest.skip("METRICGATE_REFERENCE_DATA is not set")
    assert main(["init", f"{folder}/{file}.csv", *options]) == 0
    [read] = load_job(f"{file}.yaml").evaluations
    assert (read.task.name, read.models[0].score or read.models[0].prediction) == (task, column)
    assert main(["validate", f"{file}.yaml"]) == 0
