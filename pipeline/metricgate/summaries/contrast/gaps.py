"""What a walk up both sides' numbers carries from one range to the next."""

import numpy as np

from metricgate.summaries.arrays import Floats, Ints
from metricgate.summaries.contrast.numbers import Numbers


class Climb:
    """How far the walk has come on one side of one slicing, and the quantiles that it has met."""

    def __init__(self, numbers: Numbers, shares: Floats) -> None:
        self.numbers, self.passed = numbers, np.zeros(numbers.rollup.count)
        self.targets, self._between = numbers.ranks(shares)
        self.reached = numbers.greatest[:, None].repeat(self.targets.shape[1], axis=1)

    def advance(self, passed: Floats) -> tuple[Ints, ...]:
        """The slice and the column of each target that lies on the way."""
        is_met = (self.passed[:, None] <= self.targets) & (self.targets < passed[:, None])
        self.passed = passed
        return is_met.nonzero()

    def quantiles(self) -> Floats:
        below, above = np.hsplit(self.reached, 2)
        found = np.where(self._between > 0, below + (above - below) * self._between, below)
        return np.where(np.isnan(found), above, found)  # beside an infinity


class Gaps:
    """By slice of one slicing: the largest gap so far, and the area between the two."""

    def __init__(self, own: Climb, reference: Climb, partners: Ints) -> None:
        self.own, self.reference, self.partners = own, reference, partners
        self.largest, self.area = np.zeros((2, len(partners)))
