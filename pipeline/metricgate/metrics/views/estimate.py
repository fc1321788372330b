"""A metric's value, with what else is known about it."""

from dataclasses import dataclass

import polars as pl

from metricgate.summaries.terms import Ranking


@dataclass(frozen=True)
class DeLong:
    """The parts of DeLong's variance for a value that is `scale` times a ROC AUC."""

    ranking: Ranking
    misranking: pl.Expr  # 1 - AUC
    variance: pl.Expr
    scale: float = 1.0


@dataclass(frozen=True)
class Estimate:
    value: pl.Expr
    reason: pl.Expr | None = None  # why it is undefined, where that is not the metric's usual cause
    trials: pl.Expr | None = None  # the denominator of a plain proportion
    delong: DeLong | None = None
    centre: pl.Expr | None = None  # of its interval, if that is not the value
    excess: pl.Expr | None = None  # how far noise alone may have raised the value
    unseen: pl.Expr | None = None  # how one error of a kind that the rows lack would move it
    no_interval: str | None = None


def proportion(hits: pl.Expr, trials: pl.Expr) -> Estimate:
    return Estimate(hits / trials, trials=trials)


def as_estimate(result: pl.Expr | Estimate) -> Estimate:
    return result if isinstance(result, Estimate) else Estimate(result)
