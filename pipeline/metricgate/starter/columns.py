"""A sampled column, and what its values show."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from metricgate.core.labels import binary_key, binary_keys, spell
from metricgate.starter.names import Name

Numbers = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Candidate:
    values: pl.Series
    items: pl.DataFrame | None = None  # by position or label, if each cell is a list of numbers
    called: str | None = None  # what says more than its name, as the file of an array does

    @property
    def name(self) -> str:
        return self.values.name

    @cached_property
    def title(self) -> Name:
        return Name(self.called or self.name)

    @cached_property
    def vectors(self) -> Numbers | None:
        return None if self.items is None else self.items.to_numpy()

    @property
    def is_single(self) -> bool:
        """Whether it holds anything, and one value in a cell."""
        return self.vectors is None and not self.values.dtype.is_nested() and self.distinct > 0

    @cached_property
    def text(self) -> pl.Series:
        """Each cell as the label that a run takes it for."""
        return spell(self.values)

    @cached_property
    def keys(self) -> pl.Series:
        """Each cell in a form that other spellings of its label share."""
        return binary_keys(self.text)

    @cached_property
    def spellings(self) -> dict[str, str]:
        """Each label's spelling by its key, in natural order."""
        texts = self.text.drop_nulls().unique().sort()
        if not (numbers := texts.cast(pl.Float64, strict=False)).has_nulls():
            texts = texts[numbers.arg_sort()]
        return dict(zip(binary_keys(texts), texts, strict=True))

    @cached_property
    def labels(self) -> frozenset[str]:
        return frozenset(self.spellings)

    @cached_property
    def distinct(self) -> int:
        if self.values.dtype.is_nested():  # slow to compare, and never a few groups
            return self.values.count()
        values = self.values.fill_nan(None) if self.values.dtype.is_float() else self.values
        return values.drop_nulls().n_unique()

    @property
    def is_unique(self) -> bool:
        return self.distinct == len(self.values)

    @property
    def is_number(self) -> bool:
        return self.values.dtype.is_numeric()

    @cached_property
    def numbers(self) -> Numbers:
        """With NaN for an empty cell."""
        return self.values.cast(pl.Float64).to_numpy()

    @cached_property
    def is_continuous(self) -> bool:
        return self.is_number and bool((np.abs(self.numbers - self.numbers.round()) > 0).any())

    @property
    def is_discrete(self) -> bool:
        return self.is_single and not self.is_continuous and not self.values.dtype.is_temporal()

    @cached_property
    def is_share(self) -> bool:
        return self.is_continuous and are_shares(self.numbers)


def are_shares(numbers: Numbers) -> bool:
    return not ((numbers < 0) | (numbers > 1)).any()


def label_key(text: str) -> str:
    return binary_key(text) or ""
