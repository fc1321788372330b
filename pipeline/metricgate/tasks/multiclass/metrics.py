"""The metrics that only many classes have. The others are in `shared`."""

from typing import Annotated

import polars as pl

from metricgate.metrics.parameters import whole_number
from metricgate.metrics.registry import metric
from metricgate.metrics.views import Estimate, proportion
from metricgate.tasks.multiclass.view import MulticlassRows


@metric(
    family="scores",
    better="higher",
    range=(0, 1),
    misleads="It is 1 for any model once k reaches the number of classes.",
)
def top_k_accuracy(rows: MulticlassRows, k: Annotated[int, whole_number(1)]) -> Estimate:
    """The share of rows whose class is among the k highest scores. Ties favour later classes.

    mean(rank of the true class <= k)
    """
    own, true_class = rows.true_class_score, rows.truth.to_physical()
    ahead = pl.sum_horizontal(
        (score > own) | ((score == own) & (true_class < at))
        for at, score in enumerate(rows.class_scores)
    )
    return proportion(rows.sum(ahead < k), rows.weight)
