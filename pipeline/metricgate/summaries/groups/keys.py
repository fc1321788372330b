"""The keys of groups: when they are equal, whatever their types, and how they are written."""

from collections.abc import Sequence
from functools import reduce
from operator import or_

import numpy as np
import polars as pl

from metricgate.core.labels import is_text, spell
from metricgate.summaries.arrays import Ints


def as_written(ids: pl.Series) -> pl.Series:
    """Ids as text. Unlike in labels, the texts "7" and "7.0" differ."""
    return ids.cast(pl.String) if is_text(ids) else spell(ids)


def names_of(keys: pl.DataFrame) -> pl.Series:
    return pl.select(pl.concat_str(map(as_written, keys), separator=", ")).to_series()


def alike(keys: Sequence[pl.Series]) -> list[pl.Series]:
    """Several sides' ids in one type, so that 7 in one is "7" in another."""
    if len({key.dtype for key in keys}) == 1:
        return list(keys)
    if all(key.dtype.is_integer() for key in keys):
        is_wide = any(key.dtype in (pl.UInt64, pl.Int128) for key in keys)
        return [key.cast(pl.Int128 if is_wide else pl.Int64) for key in keys]
    return list(map(as_written, keys))


def hashes_of(keys: pl.DataFrame) -> Ints:
    """The same for 7, 7.0 and "7", since each side has its own types."""
    return reduce(lambda hashes, more: hashes * 31 + more, map(_hash, keys))


def _hash(key: pl.Series) -> Ints:
    if key.dtype.is_integer() and key.dtype not in (pl.UInt64, pl.Int128, pl.UInt128):
        return key.cast(pl.Int64).hash(1).to_numpy()
    text = as_written(key)
    numbers, hashes = text.cast(pl.Int64, strict=False), text.hash(1)
    if numbers.count():
        hashes = numbers.hash(1).zip_with(numbers.is_not_null(), hashes)
    return hashes.to_numpy()


def is_new(columns: pl.DataFrame) -> pl.Series:
    """Which rows differ from the one before. The first does."""
    differs = _differ(columns.slice(1), columns.slice(0, max(columns.height - 1, 0)))
    return pl.Series([True]).head(columns.height).append(differs).rechunk()


def _differ(some: pl.DataFrame, others: pl.DataFrame) -> pl.Series:
    return reduce(or_, map(pl.Series.ne_missing, some, others))


def numbered(sides: Sequence[pl.DataFrame]) -> tuple[pl.DataFrame, Ints]:
    """The distinct keys as they turn up, one side after another, and each row's place in those."""
    keys = pl.DataFrame(pl.concat(alike(each), rechunk=True) for each in zip(*sides, strict=True))
    first, rows = _first_equal(keys), np.arange(keys.height, dtype=np.uint32)
    is_first = first == rows
    return keys.filter(is_first), (is_first.cumsum(dtype=np.uint32) - 1).take(first)


def _first_equal(keys: pl.DataFrame) -> Ints:
    """For each row, the first with its keys. A table of hashes leaves Polars only the clashes."""
    bits = keys.height.bit_length() + 1
    slots = (keys.hash_rows().to_numpy() >> 64 - bits).view(np.int64)
    table = np.full(1 << bits, keys.height, np.uint32)
    np.minimum.at(table, slots, np.arange(keys.height, dtype=np.uint32))
    first: Ints = table.take(slots)
    clashes = _differ(keys, keys[first]).arg_true()
    found = keys[clashes].with_columns(row=clashes).select(pl.min("row").over(keys.columns))
    first[clashes.to_numpy()] = found.to_series().to_numpy()
    return first
