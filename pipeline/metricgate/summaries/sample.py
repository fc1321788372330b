"""A sample of rows for drawing. It depends on the rows' positions alone, so samples merge."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from metricgate.summaries.arrays import Array
from metricgate.summaries.buckets import GOLDEN_RATIO

SAMPLE_ROWS = 50_000


class Sampler:
    """Keeps the rows that drew the lowest numbers. Threads may share it."""

    def __init__(self) -> None:
        self._highest_kept = 2**64 - 1

    def draw(self, positions: Array, columns: Mapping[str, Array]) -> pl.DataFrame:
        # Its multiples spread evenly over a circle, whatever pattern the rows repeat.
        draws = positions * GOLDEN_RATIO
        kept = np.flatnonzero(draws <= self._highest_kept)
        return pl.DataFrame({"draw": draws[kept]} | {n: v[kept] for n, v in columns.items()})

    def merge(self, drawn: pl.DataFrame) -> pl.DataFrame:
        if drawn.height <= SAMPLE_ROWS:
            return drawn
        draws = drawn["draw"].to_numpy()
        self._highest_kept = int(np.partition(draws, SAMPLE_ROWS - 1)[SAMPLE_ROWS - 1])
        return drawn.filter(draws <= self._highest_kept)
