"""The report's sections on rankings: metrics by k, and the queries that moved most."""

from collections.abc import Iterator, Sequence

import polars as pl
from matplotlib.axes import Axes

from metricgate.outputs.details import Evaluated
from metricgate.outputs.report.drawing import line, points
from metricgate.outputs.report.parts import Chart, Listing, Section
from metricgate.tasks.ranking.view import BY_K
from metricgate.tasks.shared.movers import mover_tables
from metricgate.tasks.shared.score_charts import Line, legend_of, lines_of, readings_along

_CAPTIONS = {
    "ndcg": "The gain of the first k items, against that of the best possible order.",
    "recall": "The share of a query's relevant items among the first k.",
    "precision": "The share of the first k places that hold a relevant item.",
}


def sections(evaluated: Evaluated) -> Iterator[Section]:
    lines = lines_of(evaluated, BY_K)
    charts = [_by_k(evaluated, lines, metric) for metric in _CAPTIONS] if lines else []
    yield Section("By depth", charts)
    movers = [Listing(table, sortable=True) for table in mover_tables(evaluated, "query")]
    yield Section("Queries that moved most", listings=movers)


def _by_k(evaluated: Evaluated, lines: Sequence[Line], metric: str) -> Chart:
    """The cutoffs are evenly spaced, which is close to a log scale."""
    cutoffs = pl.concat(each.rows["x"] for each in lines).unique().sort()
    spaced = {"k": pl.col("x").cast(pl.Int64), "x": pl.col("x").rank() - 1}
    lines = [
        each._replace(rows=each.rows.filter(label=metric).sort("x").with_columns(**spaced))
        for each in lines
    ]

    def draw(axes: Axes) -> None:
        for _, look, rows, _ in lines:
            line(axes, rows["x"], rows["y"], look)
            points(axes, rows["x"], rows["y"], look, size=6)
        axes.set_xticks(range(len(cutoffs)), [f"{k:,.0f}" for k in cutoffs])
        axes.set(xlabel="k", ylabel=metric, ylim=(0, None))

    legend, readings = legend_of(evaluated, lines), readings_along(lines, {"k": "k", metric: "y"})
    return Chart(f"{metric} by k", _CAPTIONS[metric], draw, legend, readings=readings)
