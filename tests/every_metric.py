"""Calls of every registered metric, derived from its declaration, so a new one is covered too."""

from functools import cache
from itertools import product

from metricgate.core.errors import ConfigError
from metricgate.core.job import Evaluation, Model
from metricgate.core.task import known_tasks
from metricgate.language.nodes import Call
from metricgate.metrics import registry, resolve
from metricgate.metrics.calls import parameters
from synthetic import CLASSES

_NUMBERS = (0.3, 2, 1.5, 1, 0, -1, 3, 25)
_TEXTS = {"label": ["bee"], "metric": ["f1", "youden_j", "error_rate"]}


def _values(parameter):
    if isinstance(parameter.accepts, tuple):
        return parameter.accepts
    if parameter.accepts is None:
        return _TEXTS[parameter.name]
    if parameter.name in ("threshold", "recall", "fpr"):
        return [0.3]
    if parameter.name in ("precision", "top"):
        return {"precision": [0.5], "top": [0.3, 25]}[parameter.name]
    return [number for number in _NUMBERS if parameter.accepts.holds(number)][:6]


@cache
def calls(task, weighted=False):
    """Each metric of the task, plain and with each value of each argument that it takes."""
    scores = dict.fromkeys(CLASSES, "p") if task == "multiclass" else None
    model = Model("model", prediction="p", score="p" if task == "binary" else None, scores=scores)
    evaluation = Evaluation(
        "test",
        "data",
        known_tasks()[task],
        "y",
        (model,),
        classes=tuple(scores or ()),
        weight="w" * weighted or None,
        settings={"noise": None},
    )
    return calls_of(evaluation)


def calls_of(evaluation, values={}):  # noqa: B006
    """`values` gives those to try of an argument, by its name, where the usual ones will not do."""
    task, weighted, model = evaluation.task.name, evaluation.weight, evaluation.models[0]
    found = {}
    for metric in registry().values():
        name = metric.name
        if task not in metric.tasks or metric.family == "installed":
            continue
        taken = [p for p in parameters(name, evaluation).values() if p.name != "by"]
        required = [
            [(p.name, value) for value in values.get(p.name) or _values(p)]
            for p in taken
            if p.required
        ]
        optional = [
            [(p.name, value)]
            for p in taken
            if not p.required
            for value in values.get(p.name) or _values(p)
        ]
        if weighted:
            tops = [each for each in optional if each[0][0] == "top"]
            optional = [each for each in optional if each not in tops]
            optional += [[*top, ("by", by)] for top in tops for by in ("rows", "weight")]
        for at, needed in enumerate(product(*required)):
            for extra in [[], *optional] if at == 0 else [[]]:
                try:
                    call = resolve(Call(name, (*needed, *extra)), evaluation, model)
                except ConfigError as error:
                    assert "`weight` has no meaning" in str(error) or "one class" in str(error)
                else:
                    found[str(call)] = call
    return found
