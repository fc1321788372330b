"""Checks on a side's rows once each of its groups is whole."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from metricgate.core.job import Evaluation
from metricgate.summaries.arrays import Ints
from metricgate.summaries.buckets import GOLDEN_RATIO
from metricgate.summaries.groups import GROUP
from metricgate.summaries.groups.keys import is_new
from metricgate.summaries.groups.reduction import groups_of
from metricgate.validation.checker import Checker
from metricgate.validation.findings import Fault, Findings
from metricgate.validation.requirements import Checks, Requirement

_NO_CHECKS = Checks(requirements=lambda _: ())


@dataclass(frozen=True)
class GroupChecker(Checker):
    """Its one evaluation is a side, and its columns are those of the side's frames."""

    def check(self, batch: pl.DataFrame) -> tuple[pl.DataFrame, Findings]:
        (side,) = self.evaluations
        rows = batch.with_columns(self._checks(side).derive(side, batch))
        if batch.is_empty() or self._is_clear(rows):
            return rows, Findings()
        good, findings = super().check(batch)
        return good, replace(findings, rows_read=0)  # they were counted as they were read

    @cached_property
    def requirements(self) -> list[Requirement]:
        (side,) = self.evaluations
        must_be = f"the same in all rows of one {groups_of(side).noun}"
        return [
            *self._checks(side).requirements(side),
            *(
                Requirement(Fault(name, must_be, is_fatal=True), ~pl.col(_varies(name)), name)
                for name in self._constant
            ),
        ]

    @cached_property
    def slice_columns(self) -> list[str]:
        return []

    @cached_property
    def _constant(self) -> list[str]:
        (side,) = self.evaluations
        groups = groups_of(side)
        shared = () if groups.keeps_rows else (side.weight, side.unit)
        return [name for name in self.columns if name in (*shared, *groups.constant(side))]

    def _is_clear(self, rows: pl.DataFrame) -> bool:
        """Only other batches go to Pandera, which takes milliseconds however few the rows."""
        rows = rows.with_columns(self._derived(rows))
        return all(
            isinstance(each.holds, pl.Expr)
            and rows.select(each.holds.fill_null(False).all()).item()
            for each in self.requirements
        )

    def _checks(self, evaluation: Evaluation) -> Checks:
        return evaluation.task.checks.of_groups or _NO_CHECKS

    def _derived(self, batch: pl.DataFrame) -> Iterator[pl.Series]:
        starts = is_new(batch[[GROUP]]) if self._constant else None
        for name in self._constant:
            assert starts is not None
            varies = is_new(batch[[name]]) & ~starts
            if varies.any():  # all rows of such a group, whatever their order
                varies = batch[GROUP].is_in(batch[GROUP].filter(varies).implode())
            yield varies.alias(_varies(name))


def _varies(column: str) -> str:
    return f"__varies:{column}"


def hashes_in_group(rows: pl.DataFrame, columns: list[str]) -> Ints:
    """Equal for rows of one group that share these columns, and nearly always only for those."""
    hashes: Ints = rows[GROUP].to_numpy() * np.uint64(GOLDEN_RATIO)
    for name in columns:
        hashes *= 31
        hashes += rows[name].hash().to_numpy()
    return hashes


def repeats(rows: pl.DataFrame, columns: list[str], hashes: Ints | None = None) -> pl.Series:
    """Which rows share these columns with another of their group. Sorted hashes clear most data."""
    hashes = hashes_in_group(rows, columns) if hashes is None else hashes
    ordered = np.sort(hashes)
    is_repeat = pl.repeat(False, rows.height, eager=True)
    if len(shared := ordered[1:][ordered[1:] == ordered[:-1]]):
        places = pl.Series(hashes).is_in(pl.Series(shared).implode()).arg_true()
        return is_repeat.scatter(places, rows[[GROUP, *columns]][places].is_duplicated())
    return is_repeat
