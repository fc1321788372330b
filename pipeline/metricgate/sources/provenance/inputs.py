"""Where a dataset's rows come from, and the hashes that put them on the record."""

import tempfile
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from metricgate.core.errors import ConfigError, DataError
from metricgate.core.job import Dataset
from metricgate.core.placeholders import NO_SECRETS, Secrets
from metricgate.sources.failures import reading
from metricgate.sources.formats.choice import open_files
from metricgate.sources.formats.delta import open_delta_table
from metricgate.sources.formats.readers import Columnar, Reader
from metricgate.sources.locations.duplicates import Opened, check_repeats
from metricgate.sources.locations.file import File
from metricgate.sources.locations.listing import Listing, list_files
from metricgate.sources.locations.paths import literal, split
from metricgate.sources.pieces import Piece
from metricgate.sources.raw_table import RawTable
from metricgate.system.s3 import is_remote

Submit = Callable[..., Any]  # as Executor.submit
Hashed = list[tuple[str, int]]  # SHA-256 and bytes

_SMALL_BYTES = 1 << 16


@dataclass
class Origin:
    dataset: Dataset
    label: str
    files: Sequence[File] = ()
    rows: Columnar | None = None  # a frame, a query's result or a Delta table
    paths: Sequence[str] = ()  # what the record calls each file, or those rows
    version: int | None = None  # of the Delta table
    warnings: Sequence[str] = ()
    scratch: tempfile.TemporaryDirectory[str] | None = None  # removed along with this object
    _readers: Sequence[Reader] = ()  # of the files, once they are opened
    _hashing: list[Any] = field(default_factory=list)

    def table(self, hints: Collection[str]) -> RawTable:
        options = self.dataset.read
        self._readers = open_files(self.files, options, hints)
        pieces = [Piece(n, self._readers[n], file.partitions) for n, file in enumerate(self.files)]
        if self.rows:
            pieces = [Piece(0, self.rows, {})]
        return RawTable(self.label, pieces, options, self.dataset.types)

    def start_hashing(self, submit: Submit | None = None) -> None:
        if self.rows:
            self._hashing = [_in_background(_hash_rows, self.rows)]
        elif submit:
            self._hashing = [submit(_hash_files, [file]) for file in self.files]
        elif not _are_small(self.files):
            self._hashing = [_in_background(_hash_files, self.files)]

    def inputs(self) -> list[dict[str, Any]]:
        """Rows of `tables.INPUT`, once the hashes are done and known to be of what was read."""
        try:
            hashed = [entry for future in self._hashing for entry in future.result()]
            hashed = hashed or _hash_files(self.files)
        finally:
            self.check_unchanged()
        if self._readers:  # files that are only hashed, for a refusal's record, may well repeat
            files = list(map(Opened, self.files, self._readers, (entry[0] for entry in hashed)))
            self.warnings = [*self.warnings, *check_repeats(self.label, files)]
        version = {} if self.version is None else {"version": self.version}
        return [
            {"dataset": self.dataset.name, "path": path, "sha256": sha256, "bytes": size, **version}
            for path, (sha256, size) in zip(self.paths, hashed, strict=True)
        ]

    def check_unchanged(self) -> None:
        for file in self.files:
            if file.has_changed():
                raise DataError(
                    f"{file.label}: it changed during the run. Run again once it is whole."
                )


def find_origin(
    dataset: Dataset, store: str, frames: Mapping[str, object], secrets: Secrets = NO_SECRETS
) -> Origin:
    if dataset.name in frames:
        from metricgate.sources.formats.frames import to_polars

        label = f"frame {dataset.name}"
        rows = Columnar(label, to_polars(frames[dataset.name], label))
        return Origin(dataset, label, rows=rows, paths=["(frame)"])
    if dataset.query and dataset.connection:
        from metricgate.sources.databases.query import fetch

        label = f"query {dataset.name}"
        scratch = tempfile.TemporaryDirectory(prefix="metricgate-")
        rows = fetch(label, dataset.connection, dataset.query, Path(scratch.name))
        return Origin(dataset, label, rows=rows, paths=["(query)"], scratch=scratch)
    if not dataset.path:
        raise ConfigError(
            f"dataset {dataset.name}: it has no path or query, and no frame was given."
        )
    path = literal(dataset.path)
    with reading(path):
        if dataset.read.format != "delta" and (found := list_files(dataset.path, store)):
            return _of_files(dataset, found, secrets)
    shown = dataset.written_path or secrets.as_written(path)
    rows, version = open_delta_table(path, dataset.written_path or split(path)[-1], dataset.version)
    return Origin(dataset, rows.label, rows=rows, paths=[shown], version=version)


def _of_files(dataset: Dataset, found: Listing, secrets: Secrets) -> Origin:
    """The files under names that hold no secret."""
    files, paths = list(found.files), [secrets.as_written(file.path) for file in found.files]
    warnings = list(map(secrets.as_written, found.warnings))
    label = dataset.written_path or found.label
    if dataset.written_path and found.label == files[0].label:  # the path is one file's
        files, paths = [replace(files[0], label=label)], [paths[0] if "${" in paths[0] else label]
    elif dataset.written_path and "${" not in paths[0]:  # the secret is in or behind a wildcard
        paths = [f"{label} (file {n})" for n, _ in enumerate(files, 1)]
        files = [replace(file, label=path) for file, path in zip(files, paths, strict=True)]
        warnings = list(map(secrets.in_foreign, warnings))
    return Origin(dataset, label, files, paths=paths, warnings=warnings)


def _are_small(files: Sequence[File]) -> bool:
    """A thread that hashed such files would mostly take turns with the one that opens them."""
    size = sum(file.size for file in files)
    return size < _SMALL_BYTES * len(files) and not is_remote(files[0].path)


def _hash_files(files: Sequence[File]) -> Hashed:
    return [(file.sha256(), file.size) for file in files]


def _hash_rows(reader: Columnar) -> Hashed:
    from metricgate.sources.provenance.digest import digest_rows

    with reading(reader.label):
        return [digest_rows(reader.rows.lazy(), reader.hashed_rows)]


def _in_background(work: Callable[..., Hashed], *arguments: Any) -> Future[Hashed]:
    """On a daemon thread, so that a refused run does not wait for a hash that nobody wants."""
    future: Future[Hashed] = Future()

    def run() -> None:
        try:
            future.set_result(work(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=work is _hash_files).start()
    return future
