"""The report's sections on rankings: metrics by k, and the queries that moved most."""

from collections.abc import Iterator, Sequence
from functools import partial

import polars as pl
from matplotlib.axes import Axes

from metricgate.outputs.details import Evaluated
from metricgate.outputs.report.drawing import line, points
from metricgate.outputs.report.parts import Chart, Listing, Section
from metricgate.tasks.ranking.view import BY_K
from metricgate.tasks.shared.movers import mover_tables
from metricgate.tasks.shared.score_charts import Line, legend_of, lines_of

_CAPTIONS = {
    "ndcg": "The gain of the first k items, against that of the best possible order.",
    "recall": "The share of a query's relevant items among the first k.",
    "precision": "The share of the first k places that hold a relevant item.",
}


def sections(evaluated: Evaluated) -> Iterator[Section]:
    lines = lines_of(evaluated, BY_K)
    charts = [
        Chart(f"{name} by k", caption, partial(_draw, lines, name), legend_of(evaluated, lines))
        for name, caption in _CAPTIONS.items()
    ]
    yield Section("By depth", charts if lines else [])
    movers = [Listing(table, sortable=True) for table in mover_tables(evaluated, "query")]
    yield Section("Queries that moved most", listings=movers)


def _draw(lines: Sequence[Line], metric: str, axes: Axes) -> None:
    """The cutoffs are evenly spaced, which is close to a log scale."""
    cutoffs = pl.concat(each.rows["x"] for each in lines).unique().sort()
    for each in lines:
        values = each.rows.filter(label=metric).sort("x")["y"].to_numpy()
        line(axes, range(len(values)), values, each.look)
        points(axes, range(len(values)), values, each.look, size=6)
    axes.set_xticks(range(len(cutoffs)), [f"{k:,.0f}" for k in cutoffs])
    axes.set(xlabel="k", ylabel=metric, ylim=(0, None))
