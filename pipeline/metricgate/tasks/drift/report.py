"""The report's sections: both distributions of each column, and drift over windows of time."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from metricgate.core.tables import MISSING, OVERALL
from metricgate.core.wording import percent
from metricgate.outputs.details import MOST_MODELS, Evaluated
from metricgate.outputs.report.drawing import LIMIT, REFERENCE, SERIES, fitted, line, points
from metricgate.outputs.report.parts import Chart, Listing, Look, Readings, Section
from metricgate.outputs.report.readings import readings_of
from metricgate.outputs.text import number
from metricgate.tasks.drift.details import by_column, lead_of, most_drifted
from metricgate.tasks.drift.view import DISTRIBUTION

_MOST_CHARTS, _MOST_MARKS, _MOST_TICKS = 48, 30, 4
_CURRENT, _REFERENCE = SERIES[0], Look(REFERENCE.colour, marker="s", line=False)
_LEGEND = (("current", _CURRENT._replace(marker="")), ("reference", _REFERENCE))
_WINDOW = r"^\d{4}-\d\d-\d\d"


def sections(evaluated: Evaluated) -> Iterator[Section]:
    if (values := by_column(evaluated.metrics).drop_nulls("column")).is_empty():
        return
    lead = lead_of(values, evaluated.checks)
    order, values = most_drifted(values, evaluated.checks, lead), values.filter(measure=lead)
    yield Section("Drift over time", list(_over_time(values, evaluated.checks, lead)))
    sizes = dict(values.filter(slice=OVERALL).select("column", "value").rows())
    charts = [
        _distributions(
            name,
            evaluated.curves.filter(curve=DISTRIBUTION + name).sort("point"),
            f"{lead} is {number(sizes[name])}." if sizes.get(name) is not None else "",
        )
        for name in order[:_MOST_CHARTS]
    ]
    remark = "The most drifted first. The outer bins of numbers also hold all that lies beyond."
    if len(order) > len(charts):
        remark += f" The first {len(charts)} of {len(order):,} columns are drawn."
    yield Section("Distributions", charts, remark=remark)
    assert evaluated.details.values
    overall = evaluated.metrics.filter(slice=OVERALL), evaluated.checks, evaluated.entry
    usual, whole = (next(iter(evaluated.details.values(*overall, n))) for n in (False, True))
    if usual != whole:
        yield Section("All columns", listings=[Listing(whole, sortable=True)])


def _distributions(name: str, bins: pl.DataFrame, caption: str) -> Chart:
    numbers, counted = bins.drop_nulls("x"), bins.filter(pl.col("x").is_null())
    if numbers.is_empty():
        return _of_text(name, counted, caption)
    for current, reference in counted.select("y", "weight").rows():
        caption += f" Missing: {percent(current)}, against {percent(reference)} in the reference."
    edges = np.unique([*numbers["x"], *numbers["threshold"]])
    edges = edges if len(edges) > 1 else edges[0] + np.array([0, 1])
    places = edges.searchsorted(numbers["x"].to_numpy())

    current, reference = (
        np.bincount(places, numbers[side].to_numpy(), len(edges) - 1) for side in ("y", "weight")
    )

    def draw(axes: Axes) -> None:
        axes.stairs(reference, edges, fill=True, color=_REFERENCE.colour, alpha=0.45)
        axes.stairs(current, edges, color=_CURRENT.colour, linewidth=1.8)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.set(ylabel="share of rows")

    place = {"x": (edges[:-1] + edges[1:]) / 2, "y": None, "from": edges[:-1], "to": edges[1:]}
    readings = _shares(place, current, reference)
    return Chart(name, caption.strip(), draw, _LEGEND, 190, (58, 8, 16, 24), readings=readings)


def _shares(bins: dict[str, Any], current: Iterable[float], reference: Iterable[float]) -> Readings:
    shares = {"current": current, "reference": reference}
    sides = {side: [percent(share, 1) for share in each] for side, each in shares.items()}
    return readings_of(pl.DataFrame(bins | sides))


def _of_text(name: str, bins: pl.DataFrame, caption: str) -> Chart:
    labels = [fitted(each, 16) for each in bins["label"].fill_null(MISSING)]
    if min(bins["y"].sum(), bins["weight"].sum()) < 1 - 1e-9:
        caption += " Only the commonest values are drawn."

    def draw(axes: Axes) -> None:
        places = np.arange(len(labels))
        axes.barh(places, bins["weight"], 0.8, color=_REFERENCE.colour, alpha=0.45)
        axes.barh(places, bins["y"], 0.35, color=_CURRENT.colour)
        axes.set_yticks(places, labels)
        axes.set_ylim(max(len(labels), 4) - 0.5, -0.5)
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(axis="y", visible=False)

    height = max(190, 17 * len(labels) + 32)
    place = {"x": None, "y": range(len(labels)), "value": bins["label"].fill_null(MISSING)}
    readings = _shares(place, bins["y"], bins["weight"])
    return Chart(name, caption.strip(), draw, _LEGEND, height, (112, 8, 18, 24), readings=readings)


def _over_time(values: pl.DataFrame, checks: pl.DataFrame, lead: str) -> Iterator[Chart]:
    """The stored slices do not say which are windows, but their values are dates."""
    windows = values.filter(pl.col("slice_keys").list.len() == 1).with_columns(
        key=pl.col("slice_keys").list.first(), start=pl.col("slice_values").list.first()
    )
    windows = windows.filter(pl.col("start").str.contains(_WINDOW))
    limits = by_column(checks).filter(measure=lead)
    for own in windows.partition_by("key"):
        if own["start"].n_unique() > 1 and own["value"].count():
            judged = limits.join(own.select("slice"), on="slice", how="semi")
            yield _lines(own, lead, judged.drop_nulls("limit"))


def _lines(windows: pl.DataFrame, lead: str, checks: pl.DataFrame) -> Chart:
    starts = windows["start"].unique(maintain_order=True).to_list()
    peaks = windows.group_by("column", maintain_order=True).agg(pl.max("value")).drop_nulls()
    names = peaks.sort("value", descending=True, maintain_order=True)["column"].head(MOST_MODELS)
    legend = list(zip(names, SERIES, strict=False))
    is_for_all = set(names) <= set(checks["column"])
    limits = checks["limit"].unique().to_list() if is_for_all else []
    days = np.array([start[:16] for start in starts], "datetime64[m]").astype(float)

    def draw(axes: Axes) -> None:
        for name, look in legend:
            y: Any = windows.filter(column=name)["value"].to_numpy()
            line(axes, days, y, look)
            if len(starts) <= _MOST_MARKS:
                points(axes, days, y, look, size=5)
        if len(limits) == 1:
            line(axes, days[[0, -1]], [limits[0]] * 2, LIMIT, linewidth=1.2)
        ticks = np.arange(0, len(starts), -(-len(starts) // _MOST_TICKS))
        axes.set_xticks(days[ticks], [starts[at][:16].replace("T", " ") for at in ticks])
        axes.set(ylabel=fitted(lead, 28), ylim=(0, None))

    caption = "Each window against the whole reference"
    caption += (
        f", for the {len(names)} columns that go highest." if len(peaks) > len(names) else "."
    )
    keys = [*legend, *([("limit", LIMIT)] if len(limits) == 1 else [])]
    title = f"{lead} by {windows['key'][0]}"
    drawn = windows.filter(pl.col("column").is_in(names.implode())).select(
        "column",
        x=pl.col("start").replace_strict(starts, days),
        y="value",
        window="start",
        **{lead: "value"},
    )
    readings = readings_of(drawn)
    return Chart(title, caption, draw, keys, margins=(58, 8, 46, 26), span=2, readings=readings)
