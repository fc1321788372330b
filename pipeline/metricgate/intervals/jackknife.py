"""What a value's replicates say: its variance, its bias, and how sure that variance is."""

import numpy as np
import polars as pl

from metricgate.intervals.quantiles import Floats
from metricgate.intervals.shapes import numbers

LEAST_FREEDOM = 5
_MOST_CORRELATION = 0.9


def deviations(frame: pl.DataFrame) -> Floats:
    """How far leaving out each bucket moves each value: a row per value, a column per bucket."""
    moved: Floats = frame["replicates"].to_numpy() - numbers(frame, "value")[:, None]
    return moved


def jackknife(frame: pl.DataFrame, noise: Floats) -> tuple[Floats, Floats, Floats]:
    """Each value's variance, its bias, and the variance's degrees of freedom.

    Those are Satterthwaite's: where a few buckets make up most of the variance, they are fewer.
    """
    # An empty bucket moves nothing, so sums over all buckets are sums over those that hold rows.
    moved, buckets = deviations(frame), numbers(frame, "buckets")
    moved[abs(moved) <= noise[:, None]] = 0
    total, shrink = moved.sum(axis=1), (buckets - 1) / buckets
    growth = _serial_growth(moved, buckets) if (numbers(frame, "windows") == 1).any() else 1.0
    parts = np.square(moved, out=moved)
    squares = parts.sum(axis=1)
    parts /= squares[:, None]
    unevenness = np.maximum(np.einsum("ij,ij->i", parts, parts) - 1 / buckets, 0)
    freedom = np.fmax(np.fmin(2 / unevenness, buckets / growth - 1), LEAST_FREEDOM)
    variance = np.maximum(squares - total**2 / buckets, 0) * shrink * growth
    return variance, total * shrink, freedom


def _serial_growth(moved: Floats, buckets: Floats) -> Floats:
    """By what factor the variance is larger because each window of time resembles the next."""
    alike = np.einsum("ij,ij->i", moved, np.roll(moved, 1, axis=1))
    # Values about their own mean seem less alike than they are, by about one part in their number.
    correlation = np.nan_to_num(alike / np.einsum("ij,ij->i", moved, moved) + 1 / buckets)
    kept: Floats = np.clip(correlation, 0, _MOST_CORRELATION)
    return (1 + kept) / (1 - kept)
