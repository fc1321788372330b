"""What each row must satisfy for an evaluation's metrics to mean anything."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from metricgate.job import Evaluation, Model
from metricgate.validation import binary
from metricgate.validation.findings import Fault
from metricgate.validation.labels import label_column, label_columns
from metricgate.wording import in_prose, shown

FILLED_IN = "filled in"

# Far above real data, and low enough that products of weighted sums of squares stay finite.
LARGEST_VALUE = 1e50
LARGEST_WEIGHT = 1e30

# Half-precision floats and three significant digits both stay within the first.
_SUM_NOISE = 0.005
_MOST_LOST_TO_ROUNDING = 0.1


@dataclass(frozen=True)
class BuiltIn:
    """One of Pandera's built-in checks on a column, by name."""

    column: str
    name: str
    arguments: Mapping[str, Any]


@dataclass(frozen=True)
class Requirement:
    fault: Fault
    holds: pl.Expr | BuiltIn  # a null result fails an expression
    # The column that messages quote. Where its cell is empty, that is the fault.
    quotes: str
    hint: str = ""  # for when most rows fail, and the config is the likelier culprit


def task_requirements(evaluation: Evaluation) -> Iterator[Requirement]:
    for column in label_columns(evaluation):
        if evaluation.task == "regression":
            yield _bounded(column)
        else:
            yield _labelled(evaluation, column)
    for model in evaluation.models:
        scores = model.scores.values() if isinstance(model.scores, Mapping) else [model.score]
        yield from (_score(column, model) for column in scores if column)
    for columns in probability_sets(evaluation):
        total = wrong_sum_column(columns)
        yield Requirement(
            Fault(f"the sum of {in_prose(columns)}", "1"),
            pl.col(total).is_null(),
            total,
            "Probabilities are never rescaled. Is the column of a class missing?",
        )
    if weight := evaluation.weight:
        yield Requirement(
            Fault(weight, f"between 0 and {LARGEST_WEIGHT:g}"),
            pl.col(weight).cast(pl.Float64).is_between(0, LARGEST_WEIGHT),
            weight,
        )
    if unit := evaluation.unit:
        yield filled_in(unit)


def filled_in(column: str) -> Requirement:
    return Requirement(Fault(column, FILLED_IN), ~pl.col(blank_column(column)), column)


def blank_column(column: str) -> str:
    return f"__blank:{column}"


def blanks(values: pl.Series) -> pl.Series:
    """Which cells are null, NaN or empty text."""
    if values.dtype.is_float():
        return values.is_nan().fill_null(True)
    if isinstance(values.dtype, pl.String | pl.Categorical):
        return (values == "").fill_null(True)
    return values.is_null()


def _labelled(evaluation: Evaluation, column: str) -> Requirement:
    known = pl.col(label_column(evaluation.name, column)).is_not_null()
    if evaluation.task == "binary":
        hint = "" if column == evaluation.truth else 'If it holds scores, name it under "score".'
        return Requirement(binary.fault(evaluation, column), known, column, hint)
    if evaluation.classes:
        return Requirement(Fault(column, shown(evaluation.classes, "or")), known, column)
    must_be = "a name or a whole number" if evaluation.task == "clustering" else "a label"
    return Requirement(Fault(column, must_be), known, column)


def _bounded(column: str) -> Requirement:
    return Requirement(
        Fault(column, f"a finite number within ±{LARGEST_VALUE:g}"),
        pl.col(column).cast(pl.Float64).is_between(-LARGEST_VALUE, LARGEST_VALUE),
        column,
    )


def _score(column: str, model: Model) -> Requirement:
    if model.score_type == "logit":
        return _bounded(column)
    if model.score_type == "rank":
        return Requirement(Fault(column, "a finite number"), pl.col(column).is_finite(), column)
    hint = 'If it is no probability, set "score_type" to logit or rank.' if model.score else ""
    # NaN counts as larger than any number, so it fails too.
    return Requirement(
        Fault(column, "between 0 and 1"), pl.col(column).is_between(0, 1), column, hint
    )


def probability_sets(evaluation: Evaluation) -> list[tuple[str, ...]]:
    """The columns of each model's class probabilities."""
    return [
        tuple(model.scores.values())
        for model in evaluation.models
        if isinstance(model.scores, Mapping) and model.score_type == "probability"
    ]


def wrong_sum_column(columns: tuple[str, ...]) -> str:
    return "__sum:" + ",".join(columns)


def wrong_sums(batch: pl.DataFrame, columns: tuple[str, ...]) -> pl.Series:
    """Each row's sum of probabilities where it is not 1, else null.

    A row whose values all have two decimals may be off by 0.005 for each class, and likewise for
    three or four. A row at full precision has no such excuse.
    """
    arrays = [_floats(batch[column]).to_numpy() for column in columns]
    total = np.zeros(batch.height)
    with np.errstate(invalid="ignore", over="ignore"):
        for values in arrays:
            total += values
    gap = np.abs(total - 1)
    # A sum that is not finite has a term that is refused by itself.
    rows = np.flatnonzero((gap > _SUM_NOISE) & np.isfinite(gap))
    for decimals in (2, 3, 4):
        allowed = min(len(columns) * 0.5 / 10**decimals, _MOST_LOST_TO_ROUNDING) + 1e-6
        excused = gap[rows] <= allowed
        if excused.any():
            with np.errstate(invalid="ignore", over="ignore"):
                for values in arrays:
                    scaled = values[rows] * 10.0**decimals
                    excused &= np.abs(scaled - np.rint(scaled)) < 2e-3
            rows = rows[~excused]
    wrong = pl.repeat(None, batch.height, dtype=pl.Float64, eager=True)
    if len(rows):
        wrong = wrong.scatter(rows, pl.Series(total[rows]).round_sig_figs(6))
    return wrong.alias(wrong_sum_column(columns))


def _floats(numbers: pl.Series) -> pl.Series:
    return numbers if numbers.dtype == pl.Float32 else numbers.cast(pl.Float64)
