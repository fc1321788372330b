"""Looking through, rewriting and printing an expression's tree."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from metricgate.language.nodes import (
    Arithmetic,
    Comparison,
    Extreme,
    Limit,
    Logic,
    Node,
    Number,
    Reference,
    Unary,
)

_BINDING = {"or": 1, "and": 2, "+": 4, "-": 4, "*": 5, "/": 5}
_COMPARISON_BINDING = 3
_TIGHTEST = 6


def is_condition(node: Node) -> bool:
    """Whether it is true or false, rather than a number."""
    return isinstance(node, Comparison | Logic)


def walk(node: Node) -> Iterator[Node]:
    """The node and all below it, parents first, from left to right."""
    yield node
    match node:
        case Extreme() | Unary():
            yield from walk(node.operand)
        case Arithmetic() | Comparison():
            yield from walk(node.left)
            yield from walk(node.right)
        case Logic():
            for operand in node.operands:
                yield from walk(operand)


def references(node: Node) -> list[Reference]:
    """Each metric value that it names, once, from left to right."""
    return list(dict.fromkeys(part for part in walk(node) if isinstance(part, Reference)))


def map_references(node: Node, change: Callable[[Reference], Node]) -> Node:
    """The same tree with each reference replaced by what `change` makes of it."""
    match node:
        case Reference():
            return change(node)
        case Extreme() | Unary():
            return replace(node, operand=map_references(node.operand, change))
        case Arithmetic() | Comparison():
            left, right = map_references(node.left, change), map_references(node.right, change)
            return replace(node, left=left, right=right)
        case Logic():
            return replace(node, operands=tuple(map_references(o, change) for o in node.operands))
    return node


def render(node: Node) -> str:
    """Text that parses back to the same tree."""
    match node:
        case Reference():
            return str(node)
        case Number():
            return repr(node.value).removesuffix(".0")
        case Limit():
            return "limit"
        case Extreme(which=name) | Unary(operator="abs" as name):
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
