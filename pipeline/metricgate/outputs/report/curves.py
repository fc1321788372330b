"""The charts of the `curves` table: scores against outcomes, and residuals."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from metricgate.outputs.report.drawing import FAINT, REFERENCE, SERIES, across, line, points
from metricgate.outputs.report.matrix import is_whole
from metricgate.outputs.report.parts import Chart, Evaluated, Look, Section
from metricgate.wording import counted

_NAMED_CLASSES, _MOST_CLASSES = 4, 30
_FEW_POINTS = 25
_OTHER = Look(FAINT)
_RANKINGS = {
    "roc": ("ROC curve", "false positive rate", "recall"),
    "precision_recall": ("Precision against recall", "recall", "precision"),
}


class OperatingPoint(NamedTuple):
    """How the predicted labels do on one class. NaN, which is not drawn, where undefined."""

    fpr: float
    recall: float
    precision: float
    f1: float

    def on(self, curve: str) -> tuple[float, float]:
        return (self.fpr, self.recall) if curve == "roc" else (self.recall, self.precision)


class _Line(NamedTuple):
    name: str
    look: Look
    rows: pl.DataFrame
    point: OperatingPoint | None = None


def curves_section(evaluated: Evaluated) -> Section:
    task = evaluated.entry["task"]
    if task == "regression":
        return Section("Residuals", list(_residual_charts(evaluated)))
    rankings = _binary_rankings if task == "binary" else _class_rankings
    charts = [*rankings(evaluated), *_calibration(evaluated)]
    return Section(
        "Scores", charts + list(_threshold_charts(evaluated) if task == "binary" else ())
    )


def operating_point(evaluated: Evaluated, model: str, label: str) -> OperatingPoint | None:
    cells = evaluated.confusion.filter(model=model)
    if cells.is_empty() or not is_whole(cells):
        return None
    true, said = pl.col("truth") == label, pl.col("prediction") == label
    corners = (true & said, ~true & said, true & ~said, ~true & ~said)
    tp, fp, fn, tn = (pl.col("count").filter(each).sum() for each in corners)
    rates = cells.select(
        fpr=fp / (fp + tn),
        recall=tp / (tp + fn),
        precision=tp / (tp + fp),
        f1=2 * tp / (2 * tp + fp + fn),
    )
    return OperatingPoint(*rates.row(0))


def _lines(evaluated: Evaluated, curve: str) -> list[_Line]:
    """One for each model that has this curve."""
    lines = [
        _Line(model, look, evaluated.curves.filter(curve=curve, model=model))
        for model, look in zip(evaluated.models, SERIES, strict=False)
    ]
    return [each for each in lines if each.rows.height]


def _pointed(evaluated: Evaluated, curve: str) -> list[_Line]:
    positive = evaluated.entry["classes"][-1]
    return [
        each._replace(point=operating_point(evaluated, each.name, positive))
        for each in _lines(evaluated, curve)
    ]


def _legend(evaluated: Evaluated, lines: Sequence[_Line]) -> list[tuple[str, Look]]:
    return [(each.name, each.look) for each in lines if evaluated.several_models]


def _binary_rankings(evaluated: Evaluated) -> Iterator[Chart]:
    for curve, (title, *_) in _RANKINGS.items():
        if lines := _pointed(evaluated, curve):
            caption = "The marker is the operating point. " * any(each.point for each in lines)
            caption += "Chance is the diagonal." if curve == "roc" else ""
            draw = partial(_draw_rankings, curve, lines)
            yield Chart(title, caption, draw, _legend(evaluated, lines))


def _class_rankings(evaluated: Evaluated) -> Iterator[Chart]:
    area = (pl.col("x").diff().fill_null(pl.col("x")) * pl.col("y")).sum()
    for model in evaluated.models:
        own = evaluated.curves.filter(pl.col("label").is_not_null(), model=model)
        areas = own.filter(curve="precision_recall").group_by("label").agg(area=area)
        weakest = areas.sort("area", "label")["label"].head(_MOST_CLASSES)
        named = {
            label: (look, operating_point(evaluated, model, label))
            for label, look in zip(weakest.head(_NAMED_CLASSES), SERIES, strict=False)
        }
        legend = [(label, look) for label, (look, _) in named.items()]
        caption = "Each class against the rest. A marker is the operating point."
        if others := len(weakest) - len(named):
            legend.append((counted(others, "other class"), _OTHER))
            caption += " The weakest are named."
        if len(weakest) < areas.height:
            caption += f" {areas.height - len(weakest):,} stronger classes are not drawn."
        for curve, (title, *_) in _RANKINGS.items():
            drawn, lines = own.filter(curve=curve), []
            for label in reversed(weakest.to_list()):  # the weakest on top
                look, point = named.get(label, (_OTHER, None))
                lines.append(_Line(label, look, drawn.filter(label=label), point))
            if drawn.height:
                draw = partial(_draw_rankings, curve, lines)
                yield Chart(evaluated.titled(title, model), caption, draw, legend)


def _draw_rankings(curve: str, lines: Sequence[_Line], axes: Axes) -> None:
    _unit_square(axes, *_RANKINGS[curve][1:], diagonal=curve == "roc")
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


def _calibration(evaluated: Evaluated) -> Iterator[Chart]:
    lines, binary = _lines(evaluated, "calibration"), evaluated.entry["task"] == "binary"

    def draw(axes: Axes) -> None:
        x, y = ("predicted probability", "share that is positive")
        if not binary:
            x, y = "probability of the likeliest class", "share that is that class"
        _unit_square(axes, x, y, diagonal=True)
        for _, look, rows, _ in lines:
            line(axes, rows["x"], rows["y"], look, linewidth=1.2)
            weights = rows["weight"].to_numpy()
            sizes = 12 + 110 * weights / weights.max()
            dots = axes.scatter(rows["x"], rows["y"], sizes, look.colour, marker=look.marker)
            dots.set(edgecolor="white", linewidth=0.6, zorder=4, clip_on=False)

    if lines:
        caption = "Honest probabilities lie on the diagonal. A larger marker holds more rows."
        yield Chart("Calibration", caption, draw, _legend(evaluated, lines))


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


def _residual_charts(evaluated: Evaluated) -> Iterator[Chart]:
    groups, histograms = _lines(evaluated, "residuals"), _lines(evaluated, "residual_histogram")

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
        legend = _legend(evaluated, groups)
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
        yield Chart("Spread of residuals", caption, draw_histograms, _legend(evaluated, histograms))
