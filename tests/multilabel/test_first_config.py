"""`init` on synthetic sets of labels, and on files that only look like them."""

import json
import os
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import yaml
from sklearn import metrics as sk

import metricgate
from metricgate.cli import main

CLASSES = ["cat", "big_dog", "eel"]
RANDOM = np.random.default_rng(0)
Y = RANDOM.random((120, 3)) < 0.4
P = (0.3 * Y + 0.7 * RANDOM.random(Y.shape)).round(3)
SAID = P >= 0.5
ONE = RANDOM.integers(3, size=120)
REGION = {"region": ["EU", "US"] * 60}


def family(pattern, table):
    table = table.astype(int) if table.dtype == bool else table
    return {pattern.format(name): cells for name, cells in zip(CLASSES, table.T, strict=True)}


def sets(table, written=list):
    return [written([name for name, has in zip(CLASSES, row, strict=True) if has]) for row in table]


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def init(columns, *options, file="data.csv"):
    kind = {"csv": "csv", "parquet": "parquet", "jsonl": "ndjson"}[file.partition(".")[2]]
    getattr(pl.DataFrame(columns), f"write_{kind}")(file)
    assert main(["init", file, *options]) == 0
    return yaml.safe_load(Path("data.yaml").read_text())["evaluations"]["data"]


WIDE = family("y_{}", Y)
LISTS = {"labels": sets(Y), "predicted": sets(SAID), "tokens": [[1, 2]] * 120}
FORMS = [
    (WIDE | family("p_{}", P), "data.csv", []),
    (WIDE | family("y_pred_{}", SAID), "data.csv", []),
    (WIDE | family("y_hat_{}", SAID) | family("y_prob_{}", P), "data.csv", []),
    (WIDE | family("logit_{}", P - 0.4999), "data.csv", []),
    (WIDE | family("p_{}", P) | family("nurse_{}", Y) | {"p_value": P[:, 0]}, "data.csv", []),
    (WIDE | {"pred": sets(SAID, ";".join)}, "data.csv", []),
    (family("{} (true)", Y) | family("{} (pred)", SAID), "data.csv", []),
    (family("{}_true", Y) | family("{}_pred", SAID), "data.csv", []),
    (family("{}", Y) | family("p_{}", P), "data.csv", []),
    (family("has_{}", Y) | family("p_{}", P), "data.csv", ["--task", "multilabel"]),
    (family("a_{}", Y) | family("b_{}", SAID), "data.csv", ["--truth", "a_{class}"]),
    (WIDE | family("a_{}", Y) | family("b_{}", SAID), "data.csv", ["--prediction", "b_{class}"]),
    (LISTS | {"embedding": P.tolist()}, "data.parquet", []),
    (LISTS, "data.jsonl", []),
    ({"tags": sets(Y)} | family("p_{}", P), "data.parquet", []),
    ({"gold": sets(Y, repr), "model": sets(SAID, json.dumps)}, "data.csv", []),
    ({"truth": sets(Y, ", ".join), "model": sets(SAID, ", ".join)}, "data.csv", []),
    ({"a": sets(Y, "|".join), "b": sets(SAID, "|".join)}, "data.csv", ["--truth", "a"]),
    ({"tags": sets(Y, "|".join)} | family("{}", P), "data.csv", []),
]


@pytest.mark.parametrize(("columns", "file", "options"), FORMS)
def test_each_form_gets_a_config_that_measures_it(columns, file, options):
    written = init(columns | REGION, *options, file=file)
    assert (written["task"], written["slices"]) == ("multilabel", ["region"])
    assert "max_invalid" not in Path("data.yaml").read_text()
    found = metricgate.run("data.yaml").metrics.filter(metric="f1", slice="overall")
    assert found["value"].item() == pytest.approx(sk.f1_score(Y, SAID, average="macro"))


