"""Reducing one side's batches: numbers to sorted runs, and text and missing values to counts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from threading import Lock
from zlib import crc32

import numpy as np
import polars as pl

from metricgate.core.errors import DataError
from metricgate.core.job import Evaluation
from metricgate.core.labels import meanings
from metricgate.sources.cells.conversion import says_no_value
from metricgate.summaries.arrays import Array
from metricgate.summaries.buckets import text_seeds
from metricgate.summaries.contrast.declaration import Kind
from metricgate.summaries.ordering.runs import Run, RunWriter
from metricgate.summaries.ordering.sorting import Rows
from metricgate.summaries.ordering.steps import rising_keys, sorted_keys
from metricgate.summaries.ordering.walk import cell_column
from metricgate.summaries.slices import cell_indexes
from metricgate.summaries.summariser import Pile, group_rows
from metricgate.system.space import Space

MOST_VALUES = 50_000  # of a column of text

COUNTS = pl.Schema(
    {"cell": pl.Int64(), "value": pl.String(), "weight": pl.Float64(), "square": pl.Float64()}
)


@dataclass(frozen=True)
class HeldColumn:
    """One column of one part of a side."""

    cells: list[pl.DataFrame]  # for each cross: what the cell numbers stand for
    runs: list[Run]
    counts: list[pl.DataFrame]  # for each cross

    def __sizeof__(self) -> int:
        counted = sum(int(each.estimated_size()) for each in self.counts)
        return counted + sum(run.__sizeof__() for run in self.runs)


@dataclass
class Outline:
    """What is small enough to fetch of a part."""

    cells: list[pl.DataFrame] = field(default_factory=list)
    rows: int = 0
    kinds: dict[str, Kind] = field(default_factory=dict)
    checksum: int = 0


class SideCollector:
    """Takes a side's batches, in any order and from any number of threads."""

    def __init__(self, side: Evaluation, columns: Sequence[str], space: Space) -> None:
        self._side, self._indexes = side, cell_indexes(side)
        self._writers = {name: RunWriter(space) for name in columns}
        self._counts = {
            name: [Pile(partial(self._merged, name), MOST_VALUES) for _ in self._indexes]
            for name in columns
        }
        self._outline, self._lock = Outline(), Lock()

    def add(self, batch: pl.DataFrame) -> None:
        side, weight = self._side, self._side.weight
        if weight and batch[weight].min() == 0:
            batch = batch.filter(batch[weight] > 0)
        if not batch.height:
            return
        carried: Rows = {"weight": batch[weight].cast(pl.Float64).to_numpy()} if weight else {}
        checksum = _checksum(carried["weight"]) if weight else 0
        for cross, index in enumerate(self._indexes):
            if index.cross:
                groups = group_rows(batch, index)
                cells = groups.cells.astype(np.min_scalar_type(len(index)))
                carried[cell_column(cross)] = cells.take(groups.of_row)
        assert side.task.contrast
        for values in side.task.contrast.values(side, batch):
            if values.name not in self._writers:
                continue
            if values.dtype.is_float():
                checksum += self._add_numbers(values, carried) * _factor(values.name)
            else:
                self._count(values, carried)
        with self._lock:
            self._outline.rows += batch.height
            self._outline.checksum += checksum

    def finish(self) -> tuple[Outline, dict[str, HeldColumn]]:
        self._outline.cells = cells = [index.cells for index in self._indexes]
        return self._outline, {
            name: HeldColumn(cells, writer.runs, self._total_counts(name))
            for name, writer in self._writers.items()
        }

    def _add_numbers(self, values: pl.Series, carried: Rows) -> int:
        name, numbers = values.name, values.cast(pl.Float64).to_numpy()
        if np.isnan(numbers.min()):
            is_missing = np.isnan(numbers)
            nothing = pl.Series(name, dtype=pl.String).clear(int(is_missing.sum()))
            self._count(nothing, {key: column[is_missing] for key, column in carried.items()})
            numbers = numbers[~is_missing]
            carried = {key: column[~is_missing] for key, column in carried.items()}
        if len(numbers):
            self._outline.kinds[name] = "short numbers" if values.dtype == pl.Float32 else "numbers"
        keys = rising_keys(numbers) if carried else sorted_keys(numbers)
        self._writers[name].add({"key": keys, **carried}, is_sorted=not carried)
        return 0 if self._side.models else _checksum(keys)

    def _count(self, values: pl.Series, carried: Mapping[str, Array]) -> None:
        rows, weight = pl.DataFrame({"value": values, **carried}).lazy(), pl.col("weight")
        weight, square = (
            (weight.sum(), (weight * weight).sum()) if "weight" in carried else [pl.len()] * 2
        )
        for cross, pile in enumerate(self._counts[values.name]):
            cell = [pl.col(name).alias("cell")] if (name := cell_column(cross)) in carried else []
            counts = rows.group_by(*cell, "value").agg(weight=weight, square=square, rows=pl.len())
            counts = counts.with_columns(pl.col("rows").cast(pl.UInt64), cell="cell" if cell else 0)
            pile.add(counts.cast(COUNTS).collect(engine="in-memory"))

    def _merged(self, column: str, counts: pl.DataFrame) -> pl.DataFrame:
        if len(texts := (counts := merge(counts))["value"].unique()) > MOST_VALUES:
            refuse_too_many(meanings(texts), column, self._side)
        return counts

    def _total_counts(self, column: str) -> list[pl.DataFrame]:
        """For each cross. Texts are read for their meaning only here, where they are few."""
        totals = [pile.total() for pile in self._counts[column]]
        if totals[0].is_empty():
            return totals
        totals = [each.with_columns(value=meanings(each["value"])) for each in totals]
        texts, rows = totals[0].drop_nulls("value")[["value", "rows"]]
        if not says_no_value(texts.unique()).all():  # a column of NA alone may be one of numbers
            self._outline.kinds[column] = "text"
        if len(texts) and not self._side.models:
            checksum = int((text_seeds(texts) * rows.to_numpy()).sum())
            self._outline.checksum += checksum * _factor(column)
        return [each[COUNTS.names()] for each in totals]


def refuse_too_many(texts: pl.Series, column: str, side: Evaluation) -> None:
    if texts.drop_nulls().n_unique() > MOST_VALUES:
        raise DataError(
            f"{side.name}: {column} has more than {MOST_VALUES:,} different values in "
            f"{side.dataset}, the limit for text. Is it an id or free text? Leave it out, or "
            "group its values under the dataset's columns."
        )


def merge(counts: pl.DataFrame) -> pl.DataFrame:
    return counts.group_by("cell", "value").sum()


def _factor(column: str) -> int:
    """So that the checksum changes when two columns swap their values."""
    return 2 * crc32(column.encode()) + 1


def _checksum(values: Array) -> int:
    """Round numbers differ only in their high bits, which a sum of 64 would soon push out."""
    return int(np.ascontiguousarray(values).view(np.uint32).sum(dtype=np.uint64))
