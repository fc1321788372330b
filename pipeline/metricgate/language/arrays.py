"""A formula's value on NumPy arrays, for searches that evaluate it again and again."""

from collections.abc import Callable
from typing import Any

import numpy as np

from metricgate.language.compiler import ARITHMETIC
from metricgate.language.nodes import Aggregate, Arithmetic, Limit, MetricUse, Node, Number, Unary

_UNARY = {"-": np.negative, "abs": np.abs, "ln": np.log, "sqrt": np.sqrt}


@np.errstate(all="ignore")
def calculate(node: Node, leaf: Callable[[MetricUse | Limit | Aggregate], Any]) -> Any:
    """As `to_polars` would give it, with NaN for undefined."""
    match node:
        case Number():
            return np.float64(node.value)
        case Unary():
            value = _UNARY[node.operator](calculate(node.operand, leaf))
        case Arithmetic():
            left, right = calculate(node.left, leaf), calculate(node.right, leaf)
            value = ARITHMETIC[node.operator](left, right)
        case _:
            assert isinstance(node, MetricUse | Limit | Aggregate)
            value = leaf(node)
    return np.where(np.isfinite(value), value, np.nan)
