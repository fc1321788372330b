"""Telling those whom a config's `notify` names how a run ended."""

from metricgate.alerts.notifying import notifying

__all__ = ["notifying"]
