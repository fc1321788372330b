"""Whether neighbouring rows resemble each other, as those of a time series do.

Rows that are merely sorted, by the truth or by a few groups, resemble their neighbours too. But
they resemble rows a little further on just as much, and that tells the two apart.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from metricgate.summaries.arrays import Floats, Ints, group_sums

_BANDS = 20  # "further on" is one such part of the slice
_LEAST_CORRELATION = 0.12
_STANDARD_ERRORS = 4


@np.errstate(all="ignore")
def is_serial(values: pl.Series, slices: Ints, count: int) -> NDArray[np.bool_]:
    """For each of `count` slices: are its values or their sizes alike from one row to the next?"""
    rows = pl.DataFrame({"slice": slices, "value": values}).sort("slice", maintain_order=True)
    ranks = rows.select(
        pl.col("value").rank().over("slice"), size=pl.col("value").abs().rank().over("slice")
    )
    slices = rows["slice"].to_numpy()
    sizes = np.bincount(slices, minlength=count)
    ends = sizes.cumsum()[slices]

    def unlikeness(rank: Floats, lags: Ints | int) -> Floats:
        later = np.arange(len(rank)) + lags
        kept = np.flatnonzero(later < ends)
        squares = group_sums(slices[kept], (rank[kept] - rank[later[kept]]) ** 2, count)
        return squares / group_sums(slices[kept], None, count) / 2

    found = np.zeros(count, np.bool_)
    for rank in (column.to_numpy() for column in ranks):
        variance = group_sums(slices, rank * rank, count) / sizes - ((sizes + 1) / 2) ** 2
        near, far = unlikeness(rank, 1), unlikeness(rank, sizes[slices] // _BANDS + 2)
        untied = 12 * variance / sizes  # the rows, less those that ties make uninformative
        is_clear = far - near > far * _STANDARD_ERRORS * np.sqrt(2 / untied)
        found |= is_clear & (far - near > _LEAST_CORRELATION * variance)
    return found
