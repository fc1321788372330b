"""The models of an evaluation, each with the keys that it takes from the evaluation filled in."""

from dataclasses import replace
from typing import Any

from metricgate.config.entry import STAND_IN, Entry, mapping_at
from metricgate.config.keys import Section
from metricgate.config.sections import EvaluationSection
from metricgate.config.task_keys import Given, without_foreign_keys
from metricgate.core.job import Model
from metricgate.core.task import Task
from metricgate.sources.column_uses import CLASS, fold

LONE_MODEL = "model"

_SCORE_SETTINGS = ("threshold", "score_type", "higher_is")


def read_models(entry: Entry, section: EvaluationSection, task: Task) -> tuple[Model, ...]:
    shared = _own_keys(entry, section, section, task)
    is_long = bool(section.model_column)
    if not section.models:
        models = {LONE_MODEL: _model(entry, entry, LONE_MODEL, dict(shared), task)}
    else:
        models = dict.fromkeys(section.models)
        for name in section.models:
            place = without_foreign_keys(entry["models"][name], task)
            if own_section := place.read(task.keys.model):
                own = _own_keys(place, own_section, section, task)
                models[name] = model = _model(place, entry, name, shared | own, task)
                if model and task.keys.pairs_by(dict(section)) is not None:
                    holder = model.dataset or (name if is_long else None)
                    models[name] = _qualified(model, holder, task) if holder else model
                _check_settings_apply(place, own, [models[name]])
                if "threshold" in own and "prediction" in shared and "prediction" not in own:
                    place["threshold"].report(
                        "this threshold would be ignored, since the model takes the evaluation's "
                        "prediction. Move prediction to the models that have one."
                    )
    _check_settings_apply(entry, shared, list(models.values()))
    # In place of a faulty model, one with every column, so that its metrics are still checked.
    stand_ins = dict.fromkeys(task.keys.needs, STAND_IN)
    return tuple(model or _assembled(name, stand_ins) for name, model in models.items())


def _own_keys(entry: Entry, section: Section, evaluation: EvaluationSection, task: Task) -> Given:
    given = section.model_fields_set & task.keys.model.model_fields.keys()
    own = {key: getattr(section, key) for key in sorted(given)}
    own = task.keys.check(entry, own, dict(evaluation))
    only = next(iter(entry.datasets)) if len(entry.datasets) == 1 else None
    if own.get("dataset") == (evaluation.dataset or only):
        own.pop("dataset", None)
    models = (
        entry["models"].value.values() if section is evaluation and evaluation.models else [own]
    )
    # In a model's own file, a column with the truth's name may well be the prediction.
    if not all(_lies_apart(entry, keys, evaluation) for keys in models):
        _check_truth_is_not_read(entry, own, dict(evaluation), task)
    return own


def _lies_apart(entry: Entry, keys: object, evaluation: EvaluationSection) -> bool:
    name = keys.get("dataset") if isinstance(keys, dict) else None
    return name is not None and not entry.is_same_dataset(name, evaluation.dataset)


def _qualified(model: Model, holder: str, task: Task) -> Model:
    """With each of its columns as `holder.column`, which is how a join names them."""

    def renamed(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: renamed(each) for name, each in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(renamed, value))
        return f"{holder}.{value}" if isinstance(value, str) and value in columns else value

    columns = task.columns.of_model(model)
    common = {key: getattr(model, key) for key in ("prediction", "score", "scores")}
    model = replace(model, **renamed(common))
    for key, value in model.settings.items():
        changed = replace(model, settings={**model.settings, key: renamed(value)})
        if task.columns.of_model(changed) != task.columns.of_model(model):  # else it is no column
            model = changed
    return model


def _check_truth_is_not_read(entry: Entry, keys: Given, evaluation: Given, task: Task) -> None:
    truth, columns = evaluation.get("truth"), []
    for key in keys.keys() & task.keys.needs if truth else ():
        named = keys[key].values() if isinstance(keys[key], dict) else [keys[key]]
        for column in map(str, named):
            filled = (column.replace(CLASS, label) for label in evaluation.get("classes", ()))
            columns += [(key, each) for each in dict.fromkeys([column, *filled])]
    for key, column in sorted(columns):
        if _is_same_column(column, str(truth), entry.datasets, evaluation["dataset"]):
            entry[key].report(
                f'{key} names "{column}", which is the truth column, so the model could never be '
                "wrong. Name the column that the model made."
            )


def _is_same_column(one: str, other: str, datasets: dict[str, Any], dataset: str | None) -> bool:
    """As far as a config tells. `a.y` is `y`, unless `columns` makes a new `y`, but not `b.y`."""
    derived = mapping_at(mapping_at(datasets, dataset or next(iter(datasets), None)), "columns")
    for name, sql in reversed(derived.items()):
        copied = str(sql).strip().strip('"')  # a mere copy of a column is that column
        one, other = (copied if fold(each) == fold(name) else each for each in (one, other))
    short, long = sorted((fold(one), fold(other)), key=len)
    if short in map(fold, derived):
        return short == long
    return long in (short, *(fold(f"{name}.{short}") for name in [*datasets, dataset] if name))


def _model(entry: Entry, parent: Entry, name: str, keys: Given, task: Task) -> Model | None:
    deciding = (*task.keys.needs, "score_type")
    if entry.is_spoilt(*deciding, "models") or parent.is_spoilt(*deciding):
        return None
    if task.keys.needs and not keys.keys() & task.keys.needs:
        needs = " or ".join(task.keys.needs)
        entry.report(f"a {task.name} model needs {needs}: name its column.")
        return None
    return _assembled(name, task.keys.complete(entry, keys))


def _assembled(name: str, keys: Given) -> Model:
    common = {key: keys[key] for key in keys if key in Model.__dataclass_fields__}
    return Model(name, settings={key: keys[key] for key in keys if key not in common}, **common)


def _check_settings_apply(entry: Entry, keys: dict[str, Any], models: list[Model | None]) -> None:
    if all(model and not (model.score or model.scores) for model in models):
        for key in keys.keys() & _SCORE_SETTINGS:
            entry[key].report(f'"{key}" needs a score, but there is only a prediction.')
