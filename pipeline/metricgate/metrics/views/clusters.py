"""The table of true classes against clusters, as expressions."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from metricgate.core.errors import ConfigError
from metricgate.metrics.views.estimate import ALL_ROWS, Size
from metricgate.summaries.terms import COUNT, IS_NOISE, Counts, Level


@dataclass(frozen=True)
class Clusters:
    """A level is the table's `cells`, its `truths` (classes) or its `predictions` (clusters)."""

    counts: Counts
    is_weighted: bool
    units: Level | None = None  # the level whose groups are the `unit`, and so are sampled whole

    def sum(self, level: Level, of_size: Callable[[pl.Expr], pl.Expr]) -> pl.Expr:
        """Sum a function of each group's size. Every noise row is a cluster of its own."""
        if self.counts.noise is None:
            return self.counts.tally(level, of_size(COUNT))
        self.refuse_weighted_noise()
        alone = COUNT * of_size(pl.lit(1.0))
        return self.counts.tally(level, pl.when(IS_NOISE).then(alone).otherwise(of_size(COUNT)))

    def refuse_weighted_noise(self) -> None:
        if self.is_weighted and self.counts.noise is not None:
            raise ConfigError(
                "makes each `noise` row a cluster of one, so `weight` has no meaning for it."
            )

    @property
    def total(self) -> pl.Expr:
        return self.counts.tally("truths", COUNT)

    @property
    def size(self) -> Size:
        """A row in the wrong cluster spoils pairs in two, and the first such rows cost the most."""
        return Size(ALL_ROWS.rows / 4, ALL_ROWS.units)

    def groups(self, level: Level) -> pl.Expr:
        return self.sum(level, lambda size: (size > 0).cast(pl.Float64))

    def pairs(self, level: Level | None = None) -> pl.Expr:
        """The pairs of rows that share a group of this level; without one, all pairs."""
        return _pairs(self.total) if level is None else self.sum(level, _pairs)

    def entropy(self, level: Level) -> pl.Expr:
        spread = self.sum(
            level, lambda size: pl.when(size > 0).then(size * size.log()).otherwise(0)
        )
        entropy = self.total.log() - spread / self.total
        return pl.when(self.groups(level) > 1).then(entropy).otherwise(0.0)

    @property
    def mutual_information(self) -> pl.Expr:
        truths, predictions = self.entropy("truths"), self.entropy("predictions")
        shared = truths + predictions - self.entropy("cells")
        return pl.min_horizontal(shared.clip(lower_bound=0), truths, predictions)


def _pairs(size: pl.Expr) -> pl.Expr:
    return size * (size - 1) / 2
