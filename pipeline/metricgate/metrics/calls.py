"""A metric call such as `recall(label='cat')`: what it may say, and what it stands for."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, cast

import polars as pl

from metricgate.core.errors import ConfigError, did_you_mean
from metricgate.core.job import PER_CLASS, PER_COLUMN, Direction, Evaluation
from metricgate.core.wording import in_prose
from metricgate.language import parse, references, to_polars, walk
from metricgate.language.nodes import Arithmetic, Call, MetricUse, Node, Unary
from metricgate.metrics import probes
from metricgate.metrics.operating_points import (
    BY,
    OPERATING_POINTS,
    Goal,
    confusion_at,
    too_far_out,
)
from metricgate.metrics.parameters import Parameter
from metricgate.metrics.registry import Metric, find, names_for
from metricgate.metrics.views import Confusion, Estimate, Matrix, Ranked, Rows
from metricgate.metrics.views.estimate import as_estimate, first_reason
from metricgate.metrics.views.matrix import TwoClasses

_CHOICES = {PER_CLASS.argument, PER_COLUMN.argument, "average", *OPERATING_POINTS}
_BEST_OF_MANY = "the best of many thresholds flatters the model, by more than resampling can tell"


def declaration(name: str, evaluation: Evaluation) -> Metric:
    found = find(name, evaluation.task)
    if found is None:
        known = [*names_for(evaluation.task), *evaluation.custom_metrics]
        raise ConfigError(f'unknown metric "{name}".{did_you_mean(name, known)}')
    if not found.serves(evaluation.task):
        raise ConfigError(
            f"{name} is a metric for {in_prose(found.tasks)}, not for {evaluation.task.name}."
        )
    return found


def calls_within(call: Call, evaluation: Evaluation) -> Iterator[Call]:
    """The call itself and, for a custom metric, every call in its formula, at any depth."""
    yield call
    if call.name in evaluation.custom_metrics:
        for reference in references(evaluation.custom_metrics[call.name].formula):
            yield from calls_within(reference.metric, evaluation)


def labels_within(call: Call, evaluation: Evaluation) -> list[str]:
    """The classes that a call names."""
    calls = (each for each in calls_within(call, evaluation) if "label" in dict(each.arguments))
    return [str(dict(canonical(each, evaluation).arguments)["label"]) for each in calls]


def is_of_labels(call: Call, evaluation: Evaluation) -> bool:
    """Whether one confusion matrix is all that it needs, so that any such matrix will do."""
    parts = _open_parts(call, evaluation)
    return bool(parts) and all(each.view in (Confusion, Matrix) for each in parts)


def takes_label(call: Call, evaluation: Evaluation) -> bool:
    """Whether it can be asked of one class, or of one column."""
    parts = _open_parts(call, evaluation) if evaluation.task.rows.per else []
    return bool(parts) and all(
        each.by_class or each.view in (Confusion, Matrix, Ranked) for each in parts
    )


def _open_parts(call: Call, evaluation: Evaluation) -> list[Metric]:
    """The built-in metrics that it comes down to; none if it has chosen a class or a point."""
    calls = list(calls_within(call, evaluation))
    if any(key in _CHOICES for each in calls for key, _ in each.arguments):
        return []
    names = (each.name for each in calls if each.name not in evaluation.custom_metrics)
    return [declaration(name, evaluation) for name in names if not _is_size(name)]


def _is_size(name: str) -> bool:
    return bool((declared := find(name)) and declared.is_size)


def direction(call: Call, evaluation: Evaluation) -> Direction | None:
    if custom := evaluation.custom_metrics.get(call.name):
        return custom.better
    return evaluation.task.rows.direction(declaration(call.name, evaluation), evaluation)


def parameters(name: str, evaluation: Evaluation) -> dict[str, Parameter]:
    """What a metric takes in this task: its own parameters, and a choice of class or point."""
    taken: dict[str, Parameter] = {}
    if name not in evaluation.custom_metrics:
        declared = declaration(name, evaluation)
        taken |= {**declared.parameters, **evaluation.task.rows.choices_of(declared)}
    if (each := evaluation.task.rows.per) and takes_label(Call(name), evaluation):
        taken[each.argument] = Parameter(each.argument, None)
    if evaluation.task.rows.has_threshold and is_of_labels(Call(name), evaluation):
        taken |= OPERATING_POINTS | {BY.name: BY}
    return taken


def canonical(call: Call, evaluation: Evaluation) -> Call:
    """The call with its arguments checked and sorted, and those at their default left out."""
    taken, name = parameters(call.name, evaluation), call.name
    given: dict[str, int | float | str] = {}
    for key, value in call.arguments:
        if key not in taken:
            listed = f"it takes {', '.join(taken)}" if taken else "it takes none"
            hint = did_you_mean(key, taken)
            raise ConfigError(
                f'{name} has no argument "{key}" in a {evaluation.task.name} task: {listed}.{hint}'
            )
        if key == "top" and repr(value) == "1.0":
            raise ConfigError(f"{name}: top=1.0 could be one row or all. For one, write top=1.")
        given[key] = taken[key].read(value, name)
    for key, parameter in taken.items():
        if parameter.required and key not in given:
            raise ConfigError(f"{name} needs {key}, {parameter.wording}: {name}({key}=...).")
    if len(chosen := sorted(_CHOICES & given.keys())) > 1:
        raise ConfigError(f"{name} takes only one of {' and '.join(chosen)}.")
    if taken.get(BY.name) is BY:
        _check_by(name, given, evaluation.weight)
    for key in (key for key in given if taken[key].names_metric):
        given[key] = str(canonical(as_call(str(given[key])), evaluation))
    return Call(name, tuple(sorted(i for i in given.items() if i[1] != taken[i[0]].default)))


def _check_by(name: str, given: Mapping[str, object], weight: str | None) -> None:
    if "by" in given and "top" not in given:
        raise ConfigError(f"{name}: by says what top counts, so it needs top, as in top=1000.")
    if weight and "top" in given and "by" not in given:
        call = f"{name}(top={given['top']}"
        raise ConfigError(
            f"{call}) could count rows or {weight}. Write {call}, by='rows') for a budget of "
            f"alerts, or {call}, by='weight') for sampling weights."
        )


def goal_of(metric: str, rows: Rows) -> Goal:
    """A label metric as something to choose a threshold by."""
    call = as_call(metric)
    if not is_of_labels(call, rows.evaluation):
        raise ConfigError(f"takes a label metric such as f1, or a formula of them, not {call}.")
    if goal := _goal(call, rows):
        return goal
    raise ConfigError(f"needs to know if a higher or a lower {call} is better: it has no `better`.")


def estimate(call: Call, rows: Rows, matrix: TwoClasses | None = None) -> Estimate:
    """The call as expressions over terms. Label metrics read `matrix` in place of the model's."""
    arguments: dict[str, Any] = dict(canonical(call, rows.evaluation).arguments)
    if rows.per and rows.per.argument in arguments:
        rows = replace(rows, label=arguments.pop(rows.per.argument))
    if points := OPERATING_POINTS.keys() & arguments.keys():
        target, by = arguments.pop(key := points.pop()), arguments.pop(BY.name, None)
        plain = Call(call.name, tuple(arguments.items()))
        goal = _goal(plain, rows)
        counts, reason = confusion_at(rows, key, target, goal, by)
        # Rows that choose their own threshold are no longer independent trials.
        is_drawn = key == "threshold"
        found = estimate(plain, rows, TwoClasses(counts, rows.grains, is_drawn))
        if goal and not goal.gains_from and key not in ("threshold", "top"):
            found = replace(found, no_interval=_BEST_OF_MANY)
        return replace(
            found,
            value=pl.when(reason.is_null()).then(found.value),
            reason=pl.coalesce(reason, found.reason),
            withheld=too_far_out(rows, key, target),
        )
    if call.name in rows.evaluation.custom_metrics:
        return _custom(call.name, rows, matrix)
    declared = declaration(call.name, rows.evaluation)
    if rows.evaluation.weight and not declared.weighs:
        raise ConfigError("counts rows, so `weight` has no meaning for it. Remove one of the two.")
    own = {key: value for key, value in arguments.items() if key in declared.parameters}

    def formula(view: object) -> Estimate:
        found = as_estimate(declared.formula(view, **own))
        if declared.denominator:
            return replace(found, denominator=declared.denominator(view, **own))
        return found

    choices = {key: value for key, value in arguments.items() if key not in own}
    found = rows.estimate(declared, formula, choices, matrix)
    if rows.terms.with_replicates and not declared.no_interval and (not matrix or matrix.grains):
        found = probes.within_range(found, declared)
    usual = pl.lit(declared.undefined or "the result is not a finite number")
    return replace(
        found,
        reason=pl.coalesce(found.reason, usual),
        no_interval=found.no_interval or declared.no_interval,
    )


