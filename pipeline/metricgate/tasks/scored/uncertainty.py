"""What the interval of a mean of scores rests on: its variance, and the worst item to allow for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import polars as pl

from metricgate.metrics.views import Estimate, Rows
from metricgate.metrics.views.estimate import ALL_ROWS, ClosedForm, Probe
from metricgate.metrics.views.losses import Loss, how_far_beyond
from metricgate.summaries.terms import Terms

FEWEST_ITEMS = 6
_UNKNOWN_SCALE = (
    f"no interval: fewer than {FEWEST_ITEMS} scores, or equal ones, say too little of how far "
    "scores can lie apart. Give the least and the greatest that there can be, as range: [1, 5]"
)

Parts = Sequence[tuple[pl.Expr, pl.Expr]]


@dataclass(frozen=True)
class Linear(ClosedForm):
    """A value that each item moves by a sum of parts: a slice's factor times the item's column."""

    parts: Parts

    @classmethod
    def of(cls, rows: Rows, parts: Parts) -> Self | None:
        """Weights and units are left to the jackknife."""
        if not rows.evaluation.has_plain_rows:
            return None
        return cls(_products(parts, parts, rows.terms).clip(lower_bound=0), parts)

    def covariance(self, other: Self, terms: Terms) -> pl.Expr:
        return _products(self.parts, other.parts, terms)


def _products(own: Parts, other: Parts, terms: Terms) -> pl.Expr:
    each = (a * b * terms.centred_product(x, y) for a, x in own for b, y in other)
    return pl.sum_horizontal(each, ignore_nulls=False)


@dataclass(frozen=True)
class Scale:
    """The least and the greatest value to allow for in an item that the sample lacks."""

    least: pl.Expr
    most: pl.Expr
    is_bounded: pl.Expr  # no item can lie further out
    withheld: pl.Expr | None = None

    @classmethod
    def between(cls, least: float, most: float) -> Self:
        return cls(pl.lit(float(least)), pl.lit(float(most)), pl.lit(True))

    @classmethod
    def of(cls, rows: Rows, value: pl.Expr, is_end: pl.Expr, size: pl.Expr | None) -> Self:
        """`value` may be null but in `size` items, and `is_end` where its samples are 0 or 1."""
        terms, ends = rows.terms, rows.evaluation.settings["range"]
        if ends or not terms.with_replicates:
            return cls.between(*ends or (0, 1))
        # The first slice has all rows. In a small one, ratings from 1 to 5 may well all be 1.
        is_bounded = (rows.max(~is_end) == 0).first()
        if size is None:
            mean = rows.mean(value)
            size = _independent(rows, value)
        else:
            mean = rows.sum(value.fill_null(0)) / rows.sum(value.is_not_null())
        low, high = (way * rows.max(way * value) for way in (-1, 1))
        beyond = how_far_beyond(size)
        # Scores of one sign may come as near 0 as they like, as those of a failed sample do.
        least = pl.when(is_bounded | (low >= 0)).then(0).otherwise(mean + beyond * (low - mean))
        most = pl.when(high < 0).then(0).otherwise(mean + beyond * (high - mean))
        # Scores from 0 to 1 may be shares, and one that is mostly near 0 may yet be 1.
        may_be_share = ((low >= 0) & (high <= 1)).first()
        most = pl.when(may_be_share).then(most.clip(lower_bound=1)).otherwise(most)
        is_unknown = ~is_bounded & ((size < FEWEST_ITEMS) | (low == high))
        return cls(
            terms.derive(least),
            terms.derive(pl.when(is_bounded).then(1).otherwise(most)),
            is_bounded,
            pl.when(is_unknown).then(pl.lit(_UNKNOWN_SCALE)),
        )

    def probe(self, value: pl.Expr, end: pl.Expr, size: pl.Expr) -> Probe:
        """For a value that is like a mean of so many items, of which one more lies at this end."""
        clump = pl.when(self.is_bounded).then(ALL_ROWS.rows / ALL_ROWS.units)
        return Probe(value + (end - value) / (size + 1), end, clump)


def _independent(rows: Rows, value: pl.Expr) -> pl.Expr:
    as_loss = Loss(value, None, is_signed=True, is_squared=False)
    return as_loss.size(rows.terms, is_dependent=rows.evaluation.unit is not None)


def mean_of(rows: Rows, value: pl.Expr, scale: Scale) -> Estimate:
    """Its variance is the items' own, with n - 1, over their number."""
    mean = rows.mean(value)
    if not rows.terms.with_replicates:
        return Estimate(mean)
    size = pl.when(scale.is_bounded).then(ALL_ROWS.rows).otherwise(_independent(rows, value))
    return Estimate(
        mean,
        probes=[scale.probe(mean, end, size) for end in (scale.most, scale.least)],
        closed_form=Linear.of(rows, [((rows.count * (rows.count - 1)) ** -0.5, value)]),
        withheld=scale.withheld,
    )
