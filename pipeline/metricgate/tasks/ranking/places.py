"""Where some of a run's items stand in their queries' rankings. The others are only counted."""

from typing import NamedTuple

import numpy as np
import polars as pl

from metricgate.summaries.arrays import Ints
from metricgate.summaries.groups.keys import as_written
from metricgate.summaries.groups.stretches import ends_of_equals

MOST_RANK = 1_000_000_000


class Places(NamedTuple):
    """From 1. Items that tie take the places from `first` to `last`, the highest id first."""

    own: Ints
    first: Ints
    last: Ints


def by_score(groups: Ints, scores: pl.Series, items: pl.Series, wanted: Ints) -> Places:
    """The places of the rows at the positions `wanted`. Rows are sorted by their groups."""
    # One integer sorts by group and then by falling score, but for the score's last bits.
    spare = max(int(groups[-1]).bit_length(), 1)
    bits = (scores.cast(pl.Float64).to_numpy() + 0.0).view(np.int64)  # -0.0 becomes 0.0
    keys = bits.view(np.uint64)
    keys ^= (bits >= 0) * np.uint64(2**63 - 1)
    keys >>= spare
    keys |= np.left_shift(groups, 64 - spare, dtype=np.uint64)
    ordered = np.sort(keys)
    ahead = ordered.searchsorted(keys.take(wanted))
    places = ahead - groups.searchsorted(groups.take(wanted)) + 1
    return _among_equals(keys, ordered, ahead, places, scores, items, wanted)


def by_rank(groups: Ints, ranks: pl.Series, items: pl.Series, wanted: Ints, top: int) -> Places:
    """The same by ranks that count from `top`. A rank that no row has leaves its place empty."""
    starts = groups.astype(np.int64) << 32
    keys = starts + ranks.cast(pl.Int64).to_numpy()
    ordered, positions = np.sort(keys), np.arange(len(keys))
    ahead = ordered.searchsorted(keys.take(wanted))
    # Each row stands at its rank, unless ties above it have taken that place.
    earliest = np.maximum.accumulate(ordered - positions) + positions
    places = earliest.take(ahead) - starts.take(wanted) + (1 - top)
    return _among_equals(keys, ordered, ahead, places, ranks, items, wanted)


def _among_equals(
    keys: Ints,
    ordered: Ints,
    ahead: Ints,
    places: Ints,
    scores: pl.Series,
    items: pl.Series,
    wanted: Ints,
) -> Places:
    """`places` are those of the first row with each key. Only rows that share one are sorted."""
    own, following = keys.take(wanted), ordered.take(ahead + 1, mode="clip")
    is_shared = (following == own) & (ahead + 1 < len(keys))
    if not is_shared.any():
        return Places(places, places, places)
    at = pl.Series(keys).is_in(pl.Series(own[is_shared]).implode()).arg_true()
    rows = pl.DataFrame(
        {
            "key": keys.take(at.to_numpy()),
            "score": scores.gather(at),
            "id": as_written(items.gather(at)),
            "at": at,
        }
    ).sort("key", "score", "id", descending=[False, True, True], multithreaded=False)
    key_start, _ = ends_of_equals(rows[["key"]])
    tie_start, tie_end = ends_of_equals(rows[["key", "score"]])
    sorted_at = np.empty(len(keys), np.int64)
    sorted_at[rows["at"].to_numpy()] = np.arange(rows.height)
    row = sorted_at.take(wanted[is_shared])
    found = Places(places.copy(), places.copy(), places.copy())
    for column, position in zip(found, (row, tie_start[row], tie_end[row] - 1), strict=True):
        column[is_shared] += position - key_start[row]
    return found
