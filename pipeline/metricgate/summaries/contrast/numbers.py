"""One side's numbers by slice: their extent, their quantiles, their moments and their bins."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from metricgate.summaries.arrays import Floats, Ints, group_sums
from metricgate.summaries.ordering.runs import Run, portions
from metricgate.summaries.ordering.sorting import Rows
from metricgate.summaries.ordering.steps import rising_values
from metricgate.summaries.ordering.walk import cell_column
from metricgate.summaries.slices import Rollup
from metricgate.system.space import Space

LARGEST = 1e50  # sums take larger numbers as this, so that one slice cannot spoil the others'
# A row is looked for so far into its weight. No round weights add up to it, as they do to 0.
_WITHIN = 0.381966


def slices_of(rows: Rows, rollup: Rollup) -> Ints:
    if rollup.count == 1:
        return np.zeros(len(rows["key"]), np.int64)
    return rollup.slice_of_cell.take(rows[cell_column(rollup.cross)])


@dataclass(frozen=True)
class Numbers:
    """Each array is by slice."""

    runs: Sequence[Run]
    rollup: Rollup
    space: Space
    weight: Floats
    squares: Floats  # of the weights
    lightest: Floats
    least: Floats
    greatest: Floats

    def ranks(self, shares: Floats) -> tuple[Floats, Floats]:
        """For NumPy's default quantiles, where the lightest row counts as one row.

        By slice: the weights that the rows just below each quantile reach, then the same for the
        rows just above; and how far from the one to the other each quantile lies.
        """
        last = (self.weight / self.lightest - 1)[:, None]
        places = last * shares
        places = np.where(abs(places - places.round()) <= 1e-12 * last, places.round(), places)
        below = np.floor(places)
        rows = np.hstack([below, np.minimum(below + 1, last)])
        return (rows + _WITHIN) * self.lightest[:, None], places - below

    def in_bins(self, edges: Ints) -> Floats:
        """The weight by slice and bin. Each slice has its row of keys at which bins begin."""
        count, bins = self.rollup.count, edges.shape[1] + 1
        total = np.zeros(count * bins)
        for rows in portions(self.runs, self.space):
            keys, weights = rows["key"], rows.get("weight")
            if count == 1:
                sizes = np.diff(keys.searchsorted(edges[0]), prepend=0, append=len(keys))
                slots = None if weights is None else np.arange(bins).repeat(sizes)
                total += sizes if slots is None else group_sums(slots, weights, bins)
                continue
            slices = slices_of(rows, self.rollup)
            slots = slices * bins
            for edge in edges.T:
                slots += keys >= edge.take(slices)
            total += group_sums(slots, weights, len(total))
        return total.reshape(count, bins)

    def moments(self, medians: Floats, with_kurtosis: bool) -> tuple[Floats, Floats]:
        """The variance and the kurtosis. Sums about the median are free of cancellation."""
        sums, medians = np.zeros((4, self.rollup.count)), medians.clip(-LARGEST, LARGEST)
        for rows in portions(self.runs, self.space):
            slices = None if self.rollup.count == 1 else slices_of(rows, self.rollup)
            distances = rising_values(rows["key"])
            if max(-distances[0], distances[-1]) > LARGEST:
                distances = distances.clip(-LARGEST, LARGEST)
            distances -= medians if slices is None else medians.take(slices)
            powers = distances * rows["weight"] if "weight" in rows else distances
            for at, total in enumerate(sums[: 4 if with_kurtosis else 2]):
                powers = powers * distances if at else powers
                total += powers.sum() if slices is None else group_sums(slices, powers, len(total))
        mean, second, third, fourth = sums / self.weight
        variance = second - mean**2
        fourth += mean * (6 * mean * second - 4 * third - 3 * mean**3)
        return variance, fourth / variance**2


def survey(runs: Sequence[Run], rollup: Rollup, space: Space) -> Numbers:
    count = rollup.count
    weight, squares = np.zeros((2, count))
    lightest, least, greatest = np.full((3, count), [[np.inf], [np.inf], [-np.inf]])
    for rows in portions(runs, space):
        weights = rows.get("weight")
        if count == 1 and weights is None:
            weight += len(rows["key"])
            rows = {"key": rows["key"][[0, -1]]}
        slices, values = slices_of(rows, rollup), rising_values(rows["key"])
        np.minimum.at(least, slices, values)
        np.maximum.at(greatest, slices, values)
        if weights is not None:
            np.minimum.at(lightest, slices, weights)
            squares += group_sums(slices, weights * weights, count)
        if count > 1 or weights is not None:
            weight += group_sums(slices, weights, count)
    if not (runs and "weight" in runs[0].columns):
        squares, lightest = weight, np.ones(count)
    return Numbers(runs, rollup, space, weight, squares, lightest, least, greatest)
