"""One side of a comparison, as it was read again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from metricgate.core.job import Slicing
from metricgate.segments.samples import Sample, Searchable
from metricgate.sources import Source
from metricgate.summaries.slices import slices_of_rows


@dataclass(frozen=True)
class Reread:
    searchable: Searchable
    model: str
    slice: str
    source: Source
    truth: str | None  # the column of true classes, if the task has them

    @property
    def value(self) -> float | None:
        found = self.searchable.measured.values.filter(model=self.model, slice=self.slice)
        return found["value"][0] if found.height else None

    @property
    def slicings(self) -> Sequence[Slicing]:
        """That of its slice, unless that is all rows."""
        return self.searchable.measured.evaluation.slicings

    def sample(self) -> Sample:
        sample = self.searchable.samples[self.model]
        return replace(sample, rows=within(self.slicings, self.slice, sample.rows))


def within(slicings: Sequence[Slicing], name: str, rows: pl.DataFrame) -> pl.DataFrame:
    return (
        rows.filter(slices_of_rows(slicings[0], rows) == name) if slicings and rows.height else rows
    )
