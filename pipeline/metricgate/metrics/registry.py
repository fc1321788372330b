"""One declaration for each metric. Help, docs, the editor schema and tests all derive from it."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Literal, TypeVar, get_type_hints

import polars as pl

from metricgate.errors import ConfigError
from metricgate.job import Direction, Task
from metricgate.metrics.parameters import Parameter, parameters_of
from metricgate.metrics.views import Estimate

Formula = TypeVar("Formula", bound=Callable[..., pl.Expr | Estimate])

ENTRY_POINTS = "metricgate.metrics"
# The `no_interval` of a metric that is a constant in a formula, however much the rest varies.
EXACT = "it describes these rows, and estimates nothing"

_DECLARED: dict[str, Metric] = {}


@dataclass(frozen=True)
class Metric:
    """See `metric` for what each field means."""

    formula: Callable[..., pl.Expr | Estimate]
    tasks: tuple[Task, ...]
    better: Direction | None
    low: float | None
    high: float | None
    undefined: str
    misleads: str
    weighs: bool
    often_in_percent: bool
    no_interval: str | None
    over_classes: Literal["average", "sum", "never"]
    if_missed: float | None
    gains_from: Literal["more positives", "fewer positives"] | None
    by_class: bool
    is_total: bool

    @property
    def name(self) -> str:
        return self.formula.__name__

    @property
    def doc(self) -> str:
        return inspect.getdoc(self.formula) or ""

    @property
    def family(self) -> str:
        package, _, module = self.formula.__module__.rpartition(".")
        return module if package == "metricgate.metrics.catalogue" else "installed"

    @cached_property
    def view(self) -> Any:
        """The kind of summary that the formula takes."""
        first = next(iter(inspect.signature(self.formula).parameters))
        return get_type_hints(self.formula)[first]

    @cached_property
    def parameters(self) -> Mapping[str, Parameter]:
        """The formula's own, without those that choose a class or an operating point."""
        return parameters_of(self.formula)


def metric(
    *tasks: Task,
    better: Direction | None = None,
    range: tuple[float, float] = (-math.inf, math.inf),
    undefined: str = "",
    misleads: str = "",
    weighs: bool = True,
    often_in_percent: bool = False,
    no_interval: str | None = None,
    over_classes: Literal["average", "sum", "never"] = "average",
    if_missed: float | None = None,
    gains_from: Literal["more positives", "fewer positives"] | None = None,
    by_class: bool = False,
    is_total: bool = False,
) -> Callable[[Formula], Formula]:
    """Register a function as the metric of the same name.

    Its first parameter's annotation says which summary it takes: `Rows`, `Confusion`, `Matrix`,
    `Ranked` or `Clusters`. Its other parameters are the metric's arguments. It returns a Polars
    expression, and a value that is not finite is undefined. Its docstring is its help: the meaning,
    then the formula.

    Args:
        tasks: The tasks that it serves.
        better: Its direction, if it has one.
        range: Its least and greatest value.
        undefined: The reason to give for an undefined value.
        misleads: When not to trust it.
        weighs: Whether `weight` has a meaning for it.
        often_in_percent: Whether it is a fraction that can pass 1, and that people quote in
            percent. A limit of 2 or more on it then needs `%`.
        no_interval: Why it has no confidence interval, if it has none.
        over_classes: How a `Confusion` metric combines the classes of a multiclass task.
        if_missed: What a class counts in that average where its own value is undefined. Without
            it, such a class is left out.
        gains_from: The way to move a threshold that a label metric always favours, if any.
        by_class: Whether a `Rows` metric takes `label`.
        is_total: Whether it grows in step with the number of rows.
    """

    def declare(formula: Formula) -> Formula:
        if formula.__name__ in _DECLARED:
            raise ValueError(f"there already is a metric named {formula.__name__}")
        low, high = (None if math.isinf(end) else end for end in range)
        _DECLARED[formula.__name__] = Metric(
            formula,
            tasks,
            better,
            low,
            high,
            undefined,
            misleads,
            weighs,
            often_in_percent,
            no_interval,
            over_classes,
            if_missed,
            gains_from,
            by_class,
            is_total,
        )
        return formula

    return declare


def registry() -> Mapping[str, Metric]:
    """Every metric by name: the built-in ones, then those of installed packages."""
    _load_installed()
    return _DECLARED


def find(name: str) -> Metric | None:
    """Searching installed packages takes time, so it waits for a name that is not built in."""
    return _DECLARED.get(name) or registry().get(name)


def exact_metrics() -> list[str]:
    """Among those loaded, which include all that a config has named."""
    return [name for name, each in _DECLARED.items() if each.no_interval == EXACT]


def names_for(task: Task) -> Collection[str]:
    return [name for name, each in registry().items() if task in each.tasks]


@cache
def _load_installed() -> None:
    from importlib.metadata import entry_points

    for entry in entry_points(group=ENTRY_POINTS):
        try:
            entry.load()
        except Exception as error:
            raise ConfigError(
                f"The metrics in the installed module {entry.module} could not be loaded: {error}"
            ) from error
