"""A model's rows as expressions, and the sums that can be taken over them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar

import polars as pl

from metricgate.core.errors import ConfigError
from metricgate.core.job import Direction, Each, Evaluation, Model
from metricgate.metrics.views.estimate import (
    ALL_ROWS,
    ANY_ROW,
    Estimate,
    Grain,
    Probe,
    first_reason,
    outermost,
)
from metricgate.metrics.views.losses import Loss, Losses, jackknife_variance
from metricgate.summaries.arrays import Floats
from metricgate.summaries.terms import POSITIVES, ROWS, TP, WEIGHT, Counts, Point, Terms

if TYPE_CHECKING:
    from metricgate.metrics.parameters import Parameter
    from metricgate.metrics.registry import Metric
    from metricgate.metrics.views.matrix import Confusion, TwoClasses
    from metricgate.summaries import Totals

Formula = Callable[[Any], Estimate]  # a metric with its arguments, given its view
Curves = Callable[["Totals"], Iterable[pl.DataFrame]]  # rows of the table `curves`

# How far a share may miss its target through rounding alone.
ROUNDING = 1e-12


def column(name: str) -> pl.Expr:
    """The column of exactly this name: `pl.col` would read `*` and `^...$` as patterns."""
    if name == "*" or (name.startswith("^") and name.endswith("$")):
        return pl.col(f"^{pl.escape_regex(name)}$")
    return pl.col(name)


def curve(name: str, **columns: Floats) -> pl.DataFrame:
    frame = pl.DataFrame(columns, nan_to_null=True)  # there may be thousands, so no query is run
    names = pl.Series("curve", [name]).new_from_index(0, frame.height)
    return frame.hstack([names]).with_row_index("point")


@dataclass(frozen=True)
class Rows:
    """Each task has a view of its own, which builds on this one.

    With a `label`, a task of many classes is seen as that class against the rest.
    """

    views: ClassVar[tuple[type, ...]] = ()  # those that `estimate` can hand a formula besides
    per: ClassVar[Each | None] = None  # what `label` names, by which metrics and rules may go
    has_threshold: ClassVar[bool] = False  # so label metrics take an operating point

    evaluation: Evaluation
    model: Model
    terms: Terms
    label: str | None = None
    losses: Losses = field(default_factory=Losses)

    @property
    def count(self) -> pl.Expr:
        return ROWS

    @property
    def weight(self) -> pl.Expr:
        return WEIGHT

    def sum(self, value: pl.Expr) -> pl.Expr:
        """The weighted sum of a row expression."""
        return self.terms.sum(value)

    def mean(self, value: pl.Expr) -> pl.Expr:
        return self.sum(value) / WEIGHT

    def loss(
        self,
        value: pl.Expr,
        *,
        at_most: Callable[[], pl.Expr] | None = None,
        signed: bool = False,
        squared: bool = False,
        instead: pl.Expr | None = None,
    ) -> pl.Expr:
        """The weighted sum of each row's loss. Its interval allows for a larger loss than any seen.

        Args:
            value: The loss, which is 0 or more unless `signed`.
            at_most: Gives the most that any row could have lost, where that is known.
            signed: Whether it may be negative.
            squared: Whether it grows with the error's square. A heavy tail then bars an interval.
            instead: A total to return in place of the sum, which a large loss raises as much.
        """
        total = self.sum(value)
        name, total = total.meta.output_name(), total if instead is None else instead
        self.losses.summed[name] = Loss(value, at_most, signed, squared)
        return total + self.losses.added[name] if name in self.losses.added else total

    def max(self, value: pl.Expr) -> pl.Expr:
        return self.terms.max(value)

    def squares(self, value: pl.Expr, other: pl.Expr | None = None) -> pl.Expr:
        """The weighted sum of squares about the mean or, with `other`, of such products."""
        return self.terms.centred_product(value, value if other is None else other)

    def median(self, value: pl.Expr) -> Estimate:
        """The exact weighted median, with Woodruff's interval from the order statistics near it."""
        ordering = self.terms.ordering((-value, pl.lit(True)))

        def first(share: pl.Expr | float, *, resampled: bool = False) -> Point:
            reached = pl.when(share * POSITIVES <= TP).then(0.0)
            return ordering.best(reached, resampled=resampled)

        middle = first(0.5 - ROUNDING, resampled=True)
        median = -(middle["score"] + first(0.5 + ROUNDING)["score"]) / 2
        if not self.terms.with_replicates:
            return Estimate(median)
        at_step, reach = ((0.98 / n.sqrt()).clip(upper_bound=0.49) for n in (ROWS, ALL_ROWS.rows))
        low, high = -first(0.5 - at_step)["score"], -first(0.5 + at_step)["score"]
        held = middle["tp"] / ordering.total("positives", held=True)
        moved = held - middle.resampled("tp") / ordering.total("positives")
        slope = (high - low) / (2 * reach)
        value = median + moved * slope
        # One of n independent rows is 1 / n of the share, whose variance is 1 / 4n.
        step = self.terms.derive(4 * jackknife_variance(moved) * slope)
        probes = [Probe(value + way * step, None, None) for way in (-1, 1)]
        return Estimate(value, probes=probes, centre=(low + high) / 2)

    def folded_noise(self, sums: Sequence[pl.Expr]) -> pl.Expr:
        """What noise may add to the total of these sums' absolute values.

        A sum that is truly 0 adds 0.8 of its standard error on average. One that is clearly not
        0 adds nothing.
        """
        errors = [jackknife_variance(each).sqrt() for each in sums]
        return pl.sum_horizontal(
            0.8 * error * (each.abs() < 3 * error) for each, error in zip(sums, errors, strict=True)
        )

    @property
    def truth(self) -> pl.Expr:
        """A number, a label or, for one class against the rest, whether the row is of it."""
        raise self._lacks("a truth")

    @property
    def prediction(self) -> pl.Expr:
        """The same for what the model says."""
        raise self._lacks("a prediction")

    @property
    def error(self) -> pl.Expr:
        return self.terms.share(self.prediction - self.truth)

    @property
    def score(self) -> pl.Expr:
        """A number that is higher the more the model holds the row to be positive."""
        raise self._lacks("a score")

    @property
    def probability(self) -> pl.Expr:
        """The probability that the row is positive."""
        raise self._lacks("a probability")

    def is_flagged(self, threshold: float) -> pl.Expr:
        raise self._lacks("a threshold")

    @property
    def grains(self) -> tuple[Grain, Grain]:
        """Of the positives and of the negatives."""
        weight, terms = self.evaluation.weight, self.terms
        if not terms.with_replicates or not (weight or terms.has_units):
            return ANY_ROW, ANY_ROW
        weights = terms.sums_by(None, self.truth, 2)
        squares = terms.sums_by(column(weight), self.truth, 2) if weight else weights
        grains = []
        for total, square in zip(weights, squares, strict=True):
            row = (square / total).fill_nan(ANY_ROW.row)
            unit = (
                pl.max_horizontal(terms.unit_grain(total).fill_nan(0), row)
                if terms.has_units
                else row
            )
            grains.append(Grain(row, unit))
        return grains[1], grains[0]

    @classmethod
    def parts(cls, evaluation: Evaluation) -> Sequence[str]:
        """What `label` may be, where the config alone tells and a metric needs one of them."""
        return ()

    @classmethod
    def offers(cls, view: type) -> bool:
        return view in cls.__mro__ or view in cls.views

    def estimate(
        self,
        declared: Metric,
        formula: Formula,
        choices: Mapping[str, str],
        given: TwoClasses | None,
    ) -> Estimate:
        """Hand a formula the view that it takes.

        `choices` holds the arguments that the task adds, such as `average`. A label metric reads
        `given` in place of the model's own matrix.
        """
        return _with_probes(formula, self)

    @classmethod
    def choices_of(cls, declared: Metric) -> dict[str, Parameter]:
        """The arguments that the task adds to a metric's own."""
        return {}

    @classmethod
    def direction(cls, declared: Metric, evaluation: Evaluation) -> Direction | None:
        """Which way a metric is better in this evaluation."""
        return declared.better

    def withheld(self) -> pl.Expr | None:
        """Why no value of this model has an interval on a slice."""
        return None

    def matrix_counts(self) -> Confusion | Counts | None:
        """What the table `confusion` is made from."""
        return None

    def class_counts(self) -> tuple[Counts, Counts]:
        """For `per_class`: each class's four counts, and its rows as `tp`."""
        raise self._lacks("classes")

    def curves(self) -> Iterator[Curves]:
        """Asked after the metrics, so that a curve can use terms that they need anyway."""
        return iter(())

    def _lacks(self, what: str) -> ConfigError:
        return ConfigError(f"needs {what}, which a {self.evaluation.task.name} task does not have.")


def total_weight(rows: Rows, **arguments: object) -> pl.Expr:
    """The denominator of a mean over rows."""
    return rows.weight


def _with_probes(formula: Formula, rows: Rows) -> Estimate:
    """A formula over rows, with probes for the least and the greatest of each loss that it sums."""
    losses, terms = rows.losses, rows.terms
    losses.summed.clear()
    found = formula(rows)
    if not (terms.with_replicates and losses.summed):
        return found
    probes, tails = [], []
    for name, loss in list(losses.summed.items()):
        size = loss.size(terms, is_dependent=rows.evaluation.unit is not None)
        for extreme in loss.extremes(terms, size):
            values = []
            for share in (1 / (size + 1), 1):
                losses.added[name] = share * (extreme * WEIGHT - pl.col(name))
                values.append(formula(rows).value)
            probes.append(Probe(values[0], values[1], None))
        del losses.added[name]
        tails.append(loss.heavy_tail(terms))
    probes = probes if len(losses.summed) == 1 else list(outermost(probes))
    return replace(found, probes=probes, withheld=first_reason(found.withheld, *tails))
