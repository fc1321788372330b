"""What a metric's formula is written in: each view offers one summary as Polars expressions."""

from metricgate.metrics.views.clusters import Clusters
from metricgate.metrics.views.estimate import Estimate, proportion
from metricgate.metrics.views.matrix import Confusion, Matrix
from metricgate.metrics.views.ranked import Ranked
from metricgate.metrics.views.rows import Rows

__all__ = ["Clusters", "Confusion", "Estimate", "Matrix", "Ranked", "Rows", "proportion"]
