"""Values, lists and counts as messages show them."""

from collections.abc import Iterable, Sequence
from datetime import datetime, time
from math import floor, log10

_LONGEST_VALUE = 60
_LONGEST_LIST = 10


def quote(value: object) -> str:
    """In quotes and cut short, and unable to move a terminal's cursor."""
    text = str(value)
    kept = "".join(
        letter if letter.isprintable() else repr(letter)[1:-1] for letter in text[:_LONGEST_VALUE]
    )
    return f'"{kept}{"..." if len(text) > _LONGEST_VALUE else ""}"'


def show(value: object) -> str:
    """A cell's value. Only text is quoted."""
    match value:
        case None:
            return "empty"
        case bool():
            return str(value).lower()
        case float():
            return repr(value).removesuffix(".0").replace("nan", "NaN")
        case datetime() if value.time() == time.min and not value.tzinfo:
            return str(value.date())
        case dict():
            return " / ".join(map(show, value.values()))
        case str():
            return quote(value)
    return str(value)[:_LONGEST_VALUE]


def listed(texts: Sequence[str], most: int = 12) -> str:
    """As in "a, b and 7 more", where all that there are is known."""
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def in_prose(words: Iterable[str], last: str = "and") -> str:
    """As in "a, b and c". Many are cut short without a count, as they may be a sample."""
    *first, final = words
    if len(first) >= _LONGEST_LIST:
        return ", ".join([*first[:_LONGEST_LIST], "..."])
    return f"{', '.join(first)} {last} {final}" if first else final


def shown(values: Iterable[object], last: str = "and") -> str:
    return in_prose(map(show, values), last)


def counted(count: int, noun: str) -> str:
    """As in "1 row", "1,200 rows" and "3 classes"."""
    return f"{count:,} {noun if count == 1 else plural(noun)}"


def plural(noun: str) -> str:
    if noun.endswith("ies"):  # as in series
        return noun
    if noun.endswith("y") and noun[-2] not in "aeiou":
        return f"{noun[:-1]}ies"
    return noun + ("es" if noun.endswith("s") else "s")


def percent(share: float, decimals: int = 0) -> str:
    """With at most so many decimals, or more where it would read as 0% or 100% and is neither."""
    gap = min(abs(share), abs(1 - share))
    if gap >= 1e-12:
        decimals = max(decimals, -floor(log10(100 * gap)))
    text = f"{100 * share:z.{decimals}f}"
    return f"{text.rstrip('0').rstrip('.') if decimals else text}%"
