"""Finds a file whose rows a dataset would count twice, as "a.csv" and "a (1).csv"."""

import re
import sys
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass

import polars as pl

from metricgate.core.errors import DataError
from metricgate.core.wording import listed
from metricgate.sources.column_uses import fold
from metricgate.sources.formats.readers import Reader, Request
from metricgate.sources.locations.file import File

# What browsers and file managers add to the name of a second copy.
_COPY_MARK = re.compile(r"( ?\(\d+\)|[ _-]+\(?copy( \d+)?\)?)+$", re.IGNORECASE)
_SPARK_PART = re.compile(r"part-(?P<task>\d+)-(?P<job>[0-9a-f-]{36})")
_WRITTEN = (pl.String, pl.Categorical, pl.Enum, pl.Boolean, pl.Date, pl.Datetime, pl.Null)
_FIRST_ROWS = 1_000
_MOST_PROBLEMS = 10


@dataclass(frozen=True)
class Opened:
    file: File
    reader: Reader
    sha256: str


def check_repeats(label: str, files: Sequence[Opened]) -> list[str]:
    """Refuse files with the same rows. Returns a warning on those that folders tell apart."""
    equal = [group for group in _alike(files, lambda each: each.sha256) if _has_rows(group[0])]
    repeats = [twins for group in equal for twins in _in_one_partition(group)]
    repeats = [twins for twins in repeats if not _are_tasks_of_one_job(twins)]
    for namesakes in [] if repeats else _alike(files, _original_name):
        for group in _alike(namesakes, lambda each: _checksum(each.reader, whole=False)):
            if _has_rows(group[0]):
                repeats += _alike(group, lambda each: _checksum(each.reader, whole=True))
    if repeats:
        raise DataError(
            *(
                f"{label}: {_names(twins)} hold the same rows, which would count more than once."
                " Keep one of them, or narrow the path."
                for twins in repeats[:_MOST_PROBLEMS]
            )
        )
    return [
        f"{label}: {_names(group)} are identical, and count as different rows because of their"
        " key=value folders."
        for group in equal
        if not _in_one_partition(group)
    ][:1]


def _alike(files: Iterable[Opened], key: Callable[[Opened], Hashable]) -> list[list[Opened]]:
    groups = defaultdict(list)
    for each in files:
        groups[key(each)].append(each)
    return [group for group in groups.values() if len(group) > 1]


def _has_rows(each: Opened) -> bool:
    if (count := each.reader.count_rows()) is not None:
        return count > 0
    return any(batch.height for batch in each.reader.batches(Request([0], 1)))


def _in_one_partition(equal: Sequence[Opened]) -> list[list[Opened]]:
    """A folder makes rows differ only by a column that all these files get from their folders."""
    own = set(map(fold, equal[0].reader.names))
    shared = set.intersection(*(set(each.file.partitions) for each in equal))
    keys = [key for key in shared if fold(key) not in own]
    return _alike(equal, lambda each: tuple(map(each.file.partitions.get, keys)))


def _are_tasks_of_one_job(twins: Sequence[Opened]) -> bool:
    """Spark gives each row to one task, so parts of a row or two may be equal by chance."""
    parts = [part for each in twins if (part := _SPARK_PART.match(each.file.stem))]
    tasks, jobs = ({part[group] for part in parts} for group in ("task", "job"))
    return len(tasks) == len(twins) and len(jobs) == 1


def _original_name(each: Opened) -> Hashable:
    """Files that share it may be one table, saved again or in another format."""
    return each.file.steps[:-1], _COPY_MARK.sub("", each.file.stem)


def _checksum(reader: Reader, *, whole: bool) -> Hashable:
    """Of all rows or the first ones, with a number the same whether it is typed or written out."""
    if not (reader.is_text or all(each.is_numeric() or each in _WRITTEN for each in reader.dtypes)):
        return reader  # cells that have no text cannot be compared, and may be what differs
    columns = sorted(range(len(reader.names)), key=lambda n: fold(reader.names[n]))
    lists = [pl.col(str(n)) for n in columns if reader.dtypes[n].is_nested()]
    texts = [pl.col(str(n)).cast(pl.String) for n in columns if not reader.dtypes[n].is_nested()]
    cells = [text.str.replace(r"^(-?\d+\.\d*?)0*$", "${1}").str.strip_suffix(".") for text in texts]
    total, left = 0, sys.maxsize if whole else _FIRST_ROWS
    for batch in reader.batches(Request(columns, min(left, 100_000))):
        total += int(batch.head(left).select(*cells, *lists).hash_rows().sum())
        if (left := left - batch.height) <= 0:
            break
    return total % 2**64


def _names(files: Sequence[Opened]) -> str:
    labels = [each.file.label for each in files]
    return " and ".join(labels) if len(labels) == 2 else listed(labels, 3)
