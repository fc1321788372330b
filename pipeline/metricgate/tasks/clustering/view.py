"""The rows of a clustering evaluation, and their table of classes against clusters."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import polars as pl

from metricgate.metrics.registry import Metric
from metricgate.metrics.views import Clusters, Estimate, Rows
from metricgate.metrics.views.matrix import TwoClasses
from metricgate.metrics.views.rows import Curves, Formula, column
from metricgate.summaries.terms import Counts, Level
from metricgate.tasks.clustering.mistakes import worst_mistakes
from metricgate.tasks.shared.labels import label_column


class ClusteringRows(Rows):
    views = (Clusters,)

    @property
    def truth(self) -> pl.Expr:
        return column(label_column(self.evaluation.name, self.evaluation.truth))

    @property
    def prediction(self) -> pl.Expr:
        return column(label_column(self.evaluation.name, str(self.model.prediction)))

    def matrix_counts(self) -> Counts:
        noise = self.evaluation.settings["noise"]
        return self.terms.counts_of(self.truth, self.prediction, noise=noise)

    def curves(self) -> Iterator[Curves]:
        yield partial(worst_mistakes, self.matrix_counts(), self.evaluation.weight is not None)

    def estimate(
        self,
        declared: Metric,
        formula: Formula,
        choices: Mapping[str, str],
        given: TwoClasses | None,
    ) -> Estimate:
        if declared.view is not Clusters:
            return super().estimate(declared, formula, choices, given)
        table = Clusters(self.matrix_counts(), self.evaluation.weight is not None, self._units)
        return replace(formula(table), size=table.size)

    @property
    def _units(self) -> Level | None:
        if self.evaluation.unit == self.evaluation.truth:
            return "truths"
        return "predictions" if self.evaluation.unit == self.model.prediction else None
