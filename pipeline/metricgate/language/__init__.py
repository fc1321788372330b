"""The small expression language of `metrics`, `custom_metrics` and `expect`."""

from metricgate.language.compiler import to_polars
from metricgate.language.parser import parse
from metricgate.language.trees import (
    is_condition,
    map_references,
    references,
    render,
    rewrite,
    walk,
)

__all__ = [
    "is_condition",
    "map_references",
    "parse",
    "references",
    "render",
    "rewrite",
    "to_polars",
    "walk",
]