def _custom(name: str, rows: Rows, matrix: TwoClasses | None) -> Estimate:
    formula = rows.evaluation.custom_metrics[name].formula
    parts = {each: estimate(each.metric, rows, matrix) for each in references(formula)}
    reasons = [
        pl.when(~part.value.is_finite().fill_null(False)).then(
            f"{each} is undefined: " + part.reason
        )
        for each, part in parts.items()
        if part.reason is not None
    ]
    barred = [
        f"{each} has none: {part.no_interval}"
        for each, part in parts.items()
        if part.no_interval and not _is_size(each.metric.name)
    ]
    barred += [
        f"{each} runs high through noise, which only its own interval allows for"
        for each, part in parts.items()
        if part.excess is not None
    ]

    if _may_turn(formula, rows.evaluation):
        barred.append(
            "it multiplies a value by itself, and so may have a turning point. For an interval, "
            "write the formula in the rule, or use abs in place of a square"
        )

    def value(moved: Mapping[MetricUse, pl.Expr | None]) -> pl.Expr:
        values = {each: part.value for each, part in parts.items()}
        values |= {each: other for each, other in moved.items() if other is not None}
        return to_polars(formula, lambda leaf: values[cast(MetricUse, leaf)])

    uncertain = {each: part for each, part in parts.items() if not _is_size(each.metric.name)}
    return replace(
        probes.of_formula(value, uncertain),
        withheld=first_reason(*(part.withheld for part in parts.values())),
        reason=pl.coalesce(
            *reasons, pl.lit("the formula divides by zero, or takes ln or sqrt outside its domain")
        ),
        no_interval=barred[0] if barred else None,
    )


