"""A first config: guessed from a data file, or an example with synthetic data."""

from metricgate.starter.guesses import Ask, Given
from metricgate.starter.saving import write_config, write_example

__all__ = ["Ask", "Given", "write_config", "write_example"]
