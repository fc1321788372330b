"""Rows in numbered partitions, which are loaded a few at a time from memory or a spill file."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from metricgate.core.errors import ConfigError
from metricgate.system.space import OnDisk, Space, spilling

PARTITIONS = 256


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
    file: OnDisk  # with no bytes of its own
    extents: NDArray[Any]  # where each partition's Arrow stream starts in it, and its length
    bounds: NDArray[Any]
    empty: pl.DataFrame

    def band(self, start: int, stop: int) -> "Spilled":
        bounds = self.bounds[start : stop + 1]
        return replace(self, extents=self.extents[start:stop], bounds=bounds - bounds[0])

    def frames(self, space: Space) -> Iterator[pl.DataFrame]:
        yield self.empty
        for offset, length in self.extents[self.extents[:, 1] > 0].tolist():
            file = replace(self.file, offset=offset, length=length)
            frame = pl.read_ipc_stream(space.read(file).tobytes())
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
    bounds = np.sum([each.bounds for each in held], axis=0)
    extents = np.zeros((len(bounds) - 1, 2), np.int64)
    with spilling("rows"):
        for at in np.flatnonzero(np.diff(bounds)).tolist():
            frame = stacked([each.band(at, at + 1) for each in held], space)
            if texts:
                frame = frame.with_columns(frame[name].cast(pl.String) for name in texts)
            written = np.frombuffer(frame.write_ipc_stream(None).getbuffer(), np.uint8)
            file = space.reserve(written.dtype, len(written))
            space.write(file, written)
            extents[at] = file.offset, file.length
        return Spilled(space.reserve(np.dtype(np.uint8), 0), extents, bounds, empty)


def stacked(held: Sequence[Partitioned], space: Space) -> pl.DataFrame:
    """A column that only some have is null in the others' rows."""
    frames = [frame for each in held for frame in each.frames(space)]
    return (
        frames[0].rechunk() if len(frames) == 1 else pl.concat(frames, how="diagonal", rechunk=True)
    )


def check_hashing(hashers: Iterable[object]) -> None:
    """Equal keys meet only if all who partitioned rows hash alike."""
    if len(set(hashers)) > 1:
        raise ConfigError("The cluster's workers need the same version of Polars.")


def spans(bounds: NDArray[Any], rows: int) -> Iterator[tuple[int, int]]:
    """Neighbouring partitions that have about so many rows together."""
    starts = np.unique(bounds[:-1] // rows, return_index=True)[1]
    return pairwise([*starts, len(bounds) - 1])
