"""Multiclass labels: in one type for all columns, and no class in two spellings."""

from collections.abc import Iterator, Sequence
from functools import partial

import polars as pl

from metricgate.core.job import Dataset, Evaluation
from metricgate.core.labels import (
    clashes,
    distinct,
    fold,
    recode,
    spell,
)
from metricgate.core.wording import in_prose, shown
from metricgate.sources import Source
from metricgate.sources.narrowing import narrowed
from metricgate.tasks.multiclass import one_hot
from metricgate.tasks.shared import markers, positions, shifted_labels
from metricgate.tasks.shared.labels import (
    as_twins,
    find_class,
    label_column,
    label_columns,
    labelled,
    score_requirements,
)
from metricgate.tasks.shared.probability_sums import sum_requirements, with_sums
from metricgate.tasks.shared.score_lists import list_requirements
from metricgate.validation.findings import MOST_SPELLINGS, Findings, Review
from metricgate.validation.requirements import Checks, Requirement


def _settle(evaluation: Evaluation, dataset: Dataset, source: Source) -> Evaluation:
    evaluation = one_hot.settle(evaluation, source)
    unsettled = [] if evaluation.classes else label_columns(evaluation)
    numbered = markers.numbered_columns(unsettled, narrowed(source, unsettled))
    return markers.settle(evaluation, unsettled, numbered)


def _requirements(evaluation: Evaluation) -> Iterator[Requirement]:
    must_be = shown(evaluation.classes, "or") if evaluation.classes else "a label"
    for column in label_columns(evaluation):
        if column in evaluation.settings["one_hot"]:
            yield one_hot.requirement(evaluation, column)
        else:
            yield labelled(evaluation, column, must_be)
    yield from score_requirements(evaluation)
    yield from list_requirements(evaluation)
    yield from sum_requirements(evaluation)


def _derive(evaluation: Evaluation, batch: pl.DataFrame) -> Iterator[pl.Series]:
    for written in evaluation.settings["one_hot"]:
        labels, *quoted = one_hot.decode(evaluation, written, batch)
        batch = batch.with_columns(labels)
        yield from quoted
    yield from as_twins(evaluation, _encode(evaluation, list(markers.labels_of(evaluation, batch))))
    yield from with_sums(evaluation, batch)


def _encode(evaluation: Evaluation, columns: Sequence[pl.Series]) -> list[pl.Series]:
    """The label columns in one type; null where a label is blank or none of the classes."""
    if evaluation.classes:
        return [recode(values, partial(find_class, evaluation.classes)) for values in columns]
    if all(_fits_int64(values.dtype) for values in columns):
        return [values.cast(pl.Int64) for values in columns]
    return [recode(values, lambda old: spell(old).cast(pl.Categorical)) for values in columns]


def _fits_int64(dtype: pl.DataType) -> bool:
    return dtype.is_integer() and dtype not in (pl.UInt64, pl.Int128, pl.UInt128)


def _observe(evaluation: Evaluation, rows: pl.DataFrame, good: pl.DataFrame) -> Iterator[Findings]:
    yield markers.observe(evaluation, good)
    yield from positions.observe(evaluation, rows)
    yield from shifted_labels.observe(evaluation, rows)
    twins = [good[label_column(evaluation.name, column)] for column in label_columns(evaluation)]
    yield Findings(
        spellings={
            twin.name: distinct(twin).cast(pl.String)
            for twin in twins
            if isinstance(twin.dtype, pl.Categorical)
        }
    )


def _review(evaluation: Evaluation, findings: Findings) -> Iterator[Review]:
    yield _spellings(evaluation, findings)
    yield from positions.review(evaluation, findings)
    yield from shifted_labels.review(evaluation, findings)
    mend = f'list all classes under "classes" in evaluation {evaluation.name}'
    yield markers.review(evaluation, findings, mend)


def _spellings(evaluation: Evaluation, findings: Findings) -> Review:
    """Without declared classes, every spelling becomes one. Say where that cannot be meant."""
    review = Review()
    labels = {
        column: findings.spellings_of(label_column(evaluation.name, column))
        for column in label_columns(evaluation)
    }
    for column, names in labels.items():
        if len(names) >= MOST_SPELLINGS:
            review.problems.append(
                f"{column} has {MOST_SPELLINGS:,} classes or more. Does it hold scores or ids?"
            )
            return review
    for clash in clashes(pl.concat(labels.values()).unique(), fold):
        columns = [column for column, names in labels.items() if names.is_in(clash).any()]
        review.problems.append(
            f"the labels {shown(clash)} in {in_prose(columns)} differ only in case. List one under"
            f' "classes" in evaluation {evaluation.name} to merge them, or each to keep them apart.'
        )
    truth = labels.pop(evaluation.truth)
    for column, names in labels.items():
        if review.problems or names.is_empty():
            continue
        both = f"{shown(names.head(11))} against {shown(truth.head(11))}"
        if not names.is_in(truth.implode()).any():
            # A model can be wrong on every row, but not by answering 2 where the truth is cat.
            (review.warnings if _form(names) == _form(truth) else review.problems).append(
                f"{column} and {evaluation.truth} have no label in common: {both}."
            )
        elif (_form(names), _form(truth)) == ("fractions", "whole numbers"):
            review.problems.append(
                f"{column} has fractions where {evaluation.truth} has whole numbers: {both}."
                ' If they are labels and no scores, list them under "classes".'
            )
    return review


def _form(labels: pl.Series) -> str:
    if labels.cast(pl.Float64, strict=False).has_nulls():
        return "names"
    return "fractions" if labels.cast(pl.Int128, strict=False).has_nulls() else "whole numbers"


CHECKS = Checks(
    requirements=_requirements, settle=_settle, derive=_derive, observe=_observe, review=_review
)
