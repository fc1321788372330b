"""What the past of some series tells each of their forecasts: a scale, and the naive forecast."""

from dataclasses import dataclass

import numpy as np
import polars as pl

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
            return self._searched(keys)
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

    def scales(self, season: int, starts: Ints, ends: Ints, series: Ints) -> pl.DataFrame:
        """The pairs a season apart, and their mean absolute and squared change if it is above 0.

        Each is over a series' rows from its start to one of its ends, which come in order. Series
        are summed apart, or a large one would drown a small one.
        """
        sizes, unpaired = self._changes(season)
        starts = np.maximum(starts, np.append(0, ends[:-1]))
        edges = np.column_stack([starts, ends]).ravel()
        since_last = {"pairs": ends - starts - np.diff(unpaired.searchsorted(edges))[::2]}
        for name, of_change in (("absolute", np.abs), ("squared", np.square)):
            sums = np.add.reduceat(of_change(sizes, out=sizes), edges)[::2]
            since_last[name] = np.where(ends > starts, sums, 0)
        totals = pl.DataFrame(since_last)
        if not np.diff(series).all():
            totals = totals.select(pl.all().cum_sum().over(pl.Series(series)))
        return totals.select(
            "pairs",
            *(
                pl.when(pl.col(name) > 0).then(pl.col(name) / pl.col("pairs"))
                for name in ("absolute", "squared")
            ),
        )

    def _changes(self, season: int) -> tuple[Floats, Ints]:
        """Each value less that of a season before, and then a 0. Where there is none, it is 0."""
        keys, values = self.keys, self.values
        changes, is_apart = np.empty(len(keys) + 1), np.ones(len(keys), np.bool_)
        np.subtract(values[season:], values[:-season], out=changes[season:-1])
        np.not_equal(keys[season:] - keys[:-season], season, out=is_apart[season:])
        apart = np.flatnonzero(is_apart)
        searched = values.take(apart) - self._searched(keys.take(apart) - season)
        changes[apart], changes[-1] = np.nan_to_num(searched), 0
        return changes, apart[np.isnan(searched)]
