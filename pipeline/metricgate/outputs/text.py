"""Words and numbers as every output writes them."""

import json
import math
import re
from collections.abc import Mapping
from datetime import datetime, time
from functools import cache
from typing import TYPE_CHECKING, Any

from metricgate.core.waivers import terms

if TYPE_CHECKING:
    from metricgate.metrics.registry import Metric

# A difference is noise below this share of its values, or below this size.
ROUNDING, SMALLEST_CHANGE = 1e-12, 1e-15

SIGNS = {">=": "≥", "<=": "≤", "==": "=", "!=": "≠"}

# Controls, line separators, direction overrides, and what XML or UTF-8 cannot hold.
UNPRINTABLE = "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufffe\uffff]"
_UNPRINTABLE = re.compile(f"{UNPRINTABLE}|[\ud800-\udfff]")  # Polars holds no surrogates
_LINK = re.compile(r'https?://[^\s<>"`|\\]{1,1000}', re.IGNORECASE | re.ASCII)


def printable(text: str) -> str:
    """The text with each control character spelt out, so that no reader acts on it."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def is_link(runbook: str) -> bool:
    """Whether it is a web address that no markup around it can end early."""
    return runbook.isprintable() and bool(_LINK.fullmatch(runbook))


def contact(owner: str | None, runbook: str | None) -> list[str]:
    named = {"Owner": owner, "Runbook": runbook}
    return [f"{term}: {text}" for term, text in named.items() if text]


def waiver_text(waiver: Mapping[str, Any]) -> str:
    """Of an entry of a run's `waivers`."""
    granted = terms(waiver["by"], waiver["until"], waiver["reason"])
    return f"{waiver['evaluation']}: {waiver['scope']}, waived {granted}."


def number(value: float | None, metric: str = "", beside: float | None = None) -> str:
    """To three decimals, or more where it would read as 0, as 1 or as the value `beside` it."""
    if value is None:
        return "undefined"
    size = abs(value)
    if size >= 1e12 or 0 < size < 1e-5 or not math.isfinite(value):
        digits = 2
        while _differ(value, beside) and f"{value:.{digits}e}" == f"{beside:.{digits}e}":
            digits += 1
        return f"{value:.{digits}e}"
    if value == int(value) and is_count(metric):
        return f"{value:,.0f}"
    decimals = 0 if size >= 10_000 else 1 if size >= 100 else 3
    if 0 < size < 0.001:
        decimals = 1 - math.floor(math.log10(size))
    elif 1e-12 < abs(1 - size) <= 0.0005:
        decimals = -math.floor(math.log10(abs(1 - size)))
    while _differ(value, beside) and _rounded(value, decimals) == _rounded(beside or 0, decimals):
        decimals += 1
    return f"{_rounded(value, decimals):z,.{decimals}f}"


def _differ(value: float, other: float | None) -> bool:
    if other is None or math.isnan(other):
        return False
    return not math.isclose(value, other, rel_tol=ROUNDING, abs_tol=SMALLEST_CHANGE)


def _rounded(value: float, decimals: int) -> float:
    """As checks' messages round. Python's own format would take 2.8175 down, to 2.817."""
    return round(value * 10.0**decimals, 0) / 10.0**decimals


@cache
def _declared(metric: str) -> "Metric | None":
    from metricgate.metrics.registry import declared_as  # `--help` need not wait for Polars

    return declared_as(metric)


def is_count(metric: str) -> bool:
    return bool((declared := _declared(metric)) and declared.is_count)


def change_between(before: float, after: float) -> float:
    """The difference, or 0 where only rounding made it."""
    return 0.0 if math.isclose(before, after, rel_tol=ROUNDING) else after - before


def signed(value: float | None, metric: str = "") -> str:
    if value and abs(value) < SMALLEST_CHANGE:
        declared = _declared(metric)
        value *= bool(declared and declared.better == "lower")  # a loss may be in any unit
    return ("+" if value and value > 0 else "") + number(value, metric)


def interval(
    low: float | None, high: float | None, metric: str = "", value: float | None = None
) -> str:
    """A count's ends are whole, unless weights make it a fraction."""
    if low is None or high is None:
        return ""
    is_whole = high - low >= 1 if value is None else float(value).is_integer()
    if is_count(metric) and is_whole and math.isfinite(high - low):
        # An end keeps its side of 0, which tells a proved difference from another.
        low, high = (round(end) or (end > 0) - (end < 0) for end in (low, high))
    return f"[{number(low, metric)}, {number(high, metric)}]"


def params_text(params: str | None) -> str:
    return ", ".join(f"{key}={value}" for key, value in json.loads(params or "{}").items())


def moment(when: datetime) -> str:
    """A UTC time to the minute, or just the date at midnight."""
    return f"{when:%Y-%m-%d}" if when.time() == time() else f"{when:%Y-%m-%d %H:%M} UTC"
