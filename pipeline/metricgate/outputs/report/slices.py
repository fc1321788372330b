"""Slices and weak segments, worst first: interval plots and sortable tables."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import polars as pl
from matplotlib.axes import Axes

from metricgate.core.tables import OVERALL
from metricgate.core.wording import counted, plural
from metricgate.metrics.registry import declared_as
from metricgate.outputs.blocks import Column, Table
from metricgate.outputs.cuts import cut_columns, notes_on_ties, ranges
from metricgate.outputs.details import Evaluated, row_noun
from metricgate.outputs.report.checks import IS_PROBLEM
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
from metricgate.outputs.report.parts import MOST_ROWS, Chart, Listing, Look, Section
from metricgate.outputs.text import interval, number
from metricgate.outputs.values import BADNESS, is_declared, is_of_use_by_slice
from metricgate.outputs.verdict import STATUS, worst_first

_MOST_PLOTS, _PLOTS_IN_A_ROW, _MOST_PLOTTED = 9, 3, 10
_MOST_QUANTILES_PLOTTED = 21  # twenty, and the rows without a value
_MOST_VALUE_COLUMNS = 8
_LABEL_HEIGHT, _MODEL_HEIGHT = 21, 11
_LIMIT = Look(ALARM, marker="|", line=False)
_SLICING = pl.col("slice_keys").list.join(", ").alias("slicing")


def slice_sections(evaluated: Evaluated) -> Iterator[Section]:
    if evaluated.metrics.is_empty():
        return
    segments, ranked = evaluated.entry["weak_segments"] or [], _by_interest(evaluated)
    slices = (
        evaluated.metrics.filter(pl.col("slice") != OVERALL)
        .unique("slice", maintain_order=True)
        .select("slice", "slice_keys", "rows", _SLICING)
    )
    declared = slices.filter(is_declared(evaluated.entry))
    if declared.height:
        ordered = _worst_first(evaluated, declared, ranked[0], evaluated.checks)
        caption = f"{counted(declared.height, 'slice')}, {_order(evaluated, ranked[0])}"
        listing = _listing(evaluated, ordered, ranked, caption)
        wanted = _to_plot(evaluated, declared, ranked)
        plots = [plot for each in wanted[:_MOST_PLOTS] for plot in _slicing_plot(evaluated, *each)]
        remark = f"The first {_MOST_PLOTS} of {len(wanted)} plots, those with a finding first."
        yield Section("Slices", plots, [listing], remark if len(wanted) > _MOST_PLOTS else "")
    if metric := evaluated.entry["weak_segments_metric"]:
        if not segments:
            yield Section("Weak segments", remark=f"The search confirmed none for {metric}.")
            return
        found = pl.DataFrame({"slice": segments}).join(slices, on="slice", maintain_order="left")
        found = found.with_columns(status=pl.lit(None, pl.String))
        plots = list(_plot(evaluated, found, metric, f"{metric} in weak segments"))
        listing = _listing(evaluated, found, [metric, *(x for x in ranked if x != metric)], "")
        remark = f"A search confirmed {counted(len(segments), 'segment')} where {metric} is worse."
        yield Section("Weak segments", plots, [listing], remark)


def _by_interest(evaluated: Evaluated) -> list[str]:
    """Metrics that rules judge on slices, then across them, then on all rows, then the others."""
    overall = evaluated.metrics.filter(slice=OVERALL)
    listed = list(filter(is_of_use_by_slice, overall["metric"].unique(maintain_order=True)))
    rules = evaluated.checks.filter(~pl.col("guard")).sort(
        pl.col("status").cast(STATUS), maintain_order=True
    )
    on_slices = rules.filter(pl.col("slice") != OVERALL)["metric"].unique(maintain_order=True)
    on_all = rules.filter(slice=OVERALL)
    # A rule across slices has no one metric, but its message names what it compares.
    told = " ".join(on_all.filter(pl.col("metric").is_null())["message"].drop_nulls())
    compared = [name for name in listed if f"min({name})" in told or f"max({name})" in told]
    judged = on_all.filter(pl.col("label").is_null())["metric"]
    directed = overall.filter(pl.col("better").is_not_null())["metric"]
    names = dict.fromkeys([*on_slices, *compared, *judged, *directed, *listed])
    return [name for name in names if name in listed] or [evaluated.metrics["metric"][0]]


def _order(evaluated: Evaluated, metric: str) -> str:
    directed = evaluated.metrics.filter(metric=metric, slice=OVERALL)["better"].drop_nulls().len()
    return f"{'worst' if directed else 'lowest'} {metric} first"


def _worst_first(
    evaluated: Evaluated, slices: pl.DataFrame, metric: str, checks: pl.DataFrame
) -> pl.DataFrame:
    """Those that failed, then those that warned, then the rest, each by the worst model's value."""
    rivals = pl.col("model").ne_missing(evaluated.entry["baseline"])
    values = evaluated.metrics.filter(rivals, metric=metric).group_by("slice")
    statuses = checks.group_by("slice").agg(pl.col("status").cast(STATUS).min())
    return (
        slices.join(values.agg(badness=BADNESS.max()), on="slice", how="left")
        .join(statuses, on="slice", how="left")
        .sort(
            pl.when(IS_PROBLEM).then("status"),
            -pl.col("badness"),
            -pl.col("rows"),
            "slice",
            nulls_last=True,
        )
    )


