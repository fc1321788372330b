"""Confirmed segments as slices of their evaluation, with all of its metrics."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import polars as pl

from metricgate.intervals import add_intervals
from metricgate.metrics import Measured
from metricgate.segments.axes import refuse_unsearchable
from metricgate.segments.search import (
    CONFIDENCE,
    FEWEST_ROWS,
    Measure,
    Segment,
    confirmed_segments,
    marker,
)
from metricgate.summaries.slices import CellIndex, name_slices
from metricgate.summaries.totals import NoRowsError


def measure_weak_segments(
    measured: Measured, sample_of: Callable[[Sequence[str]], pl.DataFrame], measure: Measure
) -> Measured | None:
    """The segments that the evaluation's search confirms, if any, measured on all of their rows."""
    evaluation, search = measured.evaluation, measured.evaluation.weak_segments
    if search is None:
        return None
    place = f"{evaluation.name}: weak_segments"
    rows, sample = measured.slices["rows"][0], sample_of(search.columns)
    for column in sample:
        refuse_unsearchable(column, rows, place)
    sample = pl.DataFrame([column for column in sample if column.n_unique() > 1])
    if sample.is_empty() or rows < 4 * FEWEST_ROWS:
        return None

    try:
        segments = confirmed_segments(evaluation, search.metric, sample, rows, measure)
    except NoRowsError:  # a few units may all lie in one half of the buckets
        return None
    if not segments:
        return None
    marked = replace(
        evaluation,
        slicings=tuple(map(marker, range(len(segments)))),
        confidence=evaluation.confidence or CONFIDENCE,
    )
    found = add_intervals(measure(marked, partial(_mark, segments)))
    return _named(found, segments, str(search.metric))


def with_weak_segments(measured: Measured, segments: Measured | None) -> Measured:
    """Add them to the declared slices. Do so after judging, or `for_each` would take them in."""
    if segments is None:
        return measured

    def joined(declared: pl.DataFrame, found: pl.DataFrame) -> pl.DataFrame:
        if found.is_empty():
            return declared
        others = declared.filter(~pl.col("slice").is_in(segments.weak_segments))
        return pl.concat([others, found], how="diagonal_relaxed")

    slices = pl.concat([measured.slices, segments.slices]).unique(
        "slice", keep="first", maintain_order=True
    )
    models = pl.Enum([model.name for model in measured.evaluation.models])
    order = pl.col("model").cast(models), pl.col("slice").cast(pl.Enum(slices["slice"]))
    return replace(
        measured,
        slices=slices,
        values=joined(measured.values, segments.values).sort(order, maintain_order=True),
        confusion=joined(measured.confusion, segments.confusion),
        weak_segments=segments.weak_segments,
    )


def _mark(segments: Sequence[Segment], batch: pl.DataFrame) -> pl.DataFrame:
    return batch.with_columns(
        pl.Series(marker(at)[0].column, segment.holds(batch)) for at, segment in enumerate(segments)
    )


def _named(marked: Measured, segments: Sequence[Segment], metric: str) -> Measured:
    """Keep the slices inside the segments, call them as declared ones, and put the worst first."""
    names = pl.concat(map(_name, segments)).with_columns(
        mark=pl.Series(f"{marker(at)[0].column}=true" for at in range(len(segments))),
        model=pl.Series(segment.model for segment in segments),
    )

    def renamed(frame: pl.DataFrame) -> pl.DataFrame:
        if frame.is_empty():
            return frame
        name = pl.col("slice").replace_strict(names["mark"], names["slice"], default=None)
        return frame.with_columns(name).drop_nulls("slice")

    values = renamed(marked.values)
    merit = pl.when(better="lower").then(-pl.col("value")).otherwise("value")
    slices = names.join(values.filter(metric=metric), on=["model", "slice"]).sort(merit, "slice")
    return replace(
        marked,
        slices=slices.select(marked.slices.columns),
        values=values,
        confusion=renamed(marked.confusion),
        weak_segments=tuple(slices["slice"]),
    )


def _name(segment: Segment) -> pl.DataFrame:
    slicing, values = zip(*(span.as_slice() for span in segment.spans), strict=True)
    index = CellIndex(slicing, "", limit=1)
    index.numbers(values)
    return name_slices(slicing, [index])[1]
