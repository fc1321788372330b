"""Intervals in which each group, such as a seed, is one observation. There may be only two."""

import math

import numpy as np

from metricgate.intervals.quantiles import Floats, normal_quantile

_PRECISION = 1e-13
_MOST_STEPS = 500

_log_gamma = np.vectorize(math.lgamma, otypes=[np.float64])


@np.errstate(all="ignore")
def t_tails(t: Floats, freedom: Floats) -> Floats:
    """The share of Student's distribution outside -t to t: an incomplete beta function."""
    a, inner, outer = freedom / 2, t * t / (freedom + t * t), freedom / (freedom + t * t)
    front = 2 * abs(t) * _t_density(t, freedom)
    # The fraction converges fast on one side of this point, and its mirror image on the other.
    is_far = outer < (a + 1) / (a + 2.5)
    fraction = _beta_fraction(
        np.where(is_far, outer, inner), np.where(is_far, a, 0.5), np.where(is_far, 0.5, a)
    )
    return np.where(is_far, front * fraction / freedom, 1 - front * fraction)


def t_quantile(confidence: Floats, freedom: Floats) -> Floats:
    """The t for which -t to t holds this share, by Newton's method on log scales."""
    t = normal_quantile(confidence)
    for _ in range(_MOST_STEPS):
        tails = t_tails(t, freedom)
        step = np.log(tails / (1 - confidence)) * tails / (2 * t * _t_density(t, freedom))
        t = t * np.exp(step)
        if (abs(step) < 1e-8).all():  # the next would be its square
            break
    return t


def median_rank(confidence: float, size: int) -> int:
    """The greatest k for which the k-th least and k-th greatest value enclose the median.

    That holds for any distribution, as in the sign test. 0 where not even the extremes do.
    """
    ways = np.log(np.arange(size, 0, -1) / np.arange(1, size + 1)).cumsum()
    at_most = np.exp(np.append(0, ways) - size * math.log(2)).cumsum()
    return int((2 * at_most <= 1 - confidence).sum())


def _t_density(t: Floats, freedom: Floats) -> Floats:
    height = _log_gamma((freedom + 1) / 2) - _log_gamma(freedom / 2)
    decay = (freedom + 1) / 2 * np.log1p(t * t / freedom)
    density: Floats = np.exp(height - decay) / np.sqrt(freedom * np.pi)
    return density


def _beta_fraction(x: Floats, a: Floats, b: Floats) -> Floats:
    """The continued fraction of Abramowitz and Stegun 26.5.8, by Lentz's method."""
    above, below, value = np.ones_like(x), np.zeros_like(x), np.ones_like(x)
    for step in range(1, _MOST_STEPS):
        m = step // 2
        term = x * (-(a + m) * (a + b + m) if step % 2 else m * (b - m))
        term /= (a + step - 1) * (a + step)
        above, below = 1 + term / above, 1 / (1 + term * below)
        value *= above * below
        if step % 2 and not (abs(above * below - 1) > _PRECISION).any():
            break
    return 1 / value
