"""The confusion matrix as expressions: one class against the rest, and the matrix as a whole."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import polars as pl

from metricgate.metrics.views.estimate import ALL_ROWS, Estimate, Grain, Probe, Size
from metricgate.metrics.views.rows import ROUNDING, Rows
from metricgate.summaries.terms import (
    COUNT,
    FN,
    FP,
    LABEL,
    POSITION,
    PREDICTION,
    TN,
    TP,
    TRUTH,
    WEIGHT,
    Counts,
)


@dataclass(frozen=True)
class Confusion:
    """One class against the rest. Many classes average a metric of this."""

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

    def kinds(self, grains: tuple[Grain, Grain]) -> list[tuple[str, Grain]]:
        """The four kinds of row, each with the grain of its true class."""
        positive, negative = grains
        return [("tp", positive), ("fp", negative), ("fn", positive), ("tn", negative)]

    def with_more(self, kind: str, weight: pl.Expr) -> "Confusion":
        """With so much more of one kind of row, and scaled back to the same total."""
        counts = vars(self) | {kind: getattr(self, kind) + weight}
        scale = self.total / (self.total + weight)
        return Confusion(**{name: count * scale for name, count in counts.items()})


OfClass = Callable[[Confusion], pl.Expr]

EACH_CLASS = Confusion(TP, FP, FN, TN)
EACH_CLASS_GRAINS = (
    Grain(pl.col("class_row_grain"), pl.col("class_unit_grain")),
    Grain(pl.col("other_row_grain"), pl.col("other_unit_grain")),
)


class Matrix(Protocol):
    """All classes at once, so that one formula serves two classes and many."""

    @property
    def total(self) -> pl.Expr: ...

    def sum(self, of_class: OfClass) -> pl.Expr: ...

    def max(self, of_class: OfClass) -> pl.Expr: ...

    def mean(self, of_class: OfClass) -> Estimate:
        """Over the classes for which the function is defined."""

    def distances(self, power: int) -> tuple[pl.Expr, pl.Expr]:
        """Summed |truth - prediction| ** power, by class order: as seen, and by chance."""


@dataclass(frozen=True)
class TwoClasses:
    positive: Confusion
    grains: tuple[Grain, Grain] | None = None  # set where its values are to get intervals
    is_drawn: bool = False  # which count a row is in does not depend on other rows

    @property
    def total(self) -> pl.Expr:
        return self.positive.total

    def sum(self, of_class: OfClass) -> pl.Expr:
        return of_class(self.positive) + of_class(self._negative)

    def max(self, of_class: OfClass) -> pl.Expr:
        return pl.max_horizontal(of_class(self.positive), of_class(self._negative))

    def distances(self, power: int) -> tuple[pl.Expr, pl.Expr]:
        return self.sum(lambda c: c.fn), self.sum(lambda c: c.positives * c.cleared) / self.total

    def mean(self, of_class: OfClass) -> Estimate:
        values = [of_class(each).fill_nan(None) for each in (self.positive, self._negative)]
        return Estimate(pl.mean_horizontal(values))

    @property
    def _negative(self) -> Confusion:
        counts = self.positive
        return Confusion(counts.tn, counts.fn, counts.fp, counts.tp)


@dataclass(frozen=True)
class ManyClasses:
    counts: Counts
    with_sizes: bool = False
    at_once: pl.Expr | None = None  # how many classes a row may miss, if more than one

    @property
    def total(self) -> pl.Expr:
        return self.sum(lambda c: c.positives)

    def sum(self, of_class: OfClass) -> pl.Expr:
        return self.counts.over_classes(of_class(EACH_CLASS).sum())

    def max(self, of_class: OfClass) -> pl.Expr:
        return self.counts.over_classes(of_class(EACH_CLASS).max())

    def mean(self, of_class: OfClass) -> Estimate:
        return self.average(of_class, None, weighted=False)

    @property
    def size(self) -> Size:
        """Agreement beyond chance rests on the rows outside the largest class."""
        share = (4 * (1 - self.max(lambda c: c.positives) / WEIGHT)).clip(1 / ALL_ROWS.rows, 1)
        return Size(share * ALL_ROWS.rows, share * ALL_ROWS.units)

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
        tn = self.counts.over_classes(TN.filter(LABEL.eq(label)).first())
        return Confusion(tp, fp, fn, tn.fill_nan(WEIGHT))  # a slice may lack the class

    def average(self, of_class: OfClass, if_missed: float | None, *, weighted: bool) -> Estimate:
        """Over the classes that a slice has in its truth or its predictions."""
        value = of_class(EACH_CLASS).fill_nan(if_missed)
        share = EACH_CLASS.positives if weighted else (TP + FP + FN > 0).cast(pl.Float64)
        shares = (value.is_not_null() * share).sum()
        mean = self.counts.over_classes(((value * share).sum() / shares).cast(pl.Float64))
        if not self.with_sizes:
            return Estimate(mean)
        # One row of a small class moves the mean most, as that class counts like any other.
        steps, clumped = {}, []
        for kind, grain in EACH_CLASS.kinds(EACH_CLASS_GRAINS):
            more = replace(EACH_CLASS, **{kind: getattr(EACH_CLASS, kind) + grain.row})
            steps[kind] = ((of_class(more) - value) * share).fill_nan(None) / shares
            clumped.append((steps[kind].abs() * grain.clump).max())

        def largest(way: int) -> pl.Expr:
            """A wrong row is a miss of one class and a false alarm of another."""
            tp, fp, fn, tn = ((way * step).max().fill_null(0).clip(0) for step in steps.values())
            return self.counts.over_classes(pl.max_horizontal(tp + tn, fp + fn), held=True)

        def of_a_row(way: int, one: pl.Expr) -> pl.Expr:
            if self.at_once is None:
                return one
            in_all = pl.max_horizontal(way * step for step in steps.values()).clip(0).sum()
            return pl.min_horizontal(
                self.at_once * one, self.counts.over_classes(in_all, held=True)
            )

        up, down = largest(1), largest(-1)
        by_unit = self.counts.over_classes(pl.max_horizontal(clumped).fill_null(0), held=True)
        clump = (by_unit / pl.max_horizontal(up, down)).fill_nan(1).clip(1)
        return Estimate(
            mean,
            probes=[
                Probe(mean + each, None, clump) for each in (of_a_row(1, up), -of_a_row(-1, down))
            ],
        )


def binary_confusion(rows: Rows, is_flagged: pl.Expr) -> Confusion:
    cell = 2 * rows.truth.cast(pl.UInt8) + is_flagged.cast(pl.UInt8)
    tn, fp, fn, tp = rows.terms.sums_by(None, cell, 4)
    return Confusion(tp, fp, fn, tn)


def rest(whole: pl.Expr, part: pl.Expr) -> pl.Expr:
    """The difference, which is exactly 0 where fractional weights leave only rounding."""
    return pl.when(whole - part > ROUNDING / 10 * whole).then(whole - part).otherwise(0.0)
