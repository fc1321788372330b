"""Checks one batch at a time, from any thread or worker."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import or_
from typing import TYPE_CHECKING, Any

import polars as pl

from metricgate.contract import ColumnContract
from metricgate.core.errors import DataError
from metricgate.core.job import Evaluation, Job
from metricgate.core.labels import as_text, distinct, is_text
from metricgate.core.wording import show
from metricgate.sources import ROW, Source, is_pattern, unparsed_columns
from metricgate.validation import contracts, uniqueness
from metricgate.validation.findings import (
    EXAMPLES,
    Fault,
    Findings,
    Offenders,
    first_rows,
    merge_findings,
)
from metricgate.validation.requirements import (
    FILLED_IN,
    Checks,
    Requirement,
    blank_column,
    blanks,
    identifiers,
    requirements_of,
)

if TYPE_CHECKING:
    from metricgate.validation.schema import Schema

REASON = "__reason"
# Stands for what `source.expected` says, which a worker's checker does not know.
PARSED = "<parsed>"

# A fault, a mask of the rows that have it, and the values to quote.
_Failure = tuple[Fault, pl.Series, pl.Series]


@dataclass(frozen=True)
class Checker:
    columns: tuple[str, ...]
    evaluations: tuple[Evaluation, ...]
    max_invalid: float = 0.0
    contract_columns: Mapping[str, ColumnContract] = field(default_factory=dict)
    absent_columns: tuple[str, ...] = ()  # those that the contract requires and the data lacks
    repeats: Mapping[uniqueness.Key, pl.Series] = field(default_factory=dict)

    def check(self, batch: pl.DataFrame) -> tuple[pl.DataFrame, Findings]:
        """The batch's good rows with what the tasks derive, and what was wrong with the rest."""
        unparsed = unparsed_columns(batch.columns)
        derived = {
            column.name: column
            for evaluation in self.evaluations
            for column in self._checks(evaluation).derive(evaluation, batch)
        }
        good = labelled = batch.hstack(list(derived.values()))
        failures = list(self._failures(labelled, unparsed))
        findings = Findings(rows_read=batch.height, refused=bool(self.absent_columns))
        if failures:
            good, findings = self._separate(labelled, failures)
        if unparsed:
            good = good.drop(unparsed.values())
        if floats := [name for name in self.slice_columns if good[name].dtype.is_float()]:
            good = good.with_columns(good[name].fill_nan(None) for name in floats)
        return good, merge_findings([findings, *self._observe(labelled, good)])

    @cached_property
    def requirements(self) -> list[Requirement]:
        found = [each for evaluation in self.evaluations for each in requirements_of(evaluation)]
        for name, column in self.contract_columns.items():
            found += contracts.column_requirements(name, column)
        return found

    @cached_property
    def slice_columns(self) -> list[str]:
        checked = (
            replace(each, weak_segments=None) if search and search.as_written else each
            for each in self.evaluations
            for search in [each.weak_segments]
        )
        named = (name for each in checked for name in each.slice_columns)
        return [name for name in dict.fromkeys(named) if name in self.columns]

    @cached_property
    def _schema(self) -> "Schema":
        # Importing Pandera takes a tenth of a second, which commands that read no data skip.
        from metricgate.validation.schema import Schema

        return Schema(self.requirements)

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def _checks(self, evaluation: Evaluation) -> Checks:
        return evaluation.task.checks

    def _derived(self, batch: pl.DataFrame) -> Iterator[pl.Series]:
        """The columns that requirements look at beside the batch's own."""
        ids = [name for evaluation in self.evaluations for name in identifiers(evaluation)]
        for name in {*ids, *self.contract_columns}:
            yield blanks(batch[name]).alias(blank_column(name))
        for name, column in self.contract_columns.items():
            if contracts.is_typed(column):
                yield contracts.as_typed(batch[name], column).alias(contracts.typed_column(name))

    def _failures(self, batch: pl.DataFrame, unparsed: Mapping[str, str]) -> Iterator[_Failure]:
        """Each fault of the batch. A cell that is unparsed or empty has that fault alone."""
        for name, texts in unparsed.items():
            if batch[texts].count():
                yield Fault(name, PARSED), batch[texts].is_not_null(), batch[texts]
        rows = batch.hstack(list(self._derived(batch)))
        for requirement, failed in self._schema.failures(rows):
            fault, values = requirement.fault, rows[requirement.quotes]
            if requirement.quotes in unparsed:
                failed &= batch[unparsed[requirement.quotes]].is_null()
            empty = values.is_null() if values.dtype.is_float() else blanks(values)
            yield fault._replace(must_be=FILLED_IN), failed & empty, values
            yield fault, failed & ~empty, values
        for key, repeated in self.repeats.items():
            yield (
                Fault(uniqueness.subject(key), "unique"),
                uniqueness.among(batch[ROW], repeated),
                batch.select(key).to_struct(),
            )

    def _separate(
        self, batch: pl.DataFrame, failures: list[_Failure]
    ) -> tuple[pl.DataFrame, Findings]:
        # Two evaluations, or an evaluation and the contract, may ask for the same thing.
        merged: dict[Fault, tuple[pl.Series, pl.Series]] = {}
        for fault, failed, values in failures:
            if failed.any():
                before, values = merged.get(fault, (failed, values))
                merged[fault] = before | failed, values
        faults = {fault: _offenders(batch[ROW], *each) for fault, each in merged.items()}
        barring = {fault: each for fault, each in sorted(merged.items()) if not fault.only_warns}
        good, set_aside = batch, None
        if barring:
            bad = reduce(or_, (failed for failed, _ in barring.values()))
            good = batch.filter(~bad)
            set_aside = (
                _with_reasons(batch, self.columns, bad, barring) if self.max_invalid else None
            )
        return good, Findings(
            rows_read=batch.height,
            bad_rows=batch.height - good.height,
            refused=bool(self.absent_columns) or (bool(barring) and not self.max_invalid),
            faults=faults,
            set_aside=set_aside,
        )

    def _observe(self, labelled: pl.DataFrame, good: pl.DataFrame) -> Iterator[Findings]:
        for evaluation in self.evaluations:
            yield from self._checks(evaluation).observe(evaluation, labelled, good)
        texts = [good[name] for name in self.slice_columns if is_text(good[name])]
        yield Findings(spellings={each.name: distinct(each).cast(pl.String) for each in texts})


