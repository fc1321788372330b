"""The columns that a first config slices by."""

from collections.abc import Sequence
from itertools import islice

import polars as pl

from metricgate.starter import names
from metricgate.starter.columns import Candidate

_MOST_SLICINGS = 3
_MOST_GROUPS, _MOST_NUMBERED_GROUPS = 30, 5
_MOST_COMPARED = 12


def groups_among(spare: Sequence[Candidate], judged: Sequence[Candidate]) -> list[Candidate]:
    groups = sorted(filter(_makes_groups, spare), key=lambda column: column.is_number)
    judged = [column for column in judged if column.is_single][:_MOST_COMPARED]
    return list(islice((c for c in groups if not _is_made_from(c, judged)), _MOST_SLICINGS))


def _makes_groups(column: Candidate) -> bool:
    title = column.title
    if not column.is_discrete or title.is_output or title.is_truth:
        return False
    most = _MOST_NUMBERED_GROUPS if column.is_number else _MOST_GROUPS
    is_about_a_model = title.has("scores?|confidence|correct|errors?", names.WEIGHT)
    return not is_about_a_model and 2 <= column.distinct <= min(most, len(column.values) / 5)


def _is_made_from(column: Candidate, judged: Sequence[Candidate]) -> bool:
    """As are the truth in other words, bands of a score, and a mark on the rows that are wrong."""
    rows = pl.DataFrame({"group": column.values} | {str(n): c.values for n, c in enumerate(judged)})
    rows = rows.drop_nulls()
    labels = [str(n) for n, each in enumerate(judged) if 5 * each.distinct <= rows.height]
    amounts = [str(n) for n, each in enumerate(judged) if each.is_number and each.distinct > 2]

    def settles(known: list[str], other: str) -> bool:
        return rows.n_unique([*known, other]) == rows.n_unique(known) <= rows.height / 2

    def is_banded(amount: str, within: list[str]) -> bool:
        ends = {"low": pl.col(amount).min(), "high": pl.col(amount).max()}
        bands = rows.group_by("group", *within).agg(**ends).sort("low", "high")
        overlaps = pl.col("low") < pl.col("high").shift().over(within or pl.lit(0))
        return not bands.select(overlaps.any()).item()

    if any(rows.n_unique(label) > 1 and settles(["group"], label) for label in labels):
        return True
    if labels and settles(labels, "group"):
        return True
    return any(is_banded(n, []) or is_banded(n, [c for c in labels if c != n]) for n in amounts)


def window_among(spare: Sequence[Candidate]) -> list[dict[str, str]]:
    """Periods of the first column of times that spans several days."""
    for column in spare:
        if column.values.dtype in (pl.Date, pl.Datetime) and column.is_single:
            dates = column.values.cast(pl.Date).to_physical().drop_nulls().sort()
            if days := dates[-1] - dates[0]:
                every = "1d" if days <= 21 else "1w" if days <= 180 else "1mo"
                return [{"column": column.name, "every": every if days <= 1000 else "1y"}]
    return []
