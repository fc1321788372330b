"""A Delta table as an input."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from metricgate.delta_rows import scan_version
from metricgate.errors import DataError
from metricgate.job import Job
from metricgate.s3 import for_deltalake, is_remote
from metricgate.sources.failures import reading
from metricgate.sources.readers import Columnar

_FORM = "a Delta table"


def open_delta_table(path: str, label: str, version: int | None) -> tuple[Columnar, int]:
    """The rows of that version, or else the latest, and its number. Later writes change nothing."""
    from deltalake import DeltaTable
    from deltalake.exceptions import DeltaError

    if not is_remote(path) and not set("[]|").isdisjoint(path):  # deltalake panics on them
        raise DataError(f"{path}: a Delta table's path cannot hold [, ] or |. Rename the folder.")
    with reading(label, _FORM):
        table = DeltaTable(**for_deltalake(path))
        if version is None or version == table.version():
            return Columnar(label, scan_version(table), _FORM), table.version()
        if version > table.version():
            raise DataError(
                f"{label}: it has no version {version}, as its latest is {table.version()}."
                " The table was made anew."
            )
        try:
            rows = scan_version(DeltaTable(version=version, **for_deltalake(path)))
            rows.select(pl.len()).collect()
        except (DeltaError, FileNotFoundError) as error:
            raise DataError(
                f"{label}: version {version} can no longer be read. VACUUM has removed its files,"
                " or its log has expired."
            ) from error
    return Columnar(label, rows, _FORM), version


def at_versions(job: Job, inputs: Iterable[Mapping[str, Any]]) -> Job:
    """The job, with its Delta tables held at the versions in these rows of `tables.INPUT`."""
    held = {
        row["dataset"]: replace(job.datasets[row["dataset"]], version=row["version"])
        for row in inputs
        if row.get("version") is not None
    }
    return replace(job, datasets={**job.datasets, **held})
