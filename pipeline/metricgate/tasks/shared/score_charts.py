"""The charts of the `curves` table: scores against outcomes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from metricgate.core.wording import counted
from metricgate.outputs.details import Evaluated
from metricgate.outputs.report.drawing import FAINT, PAPER, REFERENCE, SERIES, line, points
from metricgate.outputs.report.parts import Chart, Look, Readings
from metricgate.outputs.report.readings import readings_of
from metricgate.tasks.shared.matrix_tables import is_whole

_NAMED_CLASSES, _MOST_CLASSES = 4, 30
_OTHER = Look(FAINT)
CURVES = {
    "roc": ("ROC curve", "false positive rate", "recall"),
    "precision_recall": ("Precision against recall", "recall", "precision"),
}


class OperatingPoint(NamedTuple):
    """How the predicted labels do on one class. NaN, which is not drawn, where undefined."""

    fpr: float
    recall: float
    precision: float

    @classmethod
    def of(
        cls, counts: pl.DataFrame, tp: pl.Expr, fp: pl.Expr, fn: pl.Expr, tn: pl.Expr
    ) -> "OperatingPoint":
        rates = counts.select(fpr=fp / (fp + tn), recall=tp / (tp + fn), precision=tp / (tp + fp))
        return cls(*rates.row(0))

    def on(self, curve: str) -> tuple[float, float]:
        return (self.fpr, self.recall) if curve == "roc" else (self.recall, self.precision)


class Line(NamedTuple):
    name: str
    look: Look
    rows: pl.DataFrame
    point: OperatingPoint | None = None


def lines_of(evaluated: Evaluated, curve: str) -> list[Line]:
    """One for each model that has this curve."""
    lines = [
        Line(model, look, evaluated.curves.filter(curve=curve, model=model))
        for model, look in zip(evaluated.models, SERIES, strict=False)
    ]
    return [each for each in lines if each.rows.height]


def legend_of(evaluated: Evaluated, lines: Sequence[Line]) -> list[tuple[str, Look]]:
    return [(each.name, each.look) for each in lines if evaluated.several_models]


def readings_along(
    lines: Sequence[Line], columns: Mapping[str, str | pl.Expr], name: str = "model"
) -> Readings:
    """A row for each point of the lines, under these headers. A lone model goes unnamed."""
    named = len(lines) > 1 or name != "model"
    points = (
        each.rows.select("x", "y", pl.lit(each.name if named else "").alias(name), **columns)
        for each in lines
    )
    return readings_of(pl.concat(points))


def operating_point(evaluated: Evaluated, model: str, label: str) -> OperatingPoint | None:
    cells = evaluated.confusion.filter(model=model)
    if cells.is_empty() or not is_whole(cells):
        return None
    true, said = pl.col("truth") == label, pl.col("prediction") == label
    corners = (true & said, ~true & said, true & ~said, ~true & ~said)
    tp, fp, fn, tn = (pl.col("count").filter(each).sum() for each in corners)
    return OperatingPoint.of(cells, tp, fp, fn, tn)


def class_curve_charts(
    evaluated: Evaluated,
    point_of: Callable[[Evaluated, str, str], OperatingPoint | None] = operating_point,
) -> Iterator[Chart]:
    area = (pl.col("x").diff().fill_null(pl.col("x")) * pl.col("y")).sum()
    for model in evaluated.models:
        own = evaluated.curves.filter(pl.col("label").is_not_null(), model=model)
        areas = own.filter(curve="precision_recall").group_by("label").agg(area=area)
        weakest = areas.sort("area", "label")["label"].head(_MOST_CLASSES)
        named = {
            label: (look, point_of(evaluated, model, label))
            for label, look in zip(weakest.head(_NAMED_CLASSES), SERIES, strict=False)
        }
        legend = [(label, look) for label, (look, _) in named.items()]
        caption = "Each class against the rest. A marker is the operating point."
        if others := len(weakest) - len(named):
            legend.append((counted(others, "other class"), _OTHER))
            caption += " The weakest are named."
        if len(weakest) < areas.height:
            caption += f" {areas.height - len(weakest):,} stronger classes are not drawn."
        for curve, (title, *_) in CURVES.items():
            drawn, lines = own.filter(curve=curve), []
            for label in reversed(weakest.to_list()):  # the weakest on top
                look, point = named.get(label, (_OTHER, None))
                lines.append(Line(label, look, drawn.filter(label=label), point))
            if drawn.height:
                draw = partial(draw_curves, curve, lines)
                readings = curve_readings(curve, lines[::-1][:_NAMED_CLASSES], "class")
                yield Chart(
                    evaluated.titled(title, model), caption, draw, legend, readings=readings
                )


def curve_readings(curve: str, lines: Sequence[Line], name: str = "model") -> Readings:
    _, x, y = CURVES[curve]
    return readings_along(lines, {x: "x", y: "y"}, name)


def draw_curves(curve: str, lines: Sequence[Line], axes: Axes) -> None:
    _unit_square(axes, *CURVES[curve][1:], diagonal=curve == "roc")
    for each in lines:
        x, y = each.rows["x"].to_numpy(), each.rows["y"].to_numpy()
        width = 1 if each.look == _OTHER else 1.8
        if curve == "roc":
            line(axes, x, y, each.look, linewidth=width)
        else:  # steps, as average precision adds them up
            line(axes, np.r_[0, x], np.r_[y[0], y], each.look, linewidth=width, ds="steps-pre")
        if each.point:
            points(axes, *each.point.on(curve), each.look, size=9)


def _unit_square(axes: Axes, x: str, y: str, diagonal: bool) -> None:
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel=x, ylabel=y)
    if diagonal:
        line(axes, [0, 1], [0, 1], REFERENCE, linewidth=1)


def calibration_charts(evaluated: Evaluated, x: str, y: str) -> Iterator[Chart]:
    lines = lines_of(evaluated, "calibration")

    def draw(axes: Axes) -> None:
        _unit_square(axes, x, y, diagonal=True)
        for _, look, rows, _ in lines:
            line(axes, rows["x"], rows["y"], look, linewidth=1.2)
            weights = rows["weight"].to_numpy()
            sizes = 12 + 110 * weights / weights.max()
            dots = axes.scatter(rows["x"], rows["y"], sizes, look.colour, marker=look.marker)
            dots.set(edgecolor=PAPER, linewidth=0.6, zorder=4, clip_on=False)

    if lines:
        caption = "Honest probabilities lie on the diagonal. A larger marker holds more rows."
        readings = readings_along(lines, {x: "x", y: "y", "rows": "weight"})
        yield Chart("Calibration", caption, draw, legend_of(evaluated, lines), readings=readings)
