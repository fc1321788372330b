"""Runs as gauges for the textfile collector of Prometheus' node exporter."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from prometheus_client import CollectorRegistry, Gauge, write_to_textfile

from metricgate.outputs.text import printable

if TYPE_CHECKING:
    from metricgate.core.tables import Run

MOST_VALUES = 1_000  # of one run, since Prometheus holds each series in memory
_LONGEST_LABEL = 1_000
_STATES = ("pass", "warn", "fail", "error", "unfinished")
# Each gauge's meaning, and its labels beside those of `Subject`.
_GAUGES = {
    "passed": ("1 if the run finished and passed, else 0.", ()),
    "status": ("1 for the status of the run, and 0 for the others.", ("status",)),
    "as_of_timestamp_seconds": ("The time that the run stands for.", ()),
    "rows_read": ("The rows of all datasets.", ()),
    "rows_set_aside": ("The rows that were set aside as invalid.", ()),
    "checks": ("A rule's checks with this status.", ("evaluation", "rule", "owner", "status")),
    "value": ("A metric's value, where it has one.", ("evaluation", "model", "metric", "slice")),
    "values_left_out": (f"The values past the first {MOST_VALUES}.", ()),
}

_Sample = tuple[str, tuple[str | None, ...], float]  # a gauge, its own labels and its value


class Subject(NamedTuple):
    """The labels of all of a config's gauges, which are the same however its run ends."""

    config: str
    name: str
    params: str


def write_gauges(results: Mapping[Subject, Run | str], strict: bool, path: Path) -> None:
    """Replace the file in one step. Where there is no run, a state stands in its place."""
    registry = CollectorRegistry()
    gauges = {
        name: Gauge(f"metricgate_{name}", meaning, (*Subject._fields, *labels), registry=registry)
        for name, (meaning, labels) in _GAUGES.items()
    }
    for subject, result in results.items():
        for name, labels, value in _samples(result, strict):
            texts = (printable(each or "")[:_LONGEST_LABEL] for each in (*subject, *labels))
            gauges[name].labels(*texts).set(value)
    write_to_textfile(str(path), registry)


def _samples(result: Run | str, strict: bool) -> Iterator[_Sample]:
    state = result if isinstance(result, str) else result.status
    yield "passed", (), state == "pass" or (state == "warn" and not strict)
    yield from (("status", (each,), each == state) for each in _STATES)
    if isinstance(result, str):
        return
    import polars as pl

    from metricgate.core.tables import OVERALL

    record = result.record
    yield "as_of_timestamp_seconds", (), record["as_of"].timestamp()
    yield from ((key, (), record[key]) for key in ("rows_read", "rows_set_aside"))
    counts = result.checks.group_by(_GAUGES["checks"][1], maintain_order=True).len()
    yield from (("checks", row[:-1], row[-1]) for row in counts.iter_rows())
    values = result.metrics.select(*_GAUGES["value"][1], "value").drop_nulls("value")
    values = values.sort(pl.col("slice") != OVERALL, maintain_order=True)
    yield from (("value", row[:-1], row[-1]) for row in values.head(MOST_VALUES).iter_rows())
    yield "values_left_out", (), max(values.height - MOST_VALUES, 0)
