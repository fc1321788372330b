"""Metrics that describe the data, whatever the task."""

from functools import partial
from math import inf

import polars as pl

from metricgate.metrics.registry import EXACT, metric
from metricgate.metrics.views import Rows
from metricgate.summaries.terms import COUNT, Counts

count = partial(metric, family="general", no_interval=EXACT, is_count=True)


@count(range=(0, inf), is_total=True, by_slice=False)
def rows(rows: Rows) -> pl.Expr:
    """How many rows were evaluated. Rows of weight 0 and rows set aside do not count."""
    return rows.count


@count(range=(0, inf), is_total=True)
def total_weight(rows: Rows) -> pl.Expr:
    """The sum of the weights; without `weight`, the number of rows."""
    return rows.weight


@count("multiclass", "clustering", range=(1, inf), by_slice=False)
def distinct_predictions(rows: Rows) -> pl.Expr:
    """How many different labels the model gave. The `noise` label counts as one."""
    counts = rows.matrix_counts()
    assert isinstance(counts, Counts)
    return counts.tally("predictions", COUNT > 0)
