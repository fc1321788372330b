"""Stretches of neighbouring rows, each known by where it starts and by its length."""

import numpy as np
import polars as pl

from metricgate.summaries.arrays import Ints
from metricgate.summaries.groups.keys import is_new


def positions_in(starts: Ints, lengths: Ints) -> Ints:
    """The rows of these stretches, one stretch after another."""
    positions: Ints = (starts - (lengths.cumsum(dtype=np.uint32) - lengths)).repeat(lengths)
    positions += np.arange(len(positions), dtype=np.uint32)
    return positions


def reordered(rows: pl.DataFrame, lengths: Ints, order: Ints) -> pl.DataFrame:
    """The rows with their stretches, none of which is empty, in this order."""
    if len(lengths) == rows.height:
        return rows[order]
    starts = lengths.cumsum(dtype=np.uint32) - lengths
    return rows[positions_in(starts.take(order), lengths.take(order))]


def ends_of_equals(rows: pl.DataFrame) -> tuple[Ints, Ints]:
    """For each row, where its stretch of equal rows starts, and one past where it ends."""
    starts = is_new(rows).arg_true().to_numpy().astype(np.int64)
    lengths = np.diff(starts, append=rows.height)
    return starts.repeat(lengths), (starts + lengths).repeat(lengths)
