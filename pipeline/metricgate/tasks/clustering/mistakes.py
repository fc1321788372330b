"""The worst merges and splits, as rows of the table `curves`.

They are found before `confusion` is cut to its largest cells, which are mostly the right ones.
"""

from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from metricgate.summaries import Totals
from metricgate.summaries.terms import COUNT, IS_NOISE, PREDICTION, Counts

MOST_LISTED = 8
MOST_PARTS = 3


class Kind(NamedTuple):
    """A way for one group to fall into several parts."""

    name: str
    group: str
    part: str
    parts: str

    @property
    def curves(self) -> tuple[str, str, str]:
        """The worst groups, their largest parts, and the totals over all groups."""
        return f"{self.name}s", f"{self.name}_parts", f"{self.name}_total"


MERGES = Kind("merge", "cluster", "class", "classes")
SPLITS = Kind("split", "class", "cluster", "clusters")


def worst_mistakes(counts: Counts, is_weighted: bool, totals: Totals) -> Iterator[pl.DataFrame]:
    whole = totals.counts[counts.name][0].whole
    assert whole is not None
    is_noise = counts.noise is not None and PREDICTION.cast(pl.String) == counts.noise
    cells = whole.lazy().with_columns(is_noise=is_noise)
    # Each noise row is a cluster. A weight does not tell how many rows there are.
    cells = cells.with_columns(
        pieces=pl.when(IS_NOISE & (not is_weighted)).then(COUNT).otherwise(1)
    )
    yield from _worst(MERGES, cells.filter(~IS_NOISE), "prediction", "truth")
    yield from _worst(SPLITS, cells, "truth", "prediction")


def _worst(kind: Kind, cells: pl.LazyFrame, group: str, part: str) -> Iterator[pl.DataFrame]:
    mixed = (
        cells.with_columns(piece=COUNT / pl.col("pieces"))
        .group_by(group)
        .agg(weight=COUNT.sum(), x=pl.sum("pieces"), largest=pl.max("piece"))
        .filter(pl.col("x") > 1)
        .with_columns(y=pl.col("weight") - pl.col("largest"), label=pl.col(group).cast(pl.String))
        .collect()
    )
    worst = _first(mixed, MOST_LISTED, "y", "x").with_row_index("point")
    parts = (
        cells.join(worst.lazy().select(group, x="point"), on=group)
        .select("x", label=pl.when(~IS_NOISE).then(pl.col(part).cast(pl.String)), weight=COUNT)
        .collect()
    )
    largest = [_first(parts.filter(x=rank), MOST_PARTS, "weight") for rank in worst["point"]]
    frames = (
        worst.select("point", "label", "x", "y", "weight"),
        pl.concat([parts.clear(), *largest]).with_row_index("point"),
        mixed.select(x=pl.len(), y=pl.sum("y")).with_row_index("point"),
    )
    for name, frame in zip(kind.curves, frames, strict=True):
        yield frame.with_columns(pl.col("x").cast(pl.Float64), curve=pl.lit(name))


def _first(frame: pl.DataFrame, count: int, *sizes: str) -> pl.DataFrame:
    """The largest, and of equals the first by name, whatever the order of the rows."""
    descending = [*(True for _ in sizes), False]
    ordered = frame.lazy().sort(*sizes, "label", descending=descending, nulls_last=True)
    return ordered.head(count).collect()
