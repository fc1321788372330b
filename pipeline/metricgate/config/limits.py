"""A rule's `limits`: a number for each slice or class, from a mapping or a CSV file."""

import glob
from collections.abc import Iterator
from datetime import UTC, datetime
from math import isfinite
from pathlib import Path
from typing import Any

from metricgate.config.entry import Entry
from metricgate.config.files import Files
from metricgate.errors import ConfigError, DataError
from metricgate.job import Dataset, Evaluation, Job, SliceKey

MAX_FILE_BYTES = 5_000_000
LIMIT = "limit"

Limits = dict[tuple[str, ...], float]


def read_limits(entry: Entry, keys: list[str], files: Files) -> Limits | None:
    """Limits by the values of `keys`: the columns that pick a slice, then perhaps the class."""
    with entry.reporting():
        if isinstance(entry.value, str):
            rows = files.content(entry, lambda file, name: _read_table(file, name, keys))
            limits = {tuple(values): float(limit) for *values, limit in rows}
        else:
            limits = dict(_flattened(entry, keys))
        if not limits and not entry.is_faulty:
            raise ConfigError("limits is empty.")
        return limits
    return None


def _flattened(entry: Entry, keys: list[str]) -> Iterator[tuple[tuple[str, ...], float]]:
    if not keys:
        try:
            limit = float(entry.value)
        except (TypeError, ValueError):
            limit = float("nan")
        if not isfinite(limit):
            entry.report(f'the limit of "{entry.path[-1]}" must be a number, such as 0.8.')
        yield (), limit
    elif isinstance(entry.value, dict):
        for value in entry.value:
            for rest, limit in _flattened(entry[value], keys[1:]):
                yield (value, *rest), limit
    else:
        entry.report(f"limits needs a mapping by {', then by '.join(keys)} here.")


def _read_table(file: Path, name: str, keys: list[str]) -> list[list[Any]]:
    """The file is read as a dataset is, so it may be saved in all the same ways."""
    import polars as pl

    from metricgate.sources import ROW, open_dataset

    if not file.is_file():
        raise ConfigError(f"{name}: there is no such file.")
    if file.stat().st_size > MAX_FILE_BYTES:
        raise ConfigError(f"{name}: a limits file may have at most {MAX_FILE_BYTES:,} bytes.")
    try:
        source = open_dataset(_job_that_reads(file, keys), LIMIT)
        parts = source.parts()
        batches = [
            batch.select(pl.col(keys).cast(pl.String), pl.col(LIMIT).cast(pl.Float64), ROW)
            for part in parts
            for batch in part.batches(100_000)
        ]
        source.finish([part.tally for part in parts])
    except (DataError, ConfigError) as error:
        needed = f"A limits file has the columns {', '.join([*keys, LIMIT])}."
        raise ConfigError(f"{' '.join(error.problems)} {needed}") from None
    if not batches:
        return []
    table = pl.concat(batches).with_columns(pl.col(keys).fill_null("(missing)"))
    faults = {
        "the limit must be a number": ~pl.col(LIMIT).is_finite().fill_null(False),
        f"this {', '.join(keys)} has a limit already": ~pl.struct(keys).is_first_distinct(),
    }
    problems = [
        f"{name}, {source.locate(row)}: {fault}."
        for fault, is_faulty in faults.items()
        for row in table.filter(is_faulty)[ROW].head(5)
    ]
    if problems:
        raise ConfigError(*problems)
    return [list(row) for row in table.drop(ROW).iter_rows()]


def _job_that_reads(file: Path, keys: list[str]) -> Job:
    slicing = tuple(map(SliceKey, keys))
    use = Evaluation(LIMIT, LIMIT, "regression", truth=LIMIT, models=(), slicings=(slicing,))
    datasets = {LIMIT: Dataset(LIMIT, glob.escape(str(file)))}
    now = datetime.now(UTC)
    return Job(LIMIT, "", {}, now, False, now, datasets, (use,))
