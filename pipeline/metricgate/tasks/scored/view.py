"""A model's items. Without `item`, each row is one, with a single sample."""

from __future__ import annotations

from collections.abc import Iterator
from math import inf, nan
from typing import TYPE_CHECKING

import polars as pl

from metricgate.core.errors import ConfigError
from metricgate.core.job import Direction, Evaluation
from metricgate.metrics.views import Estimate, Rows
from metricgate.metrics.views.rows import Curves, column
from metricgate.tasks.scored.items import human_column, score_column
from metricgate.tasks.scored.passes import pass_curves
from metricgate.tasks.scored.uncertainty import Scale, mean_of
from metricgate.tasks.shared.movers import mover_curves

if TYPE_CHECKING:
    from metricgate.metrics.registry import Metric


class ScoredRows(Rows):
    @property
    def has_items(self) -> bool:
        return bool(self.evaluation.settings["item"])

    @property
    def written(self) -> pl.Expr:
        """A sample's score, NaN where it has none."""
        if self.has_items:
            return pl.col(score_column(self.model))
        return column(str(self.model.score)).cast(pl.Float64).fill_null(nan)

    @property
    def sample(self) -> pl.Expr:
        """A sample's score as it counts."""
        if_missing = self.evaluation.settings["if_missing"]
        return self.written if if_missing is None else self.written.fill_nan(if_missing)

    @property
    def human(self) -> pl.Expr:
        """A sample's trusted score, null where it has none."""
        if not (name := self.model.settings.get("human")):
            raise ConfigError("needs human: a column with a trusted score on some random rows.")
        if self.has_items:
            return pl.col(human_column(self.model))
        return column(name).cast(pl.Float64).fill_nan(None)

    def of_item(self, of_sample: pl.Expr) -> pl.Expr:
        """The mean over an item's samples in the slice, without those for which it is null."""
        value = of_sample.cast(pl.Float64)
        return self.terms.of_group(value.mean()) if self.has_items else value

    @property
    def score(self) -> pl.Expr:
        """An item's score."""
        return self.of_item(self.sample)

    @property
    def samples(self) -> pl.Expr:
        """How many samples an item has."""
        if self.has_items:
            return self.terms.of_group(self.written.count())
        return self.written.is_not_null().cast(pl.UInt32)

    def max(self, value: pl.Expr) -> pl.Expr:
        """Over the items that have the value."""
        return super().max(value.cast(pl.Float64).fill_null(-inf))

    def is_pass_or_fail(self, of_sample: pl.Expr) -> pl.Expr:
        """Whether all of an item's samples are 0 or 1."""
        is_end = (of_sample == 0) | (of_sample == 1)
        return self.terms.of_group(is_end.all()) if self.has_items else is_end.fill_null(True)

    def scale_of(self, of_sample: pl.Expr, size: pl.Expr | None = None) -> Scale:
        return Scale.of(self, self.of_item(of_sample), self.is_pass_or_fail(of_sample), size)

    def mean_with_interval(self, of_item: pl.Expr, scale: Scale | None = None) -> Estimate:
        """Without a scale, each item's value lies between 0 and 1."""
        return mean_of(self, of_item, scale or Scale.between(0, 1))

    @property
    def gaps(self) -> pl.Expr:
        """Why a value is undefined where only other models have samples of an item."""
        return pl.when(self.sum(self.score).is_nan()).then(
            pl.lit("in this slice, an item has only samples of other models")
        )

    @classmethod
    def direction(cls, declared: Metric, evaluation: Evaluation) -> Direction | None:
        return evaluation.settings["better"] if declared.is_score else declared.better

    def curves(self) -> Iterator[Curves]:
        if self.has_items:
            yield pass_curves(self.terms.counts_of(self.samples, self.passes))
            better = self.evaluation.settings["better"]
            yield from mover_curves(self, "mean_score", lambda rows: rows.score, better)

    @property
    def passes(self) -> pl.Expr:
        """How many of an item's samples score 1. It is null unless all others score 0."""
        ones = pl.when(self.is_pass_or_fail(self.sample)).then(self.score * self.samples)
        return self.terms.share(ones.round().cast(pl.UInt32))
