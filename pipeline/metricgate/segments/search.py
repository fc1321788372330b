"""Finding weak segments in one half of the buckets, and testing them in the other.

Each round takes the segment that stands out most, and sets its rows aside. So the next one is weak
for a reason of its own, and not by overlapping the last.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

import numpy as np
import polars as pl

from metricgate.core.job import Evaluation, SliceKey, Slicing
from metricgate.core.tables import OVERALL
from metricgate.intervals import add_intervals
from metricgate.intervals.estimates import NO_VARIATION
from metricgate.intervals.quantiles import Flags, Floats, normal_quantile
from metricgate.language.nodes import Call
from metricgate.metrics import Measured
from metricgate.segments.axes import MOST_VALUES, RARE, Axis, Span, axis_of
from metricgate.summaries import buckets_of
from metricgate.summaries.arrays import Ints

CONFIDENCE = 0.95
MOST_SEGMENTS = 5
FEWEST_ROWS = 20  # of a cell or a segment, in one half

_ROWS_PER_CELL = 50
_MOST_BINS, _MOST_BINS_IN_PAIRS, _MOST_VALUES_IN_PAIRS = 50, 20, 30
_LEAST_MERIT = 2.0

Reshape = Callable[[pl.DataFrame], pl.DataFrame]
Measure = Callable[[Evaluation, Reshape], Measured]


@dataclass(frozen=True)
class Segment:
    spans: tuple[Span, ...]
    model: str

    def holds(self, batch: pl.DataFrame) -> Flags:
        inside = np.ones(batch.height, np.bool_)
        for span in self.spans:
            cells = span.axis.cells(batch)
            inside &= (span.first <= cells) & (cells <= span.last)
        return inside


def marker(number: int) -> Slicing:
    """The slicing by a column that a search adds to the rows."""
    return (SliceKey(f"__segment {number}"),)


def confirmed_segments(
    evaluation: Evaluation, metric: Call, sample: pl.DataFrame, rows: int, measure: Measure
) -> list[Segment]:
    """`sample` has the columns to search, from a dataset of so many rows."""
    judged = [model for model in evaluation.models if model.name != evaluation.baseline]
    lean = replace(
        evaluation,
        models=tuple(replace(model, metrics=(metric,), class_metrics=()) for model in judged),
        baseline=None,
        rules=(),
        confidence=CONFIDENCE,
    )
    axes, crosses = _crosses(sample, rows)
    searched = replace(lean, slicings=tuple(sum(map(marker, cross), ()) for cross in crosses))
    found: list[Segment] = []
    while len(found) < MOST_SEGMENTS:
        measured = measure(searched, partial(_search_half, evaluation, axes, tuple(found)))
        offers = [
            offer
            for model, cells in _shortfalls(measured).group_by("model", maintain_order=True)
            for offer in _best_of_each(cells, axes, crosses, model[0])
        ]
        merit, best = max(offers, key=lambda offer: offer[0], default=(0, None))
        if best is None or merit < _LEAST_MERIT:
            break
        found.append(best)
    if not found:
        return []
    tested = replace(lean, slicings=(marker(0),))
    return _confirmed(found, measure(tested, partial(_test_half, evaluation, found)))


def _crosses(sample: pl.DataFrame, rows: int) -> tuple[list[Axis], list[tuple[int, ...]]]:
    """Each column alone and finely cut, then in pairs and more coarsely, as positions of axes."""
    cells = max(rows // 2 // _ROWS_PER_CELL, 4)
    axes = [axis_of(column, min(cells, _MOST_BINS), MOST_VALUES) for column in sample]
    bins = min(math.isqrt(cells), _MOST_BINS_IN_PAIRS)
    axes += [axis_of(column, bins, _MOST_VALUES_IN_PAIRS) for column in sample]
    alone, paired = range(sample.width), range(sample.width, len(axes))
    return axes, [*combinations(alone, 1), *combinations(paired, 2)]


def _search_half(
    evaluation: Evaluation, axes: Sequence[Axis], found: Sequence[Segment], batch: pl.DataFrame
) -> pl.DataFrame:
    batch = batch.filter(buckets_of(batch, evaluation) % 2 == 0)
    for segment in found:
        widened = replace(segment, spans=tuple(span.widened() for span in segment.spans))
        batch = batch.filter(~widened.holds(batch))
    cells = (pl.Series(marker(at)[0].column, axis.cells(batch)) for at, axis in enumerate(axes))
    return batch.with_columns(cells)


def _test_half(
    evaluation: Evaluation, found: Sequence[Segment], batch: pl.DataFrame
) -> pl.DataFrame:
    """A row counts for the first segment that holds it."""
    batch = batch.filter(buckets_of(batch, evaluation) % 2 == 1)
    owners = np.select([segment.holds(batch) for segment in found], range(len(found)), RARE)
    return batch.with_columns(pl.Series(marker(0)[0].column, owners))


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
        .select("model", "slice", "reason", "shortfall", "error", "share")
        .join(measured.slices, on="slice", maintain_order="left")
        .with_columns(cell=pl.col("slice_values").cast(pl.List(pl.Int64)))
        .filter(~pl.col("cell").list.contains(RARE))
    )


def _best_of_each(
    cells: pl.DataFrame, axes: Sequence[Axis], crosses: Sequence[tuple[int, ...]], model: str
) -> Iterator[tuple[float, Segment]]:
    """Each cross's best segment. Its merit is z², less what the best of so many gets by chance.

    A run of bins is scored by the mean of its cells. That is rough for a metric that is no mean,
    but it only proposes: the test measures the segment itself.
    """
    for cross in crosses:
        own = cells.filter(pl.col("slice_keys") == [marker(at)[0].column for at in cross])
        if own.is_empty():
            continue
        spans = [axes[at].spans() for at in cross]
        share, shortfall, error = (own[name].to_numpy() for name in ("share", "shortfall", "error"))
        places = tuple(own["cell"].list.to_array(len(cross)).to_numpy().T)
        size, total, variance = (
            _span_sums(each, places, spans)
            for each in (share, share * shortfall, (share * error) ** 2)
        )
        variance *= 1 - size  # the segment is itself a part of what it is compared with
        is_weak = (total > 0) & (size < 0.9)
        squares = np.divide(total**2, variance, out=np.zeros_like(total), where=is_weak).round(6)
        best = np.unravel_index(squares.argmax(), squares.shape)
        chosen = tuple(options[at] for options, at in zip(spans, best, strict=True))
        yield squares[best] - 2 * math.log(squares.size), Segment(chosen, model)


def _span_sums(values: Floats, places: tuple[Ints, ...], spans: Sequence[Sequence[Span]]) -> Floats:
    """Sum cells' values over every combination of one span of each axis."""
    sums = np.zeros([options[0].axis.missing + 1 for options in spans])
    sums[places] = values
    for options in spans:
        sums = np.array([sums[span.first : span.last + 1].sum(axis=0) for span in options]).T
    return sums


def _confirmed(found: Sequence[Segment], measured: Measured) -> list[Segment]:
    z = pl.col("shortfall") / (pl.col("error") * (1 - pl.col("share")).sqrt())
    passed = _shortfalls(measured).filter(
        z > _z(1 - (1 - CONFIDENCE) / len(found)),
        pl.col("share") < 1,
        pl.col("reason").is_null() | (pl.col("reason") == NO_VARIATION),
    )
    proved = set(passed.select("model", pl.col("cell").list.first()).rows())
    return [segment for at, segment in enumerate(found) if (segment.model, at) in proved]


def _z(confidence: float) -> float:
    return float(normal_quantile(np.array([confidence]))[0])
