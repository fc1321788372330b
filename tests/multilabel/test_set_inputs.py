"""Sets of labels in each form that people save them in, and what is refused."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
import yaml

import metricgate
from harness import evaluate
from metricgate import ConfigError, DataError
from metricgate.cli import main

TRUTH = [["café", "it's"], [], ["big cat"], ["café"], ["big cat", "café"]]
SAID = [["café"], ["it's"], ["big cat"], [], ["café", "big cat"]]
# 4 hits, 2 misses and 1 false alarm.
F1, HAMMING = 2 * 4 / (2 * 4 + 2 + 1), 3 / 15
KEYS = {"task": "multilabel", "truth": "y", "prediction": "p", "metrics": ["f1(average='micro')"]}
FLAGS = KEYS | {"truth": "y_{class}", "prediction": "y_hat_{class}"}


def assert_right(run):
    values = dict(run.metrics.select("metric", "value").rows())
    assert (values["f1(average='micro')"], values["hamming_loss"]) == pytest.approx((F1, HAMMING))


@pytest.mark.parametrize(
    ("written", "separator"),
    [
        (list, None),
        (lambda labels: labels * 2, None),
        (repr, None),
        (json.dumps, None),
        (lambda labels: repr(tuple(labels)), None),
        (lambda labels: repr(set(labels)), None),
        (lambda labels: repr(frozenset(labels)), None),
        (lambda labels: repr(list(np.array(labels))), None),
        (lambda labels: "[" + " ".join(map(repr, labels)) + "]", None),
        (lambda labels: "{" + ",".join(labels) + "}", None),
        ("|".join, "|"),
        (lambda labels: " ; ".join(labels) or None, ";"),
        (lambda labels: "".join(f"{label}," for label in labels), ","),
    ],
)
@pytest.mark.parametrize("classes", [[], ["café", "it's", "big cat"]])
def test_each_way_to_write_a_set_gives_the_same(written, separator, classes):
    data = {"y": list(map(written, TRUTH)), "p": list(map(written, SAID))}
    declared = {"classes": classes} if classes else {}
    assert_right(evaluate(data, **KEYS, **declared, separator=separator, engine={"batch_rows": 2}))


@pytest.mark.parametrize("flag", [int, bool, float, str, {True: "Yes", False: "no"}.get])
def test_each_way_to_write_a_flag_gives_the_same(flag):
    data = {
        prefix + label: [flag(label in labels) for labels in sets]
        for prefix, sets in {"y_": TRUTH, "y_hat_": SAID}.items()
        for label in ("café", "it's", "big cat")
    }
    assert_right(evaluate(data, **FLAGS))
    mixed = FLAGS | {"prediction": "p"}
    assert_right(evaluate(data | {"p": SAID}, **mixed, classes=["café", "it's", "big cat"]))
    with pytest.raises(DataError, match="second set of columns"):
        evaluate(data | {"p": SAID}, **mixed)


def test_numbers_are_labels_however_they_are_typed():
    data = {"y": [[3, 10], [], [7]], "p": ["[ 3 10]", "[7.0]", "[7, 10]"]}
    run = evaluate(data, **KEYS)
    assert run.value("f1(average='micro')") == pytest.approx(6 / 8)
    assert run.runs["evaluations"].item()[0]["classes"] == ["3", "7", "10"]


def test_numbers_are_read_as_numpy_prints_them():
    true = [[3, 10], [], [7]]
    data = {
        "y": [str(np.array(each, float)) for each in true],
        "p": [str(list(np.array(each))) for each in true],
    }
    assert evaluate(data, **KEYS).value("hamming_loss") == 0


def test_escapes_are_read_as_python_and_json_mean_them():
    odd = ["no\xa0break", "two\nlines", "back\\slash", 'it\'s "é" 😀']
    run = evaluate({"y": [repr(odd)], "p": [json.dumps(odd)]}, **KEYS, classes=odd)
    assert run.value("f1(average='micro')") == 1


def run_on(datasets, frames=None):
    config = {"name": "n", "datasets": datasets, "evaluations": {"e": KEYS | {"dataset": "d"}}}
    return metricgate.run(config, frames, store=None)


@pytest.mark.parametrize("holder", [np.array, frozenset, tuple])
def test_a_pandas_cell_may_hold_any_collection(holder):
    frame = pd.DataFrame({"y": map(holder, TRUTH), "p": map(holder, SAID)})
    assert_right(run_on({}, {"d": frame}))


def test_files_may_differ_in_the_type_of_their_lists(tmp_path):
    types = [pl.List(pl.Categorical), None, pl.Array(pl.String, 1), None, pl.List(pl.Binary)]
    for n, (true, said, dtype) in enumerate(zip(TRUTH, SAID, types, strict=True)):
        frame = pl.DataFrame({"y": [true], "p": [said]})  # an empty list has no type of item
        frame.cast(dtype or dict(frame.schema)).write_parquet(tmp_path / f"{n}.parquet")
    assert_right(run_on({"d": {"path": str(tmp_path / "*.parquet")}}))


def test_a_join_fills_in_an_empty_list():
    frames = {
        "d": pl.DataFrame({"p": SAID}).with_row_index(),
        "tags": pl.DataFrame({"y": TRUTH}).with_row_index().filter(pl.col("y").list.len() > 0),
    }
    join = {"dataset": "tags", "key": "index", "fill": {"y": "[]"}}
    assert_right(run_on({"d": {"join": [join]}}, frames))


def test_made_up_labels_do_not_lower_the_hamming_loss():
    # As classes, the 99 take the loss to about 1 in 50.
    data = {"y": [["a"], ["b"]] * 50, "p": [[f"new {n}"] for n in range(99)] + [["b"]]}
    diluted = ["hamming_loss", "specificity", "fpr(average='micro')", "tn"]
    others = ["f1", "youden_j", "specificity(average='weighted')", "specificity(label='a')"]
    run = evaluate(data, **KEYS | {"metrics": diluted + others})
    for metric in diluted:
        assert run.value(metric) is None
        assert "99 of the 101 occur only in predictions" in run.row(metric)["reason"]
    assert None not in map(run.value, others)
    classes = ["a", "b", *(f"new {n}" for n in range(99))]
    assert evaluate(data, **KEYS, classes=classes).value("hamming_loss") == 2 * 99 / (100 * 101)


def test_scores_go_with_a_list_of_true_labels():
    data = {"y": [["a"], ["a", "b"], []], "s_a": [0.9, 0.2, 0.3], "s_b": [0.1, 0.8, 0.6]}
    run = evaluate(data, task="multilabel", truth="y", scores="s_{class}")
    assert (run.value("roc_auc"), run.value("hamming_loss")) == pytest.approx((0.75, 2 / 6))


@pytest.mark.parametrize("file", ["sets.parquet", "sets.jsonl", "sets.csv", "sets.arrow"])
def test_lists_in_a_file_are_run_kept_proved_and_reported(file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pl.DataFrame({"y": [*TRUTH, ["unheard of"]], "p": [*SAID, []]})
    if file.endswith("csv"):
        pd.DataFrame(frame.to_dict(as_series=False)).to_csv(file, index=False)
    else:
        kind = {"parquet": "parquet", "jsonl": "ndjson", "arrow": "ipc"}[file.partition(".")[2]]
        getattr(frame, f"write_{kind}")(file)
    evaluation = KEYS | {"classes": ["café", "it's", "big cat"]}
    config = {
        "datasets": {"d": {"path": file, "max_invalid": 0.2}},
        "evaluations": {"e": evaluation},
    }
    (tmp_path / "c.yaml").write_text(yaml.safe_dump(config))
    assert_right(metricgate.run("c.yaml", keep_inputs=True))
    (tmp_path / file).unlink()
    for command in (["verify", "c.yaml"], ["report", "c.yaml", "--out", "r.html"]):
        assert main(command) == 0
    assert 'By class <span class="order">lowest F1 first' in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize(
    ("y", "p", "keys", "message"),
    [
        (["a|b", "a"], ["a", "b"], {}, 'set "separator"'),
        (["a,b", "a"], ["a", "b"], {"separator": "|"}, 'Should "separator" be ","'),
        (["['a', 'b']"], ["['a']"], {"separator": ","}, "part of a written list"),
        (["a", "NA"], ["a", "a"], {"separator": ","}, "may stand for no label"),
        ([[3, -100], [4, 3]], [[3], [4]], {}, '"-100" may stand for no label'),
        (["a|b", "a"], ["['a']", "['b']"], {}, 'set "separator"'),
        (["[]", "[]"], ["['a']", "['b']"], {}, "against none"),
        ([[{"name": "a"}]], [["a"]], {}, "must hold labels or lists of labels"),
        (["['a']", "['b']"], ["['a']", None], {}, "p must be filled in"),
        (["Cat", "dog"], ["cat", "dog"], {"separator": ","}, "differ only in case"),
        (["cat", "dog"], ["2", "3"], {"separator": ","}, "no label in common"),
        (["", ""], ["", ""], {"separator": ","}, "no row has a label"),
        ([[0, 1], [1, 0]], [[1, 0], [0, 1]], {}, "flag for each"),
        ([[0, 1, 0]], [[1, 0, 0]], {"classes": [0, 1, 2]}, "list of different classes"),
        ([["a"], ["b"]], [["a"], None], {}, "p must be filled in"),
        ([["a"], ["c"]], [["a"], ["b"]], {"classes": ["a", "b"]}, '"c"'),
        (["['a']", "['a', 'b"], ["['a']", "['b']"], {}, "y must be a list"),
    ],
)
def test_sets_in_doubt_are_refused(y, p, keys, message):
    with pytest.raises(DataError, match=message):
        evaluate({"y": y, "p": p}, **KEYS | keys)


WIDE = {"y_a": [1, 0], "y_b": [0, 1], "p_a": [0.9, 0.1], "p_b": [0.2, 0.7]}
SCORED = {"task": "multilabel", "truth": "y_{class}", "scores": "p_{class}"}


@pytest.mark.parametrize(
    ("more", "keys", "error", "message"),
    [
        ({"y_c": [1, 1]}, {}, DataError, 'no column for "c"'),
        ({"p_c": [0.1, 0.1]}, {}, DataError, "p_c for none of"),
        ({"y_a": [1, -1]}, {}, DataError, "y_a must be 0 or 1"),
        ({"y_a": [1, None]}, {}, DataError, "y_a must be filled in"),
        ({}, {"threshold": {"a": 0.5, "d": 0.5}}, DataError, 'none for "b".*no class "d"'),
        ({}, {"threshold": {"a": 50, "b": 0.5}}, ConfigError, "no probability"),
        ({}, {"metrics": ["accuracy"]}, ConfigError, "subset_accuracy"),
        ({}, {"metrics": ["log_loss"]}, ConfigError, "give it a `label`"),
        ({}, {"metrics": ["f1(empty='one')"]}, ConfigError, "only with average='samples'"),
        ({}, {"metrics": ["f1"], "score_type": "rank"}, ConfigError, "set `threshold`"),
        ({}, {"prediction": "y_{class}"}, ConfigError, "the truth column"),
    ],
)
def test_columns_and_keys_that_do_not_fit_are_refused(more, keys, error, message):
    with pytest.raises(error, match=message):
        evaluate(WIDE | more, **SCORED | keys)


def test_a_changed_formula_behind_one_class_makes_runs_incomparable(tmp_path):
    def run(formula):
        config = {
            "name": "tags",
            "store": str(tmp_path),
            "datasets": {"d": {"columns": {"y_b": formula}}},
            "evaluations": {"e": SCORED | {"rules": ["f1 >= previous.f1"]}},
        }
        return metricgate.run(config, {"d": pl.DataFrame(WIDE).rename({"y_b": "level"})})

    run("level < 1")
    assert 'truth was "y_b: level < 1"' in run("level > 0").checks["message"][0]


def test_a_row_without_labels_is_not_taken_for_a_blank_one(tmp_path):
    def run(text):
        (tmp_path / "sets.csv").write_text(text)
        datasets, keys = {"d": str(tmp_path / "sets.csv")}, KEYS | {"separator": "|"}
        return metricgate.run({"datasets": datasets, "evaluations": {"e": keys}}, store=False)

    with pytest.raises(DataError, match="cannot be told from a blank one"):
        run("y,p\na|b,a\n,\nb,b\n")
    assert run("y,p\na|b,a\n\nb,b\n").metrics["rows"][0] == 2
    assert run("id,y,p\n1,a|b,a\n2,,\n,,\n3,b,b\n").metrics["rows"][0] == 3


def test_the_limit_on_classes_counts_those_of_all_columns():
    data = {"y": [[n] for n in range(40_000)], "p": [[n + 39_999] for n in range(40_000)]}
    with pytest.raises(DataError, match="79,999 classes between them"):
        evaluate(data, **KEYS)
