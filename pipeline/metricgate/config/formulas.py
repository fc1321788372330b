"""The `custom_metrics` of an evaluation."""

import keyword
from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter

from metricgate.config.entry import Entry
from metricgate.config.scopes import SCOPES
from metricgate.config.sections import CustomMetricSection
from metricgate.core.errors import ConfigError
from metricgate.core.job import CustomMetric
from metricgate.core.task import Task
from metricgate.language import is_condition, parse, walk
from metricgate.language.nodes import FUNCTIONS, STATISTICS, Aggregate, Call, Limit, MetricUse, Node
from metricgate.metrics.registry import is_taken

MAX_TERMS = 500
MAX_LEVELS = 16

_RESERVED = (*FUNCTIONS, *STATISTICS, *SCOPES, "limit")


def read_custom_metrics(entry: Entry, names: Iterable[str], task: Task) -> dict[str, CustomMetric]:
    """The sound ones, each after those that it rests on. The others have been reported."""
    names = list(names)
    read: dict[str, CustomMetric] = {}
    for name in names:
        if is_taken(name, task) or name in _RESERVED:
            entry[name].report(f'"{name}" is a built-in name. Give the custom metric another.')
        elif not (name.isidentifier() and name.isascii()) or keyword.iskeyword(name):
            entry[name].report(f'"{name}" cannot name a metric: use letters, digits and _.')
        elif section := entry[name].read(CustomMetricSection, "formula"):
            with entry[name]["formula"].reporting():
                if not entry[name].is_faulty:
                    read[name] = CustomMetric(_formula(section.formula), section.better)
    custom = {name for name in names if not is_taken(name, task)}
    uses = {name: [n for n in names_in(read[name].formula) if n in custom] for name in read}
    return {name: read[name] for name in _sound(entry, read, uses)}


def names_in(node: Node) -> Iterator[str]:
    """Each mention of a metric, also as another's argument."""
    pending = [part.metric for part in walk(node) if isinstance(part, MetricUse)]
    while pending:
        call = pending.pop()
        yield call.name
        for key, value in call.arguments:
            if isinstance(value, Call):
                pending.append(value)
            elif key == "metric":
                yield str(value).partition("(")[0].strip()


def _formula(text: str) -> Node:
    formula = parse(text)
    if is_condition(formula):
        raise ConfigError("a formula gives a number. A condition belongs under rules.")
    for part in walk(formula):
        if isinstance(part, Limit | Aggregate) or (isinstance(part, MetricUse) and part.scopes):
            raise ConfigError(
                "a formula is about one model and slice. Prefixes such as overall., limit, and "
                "min, mean and the like belong under rules."
            )
    return formula


def _sound(entry: Entry, read: dict[str, CustomMetric], uses: dict[str, list[str]]) -> list[str]:
    order = TopologicalSorter(uses)
    try:
        order.prepare()
    except CycleError as error:
        circle = error.args[1][::-1]
        entry[circle[0]].report(f"the formulas go in a circle: {' -> '.join(circle)}.")
    terms: dict[str, int] = {}
    for level in range(MAX_LEVELS + 1):
        for name in order.get_ready():
            if name not in read:
                continue
            size = len(list(walk(read[name].formula))) + sum(terms[used] for used in uses[name])
            if size > MAX_TERMS or level == MAX_LEVELS:
                entry[name].report(
                    f"written out, a formula may have {MAX_TERMS} terms and rest on other "
                    f"formulas {MAX_LEVELS} deep; this one has more."
                )
            else:
                terms[name] = size
                order.done(name)
    return list(terms)
