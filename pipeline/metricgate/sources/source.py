"""A dataset opened for a job: its columns, its parts, and what goes on the record."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import polars as pl

from metricgate.core.errors import ConfigError, DataError
from metricgate.core.job import Evaluation, Job, Model
from metricgate.core.placeholders import NO_SECRETS, Secrets
from metricgate.core.work import Pending, Workers
from metricgate.sources.cells.conversion import Conversion
from metricgate.sources.column_uses import ColumnUse, evaluation_uses, meant_by
from metricgate.sources.derivation import Derivation
from metricgate.sources.derived_rows import Portion
from metricgate.sources.joins.joining import Joining
from metricgate.sources.joins.owners import lacks
from metricgate.sources.joins.tally import Tally
from metricgate.sources.lineage import datasets_behind, texts_behind
from metricgate.sources.plans import (
    expect_agreement,
    names_for_patterns,
    open_tables,
    plan_of,
    used_datasets,
    written_names,
)
from metricgate.sources.provenance.copies import write_copy
from metricgate.sources.provenance.inputs import Origin, find_origin
from metricgate.sources.raw_table import RawTable
from metricgate.sources.rows import ROW, unparsed_column, unparsed_columns
from metricgate.system.space import Space

if TYPE_CHECKING:
    from metricgate.sources.joins.paired_rows import PairedRows

T = TypeVar("T")


@dataclass(frozen=True)
class Provenance:
    inputs: list[dict[str, Any]]  # rows of tables.INPUT
    joins: list[dict[str, Any]]  # rows of tables.JOIN
    warnings: list[str]
    # By evaluation: the datasets that each column of a model but the baseline is made from,
    predictions: Mapping[str, Sequence[frozenset[str]]]
    unused_labels: Mapping[str, Sequence[str]]  # and which rows with its truth no join found


@dataclass(frozen=True)
class Holders:
    """The datasets that an evaluation's columns are made from."""

    truth: frozenset[str]
    baseline: Sequence[frozenset[str]]  # for each of its columns
    models: Sequence[frozenset[str]]  # for each column of the other models


@dataclass
class Part:
    """Some of a dataset's rows, which any process can read."""

    portion: Portion
    outputs: Mapping[str, str]  # the plan's column for each of the source's
    secrets: Secrets
    tally: Tally = field(default_factory=Tally)

    @property
    def plan(self) -> Derivation:
        return self.portion.plan

    def sent(self, workers: Workers, task: Callable[["Part"], T]) -> Pending[T]:
        """A task on this part, for which a worker gets what it needs of the joined sides."""
        return self.portion.sent(workers, partial(_on_part, task, self.outputs, self.secrets))

    def batches(self, batch_rows: int) -> Iterator[pl.DataFrame]:
        tally = Tally()
        held = {
            name: self.secrets.given_to(list(texts_behind(self.plan, column)))
            for name, column in self.outputs.items()
            if self.secrets
        }
        with self.secrets.hidden():
            for batch in self.portion.batches(batch_rows, tally):
                columns = [batch[column].alias(name) for name, column in self.outputs.items()]
                columns = [held[each.name].in_cells(each) for each in columns] if held else columns
                yield pl.DataFrame([*columns, batch[ROW], *self._unparsed(batch)])
            # Before validation speaks of the rows that remain, which may be none.
            seen = (tally.coverage[lookup.number] for lookup in self.plan.pairings)
            if any(each.matched < each.rows for each in seen):
                _refuse_unmatched(self.plan)
        self.tally = tally

    def _unparsed(self, batch: pl.DataFrame) -> list[pl.Series]:
        texts: dict[str, pl.Series] = {}
        for column, holder in unparsed_columns(batch.columns).items():
            if batch[holder].null_count() < batch.height:
                name = _public_name(self.plan, self.outputs, column)
                texts[name] = (
                    texts[name].fill_null(batch[holder]) if name in texts else batch[holder]
                )
        return [
            self.secrets.in_cells(text).alias(unparsed_column(name)) for name, text in texts.items()
        ]


def _refuse_unmatched(plan: Derivation) -> None:
    if plan.lookups:
        from metricgate.sources.joins.matching import refuse_unmatched

        refuse_unmatched(plan)


def _on_part(
    task: Callable[[Part], T], outputs: Mapping[str, str], secrets: Secrets, portion: Portion
) -> T:
    return task(Part(portion, outputs, secrets))


