"""The tree that an expression parses into."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

Function: TypeAlias = Literal["abs", "ln", "sqrt"]
Statistic: TypeAlias = Literal["min", "max", "mean", "median", "std"]
FUNCTIONS: dict[str, Function] = {name: name for name in get_args(Function)}
STATISTICS: dict[str, Statistic] = {name: name for name in get_args(Statistic)}

Argument: TypeAlias = "int | float | str | Call"
Arguments: TypeAlias = "tuple[tuple[str, Argument], ...]"


@dataclass(frozen=True)
class Call:
    """A name with keyword arguments. Its text is how tables and messages spell it."""

    name: str
    arguments: Arguments = ()

    def __str__(self) -> str:
        listed = ", ".join(
            f"{key}={value!r}" if isinstance(value, str) else f"{key}={value}"
            for key, value in self.arguments
        )
        return f"{self.name}({listed})" if listed else self.name

    def with_argument(self, key: str, value: Argument) -> Call:
        """The same call with one more argument, in the canonical, alphabetical order."""
        return Call(self.name, tuple(sorted({**dict(self.arguments), key: value}.items())))


@dataclass(frozen=True)
class MetricUse:
    """A metric's value, with the prefixes that say whose: `previous.overall.recall`."""

    metric: Call
    scopes: tuple[Call, ...] = ()

    def __str__(self) -> str:
        return ".".join(map(str, (*self.scopes, self.metric)))


@dataclass(frozen=True)
class Number:
    value: float
    in_percent: bool = False  # how it was written: 80% has the value 0.8


@dataclass(frozen=True)
class Limit:
    """This slice's entry in the rule's `limits`."""


@dataclass(frozen=True)
class Blank(Limit):
    """Stands for a number while rules that differ in it are decided together."""

    place: int

    def __str__(self) -> str:
        return f"\0{self.place}\0"  # no rule can say this


@dataclass(frozen=True)
class Aggregate:
    """One figure for all the groups that the rule's `across` names."""

    which: Statistic
    operand: Node


@dataclass(frozen=True)
class Unary:
    operator: Literal["-"] | Function
    operand: Node


@dataclass(frozen=True)
class Arithmetic:
    operator: Literal["+", "-", "*", "/"]
    left: Node
    right: Node


@dataclass(frozen=True)
class Comparison:
    """One comparison. A chain such as `a < b < c` is two, joined by `and`."""

    operator: Literal["<", "<=", ">", ">=", "==", "!="]
    left: Node
    right: Node


@dataclass(frozen=True)
class Logic:
    operator: Literal["and", "or"]
    operands: tuple[Node, ...]


Node: TypeAlias = MetricUse | Number | Limit | Aggregate | Unary | Arithmetic | Comparison | Logic
