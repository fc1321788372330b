"""The rows of a binary evaluation. Truth and prediction say whether a row is positive."""

from collections.abc import Iterator, Mapping

import polars as pl

from metricgate.core.errors import ConfigError
from metricgate.metrics.views import Confusion
from metricgate.metrics.views.rows import Curves, column
from metricgate.tasks.binary.cutoffs import cutoff_curves
from metricgate.tasks.shared.score_curves import calibration_curve, ordering_curves
from metricgate.tasks.shared.view import ClassRows

_CURVE_POINTS = 200


class BinaryRows(ClassRows):
    has_threshold = True

    @property
    def truth(self) -> pl.Expr:
        return self.twin(self.evaluation.truth)

    @property
    def prediction(self) -> pl.Expr:
        if self.model.prediction is not None:
            return self.twin(self.model.prediction)
        if self.model.threshold is None:
            raise ConfigError("needs predicted labels: set `threshold` or `prediction`.")
        return self.is_flagged(self.model.threshold)

    @property
    def score(self) -> pl.Expr:
        score = self._given_score.cast(pl.Float64)
        return score if self.model.higher_is == "positive" else -score

    @property
    def is_probability(self) -> bool:
        return self.model.score_type in ("probability", "confidence")

    def is_flagged(self, threshold: float) -> pl.Expr:
        if self.is_probability and not 0 <= threshold <= 1:
            raise ConfigError(f"needs a threshold from 0 to 1 for a probability, not {threshold}.")
        # Compared in the column's own type: a Float32 0.7 is below the Float64 0.7.
        score = self._given_score
        return score >= threshold if self.model.higher_is == "positive" else score <= threshold

    def matrix_counts(self) -> Confusion | None:
        has_labels = self.model.prediction is not None or self.model.threshold is not None
        return self.confusion() if has_labels else None

    def curves(self) -> Iterator[Curves]:
        if self.model.score or self.model.scores:
            yield from ordering_curves(self, _CURVE_POINTS)
            yield from cutoff_curves(self, self._condition)
            if self.model.score_type != "rank":
                yield calibration_curve(self, *self.forecast)

    @property
    def _condition(self) -> str:
        """`is_flagged` in words."""
        score = f'"{self.model.score}"'
        if self.model.scores and not self.is_probability:
            score = "the positive class's score minus the negative's"
        elif self.model.scores or self.model.score_type == "confidence":
            score = "the positive class's probability"
        return f"{score} {'≥' if self.model.higher_is == 'positive' else '≤'} threshold"

    @property
    def _given_score(self) -> pl.Expr:
        if isinstance(scores := self.model.scores, Mapping):
            negative, *_, positive = (column(scores[each]) for each in self.evaluation.classes)
            if self.is_probability:
                return positive
            return self.terms.share(positive.cast(pl.Float64) - negative.cast(pl.Float64))
        if self.model.score is None:
            raise ConfigError("needs a score: set `score` to the column that holds it.")
        score = column(self.model.score)
        if self.model.score_type == "confidence" and self.model.prediction:
            return self.terms.share(pl.when(self.prediction).then(score).otherwise(1 - score))
        return score
