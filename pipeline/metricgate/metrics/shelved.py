"""The columns of an evaluation's values that only intervals read. They are most of its size."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from metricgate.metrics.views.estimate import PROBES
from metricgate.summaries import BUCKETS, Space
from metricgate.summaries.shelf import Shelf

PLACE = "shelf_place"

_ARRAYS = {"replicates": BUCKETS} | dict.fromkeys(("near", "far", "clump", "seen"), PROBES)
_NUMBERS = ("least", "most", "trials", "covariance", "centre", "excess", "buckets", "units")
NUMBERS_PER_VALUE = len(_NUMBERS) + sum(_ARRAYS.values())


class Shelved:
    def __init__(self, space: Space) -> None:
        self._shelf, self._starts = Shelf(space), [0]

    def put(self, values: pl.DataFrame) -> pl.DataFrame:
        """The values with their PLACE here, and without those columns."""
        columns = [*_NUMBERS, *_ARRAYS]
        table = np.column_stack([values[name].to_numpy() for name in columns])
        start = self._starts[-1]
        self._shelf[str(start)] = table.ravel()
        self._starts.append(start + values.height)
        return values.drop(columns).with_row_index(PLACE, start)

    def restored(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Any rows of those values, whole. A row that a join left empty stays so."""
        places = rows[PLACE].cast(pl.Int64).fill_null(-1).to_numpy()
        parts = np.searchsorted(self._starts, places, "right") - 1
        table = np.full((rows.height, NUMBERS_PER_VALUE), np.nan)
        for part in np.unique(parts[places >= 0]):
            at, start = np.flatnonzero(parts == part), self._starts[part]
            table[at] = self._shelf[str(start)].reshape(-1, NUMBERS_PER_VALUE)[places[at] - start]
        numbers, *arrays = np.hsplit(table, np.cumsum([len(_NUMBERS), *_ARRAYS.values()])[:-1])
        columns: Sequence[pl.Series] = [
            *(pl.Series(n, x, nan_to_null=True) for n, x in zip(_NUMBERS, numbers.T, strict=True)),
            *(
                pl.Series(name, np.ascontiguousarray(each), pl.Array(pl.Float64, width))
                for (name, width), each in zip(_ARRAYS.items(), arrays, strict=True)
            ),
        ]
        return rows.with_columns(columns)
