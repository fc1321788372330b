"""Cells, names and other programs' failures, as they appear in messages."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import polars as pl

from metricgate.errors import DataError, MetricgateError


def quote(value: object) -> str:
    text = str(value)
    return json.dumps(text if len(text) <= 60 else text[:59] + "…", ensure_ascii=False)


def listed(texts: Sequence[str], most: int = 12) -> str:
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def cause(error: BaseException) -> str:
    lines = str(error).strip().splitlines() or [type(error).__name__]
    return lines[0].rstrip(".: ")


@contextmanager
def reading(label: str, as_what: str = "") -> Iterator[None]:
    """Blame the input for a library's failure to read it. Each has exceptions of its own."""
    try:
        yield
    except (MetricgateError, MemoryError):
        raise
    except (Exception, pl.exceptions.PanicException) as error:
        manner = f" as {as_what}" if as_what else ""
        raise DataError(f"{label}: cannot be read{manner}: {cause(error)}.") from error


def needs_extra(label: str, extra: str) -> MetricgateError:
    return DataError(f"{label}: reading it needs an extra: pip install 'metricgate[{extra}]'.")
