"""What a task declares to have its first side contrasted with its second, the reference."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

import polars as pl

from metricgate.core.job import Evaluation

Kind = Literal["numbers", "short numbers", "text"]  # short ones were stored in 32 bits


@dataclass(frozen=True)
class Seen:
    """One side, once it has been read."""

    label: str
    rows: int
    kinds: Mapping[str, Kind]  # of the columns that have a value
    checksum: int  # of its values and weights, in whatever order


@dataclass(frozen=True, kw_only=True)
class Contrast:
    """The reference has the first side's slicings, without their windows of time."""

    # A batch's columns to contrast. Floats are numbers, and all else is text.
    values: Callable[[Evaluation, pl.DataFrame], Iterable[pl.Series]]
    # Given both sides. It must refuse a column that has numbers on one and text on the other.
    settle: Callable[[Evaluation, Seen, Seen], Evaluation]