def _may_turn(formula: Node, evaluation: Evaluation) -> bool:
    """Near a turning point a formula hardly varies, which would pass for certainty."""

    def is_signed(node: Node) -> bool:
        if isinstance(node, MetricUse):
            is_custom = node.metric.name in evaluation.custom_metrics
            declared = None if is_custom else declaration(node.metric.name, evaluation)
            return not declared or declared.low is None or declared.low < 0
        return isinstance(node, Arithmetic | Unary) and node.operator == "-"

    return any(
        any(map(is_signed, walk(part)))
        and any(
            each in references(part.right) and not _is_size(each.metric.name)
            for each in references(part.left)
        )
        for part in walk(formula)
        if isinstance(part, Arithmetic) and part.operator == "*"
    )


def _goal(call: Call, rows: Rows) -> Goal | None:
    better = direction(call, rows.evaluation)
    if better is None:
        return None

    def merit(counts: Confusion) -> pl.Expr:
        value = estimate(call, rows, TwoClasses(counts)).value
        return value if better == "higher" else -value

    if call.name in rows.evaluation.custom_metrics:
        return Goal(merit, None, any_score=True)
    return Goal(merit, declaration(call.name, rows.evaluation).gains_from, any_score=False)


def as_call(text: str) -> Call:
    node = parse(text)
    if not isinstance(node, MetricUse) or node.scopes:
        raise ConfigError(f'"{text}" is not a metric. Give a formula a name in `custom_metrics`.')
    return node.metric
