"""From two sides that were read again to an explanation.

Samples of their rows propose and confirm segments. The figures come from one more pass over all.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import polars as pl

from metricgate.core.errors import DataError
from metricgate.core.job import Direction, Evaluation, SliceKey, Slicing
from metricgate.core.labels import spell
from metricgate.core.tables import OVERALL
from metricgate.explain.auc import Marks, auc_scale, auc_splits
from metricgate.explain.cause import find_cause, shifted_class
from metricgate.explain.columns import typed
from metricgate.explain.explanation import (
    SEGMENTS,
    Explanation,
    better_way,
    is_worse,
    telling_sizes,
)
from metricgate.explain.question import Question
from metricgate.explain.reread import Reread, within
from metricgate.explain.worst_rows import worst_rows
from metricgate.segments.axes import (
    Axis,
    Segment,
    axis_of,
    cell_names,
    holds,
    is_countable,
    named,
    thinned,
    why_unsearchable,
)
from metricgate.segments.comparison import compare
from metricgate.segments.samples import Sample, marker
from metricgate.segments.split import Change, Split, split
from metricgate.summaries.terms import GROUP_NAME

_SHOWN_BINS = 10
_AUC = (
    "For {}, a slice's value is how well its rows rank against the other class among all rows. "
    "That adds up to the whole, which a slice's own AUC does not."
)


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
    truth = sides[1].truth
    classes = axis_of(_pooled(samples, truth, picks=True), SliceKey(truth)) if truth else None
    compared = compare(samples, axes, classes, better, is_paired=question.is_paired, picks=picks)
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
        find_cause(sides, change, compared, splits, has_segments=bool(found))
        if is_worse(change, better)
        else "none",
        splits,
        pl.DataFrame([row for _, row in found], SEGMENTS, orient="row"),
        is_from_rows=True,
        shifted=compared.shifted,
        shifted_class=shifted_class(compared),
        sizes=telling_sizes(splits),
        left_out=left_out | compared.left_out,
        notes=notes,
        worst_rows=None
        if shown is None
        else worst_rows(sides[1], compared, [s for s, _ in found], [*shown, *splits], question),
    )


def _declared(question: Question) -> dict[str, SliceKey]:
    return {key.column: key for slicing in question.evaluation.slicings for key in slicing}


def _axes(
    question: Question, samples: Sequence[Sample], columns: Sequence[str], picks: bool
) -> tuple[list[Axis], dict[str, str]]:
    axes, left_out, declared = [], {}, _declared(question)
    for name in columns:
        latest = thinned(samples[1].rows[name])
        if reason := why_unsearchable(typed(latest) if picks else latest, samples[1].rows.height):
            if not picks:
                raise DataError(f"--columns: {name} {reason}")
            left_out[name] = "it looks like an id"
        elif picks and _parts_the_models(question.evaluation, samples[1].rows, name):
            left_out[name] = "the models' rows differ in it"
        elif (pooled := _pooled(samples, name, picks)).n_unique() > 1:
            axes.append(axis_of(pooled, declared.get(name)))
    return axes, left_out


def _parts_the_models(evaluation: Evaluation, rows: pl.DataFrame, name: str) -> bool:
    """Where each model has rows of its own, a slice by such a column lacks the others'."""
    are_apart = evaluation.model_rows or any(model.dataset for model in evaluation.models)
    if not (are_apart and evaluation.task.row_noun != "row" and GROUP_NAME in rows.columns):
        return False
    return rows.n_unique([GROUP_NAME, name]) > rows[GROUP_NAME].n_unique()


def _pooled(samples: Sequence[Sample], name: str, picks: bool) -> pl.Series:
    """Some of a column from both sides, whose files may differ in their types."""
    both = [thinned(sample.rows[name]) for sample in samples]
    both = list(map(typed, both)) if picks else both
    if not all(map(is_countable, both)) and both[0].dtype != both[1].dtype:
        both = list(map(spell, both))
    return pl.concat((each.to_frame() for each in both), how="vertical_relaxed").to_series()


def _marks(
    axes: Sequence[Axis], segments: Sequence[Segment], rows: pl.DataFrame
) -> list[pl.Series]:
    cells = [*(axis.cells(rows) for axis in axes), *(holds(each, rows) for each in segments)]
    return [pl.Series(marker(at)[0].column, each, pl.UInt16) for at, each in enumerate(cells)]


def _marked(
    slicings: Sequence[Slicing], name: str, marks: Marks, batch: pl.DataFrame
) -> pl.DataFrame:
    return (rows := within(slicings, name, batch)).with_columns(marks(rows))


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
