"""The report's sections on many classes: the matrix, each class, and the curves."""

from collections.abc import Iterator

import polars as pl

from metricgate.outputs.blocks import Column, Table
from metricgate.outputs.details import Evaluated
from metricgate.outputs.part_tables import CHECK
from metricgate.outputs.report.parts import MOST_ROWS, Listing, Section
from metricgate.outputs.text import number
from metricgate.tasks.shared.matrix_charts import confusion_figures
from metricgate.tasks.shared.matrix_tables import cells_by_model, class_checks, is_whole
from metricgate.tasks.shared.score_charts import calibration_charts, class_curve_charts

_COUNT = pl.col("count")


def sections(evaluated: Evaluated) -> Iterator[Section]:
    listings = [
        _by_class(cells, class_checks(evaluated, model), evaluated.titled("By class", model))
        for model, cells in cells_by_model(evaluated)
        if model in evaluated.models and is_whole(cells)
    ]
    yield Section("Classes", list(confusion_figures(evaluated)), listings)
    axes = "probability of the likeliest class", "share that is that class"
    yield Section("Scores", [*class_curve_charts(evaluated), *calibration_charts(evaluated, *axes)])


def _by_class(cells: pl.DataFrame, checks: pl.DataFrame, caption: str) -> Listing:
    right = pl.col("truth") == pl.col("prediction")
    mistaken = pl.col("prediction").filter(~right, _COUNT > 0).first()
    predicted = cells.group_by(truth="prediction").agg(predicted=_COUNT.sum())
    hits, size, guesses = (pl.col(name).fill_null(0) for name in ("hits", "size", "predicted"))
    classes = (
        cells.sort("count", "prediction", descending=[True, False])
        .group_by("truth")
        .agg(size=_COUNT.sum(), hits=_COUNT.filter(right).sum(), mistaken=mistaken)
        .join(predicted, on="truth", how="full", coalesce=True)
        .join(checks, left_on="truth", right_on="label", how="left")
        .select(
            "at",
            "truth",
            pl.col("status").fill_null(""),
            size,
            recall=hits / size,
            precision=hits / guesses,
            f1=2 * hits / (size + guesses),
            mistaken=pl.col("mistaken").fill_null(""),
        )
        .fill_nan(None)
        .sort("at", "recall", "truth", nulls_last=True)
    )
    columns = [Column("class", "text"), CHECK, *map(Column, ("count", "recall", "precision", "f1"))]
    columns.append(Column("most often taken for", "text"))
    order = "findings first, then lowest recall" if classes["at"].count() else "lowest recall first"
    table = Table(columns, list(_class_rows(classes)), caption=caption, order=order)
    return Listing(table.without_empty_columns(), sortable=True, total=classes.height)


def _class_rows(classes: pl.DataFrame) -> Iterator[list[str]]:
    for _, label, status, count, *values, mistaken in classes.head(MOST_ROWS).iter_rows():
        yield [label, status, number(count, "rows"), *map(number, values), mistaken]
