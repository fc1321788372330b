"""What outputs show of a clustering evaluation."""

from collections.abc import Iterator

import polars as pl

from metricgate.metrics.trivial import Trivial
from metricgate.outputs.blocks import Table
from metricgate.outputs.details import Details, Evaluated, drawn_by
from metricgate.tasks.shared.matrix_tables import (
    MOST_CLASSES,
    cells_by_model,
    class_sizes,
    largest,
    matrix,
    ordered,
)


def overlap_table(evaluated: Evaluated, model: str, cells: pl.DataFrame) -> Table:
    truths, clusters = (ordered(set(cells[side]), []) for side in ("truth", "prediction"))
    if max(len(truths), len(clusters)) <= MOST_CLASSES:
        caption, table = "Classes in each cluster", matrix(cells, truths, clusters, "cluster")
    else:
        caption, table = "Largest overlaps of a class and a cluster", largest(cells, "cluster")
    return table._replace(caption=evaluated.titled(caption, model))


def _tables(evaluated: Evaluated) -> Iterator[Table]:
    return (overlap_table(evaluated, *each) for each in cells_by_model(evaluated))


def _trivial(evaluated: Evaluated) -> Trivial | None:
    sizes = list(class_sizes(evaluated).values())
    return Trivial("Trivial: all rows in one cluster.", sizes) if len(sizes) > 1 else None


DETAILS = Details(tables=_tables, sections=drawn_by(f"{__package__}.report"), trivial=_trivial)
