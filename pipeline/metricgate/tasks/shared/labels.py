"""Columns of labels, their canonical twins, and what a column of scores must hold."""

from collections.abc import Iterable, Iterator, Mapping

import polars as pl

from metricgate.core.job import Evaluation, Model
from metricgate.validation.findings import Fault
from metricgate.validation.requirements import Requirement, bounded


def label_column(evaluation: str, column: str) -> str:
    """The name of the canonical twin of an evaluation's truth or prediction column."""
    return f"__label:{len(evaluation)}:{evaluation}:{column}"


def label_columns(evaluation: Evaluation) -> list[str]:
    """The truth, then each column of predictions."""
    predictions = [model.prediction for model in evaluation.models if model.prediction]
    return list(dict.fromkeys([evaluation.truth, *predictions]))


def as_twins(evaluation: Evaluation, encoded: Iterable[pl.Series]) -> Iterator[pl.Series]:
    """One for each of `label_columns`, under its twin's name."""
    for column, values in zip(label_columns(evaluation), encoded, strict=True):
        yield values.alias(label_column(evaluation.name, column))


def labelled(evaluation: Evaluation, column: str, must_be: str, hint: str = "") -> Requirement:
    """A twin is null where its cell holds no label of the evaluation."""
    is_known = pl.col(label_column(evaluation.name, column)).is_not_null()
    return Requirement(Fault(column, must_be), is_known, column, hint)


def score_requirements(evaluation: Evaluation) -> Iterator[Requirement]:
    for model in evaluation.models:
        scores = model.scores.values() if isinstance(model.scores, Mapping) else [model.score]
        yield from (_score(column, model) for column in scores if column)


def _score(column: str, model: Model) -> Requirement:
    if model.score_type == "logit":
        return bounded(column)
    if model.score_type == "rank":
        return Requirement(Fault(column, "a finite number"), pl.col(column).is_finite(), column)
    hint = 'If it is no probability, set "score_type" to logit or rank.' if model.score else ""
    # NaN counts as larger than any number, so it fails too.
    return Requirement(
        Fault(column, "between 0 and 1"), pl.col(column).is_between(0, 1), column, hint
    )
