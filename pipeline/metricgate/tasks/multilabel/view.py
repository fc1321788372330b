"""The rows of a multilabel evaluation. With a `label`, they say whether a row has that class."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import polars as pl

from metricgate.core.errors import ConfigError
from metricgate.metrics.parameters import Parameter
from metricgate.metrics.registry import Metric
from metricgate.metrics.views import Confusion, Estimate, Matrix
from metricgate.metrics.views.estimate import ANY_ROW, Size
from metricgate.metrics.views.matrix import EACH_CLASS, ManyClasses, TwoClasses, rest
from metricgate.metrics.views.ranked import ordering_of
from metricgate.metrics.views.rows import Curves, Formula, column
from metricgate.summaries.terms import TN, WEIGHT, Counts
from metricgate.tasks.multilabel.checks import truth_twin, twin_name
from metricgate.tasks.multilabel.keys import has_labels, threshold_for
from metricgate.tasks.multilabel.sets import KINDS
from metricgate.tasks.multilabel.whole_rows import as_rare, with_whole_rows
from metricgate.tasks.shared.score_curves import CLASS_POINTS, ordering_curves
from metricgate.tasks.shared.view import AVERAGES, ManyClassRows

_SAMPLES = "samples"
_EMPTY = {"one": 1.0, "zero": 0.0, "skip": None}
_UNDECIDED = "a row's ratio is 0/0. Say what it counts, with empty='one', 'zero' or 'skip'"


@dataclass(frozen=True, kw_only=True)
class _EachClassApart(ManyClasses):
    classes: int

    def pooled(self) -> Confusion:
        """A class that a slice lacks is rightly left off all of its rows."""
        seen = super().pooled()
        return replace(seen, tn=rest(self.classes * WEIGHT, seen.tp + seen.fp + seen.fn))


def _gains_from_classes(formula: Formula, average: str) -> bool:
    """Whether the true negatives of a class that no row has go into the value."""
    if (
        average == "weighted"
        or TN.meta.output_name() not in formula(EACH_CLASS).value.meta.root_names()
    ):
        return False
    absent = Confusion(*map(pl.lit, (0.0, 1.0, 0.0, 1.0)))
    return average != "macro" or bool(pl.select(formula(absent).value.is_finite()).item())


class MultilabelRows(ManyClassRows):
    @property
    def truth(self) -> pl.Expr:
        if self.model.scores:
            return column(truth_twin(self.evaluation, self._one_class))
        return self._pairs("truths").list.contains(self._position)

    @property
    def prediction(self) -> pl.Expr:
        self._need_labels()
        if self.model.prediction:
            return self._pairs("predictions").list.contains(self._position)
        return self._given_score >= threshold_for(self.model, self._one_class)

    @property
    def score(self) -> pl.Expr:
        return self._given_score.cast(pl.Float64)

    @property
    def of_each_row(self) -> Confusion:
        """A row's four counts, taken over the classes."""
        self._need_labels()
        tp, fp, fn = self._row_counts()
        return Confusion(tp, fp, fn, len(self.evaluation.classes) - tp - fp - fn)

    @property
    def counts(self) -> Counts:
        self._need_labels()
        return self._counts("predictions")

    @property
    def matrix(self) -> ManyClasses:
        classes = len(self.evaluation.classes)
        at_once = self._set_size() if self.terms.with_replicates else None
        return _EachClassApart(self.counts, self.terms.with_replicates, at_once, classes=classes)

    def matrix_counts(self) -> Counts | None:
        return self.counts if has_labels(self.model) else None

    def class_counts(self) -> tuple[Counts, Counts]:
        return self._counts("predictions"), self._counts("truths", weighted=False)

    @classmethod
    def averages_of(cls, declared: Metric) -> tuple[str, ...]:
        is_share = declared.view is Confusion and (declared.low, declared.high) == (0, 1)
        return (*AVERAGES, _SAMPLES) if is_share else AVERAGES

    @classmethod
    def choices_of(cls, declared: Metric) -> dict[str, Parameter]:
        choices = super().choices_of(declared)
        if choices and _SAMPLES in cls.averages_of(declared):
            choices["empty"] = Parameter("empty", tuple(_EMPTY))
        return choices

    def estimate(
        self,
        declared: Metric,
        formula: Formula,
        choices: Mapping[str, str],
        given: TwoClasses | None,
    ) -> Estimate:
        if choices.get("average") == _SAMPLES:
            found = self._over_rows(formula(self.of_each_row).value, choices.get("empty"))
            return self.unless_diluted(found) if _gains_from_classes(formula, _SAMPLES) else found
        if "empty" in choices:
            raise ConfigError(f"takes empty only with average='{_SAMPLES}'.")
        if declared.view is Matrix and not (self.is_one_class or given):
            raise ConfigError(
                f"is about one class: write {declared.name}(label='...'), or use `per_class`. "
                "For all classes at once there are subset_accuracy and hamming_loss."
            )
        found = super().estimate(declared, formula, choices, given)
        if self.is_one_class or given or declared.view not in self.views:
            return found
        # A count such as `tp` takes no average, and is pooled as a micro average is.
        average = choices.get("average", "macro" if self.choices_of(declared) else "micro")
        if self.terms.with_replicates and not declared.no_interval:
            found = with_whole_rows(found, declared, self._answers_at_once(declared, average))
        is_diluted = declared.view is Confusion and _gains_from_classes(formula, average)
        return self.unless_diluted(found) if is_diluted else found

    def unless_diluted(self, found: Estimate) -> Estimate:
        """Each label that a model makes up would earn it a true negative on all other rows."""
        made_up, classes = (
            self.evaluation.settings.get("only_predicted", 0),
            len(self.evaluation.classes),
        )
        if not made_up:
            return found
        reason = (
            f"it gets better with each class, and {made_up:,} of the {classes:,} occur only in "
            'predictions. List the real ones under "classes"'
        )
        return replace(found, value=pl.when(False).then(found.value), reason=pl.lit(reason))

    def curves(self) -> Iterator[Curves]:
        for each in self.each_class() if self.model.scores else ():
            yield from ordering_curves(each, CLASS_POINTS)

    def _over_rows(self, ratio: pl.Expr, empty: str | None) -> Estimate:
        ratio = self.terms.share(ratio.fill_nan(None))
        undecided, decided = self.terms.sums_by(None, ratio.is_not_null(), 2)
        total, counts_as = self.sum(ratio.fill_null(0)), _EMPTY.get(empty or "skip")
        weight = decided if counts_as is None else WEIGHT
        mean = (total + undecided * (counts_as or 0)) / weight
        return Estimate(
            mean if empty else pl.when(undecided == 0).then(mean),
            reason=pl.lit("every row's ratio is 0/0" if empty else _UNDECIDED),
            denominator=weight,
            size=Size.of(weight, ANY_ROW),
        )

    def _answers_at_once(self, declared: Metric, average: str) -> pl.Expr:
        if declared.view is Confusion and average != "micro":
            return pl.lit(1.0)  # the mean over classes has allowed for them
        size = self._set_size(with_predictions=declared.view is Confusion)
        if average != "macro":
            return size
        positives = [ordering_of(each).total("positives", held=True) for each in self.each_class()]
        return self.terms.derive(pl.min_horizontal(size, as_rare(positives)))

    def _set_size(self, *, with_predictions: bool = True) -> pl.Expr:
        """How many labels the row of a typical label has."""
        tp, fp, fn = self._row_counts()
        size = self.terms.share(tp + (pl.max_horizontal(fp, fn) if with_predictions else fn))
        return (self.sum(size * size) / self.sum(size)).fill_nan(1)

    def _row_counts(self) -> list[pl.Expr]:
        return [self._pairs(kind).cast(pl.Float64) for kind in KINDS]

    def _counts(self, second: str, *, weighted: bool = True) -> Counts:
        sides = self._pairs("truths"), self._pairs(second)
        return self.terms.counts_of(*sides, weighted=weighted, of_classes=True, of_sets=True)

    def _pairs(self, name: str) -> pl.Expr:
        return column(twin_name(self.evaluation, "pairs", self.model.name, name))

    def _need_labels(self) -> None:
        if not has_labels(self.model):
            raise ConfigError("needs predicted labels: set `threshold` or `prediction`.")

    @property
    def _one_class(self) -> str:
        if self.label is None:
            raise ConfigError("is about one class: give it a `label`, or use `per_class`.")
        return self.label

    @property
    def _position(self) -> int:
        return self.evaluation.classes.index(self._one_class)

    @property
    def _given_score(self) -> pl.Expr:
        if not isinstance(self.model.scores, Mapping):
            raise ConfigError("needs a score for each class: set `scores`.")
        return column(self.model.scores[self._one_class])