@dataclass(frozen=True)
class Source:
    name: str
    plan: Derivation
    outputs: Mapping[str, str]
    origins: Sequence[Origin]
    holders: Mapping[str, Holders]  # by evaluation
    secrets: Secrets
    cluster: Workers | None
    space: Space | None

    @cached_property
    def noted(self) -> dict[Hashable, Any]:
        """What one evaluation has found in its first rows, for the next that asks the same."""
        return {}

    @cached_property
    def joining(self) -> Joining:
        return Joining(self.plan, self.cluster, self.space)

    @property
    def label(self) -> str:
        return self.plan.label

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.outputs)

    @property
    def file_names(self) -> list[str]:
        """By the file index in ROW."""
        return self.plan.table.file_names

    def parts(self, count: int = 1) -> list[Part]:
        with self.secrets.hidden():
            return [Part(each, self.outputs, self.secrets) for each in self.joining.portions(count)]

    def locate(self, row: int) -> str:
        with self.secrets.hidden():
            return self.plan.table.locate(row)

    def about(self, subject: str) -> tuple[str, str, Callable[[int], str]]:
        """The file with the column that some words name, those in its terms, and its `locate`."""
        holders = [
            (holder, lookup, lookup.ours(ROW, at))
            for lookup in self.plan.pairings
            for at, holder in enumerate(lookup.holders)
            if f" {holder}." in f" {subject}" and subject not in self.plan.names
        ]
        if not holders:
            return self.label, subject, self.locate
        holder, lookup, column = max(holders, key=lambda each: len(each[0]))

        def locate(row: int) -> str:
            with self.secrets.hidden():
                theirs = self._paired_rows.of(row)[column].item()
                return lookup.plan.table.locate(theirs)

        return lookup.plan.label, f" {subject}".replace(f" {holder}.", " ")[1:], locate

    @cached_property
    def _paired_rows(self) -> "PairedRows":
        from metricgate.sources.joins.paired_rows import PairedRows

        return PairedRows(self.joining)

    def expected(self, column: str) -> str:
        """What the unparsed cells of a column should have been."""
        typed = self.outputs.get(ColumnUse(column, "any").column)
        for inner in [typed] if typed else _all_columns(self.plan):
            conversion, plan = self.plan.conversion_of(inner)
            if _parses(conversion) and _public_name(self.plan, self.outputs, inner) == column:
                is_own = plan in (self.plan, *(each.plan for each in self.plan.pairings))
                whose = "" if is_own else f" in the matching row of {plan.label}"
                return conversion.expected + whose
        return "a number"

    def refuse_unmatched(self) -> None:
        """Where no row is left, a join may be the cause."""
        with self.secrets.hidden():
            _refuse_unmatched(self.plan)

    def finish(self, tallies: Sequence[Tally]) -> Provenance:
        """Wait for the hashes. Refuses a file that has changed, and a join that fell short."""
        with self.secrets.hidden():
            inputs = self._inputs(tallies)
            warnings = [warning for origin in self.origins for warning in origin.warnings]
            joins: list[dict[str, Any]] = []
            unused: dict[str, list[str]] = {name: [] for name in self.holders}
            models = {name: each.models for name, each in self.holders.items()}
            held = self.holders.values()
            predictions = {n for each in held for c in (*each.baseline, *each.models) for n in c}
            truths = {name for each in held for name in each.truth}
            if not self.plan.lookups:
                return Provenance(inputs, [], warnings, models, unused)
            from metricgate.sources.joins.matching import judge_joins

            for plan, lookup, found in judge_joins(self.joining, tallies, predictions, truths):
                warnings += found.warnings
                shares = {"coverage": found.coverage, "used": found.used}
                joins.append({"dataset": plan.name, "joined": lookup.plan.name, **shares})
                for name, each in self.holders.items():
                    if found.unused and any(p.name in each.truth for p in lookup.plan.plans()):
                        unused[name].append(found.unused)
        return Provenance(inputs, joins, warnings, models, unused)

    def _inputs(self, tallies: Sequence[Tally]) -> list[dict[str, Any]]:
        selections = {
            each.plan.name: sum(tally.selection for tally in own)
            for each, own in self.joining.passes(tallies)
        }
        inputs = []
        for origin in self.origins:
            total = selections.get(origin.dataset.name, 0) % 2**64
            selection = {"selection": f"{total:016x}"} if origin.dataset.where else {}
            inputs += [row | selection for row in origin.inputs()]
        return inputs


