"""The confusion matrix or, where that is too large to read, its largest cells."""

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from metricgate.outputs.blocks import Column, Table
from metricgate.outputs.text import number
from metricgate.tables import OVERALL

_MOST_CLASSES = 12
_MOST_CELLS = 8


def confusion_tables(confusion: pl.DataFrame, evaluation: Mapping[str, Any]) -> Iterator[Table]:
    """One table for each model. `confusion` holds this evaluation's rows."""
    clustering, classes = evaluation["task"] == "clustering", evaluation["classes"] or []
    side = "cluster" if clustering else "prediction"
    for model in evaluation["models"]:
        cells = confusion.filter(model=model, slice=OVERALL).select("truth", "prediction", "count")
        if cells.is_empty():
            continue
        whose = f": {model}" if len(evaluation["models"]) > 1 else ""
        truths, predictions = set(cells["truth"]), set(cells["prediction"])
        if not clustering:
            truths = predictions = truths | predictions | set(classes)
        if max(len(truths), len(predictions)) <= _MOST_CLASSES:
            caption = "Classes in each cluster" if clustering else "Confusion matrix"
            table = _matrix(cells, _ordered(truths, classes), _ordered(predictions, classes), side)
        elif clustering:
            caption, table = "Largest overlaps of a class and a cluster", _largest(cells, side)
        else:
            mistakes = cells.filter(pl.col("truth") != pl.col("prediction"))
            caption, table = "Commonest mistakes", _largest(mistakes, side)
        if table.rows:
            yield table._replace(caption=caption + whose)


def _ordered(labels: set[str], classes: list[str]) -> list[str]:
    """The declared order, then numbers by size, then text."""
    others = sorted(labels - set(classes), key=lambda x: (len(x) if x.isdigit() else 1e9, x))
    return [label for label in classes if label in labels] + others


def _matrix(cells: pl.DataFrame, truths: list[str], predictions: list[str], side: str) -> Table:
    counts = {(truth, prediction): count for truth, prediction, count in cells.iter_rows()}
    return Table(
        [Column(f"truth \\ {side}", "text"), *map(Column, predictions)],
        [
            [truth, *(number(counts.get((truth, each), 0), "rows") for each in predictions)]
            for truth in truths
        ],
    )


def _largest(cells: pl.DataFrame, side: str) -> Table:
    ordered = cells.sort("count", "truth", "prediction", descending=[True, False, False])
    rows = [[*pair, number(count, "rows")] for *pair, count in ordered.head(_MOST_CELLS).rows()]
    return Table([Column("truth", "text"), Column(side, "text"), Column("count")], rows, keys=2)
