"""Buckets: the one extra key that lets a summary be computed without a 64th of its rows."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from metricgate.core.job import Evaluation
from metricgate.core.labels import as_text
from metricgate.sources import ROW
from metricgate.summaries.arrays import Floats, Ints
from metricgate.summaries.slices import window_numbers

BUCKETS = 64
GROUP_SEED = "__seed"  # a unit that is hashed already

GOLDEN_RATIO = 0x9E3779B97F4A7C15
_BYTES_AT_ONCE = 256


def buckets_of(batch: pl.DataFrame, evaluation: Evaluation) -> Ints:
    """Each row's bucket, from its position or its unit. Polars' own hash varies by version.

    Windows of time take the buckets in turn, so neighbours in time are neighbouring buckets.
    """
    unit, window = evaluation.unit, evaluation.unit_window
    if window:
        return window_numbers(window, batch[window.column]) % BUCKETS
    is_seeded = unit is None or unit == GROUP_SEED
    seeds = batch[unit or ROW].to_numpy() if is_seeded else text_seeds(batch[str(unit)])
    return (_splitmix((seeds + 1) * GOLDEN_RATIO) >> 58).view(np.int64)


def _splitmix(state: NDArray[np.uint64]) -> NDArray[np.uint64]:
    state ^= state >> 30
    state *= 0xBF58476D1CE4E5B9
    state ^= state >> 27
    state *= 0x94D049BB133111EB
    state ^= state >> 31
    return state


def text_seeds(units: pl.Series) -> NDArray[np.uint64]:
    """Units are hashed as text, so that 7 lands in one bucket from a CSV and a Parquet file."""
    castable = units.to_physical() if units.dtype == pl.Duration else units
    rest = as_text(castable).cast(pl.Binary)
    sizes = rest.bin.size().to_numpy()
    seeds, rows = _seeds_of_start(rest, int(sizes.max())), np.flatnonzero(sizes > _BYTES_AT_ONCE)
    rest = rest.gather(rows)
    while len(rows):  # long units, such as prompts, may differ anywhere
        rest = rest.bin.slice(_BYTES_AT_ONCE)
        sizes = rest.bin.size().to_numpy()
        seeds[rows] = _splitmix(seeds[rows]) + _seeds_of_start(rest, int(sizes.max()))
        rest, rows = rest.filter(sizes > _BYTES_AT_ONCE), rows[sizes > _BYTES_AT_ONCE]
    return seeds


def _seeds_of_start(text: pl.Series, longest: int) -> NDArray[np.uint64]:
    words = min(longest, _BYTES_AT_ONCE) // 8 + 1
    padded = pl.select(pl.lit(text) + bytes(8 * words)).to_series().bin.slice(0, 8 * words)
    table = padded.bin.reinterpret(dtype=pl.Array(pl.UInt64, words)).to_numpy()
    seeds = np.zeros(len(text), np.uint64)
    for index in range(words):
        # Padding mixes to zero, so the seed does not depend on the batch's longest unit.
        seeds += _splitmix(table[:, index] * (GOLDEN_RATIO * (2 * index + 1) % 2**64))
    return seeds


def unit_grain(by_bucket: Floats) -> Floats:
    """What a typical unit weighs, judged by how unevenly units have filled the buckets."""
    total = by_bucket.sum(axis=1)
    # Units that share a bucket add to its square. That is rare while most buckets are empty.
    by_sharing = np.count_nonzero(by_bucket, axis=1) / BUCKETS**2
    with np.errstate(invalid="ignore"):
        shares = by_bucket / total[:, None]
    grain: Floats = total * (np.einsum("sb,sb->s", shares, shares) - by_sharing)
    return grain


@dataclass(frozen=True)
class Replicates:
    """Lays a slicing's numbers out as rows: per slice, all of it, then without each bucket."""

    rows: Floats  # by slice and bucket; one bucket when no interval is wanted
    weight: Floats  # by slice, as are the two grains
    row_grain: Floats  # what a typical row weighs: the sum of squared weights over that of weights
    unit_grain: Floats  # the same for a typical unit

    @property
    def slices(self) -> int:
        return len(self.rows)

    @property
    def buckets(self) -> int:
        return int(self.rows.shape[1])

    @property
    def per_slice(self) -> int:
        return 1 if self.buckets == 1 else self.buckets + 1

    def between(self, start: int, stop: int) -> "Replicates":
        return Replicates(*(each[start:stop] for each in vars(self).values()))

    def without_each(self, by_bucket: Floats) -> Floats:
        """Sums by bucket become their total, followed by the total less each bucket."""
        total: Floats = by_bucket.sum(axis=1, keepdims=True)
        return total if self.buckets == 1 else np.hstack([total, total - by_bucket])

    def of_sum(self, by_bucket: Floats, slices: Ints | slice = slice(None)) -> Floats:
        """The same, scaled back to the slice's row count, so that totals get intervals too."""
        if self.buckets == 1:
            return by_bucket.ravel()
        rows, sums = self.without_each(self.rows), self.without_each(by_bucket)
        with np.errstate(divide="ignore", invalid="ignore"):
            sums *= np.divide(rows[:, :1].copy(), rows, out=rows)[slices]
        return sums.ravel()

    def held(self, by_slice: Floats) -> Floats:
        """A number that stays as it is in every replicate."""
        return by_slice.repeat(self.per_slice)
