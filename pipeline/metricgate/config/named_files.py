"""The files that a config names. What they held goes on the record, so a run can be rebuilt."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from metricgate.config.document import read_document
from metricgate.config.entry import Entry, Problems
from metricgate.core.errors import ConfigError

SQLITE = "sqlite:///"


@dataclass(frozen=True)
class Files:
    folder: Path
    inlined: dict[str, Any] = field(default_factory=dict)  # by the key that names the file
    shown_as: Path = Path()  # the folder as the user spelt it

    def content(self, entry: Entry, read: Callable[[Path, str], Any]) -> Any:
        """What `read` makes of the file that the entry names, unless that is on the record."""
        key = ".".join(map(str, entry.path))
        if key not in self.inlined:
            if "://" in entry.value:
                raise ConfigError("this must be a local file.")
            path = beside(entry.folder, entry.value)
            file = Path(locate(path, str(self.folder)))
            self.inlined[key] = read(file, locate(path, str(self.shown_as)))
        return self.inlined[key]


def open_document(file: Path, name: str, problems: Problems) -> Entry:
    document, repeats = read_document(file, name)
    problems.add(*repeats)
    return Entry(document, document.data, problems)


def beside(folder: str, path: str) -> str:
    """A path that a file in this folder holds, as seen from where the folder is seen from."""
    is_whole = not folder or "://" in path or path.startswith("~")
    return path if is_whole else os.path.join(folder, path)  # noqa: PTH118


def locate(path: str, folder: str) -> str:
    """An s3:// address as it is; a local path as seen from the folder."""
    if scheme := re.match(r"([A-Za-z][\w+]+)://", path):
        if scheme[1] != "s3":
            raise ConfigError(
                f"a path is local or begins with s3://, not {scheme[1]}://. "
                "A database needs query and connection."
            )
        if "@" in path.split("/")[2]:
            raise ConfigError("an s3:// address holds no credentials: set the AWS_* variables.")
        return path
    return os.path.normpath(Path(folder, os.path.expanduser(path)))  # noqa: PTH111
