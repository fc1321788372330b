"""Checks an SQL expression with sqlglot, and finds its columns and how to read them.

Polars opens files and URLs while it parses a subquery, and an aggregate would see one batch only,
so only listed functions and no query keyword get through. Polars is given the tokens as they were
written: the SQL that sqlglot generates has other functions, casts and escapes.
"""

import re
from collections.abc import Iterable, Iterator

from sqlglot import Token, TokenType, exp

from metricgate.core.errors import ConfigError, did_you_mean
from metricgate.core.wording import quote
from metricgate.sources.column_uses import Use
from metricgate.sources.sql.dialect import NAMES, tokens_of, tree_of

_TEXT_FUNCTIONS = """char_length concat ends_with initcap left length lower ltrim regexp_like
    replace reverse right rtrim split_part starts_with strpos strptime substr substring trim upper
"""
_OTHER_FUNCTIONS = """abs acos asin atan atan2 cbrt ceil ceiling cos degrees div exp floor ln log
    log10 log1p log2 mod pi pow power radians round sign sin sqrt tan trunc
    cast coalesce concat_ws greatest if ifnull least nullif position try_cast
    date date_part date_trunc extract strftime timestamp
    array_get array_length array_mean array_sum"""
FUNCTIONS = frozenset(f"{_TEXT_FUNCTIONS} {_OTHER_FUNCTIONS}".split())
MOST_OPERATIONS = 1_000  # Polars recurses over a chain of them
MOST_DEPTH = 40

_QUERIES = {"select", "table", "with", "values", "join", "union", "except", "intersect", "over"}
_CLOCK = {"now", "current_date", "current_time", "current_timestamp", "localtimestamp"}
_COMPARISONS = (exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE)
_MATCHES = (exp.In, exp.Between, exp.Like, exp.ILike, exp.RegexpLike)


def read(text: str) -> tuple[str, dict[str, Use], list[list[str]]]:
    """The SQL for Polars, the columns in it, and the operands of each comparison."""
    tokens = tokens_of(text)
    written = {token.start: text[token.start : token.end + 1] for token in tokens}
    _check(tokens, [word.lower() for word in written.values()])
    tree = tree_of(tokens, text)
    uses, inputs = _uses(tree), dict[str, Use]()
    columns = (each for each in tree.find_all(exp.Column) if "start" in each.this.meta)
    for start, column in sorted((each.this.meta["start"], each) for each in columns):
        written[start] = '"' + column.name.replace('"', '""') + '"'
        if inputs.get(column.name, "any") == "any":
            inputs[column.name] = uses.get(id(column), "any")
    for start, word in written.items():
        if re.fullmatch(r"\d*\.\d*", word):
            written[start] += "e0"  # or Polars computes with decimals, and rounds after a division
    words = list(written.values())
    comparisons = [
        [" ".join(words[each.meta["tokens"]]) for each in operands if "tokens" in each.meta]
        for operands in _compared(tree)
    ]
    return " ".join(words), inputs, [operands for operands in comparisons if len(operands) > 1]


def _compared(tree: exp.Expr) -> Iterator[Iterable[exp.Expr]]:
    for node in tree.walk():
        if isinstance(node, (*_COMPARISONS, exp.NullSafeEQ, exp.NullSafeNEQ, exp.Between, exp.In)):
            yield node.iter_expressions()
        elif isinstance(node, exp.Case) and node.this:
            yield [node.this, *(branch.this for branch in node.args["ifs"])]


def _check(tokens: list[Token], words: list[str]) -> None:
    in_lists = (TokenType.STRING, TokenType.NUMBER, TokenType.COMMA)
    if sum(token.token_type not in in_lists for token in tokens) > MOST_OPERATIONS:
        raise ConfigError(f"it is too long, at over {MOST_OPERATIONS:,} names and signs.")
    depth = 0
    for n, (token, word) in enumerate(zip(tokens, words, strict=True)):
        before, after = words[n - 1] if n else "", words[n + 1 : n + 2]
        depth += (word in ("(", "[")) - (word in (")", "]"))
        if depth < 0:
            raise ConfigError("a bracket is closed that is not open.")
        if depth > MOST_DEPTH:
            raise ConfigError("it is nested too deep.")
        if word in _QUERIES or (word == "from" and before in ("", "(")):
            raise ConfigError(
                f"{word.upper()} is not allowed, since an expression sees one row at a time."
                " Bring in other data with a join. If it is a column, put it in double quotes."
            )
        if word in _CLOCK:
            raise ConfigError(f"{word} would differ on a rerun. Use '${{as_of}}' instead.")
        is_call = token.token_type in NAMES and after == ["("] and before not in ("as", "::")
        if is_call and word not in FUNCTIONS:
            raise ConfigError(
                f"{quote(word)} is not among the functions allowed, which work on one row at a time"
                f" and open nothing.{did_you_mean(word, FUNCTIONS)}"
            )
    if depth:
        raise ConfigError("a bracket is not closed.")


def _uses(tree: exp.Expr) -> dict[int, Use]:
    """How to read an operand, by its `id`. What stands right beside it shows that."""
    found: dict[Use, list[exp.Expr]] = {"quoted": [], "numeric": [], "any": [], "text": []}
    for node in tree.walk():
        if isinstance(node, exp.Trim | exp.Substring):
            found["text"].append(node.this)
        elif isinstance(node, exp.Anonymous) and node.name.lower() in _TEXT_FUNCTIONS.split():
            found["text"] += node.expressions[:1]
        elif isinstance(node, exp.Add | exp.Sub):  # dates are added and subtracted too
            found["any"] += _neighbours(node)
        elif isinstance(node, exp.Mul | exp.Div | exp.Mod):
            found["numeric"] += _neighbours(node)
        elif isinstance(node, _COMPARISONS + _MATCHES) and len(pair := _neighbours(node)) == 2:
            for one, other in [pair] if isinstance(node, _MATCHES) else [pair, pair[::-1]]:
                if other.is_string or other.is_number:
                    found["quoted" if other.is_string else "numeric"].append(one)
    return {id(node): use for use, nodes in found.items() for node in nodes}  # the later use wins


def _neighbours(operator: exp.Expr) -> list[exp.Expr]:
    """What touches an operator: in `a || b = 2 * c`, those of `=` are `b` and `2`."""
    pair = list(operator.iter_expressions())[:2]
    for n, inward in enumerate(["expression", "this"][: len(pair)]):
        while isinstance(pair[n], exp.Binary):
            pair[n] = pair[n].args[inward]
    return pair
