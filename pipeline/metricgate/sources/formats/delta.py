"""A Delta table as an input."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from metricgate.core.errors import DataError
from metricgate.core.job import Job
from metricgate.sources.failures import reading
from metricgate.sources.formats.readers import Columnar, Request
from metricgate.sources.locations.folders import look_into
from metricgate.sources.locations.paths import join
from metricgate.system.delta_rows import Snapshot, snapshot
from metricgate.system.s3 import for_deltalake, is_remote

_FORM = "a Delta table"


class DeltaRows(Columnar):
    def __init__(self, label: str, version: Snapshot) -> None:
        super().__init__(label, version.scan(), _FORM)
        self._version = version

    def batches(self, request: Request) -> Iterator[pl.DataFrame]:
        part = Columnar(self.label, self._version.scan(request.span), _FORM)
        return part.batches(replace(request, span=None))


def open_delta_table(path: str, label: str, version: int | None) -> tuple[Columnar, int]:
    """The rows of that version, or else the latest, and its number. Later writes change nothing."""
    from deltalake import DeltaTable
    from deltalake.exceptions import DeltaError

    if not is_remote(path) and not set("[]|").isdisjoint(path):  # deltalake panics on them
        raise DataError(f"{path}: a Delta table's path cannot hold [, ] or |. Rename the folder.")
    with reading(label, _FORM):
        table = DeltaTable(**for_deltalake(path))
        log = look_into(join(path, "_delta_log"), ["*.json"]).files
        if empty := [entry.label for entry in log if not entry.size]:  # read as "no change"
            raise DataError(f"{label}: _delta_log/{min(empty)} is empty. Restore the table's log.")
        if version is None or version == table.version():
            return DeltaRows(label, snapshot(table)), table.version()
        if version > table.version():
            raise DataError(
                f"{label}: it has no version {version}, as its latest is {table.version()}."
                " The table was made anew."
            )
        try:
            then = snapshot(DeltaTable(version=version, **for_deltalake(path)))
            then.scan().select(pl.len()).collect()
        except (DeltaError, FileNotFoundError) as error:
            raise DataError(
                f"{label}: version {version} can no longer be read. VACUUM has removed its files,"
                " or its log has expired."
            ) from error
    return DeltaRows(label, then), version


def at_versions(job: Job, inputs: Iterable[Mapping[str, Any]]) -> Job:
    """The job, with its Delta tables held at the versions in these rows of `tables.INPUT`."""
    held = {
        row["dataset"]: replace(job.datasets[row["dataset"]], version=row["version"])
        for row in inputs
        if row.get("version") is not None
    }
    return replace(job, datasets={**job.datasets, **held})
