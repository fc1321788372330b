"""The normal and Student's t distributions. SciPy's take longer to import than a small run."""

import math
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]


def normal_quantile(confidence: Floats) -> Floats:
    """The z for which -z to z holds this share of the normal distribution."""
    levels, positions = np.unique(confidence, return_inverse=True)
    return np.array([-NormalDist().inv_cdf((1 - level) / 2) for level in levels])[positions]


def normal_tails(z: Floats) -> Floats:
    """The share of the normal distribution outside -z to z."""
    return np.fromiter(map(math.erfc, (z / math.sqrt(2)).tolist()), np.float64, len(z))


def student_quantile(z: Floats, freedom: Floats) -> Floats:
    """The t with the same tails as the normal z, for 5 degrees of freedom or more.

    This is the expansion about the normal in Hill (1970), Algorithm 396.
    """
    a = 1 / (freedom - 0.5)
    b = 48 / a**2
    c = ((20700 * a / b - 98) * a - 16) * a + 96.36
    d = ((94.5 / (b + c) - 3) / b + 1) * np.sqrt(a * np.pi / 2) * freedom
    c = c + b + (((0.05 * d * z + 5) * z - 7) * z + 2) * z
    square = z * z
    y = (((((0.4 * square + 6.3) * square + 36) * square + 94.5) / c - square - 3) / b + 1) * z
    quantile: Floats = np.sqrt(freedom * np.expm1(a * y * y))
    return quantile
