"""Models whose rows lie apart: each in a dataset of its own, or one below the other in long data.

Pairing them is a join, which is added to the evaluation's dataset. Long data is read through views.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from metricgate.config.entry import STAND_IN, Entry, mapping_at, unknown
from metricgate.config.evaluations import dataset_of_models, read_evaluation
from metricgate.config.guards import GuardSettings
from metricgate.config.named_files import Files
from metricgate.config.sections import EvaluationSection
from metricgate.config.task_keys import read_task, without_foreign_keys
from metricgate.core.job import BY_POSITION, Dataset, Evaluation, Join, ModelRows

_Read = tuple[Evaluation, GuardSettings]


def read_evaluations(
    entries: Mapping[str, Entry],
    written: Mapping[str, Dataset],
    guards: GuardSettings,
    files: Files,
    found: Mapping[str, Sequence[str]] = {},
) -> tuple[list[_Read], dict[str, Dataset]]:
    """With the datasets that they read. `found` has the models in each evaluation's long data."""
    datasets, complete = dict(written), []
    for name, entry in entries.items():
        entry = _with_models_mapped(entry)
        if not (task := read_task(entry)):
            continue
        if not (section := without_foreign_keys(entry, task).read(task.keys.evaluation)):
            continue
        key = task.keys.pairs_by(dict(section))
        if key and not section.dataset and (first := dataset_of_models(section, task)):
            entry, section.dataset = entry.holding({**entry.value, "dataset": first}), first
        own = written.get(section.dataset or next(iter(written), ""))
        rows = _model_rows(entry, section, found.get(name))
        if rows and own:
            views = {} if key is not None else _views_of_models(own, rows, datasets)
            entry = _with_models(entry, rows, views)
        if read := read_evaluation(entry, name, task, written, guards, files):
            evaluation = replace(read[0], key=tuple(dict.fromkeys(key or ())), model_rows=rows)
            if _check(entry, section, evaluation, key is not None, datasets) and own:
                evaluation = _paired(entry, evaluation, section.min_used, own, datasets)
            complete.append((evaluation, read[1]))
    return complete, datasets


def _with_models_mapped(entry: Entry) -> Entry:
    """The values of a `model_column` need no keys of their own, so a list of them will do."""
    if not isinstance(entry.value, dict) or "model_column" not in entry.value:
        return entry
    models = entry.value.get("models")
    if isinstance(models, list) and all(isinstance(name, str) for name in models):
        models = dict.fromkeys(models)
    if not isinstance(models, dict):
        return entry
    mapped: dict[str, Any] = {name: {} if keys is None else keys for name, keys in models.items()}
    return entry.holding({**entry.value, "models": mapped})


def _model_rows(
    entry: Entry, section: EvaluationSection, found: Sequence[str] | None
) -> ModelRows | None:
    if not (column := section.model_column):
        return None
    if section.models:
        inside = (
            name
            for name, keys in entry["models"].value.items()
            if not isinstance(keys, dict) or keys.get("dataset") in (None, section.dataset)
        )
        return ModelRows(column, tuple(inside))
    if found is None:  # until the data is read, one stands for all that the config does not name
        rules: list[Any] = section.rules
        judged = (rule.get("models") for rule in rules if isinstance(rule, dict))
        named = [n for each in judged for n in (each if isinstance(each, list) else [each])]
        found = [name for name in (section.baseline, *named, STAND_IN) if isinstance(name, str)]
    return ModelRows(column, tuple(dict.fromkeys(found)), are_all=True)


def _with_models(entry: Entry, rows: ModelRows, views: Mapping[str, str]) -> Entry:
    models = dict(mapping_at(entry.value, "models"))
    for name in rows.values:
        if isinstance(keys := models.setdefault(name, {}), dict) and name in views:
            models[name] = {**keys, "dataset": views[name]}
    return entry.holding({**entry.value, "models": models})


def _views_of_models(own: Dataset, rows: ModelRows, datasets: dict[str, Dataset]) -> dict[str, str]:
    return {
        name: _add_view(
            replace(own, only=ModelRows(rows.column, (name,))), f"{own.name} ({name})", datasets
        )
        for name in rows.values
    }


def _add_view(view: Dataset, name: str, datasets: dict[str, Dataset]) -> str:
    """Evaluations that need the same view share it."""
    view = replace(view, view_of=view.name, name=name)
    while datasets.setdefault(view.name, view) != view:
        view = replace(view, name=f"{view.name}'")
    return view.name


def _check(
    entry: Entry,
    section: EvaluationSection,
    evaluation: Evaluation,
    pairs: bool,
    datasets: Mapping[str, Dataset],
) -> bool:
    """Whether there are models to pair, and nothing is in the way."""
    apart = [model for model in evaluation.models if model.dataset]
    rows, key = evaluation.model_rows, evaluation.key
    for model in apart:
        if model.dataset not in datasets:
            problem = unknown("dataset", str(model.dataset), datasets)
            entry["models"][model.name]["dataset"].report(problem)
    if rows and not rows.values:
        entry["model_column"].report("no model is left for it, since each has its own dataset.")
    if section.min_used is not None and not (pairs and apart):
        entry["min_used"].report("min_used is about the rows of models with their own dataset.")
    if not pairs:
        if section.key:
            entry["key"].report(f"a {evaluation.task.name} evaluation like this takes no key.")
    elif not (apart or rows):
        if section.key and not entry.is_spoilt("models", "model_column"):
            entry["key"].report(
                "key pairs the rows of models, but none has its own dataset, and there is no "
                "model_column."
            )
    elif not key and not entry.is_spoilt("key"):
        entry.report(
            '"key" is missing. Name the column that tells which rows belong together, as key: id.'
            + ("" if rows else " If only their order tells, write key: position.")
            + f" {evaluation.task.keys.instead_of_key}".rstrip()
        )
    elif rows and rows.column in key:
        entry["key"].report(f"the models share each key, so leave {rows.column} out of it.")
    elif rows and key == (BY_POSITION[-1],):
        entry["key"].report("long data cannot be paired by row order. Name a column.")
    return bool(key and (apart or rows)) and not entry.is_faulty


def _paired(
    entry: Entry,
    evaluation: Evaluation,
    min_used: float | None,
    own: Dataset,
    datasets: dict[str, Dataset],
) -> Evaluation:
    key, rows = evaluation.key, evaluation.model_rows
    apart = dict.fromkeys(model.dataset for model in evaluation.models if model.dataset)
    joins = [Join(name, key, min_used=min_used, pairs=True) for name in apart]
    for join in own.joins:
        if join.dataset in apart and set(join.keys) != set(key):
            entry["key"].report(
                f"{own.name} joins {join.dataset} by another key already. Give the model's file a "
                "second name under datasets."
            )
    view = replace(own, joins=(*own.joins, *joins))
    if rows:  # one model's rows stand for the keys, and all models are joined to those
        joined = Join(own.name, key, pairs=True, models=rows)
        first = ModelRows(rows.column, rows.values[:1])
        view = replace(view, joins=(*view.joins, joined), only=first, contract=None)
    elif all(
        join == other
        for join in joins
        for other in datasets[own.name].joins
        if other.pairs and other.dataset == join.dataset
    ):
        all_joins = datasets[own.name].joins
        new = (join for join in joins if join not in all_joins)
        datasets[own.name] = replace(own, joins=(*all_joins, *new))
        return evaluation
    name = _add_view(view, f"{own.name} by {', '.join(key)}", datasets)
    return replace(evaluation, dataset=name)
