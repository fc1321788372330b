"""Which columns `explain` searches where none are named: all that can be sliced."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

import polars as pl

from metricgate.core.errors import ConfigError, DataError
from metricgate.core.job import Evaluation, Job, SegmentSearch
from metricgate.core.labels import is_text, whole_numbers
from metricgate.language.nodes import Call
from metricgate.segments.axes import as_numbers, why_unsearchable
from metricgate.sources import is_pattern, open_dataset
from metricgate.sources.cells.conversion import says_no_value
from metricgate.sources.cells.times import looks_like_times
from metricgate.sources.column_uses import ColumnUse, columns_of, fold

MOST_COLUMNS = 100
_FIRST_ROWS, _MOST_IDS = 5_000, 5
_MOSTLY = 0.95


@dataclass
class Candidates:
    searched: list[str] = field(default_factory=list)
    ids: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)


def candidates(job: Job, evaluation: Evaluation, kept: Mapping[str, str]) -> Candidates:
    """Judged by the first rows, since ids and long texts are slow to read whole."""
    found, groups = Candidates(), evaluation.task.groups
    for side in evaluation.sides[:1] if groups and groups.keeps_rows else evaluation.sides:
        keys = list(groups.keys(side)) if groups else []
        rows = _first_rows(job, side, keys, kept)
        asked = replace(side, weak_segments=SegmentSearch(tuple(rows.columns), Call("")))
        constant = set(groups.constant(asked)) if groups else set()
        for column in map(typed, rows.drop(keys)):
            name = column.name
            if name in constant and rows.n_unique([*keys, name]) > rows.n_unique(keys):
                continue
            if column.dtype.is_temporal() or _mostly(column, looks_like_times):
                found.left_out[name] = "it is a time"
            elif not why_unsearchable(column, len(column)):
                found.searched.append(name)
            elif not (column.dtype.is_nested() or groups):
                found.ids.append(name)
                found.left_out[name] = "it looks like an id"
    declared = [key.column for slicing in evaluation.slicings for key in slicing if not key.every]
    searched = list(dict.fromkeys([*declared, *found.searched]))
    found.left_out |= dict.fromkeys(searched[MOST_COLUMNS:], f"at most {MOST_COLUMNS} are searched")
    return replace(found, searched=searched[:MOST_COLUMNS], ids=found.ids[:_MOST_IDS])


def _first_rows(
    job: Job, side: Evaluation, keys: list[str], kept: Mapping[str, str]
) -> pl.DataFrame:
    """Of the keys, and of the columns that the evaluation has no use for."""
    source = open_dataset(job, side.dataset, kept=kept)  # a query's result lasts as long as this
    plan = source.plan
    used = [*columns_of(replace(side, weak_segments=None), plan.names)]
    used += [side.model_rows.column] if side.model_rows else []
    taken = {fold(part) for name in used for part in (name, name.rpartition(".")[2])}
    columns = {}
    for name in [*keys, *(name for name in plan.names if fold(name) not in taken)]:
        with suppress(DataError, ConfigError):  # nested, repeated, or not in every file
            if not (is_pattern(name) or name.startswith("__")):  # as our own columns do
                columns[name] = plan.provide(ColumnUse(name, "key"))
    batch = next(source.joining.batches(_FIRST_ROWS))
    return pl.DataFrame({name: batch[column] for name, column in columns.items()})


def typed(column: pl.Series) -> pl.Series:
    """Text that holds numbers, as numbers. Codes with leading zeros stay text."""
    if not _mostly(
        column, lambda text: as_numbers(text).is_not_null() & ~text.str.contains(r"^0\d")
    ):
        return column
    numbers = as_numbers(column)
    whole = whole_numbers(numbers)
    return whole if whole.count() == numbers.count() else numbers


def _mostly(column: pl.Series, test: Callable[[pl.Series], pl.Series]) -> bool:
    if not is_text(column):
        return False
    text = column.gather_every(len(column) // _FIRST_ROWS + 1).cast(pl.String)
    text = text.filter(~says_no_value(text).fill_null(True))
    return bool(len(text)) and test(text).sum() >= _MOSTLY * len(text)
