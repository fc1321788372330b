"""Rows kept by the hash of their keys, on disk when memory runs short, and loaded as whole groups.

Neighbouring rows tend to share their keys, so keys are kept and hashed once for each run of rows.
A run's rows follow each other in the input, so it needs only the ROW of its first.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from operator import or_

import numpy as np
import polars as pl

from metricgate.core.errors import DataError
from metricgate.core.labels import is_text, spell
from metricgate.sources import ROW
from metricgate.summaries.arrays import Ints, sort_order
from metricgate.system.partitions import (
    PARTITIONS,
    Held,
    Partitioned,
    check_hashing,
    spans,
    spill,
    stacked,
)
from metricgate.system.space import Space

GROUP = "__group"

_LENGTH = "length"


@dataclass(frozen=True)
class _Block:
    runs: Partitioned  # the keys of each run of rows, its first ROW and its length
    rows: Partitioned

    def __sizeof__(self) -> int:
        return self.runs.__sizeof__() + self.rows.__sizeof__()


@dataclass(frozen=True)
class Spooled:
    """One part of a side, in all partitions or in a band of them."""

    blocks: Sequence[_Block]
    schema: pl.Schema | None  # of its rows; None without any
    hash_of_zero: int

    def band(self, start: int, stop: int) -> "Spooled":
        cut = (_Block(b.runs.band(start, stop), b.rows.band(start, stop)) for b in self.blocks)
        return replace(self, blocks=list(cut))

    def bands(self, count: int) -> list["Spooled"]:
        bounds = (PARTITIONS * at // count for at in range(count + 1))
        return [self.band(start, stop) for start, stop in pairwise(bounds)]

    def __sizeof__(self) -> int:
        return sum(block.__sizeof__() for block in self.blocks)


class Spool:
    """Takes a side's batches, in any order and from any number of threads."""

    def __init__(self, keys: Sequence[str], unwanted: Sequence[str], space: Space) -> None:
        self._keys, self._unwanted, self._space = keys, {*keys, *unwanted}, space
        self._in_memory: list[_Block] = []
        self._on_disk: list[_Block] = []
        self._schema: pl.Schema | None = None
        self._bytes = 0
        space.writers += 1

    def add(self, batch: pl.DataFrame) -> None:
        if batch.is_empty():
            return
        rows, space = batch.drop(self._unwanted), self._space
        keys = pl.DataFrame({str(at): batch[name] for at, name in enumerate(self._keys)})
        block, self._schema = _partitioned(keys, rows), rows.schema
        with space.lock:
            self._in_memory.append(block)
            self._bytes += block.__sizeof__()
            space.held += block.__sizeof__()
            if not space.is_worth_spilling(self._bytes):
                return
            blocks, size, self._in_memory, self._bytes = self._in_memory, self._bytes, [], 0
        runs = spill([each.runs for each in blocks], space)
        self._on_disk.append(_Block(runs, spill([each.rows for each in blocks], space)))
        with space.lock:
            space.held -= size

    def finish(self) -> Spooled:
        return Spooled(self._on_disk + self._in_memory, self._schema, _hash_of_zero())


def is_new(columns: pl.DataFrame) -> pl.Series:
    """Which rows differ from the one before. The first does."""
    others = max(columns.height - 1, 0)
    differs = reduce(or_, (each.slice(1).ne_missing(each.slice(0, others)) for each in columns))
    return pl.Series([True]).head(columns.height).append(differs).rechunk()


def _partitioned(keys: pl.DataFrame, rows: pl.DataFrame) -> _Block:
    is_start, places = is_new(keys), rows[ROW].to_numpy()
    if (skips := places[1:] != places[:-1] + 1).any():
        is_start |= pl.Series(np.append(True, skips))
    starts = is_start.arg_true().to_numpy()
    lengths = np.diff(starts, append=np.uint32(keys.height))
    runs = keys if len(starts) == keys.height else keys[starts]
    partition: Ints = np.zeros(runs.height, np.uint64)
    for key in runs:
        partition = partition * 31 + _hash(key)
    small = (partition >> 32).astype(np.uint8)
    order = small.argsort(kind="stable").astype(np.uint32)
    bounds = np.append(0, np.bincount(small, minlength=PARTITIONS).cumsum())
    starts, lengths = starts.take(order), lengths.take(order)
    runs = runs[order].with_columns(
        pl.Series(ROW, places.take(starts)), pl.Series(_LENGTH, lengths)
    )
    rows = rows.drop(ROW)[_positions(starts, lengths)]
    return _Block(
        Held(runs, bounds), Held(rows, np.append(0, lengths.cumsum())[bounds].astype(int))
    )


