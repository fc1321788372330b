"""Weak segments: the parts of the data where a model does worse, found without being named."""

from metricgate.segments.results import measure_weak_segments, with_weak_segments

__all__ = ["measure_weak_segments", "with_weak_segments"]
