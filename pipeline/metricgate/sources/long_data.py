"""Which models long data holds. Only once that is known is a job complete."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import polars as pl

from metricgate.core.errors import DataError, did_you_mean
from metricgate.core.job import Evaluation, Job, ModelRows
from metricgate.core.labels import without_point
from metricgate.core.wording import listed, quote, shown
from metricgate.sources.column_uses import ColumnUse, fold
from metricgate.sources.derivation import Derivation
from metricgate.sources.joins.joining import Joining
from metricgate.sources.plans import open_tables, plan_of
from metricgate.sources.rows import KEY_ROWS, ROW

MOST_MODELS = 100


def with_found_models(
    job: Job, frames: Mapping[str, object], kept: Mapping[str, str | Path]
) -> Job:
    if not job.with_models:
        return job
    found = {}
    with job.secrets.hidden():
        for evaluation in job.evaluations:
            if rows := evaluation.model_rows:
                plan = _plan_of_all_rows(job, evaluation, rows, frames, kept)
                found[evaluation.name] = _models(plan, rows, evaluation)
    evaluations, datasets = job.with_models(found)
    pinned = {name: each.version for name, each in job.datasets.items()}  # as `verify` needs
    datasets = {name: replace(each, version=pinned.get(name)) for name, each in datasets.items()}
    return replace(job, evaluations=evaluations, datasets=datasets, with_models=None)


def _plan_of_all_rows(
    job: Job,
    evaluation: Evaluation,
    rows: ModelRows,
    frames: Mapping[str, object],
    kept: Mapping[str, str | Path],
) -> Derivation:
    """It reads its columns as the run will, since a kept copy holds them in no other way."""
    model = next(each for each in evaluation.models if each.name == rows.values[0])
    view = job.datasets[model.dataset or evaluation.dataset]
    joins = tuple(join for join in view.joins if not join.pairs)
    job = replace(job, datasets={**job.datasets, view.name: replace(view, joins=joins, only=None)})
    return plan_of(job, view.name, open_tables(job, view.name, frames, kept)[0])


def _models(plan: Derivation, rows: ModelRows, evaluation: Evaluation) -> list[str]:
    """In order of name, after the baseline."""
    column = plan.provide(ColumnUse(rows.column, "key"))
    names = pl.Series(dtype=pl.String)
    for batch in Joining(plan).batches(KEY_ROWS):
        cells = without_point(batch[column])
        if (is_blank := (cells == "").fill_null(True)).any():
            raise DataError(
                f"{plan.label}: {rows.column} must name each row's model, but it is empty in"
                f" {plan.table.locate(batch[ROW].filter(is_blank)[0])}."
            )
        names = pl.concat([names, cells.unique()]).unique()
        if len(names if rows.are_all else rows.values) > MOST_MODELS:
            raise DataError(
                f"{plan.label}: {rows.column} has more than {MOST_MODELS} models, which is the"
                f' limit (such as {shown(names.sort().head(3))}). Pick some with "models".'
            )
    found: list[str] = names.sort().to_list()
    if not found:
        raise DataError(f"{plan.label}: there are no rows to evaluate.")
    named = rows.values[:-1] if rows.are_all else rows.values  # the last stands for the others
    if absent := [name for name in named if name not in found]:
        known = listed(list(map(quote, found)))
        raise DataError(
            *(
                f"{plan.label}: no row has {quote(name)} as its {rows.column}."
                f"{did_you_mean(name, found)} It has {known}."
                for name in absent
            )
        )
    models = found if rows.are_all else list(named)
    if models == [evaluation.baseline] and rows.are_all:
        raise DataError(f"{plan.label}: it has no model but the baseline {quote(models[0])}.")
    folded = list(map(fold, models))
    if twins := [name for name in models if folded.count(fold(name)) > 1]:
        raise DataError(
            f"{plan.label}: the models {shown(twins)} differ only in case or spacing. Write each"
            f" model's {rows.column} in one way, and unlike the others'."
        )
    return sorted(models, key=lambda name: name != evaluation.baseline)
