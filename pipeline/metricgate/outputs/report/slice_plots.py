"""One metric on some slices: each model's value, its interval and its limit."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import polars as pl
from matplotlib.axes import Axes

from metricgate.core.tables import OVERALL
from metricgate.core.wording import plural
from metricgate.metrics.registry import declared_as
from metricgate.outputs.details import Evaluated, row_noun
from metricgate.outputs.ordering import IS_FINDING, STATUS, worst_first
from metricgate.outputs.report.drawing import (
    ALARM,
    FAINT,
    INK,
    PAPER,
    REFERENCE,
    SERIES,
    STATUS_COLOURS,
    across,
    fitted,
    points,
)
from metricgate.outputs.report.parts import Chart, Look, Readings
from metricgate.outputs.report.readings import readings_of
from metricgate.outputs.text import interval, number

_MOST_PLOTTED = 10
_LABEL_HEIGHT, _MODEL_HEIGHT = 21, 11
_LIMIT = Look(ALARM, marker="|", line=False)


def slice_plot(
    evaluated: Evaluated, ordered: pl.DataFrame, metric: str, title: str, most: int = _MOST_PLOTTED
) -> Iterator[Chart]:
    names, models = ordered["slice"].head(most).to_list(), evaluated.models
    wanted = (pl.col("metric") == metric) & pl.col("model").is_in(models)
    checks = worst_first(evaluated.checks.filter(wanted, pl.col("slice").is_in(names)))
    checks = checks.unique(["slice", "model"], keep="first")
    values = (
        evaluated.metrics.filter(wanted, pl.col("slice").is_in(names))
        .join(checks, on=["slice", "model"], how="left", suffix="_checked", maintain_order="left")
        .select("slice", "model", "value", "low", "high", "limit", "status")
    )
    pitch = _LABEL_HEIGHT + _MODEL_HEIGHT * len(models)
    row = pl.col("slice").replace_strict(names, range(len(names)))
    line = pl.col("model").replace_strict(models, range(len(models)))
    values = values.with_columns(y=row * pitch + _LABEL_HEIGHT + _MODEL_HEIGHT * line + 2)
    if not values["value"].count():  # the table says why
        return
    overall = evaluated.metrics.filter(wanted, slice=OVERALL)["value"]
    reference = overall[0] if overall.len() == 1 and not _is_a_total(metric) else None
    legend = [
        (model, look._replace(dashes=()))
        for model, look in zip(models, SERIES, strict=False)
        if evaluated.several_models
    ]
    everything = f"all {plural(row_noun(evaluated.entry))}"
    legend += [(everything, REFERENCE)] if reference is not None else []
    legend += [("limit", _LIMIT)] if values["limit"].count() else []
    caption = (
        f"The first {len(names)} of {ordered.height:,}. " if ordered.height > len(names) else ""
    )
    if values["low"].count() and (level := evaluated.entry["confidence"]):
        caption += f"Lines are {level * 100:g}% intervals."
    draw = partial(_draw_intervals, names, models, values, metric, reference)
    readings = _readings(values, metric, evaluated.several_models)
    yield Chart(title, caption, draw, legend, len(names) * pitch + 26, (12, 2, 14, 24), 1, readings)


def _is_a_total(metric: str) -> bool:
    """A total over all rows is no yardstick for a slice."""
    return bool((declared := declared_as(metric)) and declared.is_total)


def _draw_intervals(
    names: list[str],
    models: list[str],
    values: pl.DataFrame,
    metric: str,
    reference: float | None,
    axes: Axes,
) -> None:
    """A slice's name has a line of its own above its markers, so it has the chart's width."""
    pitch = _LABEL_HEIGHT + _MODEL_HEIGHT * len(models)
    for model, look in zip(models, SERIES, strict=False):
        own = values.filter(model=model)
        spans = own.drop_nulls(["low", "high"])
        axes.hlines(spans["y"], spans["low"], spans["high"], [look.colour], linewidth=1.8)
        axes.plot(own["limit"], own["y"], "|", color=ALARM, markersize=11, markeredgewidth=2)
        points(axes, own["value"], own["y"], look)
    place: dict[str, Any] = {
        "transform": axes.get_yaxis_transform(),
        "va": "center",
        "fontsize": 10.5,
    }
    # The pale box keeps grid lines from running through the words.
    place["bbox"] = {"facecolor": PAPER, "edgecolor": "none", "pad": 1}
    for at, name in enumerate(names):
        own = values.filter(slice=name)
        missed = own.filter(IS_FINDING)["status"].cast(STATUS).sort()
        shown = _texts(own, metric, "value", "limit") if len(models) <= 2 else []
        aside = "  ".join([*missed.head(1), " / ".join(shown)]).strip()
        y, colour = at * pitch + 10, STATUS_COLOURS.get(str(missed.first()), INK)
        axes.text(0, y, fitted(name, 50 - len(aside)), **place)
        axes.text(1, y, aside, ha="right", color=colour, **place)
    across(axes, x=reference)
    edges = [at * pitch for at in range(1, len(names))]
    axes.hlines(edges, 0, 1, [FAINT], linewidth=0.5, transform=axes.get_yaxis_transform())
    axes.set(ylim=(len(names) * pitch, 0), yticks=[])
    axes.spines["left"].set_visible(False)


def _texts(values: pl.DataFrame, metric: str, column: str, beside: str) -> list[str]:
    return [number(own, metric, other) for own, other in values.select(column, beside).rows()]


def _readings(values: pl.DataFrame, metric: str, several_models: bool) -> Readings:
    limits = _texts(values, metric, "limit", "value")
    bounds = [interval(low, high, metric) for low, high in values.select("low", "high").rows()]
    return readings_of(
        values.select(
            "y",
            "slice",
            x="value",
            model=pl.when(pl.lit(several_models)).then("model"),
            **{metric: pl.Series(_texts(values, metric, "value", "limit"))},
            interval=pl.Series(bounds),
            limit=pl.when(pl.col("limit").is_not_null()).then(pl.Series(limits)),
            check="status",
        ).sort("y")
    )
