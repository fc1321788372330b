"""What a model that knows nothing would score, as far as a run's stored tables tell."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from math import nan

import polars as pl

from metricgate.metrics.registry import Metric
from metricgate.metrics.views import Confusion, Estimate, Matrix
from metricgate.metrics.views.estimate import as_estimate
from metricgate.metrics.views.matrix import EACH_CLASS, OfClass


@dataclass(frozen=True)
class Trivial:
    """A task's trivial model. A metric's `trivial` is a function of this."""

    meaning: str  # a sentence that says which model it is
    sizes: Sequence[float] = ()  # the weight of each true class
    # Its tp, fp, fn and tn on each class, with `is_judged` for those that an average is over.
    classes: pl.DataFrame = field(default_factory=pl.DataFrame)
    values: Mapping[str, float] = field(default_factory=dict)  # a real model's, on the same rows

    @property
    def shares(self) -> list[float]:
        total = sum(self.sizes)
        return [size / total for size in self.sizes]

    @property
    def prevalence(self) -> float:
        """The mean over the judged classes."""
        share = (pl.col("tp") + pl.col("fn")) / pl.sum_horizontal("tp", "fp", "fn", "tn")
        return float(self.classes.filter("is_judged").select(share.mean()).item())

    def over_outcomes(self, term: Callable[[float], float], judged_only: bool = False) -> float:
        """The sum of a function of each class's share, for a score that is that share."""
        counted = self.classes["is_judged"] if judged_only else [True] * len(self.sizes)
        return sum(
            term(share) for share, counts in zip(self.shares, counted, strict=True) if counts
        )


@dataclass(frozen=True)
class _Classes:
    """A `Matrix` over a frame that has a row for each class."""

    @property
    def total(self) -> pl.Expr:
        return EACH_CLASS.total.first()

    def sum(self, of_class: OfClass) -> pl.Expr:
        return of_class(EACH_CLASS).sum()

    def max(self, of_class: OfClass) -> pl.Expr:
        return of_class(EACH_CLASS).max()

    def mean(self, of_class: OfClass) -> Estimate:
        return Estimate(of_class(EACH_CLASS).fill_nan(None).mean())


def trivial_value(declared: Metric, model: Trivial) -> float | None:
    """NaN where the value is undefined, and None where it is not known."""
    if declared.view not in (Confusion, Matrix):
        return declared.trivial(model) if callable(declared.trivial) else declared.trivial
    if declared.is_total or not declared.better or model.classes.is_empty():
        return None
    if declared.view is Matrix:
        value = as_estimate(declared.formula(_Classes())).value
    else:
        value = as_estimate(declared.formula(EACH_CLASS)).value.filter("is_judged")
        if model.classes["is_judged"].sum() > 1:
            value = value.fill_nan(declared.if_missed).mean()
    return float(model.classes.select(value.fill_null(nan)).item())
