"""Values and lists as messages show them."""

from collections.abc import Iterable
from datetime import datetime, time

_LONGEST_VALUE = 60
_LONGEST_LIST = 10


def show(value: object) -> str:
    """A cell's value. Text is quoted and cut short, and cannot move a terminal's cursor."""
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
            text = "".join(
                letter if letter.isprintable() else repr(letter)[1:-1]
                for letter in value[:_LONGEST_VALUE]
            )
            return f'"{text}{"..." if len(value) > _LONGEST_VALUE else ""}"'
    return str(value)[:_LONGEST_VALUE]


def listed(words: Iterable[str], last: str = "and") -> str:
    """ "a, b and c", cut short if there are many."""
    *first, final = words
    if len(first) >= _LONGEST_LIST:
        return ", ".join([*first[:_LONGEST_LIST], "..."])
    return f"{', '.join(first)} {last} {final}" if first else final


def shown(values: Iterable[object], last: str = "and") -> str:
    return listed(map(show, values), last)
