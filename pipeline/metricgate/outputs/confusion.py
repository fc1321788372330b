"""The confusion matrix or, where that is too large to read, its largest cells."""

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from metricgate.outputs.blocks import Column, Table
from metricgate.outputs.text import counted, number
from metricgate.tables import OVERALL

_MOST_CLASSES = 12
_MOST_CELLS = 8


def confusion_tables(confusion: pl.DataFrame, evaluation: Mapping[str, Any]) -> Iterator[Table]:
    """One table for each model. `confusion` holds this evaluation's rows."""
    clustering = evaluation["task"] == "clustering"
    predicted = "cluster" if clustering else "prediction"
    for model in evaluation["models"]:
        cells = confusion.filter(model=model, slice=OVERALL).select("truth", "prediction", "count")
        if cells.is_empty():
            continue
        whose = f"{model}'s {predicted}" if len(evaluation["models"]) > 1 else predicted
        truths, predictions = (set(cells[side].unique()) for side in ("truth", "prediction"))
        classes = evaluation["classes"] or []
        if not clustering:
            truths = predictions = truths | predictions | set(classes)
        if max(len(truths), len(predictions)) <= _MOST_CLASSES:
            yield _matrix(cells, _ordered(truths, classes), _ordered(predictions, classes), whose)
        elif clustering:
            yield _largest(cells, whose, "largest cells")
        elif not (mistakes := cells.filter(pl.col("truth") != pl.col("prediction"))).is_empty():
            yield _largest(mistakes, whose, "commonest mistakes")


def _ordered(labels: set[str], classes: list[str]) -> list[str]:
    """The declared order, then numbers by size, then text."""
    others = sorted(labels - set(classes), key=lambda x: (len(x) if x.isdigit() else 1e9, x))
    return [label for label in classes if label in labels] + others


def _matrix(cells: pl.DataFrame, truths: list[str], predictions: list[str], whose: str) -> Table:
    counts = {(truth, prediction): count for truth, prediction, count in cells.iter_rows()}
    return Table(
        [Column(f"truth \\ {whose}", "text"), *map(Column, predictions)],
        [
            [truth, *(number(counts.get((truth, each), 0), "rows") for each in predictions)]
            for truth in truths
        ],
    )


def _largest(cells: pl.DataFrame, whose: str, what: str) -> Table:
    top = cells.sort("count", "truth", "prediction", descending=[True, False, False]).head(
        _MOST_CELLS
    )
    return Table(
        [Column("truth", "text"), Column(whose, "text"), Column("count")],
        [[truth, prediction, number(count, "rows")] for truth, prediction, count in top.rows()],
        keys=2,
        notes=[f"... the {what}; {counted(cells.height - top.height, 'more stored cell')}"]
        * (cells.height > top.height),
    )
