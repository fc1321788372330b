"""SQL expressions over one row at a time, for `columns` and `where`.

Polars opens files and URLs while it parses a subquery, and an aggregate would see one batch only.
So the text is split into tokens first, and only listed functions and no query keyword get through.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import polars as pl

from metricgate.errors import ConfigError, did_you_mean
from metricgate.sources.needs import Use
from metricgate.wording import quote

_TEXT_FUNCTIONS = """char_length concat ends_with initcap left length lower ltrim regexp_like
    replace reverse right rtrim split_part starts_with strpos strptime substr substring trim upper
"""
_OTHER_FUNCTIONS = """abs acos asin atan atan2 cbrt ceil ceiling cos degrees div exp floor ln log
    log10 log1p log2 mod pi pow power radians round sign sin sqrt tan trunc
    cast coalesce concat_ws greatest if ifnull least nullif position try_cast
    date date_part date_trunc extract strftime timestamp
    array_get array_length array_mean array_sum"""
FUNCTIONS = frozenset(f"{_TEXT_FUNCTIONS} {_OTHER_FUNCTIONS}".split())
MOST_TOKENS = 20_000
MOST_OPERATIONS = 1_000  # Polars recurses over a chain of them
MOST_DEPTH = 40

_WORDS = {"and", "or", "not", "xor", "in", "is", "like", "ilike", "between", "case", "when", "then"}
_WORDS |= {"else", "as", "distinct", "from", "for", "escape", "interval", "both", "leading"}
_WORDS |= {"trailing", "regexp", "rlike"}
_VALUES = {"true", "false", "null", "end"}
_QUERIES = {"select", "table", "with", "values", "join", "union", "except", "intersect", "over"}
_CLOCK = {"now", "current_date", "current_time", "current_timestamp", "localtimestamp"}
_TOKEN = re.compile(
    r"""(?P<space>\s+|--[^\n\r]*|/\*[^*/]*\*/)
    | (?P<text>'(?:[^']|'')*')
    | (?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)
    | (?P<name>(?:[^\W\d]\w*|"(?:[^"]|"")+")(?:\.(?:[^\W\d]\w*|"(?:[^"]|"")+"))*)
    | (?P<sign>::|<=>|<>|!=|<=|>=|==|\|\||!~\*?|~\*?|/(?!\*)|[-+*%=<>(),\[\]])""",
    re.VERBOSE,
)
_NAME_PART = re.compile(r'"((?:[^"]|"")+)"|(\w+)')
# What stands around a column shows how to read it. Each token is one letter: see `_shape`.
_AGAINST_TEXT = (r"(?:=|~|i\(|<|b)'", r"'[=<]$")
_AGAINST_NUMBER = (r"(?:[=<b]|i\()\+?0|\*", r"(?:0[=<]|\*)$")


@dataclass(frozen=True)
class Expression:
    place: str
    sql: str  # rebuilt from the tokens, with each column in quotes
    inputs: Mapping[str, Use]


def parse(text: str, place: str) -> Expression:
    tokens = list(_tokens(text, place))
    words = [token.lower() for _, token in tokens]
    operations = [word for kind, word in tokens if kind in ("name", "sign") and word != ","]
    if len(operations) > MOST_OPERATIONS:
        raise ConfigError(f"{place}: it is too long, at over {MOST_OPERATIONS:,} names and signs.")
    shapes = "".join(_shape(kind, word) for (kind, _), word in zip(tokens, words, strict=True))
    written: list[str] = []
    inputs: dict[str, Use] = {}
    depth, after_value = 0, False
    for n, (kind, token) in enumerate(tokens):
        word, before = words[n], ["", "", *words[max(0, n - 2) : n]][-2:]
        after_kind, after = tokens[n + 1] if n + 1 < len(tokens) else ("", "")
        depth += (word in "([") - (word in ")]")
        if not 0 <= depth <= MOST_DEPTH:
            cause = "a bracket is closed that is not open" if depth < 0 else "it is nested too deep"
            raise ConfigError(f"{place}: {cause}.")
        is_value = kind in ("text", "number") or word in (")", "]", *_VALUES)
        if kind == "number" and "." in word and "e" not in word:
            token += "e0"  # or Polars would compute with decimals, and round after a division
        elif kind == "name":
            is_type = before[1] in ("as", "::") or before == ["extract", "("]
            _allow(word, before[1], is_call=after == "(" and not is_type, place=place)
            is_syntax = word in _WORDS or word in _VALUES or after == "(" or after_kind == "text"
            is_value = is_value or is_type or not is_syntax
            if not (is_syntax or is_type or after_value):
                name = ".".join(
                    bare or quoted.replace('""', '"') for quoted, bare in _NAME_PART.findall(token)
                )
                use = _use(shapes[max(0, n - 3) : n], shapes[n + 1 : n + 7])
                if before[1] == "(" and before[0] in _TEXT_FUNCTIONS.split() and after in ",)":
                    use = "text"
                inputs[name] = use if inputs.get(name, "any") == "any" else inputs[name]
                token = '"' + name.replace('"', '""') + '"'
        written.append(token)
        after_value = is_value
    if depth:
        raise ConfigError(f"{place}: a bracket is not closed.")
    return Expression(place, " ".join(written), inputs)


def _tokens(text: str, place: str) -> Iterator[tuple[str, str]]:
    position = count = 0
    while position < len(text):
        if not (token := _TOKEN.match(text, position)):
            is_open = text[position] in "'\""
            cause = (
                "a quote is not closed" if is_open else f"{quote(text[position])} is not allowed"
            )
            raise ConfigError(f"{place}: {cause}, at character {position + 1}.")
        position = token.end()
        if token.lastgroup != "space":
            if (count := count + 1) > MOST_TOKENS:
                raise ConfigError(
                    f"{place}: it has over {MOST_TOKENS:,} terms. Use a join instead."
                )
            yield str(token.lastgroup), token[0]


def _allow(word: str, before: str, *, is_call: bool, place: str) -> None:
    if word in _QUERIES or (word == "from" and before in ("", "(")):
        raise ConfigError(
            f"{place}: {word.upper()} is not allowed, since an expression sees one row at a time."
            " Bring in other data with a join. If it is a column, put it in double quotes."
        )
    if word in _CLOCK:
        raise ConfigError(f"{place}: {word} would differ on a rerun. Use '${{as_of}}' instead.")
    if is_call and word not in FUNCTIONS and word not in _WORDS:
        raise ConfigError(
            f"{place}: {quote(word)} is not among the functions allowed, which work on one row at"
            f" a time and open nothing.{did_you_mean(word, FUNCTIONS)}"
        )


def _shape(kind: str, word: str) -> str:
    groups = {
        "=": ("=", "==", "<>", "!=", "<=>"),
        "<": ("<", "<=", ">", ">="),
        "~": ("like", "ilike", "~", "!~", "~*", "!~*", "regexp", "rlike"),
        "*": ("*", "/", "%"),
        "+": ("+", "-"),
        "(": ("(",),
        "i": ("in",),
        "b": ("between",),
        "n": ("not",),
    }
    other = {"text": "'", "number": "0"}.get(kind, "?")
    return next((letter for letter, words in groups.items() if word in words), other)


def _use(before: str, after: str) -> Use:
    after = after.removeprefix("n")
    if before.endswith("+") or after.startswith("+"):  # dates are added and subtracted too
        return "any"
    if re.match(_AGAINST_NUMBER[0], after) or re.search(_AGAINST_NUMBER[1], before):
        return "numeric"
    is_quoted = re.match(_AGAINST_TEXT[0], after) or re.search(_AGAINST_TEXT[1], before)
    return "quoted" if is_quoted else "any"


def evaluate(expression: Expression, inputs: Mapping[str, pl.Series], height: int) -> pl.Series:
    columns = {name: _widened(cells) for name, cells in inputs.items()}
    rows = pl.DataFrame(columns) if columns else pl.DataFrame(height=height)
    if re.search(r"'\d{4}-\d\d-\d\d[T ]\d", expression.sql):  # Polars compares no date with a time
        rows = rows.cast({pl.Date: pl.Datetime})
    with pl.SQLContext(batch=rows) as context:
        query = context.execute(f"SELECT ({expression.sql}) AS result FROM batch")
    return query.collect().to_series()


def _widened(cells: pl.Series) -> pl.Series:
    """Small and unsigned integers would wrap around in arithmetic, and NaN exceed every number."""
    if cells.dtype.is_float():
        return cells.fill_nan(None)
    if not cells.dtype.is_integer():
        return cells
    return cells.cast(pl.Int128 if cells.dtype in (pl.UInt64, pl.Int128) else pl.Int64)
