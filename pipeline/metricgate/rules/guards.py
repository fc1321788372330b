"""The built-in rules, which catch a model that looks better than it is."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from metricgate.core.job import Model
from metricgate.core.tables import OVERALL
from metricgate.core.task import known_tasks
from metricgate.metrics import Measured

# These are about a run's data and not a model, so they have no expression.
STALE_INPUT, UNUSED_LABELS = "stale_input", "unused_labels"
INPUT_GUARDS = {
    STALE_INPUT: "A later, explicit as_of has the same predictions as an earlier run.",
    UNUSED_LABELS: "Some rows of the joined dataset that holds the truth match no prediction.",
}


@dataclass(frozen=True)
class Guard:
    """A rule on all rows. It judges the models that it `applies` to and that have its metrics."""

    name: str
    doc: str
    expect: str  # `{setting}` stands for that setting's value
    alarm: Callable[[Measured, Model], str]  # what happened, why it misleads, and what to do
    settings: Mapping[str, float] = field(default_factory=dict)  # defaults, each from 0 to 1
    applies: Callable[[Model], bool] = lambda _: True


def known_guards() -> dict[str, Guard]:
    """Tasks that share a guard's name share its meaning and settings."""
    return {guard.name: guard for task in known_tasks().values() for guard in task.guards}


def guard_docs() -> dict[str, str]:
    return {**{name: guard.doc for name, guard in known_guards().items()}, **INPUT_GUARDS}


def overall_values(measured: Measured, model: Model) -> dict[str, float]:
    own = measured.of_model(model.name).filter(slice=OVERALL)
    return dict(own.select("metric", "value").rows())
