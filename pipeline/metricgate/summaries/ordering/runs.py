"""Rows sorted by an integer key, in runs that move to disk when memory runs short.

Reading back cuts all runs at the same keys, into ranges small enough to sort within the CPU's
cache. Rows with equal keys always share a range.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias, cast

import numpy as np

from metricgate.summaries.arrays import Array, Ints
from metricgate.summaries.ordering.sorting import Rows, sort_rows
from metricgate.system.space import OnDisk, Space, spilling

SAMPLES_PER_RANGE = 128
_LEAST_KEY, _BEYOND_KEYS = np.iinfo(np.int64).min, np.iinfo(np.int64).max


Piece: TypeAlias = dict[str, Array | OnDisk]


@dataclass(frozen=True)
class Run:
    columns: Piece
    sample: Ints  # evenly spaced keys

    def __sizeof__(self) -> int:
        # Dask asks, to decide what to move and what to spill.
        return _bytes_held(self.columns)


@dataclass(frozen=True)
class Range:
    pieces: list[Piece]
    is_one_key: bool  # such a range can be of any size

    def __sizeof__(self) -> int:
        return sum(map(_bytes_held, self.pieces))


def _bytes_held(piece: Mapping[str, Array | OnDisk]) -> int:
    return sum(column.nbytes for column in piece.values() if not isinstance(column, OnDisk))


class RunWriter:
    """Collects rows as sorted runs. Threads may share it."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self._unsorted: list[Piece] = []
        self._in_memory: list[Run] = []
        self._on_disk: list[Run] = []
        self._bytes = 0
        space.writers += 1

    @property
    def runs(self) -> list[Run]:
        self._sort_waiting()
        return self._on_disk + self._in_memory

    def add_counted(self, rows: Rows) -> None:
        """Equal rows may become one with a `weight`. A few rows wait, to be sorted with more."""
        space = self._space
        with space.lock:
            self._unsorted += [dict(rows)] if len(rows["key"]) else []
            space.held += _bytes_held(rows)
            waiting = sum(len(piece["key"]) for piece in self._unsorted)
            size = self._bytes + sum(map(_bytes_held, self._unsorted))
            is_due = 2 * waiting >= space.range_rows or space.is_worth_spilling(size)
        if is_due:
            self._sort_waiting()

    def _sort_waiting(self) -> None:
        space = self._space
        with space.lock:
            pieces, self._unsorted = self._unsorted, []
            space.held -= sum(map(_bytes_held, pieces))
        if pieces:
            rows = _joined(weighted_alike(pieces), space) if pieces[1:] else cast(Rows, pieces[0])
            self.add(sort_rows(rows, counted=True), is_sorted=True)

    def add(self, rows: Rows, *, is_sorted: bool = False) -> None:
        if not len(rows["key"]):
            return
        space, rows = self._space, rows if is_sorted else sort_rows(rows)
        size = _bytes_held(rows)
        with space.lock:
            self._in_memory.append(Run(dict(rows), _sample(rows, space)))
            self._bytes += size
            space.held += size
            if not space.is_worth_spilling(self._bytes):
                return
            runs, size, self._in_memory, self._bytes = self._in_memory, self._bytes, [], 0
        with spilling("sorted scores"):
            self._on_disk.append(_spill(runs, space))
        with space.lock:
            space.held -= size


def choose_cuts(samples: Iterable[Ints]) -> Ints:
    """The keys at which ranges start, and one past the last. A common key gets its own range."""
    sample = np.sort(np.concatenate([np.empty(0, np.int64), *samples]))
    cuts = sample[::SAMPLES_PER_RANGE]
    common = cuts[1:][cuts[1:] == cuts[:-1]]
    return np.unique(np.concatenate([[_LEAST_KEY], cuts[1:], common + 1, [_BEYOND_KEYS]]))


def cut(runs: Sequence[Run], cuts: Ints, space: Space) -> list[Range]:
    """The range from each cut up to the next."""
    ranges = [Range([], int(cuts[at]) + 1 == int(cuts[at + 1])) for at in range(len(cuts) - 1)]
    for run in runs:
        bounds = space.read(run.columns["key"]).searchsorted(cuts).tolist()
        for into, start, stop in zip(ranges, bounds, bounds[1:], strict=False):
            if stop > start:
                into.pieces.append({name: rows[start:stop] for name, rows in run.columns.items()})
    return ranges


def load(part: Range, space: Space, skip: Sequence[str] = ()) -> Iterator[Rows]:
    """A range's rows, unsorted: all at once or, where they share one key, in portions."""
    alike = weighted_alike(part.pieces)
    turns = [alike] if alike else []
    if part.is_one_key:
        turns = [
            [{name: column[start : start + space.range_rows] for name, column in piece.items()}]
            for piece in alike
            for start in range(0, len(piece["key"]), space.range_rows)
        ]
    for pieces in turns:
        yield _joined(pieces, space, skip)


def load_sorted(part: Range, space: Space, *, counted: bool = False) -> Iterator[Rows]:
    """A single piece is in order already, unless it was put together to be sent."""
    for rows in load(part, space):
        is_sorted = len(part.pieces) == 1 and (rows["key"][:-1] <= rows["key"][1:]).all()
        yield rows if is_sorted else sort_rows(rows, counted=counted)


def _joined(pieces: Sequence[Piece], space: Space, skip: Sequence[str] = ()) -> Rows:
    return {
        name: np.concatenate([space.read(piece[name]) for piece in pieces])
        for name in pieces[0]
        if name not in skip
    }


def portions(runs: Sequence[Run], space: Space) -> Iterator[Rows]:
    """The runs' rows, so many at a time as a range has. Each portion is sorted."""
    for run in runs:
        for start in range(0, len(run.columns["key"]), space.range_rows):
            stop = start + space.range_rows
            yield {name: space.read(column[start:stop]) for name, column in run.columns.items()}


def weighted_alike(pieces: Sequence[Piece]) -> Sequence[Piece]:
    """Where some pieces hold counted rows, each row of the others counts once."""
    if not any("weight" in piece for piece in pieces):
        return pieces
    return [{"weight": np.broadcast_to(1.0, len(piece["key"])), **piece} for piece in pieces]


def _sample(rows: Rows, space: Space) -> Ints:
    return rows["key"][:: max(1, space.range_rows // SAMPLES_PER_RANGE)].copy()


def _spill(runs: Sequence[Run], space: Space) -> Run:
    """Merge runs into one on disk, a range at a time."""
    pieces = weighted_alike([run.columns for run in runs])
    runs = [replace(run, columns=piece) for run, piece in zip(runs, pieces, strict=True)]
    length = sum(len(piece["key"]) for piece in pieces)
    columns = {
        name: space.reserve(np.result_type(*(piece[name].dtype for piece in pieces)), length)
        for name in pieces[0]
    }
    written, samples = 0, []
    for part in cut(runs, choose_cuts(run.sample for run in runs), space):
        for rows in load_sorted(part, space):
            for name, column in columns.items():
                space.write(column[written:], rows[name].astype(column.dtype, copy=False))
            written += len(rows["key"])
            samples.append(_sample(rows, space))
    return Run(dict(columns), np.concatenate(samples))
