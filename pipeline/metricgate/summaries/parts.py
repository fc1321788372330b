"""The terms of many slices, kept so that they can be worked through in parts."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np

from metricgate.summaries.arrays import Floats, Ints
from metricgate.summaries.shelf import Shelf
from metricgate.system.space import Space

NUMBERS_AT_ONCE = 8_000_000


class SlicingTerms:
    """The value of every term on the slices of one slicing, and in their replicates."""

    def __init__(self, slices: int, per_slice: int, space: Space) -> None:
        self.slices, self._per_slice = slices, per_slice
        self.wholes: dict[str, Floats] = {}
        self.replicated = Shelf(space)

    def __setitem__(self, name: str, column: Floats) -> None:
        """A column with one number for each slice is the same in every replicate."""
        if len(column) > self.slices:
            self.replicated[name], column = column, column[:: self._per_slice].copy()
        self.wholes[name] = column

    def update(self, columns: Mapping[str, Floats]) -> None:
        for name, column in columns.items():
            self[name] = column

    def between(self, name: str, start: int, stop: int) -> Floats:
        """For each of these slices a number, and then one for each replicate."""
        return self.replicated[name][start * self._per_slice : stop * self._per_slice]


def in_parts(numbers: Ints) -> list[tuple[int, int]]:
    """The start and stop of stretches to work on in turn, given the numbers that each takes."""
    part = (numbers.cumsum() - numbers) // NUMBERS_AT_ONCE
    return list(pairwise([0, *(np.flatnonzero(np.diff(part)) + 1).tolist(), len(numbers)]))


def overlaps(sizes: Sequence[int], start: int, stop: int) -> Iterator[tuple[int, int, int]]:
    """Each slicing that has some of these slices, with their start and stop within it."""
    for at, size in enumerate(sizes):
        if start < size and stop > 0:
            yield at, max(start, 0), min(stop, size)
        start, stop = start - size, stop - size
