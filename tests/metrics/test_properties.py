"""What must hold for every metric in the registry."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from every_metric import calls
from harness import evaluate
from metricgate.core.task import known_tasks
from metricgate.metrics.registry import find, registry
from synthetic import KEYS, predictions

SLICES = ["region", ["region", "device"]]
every_task = pytest.mark.parametrize("task", KEYS)


def measured(task, frame, weighted=False, **keys):
    return evaluate(frame, metrics=list(calls(task, weighted)), **KEYS[task], **keys).metrics


@cache
def sliced(task, ties=True):
    return measured(task, predictions(task, ties=ties), slices=SLICES)


def assert_same(one, other, columns=("slice", "metric", "value")):
    assert_frame_equal(one.select(columns), other.select(columns), rel_tol=1e-9, abs_tol=1e-10)


@every_task
def test_row_order_does_not_matter(task):
    shuffled = predictions(task).sample(fraction=1, shuffle=True, seed=1)
    assert_same(measured(task, shuffled, slices=SLICES), sliced(task))


@every_task
@pytest.mark.parametrize("ties", [True, False], ids=["ties", "no ties"])
def test_batch_size_and_spilling_do_not_matter(task, ties):
    frame, small = predictions(task, ties=ties), {"batch_rows": 128, "memory": 1}
    assert_same(measured(task, frame, slices=SLICES, engine=small), sliced(task, ties))


@every_task
def test_intervals_do_not_depend_on_batch_size(task):
    keys = {"slices": ["device"], "confidence": 0.9, "weight": "weight", "unit": "customer"}
    frame = predictions(task, rows=3_000)
    whole = measured(task, frame, True, **keys)
    parts = measured(task, frame, True, engine={"batch_rows": 1_100, "memory": 1}, **keys)
    assert whole["low"].count() > whole.height / 3
    assert_same(whole, parts, ["slice", "metric", "value", "low", "high"])


@every_task
def test_intervals_leave_values_as_they_are(task):
    assert_same(measured(task, predictions(task), slices=SLICES, confidence=0.95), sliced(task))


@every_task
def test_a_slice_equals_the_filtered_data(task):
    frame = predictions(task)
    for name, rows in {
        "region=south": frame.filter(region="south"),
        "region=east, device=1": frame.filter(region="east", device=1),
    }.items():
        assert_same(sliced(task).filter(slice=name), measured(task, rows), ["metric", "value"])


@every_task
def test_whole_number_weights_equal_repeated_rows(task):
    frame = predictions(task)
    repeated = frame[np.repeat(np.arange(frame.height), frame["repeats"])]
    by_weight = measured(task, frame, True, weight="repeats", slices=SLICES)
    by_rows = measured(task, repeated, True, slices=SLICES)
    shared = pl.col("metric").is_in([call for call in calls(task, True) if "rows" not in call])
    assert_same(by_weight.filter(shared), by_rows.filter(shared))


@every_task
@pytest.mark.parametrize("weighted", [False, True], ids=["plain", "weighted"])
def test_values_are_finite_and_in_range_or_null_with_a_reason(task, weighted):
    # A slice for each customer has one row, or a few: one class, no errors, a constant truth.
    weight = {"weight": "weight"} if weighted else {}
    found = measured(task, predictions(task, seed=7), weighted, slices=["customer"], **weight)
    assert (found["value"].is_null() == found["reason"].is_not_null()).all()
    assert found["value"].drop_nulls().is_finite().all()
    assert not found["reason"].str.contains("not a finite number").any()
    extremes = found.group_by(pl.col("metric").str.extract(r"^(\w+)")).agg(
        least=pl.col("value").min(), most=pl.col("value").max()
    )
    for name, least, most in extremes.iter_rows():
        metric = find(name, known_tasks()[task])
        assert metric.low is None or least >= metric.low, name
        assert metric.high is None or most <= metric.high, name


def test_every_metric_explains_itself():
    for metric in registry().values():
        assert metric.doc.split("\n")[0].endswith("."), metric.name
        assert metric.misleads or metric.family in ("general", "installed"), metric.name


def test_namesakes_agree_on_what_is_asked_by_name_alone():
    for metric in registry().values():
        assert metric.by_name_alone == find(metric.name).by_name_alone, metric.key


def test_a_custom_metric_may_have_the_name_of_another_tasks():
    data = {"y": [1.0, 2.0], "p": [2.0, 5.0]}
    keys = {"task": "regression", "truth": "y", "prediction": "p"}
    assert evaluate(data, **keys, custom_metrics={"purity": "2 * mae"}).value("purity") == 4
