"""What the report draws: the error by horizon, and each interval's coverage."""

from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl

from metricgate.metrics.views.rows import Curves, Rows, curve
from metricgate.summaries import Totals
from metricgate.tasks.forecast.groups import AHEAD

_SINGLE_HORIZONS, _BINS_PER_DOUBLING, _BINS = 100, 8, 256


def horizon_curves(rows: Rows, loss: pl.Expr, metric: str) -> Curves:
    """Far horizons share bins."""
    ahead = pl.col(AHEAD)
    far = _SINGLE_HORIZONS + 1 + _BINS_PER_DOUBLING * (ahead / _SINGLE_HORIZONS).log(2)
    bins = pl.when(ahead > _SINGLE_HORIZONS).then(far).otherwise(ahead).clip(0, _BINS - 1)
    asked = [rows.terms.overall_sums_by(each, bins, _BINS) for each in (None, ahead, loss)]

    def drawn(totals: Totals) -> Iterator[pl.DataFrame]:
        sums = np.array([totals.overall_sums[each] for each in asked])
        weight, horizons, losses = sums[:, sums[0] > 0]
        found = curve("horizon", x=horizons / weight, y=losses / weight, weight=weight)
        yield found.with_columns(label=pl.lit(metric))

    return drawn


def coverage_curves(rows: Rows, intervals: Mapping[float, tuple[pl.Expr, pl.Expr]]) -> Curves:
    """Intervals lie within each other, so how many hold the truth tells which do."""
    levels = list(intervals)[-(_BINS - 1) :]
    holding = pl.sum_horizontal(rows.truth.is_between(*intervals[each]) for each in levels)
    asked = rows.terms.overall_sums_by(None, holding, len(levels) + 1)

    def drawn(totals: Totals) -> Iterator[pl.DataFrame]:
        held = totals.overall_sums[asked][::-1].cumsum()
        yield curve("coverage", x=np.array(levels), y=held[:-1] / held[-1])

    return drawn
