"""What came of scanning one dataset."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from metricgate import sources, validation
from metricgate.core.job import Evaluation
from metricgate.core.work import Pending
from metricgate.metrics import Measured
from metricgate.segments.samples import Searchable


@dataclass(frozen=True)
class Reading:
    source: sources.Source
    checker: validation.Checker
    provenance: sources.Provenance
    accepted: validation.Accepted
    measured: list[Measured]
    searchable: Sequence[Searchable] = ()  # those of them that have a search
    sides: Sequence[tuple[Evaluation, Sequence[Pending[Any]]]] = ()  # each, and what its parts hold
    notes: Sequence[str] = ()

    @property
    def warnings(self) -> list[str]:
        return [*self.provenance.warnings, *self.accepted.warnings, *self.notes]
