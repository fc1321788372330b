"""Slices: which rows belong together, and what each group is called.

Rows are grouped once for each widest cross that the config declares. Such a group is a cell,
and the slices of narrower crosses are rolled up from cells.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from threading import Lock

import numpy as np
import polars as pl

from metricgate.core.errors import DataError
from metricgate.core.job import Evaluation, SliceKey, Slicing
from metricgate.core.labels import as_text, without_point
from metricgate.core.tables import MISSING, OVERALL
from metricgate.summaries.arrays import Ints, distinct_rows

MAX_SLICES = 200_000
MAX_SLICES_WITH_INTERVALS = 20_000

_WHOLE_DAYS = ("d", "w", "mo", "q", "y")
_MONTHS = {"mo": 1, "q": 3, "y": 12}
_DAY = 86_400
_SECONDS = {"h": 3_600, "d": _DAY, "w": 7 * _DAY}
_SECONDS |= {name: round(months * 30.436875 * _DAY) for name, months in _MONTHS.items()}


def key_values(key: SliceKey, column: pl.Series) -> pl.Series:
    """What the rows of a slice have in common: a value, a bin's number or a window's start."""
    if key.quantiles:
        values = column.cast(pl.Float64).fill_nan(None)
        cuts_passed = pl.Series(np.searchsorted(key.cuts[:-1], values.to_numpy()), dtype=pl.UInt16)
        return cuts_passed.set(values.is_null(), None) if values.has_nulls() else cuts_passed
    if key.bins:
        value = pl.first().fill_nan(None) if column.dtype.is_float() else pl.first()
        edges_passed = pl.sum_horizontal((value >= edge for edge in key.bins), ignore_nulls=False)
        return column.to_frame().select(edges_passed).to_series()
    if key.every is None:
        return column
    if column.dtype == pl.Date:
        return column.dt.truncate(key.every)
    # In nanoseconds, a window's start or a local time can lie outside the years 1677 to 2262.
    column = column.dt.cast_time_unit("us")
    # Time zones are slow, and every zone's windows start on a whole minute of UTC.
    minutes = column if key.every.endswith("s") else column.dt.truncate("1m")
    numbers, examples = distinct_rows([minutes.dt.epoch("s")])
    local = minutes.gather(examples).dt.convert_time_zone(key.timezone)
    if key.every.endswith(_WHOLE_DAYS):
        return local.dt.date().dt.truncate(key.every).gather(numbers)
    return local.dt.truncate(key.every).gather(numbers)


def quantile_names(key: SliceKey) -> list[str]:
    """The slice that holds each quantile: q03/10, or q01-07/10 where several share one.

    A name says which share of the rows it means, so that no rule takes one share for another.
    """
    names, width = [], len(str(key.quantiles))
    for _, sharing in groupby(range(len(key.cuts)), key.cuts.__getitem__):
        numbers = [f"{at + 1:0{width}}" for at in sharing]
        span = numbers[0] if len(numbers) == 1 else f"{numbers[0]}-{numbers[-1]}"
        names += [f"q{span}/{key.quantiles}"] * len(numbers)
    return names


def window_numbers(key: SliceKey, column: pl.Series) -> Ints:
    """Each row's window of time, numbered so that the next window has the next number."""
    assert key.every is not None
    length = key.every.lstrip("0123456789")
    starts = key_values(key, column)
    if starts.dtype == pl.Datetime:
        starts = starts.dt.replace_time_zone(None)
    # Months differ in length, and begin up to three days before their average does.
    seconds = starts.dt.epoch("s").to_numpy() + (5 * _DAY if length in _MONTHS else 0)
    numbers: Ints = seconds // _SECONDS[length] // int(key.every.removesuffix(length))
    return numbers


class CellIndex:
    """Numbers the cells of one cross as they turn up. Threads may share it."""

    def __init__(self, cross: Slicing, evaluation: str, limit: int) -> None:
        self.cross, self._evaluation, self._limit = cross, evaluation, limit
        self.cells = pl.DataFrame()  # a column for each key, a row for each cell
        self._lock = Lock()

    def __len__(self) -> int:
        return self.cells.height if self.cross else 1

    def numbers(self, keys: Sequence[pl.Series]) -> Ints:
        """The cell of each of these distinct combinations of key values."""
        if not self.cross:
            return np.zeros(1, np.int64)
        wanted = pl.DataFrame({str(index): values for index, values in enumerate(keys)})
        with self._lock:
            known = self.cells if self.cells.width else wanted.clear()
            both = pl.concat([known, wanted])
            numbers, examples = distinct_rows(both.get_columns())
            cell_of = np.full(len(examples), -1)
            cell_of[numbers[: known.height]] = np.arange(known.height)
            cells = cell_of[numbers[known.height :]]
            is_new = cells < 0
            cells[is_new] = np.arange(known.height, len(examples))
            self._refuse_too_many(len(examples))
            if is_new.any():
                self.cells = pl.concat([known, wanted.filter(is_new)], rechunk=True)
        return cells

    def _refuse_too_many(self, count: int) -> None:
        if count > self._limit:
            with_intervals = " with intervals" if self._limit < MAX_SLICES else ""
            raise DataError(
                f"{self._evaluation}: slicing by {' and '.join(k.column for k in self.cross)} "
                f"gives more than {self._limit:,} slices, the limit{with_intervals}. Is it an id, "
                "a measurement or a timestamp? Slice numbers with `bins` or `quantiles`, and times "
                "with `every`."
            )


