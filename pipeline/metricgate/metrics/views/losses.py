"""Losses by row. A sample tends to lack the largest, and so flatters their sum."""

from collections.abc import Callable
from dataclasses import dataclass, field

import polars as pl

from metricgate.metrics.views.estimate import ALL_ROWS
from metricgate.summaries.terms import IS_REPLICATE, ROWS, WEIGHT, Terms

# Among n rows, one that was not seen may lie _BEYOND / n ** (1/3) times as far from the mean as
# the furthest that was, and no less far. The figure is set by benchmarks/coverage.
_BEYOND = 15
_MOST_SKEWNESS, _MOST_SKEWNESS_OF_MEAN = 5, 0.2
_HEAVY_TAIL = (
    "no interval: a few very large errors make up much of it, so a larger one may be missing "
    "from these rows. Judge by mae, which such errors sway less"
)


@dataclass(frozen=True)
class Loss:
    value: pl.Expr
    at_most: Callable[[], pl.Expr] | None
    is_signed: bool
    is_squared: bool

    def size(self, terms: Terms, *, is_dependent: bool) -> pl.Expr:
        """How many independent rows of equal weight would pin its mean down as well."""
        if not is_dependent:
            return ALL_ROWS.rows
        mean = terms.sum(self.value) / WEIGHT
        of_rows = terms.sum(self.value * self.value) / WEIGHT - mean * mean
        as_if = of_rows / jackknife_variance(mean)
        return terms.derive(pl.min_horizontal(ALL_ROWS.rows, pl.when(as_if > 0).then(as_if)))

    def extremes(self, terms: Terms, size: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
        """The least and the greatest loss to allow for."""
        if self.at_most is not None:
            return pl.lit(0.0), self.at_most()
        mean, beyond = terms.sum(self.value) / WEIGHT, how_far_beyond(size)
        least = mean - beyond * (mean + terms.max(-self.value)) if self.is_signed else pl.lit(0.0)
        return least, mean + beyond * (terms.max(self.value) - mean)

    def heavy_tail(self, terms: Terms) -> pl.Expr | None:
        """Rows without error are left out: being often exactly right is no tail."""
        if not self.is_squared:
            return None
        square = self.value * self.value
        weight = terms.sum(self.value > 0)
        mean, second, third = (
            terms.sum(each) / weight for each in (self.value, square, square * self.value)
        )
        variance = second - mean * mean
        skewness = (third - mean * (3 * variance + mean * mean)) / variance**1.5
        limit = _MOST_SKEWNESS_OF_MEAN * (ROWS * weight / WEIGHT).sqrt()
        is_heavy = skewness.fill_nan(0) > limit.clip(lower_bound=_MOST_SKEWNESS)
        return pl.when(is_heavy & (variance > mean * mean)).then(pl.lit(_HEAVY_TAIL))


@dataclass
class Losses:
    """Those that a formula has summed, and what to add to their sums when it is run again."""

    summed: dict[str, Loss] = field(default_factory=dict)
    added: dict[str, pl.Expr] = field(default_factory=dict)


def how_far_beyond(size: pl.Expr) -> pl.Expr:
    return (_BEYOND / size.cbrt()).clip(lower_bound=1)


def jackknife_variance(term: pl.Expr) -> pl.Expr:
    return ((term - term.first()) ** 2).sum().over((~IS_REPLICATE).cum_sum())
