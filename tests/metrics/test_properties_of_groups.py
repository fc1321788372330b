"""What must hold for every metric of every task with groups.

Each such task has a module tests/TASK_case.py with synthetic data:

- `frames()`: its datasets by name. "data" is the evaluation's own, and has the column `region`,
  which is "south" for some whole groups. So has every other that must be filtered with it.
- `KEYS`: an evaluation with two models and a baseline, for which every metric can be asked.
- `VALUES`: the arguments to try, by name, where the usual ones will not do.
"""

from functools import cache
from importlib import import_module

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from every_metric import calls_of
from harness import evaluate, job_of
from metricgate.core.task import known_tasks
from metricgate.metrics.registry import find

TASKS = [name for name, task in known_tasks().items() if task.groups]
COLUMNS = ["model", "slice", "metric", "value", "low", "high", "difference_low"]
pytestmark = pytest.mark.parametrize("task", TASKS)


def case(task):
    return import_module(f"{task}_case")


def measured(task, change=lambda rows: rows, **keys):
    frames = {name: change(rows) for name, rows in case(task).frames().items()}
    (evaluation,) = job_of(frames, **case(task).KEYS).evaluations
    metrics = list(calls_of(evaluation, case(task).VALUES))
    data = frames.pop("data")
    return evaluate(data, others=frames, metrics=metrics, **case(task).KEYS, **keys).metrics


@cache
def sliced(task):
    return measured(task, slices=["region"], confidence=0.9)


def assert_same(one, other, columns):
    assert_frame_equal(one.select(columns), other.select(columns), rel_tol=1e-9, abs_tol=1e-10)


def test_row_order_batch_size_and_spilling_change_no_value_and_no_interval(task):
    found = measured(
        task,
        lambda rows: rows.sample(fraction=1, shuffle=True, seed=1),
        slices=["region"],
        confidence=0.9,
        engine={"batch_rows": case(task).frames()["data"].height // 2, "memory": 1},
    )
    assert found["low"].count() > found.height / 3
    assert_same(found, sliced(task), COLUMNS)


def test_a_slice_equals_the_filtered_data_without_intervals(task):
    south = measured(task, lambda rows: rows.filter(region="south") if "region" in rows else rows)
    assert_same(sliced(task).filter(slice="region=south"), south, ["model", "metric", "value"])


def test_values_are_in_range_or_null_with_a_reason(task):
    found = sliced(task)
    assert found.filter(pl.col("value").is_null())["reason"].null_count() == 0
    for call, value in found.drop_nulls("value").select("metric", "value").rows():
        metric = find(call.partition("(")[0], known_tasks()[task])
        assert metric.low is None or value >= metric.low, call
        assert metric.high is None or value <= metric.high, call