def test_several_outputs_become_models():
    columns = {"truth": sets(Y, "|".join), "old": sets(~Y, "|".join), "new": sets(SAID, "|".join)}
    assert init(columns)["models"] == {"old": {"prediction": "old"}, "new": {"prediction": "new"}}
    found = metricgate.run("data.yaml").metrics.filter(metric="youden_j", slice="overall")
    assert found.filter(model="old")["value"].item() == -1


def test_a_file_may_have_over_a_thousand_columns():
    pairs = ({f"y_{n}": Y[:, n % 3], f"p_{n}": P[:, n % 3]} for n in range(510))
    written = init(
        {name: cells for pair in pairs for name, cells in pair.items()}, file="data.parquet"
    )
    assert (written["truth"], written["scores"]) == ("y_{class}", "p_{class}")
    assert "classes" not in written


def test_a_class_that_is_left_out_is_named():
    init(WIDE | {"y_fox": Y[:, 0]} | family("p_{}", P))
    assert 'this leaves out "y_fox"' in Path("data.yaml").read_text()


@pytest.mark.parametrize(
    "names",
    [
        ["(0, 10]", "(10, 20]", "(20, 30]"],
        ["oil, gas", "oil", "coal"],
        ["sport|golf", "sport|chess", "sport"],
        ["[a]", "[b]", "[c]"],
    ],
)
def test_one_class_with_an_odd_name_is_no_set(names):
    labels = np.take(names, ONE)
    assert init({"label": labels, "pred": labels[::-1]})["task"] == "multiclass"


BINARY = {"label": Y[:, 0].astype(int), "score": P[:, 0]}
ONE_HOT = family("y_{}", np.eye(3, dtype=bool)[ONE]) | family("p_{}", P)


@pytest.mark.parametrize(
    ("columns", "options", "task"),
    [
        (BINARY | family("has_{}", Y) | family("mean_{}", P), ["--truth", "label"], "binary"),
        (
            BINARY | family("{}", Y) | family("p_{}", P),
            ["--truth=label", "--score=score"],
            "binary",
        ),
        (BINARY | {"tags": sets(Y), "pred_tags": sets(SAID)}, ["--truth", "label"], "binary"),
        (WIDE | family("p_{}", P), ["--truth", "y_cat"], "binary"),
        ({"kind": np.take(CLASSES, ONE), "best": sets(Y)} | family("p_{}", P), [], "multiclass"),
        (ONE_HOT | {"label": np.take(CLASSES, ONE)}, [], "multiclass"),
    ],
)
def test_files_of_other_tasks_stay_theirs(columns, options, task):
    assert init(columns, *options, file="data.parquet")["task"] == task
    assert main(["validate", "data.yaml"]) == 0


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"label": Y.astype(int).tolist(), "pred": P.tolist()}, [], "a column each"),
        ({"label": sets(Y), "age": ONE}, [], "no scores or predictions"),
        (WIDE, ["--truth", "t_{class}"], "must match a column of 0 and 1"),
        (BINARY, ["--task", "multilabel"], "Give --truth"),
        (
            family("a_{}", Y) | family("b_{}", SAID),
            ["--task", "multilabel"],
            "a_{class}, b_{class}",
        ),
    ],
)
def test_what_cannot_be_guessed_is_said(columns, options, message, capsys):
    pl.DataFrame(columns).write_parquet("data.parquet")
    assert main(["init", "data.parquet", *options]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("file", ["tickets.csv", "ecg_wide.csv", "ecg_sets.csv"])
def test_the_example_and_the_published_files_get_configs_that_pass(file):
    folder = Path(__file__).parents[2] / "data/synthetic"
    if file.startswith("ecg"):
        folder = Path(os.environ.get("METRICGATE_REFERENCE_DATA", "")) / "multilabel"
    if not (folder / file).exists():
        pytest.skip("METRICGATE_REFERENCE_DATA names no folder with this file")
    assert main(["init", str(folder / file), "--out", "first.yaml"]) == 0
    assert main(["run", "first.yaml"]) == 0
