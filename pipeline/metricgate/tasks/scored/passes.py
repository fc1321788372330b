"""The chance that some, or all, of k samples of an item pass, and its curve over k."""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np
import polars as pl

from metricgate.metrics.views.rows import Curves, curve
from metricgate.summaries import Totals
from metricgate.summaries.arrays import Floats
from metricgate.summaries.terms import Counts

MOST_K = 10_000
_MOST_DRAWN = 1_024


def all_drawn_from(some: pl.Expr, samples: pl.Expr, k: int) -> pl.Expr:
    """C(some, k) / C(samples, k): the chance that k of the samples are all among some of them."""
    pair = pl.struct(some=some.cast(pl.Float64), samples=samples.cast(pl.Float64))
    return pair.map_batches(_of_pairs(k), pl.Float64, is_elementwise=True)


@cache  # so that equal requests are equal expressions
def _of_pairs(k: int) -> partial[pl.Series]:
    return partial(_at, k)


def _at(k: int, pairs: pl.Series) -> pl.Series:
    some, samples = (each.to_numpy() for each in pairs.struct.unnest())
    chance, enough = np.full(len(some), np.nan), samples >= k
    for found in _chances(some[enough], samples[enough], k):
        last = found
    chance[enough] = last
    return pl.Series(chance)


def _chances(some: Floats, samples: Floats, most: int) -> Iterator[Floats]:
    """For each k from 1 up. A product of shares cannot overflow, as factorials would."""
    chance = np.ones(len(some))
    for drawn in range(most):
        chance = chance * (np.maximum(some - drawn, 0) / (samples - drawn))
        yield chance


def pass_curves(counts: Counts) -> Curves:
    """`counts` has the items by their samples and their passes."""

    def drawn(totals: Totals) -> Iterator[pl.DataFrame]:
        table = totals.counts[counts.name][0].whole
        assert table is not None
        samples, passes, weight = (
            table[name].cast(pl.Float64).to_numpy() for name in ("truth", "prediction", "count")
        )
        most = min(int(samples.min()), _MOST_DRAWN)
        if most < 2 or np.isnan(passes).any():
            return
        k = np.arange(1.0, most + 1)
        none, every = (
            np.array([each @ weight for each in _chances(some, samples, most)]) / weight.sum()
            for some in (samples - passes, passes)
        )
        yield curve("pass_at", x=k, y=1 - none)
        yield curve("pass_all", x=k, y=every)

    return drawn
