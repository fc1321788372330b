"""The metrics that only two classes have. The others are in `shared`."""

from metricgate.metrics import operating_points
from metricgate.metrics.calls import goal_of
from metricgate.metrics.parameters import MetricName
from metricgate.metrics.registry import metric
from metricgate.metrics.views import Estimate, Rows


@metric(
    "binary",
    family="scores",
    undefined="the metric is undefined at every threshold",
    no_interval="the best threshold jumps between scores, so resampling understates its error",
    misleads="It is tuned on these rows, so the metric at that threshold flatters the model.",
)
def best_threshold(rows: Rows, metric: MetricName) -> Estimate:
    """The score at which a label metric or a custom cost is best; of equals, the strictest.

    argmax over thresholds of the metric, or argmin where lower is better
    """
    return operating_points.best_threshold(rows, goal_of(metric, rows))
