"""What a task shows beside its values, and the stored rows that it shows them from."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

import polars as pl

from metricgate.core.tables import OVERALL, Run
from metricgate.core.task import task_named
from metricgate.core.wording import counted, listed, show
from metricgate.outputs.blocks import Table
from metricgate.outputs.differences import without_noise

if TYPE_CHECKING:
    from metricgate.core.job import Model
    from metricgate.metrics.trivial import Trivial
    from metricgate.outputs.report.parts import Section

MOST_MODELS = 6  # in charts, where more could not be told apart
_MOST_COLUMNS = 2  # of scores, in a heading

Row = Mapping[str, Any]


def usual_columns(model: Model) -> str:
    """As in "prediction said, score p"."""
    scores = model.scores
    if isinstance(scores, Mapping):
        scores = listed(list(scores.values()), _MOST_COLUMNS)
    named = {"prediction": model.prediction, "score": model.score, "scores": scores}
    return ", ".join(f"{key} {column}" for key, column in named.items() if column)


@dataclass(frozen=True, kw_only=True)
class Details:
    tables: Callable[[Evaluated], Iterable[Table]]  # for the terminal and Markdown
    sections: Callable[[Evaluated], Iterable[Section]]  # for the report
    trivial: Callable[[Evaluated], Trivial | None]  # the model that knows nothing
    # In place of the usual tables of values, given what `value_tables` is.
    values: Callable[[pl.DataFrame, pl.DataFrame, Row, bool], Iterable[Table]] | None = None
    model_columns: Callable[[Model], str] = usual_columns  # for the heading


def row_noun(entry: Row) -> str:
    """What an evaluation's stored `rows` count."""
    task = task_named(entry["task"])
    return task.row_noun if task else "row"


def is_shown(entry: Row) -> pl.Expr:
    return ~pl.col("metric").is_in(entry["guard_metrics"] or [])


def details_of(entry: Row) -> Details:
    """A stored run may be of a task that is not installed."""
    task = task_named(entry["task"])
    return task.details if task else _NO_DETAILS


def drawn_by(module: str) -> Callable[[Evaluated], Iterable[Section]]:
    """The function `sections` of a module that only a report imports, as drawing is slow to."""
    return lambda evaluated: import_module(module).sections(evaluated)


_NO_DETAILS = Details(tables=lambda _: (), sections=lambda _: (), trivial=lambda _: None)


@dataclass(frozen=True)
class Evaluated:
    """One evaluation's entry in `runs`, and its rows of the other tables."""

    entry: Row
    every_metric: pl.DataFrame
    checks: pl.DataFrame
    confusion: pl.DataFrame  # of all rows
    curves: pl.DataFrame
    overall: pl.DataFrame  # every metric of all rows, the guards' too

    @classmethod
    def of(cls, run: Run, entry: Row) -> Evaluated:
        own = pl.col("evaluation") == entry["evaluation"]
        return cls(
            entry,
            without_noise(run.metrics.filter(own)),
            run.checks.filter(own),
            run.confusion.filter(own, slice=OVERALL),
            run.curves.filter(own, slice=OVERALL),
            run.metrics.filter(own, slice=OVERALL),
        )

    @cached_property
    def metrics(self) -> pl.DataFrame:
        """Without those that only guards need. That takes a copy."""
        return self.every_metric.filter(is_shown(self.entry))

    @property
    def details(self) -> Details:
        return details_of(self.entry)

    @property
    def defined_by(self) -> Iterable[str]:
        task = task_named(self.entry["task"])
        return task.defined_by if task else ()

    @property
    def size(self) -> str | None:
        """As in "50 queries", where values count groups and not the rows that were read."""
        noun, sizes = row_noun(self.entry), self.overall["rows"]
        return counted(sizes[0], noun) if noun != "row" and len(sizes) else None

    def facts(self, record: Row) -> list[str]:
        """What was judged, for the heading. `record` is the run's."""
        entry = self.entry
        read = next(each for each in record["datasets"] if each["dataset"] == entry["dataset"])
        facts = [
            entry["task"],
            self.size or counted(read["rows_read"] - read["rows_set_aside"], "row"),
            entry["truth"] and f"truth {entry['truth']}",
            *(f'{key} "{entry[key]}"' for key in self.defined_by),
            entry["definition"],
            *self._model_facts(),
        ]
        return list(filter(None, facts))

    def _model_facts(self) -> Iterator[str]:
        """A run of format 1 has not recorded its models' columns."""
        entry = self.entry
        each = entry["models"], entry["model_columns"] or (), entry["thresholds"] or ()
        for model, columns, threshold in zip_longest(*each):
            cut = None if threshold is None else f"threshold {show(threshold)}"
            said, is_baseline = ", ".join(filter(None, (columns, cut))), model == entry["baseline"]
            if not self.several_models:
                yield said
            elif said or is_baseline:
                yield "baseline " * is_baseline + model + (f" ({said})" if said else "")

    @property
    def models(self) -> list[str]:
        """Those that charts show. A model keeps its position, and so its look, in all of them."""
        return list(self.entry["models"][:MOST_MODELS])

    @property
    def several_models(self) -> bool:
        return len(self.entry["models"]) > 1

    def titled(self, title: str, model: str) -> str:
        return f"{title}: {model}" if self.several_models else title
