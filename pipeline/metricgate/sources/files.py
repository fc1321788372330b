"""The files that a path means, on a disk or on S3, and their bytes."""

import glob
import hashlib
import io
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

from metricgate.errors import DataError
from metricgate.s3 import client, is_remote, storage_options
from metricgate.sources.failures import reading
from metricgate.tables import SCHEMAS
from metricgate.wording import listed

FORMATS = {
    **dict.fromkeys(("csv", "tsv", "tab", "psv", "txt", "dat"), "csv"),
    **dict.fromkeys(("parquet", "parq", "pq"), "parquet"),
    **dict.fromkeys(("arrow", "arrows", "ipc", "feather"), "ipc"),
    **dict.fromkeys(("jsonl", "ndjson", "json"), "jsonl"),
    **dict.fromkeys(("xlsx", "xlsm", "xlsb", "xls", "ods"), "excel"),
}
_ESCAPED = re.compile(r"\[([*?[])\]")
_HIDDEN = (".", "_", "~$")  # Spark's markers and checksums, and Excel's lock files
_STORE_FOLDERS = {*SCHEMAS, "inputs", "set_aside"}


@dataclass(frozen=True)
class File:
    path: str
    label: str  # short, for messages
    size: int
    stamp: object  # differs once the content may

    @property
    def suffix(self) -> str:
        """The extension, under that of any compression."""
        name = re.sub(r"\.(gz|gzip|zst|zstd)$", "", self.path.lower())
        return PurePosixPath(name).suffix.removeprefix(".")

    @property
    def partitions(self) -> dict[str, str | None]:
        return partition_values(self.path)

    def open(self) -> io.BufferedReader:
        if not is_remote(self.path):
            return Path(self.path).open("rb")
        bucket, key = _bucket(self.path)
        return io.BufferedReader(_Download(iter(bucket.get(key).stream(min_chunk_size=1 << 20))))

    def sha256(self) -> str:
        with reading(self.label), self.open() as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()

    def has_changed(self) -> bool:
        with reading(self.label):
            return _stat(self.path, self.label) != self


class _Download(io.RawIOBase):
    def __init__(self, chunks: Iterator[Any]) -> None:
        self._chunks = chunks
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        return count


def scan_options(path: str) -> dict[str, Any]:
    """Polars is to read this one file, with the credentials that listed and hashed it."""
    remote = {"storage_options": storage_options(path), "credential_provider": None}
    return {"glob": False, "hive_partitioning": False, **(remote if is_remote(path) else {})}


def partition_values(path: str) -> dict[str, str | None]:
    """The values that Hive-style folders, such as `day=2025-03-01/`, give to a file's rows."""
    pairs = (folder.partition("=") for folder in path.split("/")[:-1])
    return {
        unquote(name): None if value in ("", "__HIVE_DEFAULT_PARTITION__") else unquote(value)
        for name, equals, value in pairs
        if name and equals
    }


def literal(pattern: str) -> str:
    """A pattern without the escapes that `glob.escape` put into it."""
    return _ESCAPED.sub(r"\1", pattern).rstrip("/")


def is_delta_table(path: str) -> bool:
    if not is_remote(path):
        return Path(path, "_delta_log").is_dir()
    bucket, key = _bucket(path)
    return bool(next(iter(bucket.list(f"{key}/_delta_log".lstrip("/"), chunk_size=1)), None))


def list_files(pattern: str, store: str) -> tuple[list[File], list[str]]:
    """The files of a file's path, a glob or a folder, sorted, and warnings on any left out."""
    path = literal(pattern)
    if file := _stat(path, path.rpartition("/")[2]):
        return [file], []
    segments = pattern.rstrip("/").split("/")
    wild = [n for n, segment in enumerate(segments) if glob.has_magic(_ESCAPED.sub("", segment))]
    depth = wild[0] if wild else len(segments)
    root, rest = literal("/".join(segments[:depth])), segments[depth:] or ["**"]
    found, has_log = _list_remote(root, rest) if is_remote(root) else _list_local(root, rest)
    files: list[File] = []
    foreign: list[File] = []
    tables: set[str] = set()
    for file in sorted(found, key=lambda file: file.path):
        steps = file.label.split("/")
        folders = ["/".join([root, *steps[:n]]) for n in range(len(steps))]
        if _is_hidden(file) or any(
            step in _STORE_FOLDERS and (folder == store or has_log(f"{folder}/runs"))
            for folder, step in zip(folders, steps, strict=True)
        ):
            continue
        tables.update(filter(has_log, folders))
        is_named = not rest[-1].endswith("*") and fnmatchcase(steps[-1], rest[-1])
        is_data = is_named or file.suffix in (*FORMATS, "")
        (files if is_data else foreign).append(file)
    if tables:
        raise DataError(
            f"{path}: {min(tables)} is a Delta table, whose files include deleted rows."
            " Give the table's folder alone as the path."
        )
    if not files:
        what = "no data file matches" if wild or foreign else "there is no such file or folder"
        raise DataError(f"{path}: {what}.")
    idle = list(filter(_is_idle_part, files)) if any(file.size for file in files) else []
    left_out = {"no known format": foreign, "empty parts of a finished export": idle}
    warnings = [
        f"{path}: left out, as {why}: {listed([file.label for file in chosen], 3)}."
        for why, chosen in left_out.items()
        if chosen
    ]
    return [file for file in files if file.size or file not in idle], warnings


