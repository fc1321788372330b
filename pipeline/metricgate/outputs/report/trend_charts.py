"""One quantity over a series' runs: a line for each model, its limits, and what went wrong."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from metricgate.outputs.report.drawing import (
    FAINT,
    LIMIT,
    MUTED,
    NOT_MET,
    STATUS_COLOURS,
    fitted,
    line,
    points,
)
from metricgate.outputs.report.parts import Chart, Look, Readings

REFUSED = "data refused"
# Lines have no shapes here, so that a shape always tells what became of a check.
MARKS = {
    "failed": NOT_MET,
    "failed, not proved": Look(STATUS_COLOURS["fail"], marker="D", line=False),
    "warned": Look(STATUS_COLOURS["warn"], marker="^", line=False),
    "warned, not proved": Look(STATUS_COLOURS["warn"], marker="v", line=False),
    "waived": Look(STATUS_COLOURS["waived"], marker="s", line=False),
}
_REFUSAL = Look(STATUS_COLOURS["error"], marker="|", line=False)
MOST_BANDS = 3  # more would hide the lines
_FEW_RUNS = 30
_LANE = 0.07  # the height, in the axes, of marks that have no value
# For ticks that are years, months, days, hours, minutes and seconds apart.
_DATES: dict[str, Any] = {
    "formats": ["%Y", "%b", "%b %d", "%H:%M", "%H:%M", "%H:%M:%S"],
    "zero_formats": ["%Y", "%Y", "%b %d", "%b %d", "%H:%M", "%H:%M:%S"],
    "offset_formats": ["", "%Y", "%Y", *["%Y-%m-%d, UTC"] * 3],
}


class Trend(NamedTuple):
    label: str
    # By model and as_of: value, low, high, operator, limit, mark, and `marked`, its height.
    rows: pl.DataFrame
    looks: Mapping[str, Look]  # by model
    refused: pl.Series


def trend_chart(title: str, caption: str, trend: Trend, readings: Readings) -> Chart:
    rows = trend.rows
    legend = [(name, look) for name, look in trend.looks.items() if name in rows["model"]]
    legend = legend if len(trend.looks) > 1 else []
    legend += [("limit", LIMIT)] * bool(rows["limit"].count())
    legend += [(name, look) for name, look in MARKS.items() if name in rows["mark"]]
    legend += [(REFUSED, _REFUSAL)] * bool(len(trend.refused))
    draw = partial(_draw, trend)
    return Chart(title, caption.strip(), draw, legend, 220, (62, 8, 20, 38), readings=readings)


def _draw(trend: Trend, axes: Axes) -> None:
    for (model,), rows in trend.rows.partition_by("model", as_dict=True).items():
        _draw_model(axes, rows, trend.looks[str(model)], len(trend.looks) <= MOST_BANDS)
    if len(trend.refused):
        style: dict[str, Any] = {"colors": _REFUSAL.colour, "linewidth": 1.5, "alpha": 0.7}
        axes.vlines(trend.refused.to_numpy(), 0, 1, transform=axes.get_xaxis_transform(), **style)
    times = trend.rows["as_of"].to_numpy()
    axes.update_datalim([(each, 0) for each in axes.xaxis.convert_units(times)], updatey=False)  # type: ignore[no-untyped-call]
    axes.margins(y=0.12)
    size = 8.5 if trend.rows["as_of"].n_unique() <= _FEW_RUNS else 6
    _draw_marks(axes, trend.rows.drop_nulls("mark"), size)
    if not (trend.rows["value"].count() or trend.rows["limit"].count()):
        axes.set_yticks([])
    locator = AutoDateLocator(minticks=2, maxticks=5)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator, **_DATES))  # type: ignore[no-untyped-call]
    axes.set(ylabel=fitted(trend.label, 28))


def _draw_model(axes: Axes, rows: pl.DataFrame, look: Look, with_band: bool) -> None:
    when, value, low, high = (rows[name].to_numpy() for name in ("as_of", "value", "low", "high"))
    if with_band and rows["low"].count():
        axes.fill_between(when, low, high, color=look.colour, alpha=0.13, linewidth=0)
    dots = _alone(value) if len(when) > _FEW_RUNS else None
    line(axes, when, value, look, marker="o", markersize=3.5, markevery=dots)
    for operator in rows["operator"].drop_nulls().unique(maintain_order=True):  # a range has two
        limits = rows.select(pl.when(operator=operator).then("limit")).to_series().to_numpy()
        line(axes, when, limits, LIMIT, linewidth=1.2, ds="steps-mid")
        if (alone := _alone(limits)).any():
            line(axes, when[alone], limits[alone], LIMIT, marker="_", linewidth=0)


def _alone(values: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """Those between two gaps, which make no line."""
    known = np.pad(~np.isnan(values), 1)
    alone: np.ndarray[Any, Any] = known[1:-1] & ~known[:-2] & ~known[2:]
    return alone


def _draw_marks(axes: Axes, marked: pl.DataFrame, size: float) -> None:
    floor = None
    if marked["marked"].has_nulls():  # a strip of its own, so that no one reads a value off it
        low, high = axes.get_ylim()
        bottom = low - (high - low) * 2 * _LANE / (1 - 2 * _LANE)
        floor = bottom + (high - bottom) * _LANE
        axes.set_yticks([each for each in axes.get_yticks() if low <= each <= high])
        axes.set_ylim(bottom, high)
        axes.axhspan(bottom, low, color=FAINT, alpha=0.25, linewidth=0)
        beside = axes.get_yaxis_transform()
        axes.text(-0.025, floor, "no value", transform=beside, color=MUTED, ha="right", va="center")
    for name, look in reversed(MARKS.items()):  # the worst on top
        if (rows := marked.filter(mark=name)).height:
            heights = rows["marked"] if floor is None else rows["marked"].fill_null(floor)
            points(
                axes,
                rows["as_of"].to_numpy(),
                heights,
                look,
                size * (1.3 if look.marker in "X^v" else 1),
            )
