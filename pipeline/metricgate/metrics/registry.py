"""One declaration for each metric. Help, docs, the editor schema and tests all derive from it."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeVar, get_type_hints

import polars as pl

from metricgate.core.errors import ConfigError
from metricgate.core.job import Direction
from metricgate.core.task import Task, known_tasks, load_tasks
from metricgate.metrics.parameters import Parameter, parameters_of
from metricgate.metrics.views.estimate import Estimate

if TYPE_CHECKING:
    from metricgate.metrics.trivial import Trivial

Formula = TypeVar("Formula", bound=Callable[..., pl.Expr | Estimate])

ENTRY_POINTS = "metricgate.metrics"
# The `no_interval` of a metric that is a constant in a formula, however much the rest varies.
EXACT = "it describes these rows, and estimates nothing"

_DECLARED: dict[str, Metric] = {}


@dataclass(frozen=True, kw_only=True)
class Metric:
    """See `metric` for what each field means."""

    formula: Callable[..., pl.Expr | Estimate]
    key: str  # its name or, where another task had that name first, `task.name`
    named_tasks: tuple[str, ...]
    family: str
    better: Direction | None
    low: float | None
    high: float | None
    undefined: str
    misleads: str
    weighs: bool
    often_in_percent: bool
    no_interval: str | None
    over_classes: Literal["average", "sum", "never"]
    averages: tuple[str, ...]
    if_missed: float | None
    gains_from: Literal["more positives", "fewer positives"] | None
    by_class: bool
    by_slice: bool
    is_total: bool
    is_count: bool
    is_score: bool
    denominator: Callable[..., pl.Expr] | None
    trivial: float | Callable[[Trivial], float | None] | None

    @property
    def name(self) -> str:
        return self.formula.__name__

    @property
    def doc(self) -> str:
        return inspect.getdoc(self.formula) or ""

    @property
    def tasks(self) -> list[str]:
        return [name for name, task in known_tasks().items() if self.serves(task)]

    def serves(self, task: Task) -> bool:
        is_named = task.name in self.named_tasks or not self.named_tasks
        return is_named and task.rows.offers(self.view)

    @property
    def is_size(self) -> bool:
        """Whether it only says how much data there is."""
        return self.is_total and self.no_interval == EXACT

    @property
    def by_name_alone(self) -> tuple[bool, ...]:
        """What is asked of a metric where its task is not at hand. Namesakes agree on it."""
        is_exact = self.no_interval == EXACT
        return is_exact, self.is_total, self.is_count, self.often_in_percent, not self.by_slice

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
    *tasks: str,
    family: str = "installed",
    better: Direction | None = None,
    range: tuple[float, float] = (-math.inf, math.inf),
    undefined: str = "",
    misleads: str = "",
    weighs: bool = True,
    often_in_percent: bool = False,
    no_interval: str | None = None,
    over_classes: Literal["average", "sum", "never"] = "average",
    averages: tuple[str, ...] = (),
    if_missed: float | None = None,
    gains_from: Literal["more positives", "fewer positives"] | None = None,
    by_class: bool = False,
    by_slice: bool = True,
    is_total: bool = False,
    is_count: bool = False,
    is_score: bool = False,
    denominator: Callable[..., pl.Expr] | None = None,
    trivial: float | Callable[[Trivial], float | None] | None = None,
) -> Callable[[Formula], Formula]:
    """Register a function as the metric of the same name.

    Its first parameter's annotation says which summary it takes: `Rows`, `Confusion`, `Matrix`,
    `Ranked` or `Clusters`. Its other parameters are the metric's arguments. It returns a Polars
    expression, and a value that is not finite is undefined. Its docstring is its help: the meaning,
    then the formula.

    Args:
        tasks: The tasks that it serves. Without any, it serves all that offer its view.
        family: The heading that it is listed under.
        better: Its direction, if it has one.
        range: Its least and greatest value.
        undefined: The reason to give for an undefined value.
        misleads: When not to trust it.
        weighs: Whether `weight` has a meaning for it.
        often_in_percent: Whether it is a fraction that can pass 1, and that people quote in
            percent. A limit of 2 or more on it then needs `%`.
        no_interval: Why it has no confidence interval, if it has none.
        over_classes: How a `Confusion` metric combines the classes of a task with many.
        averages: Those that it takes beside the usual ones, where the task has them.
        if_missed: What a class counts in that average where its own value is undefined. Without
            it, such a class is left out.
        gains_from: The way to move a threshold that a label metric always favours, if any.
        by_class: Whether a `Rows` metric takes `label`, or its task's word for that.
        by_slice: Whether it is worth showing for each slice.
        is_total: Whether it grows in step with the number of rows.
        is_count: Whether it is shown without decimals where it is whole.
        is_score: Whether it is on the scale of the scores, and so from 0 to 1 for probabilities.
        denominator: Given the same view and arguments, what the metric divides by. It is stored,
            and weighs slices' values into the whole's. A `proportion` has its own.
        trivial: What the task's trivial model scores: a number, or a function of `Trivial` that
            gives NaN where that is undefined and None where it is not known. A metric of
            `Confusion` or `Matrix` needs none, as its formula tells.
    """

    def declare(formula: Formula) -> Formula:
        # Whatever was imported first, a name goes to the first task, and to no installed metric.
        load_tasks(before=formula.__module__)
        key = formula.__name__
        if key in _DECLARED and len(tasks) == 1 and family != "installed":
            key = f"{tasks[0]}.{key}"
        if key in _DECLARED:
            raise ValueError(f"there already is a metric named {formula.__name__}")
        low, high = (None if math.isinf(end) else end for end in range)
        _DECLARED[key] = Metric(
            formula=formula,
            key=key,
            named_tasks=tasks,
            family=family,
            better=better,
            low=low,
            high=high,
            undefined=undefined,
            misleads=misleads,
            weighs=weighs,
            often_in_percent=often_in_percent,
            no_interval=no_interval,
            over_classes=over_classes,
            averages=averages,
            if_missed=if_missed,
            gains_from=gains_from,
            by_class=by_class,
            by_slice=by_slice,
            is_total=is_total,
            is_count=is_count,
            is_score=is_score,
            denominator=denominator,
            trivial=trivial,
        )
        return formula

    return declare


def registry() -> Mapping[str, Metric]:
    """Every metric by its key: the built-in ones, then those of installed packages."""
    load_tasks()
    _load_installed()
    return _DECLARED


def find(name: str, task: Task | None = None) -> Metric | None:
    """What the name means in the task, or else in the first task that has it.

    Searching installed packages takes time, so it waits for a name that is not built in.
    """
    load_tasks(until=lambda: name in _DECLARED)
    own = _DECLARED.get(f"{task.name}.{name}") if task else None
    return own or _DECLARED.get(name) or registry().get(name)


def is_taken(name: str, task: Task) -> bool:
    """Whether a custom metric cannot have this name.

    It may have another task's, unless that would change how a stored value is read or shown.
    """
    found = find(name, task)
    return bool(found and (found.serves(task) or any(found.by_name_alone)))


def declared_as(call: str, task: Task | None = None) -> Metric | None:
    """The metric of a stored name, such as `fbeta(beta=2)`."""
    return find(call.partition("(")[0], task) if call else None


def exact_metrics() -> list[str]:
    """Among those loaded, which include all that a config has named."""
    return [each.name for each in _DECLARED.values() if each.no_interval == EXACT]


def names_for(task: Task) -> Collection[str]:
    return [each.name for each in registry().values() if each.serves(task)]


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
