"""Multiclass labels: which classes there are, and which score column belongs to each."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial

import polars as pl

from metricgate.errors import DataError
from metricgate.job import Evaluation, Model
from metricgate.sources import Source
from metricgate.validation.findings import MOST_SPELLINGS, Findings, Review
from metricgate.validation.labels import (
    clashes,
    distinct,
    fold,
    is_text,
    label_column,
    label_columns,
    recode,
    spell,
)
from metricgate.wording import in_prose, show, shown


def settle(evaluation: Evaluation, source: Source) -> Evaluation:
    """Fill in `classes` where scores name them, and give each model its scores in that order."""
    scored = {
        model.name: _score_columns(model, evaluation, source)
        for model in evaluation.models
        if model.scores
    }
    classes = evaluation.classes or tuple(next(iter(scored.values()), ()))
    models = [
        replace(model, scores=_bind(scored[model.name], classes, model, source))
        if model.scores
        else model
        for model in evaluation.models
    ]
    return replace(evaluation, classes=classes, models=tuple(models))


def _score_columns(model: Model, evaluation: Evaluation, source: Source) -> Mapping[str, str]:
    """A model's score column for each class that it names."""
    pattern = model.scores
    if not isinstance(pattern, str):
        return pattern or {}
    taken = {*label_columns(evaluation), evaluation.weight, evaluation.unit}
    if not evaluation.classes:  # with them, a class's score may be sliced by as well
        taken |= {key.column for slicing in evaluation.slicings for key in slicing}
    for other in evaluation.models:
        # "p_{class}" also matches the columns of "p_new_{class}".
        if isinstance(other.scores, str) and len(other.scores) > len(pattern):
            taken |= set(_matches(other.scores, source.columns))
        elif isinstance(other.scores, Mapping) and not evaluation.classes:
            taken |= set(other.scores.values()) - {
                pattern.replace("{class}", name) for name in other.scores
            }
    found = _matches(pattern, [column for column in source.columns if column not in taken])
    if len(found) < 2 and not evaluation.classes:
        matched = f"only {in_prose(found)} does" if found else "none does"
        raise DataError(
            f"{source.label}: a column for each class must match {show(pattern)}, but {matched}."
        )
    names = pl.Series(list(found.values()), dtype=pl.String)
    scores = pl.DataFrame({"name": names, "column": list(found)})
    if not spell(names).is_duplicated().any() and not evaluation.classes:
        scores = scores.with_columns(name=spell(names))
    # Order counts for weighted kappa, and a file may well have p_10 before p_2.
    if not (numbers := names.cast(pl.Float64, strict=False)).has_nulls():
        scores = scores[numbers.arg_sort()]
    return dict(scores.iter_rows())


def _matches(pattern: str, columns: Sequence[str]) -> dict[str, str]:
    """The class in the name of each column that matches."""
    before, _, after = map(re.escape, pattern.partition("{class}"))
    expression = re.compile(f"{before}(.*\\S.*){after}", re.IGNORECASE)
    return {column: match[1] for column in columns if (match := expression.fullmatch(column))}


def _bind(
    scores: Mapping[str, str], classes: tuple[str, ...], model: Model, source: Source
) -> dict[str, str]:
    names = _find_class(classes, pl.Series(list(scores), dtype=pl.String))
    columns: dict[str | None, list[str]] = {}
    for name, column in zip(names, scores.values(), strict=True):
        columns.setdefault(name, []).append(column)
    whose = f"{source.label}: the scores" + (f" of {model.name}" if model.name != "model" else "")
    problems = [
        f"{whose} have {in_prose(columns[name])} for the one class {show(name)}."
        for name in classes
        if len(columns.get(name, ())) > 1
    ]
    if lacking := [name for name in classes if name not in columns]:
        problems.append(f"{whose} have no column for {shown(lacking)}.")
    if None in columns and not isinstance(model.scores, str):
        problems.append(f"{whose} have {in_prose(columns[None])} for none of {shown(classes)}.")
    if problems:
        raise DataError(*problems)
    return {name: columns[name][0] for name in classes}


def _find_class(classes: tuple[str, ...], labels: pl.Series) -> pl.Series:
    """The class that each label means: the one written alike, else the only one that is close."""
    enum = _enum(classes)
    names = enum.categories
    found = (labels.cast(pl.String) if is_text(labels) else spell(labels)).cast(enum, strict=False)
    for loosen in (spell, lambda text: fold(spell(text))):
        if found.has_nulls():
            keys = loosen(names)
            clear = keys.is_unique() & keys.is_not_null()
            near = loosen(labels).replace_strict(
                keys.filter(clear), names.filter(clear), default=None, return_dtype=pl.String
            )
            found = found.zip_with(found.is_not_null(), near.cast(enum))
    return found


@lru_cache(maxsize=16)
def _enum(classes: tuple[str, ...]) -> pl.Enum:
    return pl.Enum(classes)


def encode(evaluation: Evaluation, columns: Sequence[pl.Series]) -> list[pl.Series]:
    """The label columns in one type; null where a label is blank or none of the classes."""
    if evaluation.classes:
        return [recode(values, partial(_find_class, evaluation.classes)) for values in columns]
    if all(_fits_int64(values.dtype) for values in columns):
        return [values.cast(pl.Int64) for values in columns]
    return [recode(values, lambda old: spell(old).cast(pl.Categorical)) for values in columns]


def _fits_int64(dtype: pl.DataType) -> bool:
    return dtype.is_integer() and dtype not in (pl.UInt64, pl.Int128, pl.UInt128)


def observe(evaluation: Evaluation, good: pl.DataFrame) -> Findings:
    twins = [good[label_column(evaluation.name, column)] for column in label_columns(evaluation)]
    return Findings(
        spellings={
            twin.name: distinct(twin).cast(pl.String)
            for twin in twins
            if isinstance(twin.dtype, pl.Categorical)
        }
    )


def review(evaluation: Evaluation, findings: Findings) -> Review:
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
