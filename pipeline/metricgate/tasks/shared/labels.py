"""Columns of labels, their canonical twins, and what a column of scores must hold."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache

import polars as pl

from metricgate.core.job import Evaluation, Model
from metricgate.core.labels import binary_keys, fold, is_text, recode, spell
from metricgate.validation.findings import Fault
from metricgate.validation.requirements import LARGEST_VALUE, Requirement, bounded

_FLAGS = {"1": True, "yes": True, "0": False, "no": False}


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


def find_class(classes: tuple[str, ...], labels: pl.Series) -> pl.Series:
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


def flags(cells: pl.Series) -> pl.Series:
    """Null where a cell says neither yes nor no."""
    if cells.dtype == pl.Boolean:
        return cells
    if not cells.dtype.is_numeric():
        return recode(cells, _flags_of_text)
    is_set, is_clear = cells == 1, cells == 0
    is_flag = is_set | is_clear
    return is_set if is_flag.all() else is_set.set(~is_flag, None)


def _flags_of_text(text: pl.Series) -> pl.Series:
    return binary_keys(text).replace_strict(_FLAGS, default=None, return_dtype=pl.Boolean)


def score_requirements(evaluation: Evaluation) -> Iterator[Requirement]:
    """Of scores in columns of their own."""
    for model in evaluation.models:
        if "list_column" not in model.settings:
            scores = model.scores.values() if isinstance(model.scores, Mapping) else [model.score]
            yield from (_score(column, model) for column in scores if column)


def score_range(model: Model) -> tuple[float, str]:
    """The greatest score, and the range in words."""
    if model.score_type == "logit":
        return LARGEST_VALUE, bounded("").fault.must_be
    if model.score_type == "rank":
        return sys.float_info.max, "a finite number"
    return 1, "between 0 and 1"


def _score(column: str, model: Model) -> Requirement:
    if model.score_type == "logit":
        return bounded(column)
    fault = Fault(column, score_range(model)[1])
    if model.score_type == "rank":
        return Requirement(fault, pl.col(column).is_finite(), column)
    hint = 'If it is a percentage, divide it by 100 under the dataset\'s "columns".'
    if model.score_type == "probability":
        hint = f'{hint} If it is no probability, set "score_type" to logit or rank.'
    # NaN counts as larger than any number, so it fails too.
    return Requirement(fault, pl.col(column).is_between(0, 1), column, hint if model.score else "")
