"""Some of the rows, chosen by their positions or values alone, so that choices merge."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from metricgate.summaries.arrays import Array
from metricgate.summaries.buckets import GOLDEN_RATIO
from metricgate.summaries.terms import GROUP_NAME

SAMPLE_ROWS = 50_000
FURTHEST_GROUPS = 10
DRAW = "__draw"


class Sampler:
    """Keeps the rows that drew the lowest numbers. Threads may share it."""

    def __init__(self, most: int = SAMPLE_ROWS, *, first_rows: bool = False) -> None:
        # Its multiples spread evenly over a circle, whatever pattern the rows repeat.
        self._stride = 1 if first_rows else GOLDEN_RATIO
        self._most, self._highest_kept = most, 2**64 - 1

    def draw(self, positions: Array, columns: Mapping[str, Array]) -> pl.DataFrame:
        draws = positions * self._stride
        kept = np.flatnonzero(draws <= self._highest_kept)
        kept = kept[self._are_lowest(draws[kept])]
        return pl.DataFrame({DRAW: draws[kept]} | {n: v[kept] for n, v in columns.items()})

    def merge(self, drawn: pl.DataFrame) -> pl.DataFrame:
        if drawn.height <= self._most:
            return drawn
        return drawn.filter(self._are_lowest(drawn[DRAW].to_numpy()))

    def _are_lowest(self, draws: Array) -> Array:
        if len(draws) > self._most:
            self._highest_kept = int(np.partition(draws, self._most - 1)[self._most - 1])
        return draws <= self._highest_kept


def furthest(changes: pl.DataFrame) -> pl.DataFrame:
    """The groups whose first column is furthest below 0, then above. Ties go by their names."""
    moves = changes.to_series().to_numpy()
    if len(finite := moves[np.isfinite(moves)]) > 2 * FURTHEST_GROUPS:  # rounding all is slow
        low, high = np.sort(finite)[[FURTHEST_GROUPS - 1, -FURTHEST_GROUPS]] * (1 - 1e-8)
        changes = changes.filter((moves != 0) & ((moves <= low) | (moves >= high)))
    change = pl.first().round_sig_figs(10)  # the order of a sum's rows must break no tie
    sides = (
        changes.filter(change.is_finite(), way * change < 0)
        .bottom_k(FURTHEST_GROUPS, by=[way * change, GROUP_NAME])
        .sort(way * change, GROUP_NAME)
        for way in (1, -1)
    )
    return pl.concat(sides)
