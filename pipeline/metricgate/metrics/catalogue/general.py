"""Metrics that describe the data, whatever the task."""

from math import inf
from typing import get_args

import polars as pl

from metricgate.job import Task
from metricgate.metrics.registry import EXACT, metric
from metricgate.metrics.views import Rows
from metricgate.summaries.terms import COUNT

EVERY_TASK: tuple[Task, ...] = get_args(Task)


@metric(*EVERY_TASK, range=(0, inf), no_interval=EXACT, is_total=True)
def rows(rows: Rows) -> pl.Expr:
    """How many rows were evaluated. Rows of weight 0 and rows set aside do not count."""
    return rows.count


@metric(*EVERY_TASK, range=(0, inf), no_interval=EXACT, is_total=True)
def total_weight(rows: Rows) -> pl.Expr:
    """The sum of the weights; without `weight`, the number of rows."""
    return rows.weight


@metric("multiclass", "clustering", range=(1, inf), no_interval=EXACT)
def distinct_predictions(rows: Rows) -> pl.Expr:
    """How many different labels the model gave. The `noise` label counts as one."""
    return rows.terms.counts_of(rows.truth, rows.prediction).tally("predictions", COUNT > 0)


@metric("regression", range=(0, inf), no_interval=EXACT)
def prediction_range(rows: Rows) -> pl.Expr:
    """How far apart the highest and the lowest prediction are.

    max(prediction) - min(prediction)
    """
    return rows.max(rows.prediction) + rows.max(-rows.prediction)
