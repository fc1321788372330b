"""The confusion matrix or, where that is too large to read, its largest cells."""

from collections.abc import Iterator

import polars as pl

from metricgate.core.tables import MOST_CONFUSION_CELLS
from metricgate.outputs.blocks import Column, Table
from metricgate.outputs.details import Evaluated
from metricgate.outputs.text import number

MOST_CLASSES = 12
_MOST_CELLS = 8
_CORNER = "truth \\ "


def is_whole(cells: pl.DataFrame) -> bool:
    """Whether one model's matrix was stored with all its cells, so that its sums are right."""
    return cells.height < MOST_CONFUSION_CELLS


def cells_by_model(evaluated: Evaluated) -> Iterator[tuple[str, pl.DataFrame]]:
    for model in evaluated.entry["models"]:
        if (cells := evaluated.confusion.filter(model=model)).height:
            yield model, cells.select("truth", "prediction", "count")


def class_sizes(evaluated: Evaluated) -> dict[str, float]:
    """The weight of each true class that has any, in the order of the classes."""
    for _, cells in cells_by_model(evaluated):
        if is_whole(cells):
            totals = cells.group_by("truth", maintain_order=True).agg(pl.col("count").sum())
            return dict(totals.filter(pl.col("count") > 0).iter_rows())
    return {}


def confusion_tables(evaluated: Evaluated) -> Iterator[Table]:
    for model, cells in cells_by_model(evaluated):
        if (table := confusion_table(evaluated, model, cells)).rows:
            yield table


def confusion_table(evaluated: Evaluated, model: str, cells: pl.DataFrame) -> Table:
    classes = evaluated.entry["classes"] or []
    labels = ordered({*cells["truth"], *cells["prediction"], *classes}, classes)
    if len(labels) <= MOST_CLASSES:
        caption, table = "Confusion matrix", matrix(cells, labels, labels, "prediction")
    else:
        mistakes = cells.filter(pl.col("truth") != pl.col("prediction"))
        caption, table = "Commonest mistakes", largest(mistakes, "prediction")
    return table._replace(caption=evaluated.titled(caption, model))


def ordered(labels: set[str], classes: list[str]) -> list[str]:
    """The declared order, then numbers by size, then text."""
    others = sorted(labels - set(classes), key=lambda x: (len(x) if x.isdigit() else 1e9, x))
    return [label for label in classes if label in labels] + others


def matrix(cells: pl.DataFrame, truths: list[str], predictions: list[str], side: str) -> Table:
    counts = {(truth, prediction): count for truth, prediction, count in cells.iter_rows()}
    return Table(
        [Column(_CORNER + side, "text"), *map(Column, predictions)],
        [
            [truth, *(number(counts.get((truth, each), 0), "rows") for each in predictions)]
            for truth in truths
        ],
    )


def is_matrix(table: Table) -> bool:
    return table.columns[0].header.startswith(_CORNER)


def largest(cells: pl.DataFrame, side: str) -> Table:
    by_size = cells.sort("count", "truth", "prediction", descending=[True, False, False])
    rows = [[*pair, number(count, "rows")] for *pair, count in by_size.head(_MOST_CELLS).rows()]
    return Table([Column("truth", "text"), Column(side, "text"), Column("count")], rows, keys=2)
