"""The trivial classifier."""

from collections.abc import Collection, Mapping

import polars as pl

from metricgate.metrics.trivial import Trivial


def commonest_class(sizes: Mapping[str, float], judged: Collection[str]) -> Trivial | None:
    if len(sizes) < 2:
        return None
    answer, total = max(sizes, key=sizes.__getitem__), sum(sizes.values())
    size, is_said = pl.col("size"), pl.col("label") == answer
    classes = pl.DataFrame({"label": list(sizes), "size": list(sizes.values())}).select(
        tp=size * is_said,
        fp=(total - size) * is_said,
        fn=size * ~is_said,
        tn=(total - size) * ~is_said,
        is_judged=pl.col("label").is_in(list(judged)),
    )
    meaning = (
        f'Trivial: always answering "{answer}", the commonest class, '
        "with each class's share of the rows as its score."
    )
    return Trivial(meaning, list(sizes.values()), classes)
