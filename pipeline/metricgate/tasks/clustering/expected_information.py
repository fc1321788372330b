"""The mutual information that two random partitions with given group sizes have on average."""

import numpy as np
import polars as pl

from metricgate.summaries.arrays import Floats, group_sums

MAX_SIZE_PAIRS = 10_000_000
TOO_LARGE = (
    f"ami is limited to {MAX_SIZE_PAIRS:,} pairs of a distinct class size and a distinct cluster "
    "size, over the slices of one slicing; adjusted_rand has no limit"
)

_TERMS_AT_ONCE = 500_000


def expected_mutual_information(truths: pl.DataFrame, predictions: pl.DataFrame) -> Floats:
    """For each slice. Groups of equal size contribute equally, so each size is worked out once."""
    classes, clusters = _distinct_sizes(truths), _distinct_sizes(predictions)
    totals = group_sums(truths["slice"].to_numpy(), truths["count"].to_numpy(), 0)
    kinds = [np.bincount(sizes["slice"].to_numpy()) for sizes in (classes, clusters)]
    if kinds[0] @ kinds[1] > MAX_SIZE_PAIRS:
        return np.full(len(totals), np.nan)
    pairs = classes.join(clusters, on="slice", maintain_order="left_right")
    slices, a, b = (pairs[name].to_numpy() for name in ("slice", "size", "size_right"))
    n = totals[slices]
    # The overlap of two groups is hypergeometric: further from its mean than this, it has no mass.
    mean = a * b / n
    reach = np.ceil(9 * np.sqrt(mean * (1 - a / n) * (1 - b / n)) + 12)
    least = np.maximum(np.maximum(a + b - n, 0), np.floor(mean - reach))
    most = np.minimum(np.minimum(a, b), np.ceil(mean + reach))
    widths = np.ceil(1.3 ** np.ceil(np.log(most - least + 2) / np.log(1.3))).astype(int)
    information = np.zeros(len(n))
    for width in np.unique(widths):
        alike = np.flatnonzero(widths == width)
        for chunk in np.array_split(alike, len(alike) * width // _TERMS_AT_ONCE + 1):
            columns = (each[chunk, None] for each in (a, b, n, least, most))
            information[chunk] = _mean_information(width, *columns)
    times = (pairs["times"] * pairs["times_right"]).to_numpy()
    return group_sums(slices, information * times, len(totals))


def _distinct_sizes(groups: pl.DataFrame) -> pl.DataFrame:
    size = pl.when("is_noise").then(1.0).otherwise("count")
    sized = groups.select("slice", size=size, times=pl.col("count") / size)
    return sized.group_by("slice", "size").agg(pl.col("times").sum()).sort("slice", "size")


@np.errstate(divide="ignore", invalid="ignore")
def _mean_information(
    width: int, a: Floats, b: Floats, n: Floats, least: Floats, most: Floats
) -> Floats:
    k = least + np.arange(width)
    # Each probability follows from the one before, which avoids the rounding of huge factorials.
    steps = np.log((a - k + 1) * (b - k + 1) / (k * (n - a - b + k)))
    steps[:, 0] = 0
    steps[k > most] = -np.inf
    logs = steps.cumsum(axis=1)
    chances = np.exp(logs - logs.max(axis=1, keepdims=True))
    information = k / n * np.log(np.maximum(k, 1) * n / (a * b))
    mean: Floats = (chances * information).sum(axis=1) / chances.sum(axis=1)
    return mean
