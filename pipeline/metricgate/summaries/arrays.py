"""Sorting and grouping of integer keys, which NumPy does several times faster than Polars."""

from collections.abc import Sequence
from typing import Any, cast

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
            codes, examples = distinct_numbers(codes.astype(np.int64), span)
            span = len(examples)
        span *= more_span
        dtype = np.uint32 if span < 2**32 else np.int64
        codes = np.multiply(codes, more_span, dtype=dtype, casting="unsafe")
        np.add(codes, more, out=codes, dtype=dtype, casting="unsafe")
    return distinct_numbers(codes.astype(np.int64), span)


def _codes(column: pl.Series) -> tuple[Ints, int]:
    """An integer from 0 for each value, and how many integers that takes."""
    if column.dtype == pl.String:
        column = column.cast(pl.Categorical)
    values = column.cast(pl.UInt8) if column.dtype == pl.Boolean else column.to_physical()
    least, span = _extent(values) if values.dtype.is_integer() else (0, 2**63)
    if span > 2**31 or values.dtype in (pl.Int128, pl.UInt128):
        values = values.rank("dense")
        least, span = _extent(values)
    codes = (values.fill_null(least) if values.has_nulls() else values).to_numpy()
    if least:  # where the difference overflows, it is still right without a sign
        codes = (codes - least).view(f"u{codes.itemsize}")
    if values.has_nulls():
        return np.where(values.is_null().to_numpy(), span, codes.astype(np.int64)), span + 1
    return codes, span


def _extent(values: pl.Series) -> tuple[int, int]:
    least, most = (cast(int, end or 0) for end in (values.min(), values.max()))
    return least, most - least + 1


def _fits_a_table(span: int, rows: int) -> bool:
    return span <= min(_TABLE_SLOTS_PER_ROW * rows, 2**24)


def distinct_numbers(codes: Ints, span: int) -> tuple[Ints, Ints]:
    """As `distinct_rows`, for integers from 0 and below `span`."""
    if _fits_a_table(span, len(codes)):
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
    is_new.cumsum(out=ordered)  # arrays are reused: there may be tens of millions of rows
    ordered -= 1
    numbers = np.empty_like(codes)
    numbers[order] = ordered
    return numbers, order.compress(is_new)


def group_sums(groups: Ints, values: Array | None, count: int) -> Floats:
    """The sum of the values in each of `count` groups. Without values, the number of rows."""
    if count == 1:  # ten times as fast
        with np.errstate(invalid="ignore", over="ignore"):
            return np.array([len(groups) if values is None else values.sum(dtype=float)], float)
    return np.bincount(groups, values, count).astype(np.float64, copy=False)


def sparse_sums(slots: Ints, values: Floats, span: int) -> tuple[Ints, Floats]:
    """The slots below `span` that occur, and the sum of each one's positive values."""
    if _fits_a_table(span, len(slots)):
        sums = group_sums(slots, values, span)
        used = np.flatnonzero(sums > 0)
        return used, sums.take(used)
    numbers, examples = distinct_numbers(slots, span)
    return slots.take(examples), group_sums(numbers, values, len(examples))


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
