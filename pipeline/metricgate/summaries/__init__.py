"""Rows are read in batches and reduced to summaries that merge: sums, counts and orderings."""

from metricgate.summaries.buckets import BUCKETS, buckets_of
from metricgate.summaries.summariser import Orderings, Summariser, Summary
from metricgate.summaries.terms import Terms
from metricgate.summaries.totals import Totals, totals_of
from metricgate.system.space import Space

__all__ = [
    "BUCKETS",
    "Orderings",
    "Space",
    "Summariser",
    "Summary",
    "Terms",
    "Totals",
    "buckets_of",
    "totals_of",
]
