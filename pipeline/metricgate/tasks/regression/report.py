"""The report's section on residuals."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from metricgate.outputs.details import Evaluated
from metricgate.outputs.report.drawing import REFERENCE, across, line, points
from metricgate.outputs.report.parts import Chart, Section
from metricgate.tasks.shared.score_charts import Line, legend_of, lines_of, readings_along

_X, _Y, _SPREAD = pl.col("x"), pl.col("y"), pl.col("spread")


def sections(evaluated: Evaluated) -> Iterator[Section]:
    yield Section("Residuals", [*_by_prediction(evaluated), *_spread(evaluated)])


def _by_prediction(evaluated: Evaluated) -> Iterator[Chart]:
    if not (errors := lines_of(evaluated, "residuals")):
        return
    truths = [each._replace(rows=each.rows.with_columns(y=_X - _Y)) for each in errors]
    views = {
        "Truth against prediction": (
            truths,
            "truth",
            "Means of groups of like predictions. The band is one standard deviation of the error.",
        ),
        "Residuals against prediction": (
            errors,
            "prediction - truth",
            "Above the dashed line the model predicts too much, and below it too little.",
        ),
    }
    for title, (lines, label, caption) in views.items():
        columns = {"prediction": "x", label: "y", "spread": "spread"}
        draw, legend = partial(_draw_groups, lines, label), legend_of(evaluated, lines)
        yield Chart(title, caption, draw, legend, readings=readings_along(lines, columns))


def _draw_groups(lines: Sequence[Line], label: str, axes: Axes) -> None:
    for _, look, rows, _ in lines:
        x, y, spread = (rows[name].to_numpy() for name in ("x", "y", "spread"))
        axes.fill_between(x, y - spread, y + spread, color=look.colour, alpha=0.13, lw=0)
        line(axes, x, y, look, linewidth=1.2)
        points(axes, x, y, look, size=6)
    if label == "truth":
        ends = np.quantile(np.concatenate([each.rows["x"] for each in lines]), [0, 1])
        line(axes, ends, ends, REFERENCE, linewidth=1)
    else:
        across(axes, y=0)
    axes.set(xlabel="prediction", ylabel=label)


def _spread(evaluated: Evaluated) -> Iterator[Chart]:
    if not (lines := lines_of(evaluated, "residual_histogram")):
        return
    # Models' bins differ in width, so only densities compare.
    scale = pl.when(_SPREAD > 0).then((lines[0].rows["spread"][0] or _SPREAD) / _SPREAD)
    height = {"share": _Y, "y": _Y * scale.otherwise(1)}
    lines = [each._replace(rows=each.rows.with_columns(**height)) for each in lines]

    def draw(axes: Axes) -> None:
        for _, look, rows, _ in lines:
            x, y, width = rows["x"].to_numpy(), rows["y"].to_numpy(), rows["spread"][0]
            if not width:  # every error is the same
                points(axes, x, y, look)
                continue
            edges = np.r_[x - width / 2, x[-1] + width / 2].repeat(2)
            heights = np.r_[0, y.repeat(2), 0]
            axes.fill(edges, heights, color=look.colour, alpha=0.15, linewidth=0)
            line(axes, edges, heights, look, linewidth=1.4)
        across(axes, x=0)
        axes.set(xlabel="prediction - truth", ylabel="share of rows", ylim=(0, None))

    caption = "The outer bins also hold the furthest 0.5% on their side."
    if len(lines) > 1:
        caption += f" Heights are scaled to the bins of {lines[0].name}."
    ends = {"error from": _X - _SPREAD / 2, "to": _X + _SPREAD / 2}
    readings = readings_along(lines, {**ends, "share of rows": pl.col("share")})
    yield Chart(
        "Spread of residuals", caption, draw, legend_of(evaluated, lines), readings=readings
    )
