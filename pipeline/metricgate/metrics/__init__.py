"""A metric is a Polars expression over a summary. The registry holds one declaration for each."""

from metricgate.metrics.availability import default_metrics, resolve
from metricgate.metrics.calls import direction, takes_label
from metricgate.metrics.measure import Measured, measure
from metricgate.metrics.plan import Plan, plan
from metricgate.metrics.registry import Metric, metric, registry
from metricgate.metrics.views import Clusters, Confusion, Matrix, Ranked, Rows

__all__ = [
    "Clusters",
    "Confusion",
    "Matrix",
    "Measured",
    "Metric",
    "Plan",
    "Ranked",
    "Rows",
    "default_metrics",
    "direction",
    "measure",
    "metric",
    "plan",
    "registry",
    "resolve",
    "takes_label",
]
