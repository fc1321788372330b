"""B-cubed: each row is scored by the share of its group that lies in its own cell of the table.

A row is in its own cell, which flatters a sample, and the more so the smaller its groups are. So
each mean comes with a second one, in which a row is scored only by the rows of other buckets, and
scores 0 if its group has none. That one does not run high, so intervals reach down by the gap.
Groups that are sampled whole do not flatter, and have no gap.
"""

import numpy as np
import polars as pl

from metricgate.metrics.views import Clusters
from metricgate.summaries.arrays import Floats, distinct_rows, group_sums
from metricgate.summaries.buckets import Replicates
from metricgate.summaries.counts import Split
from metricgate.summaries.terms import COUNT, IS_NOISE

_ROUNDING = 1e-12


def precision(table: Clusters) -> tuple[pl.Expr, pl.Expr]:
    value, by_others = table.counts.of_cells(_within_clusters)
    by_others = value if table.units == "predictions" else by_others
    noise = 0 if table.counts.noise is None else table.counts.tally("cells", COUNT * IS_NOISE)
    return (value + noise) / table.total, (by_others + noise) / table.total


def recall(table: Clusters) -> tuple[pl.Expr, pl.Expr]:
    table.refuse_weighted_noise()
    value, by_others = table.counts.of_cells(_within_classes)
    by_others = value if table.units == "truths" else by_others
    return value / table.total, by_others / table.total


def _within_clusters(
    cells: pl.DataFrame, split: Split | None, replicates: Replicates
) -> tuple[Floats, Floats]:
    return _summed_scores(cells, "prediction", split, replicates, noise_matches=0)


def _within_classes(
    cells: pl.DataFrame, split: Split | None, replicates: Replicates
) -> tuple[Floats, Floats]:
    return _summed_scores(cells, "truth", split, replicates, noise_matches=1)


@np.errstate(divide="ignore", invalid="ignore")
def _summed_scores(
    cells: pl.DataFrame, side: str, split: Split | None, replicates: Replicates, noise_matches: int
) -> tuple[Floats, Floats]:
    """By slice and replicate: the sum of the rows' scores, and that of their scores by others.

    A row matches the rows of its cell. A noise row matches only itself, or is left out with 0.
    """
    group, examples = distinct_rows([cells["slice"], cells[side]])
    count, is_noise = cells["count"].to_numpy(), cells["is_noise"].to_numpy()
    owner = cells["slice"].to_numpy().astype(np.int64).take(examples)
    matches = count * np.where(is_noise, noise_matches, count)
    sizes, of_group = (group_sums(group, each, len(examples)) for each in (count, matches))
    scores = of_group / sizes
    total = replicates.held(group_sums(owner, scores, replicates.slices))
    if split is None:
        return total, total

    # Leaving a bucket out changes only the groups that it holds a piece of.
    group, is_noise = group.take(split.entries), is_noise.take(split.entries)
    left = count.take(split.entries) - split.counts
    lost = matches.take(split.entries) - left * np.where(is_noise, noise_matches, left)
    piece, examples = distinct_rows([pl.Series(group), pl.Series(split.buckets)])
    whole = group.take(examples)
    rest = sizes.take(whole) - group_sums(piece, split.counts, len(examples))
    rest[rest < _ROUNDING * sizes.take(whole)] = 0
    kept = (of_group.take(whole) - group_sums(piece, lost, len(examples))) / rest
    change = scores.take(whole) - np.nan_to_num(kept).clip(0, rest)
    slots = owner.take(whole) * replicates.per_slice + split.buckets.take(examples) + 1
    total -= group_sums(slots, change, len(total))

    rest = rest.take(piece)
    by_others = split.counts * np.where(is_noise | (rest == 0), 0, left / rest)
    return total, replicates.held(group_sums(owner.take(group), by_others, replicates.slices))
