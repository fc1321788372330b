"""Sorting and grouping of integer keys, which NumPy does several times faster than Polars."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Array = NDArray[Any]

_TABLE_SLOTS_PER_ROW = 8
_POSITIONS = np.arange(2**19)


def _positions(count: int) -> Ints:
    return _POSITIONS[:count] if count <= len(_POSITIONS) else np.arange(count)


def sort_order(keys: Ints) -> tuple[Ints, Ints]:
    """The stable order of 64-bit keys, and the keys in that order.

    A plain sort is three times as fast as an argsort, so each row's position rides in the low
    bits. Where that pushes out bits that mattered, a second sort mends the few rows affected.
    """
    least = int(keys.min())
    position_bits = len(keys).bit_length()
    dropped_bits = max(0, (int(keys.max()) - least).bit_length() + position_bits - 64)
    packed = (keys - least).view(np.uint64)
    if dropped_bits:
        packed >>= dropped_bits
    packed <<= position_bits
    packed |= _positions(len(keys)).view(np.uint64)
    packed.sort()
    packed &= (1 << position_bits) - 1
    order = packed.view(np.int64)
    ordered = keys.take(order)
    if dropped_bits and (ordered[1:] < ordered[:-1]).any():
        mended = ordered.argsort(kind="stable")
        return order.take(mended), ordered.take(mended)
    return order, ordered


def distinct_rows(columns: Sequence[pl.Series]) -> tuple[Ints, Ints]:
    """Number the distinct rows from 0: each row's number, and a position that has each number.

    Integer columns without nulls are numbered in sorted order.
    """
    codes, span = _codes(columns[0])
    for column in columns[1:]:
        more, more_span = _codes(column)
        if span * more_span >= 2**63:
            codes, examples = _number(codes, span)
            span = len(examples)
        codes *= more_span
        codes += more
        span *= more_span
    return _number(codes, span)


def _codes(column: pl.Series) -> tuple[Ints, int]:
    """An integer from 0 for each value, and how many integers that takes."""
    if column.dtype == pl.String:
        column = column.cast(pl.Categorical)
    values = column.cast(pl.UInt8) if column.dtype == pl.Boolean else column.to_physical()
    if not values.dtype.is_integer() or _span(values) > 2**31:
        values = values.rank("dense")
    least: Any = values.min() or 0
    span = _span(values)
    if values.has_nulls():
        return (values - least).cast(pl.Int64).fill_null(span).to_numpy(writable=True), span + 1
    return np.subtract(values.to_numpy(), least, dtype=np.int64, casting="unsafe"), span


def _span(values: pl.Series) -> int:
    least: Any = values.min() or 0
    most: Any = values.max() or 0
    return int(most - least + 1)


def _number(codes: Ints, span: int) -> tuple[Ints, Ints]:
    if span <= min(_TABLE_SLOTS_PER_ROW * len(codes), 2**23):
        table = np.full(span, -1)
        table[codes] = _positions(len(codes))
        used = np.flatnonzero(table >= 0)
        examples = table[used]
        if len(used) == span:
            return codes, examples
        table[used] = np.arange(len(used))
        return table.take(codes), examples
    order, ordered = sort_order(codes)
    is_new = np.append(True, ordered[1:] != ordered[:-1])
    numbers = np.empty_like(codes)
    numbers[order] = is_new.cumsum() - 1
    return numbers, order[is_new]


def group_sums(groups: Ints, values: Array | None, count: int) -> Floats:
    """The sum of the values in each of `count` groups. Without values, the number of rows."""
    return np.bincount(groups, values, count).astype(np.float64, copy=False)


def running_sums(values: Floats, lengths: Ints) -> Floats:
    """Cumulative sums that start again for each group of consecutive values."""
    if len(lengths) == 1:
        return values.cumsum()
    starts = lengths.cumsum() - lengths
    # Scaling by a power of two is exact, and keeps a heavy group from drowning a light one.
    scale = np.ldexp(1.0, np.frexp(np.add.reduceat(values, starts))[1]).repeat(lengths)
    sums: Floats = (values / scale).cumsum()
    sums -= np.append(0.0, sums[starts[1:] - 1]).repeat(lengths)
    sums *= scale
    return sums
