"""Rows in the order of their scores, for one class against the rest."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import permutations

import polars as pl

from metricgate.errors import ConfigError
from metricgate.metrics.views.estimate import DeLong
from metricgate.metrics.views.rows import Rows
from metricgate.summaries.terms import (
    FP,
    NEGATIVES,
    POSITIVES,
    TIED_NEGATIVES,
    TIED_POSITIVES,
    TP,
    Ranking,
    Terms,
)

MAX_OVO_CLASSES = 30

# The share of negatives that outrank a positive. A tie counts half.
OUTRANKED = (FP - TIED_NEGATIVES / 2) / NEGATIVES


@dataclass(frozen=True)
class Ranked:
    """A multiclass task averages a metric of this over its classes."""

    steps: Ranking
    with_delong: bool = False

    @property
    def positives(self) -> pl.Expr:
        return self.steps.total("positives")

    @property
    def negatives(self) -> pl.Expr:
        return self.steps.total("negatives")

    def delong(self, misranking: pl.Expr) -> DeLong | None:
        """DeLong's variance: that of the positives' placements plus that of the negatives'."""
        if not self.with_delong:
            return None
        # The negatives' squared placements, summed by parts so that only steps are needed.
        below, tied = 1 - TP / POSITIVES, TIED_POSITIVES / POSITIVES
        of_negatives = (FP - TIED_NEGATIVES) * (below + 0.75 * tied) + FP * (below + 0.25 * tied)
        squares = self.steps.mean(OUTRANKED * OUTRANKED), self.steps.mean(of_negatives / NEGATIVES)
        variance = _about_the_mean(self.steps, *squares, misranking * misranking)
        return DeLong(self.steps, misranking, variance.clip(lower_bound=0))


def delong_covariance(one: DeLong, other: DeLong, terms: Terms) -> pl.Expr:
    of_positives, of_negatives = terms.joint_misranking(one.ranking, other.ranking)
    positives, negatives = one.ranking.total("positives"), one.ranking.total("negatives")
    return (one.scale * other.scale) * _about_the_mean(
        one.ranking,
        of_positives / (2 * negatives) ** 2 / positives,
        of_negatives / (2 * positives) ** 2 / negatives,
        one.misranking * other.misranking,
    )


def _about_the_mean(
    ranking: Ranking, of_positives: pl.Expr, of_negatives: pl.Expr, of_means: pl.Expr
) -> pl.Expr:
    positives, negatives = ranking.total("positives"), ranking.total("negatives")
    return (of_positives - of_means) / (positives - 1) + (of_negatives - of_means) / (negatives - 1)


def ranking_of(rows: Rows) -> Ranking:
    return rows.terms.ranking((rows.score, rows.truth))


def each_class(rows: Rows) -> list[Rows]:
    scores = rows.class_scores
    classes = [replace(rows, label=label) for label in rows.evaluation.classes]
    for each in classes:
        vars(each)["class_scores"] = scores  # built once, not once a class
    return classes


def average_over_classes(rows: Rows, value: Callable[[Ranked], pl.Expr], average: str) -> pl.Expr:
    """Classes that a slice's truth lacks have no ranking there, and are left out."""
    classes = each_class(rows)
    if average == "micro":
        return value(Ranked(rows.terms.ranking(*((each.score, each.truth) for each in classes))))
    if average != "ovo":
        rankings = [ranking_of(each) for each in classes]
    elif len(classes) <= MAX_OVO_CLASSES:
        rankings = [
            rows.terms.ranking((one.score, one.truth), where=one.truth | other.truth)
            for one, other in permutations(classes, 2)
        ]
    else:
        raise ConfigError(
            f"average='ovo' ranks every pair of classes, and takes at most {MAX_OVO_CLASSES} "
            f"classes, not {len(classes):,}. Use 'macro'."
        )
    parts, shares = [], []
    for ranking in rankings:
        is_there = ranking.total("positives", held=True) > 0
        if average == "ovo":
            is_there &= ranking.total("negatives", held=True) > 0
        shares.append(ranking.total("positives") if average == "weighted" else is_there)
        parts.append(pl.when(is_there).then(value(Ranked(ranking)) * shares[-1]).otherwise(0.0))
    return pl.sum_horizontal(parts, ignore_nulls=False) / pl.sum_horizontal(shares)
