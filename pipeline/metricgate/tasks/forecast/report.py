"""The report's section on horizons, intervals and single series."""

from collections.abc import Iterator

import polars as pl
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from metricgate.outputs.details import Evaluated
from metricgate.outputs.report.drawing import REFERENCE, line, points
from metricgate.outputs.report.parts import Chart, Listing, Section
from metricgate.tasks.shared.movers import mover_tables
from metricgate.tasks.shared.score_charts import legend_of, lines_of, readings_along

_MOST_MARKS = 30


def sections(evaluated: Evaluated) -> Iterator[Section]:
    yield Section("Horizons and intervals", [*_by_horizon(evaluated), *_coverage(evaluated)])
    movers = [Listing(table) for table in mover_tables(evaluated, "series")]
    yield Section("Series that moved most", listings=movers)


def _by_horizon(evaluated: Evaluated) -> Iterator[Chart]:
    lines = lines_of(evaluated, "horizon")

    def draw(axes: Axes) -> None:
        for _, look, rows, _ in lines:
            line(axes, rows["x"], rows["y"], look)
            if rows.height <= _MOST_MARKS:
                points(axes, rows["x"], rows["y"], look, size=5)
        axes.xaxis.set_major_locator(MaxNLocator(7, integer=True, min_n_ticks=1))
        axes.set(xlabel="horizon, in steps", ylabel=lines[0].rows["label"][0], ylim=(0, None))

    if lines:
        caption = "The mean over the rows that lie so far ahead. Errors usually grow with it."
        metric, legend = lines[0].rows["label"][0], legend_of(evaluated, lines)
        readings = readings_along(lines, {"horizon": pl.col("x").cast(pl.Int64), metric: "y"})
        yield Chart("Error by horizon", caption, draw, legend, span=2, readings=readings)


def _coverage(evaluated: Evaluated) -> Iterator[Chart]:
    lines = lines_of(evaluated, "coverage")

    def draw(axes: Axes) -> None:
        line(axes, [0, 1], [0, 1], REFERENCE, linewidth=1)
        for _, look, rows, _ in lines:
            line(axes, rows["x"], rows["y"], look)
            points(axes, rows["x"], rows["y"], look)
        axes.set(xlabel="level", ylabel="coverage", xlim=(0, 1), ylim=(0, 1))

    if lines:
        caption = "Below the dashed line the intervals hold the truth less often than they claim."
        readings = readings_along(lines, {"level": "x", "coverage": "y"})
        legend = legend_of(evaluated, lines)
        yield Chart("Coverage against level", caption, draw, legend, readings=readings)
