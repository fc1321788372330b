"""Finds a limit that was meant in percent, on a metric whose range does not give that away."""

from collections.abc import Mapping

import polars as pl

from metricgate.core.job import CustomMetric
from metricgate.language import references, render, to_polars, walk
from metricgate.language.nodes import (
    Aggregate,
    Arithmetic,
    Comparison,
    MetricUse,
    Node,
    Number,
    Unary,
)
from metricgate.metrics.registry import find

Customs = Mapping[str, CustomMetric]

_LEAST_IN_DOUBT = 2
_PERCENT = 100


class _InDoubt(Exception):
    """Carries the message out of the formula that it is about."""


def missing_percent(expect: Node, customs: Customs) -> str | None:
    """What is wrong with the first number that such a metric meets bare, as in `wape <= 10`."""
    try:
        for part in walk(expect):
            if isinstance(part, Comparison):
                _scale(part, customs)
    except _InDoubt as doubt:
        return str(doubt)
    return None


def _scale(node: Node, customs: Customs) -> float | None:
    """How many times such a fraction the node is: 1 for `wape`, 100 for `100 * wape`."""
    match node:
        case MetricUse() if custom := customs.get(node.metric.name):
            return _scale(custom.formula, customs)
        case MetricUse() if (declared := find(node.metric.name)) and declared.often_in_percent:
            return 1
        case Aggregate() | Unary():
            inner = _scale(node.operand, customs)
            return None if isinstance(node, Unary) and node.operator in ("ln", "sqrt") else inner
        case Arithmetic() | Comparison():
            left, right = _scale(node.left, customs), _scale(node.right, customs)
            if left and right:
                both = {"+": left + right, "*": None, "/": None}
                return both.get(node.operator, max(left, right))
            scale, other = (left, node.right) if left else (right, node.left)
            return _beside_number(node, scale, other) if scale and not references(other) else None
    return None


def _beside_number(node: Arithmetic | Comparison, scale: float, number: Node) -> float | None:
    size = abs(pl.select(to_polars(number, lambda _: pl.lit(None))).item() or 0)
    if node.operator == "*":
        return scale * size
    if node.operator == "/":
        return scale / size if size and number is node.right else None
    marked = (part.value for part in walk(number) if isinstance(part, Number) and part.in_percent)
    is_marked = any(abs(value) >= _LEAST_IN_DOUBT for value in marked)
    if scale < _PERCENT and size >= _LEAST_IN_DOUBT * scale and not is_marked:
        share = size / scale
        choice = f"{render(Number(size / _PERCENT, True))}, or {render(Number(size, True))}"
        raise _InDoubt(
            f"in {render(node)}, {size:g} stands for {share * _PERCENT:g}%, as "
            f"{references(node)[0].metric} is a fraction. Write {choice} if you do mean that."
        )
    return scale
