"""Sorting rows by an integer key. A plain sort of words is twice as fast as finding an order."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from metricgate.summaries.arrays import Array, sort_order

Rows: TypeAlias = dict[str, Array]  # columns of equal length; one is "key"

_MOST_PAYLOAD_BITS = 32
_REPEATS = 4  # rows are counted where that leaves less than one in so many


def sort_rows(rows: Rows, *, counted: bool = False) -> Rows:
    """With `counted`, equal rows may come back as one, whose `weight` is their number.

    The other columns ride in the bits that the keys leave free, where they are small enough.
    """
    keys, others = rows["key"], {name: each for name, each in rows.items() if name != "key"}
    if not others:
        return {"key": np.sort(keys)}
    if any(each.dtype.kind != "u" for each in others.values()):
        return _gathered(rows)
    widths = {name: int(each.max()).bit_length() for name, each in others.items()}
    least, payload_bits = keys.min(), sum(widths.values())
    words = (keys - least).view(np.uint64)
    used = int(np.bitwise_or.reduce(words)) or 1
    # Scores that were Float32 leave their lowest 29 bits free.
    shift = max(payload_bits - ((used & -used).bit_length() - 1), 0)
    if payload_bits > _MOST_PAYLOAD_BITS or used.bit_length() + shift > 64:
        return _gathered(rows)

    payload = np.zeros(len(keys), np.min_scalar_type(2**payload_bits - 1))
    for name, column in others.items():
        # NumPy shifts bytes ten times as slowly. A factor that does not fit would meet only zeros.
        payload *= 2 ** widths[name] % 2**payload_bits
        np.bitwise_or(payload, column, out=payload, casting="unsafe")
    words <<= shift
    words |= payload
    words.sort()
    words, found = _counted(words) if counted else (words, {})
    payload = words.astype(payload.dtype) & 2**payload_bits - 1
    words ^= payload
    words >>= shift
    found["key"] = words.view(np.int64)
    found["key"] += least
    for name, column in reversed(others.items()):
        found[name] = (payload & 2 ** widths[name] - 1).astype(column.dtype, copy=False)
        payload >>= widths[name]
    return found


def _gathered(rows: Rows) -> Rows:
    order, keys = sort_order(rows["key"])
    return {name: keys if name == "key" else column.take(order) for name, column in rows.items()}


def _counted(words: NDArray[np.uint64]) -> tuple[NDArray[np.uint64], Rows]:
    sample = words[: len(words) // 64 * 64].reshape(-1, 64)
    if np.count_nonzero(sample[:, 0] != sample[:, 1]) * _REPEATS >= len(sample):
        return words, {}
    ends = np.flatnonzero(np.append(words[1:] != words[:-1], True))
    return words.take(ends), {"weight": np.diff(ends, prepend=-1).astype(np.float64)}
