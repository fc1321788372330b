"""What `explain` finds, and what it can tell from the stored slices alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import polars as pl

from metricgate.core.errors import DataError
from metricgate.core.job import Direction
from metricgate.explain.question import Question
from metricgate.metrics import direction
from metricgate.metrics.registry import find
from metricgate.segments.split import Change, Split, concentration, split_by_slicing, volume_share

Cause = Literal["none", "chance", "mix", "both", "model", "unknown"]

# `part` is the share of the whole change. It is null where the metric cannot be split.
SEGMENTS = pl.Schema(
    {
        "slice": pl.String,
        "before": pl.Float64,
        "after": pl.Float64,
        "rows": pl.Int64,
        "part": pl.Float64,
    }
)
_ERRORS = 3  # for a stored slice, which is one of many


@dataclass(frozen=True)
class Explanation:
    question: Question
    change: Change
    cause: Cause
    columns: Mapping[str, Split]
    segments: pl.DataFrame  # of SEGMENTS, by their part of the change
    is_from_rows: bool
    shifted: Sequence[str] = ()  # the columns whose mix is another
    shifted_class: tuple[str, Change] | None = None  # a true class, and its share of the rows
    sizes: Change | None = None  # the number of rows, if a total has changed with it
    left_out: Mapping[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()
    worst_rows: pl.DataFrame | None = None


def better_way(question: Question, change: Change) -> Direction:
    """A metric without a direction is taken to have gone the wrong way."""
    return direction(question.metric, question.evaluation) or (
        "lower" if change.size > 0 else "higher"
    )


def is_worse(change: Change, better: Direction) -> bool:
    return change.size < 0 if better == "higher" else change.size > 0


def cause_of(mix_share: float, *, is_clear_within: bool, has_segments: bool) -> Cause:
    if mix_share < 1 / 3:
        return "model"
    return "both" if has_segments or (is_clear_within and mix_share < 0.9) else "mix"


def telling_sizes(splits: Mapping[str, Split]) -> Change | None:
    """The number of rows before and after, if that accounts for much of a total's change."""
    totals = [each for each in splits.values() if each.is_total][:1]
    return next((t.sizes for t in totals if volume_share(t.change, t.sizes) > 1 / 3), None)


def from_stored_slices(question: Question, why: Sequence[str]) -> Explanation:
    sides = question.stored(question.before), question.stored(question.after)
    wholes = [side.filter(slice=question.slice).drop_nulls("value") for side in sides]
    for subject, whole in zip((question.before, question.after), wholes, strict=True):
        if whole.is_empty():
            raise DataError(
                *why, f"Version {subject.run.version} stored no {question.metric} either."
            )
    change = Change(*(whole["value"][0] for whole in wholes))
    keys = (key for slicing in question.evaluation.slicings for key in slicing)
    windows = set() if question.is_paired else {key.column for key in keys if key.every}
    columns = split_by_slicing(*sides, question.slice, windows)
    errors = _errors_of_changes(question, sides)
    is_chance = (pl.col("after") - pl.col("before")).abs() < _ERRORS * pl.col("error")
    leaders = [
        each.leaders()
        .join(errors, on="slice", how="left", maintain_order="left")
        .filter(~is_chance.fill_null(False))
        for each in columns.values()
    ]
    found = max(filter(len, leaders), key=concentration, default=SEGMENTS.to_frame())
    mixed = max(columns, key=lambda name: columns[name].mix_share, default=None)
    is_split = any(each.is_exact for each in columns.values())
    error = errors.filter(slice=question.slice)["error"][0] or 0
    cause: Cause = "unknown"
    if not is_worse(change, better_way(question, change)):
        cause, found = "none", found.clear()
    elif abs(change.size) < 2 * error and found.is_empty():
        cause = "chance"
    elif mixed and columns[mixed].is_exact:
        within = (columns[mixed].within or 0) / change.size * abs(change.size)
        cause = cause_of(
            columns[mixed].mix_share, is_clear_within=within > 2 * error, has_segments=False
        )
    said = "Only the stored slices were compared, and no held-out rows confirm them."
    return Explanation(
        question,
        change,
        cause,
        columns,
        found.select(list(SEGMENTS)).with_columns(part=pl.when(is_split).then("part")),
        is_from_rows=False,
        shifted=[mixed] if mixed and cause in ("mix", "both") else [],
        sizes=telling_sizes(columns),
        notes=[*why, said if columns else "The two runs stored no slices to compare."],
    )


def _errors_of_changes(question: Question, sides: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """As stored or, for a share of independent rows, the most that its denominator allows."""
    declared, value = find(question.metric.name, question.evaluation.task), pl.col("value")
    variance = pl.col("standard_error") ** 2
    if declared and (declared.low, declared.high) == (0, 1) and question.evaluation.has_plain_rows:
        size = pl.col("denominator")
        likely = (value * size + 2) / (size + 4)
        variance = variance.fill_null(likely * (1 - likely) / size)
    before, after = (side.select("slice", variance=variance) for side in sides)
    error = (pl.col("variance") + pl.col("variance_right")).sqrt()
    return before.join(after, on="slice").select("slice", error=error)
