"""The report's sections on sets of labels: each class, and its curves."""

from collections.abc import Iterator

import polars as pl

from metricgate.outputs.details import Evaluated
from metricgate.outputs.report.parts import MOST_ROWS, Listing, Section
from metricgate.tasks.multilabel.details import class_table, counts_by_model
from metricgate.tasks.shared.score_charts import OperatingPoint, class_curve_charts


def sections(evaluated: Evaluated) -> Iterator[Section]:
    counts = dict(counts_by_model(evaluated))

    def point_of(_: Evaluated, model: str, label: str) -> OperatingPoint | None:
        if model not in counts:
            return None
        four = map(pl.col, ("tp", "fp", "fn", "tn"))
        return OperatingPoint.of(counts[model].filter(label=label), *four)

    listings = [
        Listing(
            class_table(classes, evaluated.titled("By class", model), MOST_ROWS),
            sortable=True,
            total=classes.height,
        )
        for model, classes in counts.items()
        if model in evaluated.models and classes.height
    ]
    yield Section("Classes", listings=listings)
    yield Section("Scores", list(class_curve_charts(evaluated, point_of)))
