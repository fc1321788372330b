"""From two sides that were read again to an explanation.

Samples of their rows propose and confirm segments. The figures come from one more pass over all.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from metricgate.core.errors import DataError
from metricgate.core.job import Direction, SliceKey, Slicing
from metricgate.core.labels import as_text, spell
from metricgate.core.tables import OVERALL
from metricgate.explain.auc import Marks, auc_scale, auc_splits
from metricgate.explain.columns import typed
from metricgate.explain.explanation import (
    SEGMENTS,
    Cause,
    Explanation,
    better_way,
    cause_of,
    is_worse,
)
from metricgate.explain.question import Question
from metricgate.segments.axes import (
    Axis,
    Segment,
    axis_of,
    cell_names,
    holds,
    named,
    thinned,
    why_unsearchable,
)
from metricgate.segments.comparison import Comparison, compare
from metricgate.segments.samples import Sample, Searchable, marker
from metricgate.segments.split import Change, Split, split
from metricgate.sources import ROW, Source
from metricgate.summaries.slices import slices_of_rows
from metricgate.summaries.terms import GROUP_NAME

WORST_ROWS = 1_000
_SHOWN_BINS = 10
_AUC = (
    "For {}, a slice's value is how well its rows rank against the other class among all rows. "
    "That adds up to the whole, which a slice's own AUC does not."
)


@dataclass(frozen=True)
class Reread:
    searchable: Searchable
    model: str
    slice: str
    source: Source

    @property
    def value(self) -> float | None:
        found = self.searchable.measured.values.filter(model=self.model, slice=self.slice)
        return found["value"][0] if found.height else None

    @property
    def slicings(self) -> Sequence[Slicing]:
        """That of its slice, unless that is all rows."""
        return self.searchable.measured.evaluation.slicings

    def sample(self) -> Sample:
        sample = self.searchable.samples[self.model]
        return replace(sample, rows=_within(self.slicings, self.slice, sample.rows))


def findings(
    question: Question,
    sides: Sequence[Reread],
    columns: Sequence[str],
    shown: Sequence[str] | None,
    *,
    picks: bool,
) -> Explanation:
    """`shown` are further columns for the worst rows, if those are wanted."""
    before, after = (side.value for side in sides)
    if before is None or after is None:
        run = (question.before if before is None else question.after).run
        raise DataError(
            f"{question.metric} is undefined in version {run.version}, so it has no change."
        )
    change, samples = Change(before, after), [side.sample() for side in sides]
    better = better_way(question, change)
    axes, left_out = _axes(question, samples, columns, picks)
    compared = compare(samples, axes, better, is_paired=question.is_paired, picks=picks)
    declared = _declared(question).values()
    axes = [
        axis if axis.key in declared else axis.coarser(_SHOWN_BINS, axis.size)[0]
        for axis in (cut.axis for cut in compared.sides[0].cuts)
    ]
    marks = partial(_marks, axes, compared.segments)
    if scale := auc_scale(compared, change):
        by_mark = auc_splits(compared, marks, len(axes), change, scale)
    else:
        by_mark = _measured(question, sides, marks, len(axes) + len(compared.segments), change)
    splits = {axis.key.column: _with_names(by_mark[at], axis) for at, axis in enumerate(axes)}
    found = [
        (segment, row)
        for segment, parts in zip(compared.segments, by_mark[len(axes) :], strict=True)
        if (row := _segment_row(segment, parts, better))
    ]
    found.sort(key=lambda each: -abs(each[1][-1] or 0))
    notes = [_AUC.format(question.metric)] if scale else []
    if not all(sample.is_whole for sample in samples):
        notes.append(f"A sample of {min(s.rows.height for s in samples):,} rows was searched.")
    return Explanation(
        question,
        change,
        _cause(change, better, compared, splits),
        splits,
        pl.DataFrame([row for _, row in found], SEGMENTS, orient="row"),
        is_from_rows=True,
        shifted=compared.shifted,
        left_out=left_out | compared.left_out,
        notes=notes,
        worst_rows=None
        if shown is None
        else _worst_rows(
            sides[1], compared, [s for s, _ in found], [*shown, *splits], question.is_paired
        ),
    )


def _declared(question: Question) -> dict[str, SliceKey]:
    return {key.column: key for slicing in question.evaluation.slicings for key in slicing}


def _axes(
    question: Question, samples: Sequence[Sample], columns: Sequence[str], picks: bool
) -> tuple[list[Axis], dict[str, str]]:
    """Cut on both sides' rows together, whose files may differ in their types."""
    axes, left_out, declared = [], {}, _declared(question)
    for name in columns:
        both = [thinned(sample.rows[name]) for sample in samples]
        both = list(map(typed, both)) if picks else both
        if reason := why_unsearchable(both[1], samples[1].rows.height):
            if not picks:
                raise DataError(f"--columns: {name} {reason}")
            left_out[name] = "it looks like an id"
            continue
        if not all(each.dtype.is_numeric() for each in both) and both[0].dtype != both[1].dtype:
            both = list(map(spell, both))
        pooled = pl.concat((each.to_frame() for each in both), how="vertical_relaxed").to_series()
        if pooled.n_unique() > 1:
            axes.append(axis_of(pooled, declared.get(name)))
    return axes, left_out


