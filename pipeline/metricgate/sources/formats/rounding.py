"""What numbers were rounded to, and how far that can move their sum."""

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.float64]

NOISE = 1e-4  # of a total, whatever its terms were rounded to
_POWERS = np.array([10.0**decimals for decimals in range(112)])


def slack(total: Numbers, step: Numbers | float, count: NDArray[np.intp] | int) -> Numbers:
    """How far a total may be from the sum of its terms, when all were rounded to `step`."""
    return np.abs(total) * NOISE + step * np.minimum((count + 1) / 2, 1.2 * np.sqrt(count + 1))


def steps_of(values: Numbers) -> Numbers:
    """The largest number of which all along the last axis are multiples, such as 0.01 or 500."""
    lists = values.reshape(-1, values.shape[-1])
    largest = np.abs(lists).max(axis=1)
    tries = np.maximum(1, 11 - np.log10(largest + 1e-200).astype(int)) * (largest >= 1e-100)
    steps = largest * 1e-11 * (tries > 0)
    # The first few values rule out most numbers of decimals.
    scaled = lists[:, None, :8] * _POWERS[: tries.max(), None]
    may_fit = (np.abs(scaled - np.rint(scaled)) < 1e-4).all(axis=2)
    may_fit &= np.arange(tries.max()) < tries[:, None]
    while len(at := np.flatnonzero(may_fit.any(axis=1))):
        decimals = may_fit[at].argmax(axis=1)  # the fewest that are left to try
        whole = np.rint(scaled := lists[at] * _POWERS[decimals, None])
        peaks = np.abs(whole).max(axis=1)
        fits = (peaks > 0.5) & (peaks < 1e15) & (np.abs(scaled - whole).max(axis=1) < 1e-4)
        divisors = np.gcd.reduce(whole[fits].astype(np.int64), axis=1)
        steps[at[fits]] = divisors / _POWERS[decimals[fits]]
        may_fit[at, decimals] = may_fit[at[fits]] = False
    return np.asarray(steps).reshape(values.shape[:-1])


def hidden_step(values: Numbers, step: float) -> float:
    """A larger step that decimals hide, as in thirds, or `step` if there is none."""
    sizes = np.abs(values[values != 0])
    parts = sizes.min() / np.arange(1, 61)[:, None]
    doubts = np.maximum(step, sizes * 1e-7) * (1 + sizes / sizes.min()) / (2 * parts)
    fits = (np.abs(sizes / parts - np.rint(sizes / parts)) <= doubts) & (doubts < 0.1)
    return max(step, float(parts[fits.all(axis=1)].max(initial=0)))
