"""Arrays that grow with slices and models, and so may not fit in memory together."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from typing import Any
from weakref import finalize

import numpy as np

from metricgate.summaries.arrays import Array
from metricgate.system.space import OnDisk, Space, spilling

_NOT_WORTH_A_FILE = 2_000_000  # bytes


class Shelf(Mapping[str, Array]):
    """Keeps flat arrays in memory while half of the job's is free, and then in a file of its own.

    Both are given back once nothing refers to the shelf.
    """

    def __init__(self, space: Space, arrays: Mapping[str, Array] | None = None) -> None:
        self._space, self._bytes, self._borrowed = space, 0, ExitStack()
        self._file = self._borrowed.enter_context(closing(Space(None, space.range_rows)))
        self._arrays: dict[str, Array | OnDisk] = dict(arrays or {})
        finalize(self, self._borrowed.close)

    def __reduce__(self) -> tuple[Any, ...]:
        return Shelf, (self._space, dict(self))

    def __sizeof__(self) -> int:
        return self._bytes

    def __setitem__(self, name: str, values: Array) -> None:
        space, values = self._space, np.ascontiguousarray(values)
        self._bytes += values.nbytes
        has_room = space.memory is None or 2 * (space.held + values.nbytes) <= space.memory
        if has_room or self._bytes <= _NOT_WORTH_A_FILE or not len(values):
            self._borrowed.enter_context(space.lent(values.nbytes))
            self._arrays[name] = values
            return
        with spilling("the sums of the slices"):
            self._arrays[name] = column = self._file.reserve(values.dtype, len(values))
            self._file.write(column, values)

    def __getitem__(self, name: str) -> Array:
        """Only the pages that are read take memory, and only while the array is kept."""
        return np.asarray(self._file.read(self._arrays[name]))

    def __contains__(self, name: object) -> bool:
        return name in self._arrays

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)