def _to_plot(
    evaluated: Evaluated, slices: pl.DataFrame, ranked: Sequence[str]
) -> list[tuple[pl.DataFrame, str]]:
    """Each slicing on the metrics that are judged on it, and on others while a row has room."""
    slicings = slices.partition_by("slicing")
    gates = evaluated.checks.filter(pl.col("metric").is_in(ranked)).with_columns(_SLICING)
    plots = []
    for each in slicings:
        own = gates.filter(slicing=each["slicing"][0])
        judged, missed = set(own["metric"].unique()), set(own.filter(IS_PROBLEM)["metric"].unique())
        metrics = sorted(ranked, key=lambda name: name not in judged)
        count = max(len(judged), _PLOTS_IN_A_ROW // len(slicings), 1)
        plots += [(name not in missed, each, name) for name in metrics[:count]]
    return [(each, metric) for _, each, metric in sorted(plots, key=lambda plot: plot[0])]


def _slicing_plot(evaluated: Evaluated, slices: pl.DataFrame, metric: str) -> Iterator[Chart]:
    """Quantiles that all fit keep their own order, which makes the plot a gains chart."""
    slicing = slices["slicing"][0]
    if slicing in cut_columns(evaluated.entry) and slices.height <= _MOST_QUANTILES_PLOTTED:
        return _plot(evaluated, slices, metric, f"{metric} by {slicing}", slices.height)
    ordered = _worst_first(evaluated, slices, metric, evaluated.checks.filter(metric=metric))
    return _plot(evaluated, ordered, metric, f"{metric} by {slicing}")


def _plot(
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
    height = len(names) * (_LABEL_HEIGHT + _MODEL_HEIGHT * len(models)) + 26
    yield Chart(title, caption, draw, legend, height, margins=(12, 2, 14, 24))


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
    top = pl.col("slice").replace_strict(names, range(len(names))) * pitch
    for at, (model, look) in enumerate(zip(models, SERIES, strict=False)):
        own = values.filter(model=model).with_columns(
            y=top + _LABEL_HEIGHT + _MODEL_HEIGHT * at + 2
        )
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
        missed = own.filter(IS_PROBLEM)["status"].sort()
        shown = [number(value, metric) for value in own["value"]] if len(models) <= 2 else []
        aside = "  ".join([*missed.head(1), " / ".join(shown)]).strip()
        y, colour = at * pitch + 10, STATUS_COLOURS.get(str(missed.first()), INK)
        axes.text(0, y, fitted(name, 50 - len(aside)), **place)
        axes.text(1, y, aside, ha="right", color=colour, **place)
    across(axes, x=reference)
    edges = [at * pitch for at in range(1, len(names))]
    axes.hlines(edges, 0, 1, [FAINT], linewidth=0.5, transform=axes.get_yaxis_transform())
    axes.set(ylim=(len(names) * pitch, 0), yticks=[])
    axes.spines["left"].set_visible(False)


def _listing(
    evaluated: Evaluated, ordered: pl.DataFrame, ranked: Sequence[str], caption: str
) -> Listing:
    models, shown = evaluated.entry["models"], ordered.head(MOST_ROWS)
    metrics = ranked[: max(1, _MOST_VALUE_COLUMNS // len(models))]
    between = ranges(evaluated.metrics, shown["slice"].to_list(), evaluated.entry)
    columns = [Column("slice", "text"), Column("range", "text")]
    columns += [Column("check", "status"), Column(plural(row_noun(evaluated.entry)))]
    cells = [
        shown["slice"].to_list(),
        list(between.values()),
        shown["status"].cast(pl.String).fill_null("").to_list(),
        [f"{count:,}" for count in shown["rows"]],
    ]
    values = evaluated.metrics.filter(
        pl.col("metric").is_in(metrics), pl.col("slice").is_in(shown["slice"].implode())
    ).select("slice", "model", "metric", "value", "low", "high", "reason")
    for metric in metrics:
        for model in models:
            if (own := values.filter(metric=metric, model=model)).is_empty():
                continue
            own = shown.select("slice").join(own, on="slice", how="left", maintain_order="left")
            columns.append(Column(evaluated.titled(metric, model)))
            cells.append([number(value, metric) for value in own["value"]])
            if metric == metrics[0] and own["low"].count():
                columns.append(Column("interval", "aside"))
                ends = own.select("low", "high").iter_rows()
                cells.append([interval(low, high, metric) for low, high in ends])
    notes = _reasons(values) + (notes_on_ties(evaluated.entry) if any(between.values()) else [])
    table = Table(columns, list(zip(*cells, strict=True)), caption=caption, notes=notes)
    if len(ranked) > len(metrics):
        more = counted(len(ranked) - len(metrics), "more metric")
        table = table._replace(notes=[*table.notes, f"The metrics table of the store has {more}."])
    return Listing(table.without_empty_columns(), sortable=True, total=ordered.height)


def _reasons(values: pl.DataFrame) -> list[str]:
    reasons = (
        values.filter(pl.col("value").is_null(), pl.col("reason").is_not_null())
        .group_by("metric", maintain_order=True)
        .agg(pl.col("slice").n_unique(), pl.col("reason").unique(maintain_order=True).head(2))
    )
    return [
        f"{metric} is undefined in {counted(count, 'slice')}: "
        f"{'; or '.join(each.rstrip('.') for each in why)}."
        for metric, count, why in reasons.iter_rows()
    ]