def open_dataset(
    job: Job,
    name: str,
    frames: Mapping[str, object] = {},
    *,
    cluster: Workers | None = None,
    space: Space | None = None,
    kept: Mapping[str, str | Path] = {},
) -> Source:
    """A cluster hashes the files and joins the rows. `kept` has copies to read instead."""
    submit = cluster.submit if cluster else None
    with job.secrets.hidden():
        tables, origins = open_tables(job, name, frames, kept, lambda o: o.start_hashing(submit))
        uses = evaluation_uses(job, name)
        plan = plan_of(job, name, tables)
        if absent := [column for column in uses if not plan.has(column)]:
            raise DataError(*dict.fromkeys(lacks(plan, column) for column in absent))
        names = names_for_patterns(job, name, plan)
        wanted = {**uses, **evaluation_uses(job, name, names), **uses}
        if contract := job.datasets[name].contract:
            described = {c: use for c, use in contract.reads.items() if plan.has(c)}
            wanted = {**uses, **described, **wanted}
        if ROW in wanted:
            raise ConfigError(f'dataset {name}: the name {ROW} is taken. Rename it with "columns".')
        outputs = {column: plan.provide(ColumnUse(column, use)) for column, use in wanted.items()}
        expect_agreement(plan, wanted, outputs)
        for side in (each for each in job.sides if each.dataset == name):
            needs = (ColumnUse(column, "any") for column in side.task.columns.typed(side))
            outputs |= {
                n.column: plan.provide(n) for n in needs if wanted[n.name] in ("label", "key")
            }
    holders = {
        each.name: _holders(each, plan, outputs, names)
        for each in job.sides
        if each.dataset == name
    }
    return Source(name, plan, outputs, origins, holders, job.secrets, cluster, space)


def _holders(
    evaluation: Evaluation, plan: Derivation, outputs: Mapping[str, str], names: Sequence[str]
) -> Holders:
    def of(written: Iterable[str]) -> list[frozenset[str]]:
        columns = meant_by(written, evaluation, names)
        found = (
            datasets_behind(plan, outputs[column]) or frozenset([plan.name]) for column in columns
        )
        return list(dict.fromkeys(found))

    def behind(models: Iterable[Model]) -> list[frozenset[str]]:
        return of(name for model in models for name in evaluation.task.columns.of_model(model))

    return Holders(
        frozenset().union(*of([evaluation.truth])),
        behind(model for model in evaluation.models if model.name == evaluation.baseline),
        behind(model for model in evaluation.models if model.name != evaluation.baseline),
    )


def hash_inputs(
    job: Job, frames: Mapping[str, object] = {}, datasets: Sequence[str] | None = None
) -> list[dict[str, Any]]:
    """The rows of `tables.INPUT` that a run would record, for all datasets or just these."""
    inputs = []
    with job.secrets.hidden():
        for name in written_names(job, used_datasets(job) if datasets is None else datasets):
            origin = find_origin(job.datasets[name], job.store, frames, job.secrets)
            origin.start_hashing()
            inputs += origin.inputs()
    return inputs


def keep_inputs(sources: Sequence[Source], folder: Path) -> dict[str, Path]:
    """Write what these sources use of each dataset behind them to a Parquet file in the folder."""
    tables: dict[str, RawTable] = {}
    conversions: dict[str, dict[ColumnUse, Conversion]] = {}
    for plan in (plan for source in sources for plan in source.plan.plans()):
        tables.setdefault(plan.name, plan.table)
        conversions.setdefault(plan.name, {}).update(plan.conversions)
    files = {name: folder / f"{number}.parquet" for number, name in enumerate(tables)}
    secrets = sources[0].secrets if sources else NO_SECRETS
    with secrets.hidden():
        for name, table in tables.items():
            write_copy(table, list(conversions[name].values()), files[name])
        for origin in (origin for source in sources for origin in source.origins):
            origin.check_unchanged()
    return files


def _all_columns(plan: Derivation) -> Iterator[str]:
    yield from plan.columns
    for lookup in plan.lookups:
        for column in _all_columns(lookup.plan):
            yield from (lookup.ours(column, holder) for holder in range(len(lookup.holders)))


def _parses(conversion: Conversion) -> bool:
    dtype = conversion.dtype
    is_typed = dtype.is_numeric() or dtype.is_temporal() or dtype.is_nested()
    return is_typed or dtype in (pl.Boolean, pl.Categorical)


def _public_name(plan: Derivation, outputs: Mapping[str, str], column: str) -> str:
    names = (name for name, output in outputs.items() if output == column)
    own, joined = plan.conversion_of(column)[0].need.name, plan.joined(column)
    if joined and joined[0].join.pairs:
        own = f"{joined[0].holders[joined[1]]}.{own}"
    return next(names, own).removeprefix("any:")
