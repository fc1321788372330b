"""The text of a first config: the guessed keys, slices and starter rules, each guess marked."""

import math
import re
from dataclasses import asdict
from typing import Any

import polars as pl
import yaml

from metricgate.core.job import ReadOptions
from metricgate.starter.columns import Candidate
from metricgate.starter.guesses import Guesses, Keys, used_columns

_MOST_SLICINGS = 3
_MOST_GROUPS, _MOST_NUMBERED_GROUPS = 30, 5
_MIN_ROWS = 30
_MOST_SET_ASIDE = 0.05  # leaving out more could flatter the model, so the user decides
_USUAL_READING = {"separator": ",", "decimal": "."}


def draft(
    name: str, path: str, read: ReadOptions, columns: list[Candidate], guesses: Guesses, keys: Keys
) -> str:
    used = used_columns(keys).union(*(choice.beside for choice in keys.values()))
    spare = [c for c in columns if c.name not in used and not c.values.dtype.is_nested()]
    needed = used_columns({key: each for key, each in keys.items() if not each.may_be_empty})
    lines = [
        '# Check each line marked "guess", and set your own limits under rules.',
        "datasets:",
        "  predictions:",
        f"    path: {scalar(path)}",
        *_reading(read),
        *_gaps([column for column in columns if column.name in needed]),
        "",
        "evaluations:",
        f"  {scalar(name, is_key=True)}:",
        *(_noted(f"    {key}: {_value(c.value)}", c.guess) for key, c in keys.items()),
        *(f"    # weight: {scalar(c.name)}" for c in spare if c.is_number and c.is_named("weight")),
        "    # confidence: 0.95  # puts an interval on every value",
    ]
    groups = [column for column in spare if _makes_groups(column)]
    groups = sorted(groups, key=lambda column: column.is_number)[:_MOST_SLICINGS]
    windows = [_window(column) for column in spare if _spans_days(column)][:1]
    if slices := [scalar(column.name) for column in groups] + windows:
        lines.append(_noted(f"    slices: [{', '.join(slices)}]", "columns that form a few groups"))
    return "\n".join([*lines, *_rules(*guesses.gate(keys), groups), ""])


def _reading(read: ReadOptions) -> list[str]:
    unusual = {
        key: value
        for key, value in asdict(read).items()
        if key != "format" and value not in (None, _USUAL_READING.get(key))
    }
    return [_noted(f"    read: {_value(unusual)}", "from the file's content")] if unusual else []


def _gaps(used: list[Candidate]) -> list[str]:
    cells = pl.DataFrame([column.values for column in used]).fill_nan(None)
    if not (empty := cells.height - cells.drop_nulls().height):
        return []
    share = min(math.ceil(100 * empty / cells.height) / 100, 0.99)
    gaps = f"{empty:,} of {cells.height:,} rows lack a value"
    if share > _MOST_SET_ASIDE:
        return [f"    # max_invalid: {share}  # {gaps}: mend them, or let this set them aside"]
    return [_noted(f"    max_invalid: {share}", f"{gaps}, and are set aside")]


def _makes_groups(column: Candidate) -> bool:
    if column.values.dtype.is_temporal() or column.is_continuous:
        return False
    most = _MOST_NUMBERED_GROUPS if column.is_number else _MOST_GROUPS
    is_output = column.is_named("prediction", "score", "cluster", "weight")
    return not is_output and 2 <= column.distinct <= min(most, len(column.values) / 5)


def _days(column: Candidate) -> int:
    days = column.values.cast(pl.Date).to_physical().drop_nulls()
    return int((days - days.min()).sort()[-1]) if len(days) else 0


def _spans_days(column: Candidate) -> bool:
    return column.values.dtype in (pl.Date, pl.Datetime) and _days(column) > 0


def _window(column: Candidate) -> str:
    days = _days(column)
    every = "1d" if days <= 21 else "1w" if days <= 180 else "1mo" if days <= 1000 else "1y"
    return f"{{column: {scalar(column.name)}, every: {every}}}"


def _rules(metric: str, chance: float, groups: list[Candidate]) -> list[str]:
    lines = [
        "    rules:",
        _noted(
            f"      - {metric} > {chance}", "only better than chance; raise it to what you need"
        ),
        f"      # - {metric} >= previous.{metric} - 0.02  # once there is an earlier run",
    ]
    if large := [column for column in groups if column.counts["count"][0] >= _MIN_ROWS]:
        lines += [
            _noted(f"      - expect: {metric} >= overall.{metric} - 0.1", "no group is far behind"),
            f"        for_each: {scalar(large[0].name)}",
            f"        min_rows: {_MIN_ROWS}",
            "        severity: warn",
        ]
    return lines


def _noted(line: str, guess: str | None) -> str:
    return f"{line}  # guess: {guess}" if guess else line


def _value(value: str | list[str] | dict[str, Any]) -> str:
    if isinstance(value, str):
        return scalar(value)
    if isinstance(value, list):
        return f"[{', '.join(map(scalar, value))}]"
    pairs = (f"{scalar(key, is_key=True)}: {_value(item)}" for key, item in value.items())
    return f"{{{', '.join(pairs)}}}"


def scalar(text: str, *, is_key: bool = False) -> str:
    """Text from the data, spelt so that the config reads it back as the same text."""
    if re.fullmatch(r"[\w./][\w./-]*", text) and text != "null" and text.strip("."):
        return text
    literal = text if is_key else text.replace("${", "$${")
    return yaml.safe_dump(literal, default_style='"', allow_unicode=True, width=math.inf).strip()
