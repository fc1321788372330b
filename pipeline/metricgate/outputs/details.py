"""What a task shows beside its values, and the stored rows that it shows them from."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

import polars as pl

from metricgate.core.tables import OVERALL, Run
from metricgate.core.task import known_tasks
from metricgate.core.wording import counted
from metricgate.outputs.blocks import Table

if TYPE_CHECKING:
    from metricgate.metrics.trivial import Trivial
    from metricgate.outputs.report.parts import Section

MOST_MODELS = 6  # in charts, where more could not be told apart

Row = Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class Details:
    tables: Callable[[Evaluated], Iterable[Table]]  # for the terminal and Markdown
    sections: Callable[[Evaluated], Iterable[Section]]  # for the report
    trivial: Callable[[Evaluated], Trivial | None]  # the model that knows nothing
    # In place of the usual tables of values, given what `value_tables` is.
    values: Callable[[pl.DataFrame, pl.DataFrame, Row, bool], Iterable[Table]] | None = None


def row_noun(entry: Row) -> str:
    """What an evaluation's stored `rows` count."""
    task = known_tasks().get(entry["task"])
    return task.row_noun if task else "row"


def details_of(entry: Row) -> Details:
    """A stored run may be of a task that is not installed."""
    task = known_tasks().get(entry["task"])
    return task.details if task else _NO_DETAILS


def drawn_by(module: str) -> Callable[[Evaluated], Iterable[Section]]:
    """The function `sections` of a module that only a report imports, as drawing is slow to."""
    return lambda evaluated: import_module(module).sections(evaluated)


_NO_DETAILS = Details(tables=lambda _: (), sections=lambda _: (), trivial=lambda _: None)


@dataclass(frozen=True)
class Evaluated:
    """One evaluation's entry in `runs`, and its rows of the other tables."""

    entry: Row
    metrics: pl.DataFrame
    checks: pl.DataFrame
    confusion: pl.DataFrame  # of all rows
    curves: pl.DataFrame

    @classmethod
    def of(cls, run: Run, entry: Row) -> Evaluated:
        own = pl.col("evaluation") == entry["evaluation"]
        return cls(
            entry,
            run.metrics.filter(own),
            run.checks.filter(own),
            run.confusion.filter(own, slice=OVERALL),
            run.curves.filter(own, slice=OVERALL),
        )

    @property
    def details(self) -> Details:
        return details_of(self.entry)

    @property
    def defined_by(self) -> Iterable[str]:
        task = known_tasks().get(self.entry["task"])
        return task.defined_by if task else ()

    @property
    def size(self) -> str | None:
        """As in "50 queries", where values count groups and not the rows that were read."""
        noun, sizes = row_noun(self.entry), self.metrics.filter(slice=OVERALL)["rows"]
        return counted(sizes[0], noun) if noun != "row" and len(sizes) else None

    @property
    def models(self) -> list[str]:
        """Those that charts show. A model keeps its position, and so its look, in all of them."""
        return list(self.entry["models"][:MOST_MODELS])

    @property
    def several_models(self) -> bool:
        return len(self.entry["models"]) > 1

    def titled(self, title: str, model: str) -> str:
        return f"{title}: {model}" if self.several_models else title
