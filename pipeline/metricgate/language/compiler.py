"""Tree to Polars expression. An undefined value is null, and null never turns into an answer."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import reduce
from math import inf, nan
from typing import TYPE_CHECKING

from metricgate.language.nodes import (
    Aggregate,
    Arithmetic,
    Comparison,
    Limit,
    Logic,
    MetricUse,
    Node,
    Number,
    Unary,
)

if TYPE_CHECKING:
    import polars as pl

TOLERANCE = 1e-12
ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_UNARY: dict[str, Callable[[pl.Expr], pl.Expr]] = {
    "-": operator.neg,
    "abs": operator.abs,
    "ln": lambda value: _finite(value.log()),
    "sqrt": lambda value: _finite(value.sqrt()),
}


def to_polars(node: Node, leaf: Callable[[MetricUse | Limit | Aggregate], pl.Expr]) -> pl.Expr:
    """A Float64 or Boolean expression; `leaf` says where the values that it names are."""
    import polars as pl  # reading a config needs the language, but not Polars

    match node:
        case Number():
            return pl.lit(node.value, pl.Float64)
        case MetricUse() | Limit() | Aggregate():
            return _finite(leaf(node).cast(pl.Float64))
        case Unary():
            return _UNARY[node.operator](to_polars(node.operand, leaf))
        case Arithmetic():
            left, right = to_polars(node.left, leaf), to_polars(node.right, leaf)
            return _finite(ARITHMETIC[node.operator](left, right))
        case Comparison():
            return compare(node.operator, to_polars(node.left, leaf), to_polars(node.right, leaf))
        case Logic():
            # Counted, since Polars' own `true | null` is true and `false & null` is false.
            flags = (to_polars(operand, leaf).cast(pl.Int32) for operand in node.operands)
            needed = len(node.operands) if node.operator == "and" else 1
            return reduce(operator.add, flags) >= needed


def _finite(value: pl.Expr) -> pl.Expr:
    # `when(...).then(...)` would name the value twice, and so double the tree at every step.
    return value.replace([inf, -inf, nan], [None, None, None])


def compare(symbol: str, left: pl.Expr, right: pl.Expr) -> pl.Expr:
    """Forgives the rounding of the larger of 1 and the left side."""
    gap = left - right
    noise = TOLERANCE * left.abs().clip(lower_bound=1)
    match symbol:
        case ">":
            return gap > noise
        case ">=":
            return gap >= -noise
        case "<":
            return gap < -noise
        case "<=":
            return gap <= noise
        case "==":
            return gap.abs() <= noise
    return gap.abs() > noise
