"""Rows kept in partitions, on disk when memory runs short, and loaded as whole groups.

Neighbouring rows tend to share their keys, so keys are kept once for each run of rows. A run's
rows follow each other in the input, so it needs only the ROW of its first.

A group's partition comes from the hash of its keys. But where all sides' runs are few and in one
process's memory, groups fill the partitions as they turn up, so rows in order need not move.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import polars as pl

from metricgate.core.errors import DataError
from metricgate.sources import ROW
from metricgate.summaries.arrays import Ints, sort_order
from metricgate.summaries.groups.keys import hashes_of, is_new, numbered
from metricgate.summaries.groups.stretches import positions_in, reordered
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
_FEW_RUNS = 8  # times the rows of a range


@dataclass
class _Block:
    runs: Partitioned  # the keys of each run of rows, its first ROW and its length
    rows: Partitioned
    is_partitioned: bool = True

    @classmethod
    def of(cls, keys: pl.DataFrame, rows: pl.DataFrame) -> "_Block":
        is_start, places = is_new(keys), rows[ROW].to_numpy()
        if (skips := places[1:] != places[:-1] + 1).any():
            is_start |= pl.Series(np.append(True, skips))
        if is_start.sum() > 0.9 * keys.height:  # it is quicker to take each row as a run
            is_start |= True
        lengths = np.diff(is_start.arg_true().to_numpy(), append=np.uint32(keys.height))
        runs = keys.hstack([rows[ROW]]).filter(is_start).hstack([pl.Series(_LENGTH, lengths)])
        held_runs, held_rows = (Held(f, np.array([0, f.height])) for f in (runs, rows.drop(ROW)))
        return cls(held_runs, held_rows, is_partitioned=False)

    def partition(self, space: Space, numbers: Ints | None = None) -> None:
        """By each run's number, or else its hash. In place, so that no side is held twice."""
        if self.is_partitioned:
            return
        runs, rows = stacked([self.runs], space), stacked([self.rows], space)
        if numbers is None:
            numbers = (hashes_of(runs.drop(ROW, _LENGTH)) >> 32).astype(np.uint8)
        if not _is_sorted(numbers):
            order = numbers.argsort(kind="stable").astype(np.uint32)
            runs, rows = runs[order], reordered(rows, runs[_LENGTH].to_numpy(), order)
        bounds = np.append(0, np.bincount(numbers, minlength=PARTITIONS).cumsum())
        row_bounds = np.append(0, runs[_LENGTH].to_numpy().cumsum(dtype=int))[bounds]
        self.runs, self.rows, self.is_partitioned = Held(runs, bounds), Held(rows, row_bounds), True

    def band(self, start: int, stop: int) -> "_Block":
        return _Block(self.runs.band(start, stop), self.rows.band(start, stop))

    def __sizeof__(self) -> int:
        return self.runs.__sizeof__() + self.rows.__sizeof__()


