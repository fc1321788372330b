"""What the past of some series tells each of their forecasts: a scale, and the naive forecast."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from metricgate.summaries.arrays import Floats, Ints


@dataclass(frozen=True)
class Past:
    """Rows in the order of their keys.

    A key is a series and a step in one number, with more than a season between two series.
    """

    keys: Ints
    ticks: Ints
    values: Floats

    @classmethod
    def ordered(cls, keys: Ints, ticks: Ints, values: Floats) -> "Past":
        if (keys[1:] < keys[:-1]).any():
            order = keys.argsort(kind="stable")
            keys, ticks, values = keys.take(order), ticks.take(order), values.take(order)
        return cls(keys, ticks, values)

    def known(self) -> "Past":
        is_known = ~np.isnan(self.values)
        return self if is_known.all() else Past(*(each[is_known] for each in vars(self).values()))

    def at(self, keys: Ints, guess: Ints | None = None) -> Floats:
        """NaN where there is none. A right guess of a key's position spares the search."""
        if not len(self.keys):
            return np.full(len(keys), np.nan)
        if guess is None:
            guess = self.keys.searchsorted(keys)
        found = self.values.take(guess, mode="clip")
        missed = np.flatnonzero(self.keys.take(guess, mode="clip") != keys)
        found[missed] = self._searched(keys.take(missed))
        return found

    def _searched(self, keys: Ints) -> Floats:
        places = self.keys.searchsorted(keys)
        is_there = self.keys.take(places, mode="clip") == keys
        return np.where(is_there, self.values.take(places, mode="clip"), np.nan)

    def ends(self, keys: Ints, ticks: Ints) -> Ints:
        """One past the last row up to each cutoff. A step can hold a cutoff and a later row."""
        ends = self.keys.searchsorted(keys, side="right")
        if not len(self.keys):
            return ends
        ends -= (self.keys.take(ends - 1) == keys) & (self.ticks.take(ends - 1) > ticks)
        return ends

    def changes(self, season: int) -> Floats:
        """Each value less that of a season before, or NaN. One more NaN ends them."""
        keys, values = self.keys, self.values
        changes = np.full(len(keys) + 1, np.nan)
        np.subtract(values[season:], values[:-season], out=changes[season:-1])
        is_apart = np.ones(len(keys), np.bool_)
        np.not_equal(keys[season:] - keys[:-season], season, out=is_apart[season:])
        apart = np.flatnonzero(is_apart)
        changes[apart] = values.take(apart) - self._searched(keys.take(apart) - season)
        return changes


def scales(changes: Floats, starts: Ints, ends: Ints, series: Ints) -> pl.DataFrame:
    """The mean absolute and the mean squared change before each end, or null if it is not above 0.

    Cutoffs come in order, each with its series' start. Each series is summed on its own, or a
    large one would drown a small one.
    """
    starts = np.maximum(starts, np.append(0, ends[:-1]))
    edges = np.column_stack([starts, ends]).ravel()

    def since_last_cutoff(values: NDArray[Any]) -> Floats:
        return np.where(ends > starts, np.add.reduceat(values, edges, dtype=float)[::2], 0)

    sizes = np.fmax(abs(changes), 0)
    sums = pl.DataFrame(
        {
            "pairs": since_last_cutoff(~np.isnan(changes)),
            "absolute": since_last_cutoff(sizes),
            "squared": since_last_cutoff(np.square(sizes, out=sizes)),
        }
    )
    if not np.diff(series).all():
        sums = sums.select(pl.all().cum_sum().over(pl.Series(series)))
    return sums.select(
        pl.when(pl.col(name) > 0).then(pl.col(name) / pl.col("pairs"))
        for name in ("absolute", "squared")
    )
