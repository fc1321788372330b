"""What each row must satisfy for an evaluation's metrics to mean anything."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from metricgate.core.job import Dataset, Evaluation
from metricgate.sources import Source
from metricgate.validation.findings import Fault, Findings, Review

FILLED_IN = "filled in"

# Far above real data, and low enough that products of weighted sums of squares stay finite.
LARGEST_VALUE = 1e50
LARGEST_WEIGHT = 1e30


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


@dataclass(frozen=True, kw_only=True)
class Checks:
    """What a task asks of the data. Only `settle` sees more than one batch."""

    requirements: Callable[[Evaluation], Iterable[Requirement]]
    # Fills in what the config leaves to the data, before the scan.
    settle: Callable[[Evaluation, Dataset, Source], Evaluation] = lambda given, *_: given
    # Further columns for a batch, which requirements and metrics may read.
    derive: Callable[[Evaluation, pl.DataFrame], Iterable[pl.Series]] = lambda *_: ()
    # What `review` must know of a batch, given all its rows and its good ones.
    observe: Callable[[Evaluation, pl.DataFrame, pl.DataFrame], Iterable[Findings]] = lambda *_: ()
    # What is wrong with the columns as a whole.
    review: Callable[[Evaluation, Findings], Iterable[Review]] = lambda *_: ()
    # The same on a side's whole groups, sorted by GROUP, for what a row alone does not tell.
    of_groups: "Checks | None" = None


def identifiers(evaluation: Evaluation) -> list[str]:
    """The columns that say which unit and group a row is of."""
    groups = evaluation.task.groups
    keys = groups.keys(evaluation) if groups and evaluation.side else ()
    return [*filter(None, [evaluation.unit]), *keys]


def requirements_of(evaluation: Evaluation) -> Iterator[Requirement]:
    yield from evaluation.task.checks.requirements(evaluation)
    if weight := evaluation.weight:
        yield Requirement(
            Fault(weight, f"between 0 and {LARGEST_WEIGHT:g}"),
            pl.col(weight).cast(pl.Float64).is_between(0, LARGEST_WEIGHT),
            weight,
        )
    yield from map(filled_in, identifiers(evaluation))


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


def bounded(column: str) -> Requirement:
    return Requirement(
        Fault(column, f"a finite number within ±{LARGEST_VALUE:g}"),
        pl.col(column).cast(pl.Float64).is_between(-LARGEST_VALUE, LARGEST_VALUE),
        column,
    )
