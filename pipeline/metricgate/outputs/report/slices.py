"""Slices and weak segments, worst first: which plots and tables a page has of them."""

from collections.abc import Iterator, Sequence

import polars as pl

from metricgate.core.tables import OVERALL
from metricgate.core.wording import counted
from metricgate.outputs.cuts import cut_columns
from metricgate.outputs.details import Evaluated
from metricgate.outputs.ordering import BADNESS, IS_FINDING, MEASURE, worst_first, worst_parts
from metricgate.outputs.report.parts import Chart, Section
from metricgate.outputs.report.slice_plots import slice_plot
from metricgate.outputs.report.slice_tables import slice_menu
from metricgate.outputs.values import by_slice, is_of_use_by_slice

_MOST_PLOTS, _PLOTS_IN_A_ROW = 9, 3
_MOST_QUANTILES_PLOTTED = 21  # twenty, and the rows without a value
_SLICING = pl.col("slice_keys").list.join(", ").alias("slicing")


def slice_sections(evaluated: Evaluated) -> Iterator[Section]:
    if evaluated.metrics.is_empty():
        return
    segments, ranked = evaluated.entry["weak_segments"] or [], _by_interest(evaluated)
    declared = (
        by_slice(evaluated.metrics, evaluated.entry)
        .unique("slice", maintain_order=True)
        .select("slice", "slice_keys", _SLICING)
    )
    if declared.height:
        menu = slice_menu(evaluated, declared["slice"], ranked, "slice")
        wanted = _to_plot(evaluated, declared, list(filter(is_of_use_by_slice, ranked)) or ranked)
        plots = [plot for each in wanted[:_MOST_PLOTS] for plot in _slicing_plot(evaluated, *each)]
        remark = f"The first {_MOST_PLOTS} of {len(wanted)} plots, those with a finding first."
        yield Section("Slices", plots, [menu], remark if len(wanted) > _MOST_PLOTS else "")
    if metric := evaluated.entry["weak_segments_metric"]:
        if not segments:
            yield Section("Weak segments", remark=f"The search confirmed none for {metric}.")
            return
        found = pl.DataFrame({"slice": segments})
        plots = list(slice_plot(evaluated, found, metric, f"{metric} in weak segments"))
        menu = slice_menu(evaluated, found["slice"], [*dict.fromkeys([metric, *ranked])], "segment")
        remark = f"A search confirmed {counted(len(segments), 'segment')} where {metric} is worse."
        yield Section("Weak segments", plots, [menu], remark)


def _by_interest(evaluated: Evaluated) -> list[str]:
    """Metrics that rules judge on slices, then across them, then on all rows, then the others."""
    overall = evaluated.metrics.filter(slice=OVERALL)
    # Of one measure's classes or columns, the worst leads.
    place = pl.col("index").min().over(MEASURE)
    overall = overall.with_row_index().sort(place, -BADNESS, nulls_last=True, maintain_order=True)
    listed = overall["metric"].unique(maintain_order=True).to_list()
    rules = worst_first(evaluated.checks.filter(~pl.col("guard")))
    on_slices = rules.filter(pl.col("slice") != OVERALL)["metric"].unique(maintain_order=True)
    on_all = rules.filter(slice=OVERALL)
    # A rule across slices has no one metric, but its message names what it compares.
    told = " ".join(on_all.filter(pl.col("metric").is_null())["message"].drop_nulls())
    compared = [name for name in listed if f"min({name})" in told or f"max({name})" in told]
    judged = on_all.filter(pl.col("label").is_null() | (not evaluated.entry["classes"]))["metric"]
    directed = overall.filter(pl.col("better").is_not_null())["metric"]
    names = dict.fromkeys([*on_slices, *compared, *judged, *directed, *listed])
    known = filter(set(listed).__contains__, names)
    return sorted(known, key=lambda name: not is_of_use_by_slice(name))


def _to_plot(
    evaluated: Evaluated, slices: pl.DataFrame, ranked: Sequence[str]
) -> list[tuple[pl.DataFrame, str]]:
    """Each slicing on the metrics that are judged on it, and on others while a row has room."""
    slicings = slices.partition_by("slicing")
    gates = evaluated.checks.filter(pl.col("metric").is_in(ranked)).with_columns(_SLICING)
    plots = []
    for each in slicings:
        own = gates.filter(slicing=each["slicing"][0])
        judged, missed = set(own["metric"].unique()), set(own.filter(IS_FINDING)["metric"].unique())
        metrics = sorted(ranked, key=lambda name: name not in judged)
        count = max(len(judged), _PLOTS_IN_A_ROW // len(slicings), 1)
        plots += [(name not in missed, each, name) for name in metrics[:count]]
    return [(each, metric) for _, each, metric in sorted(plots, key=lambda plot: plot[0])]


def _slicing_plot(evaluated: Evaluated, slices: pl.DataFrame, metric: str) -> Iterator[Chart]:
    """Quantiles that all fit keep their own order, which makes the plot a gains chart."""
    slicing = slices["slicing"][0]
    if slicing in cut_columns(evaluated.entry) and slices.height <= _MOST_QUANTILES_PLOTTED:
        return slice_plot(evaluated, slices, metric, f"{metric} by {slicing}", slices.height)
    own = pl.col("slice").is_in(slices["slice"].implode())
    values, checks = (x.filter(own, metric=metric) for x in (evaluated.metrics, evaluated.checks))
    ordered = worst_parts(values, checks, "slice")
    return slice_plot(evaluated, ordered, metric, f"{metric} by {slicing}")
