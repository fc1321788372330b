"""The rows of a joined side that is too wide to hold, in the order in which they are asked for."""

import io
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from tempfile import SpooledTemporaryFile
from weakref import finalize

import numpy as np
import polars as pl
from numpy.typing import NDArray

from metricgate.sources.rows import resize, stack

_BUCKET_BYTES = 48_000_000
_PLACE = "__place"

Frames = Callable[[], Iterable[pl.DataFrame]]


class Reordered:
    """The rows of some frames at the positions `wanted`. It may be read any number of times."""

    def __init__(self, frames: Frames, wanted: NDArray[np.uint32], batch_rows: int) -> None:
        self._frames, self._wanted, self._batch_rows = frames, wanted, batch_rows
        self._is_in_step = bool((wanted[1:] >= wanted[:-1]).all())
        self._buckets: dict[int, list[tuple[int, int]]] = defaultdict(list)  # offsets and sizes
        self._lock = threading.Lock()
        if not self._is_in_step:
            self._file = SpooledTemporaryFile(_BUCKET_BYTES)  # noqa: SIM115
            finalize(self, self._file.close)
            self._spill()

    def __iter__(self) -> Iterator[pl.DataFrame]:
        if self._is_in_step:
            return self._in_step(self._wanted)
        return map(self._bucket, sorted(self._buckets))

    def _in_step(self, rising: NDArray[np.uint32]) -> Iterator[pl.DataFrame]:
        done = start = 0
        for frame in self._frames():
            end = int(np.searchsorted(rising, np.uint32(start + frame.height)))
            chosen = rising[done:end] - start
            if np.array_equal(chosen, np.arange(frame.height)):
                yield frame
            else:  # many rows may ask for the same one
                for at in range(0, len(chosen), self._batch_rows):
                    yield frame[chosen[at : at + self._batch_rows]]
            done, start = end, start + frame.height
            if done == len(rising):
                return

    def _spill(self) -> None:
        """Write each row to the bucket of the rows that are wanted at about the same time."""
        order = np.argsort(self._wanted).astype(np.uint32)
        done = bucket_rows = 0
        for frame in resize(self._in_step(self._wanted[order]), self._batch_rows):
            row_bytes = int(frame.estimated_size()) // frame.height + 1
            bucket_rows = bucket_rows or _BUCKET_BYTES // row_bytes + 1
            places = order[done : done + frame.height]
            done += frame.height
            frame = frame.with_columns(pl.Series(_PLACE, places)).rechunk()
            rows = np.argsort(places)
            buckets, starts = np.unique(places[rows] // bucket_rows, return_index=True)
            for bucket, chosen in zip(buckets, np.split(rows, starts[1:]), strict=True):
                content = frame[chosen].write_ipc_stream(None).getbuffer()
                self._buckets[int(bucket)].append((self._file.tell(), len(content)))
                self._file.write(content)

    def _bucket(self, number: int) -> pl.DataFrame:
        pieces = []
        for offset, size in self._buckets[number]:
            with self._lock:
                self._file.seek(offset)
                content = self._file.read(size)
            pieces.append(pl.read_ipc_stream(io.BytesIO(content)))
        rows = stack(pieces).rechunk()
        del pieces
        return rows.drop(_PLACE)[rows[_PLACE].arg_sort()]


class Feed:
    """Hands out the rows of some frames, as many at a time as are asked for."""

    def __init__(self, frames: Iterable[pl.DataFrame], empty: pl.DataFrame) -> None:
        self._frames, self._rest, self._empty = iter(frames), empty, empty

    def take(self, count: int) -> pl.DataFrame | None:
        """None where there are not so many."""
        pieces = []
        while count > self._rest.height:
            pieces.append(self._rest)
            count -= self._rest.height
            if (frame := next(self._frames, None)) is None:
                return None
            self._rest = frame
        pieces.append(self._rest.head(count))
        self._rest = self._rest.slice(count) if count < self._rest.height else self._empty
        return stack([piece for piece in pieces if piece.height] or [self._empty])
