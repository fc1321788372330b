"""Judge a model's predictions: a YAML file in, a verdict and versioned tables out."""

from importlib import import_module
from typing import TYPE_CHECKING

from metricgate.core.errors import ConfigError, DataError, MetricgateError, StoreError

if TYPE_CHECKING:
    from metricgate.api import run
    from metricgate.metrics import metric
    from metricgate.result import ChecksFailed, Run

__version__ = "0.2.0"
__all__ = [
    "ChecksFailed",
    "ConfigError",
    "DataError",
    "MetricgateError",
    "Run",
    "StoreError",
    "metric",
    "run",
]

# These need Polars, so they are imported at first use.
_HOMES = {"run": "api", "metric": "metrics", "Run": "result", "ChecksFailed": "result"}

if not TYPE_CHECKING:  # a type checker would take it as leave for any misspelt name

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
