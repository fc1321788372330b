"""The rows of a joined side that is too wide to hold, in the order in which they are asked for."""

import io
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from tempfile import SpooledTemporaryFile
from weakref import finalize

import numpy as np
import polars as pl
from numpy.typing import NDArray

from metricgate.sources.rows import resize, stack

_BUCKET_BYTES = 48_000_000
_FEWEST_ROWS = 16_384  # in a batch, since a glance at the first rows may have to read all
_PLACE = "__place"

Frames = Callable[[int], Iterable[pl.DataFrame]]  # in batches of at most so many rows


class Reordered:
    """The rows of some frames at the positions `wanted`. It may be read any number of times."""

    def __init__(self, frames: Frames, wanted: NDArray[np.uint32], batch_rows: int) -> None:
        self._frames, self._wanted = frames, wanted
        self._is_in_step = bool((wanted[1:] >= wanted[:-1]).all())
        self._buckets: dict[int, list[tuple[int, int]]] = defaultdict(list)  # offsets and sizes
        self._lock = threading.Lock()
        if not self._is_in_step:
            self._file = SpooledTemporaryFile(_BUCKET_BYTES)  # noqa: SIM115
            finalize(self, self._file.close)
            self._spill(batch_rows)

    def rows(self, batch_rows: int) -> Iterator[pl.DataFrame]:
        if self._is_in_step:
            return self._in_step(self._wanted, batch_rows)
        return map(self._bucket, sorted(self._buckets))

    def _in_step(self, rising: NDArray[np.uint32], batch_rows: int) -> Iterator[pl.DataFrame]:
        done, start, batch_rows = 0, 0, max(batch_rows, _FEWEST_ROWS)
        for frame in self._frames(batch_rows):
            end = int(np.searchsorted(rising, np.uint32(start + frame.height)))
            chosen = rising[done:end] - start
            if np.array_equal(chosen, np.arange(frame.height)):
                yield frame
            else:  # many rows may ask for the same one
                for at in range(0, len(chosen), batch_rows):
                    yield frame[chosen[at : at + batch_rows]]
            done, start = end, start + frame.height
            if done == len(rising):
                return

    def _spill(self, batch_rows: int) -> None:
        """Write each row to the bucket of the rows that are wanted at about the same time."""
        order = np.argsort(self._wanted).astype(np.uint32)
        frames = self._in_step(self._wanted[order], batch_rows)
        if (first := next(frames, None)) is None:
            return
        done, bucket_rows = 0, _BUCKET_BYTES * first.height // int(first.estimated_size()) + 1
        for frame in resize(chain([first], frames), bucket_rows):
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
