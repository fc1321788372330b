"""Finds a comparison that no data could fail, as when a share is written in percent."""

from collections.abc import Collection
from math import inf

from metricgate.language import references, render, walk
from metricgate.language.compiler import TOLERANCE
from metricgate.language.nodes import (
    Arithmetic,
    Comparison,
    Extreme,
    Limit,
    Node,
    Number,
    Reference,
    Unary,
)
from metricgate.metrics.registry import find

_Range = tuple[float, float]


def futile_limit(expect: Node, limits: Collection[float]) -> str | None:
    """What is wrong with the first limit that could not do its job, if there is one."""
    extremes = (min(limits, default=0), max(limits, default=0))
    problems = (
        _lost_in_noise(part) or _never_fails(part, limit)
        for part in walk(expect)
        if isinstance(part, Comparison) and references(part)
        for limit in extremes
    )
    return next(filter(None, problems), None)


def _lost_in_noise(comparison: Comparison) -> str | None:
    for side in (comparison.left, comparison.right):
        if isinstance(side, Number) and 0 < abs(side.value) <= TOLERANCE:
            return (
                f"comparisons forgive {TOLERANCE:g}, so they cannot tell {side.value:g} from 0. "
                "Scale the metric up, as in 1e15 * mse <= 1."
            )
    return None


def _never_fails(comparison: Comparison, limit: float) -> str | None:
    """The very edge of a range is allowed: `recall >= 0` asks that recall is defined."""
    small, large = comparison.left, comparison.right
    if ">" in comparison.operator:
        small, large = large, small
    if comparison.operator in ("==", "!=") or _range(small, limit)[1] >= _range(large, limit)[0]:
        return None
    named = references(comparison)[0]
    low, high = _range(named, limit)
    given = f" with the limit {limit:g}" if Limit() in walk(comparison) else ""
    hint = " Shares are fractions: write 0.05 for 5%." if high < inf else ""
    return (
        f"{render(comparison)} can never fail{given}, as {named.metric} lies between "
        f"{low:g} and {high:g}.{hint}"
    )


def _range(node: Node, limit: float) -> _Range:
    match node:
        case Number():
            return node.value, node.value
        case Limit():
            return limit, limit
        case Reference() if metric := find(node.metric.name):
            return (
                -inf if metric.low is None else metric.low,
                inf if metric.high is None else metric.high,
            )
        case Extreme():
            return _range(node.operand, limit)
        case Unary():
            low, high = _range(node.operand, limit)
            return (-high, -low) if node.operator == "-" else (0, max(-low, high))
        case Arithmetic(operator="+" | "-"):
            left, right = _range(node.left, limit), _range(node.right, limit)
            if node.operator == "-":
                right = -right[1], -right[0]
            return left[0] + right[0], left[1] + right[1]
    return -inf, inf
