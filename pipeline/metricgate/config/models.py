"""The models of an evaluation, each with the keys that it takes from the evaluation filled in."""

from typing import Any

from metricgate.config.entry import STAND_IN, Entry
from metricgate.config.sections import EvaluationSection, ModelSection
from metricgate.job import Model, Task
from metricgate.sources.needs import fold

LONE_MODEL = "model"

_TASKS_OF_KEY: dict[str, tuple[Task, ...]] = {
    **dict.fromkeys(("positive", "score", "threshold", "higher_is"), ("binary",)),
    **dict.fromkeys(("classes", "scores"), ("multiclass",)),
    "score_type": ("binary", "multiclass"),
    "noise": ("clustering",),
}
_COLUMN_KEYS = {"binary": ("score", "prediction"), "multiclass": ("scores", "prediction")}
_SCORE_SETTINGS = ("threshold", "score_type", "higher_is")
_DEFAULT_THRESHOLDS = {"probability": 0.5, "logit": 0.0}


def read_models(entry: Entry, section: EvaluationSection) -> tuple[Model, ...]:
    shared = _own_keys(entry, section, section)
    _check_truth_is_not_read(entry, shared, section)
    if not section.models:
        models = {LONE_MODEL: _model(entry, entry, LONE_MODEL, dict(shared), section)}
    else:
        models = dict.fromkeys(section.models)
        for name in section.models:
            place = entry["models"][name]
            if own_section := place.read(ModelSection):
                own = _own_keys(place, own_section, section)
                _check_truth_is_not_read(place, own, section)
                models[name] = _model(place, entry, name, shared | own, section)
                _check_settings_apply(place, own, [models[name]])
                if "threshold" in own and "prediction" in shared and "prediction" not in own:
                    place["threshold"].report(
                        "this threshold would be ignored, since the model takes the evaluation's "
                        "prediction. Move prediction to the models that have one."
                    )
    _check_settings_apply(entry, shared, list(models.values()))
    return tuple(model or _stand_in(name, section.task) for name, model in models.items())


def _stand_in(name: str, task: Task) -> Model:
    """In place of a faulty model, one with every column, so that its metrics are still checked."""
    score = STAND_IN if task == "binary" else None
    return Model(name, STAND_IN, score, scores="{class}" if task == "multiclass" else None)


def _own_keys(entry: Entry, section: ModelSection, evaluation: EvaluationSection) -> dict[str, Any]:
    own = {}
    for key in sorted(section.model_fields_set):
        if evaluation.task not in (tasks := _TASKS_OF_KEY.get(key, (evaluation.task,))):
            twin = {"score": " Use scores.", "scores": " Use score."}.get(key, "")
            entry[key].report(
                f'"{key}" belongs to {" and ".join(tasks)} evaluations, but this one is '
                f"{evaluation.task}.{twin if evaluation.task in _COLUMN_KEYS else ''}"
            )
        elif key in ModelSection.model_fields:
            own[key] = getattr(section, key)
    if "scores" in own and (fault := _fault_in_scores(own["scores"], evaluation.classes)):
        entry["scores"].report(fault)
        del own["scores"]
    return own


def _fault_in_scores(scores: object, classes: list[str]) -> str | None:
    if isinstance(scores, str) and scores.count("{class}") == 1:
        return None
    if not isinstance(scores, dict) or not all(c and isinstance(c, str) for c in scores.values()):
        return 'scores must give each class its column, as {cat: p_cat, ...} or "p_{class}".'
    if len(scores) < 2 or len(set(scores.values())) < len(scores):
        return "scores needs two or more classes, each with a column of its own."
    if classes and (odd := set(classes) ^ set(scores)):
        return f"scores and classes must agree, but only one has {', '.join(sorted(odd))}."
    return None


def _check_truth_is_not_read(
    entry: Entry, keys: dict[str, Any], section: EvaluationSection
) -> None:
    scores = keys.get("scores", {})
    if isinstance(scores, str):
        scores = {label: scores.replace("{class}", label) for label in section.classes}
    columns = [(key, keys[key]) for key in ("prediction", "score") if key in keys]
    for key, column in [*columns, *(("scores", column) for column in scores.values())]:
        if _is_same_column(column, section.truth, entry.document.data, section.dataset):
            entry[key].report(
                f'{key} names "{column}", which is the truth column, so the model could never be '
                "wrong. Name the column that the model made."
            )


def _is_same_column(one: str, other: str, config: dict[str, Any], dataset: str | None) -> bool:
    """As far as a config tells. `a.y` is `y`, unless `columns` makes a new `y`, but not `b.y`."""
    datasets = config["datasets"] if isinstance(config.get("datasets"), dict) else {}
    own = datasets.get(dataset or next(iter(datasets), None))
    derived = own.get("columns") if isinstance(own, dict) else None
    for name, sql in reversed(derived.items()) if isinstance(derived, dict) else ():
        copied = str(sql).strip().strip('"')  # a mere copy of a column is that column
        one, other = (copied if fold(each) == fold(name) else each for each in (one, other))
    short, long = sorted((fold(one), fold(other)), key=len)
    if isinstance(derived, dict) and short in map(fold, derived):
        return short == long
    return long in (short, *(fold(f"{name}.{short}") for name in [*datasets, dataset] if name))


def _model(
    entry: Entry, parent: Entry, name: str, keys: dict[str, Any], section: EvaluationSection
) -> Model | None:
    deciding = ("prediction", "score", "scores", "score_type")
    if entry.is_spoilt(*deciding, "models") or parent.is_spoilt(*deciding):
        return None
    wanted = _COLUMN_KEYS.get(section.task, ("prediction",))
    if not keys.keys() & wanted:
        entry.report(f"a {section.task} model needs {' or '.join(wanted)}: name its column.")
        return None
    score_type = keys.get("score_type", "probability")
    threshold: Any = keys.get("threshold", _DEFAULT_THRESHOLDS.get(score_type))
    if "score" in keys and score_type == "probability" and not 0 <= threshold <= 1:
        entry["threshold"].report(
            f"the threshold {threshold:g} is no probability. Give one from 0 to 1, or "
            "set score_type to logit or rank."
        )
    decides = "score" in keys and "prediction" not in keys
    keys["threshold"] = threshold if decides else None
    return Model(name, **keys)


def _check_settings_apply(entry: Entry, keys: dict[str, Any], models: list[Model | None]) -> None:
    if all(model and not (model.score or model.scores) for model in models):
        for key in keys.keys() & _SCORE_SETTINGS:
            entry[key].report(f'"{key}" needs a score, but there is only a prediction.')
