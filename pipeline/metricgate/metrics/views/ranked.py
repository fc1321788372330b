"""Rows in the order of their scores, for one class against the rest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Self

import polars as pl

from metricgate.core.errors import ConfigError
from metricgate.metrics.views.estimate import (
    ANY_ROW,
    ClosedForm,
    Estimate,
    Grain,
    Size,
    first_reason,
)
from metricgate.metrics.views.rows import ROUNDING, Rows
from metricgate.summaries.terms import (
    FP,
    NEGATIVES,
    POSITIVES,
    TIED_NEGATIVES,
    TIED_POSITIVES,
    TP,
    Ordering,
    Terms,
)

MAX_OVO_CLASSES = 30
_FEWEST_BEYOND = 4

# The share of negatives that outrank a positive. A tie counts half.
OUTRANKED = (FP - TIED_NEGATIVES / 2) / NEGATIVES


@dataclass(frozen=True)
class DeLong(ClosedForm):
    """Of a value that is `scale` times a ROC AUC."""

    ordering: Ordering
    misranking: pl.Expr  # 1 - AUC
    scale: float = 1.0

    def times(self, scale: float) -> Self:
        return replace(self, variance=self.variance * scale**2, scale=self.scale * scale)

    def covariance(self, other: Self, terms: Terms) -> pl.Expr:
        steps = self.ordering
        of_positives, of_negatives = terms.joint_misranking(steps, other.ordering)
        positives, negatives = steps.total("positives"), steps.total("negatives")
        return (self.scale * other.scale) * _about_the_mean(
            steps,
            of_positives / (2 * negatives) ** 2 / positives,
            of_negatives / (2 * positives) ** 2 / negatives,
            self.misranking * other.misranking,
        )


@dataclass(frozen=True)
class Ranked:
    """Many classes average a metric of this."""

    steps: Ordering
    with_delong: bool = False
    grains: tuple[Grain, Grain] = (ANY_ROW, ANY_ROW)

    @property
    def positives(self) -> pl.Expr:
        return self.steps.total("positives")

    @property
    def negatives(self) -> pl.Expr:
        return self.steps.total("negatives")

    def size(self, of_classes: Callable[[pl.Expr, pl.Expr], pl.Expr]) -> Size:
        """A size from those of the positives and of the negatives."""
        one, other = map(Size.of, (self.positives, self.negatives), self.grains)
        return Size(of_classes(one.rows, other.rows), of_classes(one.units, other.units))

    def delong(self, misranking: pl.Expr) -> DeLong | None:
        """DeLong's variance: that of the positives' placements plus that of the negatives'."""
        if not self.with_delong:
            return None
        # The negatives' squared placements, summed by parts so that only steps are needed.
        below, tied = 1 - TP / POSITIVES, TIED_POSITIVES / POSITIVES
        of_negatives = (FP - TIED_NEGATIVES) * (below + 0.75 * tied) + FP * (below + 0.25 * tied)
        squares = self.steps.mean(OUTRANKED * OUTRANKED), self.steps.mean(of_negatives / NEGATIVES)
        variance = _about_the_mean(self.steps, *squares, misranking * misranking)
        return DeLong(variance.clip(lower_bound=0), self.steps, misranking)


def _about_the_mean(
    ordering: Ordering, of_positives: pl.Expr, of_negatives: pl.Expr, of_means: pl.Expr
) -> pl.Expr:
    positives, negatives = ordering.total("positives"), ordering.total("negatives")
    return (of_positives - of_means) / (positives - 1) + (of_negatives - of_means) / (negatives - 1)


def rests_on_few(expected: pl.Expr, of_what: str) -> pl.Expr:
    """Why there is no interval at a threshold that so many rows are expected to lie beyond."""
    return pl.when(expected < _FEWEST_BEYOND * (1 - ROUNDING)).then(
        pl.lit(
            f"no interval: the target allows fewer than {_FEWEST_BEYOND} {of_what} here, which is "
            "too few to place a threshold by. Loosen the target, or give a threshold"
        )
    )


def ordering_of(rows: Rows) -> Ordering:
    return rows.terms.ordering((rows.score, rows.truth))


def average_over_classes(
    classes: Sequence[Rows], of_class: Callable[[Ranked], Estimate], average: str
) -> Estimate:
    """Classes that a slice's truth lacks have no ordering there, and are left out."""
    rows = classes[0]
    if average == "micro":
        return of_class(
            Ranked(rows.terms.ordering(*((each.score, each.truth) for each in classes)))
        )
    if average != "ovo":
        views = [Ranked(ordering_of(each), grains=each.grains) for each in classes]
    elif len(classes) <= MAX_OVO_CLASSES:
        views = [
            Ranked(
                rows.terms.ordering((one.score, one.truth), where=one.truth | other.truth),
                grains=(one.grains[0], other.grains[0]),
            )
            for one, other in permutations(classes, 2)
        ]
    else:
        raise ConfigError(
            f"average='ovo' ranks every pair of classes, and takes at most {MAX_OVO_CLASSES} "
            f"classes, not {len(classes):,}. Use 'macro'."
        )
    parts, shares, sizes, withheld = [], [], [], []
    for view in views:
        is_there = view.steps.total("positives", held=True) > 0
        if average == "ovo":
            is_there &= view.steps.total("negatives", held=True) > 0
        found, share = of_class(view), view.positives if average == "weighted" else is_there
        shares.append(share)
        parts.append(pl.when(is_there).then(found.value * share).otherwise(0.0))
        if found.size:
            sizes.append([pl.when(is_there).then(n / share) for n in vars(found.size).values()])
        if found.withheld is not None:
            withheld.append(pl.when(is_there).then(found.withheld))
    total = rows.terms.derive(pl.sum_horizontal(shares))
    scale = total / (len(views) // len(classes))  # a row is a positive in so many of the orderings
    least = [scale * pl.min_horizontal(each) for each in zip(*sizes, strict=True)]
    return Estimate(
        # Probes repeat the value many times, and it has a part for each class.
        rows.terms.derive(pl.sum_horizontal(parts, ignore_nulls=False) / total),
        size=Size(*map(rows.terms.derive, least)) if least and rows.terms.with_replicates else None,
        withheld=first_reason(*withheld),
    )
