"""Noticing that a store has lost runs. Delta Lake alone would take what is left for all of it."""

import json
import os
import secrets
from contextlib import suppress
from pathlib import Path

from metricgate.core.errors import StoreError
from metricgate.store import delta
from metricgate.store.catalog import Catalog
from metricgate.system.s3 import client, is_remote

RECEIPT = "_last_run.json"

Receipt = tuple[str, int]  # the name and version of a run that was committed


def write_receipt(location: str, receipt: Receipt) -> None:
    """Writers may overtake each other here, as any committed run is a true lower bound."""
    content = json.dumps(dict(zip(("name", "version"), receipt, strict=True))).encode()
    with suppress(Exception):  # the run is stored, and must not be reported as lost
        if is_remote(location):
            client(location, StoreError).put(RECEIPT, content)
        else:
            partial = Path(location, f".{secrets.token_hex(8)}.partial")
            try:
                partial.write_bytes(content)
                partial.replace(Path(location, RECEIPT))
            finally:
                partial.unlink(missing_ok=True)


def read_receipt(location: str) -> Receipt | None:
    """To be read before the catalog that it is held against."""
    try:
        if is_remote(location):
            content = bytes(client(location, StoreError).get(RECEIPT).bytes())
        else:
            content = Path(location, RECEIPT).read_bytes()
        found = json.loads(content)
    except (FileNotFoundError, NotADirectoryError, ValueError):  # a power cut can leave it empty
        return None
    return found["name"], found["version"]


def was_written(location: str) -> bool:
    """Whether any run has got as far as its details, for which `runs` must exist."""
    tables = (delta.find(location, name) for name in delta.DETAILS)
    return any(table is not None and table.version() > 0 for table in tables)


def refuse_losses(location: str, receipt: Receipt | None, catalog: Catalog | None) -> None:
    if receipt and (catalog is None or catalog.next_version(receipt[0]) <= receipt[1]):
        raise StoreError(
            f'{location}: the store has lost runs: version {receipt[1]} of "{receipt[0]}" was '
            f"stored, and is not in the table runs. Restore a backup or, to accept the loss, "
            f"delete {RECEIPT}."
        )
    if catalog and (entry := min(_empty_log_entries(f"{location}/runs/_delta_log"), default=None)):
        raise StoreError(
            f"{location}: the store has lost runs: runs/_delta_log/{entry} is empty. "
            "Restore a backup."
        )


def _empty_log_entries(log: str) -> list[str]:
    if is_remote(log):
        listing = (entry for chunk in client(log, StoreError).list() for entry in chunk)
        sizes = {entry["path"].rpartition("/")[2]: entry["size"] for entry in listing}
        return [name for name, size in sizes.items() if name.endswith(".json") and not size]
    empty = []
    with os.scandir(log) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):  # `compact` removes old ones
                if entry.name.endswith(".json") and not entry.stat().st_size:
                    empty.append(entry.name)
    return empty
