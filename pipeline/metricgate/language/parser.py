"""Text to tree. Python's own parser reads it, and only the language's few forms are let through."""

import ast
import re
import sys
import warnings
from decimal import Decimal
from itertools import pairwise
from typing import Literal, NoReturn

from metricgate.core.errors import ConfigError
from metricgate.language.nodes import (
    FUNCTIONS,
    STATISTICS,
    Aggregate,
    Argument,
    Arithmetic,
    Call,
    Comparison,
    Limit,
    Logic,
    MetricUse,
    Node,
    Number,
    Unary,
)
from metricgate.language.trees import is_condition, render

MAX_LENGTH = 4000
MAX_DEPTH = 64
QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|(?P<unclosed>['"].*)""", re.DOTALL)

# Python has one kind of number with a suffix, so its parser is given 80% as the imaginary 80j.
_SUFFIXED = re.compile(
    QUOTED.pattern
    + r"|(?<![\w.])(?P<digits>(?:\d[\d_]*+\.?[\d_]*+|\.\d[\d_]*+)(?:[eE][-+]?\d+)?)"
    + r"(?P<suffix>\s*%|[jJ])",
    re.DOTALL,
)

_ARITHMETIC: dict[type[ast.operator], Literal["+", "-", "*", "/"]] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
}
_COMPARISONS: dict[type[ast.cmpop], Literal["<", "<=", ">", ">=", "==", "!="]] = {
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "==",
    ast.NotEq: "!=",
}
_MEANT = {"log": "ln", "avg": "mean", "average": "mean", "sd": "std", "stdev": "std"}
_SLIPS = {
    r"=>|=<|[≥≤]": "Write >= or <=.",
    r"&|\||\bAND\b|\bOR\b": "Join conditions with and, or.",
    r"\d,\d": "Write decimals with a point.",
    r"^[^(]*[^<>=!]=[^=]": "To compare, write ==, >= or <=.",
}


def parse(text: str) -> Node:
    """The tree of an expression, or a ConfigError that says what is wrong but not where."""
    if len(text) > MAX_LENGTH:
        raise ConfigError(
            f"the expression has {len(text):,} characters; the limit is {MAX_LENGTH:,}."
        )
    line = re.sub(r"[\r\n]+", " ", text).strip()
    bare = QUOTED.sub("''", line)
    if "#" in bare:  # Python would drop all that follows it
        raise ConfigError(f"cannot read {line!r}: an expression holds no # comment.")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(_SUFFIXED.sub(_for_python, line), mode="eval").body
        _check_depth(tree)
        return _node(tree)
    except (RecursionError, MemoryError):
        cause = f"it is nested more than {MAX_DEPTH} deep"
    except SyntaxError as error:
        cause = error.msg.split(". ")[0].rstrip(".") if line else "it is empty"
    except ValueError:
        cause = "it holds a character that is not text"
    hint = next((f" {hint}" for slip, hint in _SLIPS.items() if re.search(slip, bare)), "")
    shown = line if len(line) <= 120 else line[:117] + "..."
    raise ConfigError(f"cannot read {shown!r}: {cause}.{hint}")


def from_percent(number: float) -> float:
    """In decimal, so that 1.1% is the very number that 0.011 is."""
    return float(Decimal(repr(number)).scaleb(-2))


def _for_python(found: re.Match[str]) -> str:
    if not found["digits"]:
        return found[0]
    if "%" not in found["suffix"]:
        raise SyntaxError(f"`{found[0]}` is not a number")
    return f"{found['digits']}j "


def _check_depth(tree: ast.AST) -> None:
    level = [tree]
    for _ in range(MAX_DEPTH + 2):  # a leaf's context is a level of its own
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise RecursionError


def _refuse(tree: ast.AST, cause: str) -> NoReturn:
    text = _SUFFIXED.sub(
        lambda found: f"{found['digits']}%" if found["digits"] else found[0], ast.unparse(tree)
    )
    raise SyntaxError(f"`{text}` {cause}")


def _node(tree: ast.expr) -> Node:
    if (literal := _literal_number(tree)) is not None:
        return Number(float(literal), _is_percent(tree))
    match tree:
        case ast.Name(id="limit"):
            return Limit()
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return Unary("-", _quantity(operand))
        case ast.UnaryOp(op=ast.UAdd(), operand=operand):
            return _quantity(operand)
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _ARITHMETIC:
            return Arithmetic(_ARITHMETIC[type(op)], _quantity(left), _quantity(right))
        case ast.Compare(ops=ops) if all(type(op) in _COMPARISONS for op in ops):
            sides = pairwise(map(_quantity, (tree.left, *tree.comparators)))
            links = tuple(
                Comparison(_COMPARISONS[type(op)], *pair)
                for op, pair in zip(ops, sides, strict=True)
            )
            return links[0] if len(links) == 1 else Logic("and", links)
        case ast.BoolOp(op=op, values=values):
            return Logic("and" if isinstance(op, ast.And) else "or", tuple(map(_condition, values)))
        case ast.Call(func=ast.Name(id=name)) if name in FUNCTIONS or name in STATISTICS:
            if len(tree.args) != 1 or tree.keywords:
                _refuse(tree, f"must hold one value, as in {name}(recall)")
            inner = _quantity(tree.args[0])
            if name in FUNCTIONS:
                return Unary(FUNCTIONS[name], inner)
            return Aggregate(STATISTICS[name], inner)
        case ast.Name() | ast.Call() | ast.Attribute():
            *scopes, metric = _calls(tree)
            return MetricUse(metric, tuple(scopes))
        case ast.Constant(value=str()):
            _refuse(tree, "is text, which belongs only in an argument such as label='cat'")
    allowed = f"metrics, numbers, + - * /, {', '.join(FUNCTIONS)}, comparisons, and, or"
    _refuse(tree, f"is not allowed: use {allowed}")


def _quantity(tree: ast.expr) -> Node:
    node = _node(tree)
    if is_condition(node):
        _refuse(tree, "is a condition, where a number is needed")
    return node


def _condition(tree: ast.expr) -> Node:
    node = _node(tree)
    if not is_condition(node):
        _refuse(tree, f"needs a comparison of its own, as in {render(node)} >= 0.8")
    return node


def _literal_number(tree: ast.expr) -> int | float | None:
    match tree:
        case ast.Constant(value=int() | float() | complex() as value) if not isinstance(
            value, bool
        ):
            if abs(value) > sys.float_info.max:
                raise SyntaxError("a number in it is too large")
            return from_percent(value.imag) if isinstance(value, complex) else value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant() as operand):
            size = _literal_number(operand)
            return None if size is None else -size
    return None


