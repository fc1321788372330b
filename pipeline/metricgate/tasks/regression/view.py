"""The rows of a regression evaluation. The error is the prediction minus the truth."""

from collections.abc import Iterator

import polars as pl

from metricgate.metrics.views import Rows
from metricgate.metrics.views.rows import Curves, column
from metricgate.tasks.regression.residuals import residual_curves

_SERIAL = (
    "no interval: neighbouring rows have similar errors, so they are correlated in time or come in "
    "groups. Set unit to windows of time, as in unit: {column: at, every: 1w}, or to the group's id"
)


class RegressionRows(Rows):
    @property
    def truth(self) -> pl.Expr:
        return column(self.evaluation.truth).cast(pl.Float64)

    @property
    def prediction(self) -> pl.Expr:
        return column(str(self.model.prediction)).cast(pl.Float64)

    def withheld(self) -> pl.Expr | None:
        if self.evaluation.unit:
            return None
        return pl.when(self.terms.is_serial(self.error)).then(pl.lit(_SERIAL))

    def curves(self) -> Iterator[Curves]:
        yield residual_curves(self)
