"""The report's sections on an item's samples, and on the items that moved most."""

from collections.abc import Iterator, Sequence
from functools import partial

import polars as pl
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from metricgate.outputs.details import Evaluated
from metricgate.outputs.report.drawing import line, points
from metricgate.outputs.report.parts import Chart, Listing, Section
from metricgate.tasks.shared.movers import mover_tables
from metricgate.tasks.shared.score_charts import Line, legend_of, lines_of, readings_along

_MOST_MARKED = 20
_CHARTS = {
    "pass_at": ("pass@k", "The chance that at least one of k samples of an item scores 1."),
    "pass_all": ("pass^k", "The chance that all k do. The flatter it is, the steadier the model."),
}


def sections(evaluated: Evaluated) -> Iterator[Section]:
    charts = [
        Chart(
            f"{title} by k",
            caption,
            partial(_draw, name, lines),
            legend_of(evaluated, lines),
            readings=readings_along(lines, {"k": pl.col("x").cast(pl.Int64), title: "y"}),
        )
        for name, (title, caption) in _CHARTS.items()
        if (lines := lines_of(evaluated, name))
    ]
    if charts:
        yield Section("Repeated samples", charts)
    if movers := list(map(Listing, mover_tables(evaluated, "item"))):
        yield Section("Items that moved most", listings=movers)


def _draw(name: str, lines: Sequence[Line], axes: Axes) -> None:
    for _, look, rows, _ in lines:
        x, y = rows["x"].to_numpy(), rows["y"].to_numpy()
        line(axes, x, y, look, linewidth=1.8)
        if len(x) <= _MOST_MARKED:
            points(axes, x, y, look, size=6)
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True))
    axes.set(xlabel="k", ylabel=name, ylim=(0, 1))
