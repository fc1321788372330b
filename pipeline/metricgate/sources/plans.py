"""Opening the tables behind a dataset, and planning how its rows come from them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from metricgate.core.errors import DataError
from metricgate.core.job import Dataset, Job, Join
from metricgate.sources.column_uses import CLASS, ColumnUse, Use, classes_in, evaluation_uses, fold
from metricgate.sources.derivation import Derivation
from metricgate.sources.formats.readers import Request
from metricgate.sources.provenance.copies import open_copy
from metricgate.sources.provenance.inputs import Origin, find_origin
from metricgate.sources.raw_table import RawTable
from metricgate.sources.sql import expressions


def used_datasets(job: Job, names: Sequence[str] | None = None) -> list[str]:
    """These datasets, by default the evaluated ones, and all that they join."""
    used = list(dict.fromkeys(names or [evaluation.dataset for evaluation in job.sides]))
    for name in used:
        for join in job.datasets[name].joins:
            if join.dataset not in used:
                used.append(join.dataset)
    return used


def written_names(job: Job, names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(job.datasets[name].written_name for name in names))


def open_tables(
    job: Job,
    name: str,
    frames: Mapping[str, object],
    kept: Mapping[str, str | Path],
    on_found: Callable[[Origin], None] = lambda _: None,
) -> tuple[dict[str, RawTable], list[Origin]]:
    """Of a dataset and all that it joins, with the origins of those that are no kept copies."""
    names, hints = written_names(job, used_datasets(job, [name])), _hints(job)
    origins = [
        find_origin(job.datasets[n], job.store, frames, job.secrets) for n in names if n not in kept
    ]
    tables: dict[str, RawTable] = {n: open_copy(n, str(kept[n])) for n in names if n in kept}
    for origin in origins:
        on_found(origin)
        tables[origin.dataset.name] = origin.table(hints)
        _check_has_rows(tables[origin.dataset.name])
    return tables, origins


def plan_of(job: Job, name: str, tables: Mapping[str, RawTable]) -> Derivation:
    def plan(dataset: Dataset, uses: Mapping[str, Use]) -> Derivation:
        joined = [plan(_joined(job, join), _their_uses(join, uses)) for join in dataset.joins]
        return Derivation(dataset, tables[dataset.written_name], joined, uses)

    return plan(job.datasets[name], evaluation_uses(job, name))


def _joined(job: Job, join: Join) -> Dataset:
    """As its config has it: the models that are paired with it are its evaluations' affair."""
    dataset = job.datasets[join.dataset]
    only = join.models if join.models and not join.models.are_all else None
    return replace(
        dataset, joins=tuple(each for each in dataset.joins if not each.pairs), only=only
    )


def _their_uses(join: Join, uses: Mapping[str, Use]) -> Mapping[str, Use]:
    if not join.pairs or join.models:
        return uses
    prefix = f"{join.dataset}."
    return {name.removeprefix(prefix): use for name, use in uses.items() if name.startswith(prefix)}


def names_for_patterns(job: Job, name: str, plan: Derivation) -> list[str]:
    """The dataset's columns, and those that a pattern such as `joined.p_{class}` can mean."""
    names = plan.names
    for evaluation in (each for each in job.sides if each.dataset == name):
        columns = evaluation.task.columns
        own = [*columns.of_evaluation(evaluation), evaluation.weight, evaluation.unit]
        written = [*own, *(n for model in evaluation.models for n in columns.of_model(model))]
        for pattern in (each for each in written if each and CLASS in each):
            for lookup in plan.lookups:
                # A model's file may well repeat these, and they are no class's.
                taken = [*lookup.join.keys, *(own if lookup.join.pairs else ())]
                taken += [lookup.join.models.column] if lookup.join.models else []
                for holder in (h for h in lookup.holders if pattern.startswith(f"{h}.")):
                    theirs = (f"{holder}.{n}" for n in lookup.plan.names if n not in taken)
                    names += classes_in(pattern, list(theirs))
    return list(dict.fromkeys(names))


def expect_agreement(
    plan: Derivation, wanted: Mapping[str, Use], outputs: Mapping[str, str]
) -> None:
    """In long data, what is not a model's own column must be the same in each model's row."""
    for lookup in (each for each in plan.pairings if each.join.models):
        for name, column in outputs.items():
            if not ((joined := plan.joined(column)) and joined[0].join.pairs):
                need, others = ColumnUse(name, wanted[name]), range(1, len(lookup.holders))
                plan.repeated.append((column, [lookup.provide(need, n)[0] for n in others]))


def _hints(job: Job) -> set[str]:
    """Every column that the job mentions. They show which row of a file is its header."""
    names: list[str] = []
    for dataset in job.datasets.values():
        names += evaluation_uses(job, dataset.name)
        names += dataset.contract.reads if dataset.contract else ()
        names += [name for join in dataset.joins for name in (*join.keys, *join.fill)]
        for column, text in [*dataset.columns.items(), (None, dataset.where)]:
            place = f"dataset {dataset.name}, " + (f"column {column}" if column else "where")
            names += expressions.parse(text, place).inputs if text else ()
        names += [dataset.only.column] if dataset.only else []
    endings = (full.split(".", n)[-1] for full in names for n in range(full.count(".") + 1))
    return set(map(fold, filter(None, endings)))


def _check_has_rows(table: RawTable) -> None:
    """One file among several may well be empty: Spark writes one for each idle task."""
    for piece in table.pieces:
        if (rows := piece.reader.count_rows()) is None:
            rows = any(batch.height for batch in piece.batches(Request([0], 1)))
        if rows:
            return
    if any(piece.reader.count_rows() is None for piece in table.pieces):
        raise DataError(f"{table.label}: it has a header but no rows.")
