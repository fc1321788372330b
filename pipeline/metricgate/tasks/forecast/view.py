"""The rows of a forecast evaluation, and means over its series."""

from collections.abc import Iterator

import polars as pl

from metricgate.core.errors import ConfigError
from metricgate.core.wording import in_prose
from metricgate.metrics.views import Estimate, Rows
from metricgate.metrics.views.estimate import Size, proportion
from metricgate.metrics.views.losses import Loss
from metricgate.metrics.views.rows import Curves, column
from metricgate.summaries.buckets import GROUP_SEED
from metricgate.summaries.terms import IS_GROUP_HEAD, SHARE_OF_GROUP
from metricgate.tasks.forecast.curves import coverage_curves, horizon_curves
from metricgate.tasks.forecast.groups import ABSOLUTE_SCALE, NAIVE, SQUARED_SCALE
from metricgate.tasks.forecast.keys import intervals_of, level, quantiles_of
from metricgate.tasks.shared.error_metrics import pinball_loss
from metricgate.tasks.shared.movers import mover_curves

_SPELLS = 3  # set by benchmarks/coverage


def _number(name: str) -> pl.Expr:
    return column(name).cast(pl.Float64)


class ForecastRows(Rows):
    @property
    def truth(self) -> pl.Expr:
        return _number(self.evaluation.truth)

    @property
    def prediction(self) -> pl.Expr:
        if not self.model.prediction:
            raise ConfigError("needs a point forecast: give prediction, or the quantile 0.5.")
        return _number(self.model.prediction)

    @property
    def miss(self) -> pl.Expr:
        """The error's size, in terms of the data's own columns."""
        return (self.prediction - self.truth).abs()

    @property
    def naive(self) -> pl.Expr:
        """The last known value at the same place in the season, or null."""
        return self._of_past(NAIVE)

    def scale(self, *, squared: bool = False) -> pl.Expr:
        """The seasonal naive forecast's mean error on the past, or null."""
        return self._of_past(SQUARED_SCALE if squared else ABSOLUTE_SCALE)

    def quantile(self, share: float) -> pl.Expr:
        columns = quantiles_of(self.model)
        if level(share) not in columns:
            has = f": it has {in_prose(map(str, columns))}" if columns else ""
            raise ConfigError(f"needs the quantile {level(share)} under quantiles{has}.")
        return _number(columns[level(share)])

    def interval(self, share: float) -> tuple[pl.Expr, pl.Expr]:
        return self.quantile((1 - share) / 2), self.quantile((1 + share) / 2)

    @property
    def quantile_loss(self) -> pl.Expr:
        """Twice a row's mean pinball loss."""
        levels = tuple(quantiles_of(self.model))
        if not levels:
            raise ConfigError("needs quantiles.")
        if {tuple(quantiles_of(each)) for each in self.evaluation.models} - {levels, ()}:
            raise ConfigError("compares only on the same quantiles, and the models' differ.")
        losses = (pinball_loss(self.quantile(each) - self.truth, each) for each in levels)
        return 2 / len(levels) * pl.sum_horizontal(losses)

    @property
    def share(self) -> pl.Expr:
        """1 over the rows that a series and cutoff has in the slice."""
        self.terms.of_group(pl.len())
        return pl.col(SHARE_OF_GROUP)

    def count_series(self, where: pl.Expr | None = None) -> pl.Expr:
        self.terms.of_group(pl.len())
        counted = pl.col(IS_GROUP_HEAD) if where is None else pl.col(IS_GROUP_HEAD) & where
        weight = self.evaluation.weight
        return self.sum(counted / _number(weight) if weight else counted).round()

    @property
    def series_weight(self) -> pl.Expr:
        """Of the series and cutoffs that a scaled metric is over. Each has its rows' mean."""
        return self.sum(self.share * self.scale().is_not_null() if self._skips else self.share)

    def scaled_mean(self, loss: pl.Expr, *, squared: bool = False, reach: int = 1) -> pl.Expr:
        """The mean over series and cutoffs of their mean loss, each over its own scale.

        Its interval allows for an unseen series that lies `reach` times as far out as usual.
        """
        value = self._scaled(loss, squared=squared)
        if self.evaluation.unit not in (None, GROUP_SEED, *self.evaluation.settings["series"]):
            # Units may cut through a series, so each row needs its own part in the series' value.
            own = loss / self.scale(squared=squared)
            value = ((value + own / value) / 2).fill_nan(0) if squared else own
        value = self.terms.share(value.fill_null(0) if self._skips else value)
        mean = self.sum(self.share * value) / self.series_weight
        if not self.terms.with_replicates:
            return mean
        return self.loss(reach * value, instead=mean * self.weight) / self.weight

    def share_where(self, holds: pl.Expr) -> Estimate:
        hits = self.sum(holds)
        if not (self.terms.with_replicates and self.evaluation.unit_window):
            return proportion(hits, self.weight)
        # Misses come in spells, and the days that flatter a model lack the longest of them.
        as_if = (
            Loss(holds.cast(pl.Float64), None, False, False).size(self.terms, is_dependent=True)
            / _SPELLS
        )
        return Estimate(hits / self.weight, size=Size(as_if, as_if))

    def curves(self) -> Iterator[Curves]:
        models, has_past = self.evaluation.models, bool(self.evaluation.settings["past"])
        if all(model.prediction for model in models):
            name, loss = ("mase" if has_past else "mae"), ForecastRows._mean_miss
        elif len({tuple(quantiles_of(model)) for model in models}) == 1:
            name, loss = "wis", ForecastRows._mean_quantile_loss
        else:
            name = ""
        if name:
            yield from mover_curves(
                self, name, lambda rows: pl.when(IS_GROUP_HEAD).then(loss(rows)), "lower"
            )
        if self.model.prediction:
            yield horizon_curves(self, self.error.abs(), "mae")
        elif name == "wis":
            yield horizon_curves(self, self.quantile_loss, name)
        if intervals := intervals_of(self.model):
            yield coverage_curves(self, {each: self.interval(each) for each in intervals})

    def _mean_miss(self) -> pl.Expr:
        if self.evaluation.settings["past"]:
            return self._scaled(self.miss)
        return self.terms.of_group(self._mean(self.miss))

    def _mean_quantile_loss(self) -> pl.Expr:
        return self.terms.of_group(self._mean(self.quantile_loss))

    def _scaled(self, loss: pl.Expr, *, squared: bool = False) -> pl.Expr:
        ratio = self._mean(loss) / self.scale(squared=squared).first()
        return self.terms.of_group(ratio.sqrt() if squared else ratio)

    def _mean(self, loss: pl.Expr) -> pl.Expr:
        weight = self.evaluation.weight
        return (_number(weight) * loss).sum() / _number(weight).sum() if weight else loss.mean()

    @property
    def _skips(self) -> bool:
        return bool(self.evaluation.settings["if_unscaled"] == "skip")

    def _of_past(self, name: str) -> pl.Expr:
        if not self.evaluation.settings["past"]:
            raise ConfigError("needs past, the dataset of the series' earlier values, and season.")
        return pl.col(name)
