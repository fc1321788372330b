"""The confusion matrix as expressions: one class against the rest, and the matrix as a whole."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import polars as pl

from metricgate.metrics.views.rows import ROUNDING, Rows
from metricgate.summaries.terms import (
    COUNT,
    FN,
    FP,
    LABEL,
    POSITION,
    PREDICTION,
    ROWS,
    TN,
    TP,
    TRUTH,
    WEIGHT,
    Counts,
)


@dataclass(frozen=True)
class Confusion:
    """One class against the rest. A multiclass task averages a metric of this over its classes."""

    tp: pl.Expr
    fp: pl.Expr
    fn: pl.Expr
    tn: pl.Expr

    @classmethod
    def of_flagged(
        cls, tp: pl.Expr, fp: pl.Expr, positives: pl.Expr, negatives: pl.Expr
    ) -> "Confusion":
        return cls(tp, fp, rest(positives, tp), rest(negatives, fp))

    @property
    def positives(self) -> pl.Expr:
        return self.tp + self.fn

    @property
    def negatives(self) -> pl.Expr:
        return self.fp + self.tn

    @property
    def flagged(self) -> pl.Expr:
        return self.tp + self.fp

    @property
    def cleared(self) -> pl.Expr:
        return self.fn + self.tn

    @property
    def total(self) -> pl.Expr:
        return self.positives + self.negatives


OfClass = Callable[[Confusion], pl.Expr]

EACH_CLASS = Confusion(TP, FP, FN, TN)


class Matrix(Protocol):
    """All classes at once, so that one formula serves two classes and many."""

    @property
    def total(self) -> pl.Expr: ...

    def sum(self, of_class: OfClass) -> pl.Expr: ...

    def max(self, of_class: OfClass) -> pl.Expr: ...

    def distances(self, power: int) -> tuple[pl.Expr, pl.Expr]:
        """Summed |truth - prediction| ** power, by class order: as seen, and by chance."""


@dataclass(frozen=True)
class TwoClasses:
    positive: Confusion

    @property
    def total(self) -> pl.Expr:
        return self.positive.total

    def sum(self, of_class: OfClass) -> pl.Expr:
        return of_class(self.positive) + of_class(self._negative)

    def max(self, of_class: OfClass) -> pl.Expr:
        return pl.max_horizontal(of_class(self.positive), of_class(self._negative))

    def distances(self, power: int) -> tuple[pl.Expr, pl.Expr]:
        return self.sum(lambda c: c.fn), self.sum(lambda c: c.positives * c.cleared) / self.total

    def with_unseen_errors(self) -> "TwoClasses":
        """With one typical row made a miss if there is none, and one a false alarm likewise."""
        c = self.positive
        miss, alarm = (
            pl.when(wrong == 0).then(pl.min_horizontal(WEIGHT / ROWS, right)).otherwise(0.0)
            for wrong, right in ((c.fn, c.tp), (c.fp, c.tn))
        )
        return TwoClasses(Confusion(c.tp - miss, c.fp + alarm, c.fn + miss, c.tn - alarm))

    @property
    def _negative(self) -> Confusion:
        counts = self.positive
        return Confusion(counts.tn, counts.fn, counts.fp, counts.tp)


@dataclass(frozen=True)
class ManyClasses:
    counts: Counts

    @property
    def total(self) -> pl.Expr:
        return self.sum(lambda c: c.positives)

    def sum(self, of_class: OfClass) -> pl.Expr:
        return self.counts.over_classes(of_class(EACH_CLASS).sum())

    def max(self, of_class: OfClass) -> pl.Expr:
        return self.counts.over_classes(of_class(EACH_CLASS).max())

    def distances(self, power: int) -> tuple[pl.Expr, pl.Expr]:
        self.counts.ordered = True
        true, predicted, at = EACH_CLASS.positives, EACH_CLASS.flagged, POSITION.cast(pl.Float64)

        def from_earlier(these: pl.Expr, earlier: pl.Expr) -> pl.Expr:
            zeroth, first = earlier.cum_sum(), (earlier * at).cum_sum()
            if power == 1:
                return these * (at * zeroth - first)
            return these * (at * at * zeroth - 2 * at * first + (earlier * at * at).cum_sum())

        pairs = (from_earlier(true, predicted) + from_earlier(predicted, true)).sum()
        seen = COUNT * (TRUTH - PREDICTION).abs().cast(pl.Float64) ** power
        # Tallies are not scaled back to the slice's size in replicates, and class terms are.
        share = self.counts.tally("cells", seen) / self.counts.tally("cells", COUNT)
        return share * self.total, self.counts.over_classes(pairs) / self.total

    def pooled(self) -> Confusion:
        return Confusion(*(self.counts.over_classes(count.sum()) for count in (TP, FP, FN, TN)))

    def against_the_rest(self, label: str) -> Confusion:
        tp, fp, fn = (
            self.counts.over_classes(n.filter(LABEL.eq(label)).sum()) for n in (TP, FP, FN)
        )
        return Confusion(tp, fp, fn, rest(WEIGHT, tp + fp + fn))

    def average(self, value: pl.Expr, if_missed: float | None, *, weighted: bool) -> pl.Expr:
        """Over the classes that a slice has in its truth or its predictions."""
        value = value.fill_nan(if_missed)
        share = EACH_CLASS.positives if weighted else (TP + FP + FN > 0).cast(pl.Float64)
        mean = (value * share).sum() / (value.is_not_null() * share).sum()
        return self.counts.over_classes(mean.cast(pl.Float64))


def many_classes(rows: Rows) -> ManyClasses:
    whole = replace(rows, label=None)
    return ManyClasses(rows.terms.counts_of(whole.truth, whole.prediction))


def binary_confusion(rows: Rows, is_flagged: pl.Expr) -> Confusion:
    cell = 2 * rows.truth.cast(pl.UInt8) + is_flagged.cast(pl.UInt8)
    tn, fp, fn, tp = rows.terms.sums_by(None, cell, 4)
    return Confusion(tp, fp, fn, tn)


def matrix_of(rows: Rows) -> TwoClasses | ManyClasses:
    if rows.evaluation.task == "binary":
        return TwoClasses(binary_confusion(rows, rows.prediction))
    many = many_classes(rows)
    return many if rows.label is None else TwoClasses(many.against_the_rest(rows.label))


def rest(whole: pl.Expr, part: pl.Expr) -> pl.Expr:
    """The difference, which is exactly 0 where fractional weights leave only rounding."""
    return pl.when(whole - part > ROUNDING / 10 * whole).then(whole - part).otherwise(0.0)
