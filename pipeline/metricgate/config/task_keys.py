"""The keys that a task adds to a config, and reading an evaluation by those of its own task."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from metricgate.config.entry import Entry
from metricgate.config.sections import EvaluationSection, ModelSection
from metricgate.core.errors import did_you_mean, nearest
from metricgate.core.task import Task, known_tasks, task_named
from metricgate.core.wording import in_prose

Given = dict[str, Any]  # by key


@dataclass(frozen=True, kw_only=True)
class Keys:
    evaluation: type[EvaluationSection]  # with the model's, which an evaluation hands down
    model: type[ModelSection]
    needs: tuple[str, ...]  # a model must have one of these, if there are any
    # Reports what is wrong with the model's keys that are written at an entry, given the
    # evaluation's, and returns the sound ones.
    check: Callable[[Entry, Given, Given], Given] = lambda entry, given, evaluation: given
    # Fills in the defaults of a model that has all its keys together.
    complete: Callable[[Entry, Given], Given] = lambda entry, given: given
    # The columns that pair the models' rows one to one, given the evaluation's keys. With None they
    # are not paired: each model keeps its `dataset` and its columns' names, for the task to read.
    pairs_by: Callable[[Given], tuple[str, ...] | None] = lambda given: tuple(given["key"])
    instead_of_key: str = ""  # a sentence for a config that lacks `key`, if another key would do


def read_task(entry: Entry) -> Task | None:
    """The task that an evaluation names or, where that is misspelt, must have meant."""
    if not isinstance(entry.value, dict):
        entry.validate(EvaluationSection, entry.value)
        return None
    key = "task" if "task" in entry.value else nearest("task", entry.value)
    name = entry.value.get(key)
    if key and isinstance(name, str) and (task := task_named(name)):
        return task
    tasks = known_tasks()
    if key is None or not isinstance(name, str):
        entry["task"].report(f'"task" is missing. Choose from: {", ".join(tasks)}.')
        return None
    choices = in_prose(map(repr, tasks), "or")
    entry[key].report(f'task must be {choices}, not "{name[:80]}".{did_you_mean(name[:80], tasks)}')
    return tasks.get(nearest(name[:80], tasks) or "")


def without_foreign_keys(entry: Entry, task: Task) -> Entry:
    """Reports the keys that other tasks have, which says more than that they are unknown."""
    if not isinstance(entry.value, dict):
        return entry
    kept = dict(entry.value)
    for key in sorted(kept.keys() - task.keys.evaluation.model_fields.keys()):
        owners = [
            n for n, other in known_tasks().items() if key in other.keys.evaluation.model_fields
        ]
        if owners and kept[key] is None:  # as a Python dict says that it has none
            del kept[key]
        elif owners:
            twin = nearest(key, task.keys.needs)
            entry[key].report(
                f'"{key}" belongs to {in_prose(owners)} evaluations, but this one is {task.name}.'
                + (f" Use {twin}." if twin else "")
            )
            del kept[key]
    return entry.holding(kept)
