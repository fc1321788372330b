"""The rows of the `confusion` table."""

from typing import TypeAlias

import numpy as np
import polars as pl

from metricgate.core.tables import MOST_CONFUSION_CELLS
from metricgate.metrics.views import Confusion
from metricgate.summaries import Totals
from metricgate.summaries.counts import labels_at
from metricgate.summaries.terms import Counts

Planned: TypeAlias = Confusion | Counts | None


def cells(planned: Planned, totals: Totals) -> pl.DataFrame:
    """slice, truth, prediction and count. Only a binary matrix has its empty cells."""
    if planned is None:
        return pl.DataFrame()
    starts = np.cumsum([0, *totals.slicing_sizes[:-1]]).tolist()
    if isinstance(planned, Confusion):
        by_slice = totals.terms.select(planned.tn, planned.fp, planned.fn, planned.tp).to_numpy()
        slicings = [_binary_cells(each) for each in np.split(by_slice, starts[1:])]
    else:
        slicings = [each.shown for each in totals.counts[planned.name]]
    table = pl.concat(
        each.select(pl.col("slice").cast(pl.Int64) + start, "truth", "prediction", "count")
        for each, start in zip(slicings, starts, strict=True)
        if each.height <= MOST_CONFUSION_CELLS
    ).sort("slice", "truth", "prediction")
    labels = [table["truth"], table["prediction"]]
    if isinstance(planned, Confusion) or planned.of_classes:
        labels = [labels_at(each, totals.classes) for each in labels]
    names = totals.slices["slice"].gather(table["slice"])
    return table.with_columns(names, *(each.cast(pl.String) for each in labels))


def _binary_cells(by_slice: np.typing.NDArray[np.float64]) -> pl.DataFrame:
    at = np.arange(by_slice.size)
    return pl.DataFrame(
        {"slice": at // 4, "truth": at // 2 % 2, "prediction": at % 2, "count": by_slice.ravel()}
    )
