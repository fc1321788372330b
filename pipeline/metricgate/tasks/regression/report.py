"""The report's section on residuals."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from metricgate.outputs.details import Evaluated
from metricgate.outputs.report.drawing import REFERENCE, across, line, points
from metricgate.outputs.report.parts import Chart, Section
from metricgate.tasks.shared.score_charts import (
    legend_of,
    lines_of,
)


def sections(evaluated: Evaluated) -> Iterator[Section]:
    yield Section("Residuals", list(_residual_charts(evaluated)))


def _residual_charts(evaluated: Evaluated) -> Iterator[Chart]:
    groups, histograms = lines_of(evaluated, "residuals"), lines_of(evaluated, "residual_histogram")

    def draw_groups(against_truth: bool, axes: Axes) -> None:
        for _, look, rows, _ in groups:
            x, y, spread = (rows[name].to_numpy() for name in ("x", "y", "spread"))
            y = x - y if against_truth else y
            axes.fill_between(x, y - spread, y + spread, color=look.colour, alpha=0.13, lw=0)
            line(axes, x, y, look, linewidth=1.2)
            points(axes, x, y, look, size=6)
        if against_truth:
            ends = np.quantile(np.concatenate([each.rows["x"] for each in groups]), [0, 1])
            line(axes, ends, ends, REFERENCE, linewidth=1)
        else:
            across(axes, y=0)
        axes.set(xlabel="prediction", ylabel="truth" if against_truth else "prediction - truth")

    def draw_histograms(axes: Axes) -> None:
        for _, look, rows, _ in histograms:
            x, y, width = rows["x"].to_numpy(), rows["y"].to_numpy(), rows["spread"][0]
            if not width:  # every error is the same
                points(axes, x, y, look)
                continue
            edges, heights = np.r_[x - width / 2, x[-1] + width / 2].repeat(2), y.repeat(2)
            # Models' bins differ in width, so only densities compare.
            heights = np.r_[0, heights * (histograms[0].rows["spread"][0] or width) / width, 0]
            axes.fill(edges, heights, color=look.colour, alpha=0.15, linewidth=0)
            line(axes, edges, heights, look, linewidth=1.4)
        across(axes, x=0)
        axes.set(xlabel="prediction - truth", ylabel="share of rows", ylim=(0, None))

    if groups:
        legend = legend_of(evaluated, groups)
        caption = (
            "Means of groups of like predictions. The band is one standard deviation of the error."
        )
        yield Chart("Truth against prediction", caption, partial(draw_groups, True), legend)
        caption = "Above the dashed line the model predicts too much, and below it too little."
        yield Chart("Residuals against prediction", caption, partial(draw_groups, False), legend)
    if histograms:
        caption = "The outer bins also hold the furthest 0.5% on their side."
        if len(histograms) > 1:
            caption += f" Heights are scaled to the bins of {histograms[0].name}."
        yield Chart(
            "Spread of residuals", caption, draw_histograms, legend_of(evaluated, histograms)
        )
