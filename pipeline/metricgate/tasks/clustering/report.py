"""The report's section on clusters against classes."""

from collections.abc import Iterator

import polars as pl

from metricgate.outputs.details import Evaluated
from metricgate.outputs.report.parts import Listing, Section
from metricgate.tasks.clustering.details import overlap_tables
from metricgate.tasks.shared.matrix_charts import (
    MOST_LABELS,
    Shown,
    matrix_figures,
)

_COUNT = pl.col("count")


def sections(evaluated: Evaluated) -> Iterator[Section]:
    title = "Clusters against classes"
    parts = list(matrix_figures(evaluated, title, "cluster", overlap_tables, _diagonal_order))
    # The lists are too wide to stand beside a chart.
    listings = [each for each in parts if isinstance(each, Listing)]
    yield Section("Clusters", [each for each in parts if not isinstance(each, Listing)], listings)


def _diagonal_order(evaluated: Evaluated, cells: pl.DataFrame) -> Shown:
    """Classes by size, and each cluster under the class that it holds most of."""

    def largest(frame: pl.DataFrame, column: str) -> pl.DataFrame:
        ordered = frame.sort("count", "truth", descending=[True, False])
        sizes = ordered.group_by(column).agg(_COUNT.sum(), main=pl.col("truth").first())
        return sizes.sort("count", column, descending=[True, False]).head(MOST_LABELS)

    truths = largest(cells, "truth")["truth"].to_list()
    clusters = largest(cells.filter(pl.col("truth").is_in(truths)), "prediction")
    position = pl.col("main").replace_strict(truths, range(len(truths)))
    others = clusters.sort(position, maintain_order=True)["prediction"].to_list()
    is_cut = (len(truths), len(others)) != cells.select(pl.n_unique("truth", "prediction")).row(0)
    return truths, others, f"The {MOST_LABELS} largest classes and clusters at most. " * is_cut