def _within(slicings: Sequence[Slicing], name: str, rows: pl.DataFrame) -> pl.DataFrame:
    return (
        rows.filter(slices_of_rows(slicings[0], rows) == name) if slicings and rows.height else rows
    )


def _marks(
    axes: Sequence[Axis], segments: Sequence[Segment], rows: pl.DataFrame
) -> list[pl.Series]:
    cells = [*(axis.cells(rows) for axis in axes), *(holds(each, rows) for each in segments)]
    return [pl.Series(marker(at)[0].column, each, pl.UInt16) for at, each in enumerate(cells)]


def _marked(
    slicings: Sequence[Slicing], name: str, marks: Marks, batch: pl.DataFrame
) -> pl.DataFrame:
    return (rows := _within(slicings, name, batch)).with_columns(marks(rows))


def _measured(
    question: Question, sides: Sequence[Reread], marks: Marks, count: int, change: Change
) -> list[Split]:
    """By each mark. A cell's number stands as its slice."""
    tables: list[pl.DataFrame] = []
    for side in sides if count else ():
        if not (tables and question.is_paired):
            evaluation = side.searchable.measured.evaluation
            measured = side.searchable.measure(
                replace(evaluation, slicings=tuple(map(marker, range(count)))),
                partial(_marked, side.slicings, side.slice, marks),
            )
        values = measured.values.filter(pl.col("slice") != OVERALL, model=side.model)
        numbers = pl.col("slice").str.extract_groups(r"(?<mark>\d+)=(?<slice>\d+)").struct.unnest()
        tables.append(values.select("value", "denominator", "rows", numbers.cast(pl.Int64)))
    return [
        split(tables[0].filter(mark=at), tables[1].filter(mark=at), change) for at in range(count)
    ]


def _with_names(found: Split, axis: Axis) -> Split:
    return replace(
        found, slices=found.slices.with_columns(cell_names(axis).gather(found.slices["slice"]))
    )


def _segment_row(
    segment: Segment, found: Split, better: Direction
) -> tuple[str, float, float, int, float | None] | None:
    """None if the metric itself did not get worse there, whatever the loss that stood in for it."""
    both = found.slices.drop_nulls(["before", "after"])
    for before, after, rows, part in (
        both.filter(slice=1).select("before", "after", "rows", "within").rows()
    ):
        if part is None and (rest := both.filter(slice=0)).height:  # what leaving it out would undo
            part = found.change.size - (rest["after"] - rest["before"]).item()
        if is_worse(Change(before, after), better):
            part = part / found.change.size if part and found.change.size else None
            return named(segment)["slice"].item(), before, after, rows, part
    return None


def _cause(
    change: Change, better: Direction, compared: Comparison, splits: dict[str, Split]
) -> Cause:
    if not is_worse(change, better):
        return "none"
    if not (compared.is_clear or compared.segments):
        return "chance" if compared.sides[1].losses.losses.any() else "unknown"
    shares = [compared.mix_share, *(splits[name].mix_share for name in compared.shifted)]
    return cause_of(
        max(shares), is_clear_within=compared.is_clear_within or bool(compared.segments)
    )


def _worst_rows(
    reread: Reread,
    compared: Comparison,
    segments: Sequence[Segment],
    columns: Sequence[str],
    is_paired: bool,
) -> pl.DataFrame:
    """Those that lose more than the mean: by segment, and within one the worst first."""
    before, after = compared.sides
    rows, losses = after.sample.rows, after.losses
    excess = losses.losses - losses.mean * losses.shares
    if is_paired and len(before.losses.losses) == len(excess):
        excess = losses.losses - before.losses.losses
    inside = [holds(each, rows) for each in segments]
    owners = (
        np.select(inside, range(len(inside)), len(inside)) if inside else np.zeros(rows.height, int)
    )
    order = (
        pl.DataFrame({"owner": owners, "gain": -excess}).with_row_index().filter(pl.col("gain") < 0)
    )
    order = order.sort("owner", "gain", "index").head(WORST_ROWS)
    worst, names = rows[order["index"]], [*(named(each)["slice"].item() for each in segments), None]
    groups = reread.searchable.measured.evaluation.task.groups
    places = (
        worst[GROUP_NAME].alias(groups.noun)
        if groups
        else pl.Series("place", list(map(reread.source.locate, worst[ROW])), pl.String)
    )
    cells = {name: as_text(worst[name]) for name in columns}
    owner = pl.Series(names, dtype=pl.String).gather(order["owner"])
    return pl.DataFrame({"(segment)": owner, f"({places.name})": places, **cells})
