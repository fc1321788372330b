"""Results do not depend on how many slices are worked on at once, or on what went to disk."""

import gc
import pickle
from contextlib import closing

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import recall_score

from harness import evaluate
from metricgate.core import chunks
from metricgate.core.errors import DataError
from metricgate.engine import record
from metricgate.intervals import values
from metricgate.rules import certainty
from metricgate.summaries import Space, parts, shelf, totals
from task_cases import TASKS, case

ROWS = 1_500


def rows():
    random = np.random.default_rng(0)
    x, kind = random.normal(size=ROWS), random.integers(0, 4, ROWS)
    return pl.DataFrame(
        {
            "y": x > 0.3,
            "x": 1e6 + x,
            "kind": kind,
            **{name: 1 / (1 + np.exp(random.normal(size=ROWS) - x)) for name in ("p", "q")},
            **{name: 1e6 + x + random.normal(size=ROWS) for name in ("u", "v")},
            **{n: np.where(random.random(ROWS) < 0.6, kind, kind[::-1]) for n in ("k", "l")},
            **{f"is_{at}": random.random(ROWS) < 0.3 for at in range(3)},
            **{f"{name}_{at}": random.random(ROWS) for name in "pq" for at in range(3)},
            "shop": random.integers(0, 3, ROWS),
            "day": random.integers(0, 2, ROWS),
            "w": random.lognormal(size=ROWS),
        }
    )


def two_models(key, old, new):
    return {"models": {"old": {key: old}, "new": {key: new}}, "baseline": "old"}


def proved(expect, **keys):
    return [{"expect": expect, "for_each": "shop", "confidence": 0.9, **keys}]


CASES = {
    "binary": {
        "truth": "y",
        **two_models("score", "p", "q"),
        "metrics": ["roc_auc", "precision(recall=0.8)", "log_loss", "ece"],
        "rules": proved("roc_auc >= baseline.roc_auc - 0.1"),
    },
    "regression": {
        "truth": "x",
        **two_models("prediction", "u", "v"),
        "weight": "w",
        "metrics": ["r2", "rmse", "max_error"],
        "rules": proved("rmse <= 2 * overall.rmse"),
    },
    "multiclass": {
        "truth": "kind",
        **two_models("prediction", "k", "l"),
        "metrics": ["f1", "mcc"],
        "rules": proved("recall >= 0.9 * overall.recall", per_class=True),
    },
    "multilabel": {
        "truth": "is_{class}",
        **two_models("scores", "p_{class}", "q_{class}"),
        "threshold": 0.5,
        "metrics": ["f1", "roc_auc", "hamming_loss"],
        "rules": proved("recall >= baseline.recall - 0.1", per_class=True),
    },
}


@pytest.fixture
def in_small_parts(monkeypatch):
    def shrink(numbers):
        monkeypatch.setattr(parts, "NUMBERS_AT_ONCE", numbers)
        monkeypatch.setattr(shelf, "_NOT_WORTH_A_FILE", 0)
        monkeypatch.setattr(values, "_ROWS_AT_ONCE", 50)
        monkeypatch.setattr(record, "_VALUES_AT_ONCE", 30)
        monkeypatch.setattr(chunks, "_FEW_ROWS", 1)
        monkeypatch.setattr(certainty, "_CLAIMS_AT_ONCE", 2)
        return {"memory": 1, "batch_rows": 800}

    return shrink


@pytest.mark.parametrize("task", CASES)
def test_parts_give_what_the_whole_does(task, in_small_parts):
    keys = {"task": task, "slices": ["shop", ["shop", "day"]], "confidence": 0.95, **CASES[task]}
    whole = evaluate(rows(), **keys)
    pieced = evaluate(rows(), engine=in_small_parts(12_000), **keys)
    assert whole.metrics["difference_low"].count()
    assert_alike(pieced, whole)


@pytest.mark.parametrize("task", [each for each in TASKS if each not in CASES])
def test_so_they_do_in_the_other_tasks(task, in_small_parts):
    frames, keys, *_ = case(task, seed=1)
    whole = evaluate(frames["data"], others=frames, **keys)
    assert_alike(evaluate(frames["data"], others=frames, engine=in_small_parts(1), **keys), whole)


def assert_alike(*runs):
    for table in ("metrics", "checks", "confusion", "curves"):
        assert_frame_equal(*(getattr(run, table).drop("run_id") for run in runs), rel_tol=1e-6)


def test_each_class_of_each_slice_in_parts(in_small_parts):
    frame, rule = rows(), {"expect": "recall >= 0", "per_class": True, "for_each": "shop"}
    keys = {"task": "multiclass", "truth": "kind", "prediction": "k", "rules": [rule]}
    run = evaluate(frame, engine=in_small_parts(1), slices=["shop"], **keys)
    for (shop,), own in frame.group_by("shop"):
        recalls = recall_score(own["kind"], own["k"], average=None)
        found = run.checks.filter(slice=f"shop={shop}").sort("label")["value"]
        assert found.to_list() == pytest.approx(recalls)
        assert run.value("recall", f"shop={shop}") == pytest.approx(recalls.mean())


def test_parts_share_only_the_columns_that_are_alike():
    texts = [f"slice {at}" for at in range(2_000)]
    others = [texts[0], None, *texts[2:]]  # the same at both ends
    frames = [
        pl.DataFrame({"slice": each, "rows": range(2_000)}) for each in (texts, others, texts)
    ]
    stacked = chunks.stacked_sparingly(frames)
    assert_frame_equal(stacked, pl.concat(frames))
    first, *later = (each.to_numpy() for each in stacked["rows"].get_chunks())
    assert [np.shares_memory(first, each) for each in later] == [True, True]
    assert [len(each) for each in chunks.chunks_of(stacked, 1_500)] == [1_500, 500] * 3


def test_too_many_values_are_refused(monkeypatch):
    monkeypatch.setattr(totals, "MAX_VALUES", 7)
    with pytest.raises(DataError, match=r"4 slices with \d+ values each .* limit is 7 values"):
        evaluate(rows(), task="binary", truth="y", score="p", slices=["shop"])


def test_a_shelf_spills_past_half_of_the_memory_and_gives_it_back():
    columns = {name: np.arange(300_000.0) + at for at, name in enumerate("abc")}
    with closing(Space(10_000_000, 1)) as space:
        kept = shelf.Shelf(space)
        for name, column in columns.items():
            kept[name] = column
        assert space.held == 2 * columns["a"].nbytes
        for each in (kept, pickle.loads(pickle.dumps(kept))):
            np.testing.assert_equal(dict(each), columns)
        del kept
        gc.collect()
        assert space.held == 0
