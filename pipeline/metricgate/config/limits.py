"""A rule's `limits`: a number for each slice, class or column, from a mapping or a file."""

from collections.abc import Iterator
from math import isfinite, isnan, nan
from pathlib import Path
from typing import Any

import polars as pl

from metricgate.config.entry import Entry
from metricgate.config.keys import Later, Section, Text, key, required
from metricgate.config.named_files import Files
from metricgate.config.read_options import ReadSection, read_options
from metricgate.core.errors import ConfigError, DataError
from metricgate.core.job import ANY_OTHER, ReadOptions
from metricgate.core.tables import MISSING
from metricgate.core.wording import in_prose
from metricgate.language import render
from metricgate.language.nodes import Number
from metricgate.language.parser import from_percent
from metricgate.sources import read_small_table
from metricgate.sources.column_uses import Use

MAX_FILE_BYTES = 5_000_000
LIMIT = "limit"

Limits = dict[tuple[str, ...], Number]


class LimitsFile(Section):
    path: Text = required("The file of limits.")
    read: Later[ReadSection] | None = key("What the file leaves ambiguous, as for a dataset.")


def read_limits(entry: Entry, keys: list[str], files: Files) -> Limits | None:
    """Limits by the values of `keys`: the columns that pick a slice, then a class or column."""
    with entry.reporting():
        if isinstance(entry.value, str) or _names_a_file(entry.value):
            if len({*keys, LIMIT}) <= len(keys):
                raise ConfigError(
                    "a slice column is called class, column or limit: give limits as a mapping."
                )
            if not (section := entry.read(LimitsFile, "path")):
                return None
            options = read_options(entry["read"]) if section.read else ReadOptions()
            if entry.is_faulty:
                return None
            rows = files.content(
                entry.holding(section.path),
                lambda file, name: _read_table(file, name, keys, options),
            )
            limits = {tuple(values): _number(limit) for *values, limit in rows}
        else:
            limits = dict(_flattened(entry, keys))
        if not limits and not entry.is_faulty:
            raise ConfigError("limits is empty.")
        return limits
    return None


def _names_a_file(value: Any) -> bool:
    """A slice may be called path, but its limit is a number or a mapping."""
    path = value.get("path") if isinstance(value, dict) else None
    return isinstance(path, str) and isnan(_number(path).value)


def _number(written: Any) -> Number:
    """From `0.8` or `80%`. Anything else is not a number."""
    text = str(written)
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        return Number(nan)
    return Number(from_percent(number), in_percent=True) if text.endswith("%") else Number(number)


def _flattened(entry: Entry, keys: list[str]) -> Iterator[tuple[tuple[str, ...], Number]]:
    if not keys:
        limit = _number(entry.value)
        if not isfinite(limit.value):
            entry.report(f'the limit of "{entry.path[-1]}" must be a number, such as 0.8 or 80%.')
        yield (), limit
    elif isinstance(entry.value, dict):
        for value, below in entry.value.items():
            is_for_all = value in ANY_OTHER and not isinstance(below, dict)
            for rest, limit in _flattened(entry[value], [] if is_for_all else keys[1:]):
                yield (value,) * (len(keys) - len(rest)) + rest, limit
    else:
        entry.report(f"limits needs a mapping by {', then by '.join(keys)} here.")


def _read_table(file: Path, name: str, keys: list[str], options: ReadOptions) -> list[list[Any]]:
    if not file.is_file():
        raise ConfigError(f"{name}: there is no such file.")
    if file.stat().st_size > MAX_FILE_BYTES:
        raise ConfigError(f"{name}: a limits file may have at most {MAX_FILE_BYTES:,} bytes.")
    uses: dict[str, Use] = dict.fromkeys(keys, "key")
    try:
        table = read_small_table(file, {**uses, LIMIT: "number"}, options)
        written = read_small_table(file, {**uses, LIMIT: "key"}, options)[LIMIT]
    except (DataError, ConfigError) as error:
        needed = f"A limits file needs the columns {in_prose([*keys, LIMIT])}."
        if "read: {" in str(error):
            needed = f"Give it as limits: {{path: {file.name}, read: {{...}}}}."
        raise ConfigError(f"{' '.join(error.problems)} {needed}") from None
    table = table.select(
        *(pl.col(each).cast(pl.String).fill_null(MISSING) for each in keys),
        pl.col(LIMIT).cast(pl.Float64),
    )
    faults = {
        "needs a number as its limit": ~pl.col(LIMIT).is_finite().fill_null(False),
        "has two limits": ~pl.struct(keys).is_first_distinct(),
    }
    problems = [
        f'{name}: "{", ".join(values)}" {fault}.'
        for fault, is_faulty in faults.items()
        for *values, _ in table.filter(is_faulty).head(5).rows()
    ]
    if problems:
        raise ConfigError(*problems)
    in_percent = written.cast(pl.String).str.contains("%", literal=True)
    return [
        [*values, render(Number(limit, in_percent=True)) if is_percent else limit]
        for (*values, limit), is_percent in zip(table.rows(), in_percent, strict=True)
    ]
