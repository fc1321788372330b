"""The rows of a multiclass evaluation. With a `label`, they are that class against the rest."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Self

import polars as pl

from metricgate.core.errors import ConfigError
from metricgate.metrics.registry import Metric
from metricgate.metrics.views.rows import Curves, column
from metricgate.summaries.terms import Counts
from metricgate.tasks.shared.score_curves import CLASS_POINTS, calibration_curve, ordering_curves
from metricgate.tasks.shared.view import AVERAGES, ManyClassRows


class MulticlassRows(ManyClassRows):
    @property
    def truth(self) -> pl.Expr:
        return self._as_outcome(self.twin(self.evaluation.truth))

    @property
    def prediction(self) -> pl.Expr:
        given = self.model.prediction
        return self._as_outcome(self._likeliest_class if given is None else self.twin(given))

    @property
    def score(self) -> pl.Expr:
        return self.class_scores[self._position]

    @property
    def probability(self) -> pl.Expr:
        return self.probabilities[self._position]

    @cached_property
    def class_scores(self) -> list[pl.Expr]:
        """In the order of the classes. Logits become log probabilities, to compare across rows."""
        if self.model.score_type == "confidence":
            raise ConfigError(
                "needs a score for each class, and a confidence is in the predicted class alone: "
                "set `scores`."
            )
        if not self.model.scores:
            raise ConfigError("needs a score for each class: set `scores`.")
        assert not isinstance(self.model.scores, str)
        names = [self.model.scores[label] for label in self.evaluation.classes]
        scores = [column(name).cast(pl.Float64) for name in names]
        if self.model.score_type != "logit":
            return scores
        top = self.terms.share(pl.max_horizontal(scores))
        # Leaving the top class's 1 to log1p keeps confident rows apart.
        lower = pl.sum_horizontal((each - top).exp() * (each < top) for each in scores)
        tops = pl.sum_horizontal(each == top for each in scores)
        rest = self.terms.share((lower + (tops - 1)).log1p())
        return [each - top - rest for each in scores]

    @property
    def probabilities(self) -> list[pl.Expr]:
        self.need_probabilities()
        is_logit = self.model.score_type == "logit"
        return [score.exp() if is_logit else score for score in self.class_scores]

    @cached_property
    def true_class_score(self) -> pl.Expr:
        true_class, scores = self.truth.to_physical(), enumerate(self.class_scores)
        return self.terms.share(pl.coalesce(pl.when(true_class == at).then(s) for at, s in scores))

    @property
    def likelihood(self) -> pl.Expr:
        self.need_probabilities()
        if self.is_one_class:
            return self.by_outcome(self.probability)
        if self.model.score_type == "logit":
            return self.terms.share(self.true_class_score.exp())
        return self.true_class_score

    @property
    def least_likelihood(self) -> pl.Expr:
        if self.is_one_class:
            return super().least_likelihood
        lowest = pl.min_horizontal(self.class_scores)
        return lowest.exp() if self.model.score_type == "logit" else lowest

    @property
    def squared_miss(self) -> pl.Expr:
        if self.is_one_class:
            return super().squared_miss
        true_class, probabilities = self.truth.to_physical(), enumerate(self.probabilities)
        misses = (p - (true_class == at).cast(pl.Float64) for at, p in probabilities)
        return self.terms.share(pl.sum_horizontal(miss**2 for miss in misses))

    def worst_squared_miss(self) -> pl.Expr:
        if self.is_one_class:
            return super().worst_squared_miss()
        return self.max(self.squared_miss + 2 * (self.likelihood - self.least_likelihood))

    @property
    def forecast(self) -> tuple[pl.Expr, pl.Expr]:
        """Of all classes, that of the likeliest."""
        if self.is_one_class:
            return super().forecast
        if self.model.score and self.model.score_type == "confidence":
            return column(self.model.score).cast(pl.Float64), self.prediction == self.truth
        likeliest = self.terms.share(pl.max_horizontal(self.probabilities))
        return likeliest, self._likeliest_class == self.truth

    @property
    def counts(self) -> Counts:
        whole = replace(self, label=None) if self.is_one_class else self
        return self.terms.counts_of(whole.truth, whole.prediction, of_classes=True)

    def class_counts(self) -> tuple[Counts, Counts]:
        rows = self.terms.counts_of(self.truth, self.truth, weighted=False, of_classes=True)
        return self.counts, rows

    def each_class(self) -> list[Self]:
        scores, classes = self.class_scores, super().each_class()
        for each in classes:
            vars(each)["class_scores"] = scores  # built once, not once a class
        return classes

    @classmethod
    def averages_of(cls, declared: Metric) -> tuple[str, ...]:
        return (*AVERAGES, *(each for each in declared.averages if each == "ovo"))

    def curves(self) -> Iterator[Curves]:
        if self.model.scores:
            for each in self.each_class():
                yield from ordering_curves(each, CLASS_POINTS)
        if (self.model.scores or self.model.score) and self.model.score_type != "rank":
            yield calibration_curve(self, *self.forecast)

    @property
    def _position(self) -> int:
        if self.label is None:
            raise ConfigError("needs the score of one class: give it a `label`.")
        return self.evaluation.classes.index(self.label) if self.evaluation.classes else 0

    @cached_property
    def _likeliest_class(self) -> pl.Expr:
        top, classes = (
            self.terms.share(pl.max_horizontal(self.class_scores)),
            self.evaluation.classes,
        )
        code = pl.Series(dtype=pl.Enum(classes)).to_physical().dtype
        position = pl.coalesce(
            pl.when(score == top).then(pl.lit(at, code))
            for at, score in enumerate(self.class_scores)
        )
        return self.terms.share(position.cat.to(pl.Enum(classes)))

    def _as_outcome(self, labels: pl.Expr) -> pl.Expr:
        if self.label is None:
            return labels
        return (labels if self.evaluation.classes else labels.cast(pl.String)) == self.label
