"""Rows that belong to classes: one class against the rest, and averages over many."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Self

import polars as pl

from metricgate.core.errors import ConfigError
from metricgate.core.job import PER_CLASS
from metricgate.metrics import probes
from metricgate.metrics.parameters import Parameter
from metricgate.metrics.registry import Metric
from metricgate.metrics.views import Confusion, Estimate, Matrix, Ranked, Rows
from metricgate.metrics.views.estimate import ANY_ROW
from metricgate.metrics.views.matrix import ManyClasses, TwoClasses, binary_confusion
from metricgate.metrics.views.ranked import average_over_classes, ordering_of
from metricgate.metrics.views.rows import Formula, column
from metricgate.summaries.terms import Counts
from metricgate.tasks.shared.labels import label_column

AVERAGES = ("macro", "micro", "weighted")


class ClassRows(Rows):
    """One class against the rest, by a score and a label. `ManyClassRows` adds the others."""

    views = (Confusion, Matrix, Ranked)

    @property
    def is_one_class(self) -> bool:
        return True

    @property
    def probability(self) -> pl.Expr:
        self.need_probabilities()
        if self.model.score_type == "logit":
            return self.terms.share(1 / (1 + (-self.score).exp()))
        return self.score if self.model.higher_is == "positive" else 1 + self.score

    @property
    def likelihood(self) -> pl.Expr:
        """The probability that the model gave to what happened."""
        self.need_probabilities()
        if self.model.score_type == "logit":
            against = pl.when(self.truth).then(-self.score).otherwise(self.score)
            return self.terms.share(1 / (1 + against.exp()))
        return self.by_outcome(self.probability)

    @property
    def least_likelihood(self) -> pl.Expr:
        """The same for what the model thought least likely."""
        return pl.min_horizontal(self.likelihood, 1 - self.likelihood)

    @property
    def least_of_slice(self) -> pl.Expr:
        return -self.max(-self.least_likelihood)

    @property
    def squared_miss(self) -> pl.Expr:
        """The squared error of the probabilities."""
        return (1 - self.likelihood) ** 2

    def worst_squared_miss(self) -> pl.Expr:
        """The most that it could have been on any row of the slice."""
        return (1 - self.least_of_slice) ** 2

    @property
    def forecast(self) -> tuple[pl.Expr, pl.Expr]:
        """A probability, and whether it came true."""
        return self.probability, self.truth

    def by_outcome(self, probability: pl.Expr) -> pl.Expr:
        return self.terms.share(pl.when(self.truth).then(probability).otherwise(1 - probability))

    def twin(self, name: str) -> pl.Expr:
        """A column of labels, as validation has rewritten it."""
        return column(label_column(self.evaluation.name, name))

    def need_probabilities(self) -> None:
        if self.model.score_type == "rank":
            raise ConfigError("needs probabilities or logits, and `score_type` is rank.")

    def confusion(self) -> Confusion:
        return binary_confusion(self, self.prediction)

    def estimate(
        self,
        declared: Metric,
        formula: Formula,
        choices: Mapping[str, str],
        given: TwoClasses | None,
    ) -> Estimate:
        if declared.view is Ranked:
            with_delong = self.terms.with_replicates and self.evaluation.has_plain_rows
            return formula(Ranked(ordering_of(self), with_delong, self.grains))
        if declared.view not in self.views:
            return super().estimate(declared, formula, choices, given)

        def of_table(table: TwoClasses) -> Estimate:
            return formula(table if declared.view is Matrix else table.positive)

        matrix = given or TwoClasses(self.confusion(), self.grains, is_drawn=True)
        if not self.terms.with_replicates:
            return of_table(matrix)
        return probes.of_table(of_table, matrix, declared)


class ManyClassRows(ClassRows, ABC):
    """Without a `label`, a metric of one class is averaged over all."""

    per = PER_CLASS

    @property
    def is_one_class(self) -> bool:
        return self.label is not None

    @property
    @abstractmethod
    def counts(self) -> Counts:
        """The weights that each class's four counts are read from."""

    @property
    def matrix(self) -> ManyClasses:
        return ManyClasses(self.counts, self.terms.with_replicates)

    def each_class(self) -> list[Self]:
        return [replace(self, label=label) for label in self.evaluation.classes]

    def confusion(self) -> Confusion:
        assert self.label is not None
        return self.matrix.against_the_rest(self.label)

    def matrix_counts(self) -> Counts | None:
        return self.counts

    @classmethod
    def choices_of(cls, declared: Metric) -> dict[str, Parameter]:
        if declared.view not in (Confusion, Ranked) or declared.over_classes != "average":
            return {}
        return {"average": Parameter("average", cls.averages_of(declared), AVERAGES[0])}

    @classmethod
    def averages_of(cls, declared: Metric) -> tuple[str, ...]:
        return AVERAGES

    def estimate(
        self,
        declared: Metric,
        formula: Formula,
        choices: Mapping[str, str],
        given: TwoClasses | None,
    ) -> Estimate:
        if self.is_one_class or given or declared.view not in self.views:
            return super().estimate(declared, formula, choices, given)
        average = choices.get("average", AVERAGES[0])
        if declared.view is Ranked:
            return average_over_classes(self.each_class(), formula, average)
        matrix = self.matrix
        if declared.view is Matrix:
            return replace(formula(matrix), size=matrix.size if matrix.with_sizes else None)
        if declared.over_classes == "never":
            raise ConfigError(f"is about one class: write {declared.name}(label='...').")
        if declared.over_classes == "average" and average != "micro":
            weighted = average == "weighted"
            return matrix.average(lambda c: formula(c).value, declared.if_missed, weighted=weighted)
        pooled = TwoClasses(matrix.pooled(), (ANY_ROW, ANY_ROW))
        return super().estimate(declared, formula, choices, pooled)
