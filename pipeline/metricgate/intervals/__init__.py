"""How far a value, or a formula over several, may be from what endless data would give."""

from metricgate.intervals.formulas import spread
from metricgate.intervals.values import add_intervals

__all__ = ["add_intervals", "spread"]
