"""A model's rows as expressions, and the sums that can be taken over them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from metricgate.errors import ConfigError
from metricgate.job import Evaluation, Model
from metricgate.metrics.views.estimate import ALL_ROWS, ANY_ROW, Estimate, Grain, Probe
from metricgate.metrics.views.losses import Loss, Losses, jackknife_variance
from metricgate.summaries.terms import POSITIVES, ROWS, TP, WEIGHT, Point, Terms
from metricgate.validation import label_column

# How far a share may miss its target through rounding alone.
ROUNDING = 1e-12


def column(name: str) -> pl.Expr:
    """The column of exactly this name: `pl.col` would read `*` and `^...$` as patterns."""
    if name == "*" or (name.startswith("^") and name.endswith("$")):
        return pl.col(f"^{pl.escape_regex(name)}$")
    return pl.col(name)


@dataclass(frozen=True)
class Rows:
    """With a `label`, a multiclass task is seen as that class against the rest."""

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
        ranking = self.terms.ranking((-value, pl.lit(True)))

        def first(share: pl.Expr | float, *, resampled: bool = False) -> Point:
            reached = pl.when(share * POSITIVES <= TP).then(0.0)
            return ranking.best(reached, resampled=resampled)

        middle = first(0.5 - ROUNDING, resampled=True)
        median = -(middle["score"] + first(0.5 + ROUNDING)["score"]) / 2
        if not self.terms.with_replicates:
            return Estimate(median)
        at_step, reach = ((0.98 / n.sqrt()).clip(upper_bound=0.49) for n in (ROWS, ALL_ROWS.rows))
        low, high = -first(0.5 - at_step)["score"], -first(0.5 + at_step)["score"]
        held = middle["tp"] / ranking.total("positives", held=True)
        moved = held - middle.resampled("tp") / ranking.total("positives")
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

    @property
    def is_binary(self) -> bool:
        return self.evaluation.task == "binary" or self.label is not None

    @property
    def truth(self) -> pl.Expr:
        """A number for regression, whether the row is positive for binary, else a label."""
        return self._outcome(self.evaluation.truth)

    @property
    def prediction(self) -> pl.Expr:
        """The same for what the model says."""
        if self.model.prediction is not None:
            return self._outcome(self.model.prediction)
        if self.evaluation.task == "multiclass":
            return self._as_outcome(self._likeliest_class)
        if self.model.threshold is None:
            raise ConfigError("needs predicted labels: set `threshold` or `prediction`.")
        return self.is_flagged(self.model.threshold)

    @property
    def error(self) -> pl.Expr:
        return self.terms.share(self.prediction - self.truth)

    def is_flagged(self, threshold: float) -> pl.Expr:
        if self.model.score_type == "probability" and not 0 <= threshold <= 1:
            raise ConfigError(f"needs a threshold from 0 to 1 for a probability, not {threshold}.")
        # Compared in the column's own type: a Float32 0.7 is below the Float64 0.7.
        score = self._given_score
        return score >= threshold if self.model.higher_is == "positive" else score <= threshold

    @property
    def score(self) -> pl.Expr:
        """A number that is higher the more the model holds the row to be positive."""
        if self.evaluation.task == "binary":
            score = self._given_score.cast(pl.Float64)
            return score if self.model.higher_is == "positive" else -score
        return self.class_scores[self._position]

    @property
    def probability(self) -> pl.Expr:
        """The probability that the row is positive."""
        if self.evaluation.task == "multiclass":
            return self.probabilities[self._position]
        self._need_probabilities()
        if self.model.score_type == "logit":
            return self.terms.share(1 / (1 + (-self.score).exp()))
        return self.score if self.model.higher_is == "positive" else 1 + self.score

    @cached_property
    def class_scores(self) -> list[pl.Expr]:
        """In the order of the classes. Logits become log probabilities, to compare across rows."""
        if not isinstance(self.model.scores, dict):
            raise ConfigError("needs a score for each class: set `scores`.")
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
        self._need_probabilities()
        is_logit = self.model.score_type == "logit"
        return [score.exp() if is_logit else score for score in self.class_scores]

    @property
    def true_class_score(self) -> pl.Expr:
        true_class, scores = self.truth.to_physical(), enumerate(self.class_scores)
        return self.terms.share(pl.coalesce(pl.when(true_class == at).then(s) for at, s in scores))

    @property
    def likelihood(self) -> pl.Expr:
        """The probability that the model gave to what happened."""
        self._need_probabilities()
        if self.model.score_type == "logit" and self.evaluation.task == "binary":
            given = 1 / (1 + pl.when(self.truth).then(-self.score).otherwise(self.score).exp())
        elif self.is_binary:
            given = pl.when(self.truth).then(self.probability).otherwise(1 - self.probability)
        elif self.model.score_type == "logit":
            given = self.true_class_score.exp()
        else:
            return self.true_class_score
        return self.terms.share(given)

    @property
    def least_likelihood(self) -> pl.Expr:
        """The same for what the model thought least likely."""
        if self.is_binary:
            return pl.min_horizontal(self.likelihood, 1 - self.likelihood)
        lowest = pl.min_horizontal(self.class_scores)
        return lowest.exp() if self.model.score_type == "logit" else lowest

    @property
    def forecast(self) -> tuple[pl.Expr, pl.Expr]:
        """A probability and whether it came true: of the positive class, or of the likeliest."""
        if self.is_binary:
            return self.probability, self.truth
        likeliest = self.terms.share(pl.max_horizontal(self.probabilities))
        return likeliest, self._likeliest_class == self.truth

    @property
    def _given_score(self) -> pl.Expr:
        if self.model.score is None:
            raise ConfigError("needs a score: set `score` to the column that holds it.")
        return column(self.model.score)

    @property
    def _position(self) -> int:
        assert self.label is not None
        return self.evaluation.classes.index(self.label) if self.evaluation.classes else 0

    @property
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

    def _need_probabilities(self) -> None:
        if self.model.score_type == "rank":
            raise ConfigError("needs probabilities or logits, and `score_type` is rank.")

    def _outcome(self, name: str) -> pl.Expr:
        if self.evaluation.task == "regression":
            return column(name).cast(pl.Float64)
        return self._as_outcome(column(label_column(self.evaluation.name, name)))

    def _as_outcome(self, labels: pl.Expr) -> pl.Expr:
        if self.label is None:
            return labels
        return (labels if self.evaluation.classes else labels.cast(pl.String)) == self.label


def calibration_bin(probability: pl.Expr, bins: int) -> pl.Expr:
    """Bins of equal width that hold their lower edge; the last one holds 1 too."""
    return (probability * bins + 1e-9).clip(upper_bound=bins - 1).cast(pl.UInt8, strict=False)