@dataclass(frozen=True)
class Spooled:
    """One part of a side, in all partitions or in a band of them."""

    blocks: Sequence[_Block]
    schema: pl.Schema | None  # of its rows; None without any
    hash_of_zero: int

    def bands(self, count: int) -> list["Spooled"]:
        bounds = pairwise(PARTITIONS * at // count for at in range(count + 1))
        return [replace(self, blocks=[b.band(*ends) for b in self.blocks]) for ends in bounds]

    def __sizeof__(self) -> int:
        return sum(block.__sizeof__() for block in self.blocks)


class Spool:
    """Takes a side's batches, in any order and from any number of threads.

    One that `waits` leaves it to `partition_together` to put a few runs into their partitions.
    """

    def __init__(
        self, keys: Sequence[str], unwanted: Sequence[str], space: Space, *, waits: bool = False
    ) -> None:
        self._keys, self._unwanted, self._space = keys, {*keys, *unwanted}, space
        self._in_memory: list[tuple[int, _Block]] = []  # each with its first ROW
        self._on_disk: list[_Block] = []
        self._schema: pl.Schema | None = None
        self._bytes, self._runs_to_wait = 0, waits * _FEW_RUNS * space.range_rows
        space.writers += 1

    def add(self, batch: pl.DataFrame) -> None:
        if batch.is_empty():
            return
        rows, space = batch.drop(self._unwanted), self._space
        keys = pl.DataFrame({str(at): batch[name] for at, name in enumerate(self._keys)})
        block, self._schema = _Block.of(keys, rows), rows.schema
        self._runs_to_wait -= block.runs.bounds[-1]
        if self._runs_to_wait < 0:
            block.partition(space)
        with space.lock:
            self._in_memory.append((rows[ROW][0], block))
            self._bytes += block.__sizeof__()
            space.held += block.__sizeof__()
            if not space.is_worth_spilling(self._bytes):
                return
            blocks = [each for _, each in self._in_memory]
            size, self._in_memory, self._bytes, self._runs_to_wait = self._bytes, [], 0, 0
        for each in blocks:
            each.partition(space)
        runs = spill([each.runs for each in blocks], space)
        self._on_disk.append(_Block(runs, spill([each.rows for each in blocks], space)))
        with space.lock:
            space.held -= size

    def finish(self) -> Spooled:
        held = [block for _, block in sorted(self._in_memory, key=lambda each: each[0])]
        zero = int(hashes_of(pl.DataFrame({"number": [0], "text": ["zero"]}))[0])
        return Spooled(self._on_disk + held, self._schema, zero)


def partition_together(sides: Sequence[Spooled], space: Space) -> None:
    """Ends the wait of all sides' spools."""
    longest_first = sorted((side.blocks for side in sides), key=_rows_in, reverse=True)
    blocks = [block for side in longest_first for block in side]
    ends = np.cumsum([block.runs.bounds[-1] for block in blocks])
    if ends[-1] > _FEW_RUNS * space.range_rows or any(each.is_partitioned for each in blocks):
        for block in blocks:
            block.partition(space)
        return
    runs = [stacked([block.runs], space) for block in blocks]
    _, groups = numbered([each.drop(ROW, _LENGTH) for each in runs])
    sizes = np.bincount(groups, pl.concat(each[_LENGTH] for each in runs).to_numpy())
    of_group = ((sizes.cumsum() - sizes) * PARTITIONS / sizes.sum()).astype(np.uint8)
    for block, numbers in zip(blocks, np.split(of_group.take(groups), ends[:-1]), strict=True):
        block.partition(space, numbers)


def whole_groups(
    sides: Mapping[str, Sequence[Spooled]], space: Space, most_rows: int, too_large: DataError
) -> Iterator[tuple[pl.DataFrame, dict[str, pl.DataFrame]]]:
    """A band's groups, about a batch of rows at a time: their keys, and each side's rows."""
    check_hashing(part.hash_of_zero for parts in sides.values() for part in parts)
    blocks = {name: [b for part in parts for b in part.blocks] for name, parts in sides.items()}
    bounds = np.sum([block.rows.bounds for side in blocks.values() for block in side], axis=0)
    # Only one huge group can swell a partition like this.
    if (sizes := np.diff(bounds)).max() > 2 * sizes.min() + most_rows:
        raise too_large
    for start, stop in spans(bounds, 2 * space.range_rows):
        if bounds[stop] > bounds[start]:
            yield _loaded({name: _band(side, start, stop) for name, side in blocks.items()}, space)


def _band(blocks: Sequence[_Block], start: int, stop: int) -> list[_Block]:
    """Those that have rows in these partitions, or else one that shows the columns."""
    filled = [each for each in blocks if each.rows.bounds[stop] > each.rows.bounds[start]]
    return [each.band(start, stop) for each in filled or blocks[:1]]


def _loaded(
    sides: Mapping[str, Sequence[_Block]], space: Space
) -> tuple[pl.DataFrame, dict[str, pl.DataFrame]]:
    """Groups are numbered as they turn up in the longest side, which then hardly has to move."""
    names = sorted(sides, key=lambda name: -_rows_in(sides[name]))
    runs = [stacked([block.runs for block in sides[name]], space) for name in names]
    keys, numbers = numbered([each.drop(ROW, _LENGTH) for each in runs])
    frames = {}
    ends = np.cumsum([each.height for each in runs])[:-1]
    for name, own, groups in zip(names, runs, np.split(numbers, ends), strict=True):
        rows = stacked([block.rows for block in sides[name]], space)
        places, lengths = own[ROW].to_numpy(), own[_LENGTH].to_numpy()
        if not _is_sorted(groups):
            order, groups = sort_order(groups.astype(np.int64))
            rows = reordered(rows, lengths, order.astype(np.uint32))
            places, lengths = places.take(order), lengths.take(order)
        of_row = groups.astype(np.uint32)
        if len(lengths) < rows.height:
            of_row, places = of_row.repeat(lengths), positions_in(places, lengths)
        frames[name] = rows.hstack([pl.Series(ROW, places), pl.Series(GROUP, of_row).set_sorted()])
    return keys, {name: frames[name] for name in sides}


def _rows_in(blocks: Sequence[_Block]) -> int:
    return int(sum(each.rows.bounds[-1] for each in blocks))


def _is_sorted(numbers: Ints) -> bool:
    return bool((numbers[1:] >= numbers[:-1]).all())
