"""One evaluation's values as tables: overall, against the baseline, by class and by slice."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from metricgate.core.tables import OVERALL, SLICING, declared_slices
from metricgate.metrics.registry import declared_as
from metricgate.outputs.blocks import Column, Table
from metricgate.outputs.choice import Choice, choose
from metricgate.outputs.details import details_of, is_shown
from metricgate.outputs.differences import UNTESTED, effect_of
from metricgate.outputs.ordering import MEASURE, with_parts, worst_first, worst_parts
from metricgate.outputs.part_tables import (
    change_cells,
    change_columns,
    class_table,
    interval_column,
    reasons,
    rivals,
    slice_table,
    value_cells,
)
from metricgate.outputs.text import interval

Row = Mapping[str, Any]

_MOST_METRICS_BY_SLICE = 7
_MOST_CLASSES = 12
# All that the order of slices rests on. There may be millions of values, which a filter copies.
_ORDERED_BY = "model", "slice", "slice_keys", "metric", "value", "difference", "better", "rows"


def value_tables(
    metrics: pl.DataFrame, checks: pl.DataFrame, evaluation: Row, everything: bool
) -> Iterator[Table]:
    """`metrics` and `checks` hold this evaluation's rows."""
    if tables := details_of(evaluation).values:
        return iter(tables(metrics.filter(is_shown(evaluation)), checks, evaluation, everything))
    return general_tables(metrics, checks, evaluation, everything)


def general_tables(
    metrics: pl.DataFrame, checks: pl.DataFrame, evaluation: Row, everything: bool
) -> Iterator[Table]:
    overall = metrics.filter(is_shown(evaluation), slice=OVERALL).with_columns(measure=MEASURE)
    if overall.is_empty():
        return
    # A metric of every class has a table of its own. One of a few named classes does not.
    every = min(len(evaluation["classes"] or ()), _MOST_CLASSES + 1)
    is_by_class = pl.col("metric").n_unique().over("measure") >= max(every, 2)
    if whole := overall.filter(~is_by_class).to_dicts():
        yield from _overall(whole, evaluation)
    for values in overall.filter(is_by_class).partition_by("measure"):
        yield _classes(with_parts(values), checks.filter(slice=OVERALL), evaluation, everything)
    if (metrics["slice"] == OVERALL).all():
        return

    on_slices = checks.filter(pl.col("slice") != OVERALL)
    ranked = _by_interest(overall.with_columns(is_by_class=is_by_class), checks)
    sliced = by_slice(metrics.select(_ORDERED_BY).filter(metric=ranked[0]), evaluation)
    if not sliced.is_empty():
        groups = sliced.select("slice", group=SLICING).unique("slice")
        parts = worst_parts(sliced, on_slices, "slice").join(groups, "slice", maintain_order="left")
        chosen = choose(parts.rename({"slice": "name"}), "slice", ranked[0], everything)
        yield slice_table(metrics, chosen, ranked, evaluation, "By slice")
    if segments := evaluation["weak_segments"]:
        chosen = Choice([{"name": name} for name in (*segments, OVERALL)])
        searched = [evaluation["weak_segments_metric"]]
        yield slice_table(metrics, chosen, searched, evaluation, "Weak segments")


def by_slice(metrics: pl.DataFrame, evaluation: Row) -> pl.DataFrame:
    """The values of the slices that the config asked for, which may include weak segments."""
    segments = evaluation["weak_segments"] or []
    declared = declared_slices(metrics, segments).filter(pl.col("slice") != OVERALL)
    if not segments:
        return declared
    return declared.filter(~pl.col("slice").is_in(segments).all().over(SLICING))


def _classes(values: pl.DataFrame, checks: pl.DataFrame, entry: Row, everything: bool) -> Table:
    # A rule on a formula has no one metric, and so speaks of each.
    bears = pl.col("metric").is_in(values["metric"].implode()).fill_null(True)
    parts = worst_parts(values, with_parts(checks.filter(bears)), "part").rename({"part": "name"})
    measure = _without_class(values["measure"][0])
    chosen = choose(parts, "class", measure, everything, _MOST_CLASSES)
    return class_table(values, chosen, measure, entry)


def _without_class(measure: str) -> str:
    """recall(label) is recall, and fbeta(beta=2, label) is fbeta(beta=2)."""
    return measure.replace("(label)", "").replace(", label", "").replace("(label, ", "(")


def _by_interest(overall: pl.DataFrame, checks: pl.DataFrame) -> list[str]:
    """Metrics to show by slice, in their listed order but for the one that matters most."""
    every = overall["metric"].unique(maintain_order=True)
    listed = overall.filter(~pl.col("is_by_class"))["metric"].unique(maintain_order=True).to_list()
    rules = checks.filter(~pl.col("guard"), pl.col("metric").is_in(every.implode()))
    on_slices = rules.filter(pl.col("slice") != OVERALL)
    if on_slices["metric"].n_unique() > 1:
        on_slices = worst_first(on_slices)
    judged = filter(set(rules["metric"].unique()).__contains__, listed)
    directed = overall["metric"].filter(overall["better"].is_not_null())
    lead, *_ = *on_slices["metric"].head(1), *judged, *directed.head(1), every[0]
    others = [name for name in listed if name != lead and is_of_use_by_slice(name)]
    return [lead, *others][:_MOST_METRICS_BY_SLICE]


def is_of_use_by_slice(metric: str) -> bool:
    return not (declared := declared_as(metric)) or declared.by_slice


def _overall(shown: Sequence[Row], evaluation: Row) -> Iterator[Table]:
    """Differences with intervals have a table for each model. Bare ones stand beside the values."""
    models = evaluation["models"]
    is_tested = any(row["difference_low"] is not None for row in shown)
    beside = [] if is_tested else rivals(evaluation)
    found = {(row["metric"], row["model"]): row for row in shown}
    columns = [Column("metric", "text")]
    for model in models:
        columns += [Column(model if len(models) > 1 else "value"), interval_column(evaluation)]
    rows = [
        [
            name,
            *(cell for model in models for cell in value_cells(found.get((name, model)))),
            *(cell for model in beside for cell in change_cells(found.get((name, model)))),
        ]
        for name in dict.fromkeys(row["metric"] for row in shown)
    ]
    notes = reasons(shown, several_models=len(models) > 1)
    if beside and any(effect_of(row).startswith("looks") for row in shown):
        notes.append(UNTESTED + ("" if evaluation["confidence"] else " Set confidence to test it."))
    yield Table([*columns, *change_columns(beside)], rows, notes=notes).without_empty_columns()
    for model in models if is_tested else ():
        if own := [row for row in shown if row["model"] == model and row["difference"] is not None]:
            yield _differences(own, evaluation)


def _differences(paired: Sequence[Row], evaluation: Row) -> Table:
    columns = [Column("metric", "text"), Column("difference"), Column("", "aside")]
    columns += [interval_column(evaluation), Column("p-value")]
    rows = [
        [
            row["metric"],
            *change_cells(row),
            interval(row["difference_low"], row["difference_high"], row["metric"]),
            _p_value(row["p_value"]),
        ]
        for row in paired
    ]
    caption = f"{paired[0]['model']} minus {evaluation['baseline']}"
    return Table(columns, rows, caption=caption).without_empty_columns()


def _p_value(p: float | None) -> str:
    return "" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"
