"""Rows in numbered partitions, which are loaded a few at a time from memory or a spill file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from metricgate.system.space import OnDisk, Space, spilling


@dataclass(frozen=True)
class Held:
    frame: pl.DataFrame
    bounds: NDArray[Any]  # the row at which each partition starts, and one past the last

    def band(self, start: int, stop: int) -> "Held":
        bounds = self.bounds[start : stop + 1]
        return Held(self.frame.slice(bounds[0], bounds[-1] - bounds[0]), bounds - bounds[0])

    def frames(self, space: Space) -> Iterator[pl.DataFrame]:
        yield self.frame

    def __sizeof__(self) -> int:
        return bytes_of(self.frame)


@dataclass(frozen=True)
class Spilled:
    files: Sequence[OnDisk]  # an Arrow file for each partition
    bounds: NDArray[Any]
    empty: pl.DataFrame

    def band(self, start: int, stop: int) -> "Spilled":
        bounds = self.bounds[start : stop + 1]
        return replace(self, files=self.files[start:stop], bounds=bounds - bounds[0])

    def frames(self, space: Space) -> Iterator[pl.DataFrame]:
        yield self.empty
        for file in filter(len, self.files):
            frame = pl.read_ipc(space.read(file).tobytes())
            yield frame if frame.schema == self.empty.schema else frame.cast(self.empty.schema)


Partitioned: TypeAlias = Held | Spilled


def bytes_of(frame: pl.DataFrame) -> int:
    texts = frame.dtypes.count(pl.String())  # Polars leaves out their 16-byte views
    return int(frame.estimated_size()) + 16 * texts * frame.height


def partitioned(rows: pl.DataFrame, numbers: NDArray[Any], count: int, space: Space) -> Partitioned:
    """Each row goes to the partition of its number. Rows of one partition keep their order."""
    numbers = numbers.astype(np.min_scalar_type(count - 1))  # small ones sort by radix
    order = numbers.argsort(kind="stable").astype(np.uint32)
    held = Held(rows.rechunk()[order], np.append(0, np.bincount(numbers, minlength=count).cumsum()))
    return held if space.admits_results(held.__sizeof__()) else spill([held], space)


def spill(held: Sequence[Partitioned], space: Space) -> Spilled:
    empty = next(held[0].frames(space)).clear()
    # Each file would get the dictionary of every categorical column in the process.
    texts = [each.name for each in empty if isinstance(each.dtype, pl.Categorical | pl.Enum)]
    files = []
    with spilling("rows"):
        for at in range(len(held[0].bounds) - 1):
            frame = stacked([each.band(at, at + 1) for each in held], space)
            if texts:
                frame = frame.with_columns(frame[name].cast(pl.String) for name in texts)
            written = frame.write_ipc(None).getbuffer() if frame.height else b""
            files.append(space.reserve(np.dtype(np.uint8), len(written)))
            space.write(files[-1], np.frombuffer(written, np.uint8))
    return Spilled(files, np.sum([each.bounds for each in held], axis=0), empty)


def stacked(held: Sequence[Partitioned], space: Space) -> pl.DataFrame:
    """A column that only some have is null in the others' rows."""
    frames = [frame for each in held for frame in each.frames(space)]
    return pl.concat(frames, how="diagonal", rechunk=True)


def spans(bounds: NDArray[Any], rows: int) -> Iterator[tuple[int, int]]:
    """Neighbouring partitions that have about so many rows together."""
    starts = np.unique(bounds[:-1] // rows, return_index=True)[1]
    return pairwise([*starts, len(bounds) - 1])
