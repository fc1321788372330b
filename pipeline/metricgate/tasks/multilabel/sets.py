"""A batch's sets of classes, and how the true ones pair with the predicted ones.

A set is kept as its members alone, so that thousands of classes cost no more than a few.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from metricgate.summaries.arrays import Ints
from metricgate.summaries.groups.stretches import positions_in

KINDS = ("tp", "fp", "fn")


class Sets(NamedTuple):
    """Each row's classes as numbers: the row in the high bits, the class's position below."""

    members: Ints
    rows: int
    classes: int

    @property
    def bits(self) -> int:
        return (self.classes + 1).bit_length()

    @classmethod
    def of(cls, rows: Ints, positions: Ints, height: int, classes: int) -> "Sets":
        bits = cls(rows, height, classes).bits
        dtype = np.uint32 if height << bits < 2**31 else np.uint64
        members = np.left_shift(rows.astype(dtype), bits) | positions.astype(dtype)
        return cls(members, height, classes)

    @classmethod
    def of_flags(cls, flags: Iterable[pl.Series], height: int) -> "Sets":
        every_row = pl.int_range(height, dtype=pl.UInt32, eager=True)
        rows = [every_row.filter(each).to_numpy() for each in flags]  # arg_true is far slower
        positions = np.arange(len(rows), dtype=np.uint32).repeat(list(map(len, rows)))
        return cls.of(np.concatenate(rows), positions, height, len(rows))

    def take(self, rows: Ints) -> "Sets":
        """The sets of these rows. The members must be sorted."""
        sizes = np.bincount((self.members >> self.bits).astype(int), minlength=self.rows)
        starts, sizes = (sizes.cumsum() - sizes).take(rows), sizes.take(rows)
        positions = self.members.take(positions_in(starts, sizes)) & (1 << self.bits) - 1
        return self.of(np.arange(len(rows)).repeat(sizes), positions, len(rows), self.classes)

    def flags(self) -> list[pl.Series]:
        """For each class, which rows have it."""
        table = np.zeros((self.classes, self.rows), bool)
        table[self.members & (1 << self.bits) - 1, self.members >> self.bits] = True
        return [pl.Series(each) for each in table]


def paired(truth: Sets, predicted: Sets) -> dict[str, pl.Series]:
    """Each row's `truths` and `predictions` as `Counts.of_sets` wants them, and its `KINDS`."""
    from arro3.core import Array, list_array

    bits, none = truth.bits, truth.classes
    itself = np.arange(truth.rows, dtype=truth.members.dtype) << bits | none + 1
    both = np.concatenate([truth.members << 1, predicted.members << 1 | 1, itself << 1])
    both.sort()
    members, is_predicted = both >> 1, (both & 1).astype(bool)
    # A class that is true and predicted comes twice in a row. The second stands for both.
    is_again = np.append(False, members[1:] == members[:-1])
    kept = np.flatnonzero(~np.append(is_again[1:], False))
    members, is_predicted = members.take(kept), is_predicted.take(kept)
    is_true = is_again.take(kept) | ~is_predicted
    positions = (members & (1 << bits) - 1).astype(np.uint16)
    is_itself = positions > none
    ends = np.flatnonzero(is_itself) + 1
    offsets = np.append(0, ends)
    true, said = (
        np.diff(np.append(0, each.cumsum(dtype=np.int32).take(ends - 1)))
        for each in (is_true, is_predicted)
    )
    fp, fn = np.diff(offsets) - true, np.diff(offsets) - 1 - said
    columns = {
        name: list_array(
            Array.from_numpy(offsets),
            Array.from_numpy(np.maximum(positions, ~has * np.uint16(none))),
        )
        for name, has in (("truths", is_true), ("predictions", is_predicted | is_itself))
    }
    counts = dict(zip(KINDS, (said - fp, fp, fn), strict=True))
    return {name: pl.Series(each) for name, each in (columns | counts).items()}
