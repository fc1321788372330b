"""An exact quantile of the items' scores, with an interval between two of those scores."""

import polars as pl

from metricgate.metrics.views import Estimate, Rows
from metricgate.metrics.views.estimate import ALL_ROWS, ClosedForm, Probe
from metricgate.metrics.views.rows import ROUNDING
from metricgate.summaries.terms import IS_REPLICATE, POSITIVES, ROWS, TP, Point

_Z = 1.96
_FEWEST_BEYOND = 4
_TOO_FAR_OUT = (
    f"no interval: fewer than {_FEWEST_BEYOND} independent items lie beyond this quantile, which "
    "is too few to place it by"
)
# With weights or units, so many items may be worth only one. The walk cannot know which yet.
_CLUMPS = (1, 1.5, 2, 4, 8, 16, 64, 256, 1024)


def quantile_of(rows: Rows, value: pl.Expr, q: float) -> Estimate:
    ordering = rows.terms.ordering((-value.fill_null(0), pl.lit(True)))

    def first(share: pl.Expr | float, *, resampled: bool = False) -> Point:
        reached = pl.when(pl.min_horizontal(share, 1 - ROUNDING) * POSITIVES <= TP).then(0.0)
        return ordering.best(reached, resampled=resampled)

    if rows.evaluation.weight:
        found = -(point := first(q - ROUNDING, resampled=True))["score"]
    else:
        place = q * (ROWS.round() - 1)
        point = first((place.floor() + 0.5) / ROWS, resampled=True)
        step = point["score"] - first((place.floor() + 1.5) / ROWS)["score"]
        found = (place - place.floor()) * step - point["score"]
    found = pl.when(rows.sum(value).is_not_nan()).then(found)
    if not rows.terms.with_replicates:
        return Estimate(found)

    # The count of items below the true quantile is binomial, whatever the scores are.
    lows, highs = [], []
    for clump in _CLUMPS[:1] if rows.evaluation.has_plain_rows else _CLUMPS:
        reach = _Z * (q * (1 - q) * clump / ROWS).sqrt() + 0.5 * clump / ROWS
        is_enough = clump * ALL_ROWS.units >= ROWS.round()
        lows.append(pl.when(is_enough).then(-first(q - reach)["score"]))
        highs.append(pl.when(is_enough).then(-first(q + reach)["score"]))
    low, high = (rows.terms.derive(pl.coalesce(each)) for each in (lows, highs))
    error = (high - low) / (2 * _Z)
    # Replicates only say how it moves with other values: as the share of items below it does.
    held = point["tp"] / ordering.total("positives", held=True)
    moved = held - point.resampled("tp") / ordering.total("positives")
    slope = error * (ALL_ROWS.units / (q * (1 - q))).sqrt()
    is_far_out = (min(q, 1 - q) * ALL_ROWS.units < _FEWEST_BEYOND - ROUNDING) | low.is_null()
    return Estimate(
        found + pl.when(IS_REPLICATE).then(moved * slope).otherwise(0),
        probes=[Probe(found, None, None)],
        closed_form=ClosedForm(error * error),
        centre=(low + high) / 2,
        withheld=pl.when(is_far_out).then(pl.lit(_TOO_FAR_OUT)),
    )