def cell_indexes(evaluation: Evaluation) -> list[CellIndex]:
    """An empty index for each cross that no wider one contains."""
    crosses: list[Slicing] = []
    for slicing in sorted(evaluation.slicings, key=len, reverse=True):
        if not any(set(slicing) <= set(cross) for cross in crosses):
            crosses.append(slicing)
    limit = MAX_SLICES_WITH_INTERVALS if evaluation.needs_replicates else MAX_SLICES
    return [CellIndex(cross, evaluation.name, limit) for cross in crosses or [()]]


@dataclass(frozen=True)
class Rollup:
    """How the slices of one slicing are made from the cells of a cross."""

    cross: int
    slice_of_cell: Ints
    count: int


def slices_of_rows(slicing: Slicing, rows: pl.DataFrame) -> pl.Series:
    """The name of each row's slice."""
    keys, index = (
        [key_values(key, rows[key.column]) for key in slicing],
        CellIndex(slicing, "", MAX_SLICES),
    )
    of_row, examples = distinct_rows(keys)
    cells = index.numbers([key.gather(examples) for key in keys])
    rollup, names = name_slices(slicing, [index])
    return names["slice"].gather(rollup.slice_of_cell[cells][of_row])


def name_slices(slicing: Slicing, indexes: Sequence[CellIndex]) -> tuple[Rollup, pl.DataFrame]:
    """The slicing's slices in display order, rolled up from the smallest cross that has them."""
    cross = min(
        (at for at, index in enumerate(indexes) if set(slicing) <= set(index.cross)),
        key=lambda at: len(indexes[at]),
    )
    index = indexes[cross]
    if not slicing:
        no_parts = pl.Series([[]], dtype=pl.List(pl.String))
        names = pl.DataFrame({"slice": [OVERALL], "slice_keys": no_parts, "slice_values": no_parts})
        return Rollup(cross, np.zeros(len(index), np.int64), 1), names
    columns = [index.cells.to_series(index.cross.index(key)) for key in slicing]
    texts = [slice_text(key, column) for key, column in zip(slicing, columns, strict=True)]
    slice_of_cell, examples = distinct_rows(list(map(display_rank, columns, texts)))
    values = [pl.lit(text.gather(examples)) for text in texts]
    pairs = (key.column + "=" + _unambiguous(v) for key, v in zip(slicing, values, strict=True))
    names = pl.select(
        slice=pl.concat_str(pairs, separator=", "),
        slice_keys=pl.lit([key.column for key in slicing]),
        slice_values=pl.concat_list(values),
    )
    return Rollup(cross, slice_of_cell, len(examples)), names


def slice_text(key: SliceKey, values: pl.Series) -> pl.Series:
    if key.quantiles:
        return pl.Series(quantile_names(key) or [None], dtype=pl.String).gather(values)
    if key.bins:
        edges = ["-inf", *_plain_numbers(pl.Series(key.bins, dtype=pl.Float64)), "inf"]
        return pl.Series([f"[{low}, {high})" for low, high in pairwise(edges)]).gather(values)
    if values.dtype.is_float():
        return _plain_numbers(values.fill_nan(None))
    if key.every and values.dtype == pl.Datetime:
        # The offset tells apart the two hours that share a name when clocks go back.
        seconds = ":%S" if key.every.endswith("s") else ""
        return values.dt.to_string(f"%Y-%m-%dT%H:%M{seconds}%:z")
    return as_text(values).replace("", None)


def _plain_numbers(numbers: pl.Series) -> pl.Series:
    return without_point(numbers).replace("-0", "0")


def display_rank(values: pl.Series, text: pl.Series) -> pl.Series:
    """Numbers and times in their own order, text alphabetically, and the missing last."""
    if values.dtype.is_numeric() or values.dtype.is_temporal():
        order = [values]
    else:
        order = [text.cast(pl.Float64, strict=False).fill_null(float("inf")), text]
    keys = pl.DataFrame({str(at): column for at, column in enumerate(order)})
    rank = pl.when(pl.lit(text).is_not_null()).then(pl.struct(pl.all()).rank("dense"))
    return keys.select(rank.fill_null(len(text) + 1)).to_series()


def _unambiguous(value: pl.Expr) -> pl.Expr:
    """Quote a value that would read as a missing one, or as the start of another key."""
    confusing = (value == MISSING) | value.str.contains(r'(?s)^"|, .*=')
    quoted = '"' + value.str.replace_all('"', '""', literal=True) + '"'
    return pl.when(confusing).then(quoted).otherwise(value).fill_null(MISSING)
