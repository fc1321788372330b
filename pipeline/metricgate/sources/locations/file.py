"""One file, on a disk or on S3, and its bytes."""

# ruff: noqa: PTH116, PTH123 (making a Path takes longer than opening a file)

import hashlib
import io
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from stat import S_ISREG
from typing import Any
from urllib.parse import unquote

from metricgate.sources.failures import reading
from metricgate.sources.locations.paths import split
from metricgate.system import s3

SUBTASK = "subtask"
SAMPLE_LOG = re.compile(r"^samples_(.+)_\d{4}-\d\d-\d\dT[\d.:-]+\.jsonl")

FORMATS = {
    **dict.fromkeys(("csv", "tsv", "tab", "psv", "txt", "dat"), "csv"),
    **dict.fromkeys(("parquet", "parq", "pq"), "parquet"),
    **dict.fromkeys(("arrow", "arrows", "ipc", "feather"), "ipc"),
    **dict.fromkeys(("jsonl", "ndjson", "json"), "json"),
    "npy": "npy",
    **dict.fromkeys(("xlsx", "xlsm", "xlsb", "xls", "ods"), "excel"),
}
_NAME = re.compile(
    r"(?P<stem>.+?)(\.(?!(gz|gzip|zst|zstd)$)(?P<suffix>[^.]+))?(?P<packing>\.(gz|gzip|zst|zstd))?",
    re.DOTALL | re.IGNORECASE,
)


@dataclass(frozen=True)
class File:
    path: str
    label: str  # short, for messages
    size: int
    stamp: object  # differs once the content may
    settings: s3.Settings | None = field(default=None, repr=False, compare=False)

    @cached_property
    def steps(self) -> tuple[str, ...]:
        return split(self.path)

    @property
    def stem(self) -> str:
        return self._name["stem"]

    @property
    def suffix(self) -> str:
        """The extension, under that of any compression."""
        return self._name["suffix"].lower()

    @property
    def is_packed(self) -> bool:
        return bool(self._name["packing"])

    @cached_property
    def _name(self) -> Mapping[str, str]:
        name = _NAME.fullmatch(self.steps[-1])
        assert name
        return name.groupdict("")

    @cached_property
    def partitions(self) -> dict[str, str | None]:
        return partition_values(self.path)

    def open(self) -> io.BufferedReader:
        if not s3.is_remote(self.path):
            return open(self.path, "rb")
        return io.BufferedReader(_Download(s3.download(self.path, self.settings)))

    def sha256(self) -> str:
        with reading(self.label), self.open() as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()

    def has_changed(self) -> bool:
        with reading(self.label):
            return find_file(self.path, self.label) != self


class _Download(io.RawIOBase):
    def __init__(self, chunks: Iterator[memoryview]) -> None:
        self._chunks = chunks
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or next(self._chunks, memoryview(b""))
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        return count


def partition_values(path: str) -> dict[str, str | None]:
    """The values that Hive-style folders, such as `day=2025-03-01/`, give to a file's rows.

    lm-evaluation-harness says what a sample log is of only in the file's name.
    """
    if "=" not in path and "samples_" not in path:
        return {}
    steps = split(path)
    pairs = [folder.partition("=") for folder in steps[1:-1]]
    if log := SAMPLE_LOG.search(steps[-1]):
        pairs.insert(0, (SUBTASK, "=", log[1]))
    return {
        unquote(name): None if value in ("", "__HIVE_DEFAULT_PARTITION__") else unquote(value)
        for name, equals, value in pairs
        if name and equals
    }


def find_file(path: str, label: str) -> File | None:
    try:
        if s3.is_remote(path):
            bucket, key = s3.locate(path)
            return as_file(path, label, bucket.head(key), s3.environment()) if key else None
        seen = os.stat(path)
    except FileNotFoundError:
        return None
    except OSError:
        if s3.is_remote(path) or Path(path).is_file():  # it knows what else means "not there"
            raise
        return None
    if not S_ISREG(seen.st_mode):
        return None
    return File(path, label, seen.st_size, (seen.st_ino, seen.st_mtime_ns, seen.st_ctime_ns))


def as_file(path: str, label: str, entry: Mapping[str, Any], settings: s3.Settings) -> File:
    """From what S3 says of an object."""
    return File(path, label, entry["size"], (entry["e_tag"] or "").strip('"'), settings)


def scan_options(path: str) -> dict[str, Any]:
    """Polars is to read this one file, with the credentials that listed and hashed it."""
    return s3.for_polars(path)
