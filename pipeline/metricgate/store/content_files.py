"""Plain files beside the tables, named by their content: kept inputs and rows set aside."""

import hashlib
import os
import secrets
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from metricgate.core.errors import StoreError
from metricgate.system.s3 import client, download, is_remote


def check_conditional_writes(location: str) -> None:
    """Refuse a server that lets a second writer take the name of a commit, and so lose a run.

    An empty object stays in the store, so that each later check is one request that writes nothing.
    """
    if not is_remote(location):
        return
    bucket, key = client(location, StoreError), "_conditional_writes"
    from obstore.exceptions import AlreadyExistsError, BaseError

    try:
        for _ in range(2):
            bucket.put(key, b"", mode="create")
    except AlreadyExistsError:
        return
    with suppress(BaseError):
        bucket.delete(key)
    raise StoreError(
        f"{location}: the server ignores If-None-Match, so runs that end together would overwrite"
        " each other. Keep the store on a server with conditional writes, or in a folder."
    )


def holds_files(folder: str) -> bool:
    """Whether the folder holds anything but a Delta log and hidden files."""
    if is_remote(folder):
        listing = client(folder, StoreError).list_with_delimiter()
        paths = [*listing["common_prefixes"], *(entry["path"] for entry in listing["objects"])]
        names = [path.rpartition("/")[2] for path in paths]
    else:
        names = [path.name for path in Path(folder).glob("*")]
    return any(name and not name.startswith(("_", ".")) for name in names)


def put(location: str, folder: str, source: Path) -> dict[str, Any]:
    """Copy a Parquet file into the store, once per content, and describe it like an input."""
    sha256, size = _sha256(source), source.stat().st_size
    path = f"{folder}/{sha256}.parquet"
    if _size(location, path) != size:
        if is_remote(location):
            client(location, StoreError).put(path, source)
        else:
            _copy_whole(source, Path(location, path))
    return {"path": path, "sha256": sha256, "bytes": size}


def fetch(location: str, path: str, sha256: str, scratch: Path) -> Path | None:
    """A local file with the content that `put` stored, if the store still has that content."""
    if _size(location, path) is None:
        return None
    local = Path(location, path)
    if is_remote(location):
        local = scratch / f"{secrets.token_hex(8)}.parquet"
        with local.open("wb") as file:
            file.writelines(download(f"{location}/{path}"))
    return local if _sha256(local) == sha256 else None


def _size(location: str, path: str) -> int | None:
    try:
        if is_remote(location):
            return int(client(location, StoreError).head(path)["size"])
        return Path(location, path).stat().st_size
    except FileNotFoundError:
        return None


def _copy_whole(source: Path, target: Path) -> None:
    """The target's name appears only once all of its content is on the disk."""
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with source.open("rb") as reader, partial.open("wb") as writer:
            shutil.copyfileobj(reader, writer)
            writer.flush()
            os.fsync(writer.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
