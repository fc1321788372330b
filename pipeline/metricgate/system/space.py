"""A job's budget of memory, and its spill file."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from tempfile import TemporaryFile, gettempdir
from threading import RLock
from typing import IO, Any
from weakref import finalize

import numpy as np
from numpy.typing import NDArray

from metricgate.core.errors import StoreError


@dataclass(frozen=True)
class OnDisk:
    """A column in the spill file. It is mapped only while it is being read."""

    file: IO[bytes]
    offset: int
    dtype: np.dtype[Any]
    length: int

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, rows: slice) -> "OnDisk":
        start, stop, _ = rows.indices(self.length)
        return replace(self, offset=self.offset + start * self.dtype.itemsize, length=stop - start)


class Space:
    """The memory that all steps of a job share, and the file that takes the rest.

    The file has no name, so the system removes it however the process ends.
    """

    def __init__(self, memory: int | None, range_rows: int) -> None:
        self.memory, self.range_rows = memory, range_rows
        self.held = self.writers = self._reserved = self._results = self._joins = 0
        self._file: IO[bytes] | None = None
        self.lock = RLock()  # garbage may give memory back while the lock is held

    def __reduce__(self) -> tuple[Any, ...]:
        # On a cluster, runs stay in memory as the results of tasks, and Dask spills those itself.
        return Space, (None, self.range_rows)

    def close(self) -> None:
        if self._file:
            self._file.close()

    @contextmanager
    def lent(self, size: int) -> Iterator[None]:
        """So much of the memory is needed for something else meanwhile."""
        with self.lock:
            self.held += size
        try:
            yield
        finally:
            with self.lock:
                self.held -= size

    def is_worth_spilling(self, held: int) -> bool:
        """Whether memory is short, and a writer that holds so much has a fair part of it."""
        memory = self.memory
        return memory is not None and self.held > memory and held * 4 * self.writers >= memory

    def admits_results(self, size: int) -> bool:
        """Whether so much can stay in memory until the job ends. If so, it is counted."""
        if self.memory is not None and 8 * (self._results + size) > self.memory:
            return False
        self._results += size
        return True

    def room_for_joins(self) -> int:
        """Joined sides may stay in half the memory, since indexing one takes twice its size."""
        memory = self.memory or 0
        return max(memory // 2 - self._joins, memory // 256)  # a small one always fits

    def hold_join(self, size: int) -> None:
        with self.lock:
            self._joins += size
            self.held += size

    def reserve(self, dtype: np.dtype[Any], length: int) -> OnDisk:
        with self.lock:
            if not self._file:
                self._file = TemporaryFile(buffering=0)  # noqa: SIM115
                finalize(self, self._file.close)
            column = OnDisk(self._file, self._reserved, dtype, length)
            self._reserved += -(-length * dtype.itemsize // 8) * 8
        return column

    def write(self, column: OnDisk, values: NDArray[Any]) -> None:
        left = values.view(np.uint8).data
        with self.lock:
            column.file.seek(column.offset)
            while left:
                left = left[column.file.write(left) :]

    def read(self, column: NDArray[Any] | OnDisk) -> NDArray[Any]:
        if not isinstance(column, OnDisk):
            return column
        with self.lock:  # mapping moves the file's position
            return np.memmap(column.file, column.dtype, "r", column.offset, (column.length,))


@contextmanager
def spilling(what: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(
            f"Could not spill {what} to {gettempdir()}: {error.strerror}. Free some "
            "space there, set TMPDIR to a larger disk, or raise --memory."
        ) from error
