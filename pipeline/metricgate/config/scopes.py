"""The prefixes of a metric in a rule, which say of which run, model and slice it is."""

import re

from metricgate.config.entry import unknown
from metricgate.config.parameters import read_as_of
from metricgate.core.errors import ConfigError
from metricgate.language.nodes import Call, MetricUse

SCOPES = {
    "previous": "run",
    "last_passed": "run",
    "initial": "run",
    "run": "run",
    "baseline": "model",
    "overall": "slice",
    "slice": "slice",
}


def checked_scopes(reference: MetricUse) -> tuple[Call, ...]:
    chosen: dict[str, Call] = {}
    for scope in reference.scopes:
        if scope.name not in SCOPES:
            raise ConfigError(unknown("prefix", scope.name, SCOPES))
        if (kind := SCOPES[scope.name]) in chosen:
            raise ConfigError(f"{reference} picks the {kind} twice.")
        chosen[kind] = _checked(scope)
    return tuple(chosen.values())


def _checked(scope: Call) -> Call:
    if scope.name == "run":
        return _run(scope)
    if scope.name != "slice":
        if scope.arguments:
            raise ConfigError(f"{scope.name} takes no arguments.")
        return scope
    if not scope.arguments or any(isinstance(v, Call) and v.arguments for _, v in scope.arguments):
        raise ConfigError("slice needs columns and their values, as in slice(split='train').")
    return Call("slice", tuple((column, str(value)) for column, value in scope.arguments))


def _run(scope: Call) -> Call:
    match scope.arguments:
        case (("version", int(version)),) if 1 <= version < 2**63:
            return scope
        case (("as_of", str(moment)),):
            if not re.fullmatch(r"-[1-9][0-9]{0,3}[hdw]", moment):
                try:
                    read_as_of(moment)
                except ConfigError:
                    raise ConfigError(_RUN_FORMS) from None
            return scope
    raise ConfigError(_RUN_FORMS)


_RUN_FORMS = "run takes one of version=12, as_of='2025-03-01' or as_of='-7d' (in h, d or w)."