def _offenders(ids: pl.Series, failed: pl.Series, values: pl.Series) -> Offenders:
    places = failed.arg_true()
    first = places.gather(ids.gather(places).arg_sort().head(EXAMPLES))
    quoted = values.gather(first)
    if quoted.dtype == pl.Float32:  # 1.7, where widening would show 1.7000000476837158
        quoted = quoted.cast(pl.String).cast(pl.Float64)
    return Offenders(len(places), list(zip(ids.gather(first), map(show, quoted), strict=True)))


def _with_reasons(
    batch: pl.DataFrame,
    columns: tuple[str, ...],
    bad: pl.Series,
    faults: Mapping[Fault, tuple[pl.Series, pl.Series]],
) -> pl.DataFrame:
    """The bad rows as text, each cell as it was read, and all that is wrong with each row."""
    rows = batch.filter(bad)
    unparsed = unparsed_columns(rows.columns)
    cells = [
        as_text(rows[name]).fill_null(rows[unparsed[name]])
        if name in unparsed
        else as_text(rows[name])
        for name in columns
    ]
    reasons = [
        pl.when(failed.filter(bad)).then(pl.lit(str(fault)))
        for fault, (failed, _) in faults.items()
    ]
    reason = pl.select(pl.concat_str(reasons, separator="; ", ignore_nulls=True)).to_series()
    return first_rows(pl.DataFrame([rows[ROW], reason.alias(REASON), *cells]))


def prepare(job: Job, source: Source, memory: int | None = None) -> Checker:
    """A checker for one dataset. This reads its first rows, or all if a key must be unique."""
    dataset = job.datasets[source.name]
    given = [_as_found(side, source) for side in job.sides if side.dataset == source.name]
    settled = []
    problems: list[str] = []
    for name in source.columns:
        if is_pattern(name):
            raise DataError(
                f"{source.label}: the column name {show(name)} would be taken for a pattern."
                " Rename the column."
            )
    for evaluation in given:
        try:
            settled.append(evaluation.task.checks.settle(evaluation, dataset, source))
        except DataError as error:
            problems += error.problems
    if problems:
        raise DataError(*dict.fromkeys(problems))
    contract = dataset.contract
    required = (
        [name for name in contract.reads if name not in contract.optional] if contract else []
    )
    return Checker(
        columns=source.columns,
        evaluations=tuple(settled),
        max_invalid=dataset.max_invalid,
        contract_columns=contracts.present_columns(contract, source.columns),
        absent_columns=tuple(name for name in required if name not in source.columns),
        repeats=uniqueness.find_repeats(contract, source, memory),
    )


def _as_found(side: Evaluation, source: Source) -> Evaluation:
    """Another side may hold the weight or the unit."""
    if side.weight not in source.columns:
        side = replace(side, weight=None)
    return side if side.unit in source.columns else replace(side, unit=None, unit_window=None)