def _is_percent(literal: ast.expr) -> bool:
    constants = (part for part in ast.walk(literal) if isinstance(part, ast.Constant))
    return isinstance(next(constants).value, complex)


def _calls(tree: ast.expr) -> list[Call]:
    """The links of `run(version=3).overall.fbeta(beta=2)`, from left to right."""
    head = tree.func if isinstance(tree, ast.Call) else tree
    arguments = _arguments(tree) if isinstance(tree, ast.Call) else ()
    match head:
        case ast.Name(id=name):
            return [Call(name, arguments)]
        case ast.Attribute(value=owner, attr=name):
            return [*_calls(owner), Call(name, arguments)]
    _refuse(head, "is not a metric's name")


def _arguments(tree: ast.Call) -> tuple[tuple[str, Argument], ...]:
    named = {keyword.arg: _argument(keyword.value) for keyword in tree.keywords if keyword.arg}
    if tree.args:
        _refuse(tree, _unnamed_argument(tree))
    if len(named) != len(tree.keywords):
        _refuse(tree, "must name each argument once")
    return tuple(sorted(named.items()))


def _unnamed_argument(tree: ast.Call) -> str:
    """A metric's arguments are mostly plain numbers or text, and a function's are not."""
    advice = "needs a name for each argument, as in fbeta(beta=2)"
    is_plain = all(isinstance(each, ast.Constant) or _literal_number(each) for each in tree.args)
    name = ast.unparse(tree.func)
    if is_plain and name.lower() not in (*_MEANT, *FUNCTIONS):
        return advice
    functions = ", ".join([*FUNCTIONS, *STATISTICS])
    meant = _MEANT.get(last := name.rpartition(".")[2].lower(), last)
    if meant in FUNCTIONS or meant in STATISTICS:
        return f"has no function {name}: write {meant}(...), with any prefix inside it"
    return f"is none of the functions {functions}; a metric {advice}"


def _argument(tree: ast.expr) -> Argument:
    if (number := _literal_number(tree)) is not None:
        if _is_percent(tree) and abs(number) > 1:  # top=200% would be two rows
            _refuse(tree, "is more than an argument in percent can be")
        return number
    match tree:
        case ast.Constant(value=bool() as flag):
            return str(flag).lower()
        case ast.Constant(value=str() as text):
            text.encode()  # an escape can spell half a surrogate pair, which no table can store
            return text
        case ast.Name() | ast.Call(func=ast.Name()):
            [call] = _calls(tree)
            if any(isinstance(inner, Call) and inner.arguments for _, inner in call.arguments):
                _refuse(tree, "nests calls too deeply to be an argument")
            return call
    _refuse(tree, "cannot be an argument: give a number, quoted text or a metric")
