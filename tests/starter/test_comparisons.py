"""`init` on synthetic models in files of their own, and in long data."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
import yaml
from sklearn.metrics import roc_auc_score

import metricgate
from metricgate.cli import main
from metricgate.config import load_job

RANDOM = np.random.default_rng(5)
OLD, NEW = RANDOM.random((2, 120))
Y = (RANDOM.random(120) < NEW).astype(int)
ROWS = pl.DataFrame(
    {
        "id": range(500, 620),
        "day": [*"abc"] * 40,
        "shop": np.arange(120) // 3,
        "y": Y,
        "old": OLD,
        "new": NEW,
    }
)
FILES = ["labels.csv", "old.csv", "new.csv"]


def save(labels, model, *, is_shuffled=True):
    ROWS.select(labels).write_csv("labels.csv")
    for seed, name in enumerate(["old", "new"]):
        rows = ROWS.sample(fraction=1, shuffle=is_shuffled, seed=seed).with_columns(p=name)
        rows.select(model).write_csv(f"{name}.csv")


def assert_both_are_right(config):
    keys = yaml.load(Path(config).read_text(), yaml.BaseLoader)
    for evaluation in keys["evaluations"].values():  # intervals are slow
        evaluation |= {"metrics": ["roc_auc"], "rules": [], "slices": [], "guards": False}
    found = metricgate.run(keys, store=False).metrics
    expected = {"old": roc_auc_score(Y, OLD), "new": roc_auc_score(Y, NEW)}
    assert dict(found.select("model", "value").rows()) == pytest.approx(expected)
    assert load_job(config).evaluations[0].baseline == "old"
    assert "roc_auc >= baseline.roc_auc" in Path(config).read_text()


@pytest.mark.parametrize(
    ("labels", "model"),
    [
        (["id", "y", "day"], ["id", "p"]),
        (["id", "y"], ["id", "y", "p"]),
        (["id", "y"], [pl.col("id").alias("case_id"), "p"]),
        (["id", pl.col("y").alias("sick")], ["id", pl.col("p").alias("sick")]),
        (["day", "shop", "y"], ["shop", "day", "p"]),
    ],
)
def test_files_are_paired_by_their_key(labels, model):
    save(labels, model)
    assert main(["init", *FILES]) == 0
    assert_both_are_right("labels.yaml")


@pytest.mark.parametrize("counter", [[], [pl.int_range(120).alias("index")]])
def test_rows_are_paired_by_position_only_when_told(counter, capsys):
    save([*counter, "y"], [*counter, "p"], is_shuffled=False)
    assert main(["init", *FILES]) == 2
    assert "position." in capsys.readouterr().err
    assert main(["init", *FILES, "--key", "position"]) == 0
    assert_both_are_right("labels.yaml")


def test_files_of_other_lengths_need_a_key(capsys):
    save(["y"], ["p"])
    pl.read_csv("new.csv").head(119).write_csv("new.csv")
    for options in ([], ["--key", "position"]):
        assert main(["init", *FILES, *options]) == 2
        assert "new.csv has 119 rows" in capsys.readouterr().err


def test_each_file_may_hold_the_truth():
    save(["id"], ["id", "y", "p"])
    assert main(["init", "old.csv", "new.csv"]) == 0
    assert_both_are_right("old.yaml")


def test_arrays_are_known_by_their_files():
    np.save("y_true.npy", Y)
    np.save("old.npy", np.column_stack([1 - OLD, OLD]))
    np.save("new.npy", NEW)
    assert main(["init", "y_true.npy", "old.npy", "new.npy", "--key", "position"]) == 0
    assert_both_are_right("y_true.yaml")


@pytest.mark.parametrize(("column", "options"), [("model", []), ("run", ["--model-column", "run"])])
def test_long_data_is_not_pooled(column, options, capsys):
    long = ROWS.unpivot(["old", "new"], index=["id", "y"], variable_name=column, value_name="p")
    long.write_csv("long.csv")
    if options:
        assert main(["init", "long.csv"]) == 2
        assert "Give --model-column with one of: run, none." in capsys.readouterr().err
    assert main(["init", "long.csv", *options]) == 0
    assert_both_are_right("long.yaml")


def test_the_model_of_a_car_is_a_slice():
    ROWS.select("id", "y", model="day", p="new").write_csv("cars.csv")
    assert main(["init", "cars.csv"]) == 0
    assert [key.column for [key] in load_job("cars.yaml").evaluations[0].slicings] == ["model"]
