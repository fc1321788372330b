"""Looking through, rewriting and printing an expression's tree."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from decimal import Decimal

from metricgate.language.nodes import (
    Aggregate,
    Arithmetic,
    Blank,
    Comparison,
    Limit,
    Logic,
    MetricUse,
    Node,
    Number,
    Unary,
)

_BINDING = {"or": 1, "and": 2, "+": 4, "-": 4, "*": 5, "/": 5}
_COMPARISON_BINDING = 3
_TIGHTEST = 6


def is_condition(node: Node) -> bool:
    """Whether it is true or false, rather than a number."""
    return isinstance(node, Comparison | Logic)


def children(node: Node) -> tuple[Node, ...]:
    match node:
        case Aggregate() | Unary():
            return (node.operand,)
        case Arithmetic() | Comparison():
            return node.left, node.right
        case Logic():
            return node.operands
    return ()


def walk(node: Node, stop: Callable[[Node], bool] = lambda _: False) -> Iterator[Node]:
    """The node and all below it, parents first, from left to right, but nothing below a `stop`."""
    yield node
    for child in () if stop(node) else children(node):
        yield from walk(child, stop)


def references(node: Node) -> list[MetricUse]:
    """Each metric value that it names, once, from left to right."""
    return list(dict.fromkeys(part for part in walk(node) if isinstance(part, MetricUse)))


def rewrite(node: Node, change: Callable[[Node], Node | None]) -> Node:
    """The same tree, but for the outermost parts of which `change` makes something."""
    if changed := change(node):
        return changed
    match node:
        case Aggregate() | Unary():
            return replace(node, operand=rewrite(node.operand, change))
        case Arithmetic() | Comparison():
            return replace(node, left=rewrite(node.left, change), right=rewrite(node.right, change))
        case Logic():
            return replace(node, operands=tuple(rewrite(each, change) for each in node.operands))
    return node


def map_references(node: Node, change: Callable[[MetricUse], Node]) -> Node:
    """The same tree with each reference replaced by what `change` makes of it."""
    return rewrite(node, lambda part: change(part) if isinstance(part, MetricUse) else None)


def render(node: Node) -> str:
    """Text that parses back to the same tree."""
    match node:
        case MetricUse() | Blank():
            return str(node)
        case Number(in_percent=True):
            return f"{Decimal(repr(node.value)).scaleb(2).normalize():f}%"
        case Number():
            return repr(node.value).removesuffix(".0")
        case Limit():
            return "limit"
        case Aggregate(which=name) | Unary(operator="abs" | "ln" | "sqrt" as name):
            return f"{name}({render(node.operand)})"
        case Unary():
            return f"-{_enclosed(node.operand, _TIGHTEST)}"
        case Arithmetic() | Comparison():
            binding = _binding(node)
            left, right = _enclosed(node.left, binding), _enclosed(node.right, binding + 1)
            return f"{left} {node.operator} {right}"
        case Logic():
            parts = (_enclosed(operand, _binding(node) + 1) for operand in node.operands)
            return f" {node.operator} ".join(parts)


def _binding(node: Node) -> int:
    if isinstance(node, Arithmetic | Logic):
        return _BINDING[node.operator]
    return _COMPARISON_BINDING if isinstance(node, Comparison) else _TIGHTEST


def _enclosed(node: Node, least_binding: int) -> str:
    return render(node) if _binding(node) >= least_binding else f"({render(node)})"
