"""A sample of rows. It depends on the rows' positions alone, so samples merge."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from metricgate.summaries.arrays import Array
from metricgate.summaries.buckets import GOLDEN_RATIO

SAMPLE_ROWS = 50_000


class Sampler:
    """Keeps the rows that drew the lowest numbers. Threads may share it."""

    def __init__(self, *, first_rows: bool = False) -> None:
        # Its multiples spread evenly over a circle, whatever pattern the rows repeat.
        self._stride = 1 if first_rows else GOLDEN_RATIO
        self._highest_kept = 2**64 - 1

    def draw(self, positions: Array, columns: Mapping[str, Array]) -> pl.DataFrame:
        draws = positions * self._stride
        kept = np.flatnonzero(draws <= self._highest_kept)
        return pl.DataFrame({"draw": draws[kept]} | {n: v[kept] for n, v in columns.items()})

    def merge(self, drawn: pl.DataFrame) -> pl.DataFrame:
        if drawn.height <= SAMPLE_ROWS:
            return drawn
        draws = drawn["draw"].to_numpy()
        self._highest_kept = int(np.partition(draws, SAMPLE_ROWS - 1)[SAMPLE_ROWS - 1])
        return drawn.filter(draws <= self._highest_kept)
