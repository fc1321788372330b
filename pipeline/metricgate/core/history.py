"""What rules may ask about earlier runs. The store answers; without one there is no past."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Protocol

import polars as pl

from metricgate.core.job import Evaluation

if TYPE_CHECKING:
    from metricgate.language.nodes import Call


@dataclass(frozen=True)
class EarlierRun:
    run_id: str
    version: int
    as_of: datetime


@dataclass(frozen=True)
class Found:
    """An earlier run's rows of the metrics table for one evaluation, for all models and slices.

    A metric, model or slice that the run did not compute has no row.
    """

    run: EarlierRun
    metrics: pl.DataFrame
    classes: Mapping[str, float] = field(default_factory=dict)  # each true one, and its weight
    passed_over: Sequence[datetime] = ()  # the `as_of` of later runs that fell short, in order
    # For some slices and a least number of rows: their latest metrics from before this run that
    # rest on so many. None where the rule names its run.
    before: Callable[[Collection[str], int], pl.DataFrame] | None = None
    stand_ins: Sequence[str] = ()  # the ids of the runs that some of `metrics` were so taken from
    # For `initial`: the runs that `metrics` has the medians of, from `run` on. `before` then gives
    # the medians of the first runs that have those slices.
    median_of: Sequence[EarlierRun] = ()


@dataclass(frozen=True)
class NoneYet:
    """The series has no such run yet. A check that needs it has the outcome `no_history`."""

    reason: str


@dataclass(frozen=True)
class Incomparable:
    """The run measured something else, or cannot be used. A check that needs it is `undefined`."""

    reason: str
    run: EarlierRun | None = None


class History(Protocol):
    """The past of one series, as seen by one run. Reasons are lower-case clauses."""

    @property
    def seen_version(self) -> int | None:
        """The latest version that the answers so far could draw on; None if nothing was asked."""

    def look_up(
        self, scope: Call, evaluation: Evaluation, metrics: Collection[str], severity: str = "fail"
    ) -> Found | NoneYet | Incomparable:
        """The named metrics of the run that a prefix such as `previous` means."""

    def same_data(self, evaluation: Evaluation, datasets: Collection[str]) -> EarlierRun | None:
        """The latest run with an earlier `as_of` in which the evaluation read the same of them."""

    def latest_violations(
        self, evaluation: Evaluation, rule: str, runs: int
    ) -> Sequence[tuple[EarlierRun, pl.DataFrame]] | None:
        """The rule's violated checks in at most so many of the latest runs, the last first.

        None where nothing is kept to count them by.
        """


class NoHistory:
    """The past of a run that has no store."""

    seen_version = None

    def look_up(
        self, scope: Call, evaluation: Evaluation, metrics: Collection[str], severity: str = "fail"
    ) -> NoneYet:
        return NoneYet("there is no store to hold earlier runs")

    def same_data(self, evaluation: Evaluation, datasets: Collection[str]) -> None:
        return None

    def latest_violations(self, evaluation: Evaluation, rule: str, runs: int) -> None:
        return None
