"""A difference between two values, and whether it is better, worse or not proved."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from metricgate.outputs.text import ROUNDING, SMALLEST_CHANGE

UNTESTED = '"Looks" marks a change with no interval, which may be chance.'


def without_noise(metrics: pl.DataFrame) -> pl.DataFrame:
    """With 0 for the differences, and their ends, that only rounding made."""
    # A loss may be in any unit, however small.
    floor = pl.when(pl.col("better") == "lower").then(0).otherwise(SMALLEST_CHANGE)
    noise = pl.max_horizontal(ROUNDING * pl.col("value").abs(), floor)
    return metrics.with_columns(
        pl.when(pl.col(name).abs() <= noise).then(0.0).otherwise(name).alias(name)
        for name in ("difference", "difference_low", "difference_high")
    )


def effect(
    difference: float | None,
    better: str | None,
    low: float | None = None,
    high: float | None = None,
) -> str:
    """By its interval: better, worse or not proved. With none, it only looks better or worse.

    A metric without a direction is higher or lower.
    """
    if difference is None:
        return ""
    if not (difference or low or high):
        return "same"
    is_tested = low is not None and high is not None
    if low is not None and high is not None and (low <= 0 <= high or not difference):
        return "not proved"
    if better is None:
        return "higher" if difference > 0 else "lower"
    word = "better" if (difference > 0) == (better == "higher") else "worse"
    return word if is_tested else f"looks {word}"


def effect_of(row: Mapping[str, Any]) -> str:
    """Of a row of metrics, against the baseline."""
    return effect(row["difference"], row["better"], row["difference_low"], row["difference_high"])
