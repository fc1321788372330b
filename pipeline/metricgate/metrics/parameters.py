"""The arguments that a metric takes, and the values that each accepts."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

from metricgate.core.errors import ConfigError, did_you_mean
from metricgate.language.nodes import Argument


@dataclass(frozen=True)
class Accepts:
    """Annotates a numeric parameter with the values that it takes."""

    wording: str
    holds: Callable[[float], bool]


ANY_NUMBER = Accepts("a number", math.isfinite)
POSITIVE = Accepts("a number above 0", lambda value: value > 0)
SHARE = Accepts("a share from 0 to 1", lambda value: 0 <= value <= 1)
SOME_SHARE = Accepts("a share above 0, at most 1", lambda value: 0 < value <= 1)


MetricName = Annotated[str, "a metric"]


def whole_number(least: int, most: float = math.inf) -> Accepts:
    wording = f"a whole number from {least}" + (f" to {most}" if most < math.inf else " up")
    return Accepts(wording, lambda value: value == int(value) and least <= value <= most)


@dataclass(frozen=True)
class Parameter:
    name: str
    accepts: Accepts | tuple[str, ...] | None  # numbers, one of some words, or any text
    default: Any = None
    required: bool = False
    names_metric: bool = False

    @property
    def wording(self) -> str:
        if isinstance(self.accepts, tuple):
            return " or ".join(map(repr, self.accepts))
        return "text" if self.accepts is None else self.accepts.wording

    def __str__(self) -> str:
        return self.name if self.default is None else f"{self.name}={self.default!r}"

    def read(self, value: Argument, metric: str) -> int | float | str:
        """The value in its canonical form, in which 2.0 is 2."""
        if isinstance(value, int | float) and abs(value) < 2**53 and value == int(value):
            value = int(value)
        hint = ""
        if self.accepts is None:
            return str(value)
        if isinstance(self.accepts, tuple):
            if str(value) in self.accepts:
                return str(value)
            hint = did_you_mean(str(value), self.accepts)
        elif isinstance(value, int | float) and self.accepts.holds(value):
            return value
        shown = repr(value) if isinstance(value, str) else value
        raise ConfigError(f"{metric}: {self.name} must be {self.wording}, not {shown}.{hint}")


def parameters_of(formula: Callable[..., object]) -> dict[str, Parameter]:
    hints = get_type_hints(formula, include_extras=True)
    parameters = {}
    for name, declared in list(inspect.signature(formula).parameters.items())[1:]:
        hint = hints.get(name, float)
        accepts: Accepts | tuple[str, ...] | None = None if hint is str else ANY_NUMBER
        if hint == MetricName:
            accepts = None
        elif get_origin(hint) is Annotated:
            accepts = get_args(hint)[1]
        elif get_origin(hint) is Literal:
            accepts = get_args(hint)
        required = declared.default is inspect.Parameter.empty
        parameters[name] = Parameter(
            name, accepts, None if required else declared.default, required, hint == MetricName
        )
    return parameters
