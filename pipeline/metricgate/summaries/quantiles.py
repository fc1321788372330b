"""Where a column is cut into quantiles: exactly, and in the memory that the job allows.

The column is kept as sorted runs. Its ranges are weighed where they lie, and only those that hold
a cut are put together.
"""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add, attrgetter

import numpy as np
import polars as pl

from metricgate.core.work import Pending, Workers
from metricgate.summaries.arrays import Ints
from metricgate.summaries.ordering.runs import Run, RunWriter, choose_cuts, load, portions
from metricgate.summaries.ordering.shares import Band, Span, into_bands, ranges_of
from metricgate.summaries.ordering.sorting import Rows, sort_rows
from metricgate.summaries.ordering.steps import rising_keys, rising_values
from metricgate.system.space import Space

# Sums of floats depend on their order, so weights are added as 128-bit integers. The heaviest
# takes so many bits, and the rest is room for the rows.
_WEIGHT_BITS = 86


@dataclass(frozen=True)
class SortedColumn:
    runs: list[Run]
    heaviest: float

    def __sizeof__(self) -> int:
        return sum(run.__sizeof__() for run in self.runs)


class ColumnSorter:
    """Takes a column's batches, in any order and from any number of threads."""

    def __init__(self, column: str, weight: str | None, space: Space) -> None:
        self._column, self._weight = column, weight
        self._writer = RunWriter(space)
        self._heaviest = [0.0]

    def add(self, batch: pl.DataFrame) -> None:
        values = batch[self._column].cast(pl.Float64).to_numpy()
        counts = ~np.isnan(values)
        rows: Rows = {}
        if self._weight:
            weights = batch[self._weight].cast(pl.Float64).to_numpy()
            counts &= weights > 0
            rows["weight"] = weights[counts]
            self._heaviest.append(rows["weight"].max(initial=0))
        self._writer.add(rows | {"key": rising_keys(values[counts])})

    def finish(self) -> SortedColumn:
        return SortedColumn(self._writer.runs, max(self._heaviest))


def find_cuts(
    parts: Sequence[Pending[SortedColumn]], count: int, workers: Workers, space: Space
) -> tuple[float, ...]:
    """The greatest value up to each of `count` quantiles, or nothing if no row has a value.

    Equal values can carry a cut far past its quantile, and leave a sliver to stand for the next.
    From half a slice on, the cut gives way to the next one, and so the two slices become one.
    """
    samples, heaviest = zip(
        *workers.gather([workers.submit(_survey, p) for p in parts]), strict=True
    )
    shift = _WEIGHT_BITS - math.frexp(max(heaviest))[1]
    starts = choose_cuts(sample for each in samples for sample in each)
    holders = [workers.submit(attrgetter("runs"), part) for part in parts]
    weights = workers.gather(
        [workers.submit(_weigh, runs, starts, shift, space) for runs in holders]
    )
    before: list[int] = reduce(add, weights).to_list()
    if not (total := before[-1]):
        return ()

    wanted: defaultdict[int, list[int]] = defaultdict(list)
    for number in range(1, count + 1):
        target = -(-total * number // count)
        at = bisect_left(before, target) - 1
        wanted[at].append(target - before[at])
    # A range of one value may have any number of rows, and none of them is needed.
    mixed = [at for at in wanted if starts[at] + 1 < starts[at + 1]]
    bands = into_bands(holders, [Span(starts[at : at + 2]) for at in mixed], workers, space)
    searches = [
        workers.submit(_reach, band, wanted[at], shift, space)
        for at, band in zip(mixed, bands, strict=True)
    ]
    found = dict(zip(mixed, workers.gather(searches), strict=True))
    reached = []
    for at, targets in wanted.items():
        whole = rising_values(starts[at : at + 1]).item(), before[at + 1] - before[at]
        own = found.get(at, [whole] * len(targets))
        reached += [(value, before[at] + weight) for value, weight in own]
    cuts: list[float] = []
    for number, (value, weight) in reversed(list(enumerate(reached, 1))):
        is_near = 2 * count * weight < (2 * number + 1) * total
        cuts.append(value if is_near else cuts[-1])
    return tuple(reversed(cuts))


def _survey(column: SortedColumn) -> tuple[list[Ints], float]:
    return [run.sample for run in column.runs], column.heaviest


def _weigh(runs: Sequence[Run], starts: Ints, shift: int, space: Space) -> pl.Series:
    """The weight below each of the keys."""
    below = pl.zeros(len(starts), pl.Int128, eager=True)
    for rows in portions(runs, space):
        ends = rows["key"].searchsorted(starts)
        if "weight" in rows:
            through = pl.concat([pl.Series([0], dtype=pl.Int128), _whole_weights(rows, shift)])
            below += through.cum_sum().gather(ends)
        else:
            below += pl.Series(ends).cast(pl.Int128)
    return below


def _whole_weights(rows: Rows, shift: int) -> pl.Series:
    if "weight" not in rows:
        return pl.ones(len(rows["key"]), pl.Int128, eager=True)
    return pl.Series(np.ceil(np.ldexp(rows["weight"], shift))).cast(pl.Int128)


def _reach(band: Band, targets: Sequence[int], shift: int, space: Space) -> list[tuple[float, int]]:
    """For each target, the range's least value with that much weight up to it, and how much."""
    rows = sort_rows(next(load(ranges_of(band)[0], space)))
    keys, weights = rows["key"], _whole_weights(rows, shift).cum_sum()
    found = keys[weights.search_sorted(pl.Series(targets, dtype=pl.Int128)).to_numpy()]
    ends = keys.searchsorted(found, "right") - 1
    return list(zip(rising_values(found).tolist(), weights.gather(ends), strict=True))
