"""Which row of its model each row is paired with, for the places that messages name."""

from bisect import bisect_right
from dataclasses import replace

import numpy as np
import polars as pl

from metricgate.sources.joins.joining import Joining
from metricgate.sources.joins.tally import Tally
from metricgate.sources.rows import KEY_ROWS, ROW
from metricgate.system.partitions import Partitioned, partitioned, stacked


class PairedRows:
    """Reads the keys again."""

    def __init__(self, joining: Joining) -> None:
        self._space = joining.space
        self._starts: list[int] = []
        self._blocks: list[Partitioned] = []
        keys_alone = replace(joining.portions(1)[0], plan=joining.plan.bare())
        for batch in keys_alone.batches(KEY_ROWS, Tally()):
            rows = batch.select(pl.selectors.ends_with(ROW))
            self._starts.append(rows[ROW][0])
            self._blocks.append(partitioned(rows, np.zeros(rows.height), 1, self._space))

    def of(self, row: int) -> pl.DataFrame:
        """The ROW of its match for each model."""
        block = self._blocks[bisect_right(self._starts, row) - 1]
        return stacked([block], self._space).filter(pl.col(ROW) == row)