def _is_idle_part(file: File) -> bool:
    """Spark and Hadoop write zero bytes of plain text for a task with no rows, but a failed export
    leaves the same. Only the marker that they write last tells the two apart."""
    if file.size:
        return False
    extension = PurePosixPath(file.path).suffix.removeprefix(".").lower()
    is_plain_text = not extension or FORMATS.get(extension) in ("csv", "jsonl")
    return is_plain_text and bool(_stat(f"{file.path.rpartition('/')[0]}/_SUCCESS", ""))


def _is_hidden(file: File) -> bool:
    return any(step.startswith(_HIDDEN) and "=" not in step for step in file.label.split("/"))


def _matches(steps: Sequence[str], patterns: Sequence[str]) -> bool:
    """Whether a glob matches a path, or a folder above it."""
    if not patterns or not steps:
        return not patterns
    if patterns[0] == "**":
        return any(_matches(steps[n:], patterns[1:]) for n in range(len(steps)))
    return fnmatchcase(steps[0], patterns[0]) and _matches(steps[1:], patterns[1:])


def _list_local(root: str, patterns: list[str]) -> tuple[list[File], Callable[[str], bool]]:
    def refuse(error: OSError) -> None:
        raise error

    names = set()
    start = root or "/"
    for name in glob.glob("/".join(patterns), root_dir=start, recursive=True):  # noqa: PTH207
        if not Path(start, name).is_dir():
            names.add(name)
        elif patterns[-1] != "**":
            walk = os.walk(Path(start, name), onerror=refuse, followlinks=True)
            paths = (Path(folder, file) for folder, _, files in walk for file in files)
            names.update(path.relative_to(start).as_posix() for path in paths)
    files = {name: _stat(f"{root}/{name}", name) for name in names}
    if gone := [name for name, file in files.items() if file is None]:
        raise DataError(f"{root}/{min(gone)}: it is a broken link, or not a regular file.")
    # A link such as `latest` leads to files that are there already, and must not count twice.
    once = {
        (Path(file.path).resolve(), *file.partitions.items()): file
        for _, file in sorted(files.items(), reverse=True)
        if file and not _is_hidden(file)
    }
    return list(once.values()), cache(is_delta_table)


def _list_remote(root: str, patterns: list[str]) -> tuple[list[File], Callable[[str], bool]]:
    bucket, key = _bucket(root)
    entries = {
        entry["path"].removeprefix(key).lstrip("/"): entry
        for chunk in bucket.list(key or None)
        for entry in chunk
    }
    logs = {f"{root}/{name}".partition("/_delta_log/")[0] for name in entries if "_log/" in name}
    # Consoles and Hadoop mark a folder with an empty object, whose name has no extension.
    files = [
        File(f"{root}/{name}", name, entry["size"], entry["e_tag"].strip('"'))
        for name, entry in entries.items()
        if _matches(name.split("/"), patterns) and (entry["size"] or PurePosixPath(name).suffix)
    ]
    return files, logs.__contains__


def _stat(path: str, label: str) -> File | None:
    try:
        if is_remote(path):
            bucket, key = _bucket(path)
            entry = bucket.head(key) if key else None
            return entry and File(path, label, entry["size"], entry["e_tag"].strip('"'))
        if not Path(path).is_file():
            return None
        seen = Path(path).stat()
    except FileNotFoundError:
        return None
    return File(path, label, seen.st_size, (seen.st_ino, seen.st_mtime_ns, seen.st_ctime_ns))


def _bucket(url: str) -> tuple[Any, str]:
    name, _, key = url.removeprefix("s3://").partition("/")
    return client(f"s3://{name}", DataError), key
