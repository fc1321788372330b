"""Arithmetic on spans: between what a result lies, given between what its operands lie."""

from typing import Any, TypeAlias

import numpy as np

Span: TypeAlias = tuple[Any, Any]  # the low and the high end: two numbers, or two arrays


@np.errstate(all="ignore")
def apply(operator: str, *operands: Span) -> Span:
    """The span of a `Unary` or an `Arithmetic`. An end that nothing limits is infinite."""
    match operator, operands:
        case "-", [(low, high)]:
            return -high, -low
        case "abs", [(low, high)]:
            return np.maximum(np.maximum(low, -high), 0), np.maximum(-low, high)
        case "ln" | "sqrt", [(low, high)]:
            function = np.log if operator == "ln" else np.sqrt
            return function(np.maximum(low, 0)), function(np.maximum(high, 0))
        case "+", [left, right]:
            return left[0] + right[0], left[1] + right[1]
        case "-", [left, right]:
            return apply("+", left, apply("-", right))
        case "/", [left, (low, high)]:
            has_pole = (low < 0) & (high >= 0)
            inverse = np.where(has_pole, -np.inf, np.divide(1, high))
            return apply("*", left, (inverse, np.where(has_pole, np.inf, np.divide(1, low + 0.0))))
    left, right = operands
    corners = np.array(np.broadcast_arrays(*(a * b for a in left for b in right)), np.float64)
    corners[np.isnan(corners)] = 0  # 0 times no limit
    return corners.min(axis=0), corners.max(axis=0)
