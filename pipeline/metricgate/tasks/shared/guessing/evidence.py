"""How columns relate to each other, by their values."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import polars as pl

from metricgate.starter.columns import Candidate, Numbers, are_shares
from metricgate.tasks.shared.markers import is_marker

# Some libraries find their labels and their probabilities in two ways, which differ on a few rows.
NEARLY = 0.95
ROWS_TO_RULE_OUT_CHANCE = 20
_MOST_SPELLINGS = 10_000


@lru_cache(maxsize=4096)
def real_labels(column: Candidate) -> frozenset[str]:
    """Without those that may only mark a row as having none, unless one would be left."""
    texts = pl.Series(list(column.spellings.values()), dtype=pl.String)
    marked = zip(column.spellings, is_marker(texts), strict=True)
    real = frozenset(key for key, is_marked in marked if not is_marked or _is_counted(key, column))
    return real if len(real) > 1 else column.labels


def _is_counted(label: str, column: Candidate) -> bool:
    """99 is no mark beside 98, nor is -1 beside -2."""
    return label.lstrip("-").isdecimal() and str(int(label) - 1) in column.labels


def has_two_labels(column: Candidate) -> bool:
    """Or one."""
    return column.is_discrete and column.distinct <= 12 and len(real_labels(column)) <= 2


def shares_labels(column: Candidate, other: Candidate) -> bool:
    most = max(3 * other.distinct, 8)
    if not (column.is_discrete and other.is_discrete and column.distinct <= most):
        return False
    if other.distinct > _MOST_SPELLINGS:
        return bool(column.keys.is_in(other.keys.implode()).any())
    own, others = real_labels(column), real_labels(other)
    if len(others) <= 2:
        return len(own | others) <= 2 and bool(own & others)
    return len(own & others) > len(own) / 2


def is_renamed(column: Candidate, other: Candidate) -> bool:
    """Whether the two are one column in different words."""
    pairs = pl.DataFrame({"a": column.values, "b": other.values}).drop_nulls()
    return 1 < column.distinct == other.distinct == pairs.n_unique() < pairs.height


def sum_to_one(table: Numbers) -> bool:
    """As far as rounding to two decimals lets them."""
    totals = table.sum(axis=1)
    gaps = np.abs(totals[~np.isnan(totals)] - 1)
    slack = min(0.005 * table.shape[1], 0.05) + 1e-9
    return are_shares(table) and len(gaps) > 0 and bool((gaps <= slack).mean() >= 0.99)


def side_by_side(columns: Sequence[Candidate]) -> Numbers:
    return np.column_stack([column.numbers for column in columns])


def follows(score: Numbers, labels: Candidate, label: str) -> float:
    """From 1, if a threshold on the score gives the label above it, to -1, if below it."""
    known = ~np.isnan(score) & labels.keys.is_not_null().to_numpy()
    has_it = (labels.keys == label).fill_null(False).to_numpy()
    inside, outside = score[known & has_it], np.sort(score[known & ~has_it])
    if not (len(inside) and len(outside)) or np.ptp(score[known]) == 0:
        return 0
    above = np.searchsorted(outside, inside, "left").sum()
    below = (len(outside) - np.searchsorted(outside, inside, "right")).sum()
    pairs = len(inside) * len(outside)
    # A rounded score may have both labels at the threshold itself.
    is_cut = min(above, below) == 0 and above + below >= pairs / 2
    return float(np.sign(above - below) if is_cut else (above - below) / pairs)


def may_be_confidence(score: Numbers) -> bool:
    """The likelier of two labels has a probability of at least a half."""
    return are_shares(score) and not (score < 0.5).any()


def is_confidence_in(score: Numbers, labels: Candidate) -> bool:
    """Whatever the threshold, the least confidences in the two labels make 1 or more."""
    rows = pl.DataFrame({"label": labels.keys, "score": score}).fill_nan(None).drop_nulls()
    least = rows.group_by("label").min()["score"]
    return are_shares(score) and len(least) == 2 and float(least.sum()) >= 1 - 1e-6


def is_folded(confidence: Numbers, share: Numbers) -> bool:
    """Whether one is the other's value for some labels, and the rest of 1 for the others."""
    same, rest = (np.abs(confidence - each) < 1e-3 for each in (share, 1 - share))
    return bool((same | rest | np.isnan(confidence + share)).all())


def rise_together(one: Numbers, other: Numbers) -> bool:
    """As a logit and its probability do."""
    known = ~np.isnan(one + other)
    ordered = other[known][np.lexsort((other[known], one[known]))]
    return bool((np.diff(ordered) >= 0).all())


def lies_below(one: Candidate, other: Candidate) -> bool:
    return not (one.numbers > other.numbers).any() and bool((one.numbers < other.numbers).any())
