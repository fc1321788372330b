"""The report's section on two classes: the matrix, the curves and the threshold."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from metricgate.outputs.details import Evaluated
from metricgate.outputs.report.drawing import SERIES, across, line, points
from metricgate.outputs.report.parts import Chart, Look, Section
from metricgate.tasks.shared.matrix_charts import (
    confusion_figures,
)
from metricgate.tasks.shared.score_charts import (
    CURVES,
    Line,
    OperatingPoint,
    calibration_charts,
    draw_curves,
    legend_of,
    lines_of,
    operating_point,
)

_FEW_POINTS = 25


def sections(evaluated: Evaluated) -> Iterator[Section]:
    calibration = calibration_charts(evaluated, "predicted probability", "share that is positive")
    charts = [*_curve_charts(evaluated), *calibration, *_threshold_charts(evaluated)]
    yield Section("Labels and scores", [*confusion_figures(evaluated), *charts])


def _pointed(evaluated: Evaluated, curve: str) -> list[Line]:
    positive = evaluated.entry["classes"][-1]
    return [
        each._replace(point=operating_point(evaluated, each.name, positive))
        for each in lines_of(evaluated, curve)
    ]


def _curve_charts(evaluated: Evaluated) -> Iterator[Chart]:
    for curve, (title, *_) in CURVES.items():
        if lines := _pointed(evaluated, curve):
            caption = "The marker is the operating point. " * any(each.point for each in lines)
            caption += "Chance is the diagonal." if curve == "roc" else ""
            draw = partial(draw_curves, curve, lines)
            yield Chart(title, caption, draw, legend_of(evaluated, lines))


def _threshold_charts(evaluated: Evaluated) -> Iterator[Chart]:
    entry = evaluated.entry
    thresholds = dict(zip(entry["models"], entry["thresholds"] or (), strict=False))
    looks = SERIES[-3:] if evaluated.several_models else SERIES[:3]  # not the first models'
    legend = list(zip(("recall", "precision", "f1"), looks, strict=True))
    for model, _, rows, point in _pointed(evaluated, "precision_recall"):
        threshold = thresholds.get(model)
        caption = "No threshold decides this model's labels."
        if threshold is not None:
            caption = f"The markers are the operating point, at {threshold:g}."
        draw = partial(_draw_thresholds, rows, threshold, point, looks)
        yield Chart(evaluated.titled("Metrics by threshold", model), caption, draw, legend)


def _draw_thresholds(
    rows: pl.DataFrame,
    threshold: float | None,
    point: OperatingPoint | None,
    looks: Sequence[Look],
    axes: Axes,
) -> None:
    recall, precision = pl.col("x"), pl.col("y")
    f1 = 2 * recall * precision / (recall + precision)
    steps = rows.select("threshold", recall, precision, f1=f1).to_numpy()
    if threshold is not None and point:
        across(axes, x=threshold)
        steps = np.vstack([steps, [threshold, *point[1:]]])
        for value, look in zip(point[1:], looks, strict=True):
            points(axes, threshold, value, look, size=8)
    x, *metrics = steps[steps[:, 0].argsort()].T
    for y, look in zip(metrics, looks, strict=True):
        line(axes, x, y, look, marker="." if len(x) <= _FEW_POINTS else "")
    axes.set(ylim=(-0.02, 1.02), xlabel="threshold", ylabel="value")
