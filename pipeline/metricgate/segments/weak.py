"""Weak segments: proposed by one half of the buckets, tested in the other, and stored as slices."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from metricgate.core.chunks import stacked_sparingly
from metricgate.core.errors import DataError
from metricgate.core.job import Evaluation, SegmentSearch
from metricgate.core.tables import OVERALL
from metricgate.intervals import add_intervals
from metricgate.intervals.estimates import NO_VARIATION
from metricgate.intervals.quantiles import normal_quantile
from metricgate.metrics import Measured, direction
from metricgate.segments.axes import Segment, axis_of, holds, named, why_unsearchable
from metricgate.segments.influence import row_losses
from metricgate.segments.samples import BUCKET, Sample, Searchable, marker
from metricgate.segments.search import CONFIDENCE, FEWEST_ROWS, MOST_SEGMENTS, Cut, propose
from metricgate.summaries import buckets_of
from metricgate.summaries.totals import NoRowsError

_NOBODY = -1


def measure_weak_segments(searchable: Searchable) -> Measured | None:
    """The segments that the evaluation's search confirms, if any, measured on all of their rows."""
    evaluation = searchable.measured.evaluation
    search, rows = evaluation.weak_segments, searchable.measured.slices["rows"][0]
    assert search is not None
    for column in next(iter(searchable.samples.values())).rows[list(search.columns)]:
        if reason := why_unsearchable(column, rows):
            raise DataError(f"{evaluation.name}: weak_segments: {column.name} {reason}")
    proposed = {
        model: segments
        for model, sample in searchable.samples.items()
        if rows >= 4 * FEWEST_ROWS and (segments := _proposed(evaluation, search, sample))
    }
    try:
        found = _confirmed(searchable, search, proposed) if proposed else []
    except NoRowsError:  # a few units may all lie in one half of the buckets
        return None
    if not found:
        return None
    marked = replace(
        evaluation,
        slicings=tuple(map(marker, range(len(found)))),
        confidence=evaluation.confidence or CONFIDENCE,
    )
    measured = searchable.measure(marked, partial(mark, [segment for _, segment in found]))
    return _named(add_intervals(measured), found, str(search.metric))


def _proposed(evaluation: Evaluation, search: SegmentSearch, sample: Sample) -> list[Segment]:
    half = np.flatnonzero(sample.rows[BUCKET].to_numpy() % 2 == 0)
    losses = row_losses([sample], direction(search.metric, evaluation) or "lower")[0][half]
    searched = sample.rows[list(search.columns)]
    cuts = [Cut(axis, axis.cells(searched[half])) for axis in map(axis_of, searched)]
    return propose(cuts, losses.excess, losses.shares)


def _confirmed(
    searchable: Searchable, search: SegmentSearch, proposed: dict[str, list[Segment]]
) -> list[tuple[str, Segment]]:
    """The clearest of them, each once, with a model that is weak there."""
    evaluation = searchable.measured.evaluation
    models = [model for model in evaluation.models if model.name in proposed]
    tested = replace(
        evaluation,
        models=tuple(replace(each, metrics=(search.metric,), class_metrics=()) for each in models),
        baseline=None,
        rules=(),
        confidence=CONFIDENCE,
        slicings=tuple(map(marker, range(len(models)))),
    )
    measured = searchable.measure(tested, partial(_test_half, evaluation, [*proposed.values()]))
    z = pl.col("shortfall") / (pl.col("error") * (1 - pl.col("share")).sqrt())
    passed = _shortfalls(measured).filter(
        z > _z(1 - (1 - CONFIDENCE) / sum(map(len, proposed.values()))),
        pl.col("share") < 1,
        pl.col("reason").is_null() | (pl.col("reason") == NO_VARIATION),
    )
    slices = {
        (model, f"{marker(at)[0].column}={number}"): segment
        for at, (model, segments) in enumerate(proposed.items())
        for number, segment in enumerate(segments)
    }
    found: dict[str, tuple[str, Segment]] = {}
    for model, name in passed.sort(-z, "model", "slice").select("model", "slice").rows():
        if segment := slices.get((model, name)):
            found.setdefault(named(segment)["slice"].item(), (model, segment))
    return list(found.values())[:MOST_SEGMENTS]


def _test_half(
    evaluation: Evaluation, proposed: Sequence[Sequence[Segment]], batch: pl.DataFrame
) -> pl.DataFrame:
    """A row counts for the first of a model's segments that holds it."""
    batch = batch.filter(buckets_of(batch, evaluation) % 2 == 1)
    return batch.with_columns(
        pl.Series(
            marker(at)[0].column,
            np.select([holds(each, batch) for each in segments], range(len(segments)), _NOBODY),
        )
        for at, segments in enumerate(proposed)
    )


def _shortfalls(measured: Measured) -> pl.DataFrame:
    """By how much each slice is worse than all rows together, and that figure's standard error.

    The error is never less than chance gives a slice of that size that is like all others.
    """
    # A heavy tail or errors that come in runs may be just what a weak segment causes.
    unhindered = measured.values.with_columns(withheld=pl.lit(None, pl.String))
    measured = add_intervals(replace(measured, values=unhindered))

    def overall(column: str) -> pl.Expr:
        return pl.col(column).filter(pl.col("slice") == OVERALL).first().over("model")

    value, share = pl.col("value"), pl.col("rows") / overall("rows")
    is_lower_better = pl.col("better") == "lower"
    shortfall = pl.when(is_lower_better).then(1).otherwise(-1) * (value - overall("value"))
    arm = pl.when(is_lower_better).then(value - pl.col("low")).otherwise(pl.col("high") - value)
    varies = pl.col("standard_error") > 0
    by_chance = overall("standard_error") / share.sqrt()
    error = pl.max_horizontal(
        "standard_error", pl.when(varies).then(arm / _z(CONFIDENCE)), by_chance
    )
    return (
        measured.values.with_columns(shortfall=shortfall, error=error, share=share)
        .filter(pl.col("slice") != OVERALL, pl.col("rows") >= FEWEST_ROWS)
        .drop_nulls(["shortfall", "error"])
    )


def _z(confidence: float) -> float:
    return float(normal_quantile(np.array([confidence]))[0])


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
    order = pl.col("slice").cast(pl.Enum(slices["slice"]))
    values = (
        joined(measured.of_model(name), segments.of_model(name)).sort(order, maintain_order=True)
        for name in (model.name for model in measured.evaluation.models)
    )
    return replace(
        measured,
        slices=slices,
        values=stacked_sparingly(values),
        confusion=joined(measured.confusion, segments.confusion),
        weak_segments=segments.weak_segments,
    )


def mark(segments: Sequence[Segment], batch: pl.DataFrame) -> pl.DataFrame:
    return batch.with_columns(
        pl.Series(marker(at)[0].column, holds(segment, batch))
        for at, segment in enumerate(segments)
    )


def _named(marked: Measured, found: Sequence[tuple[str, Segment]], metric: str) -> Measured:
    """Keep the slices inside the segments, call them as declared ones, and put the worst first."""
    names = pl.concat(named(segment) for _, segment in found).with_columns(
        mark=pl.Series(f"{marker(at)[0].column}=true" for at in range(len(found))),
        model=pl.Series(model for model, _ in found),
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
