"""The report's sections on two classes: the matrix, the curves and the thresholds."""

from collections.abc import Iterator
from functools import partial

from metricgate.outputs.details import Evaluated
from metricgate.outputs.report.parts import Chart, Section
from metricgate.tasks.binary.threshold_report import threshold_sections
from metricgate.tasks.shared.matrix_charts import confusion_figures
from metricgate.tasks.shared.score_charts import (
    CURVES,
    Line,
    calibration_charts,
    curve_readings,
    draw_curves,
    legend_of,
    lines_of,
    operating_point,
)


def sections(evaluated: Evaluated) -> Iterator[Section]:
    calibration = calibration_charts(evaluated, "predicted probability", "share that is positive")
    charts = [*_curve_charts(evaluated), *calibration]
    yield Section("Labels and scores", [*confusion_figures(evaluated), *charts])
    yield from threshold_sections(evaluated)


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
            legend, readings = legend_of(evaluated, lines), curve_readings(curve, lines)
            yield Chart(title, caption, draw, legend, readings=readings)
