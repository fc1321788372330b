"""Finds what a comparison in proportion takes to be positive.

"5% more than the baseline" is written `r2 >= 1.05 * baseline.r2` or `r2 / baseline.r2 >= 1.05`.
Where the baseline's R² is negative, both are met by a worse model.
"""

from collections import defaultdict
from collections.abc import Iterator

import polars as pl

from metricgate.language import references, to_polars, walk
from metricgate.language.nodes import (
    Aggregate,
    Arithmetic,
    Call,
    Comparison,
    MetricUse,
    Node,
    Unary,
)

_SOME_FACTOR = 0.7318  # stands for a value that only the data know


def must_not_be_negative(expect: Node, within: Aggregate | None) -> list[Node]:
    """Among the parts of one aggregate, or else among those outside of all."""
    found: list[Node] = []
    for comparison in walk(expect):
        if not (isinstance(comparison, Comparison) and _sets_side_by_side(comparison)):
            continue
        parts = list(walk(comparison, stop=_is_size))
        if within is None or within in parts:
            scaled = _scaled_metrics(comparison)
            for part in walk(within.operand if within else comparison, stop=_is_closed):
                if isinstance(part, Arithmetic):
                    found += _taken_as_positive(part, scaled)
    return list(dict.fromkeys(found))


def _sets_side_by_side(comparison: Comparison) -> bool:
    """Whether it reads another run, model, slice or group. On its own values it is arithmetic."""
    has_groups = any(isinstance(part, Aggregate) for part in walk(comparison))
    return has_groups or any(reference.scopes for reference in references(comparison))


def _is_size(node: Node) -> bool:
    return isinstance(node, Unary) and node.operator == "abs"


def _is_closed(node: Node) -> bool:
    return _is_size(node) or isinstance(node, Aggregate)


def _taken_as_positive(node: Arithmetic, scaled: set[Call]) -> Iterator[Node]:
    if node.operator == "/" and references(node.right):
        yield node.right
    for side, factor in _factorings(node):
        if (_metrics(side) - _metrics(factor)) & scaled:
            yield side


def _scaled_metrics(comparison: Comparison) -> set[Call]:
    """Those whose values are set against each other with unequal weights.

    `100 * r2 >= 100 * baseline.r2 + 5` only changes the unit, and holds for any sign.
    """
    margin = Arithmetic("-", comparison.left, comparison.right)
    scaled = set()
    for metric in _metrics(margin):
        weights: defaultdict[object, float] = defaultdict(float)
        for value, weight in _weights(margin, metric):
            weights[value] += weight
        gains = sum(weight for weight in weights.values() if weight > 0)
        losses = -sum(weight for weight in weights.values() if weight < 0)
        if gains and losses and abs(gains - losses) > 1e-9 * gains:
            scaled.add(metric)
    return scaled


def _weights(node: Node, metric: Call, weight: float = 1) -> Iterator[tuple[object, float]]:
    """The values of a metric that the node adds up, each with its factor."""
    match node:
        case MetricUse() if node.metric == metric:
            yield node, weight
        case Aggregate() if node.which != "std":
            for value, inner in _weights(node.operand, metric, weight):
                yield (node.which, value), inner
        case Unary(operator="-"):
            yield from _weights(node.operand, metric, -weight)
        case Arithmetic(operator="+" | "-"):
            yield from _weights(node.left, metric, weight)
            yield from _weights(node.right, metric, weight if node.operator == "+" else -weight)
        case Arithmetic():
            for side, factor in _factorings(node):
                if metric in _metrics(side) - _metrics(factor) and (size := _size(factor)):
                    times = size if node.operator == "*" else 1 / size
                    yield from _weights(side, metric, weight * times)


def _factorings(node: Arithmetic) -> list[tuple[Node, Node]]:
    """The ways to read it as something that is scaled, and what scales it."""
    ways = {"*": [(node.left, node.right), (node.right, node.left)], "/": [(node.left, node.right)]}
    return ways.get(node.operator, [])


def _metrics(node: Node) -> set[Call]:
    return {reference.metric for reference in references(node)}


def _size(factor: Node) -> float | None:
    size: float | None = pl.select(to_polars(factor, lambda _: pl.lit(_SOME_FACTOR))).item()
    return size
