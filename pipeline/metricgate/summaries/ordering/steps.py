"""Steps: the points of a ROC curve, found for all slices of a range of scores at once.

A step is a score that a positive row has, with all rows that share it. The last score of each
slice in the range is a step too, so that every row belongs to the first step at or below it.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from metricgate.summaries.arrays import Array, Floats, Ints, group_sums, running_sums

_MAGNITUDE = np.iinfo(np.int64).max


def key_of(scores: Floats) -> Ints:
    """Integers that rise as the scores fall."""
    return _flip((0.0 - scores).view(np.int64))


def score_of(keys: Ints) -> Floats:
    return 0.0 - _flip(keys.copy()).view(np.float64)


def rising_keys(values: Floats) -> Ints:
    """Integers that rise with the values. Adding 0 makes one key of 0 and -0."""
    return _flip((values + 0.0).view(np.int64))


def sorted_keys(values: Floats) -> Ints:
    """The same in order, without a second copy of the values."""
    ordered = values + 0.0
    ordered.sort()
    keys = ordered.view(np.int64)
    keys[: ordered.searchsorted(0)] ^= _MAGNITUDE
    return keys


def rising_values(keys: Ints) -> Floats:
    bits = keys >> 63
    bits &= _MAGNITUDE
    bits ^= keys
    return bits.view(np.float64)


def _flip(bits: Ints) -> Ints:
    # Read as an integer, a negative float grows with its magnitude.
    bits ^= (bits >> 63) & _MAGNITUDE
    return bits


@dataclass(frozen=True)
class Ordered:
    """A range's rows by slice, and within each slice by falling score."""

    slices: Ints  # those that have rows here
    sizes: Ints  # how many rows each has
    is_positive: NDArray[np.bool_]
    tied_keys: Ints | None  # None where all scores differ
    weights: Floats | None


class Steps:
    def __init__(self, rows: Ordered, above: Floats, *, every_score: bool) -> None:
        """`above` has each slice's negative and positive weight at higher scores."""
        self.rows = rows
        slice_ends = rows.sizes.cumsum() - 1
        if rows.tied_keys is None:
            self._at_step = rows.is_positive.copy()
            self._at_step[slice(None) if every_score else slice_ends] = True
            self.ends: Ints = np.flatnonzero(self._at_step)
            positives = rows.is_positive.take(self.ends)
            seen: Ints = positives.cumsum()
            tied: Ints | int = 1
        else:
            self.ends, seen, tied = _tied_steps(rows, slice_ends, every_score)
            positives = np.diff(seen, prepend=0)
        self.lasts = self.ends.searchsorted(slice_ends)
        self.lengths = np.diff(self.lasts, prepend=-1)
        self.starts = self.lasts + 1 - self.lengths

        above = above[rows.slices]
        if rows.weights is None:
            self.tied_positives: Floats = positives.astype(np.float64)
            self.tied_negatives: Floats = tied - self.tied_positives
            earlier = np.append(0, seen[self.lasts[:-1]])
            earlier_negatives = slice_ends + 1 - rows.sizes - earlier
            self.tp: Floats = self.each(above[:, 1] - earlier) + seen
            self.fp: Floats = self.each(above[:, 0] - earlier_negatives + 1) + (self.ends - seen)
        else:
            weights = group_sums(self.places, rows.weights, 3 * len(self.ends))
            self.tied_negatives, self.tied_positives = weights[1::3].copy(), weights[2::3].copy()
            negatives = weights[::3] + self.tied_negatives
            self.tp = self.each(above[:, 1]) + running_sums(self.tied_positives, self.lengths)
            self.fp = self.each(above[:, 0]) + running_sums(negatives, self.lengths)

    def each(self, by_slice: Floats) -> Floats:
        """Repeat one number for each of `rows.slices` over that slice's steps."""
        return by_slice.repeat(self.lengths)

    def sum(self, by_step: Floats) -> Floats:
        sums: Floats = np.add.reduceat(by_step, self.starts)
        return sums

    def by_row(self, above: Array, tied: Array, positive: Array) -> Array:
        """Give each row its step's value: for negatives above it, tied with it, or positives."""
        return np.column_stack([above, tied, positive]).take(self.places)

    @cached_property
    def places(self) -> Ints:
        """Three times each row's step, plus 1 for a tied negative and 2 for a positive."""
        sizes = np.diff(self.ends, prepend=-1)
        keys = self.rows.tied_keys
        at_step = self._at_step if keys is None else keys == keys.take(self.ends).repeat(sizes)
        places: Ints = np.arange(0, 3 * len(self.ends), 3).repeat(sizes)
        places += at_step.view(np.uint8) + self.rows.is_positive.view(np.uint8)
        return places


def _tied_steps(rows: Ordered, slice_ends: Ints, every_score: bool) -> tuple[Ints, Ints, Ints]:
    """Each step's last row, the positives up to it, and how many rows share its score."""
    assert rows.tied_keys is not None
    is_last = np.append(rows.tied_keys[1:] != rows.tied_keys[:-1], True)
    is_last[slice_ends] = True
    ends = np.flatnonzero(is_last)
    seen = rows.is_positive.cumsum(dtype=np.int32).take(ends)
    is_step = np.append(seen[0] > 0, seen[1:] > seen[:-1])
    is_step[slice(None) if every_score else ends.searchsorted(slice_ends)] = True
    kept = np.flatnonzero(is_step)
    step_ends = ends.take(kept)
    return step_ends, seen.take(kept), step_ends - np.append(-1, ends).take(kept)
