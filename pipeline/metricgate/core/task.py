"""What a task declares. Each step of a run asks the evaluation's task, and knows none by name."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # each step defines the part that it uses
    from metricgate.config.task_keys import Keys
    from metricgate.core.job import Evaluation
    from metricgate.metrics.views import Rows
    from metricgate.outputs.details import Details
    from metricgate.rules.guards import Guard
    from metricgate.sources.column_uses import Columns
    from metricgate.starter.guesses import Guesses
    from metricgate.summaries.contrast.declaration import Contrast
    from metricgate.summaries.groups import Groups
    from metricgate.validation.requirements import Checks

_TASKS = "metricgate.tasks"
_KNOWN: dict[str, Task] = {}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Task:
    name: str
    keys: Keys  # of its evaluations and models in a config
    columns: Columns  # what it reads, and as what
    checks: Checks  # on those columns
    rows: type[Rows]  # its view, which metrics are written in
    default_metrics: Callable[[Evaluation], Sequence[str]]
    guards: Sequence[Guard]
    details: Details  # what outputs show beside the values
    guesses: Callable[[], Guesses] | None  # for `init`
    # For a task that does not just measure one dataset's rows: a copy of the evaluation for each
    # input, with its `side` and `dataset`. `columns` and `checks` are asked about those.
    sides: Callable[[Evaluation], Sequence[Evaluation]] = lambda _: ()
    # How the sides come together: their rows in groups, or one's columns against the other's.
    groups: Groups | None = None
    contrast: Contrast | None = None
    # Two runs are comparable if they agree on the truth and on these stored settings, each as its
    # function spells it.
    defined_by: Mapping[str, Callable[[Any], object]] = field(default_factory=dict)
    # They must also agree on this: further settings that change what a value means, in words.
    definition: Callable[[Evaluation], str | None] = lambda _: None

    @property
    def row_noun(self) -> str:
        """What a slice's size counts."""
        return self.groups.noun if self.groups and not self.groups.keeps_rows else "row"

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker has the same tasks installed."""
        return task_named, (self.name,)


def guessed_by(module: str) -> Callable[[], Guesses]:
    """The `GUESSES` of a module that only `init` imports."""
    return lambda: import_module(module).GUESSES


def register(task: Task) -> None:
    """Add a task after the built-in ones."""
    load_tasks()
    _KNOWN[task.name] = task


def known_tasks() -> Mapping[str, Task]:
    load_tasks()
    return _KNOWN


def task_named(name: str) -> Task | None:
    load_tasks(until=lambda: name in _KNOWN)
    return _KNOWN.get(name)


def load_tasks(until: Callable[[], bool] = lambda: False, before: str = "") -> None:
    """Import the listed tasks in order, `until` enough is known or `before` a module's own."""
    for part in import_module(_TASKS).PARTS:
        if until() or f"{before}.".startswith(f"{_TASKS}.{part}."):
            return
        _load(part)


@cache
def _load(part: str) -> None:
    module = import_module(f"{_TASKS}.{part}")
    if "." not in part:
        _KNOWN[part] = module.TASK
