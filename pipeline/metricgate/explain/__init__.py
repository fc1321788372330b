"""Why a metric changed between two stored runs, or between a model and its baseline."""

from metricgate.explain.explanation import Explanation
from metricgate.explain.question import ask
from metricgate.explain.rereading import explain

__all__ = ["Explanation", "ask", "explain"]