def _hash(key: pl.Series) -> Ints:
    """The same for 7, 7.0 and "7", since each side has its own types."""
    if key.dtype.is_integer() and key.dtype not in (pl.UInt64, pl.Int128, pl.UInt128):
        return key.cast(pl.Int64).hash(1).to_numpy()
    text = as_written(key)
    numbers, hashes = text.cast(pl.Int64, strict=False), text.hash(1)
    if numbers.count():
        hashes = numbers.hash(1).zip_with(numbers.is_not_null(), hashes)
    return hashes.to_numpy()


def _hash_of_zero() -> int:
    return int(_hash(pl.Series([0]))[0] ^ _hash(pl.Series(["zero"]))[0])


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


def _positions(starts: Ints, lengths: Ints) -> Ints:
    """The rows of these runs, one run after another."""
    ends = lengths.cumsum(dtype=np.uint32)
    if not len(ends) or ends[-1] == len(ends):
        return starts
    positions: Ints = (starts - (ends - lengths)).repeat(lengths)
    positions += np.arange(len(positions), dtype=np.uint32)
    return positions


def whole_groups(
    sides: Mapping[str, Sequence[Spooled]], space: Space, most_rows: int, too_large: DataError
) -> Iterator[tuple[pl.DataFrame, dict[str, pl.DataFrame]]]:
    """A band's groups, about a batch of rows at a time: their keys, and each side's rows."""
    parts = [part for each in sides.values() for part in each]
    check_hashing(part.hash_of_zero for part in parts)
    bounds = np.sum([block.rows.bounds for part in parts for block in part.blocks], axis=0)
    # Only one huge group can swell a partition like this.
    if (sizes := np.diff(bounds)).max() > 2 * sizes.min() + most_rows:
        raise too_large
    for start, stop in spans(bounds, 2 * space.range_rows):
        if bounds[stop] > bounds[start]:
            blocks = {
                name: [block for part in each for block in part.band(start, stop).blocks]
                for name, each in sides.items()
            }
            yield _numbered(blocks, space)


def _numbered(
    sides: Mapping[str, Sequence[_Block]], space: Space
) -> tuple[pl.DataFrame, dict[str, pl.DataFrame]]:
    """Groups are numbered as they turn up in the longest side, which then hardly has to move."""
    names = sorted(sides, key=lambda name: -sum(each.rows.bounds[-1] for each in sides[name]))
    runs = [stacked([block.runs for block in sides[name]], space) for name in names]
    columns = runs[0].drop(ROW, _LENGTH).columns
    keys = pl.DataFrame([pl.concat(alike([each[name] for each in runs])) for name in columns])
    first = keys.with_row_index().select(pl.col("index").min().over(columns)).to_series().to_numpy()
    is_first = first == np.arange(len(first))
    numbers = (is_first.cumsum(dtype=np.uint32) - 1).take(first)
    frames = {}
    ends = np.cumsum([each.height for each in runs])[:-1]
    for name, own, groups in zip(names, runs, np.split(numbers, ends), strict=True):
        rows, lengths = (
            stacked([each.rows for each in sides[name]], space),
            own[_LENGTH].to_numpy(),
        )
        places = own[ROW].to_numpy()
        if (groups[1:] < groups[:-1]).any():
            order, groups = sort_order(groups.astype(np.int64))
            starts, lengths = lengths.cumsum(dtype=np.uint32) - lengths, lengths.take(order)
            rows, places = rows[_positions(starts.take(order), lengths)], places.take(order)
        of_row = pl.Series(GROUP, groups.astype(np.uint32).repeat(lengths))
        frames[name] = rows.hstack(
            [pl.Series(ROW, _positions(places, lengths)), of_row.set_sorted()]
        )
    return keys.filter(is_first), {name: frames[name] for name in sides}
