"""Segments: parts of the data where a model is weak, or got worse, found without being named."""

from metricgate.segments.weak import measure_weak_segments, with_weak_segments

__all__ = ["measure_weak_segments", "with_weak_segments"]
