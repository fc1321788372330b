"""Polars SQL as sqlglot reads it: text to tokens, and tokens to a tree."""

# ruff: noqa: RUF012

import re
import sys
from threading import Lock

import sqlglot
from sqlglot import Token, TokenType, exp

from metricgate.core.errors import ConfigError
from metricgate.core.wording import quote

MOST_TOKENS = 20_000
NAMES = (TokenType.VAR, TokenType.IDENTIFIER)
_KEYWORDS = """AND OR NOT XOR IN IS LIKE ILIKE REGEXP RLIKE BETWEEN ESCAPE CASE WHEN THEN ELSE END
    AS DISTINCT FROM FOR INTERVAL TRUE FALSE NULL :: <> != <= >= == ||"""
_ODD = re.compile(r"[^-+*/%=<>()\[\],.~\w\s]")
_STACK = Lock()


class _Tokenizer(sqlglot.Tokenizer):
    """With few keywords, so that `order`, `left` or `date` can name a column."""

    KEYWORDS = {
        **{word: sqlglot.Tokenizer.KEYWORDS[word] for word in _KEYWORDS.split()},
        **dict.fromkeys(["~", "~*", "!~", "!~*"], TokenType.RLIKE),
        **dict.fromkeys(["DOUBLE PRECISION", "CHAR VARYING", "CHARACTER VARYING"], TokenType.TEXT),
        "<=>": TokenType.EQ,
    }


del _Tokenizer._COMMENTS["{#"]  # Jinja's


class _Parser(sqlglot.Parser):
    """With plain calls, since Polars is the judge of their arguments."""

    ID_VAR_TOKENS = set(NAMES)
    IS_PREDICATE_PRECEDENCE = sqlglot.parser.IsPredicatePrecedence.LOW
    FUNCTIONS = {}
    FUNCTION_PARSERS = {
        name: sqlglot.Parser.FUNCTION_PARSERS["SUBSTRING" if name == "SUBSTR" else name]
        for name in ("CAST", "TRY_CAST", "EXTRACT", "POSITION", "SUBSTR", "SUBSTRING", "TRIM")
    }
    NO_PAREN_FUNCTION_PARSERS = {"CASE": sqlglot.Parser.NO_PAREN_FUNCTION_PARSERS["CASE"]}
    CONJUNCTION = {TokenType.AND: exp.And, TokenType.XOR: exp.Xor}
    # An operator like the others, so that the tree tells `2 * a::int` from `2 * CAST(a AS int)`.
    COLUMN_OPERATORS = {TokenType.DCOLON: lambda _, this, to: exp.Dot(this=this, expression=to)}

    def _parse_bitwise(self) -> exp.Expr | None:
        """Every operand of a comparison is parsed here. Note which tokens it has."""
        first = self._index
        if operand := super()._parse_bitwise():
            operand.meta["tokens"] = slice(first, self._index)
        return operand


def tokens_of(text: str) -> list[Token]:
    """With `a.b` and `.5` as one token each."""
    tokenizer = _Tokenizer()
    try:
        pieces = tokenizer.tokenize(text)
    except sqlglot.TokenError:
        rest = text[tokenizer.tokens[-1].end + 1 if tokenizer.tokens else 0 :].lstrip()
        what = "quote" if rest[0] in "'\"" else "quote or comment"
        at = len(text) - len(rest) + 1
        raise ConfigError(f"a {what} is not closed, at character {at}.") from None
    if len(pieces) > MOST_TOKENS:
        raise ConfigError(f"it has over {MOST_TOKENS:,} terms. Use a join instead.")
    tokens: list[Token] = []
    for token in pieces:
        is_known = (
            token.token_type in (TokenType.STRING, TokenType.IDENTIFIER)
            or token.text in _Tokenizer.KEYWORDS
        )
        if not is_known and (odd := _ODD.search(text, token.start, token.end + 1)):
            raise ConfigError(f"{quote(odd[0])} is not allowed, at character {odd.start() + 1}.")
        tokens.append(token)
        match [each.token_type for each in tokens[-3:]]:
            case [*_, TokenType.DOT, TokenType.NUMBER]:
                tokens[-2:] = [_joined(tokens[-2:], TokenType.NUMBER)]
            case [_, TokenType.DOT, _] if _is_name(tokens[-3]) and _is_name(token):
                tokens[-3:] = [_joined(tokens[-3:], TokenType.IDENTIFIER)]
            case [*_, TokenType.VAR, TokenType.STRING] if tokens[-2].text.upper() != "ZONE":
                tokens[-2].token_type = TokenType.DATE  # or another type, as in TIME '10:00'
    return tokens


def _is_name(token: Token) -> bool:
    return token.token_type in NAMES or (
        token.token_type != TokenType.STRING and token.text.isalpha()
    )


def _joined(parts: list[Token], kind: TokenType) -> Token:
    return Token(
        kind, "".join(part.text for part in parts), start=parts[0].start, end=parts[-1].end
    )


def tree_of(tokens: list[Token], text: str) -> exp.Expr:
    # sqlglot may try a part twice at each level of nesting, so its work needs a bound.
    parser = _Parser(error_message_context=len(text), max_nodes=10 * len(tokens))
    with _STACK:
        usual = sys.getrecursionlimit()
        sys.setrecursionlimit(usual + 2_000)  # sqlglot takes some 25 calls for each level
        try:
            trees = parser.parse_into(exp.Condition, tokens, text)
        except (sqlglot.ParseError, sqlglot.TokenError) as error:
            raise ConfigError(_problem(error)) from None
        finally:
            sys.setrecursionlimit(usual)
    if not trees or trees[0] is None:
        raise ConfigError("it does not start with a value.")
    return trees[0]


def _problem(error: sqlglot.ParseError | sqlglot.TokenError) -> str:
    if isinstance(error, sqlglot.TokenError):  # it reads the name of a type again
        return "a cast needs the name of a type, without quotes."
    first = error.errors[0]
    if first["description"].startswith("Maximum"):  # of calls or of nodes
        return "it is nested too deep."
    where = f"{quote(first['highlight'])}, at character {len(first['start_context']) + 1}"
    if first["description"].startswith("Required"):
        return f"a value is missing near {where}."
    if first["description"].startswith("Expected"):
        return f"e{first['description'][1:]}, near {where}."
    return f"{where}, is not expected there."
