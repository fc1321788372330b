"""A stored run as one HTML page that needs no other file."""

from metricgate.outputs.report.page import write_report

__all__ = ["write_report"]
