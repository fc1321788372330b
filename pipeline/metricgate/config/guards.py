"""The `guards` of a config: which built-in rules are on, and with what settings."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import product
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError, create_model

from metricgate.config.entry import Entry, unknown
from metricgate.config.keys import Section, Share, key
from metricgate.config.rules import plan_reference
from metricgate.config.wanted_metrics import WantedMetrics
from metricgate.core.errors import ConfigError
from metricgate.core.job import Model, Rule
from metricgate.core.task import Task
from metricgate.language import map_references, parse, references
from metricgate.language.nodes import Node
from metricgate.rules.guards import INPUT_GUARDS, guard_docs, known_guards

# For each guard that a config mentions: the settings that it gives, or None if it is off.
GuardSettings = Mapping[str, dict[str, Any] | None]


@cache
def guard_section(name: str) -> type[Section]:
    guard = known_guards().get(name)
    settings = guard.settings if guard else {}
    fields: dict[str, Any] = {
        "severity": (Literal["warn", "fail"], key("The status of a violation.", "warn")),
        **{s: (Share, key(guard_docs()[name], default)) for s, default in settings.items()},
    }
    return create_model(name, __base__=Section, **fields)


def read_guards(entry: Entry, given: object, task: Task | None) -> GuardSettings:
    if given is None:
        return {}
    if (switch := as_switch(given)) is not None:
        return {name: {} if switch else None for name in guard_docs()}
    if not isinstance(given, dict):
        entry.report("guards must be false, or a mapping such as {inverted_scores: false}.")
        return {}
    settings: dict[str, dict[str, Any] | None] = {}
    for name, value in given.items():
        if name not in guard_docs():
            entry[name].report(unknown("guard", name, guard_docs()))
        elif (switch := as_switch(value)) is not None:
            settings[name] = {} if switch else None
        elif task and name not in (*INPUT_GUARDS, *(guard.name for guard in task.guards)):
            entry[name].report(f"the guard {name} does not apply to {task} evaluations.")
        elif section := entry[name].read(guard_section(name), "severity"):
            settings[name] = section.model_dump(exclude_unset=True)
    return settings


def guard_rules(plan: WantedMetrics, shared: GuardSettings, own: GuardSettings) -> list[Rule]:
    """The guards that are on, each for the models that have what it needs."""
    rules = []
    models = plan.models()
    for guard in plan.evaluation.task.guards:
        if (settings := _in_force(guard.name, shared, own)) is None:
            continue
        expect = parse(guard.expect.format_map({**guard.settings, **settings}))
        if judged := [m for m in models if guard.applies(m) and _has_metrics(expect, m, plan)]:
            rules.append(
                Rule(
                    name=guard.name,
                    expect=_planned(expect, judged, plan),
                    severity=settings.get("severity", "warn"),
                    models=tuple(model.name for model in judged),
                    guard=True,
                )
            )
    return rules


def input_guards(
    shared: GuardSettings, evaluations: Sequence[GuardSettings]
) -> dict[str, Literal["warn", "fail"]]:
    """These judge the whole run, so the strictest of the evaluations' settings holds."""
    severities: dict[str, Literal["warn", "fail"]] = {}
    for name, own in product(INPUT_GUARDS, evaluations):
        if (given := _in_force(name, shared, own)) is not None and severities.get(name) != "fail":
            severities[name] = given.get("severity", "warn")
    return severities


def _in_force(name: str, shared: GuardSettings, own: GuardSettings) -> dict[str, Any] | None:
    inherited = shared.get(name, {})
    if name not in own:
        return inherited
    return None if (settings := own[name]) is None else (inherited or {}) | settings


def as_switch(given: object) -> bool | None:
    with suppress(ValidationError):
        return TypeAdapter(bool).validate_python(given)
    return None


def _has_metrics(expect: Node, model: Model, plan: WantedMetrics) -> bool:
    scopes = [scope.name for each in references(expect) for scope in each.scopes]
    if "baseline" in scopes and plan.evaluation.baseline in (None, model.name):
        return False
    try:
        return all(plan.canonical(r.metric, [model], for_all=True) for r in references(expect))
    except ConfigError:
        return False


def _planned(expect: Node, models: list[Model], plan: WantedMetrics) -> Node:
    return map_references(expect, lambda r: plan_reference(r, models, plan, each=None)[0])
