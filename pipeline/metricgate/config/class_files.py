"""`classes` as a text file with one class on each line."""

import json
import re
from pathlib import Path

from metricgate.config.entry import Entry
from metricgate.config.named_files import Files
from metricgate.core.errors import ConfigError, did_you_mean

_MOST_BYTES = 5_000_000


def with_classes_read(entry: Entry, files: Files) -> Entry:
    """An evaluation, with the list in place of the file that its `classes` names."""
    if not isinstance(entry.value.get("classes"), str):
        return entry
    with entry["classes"].reporting():
        return entry.holding(
            {**entry.value, "classes": files.content(entry["classes"], read_classes)}
        )
    return entry.holding({key: value for key, value in entry.value.items() if key != "classes"})


def read_classes(file: Path, name: str) -> list[str]:
    try:
        with file.open("rb") as stream:
            content = stream.read(_MOST_BYTES + 1)
    except (OSError, ValueError):
        beside = [each.name for each in file.parent.glob("*.txt")]
        raise ConfigError(
            "classes must be a list, such as [cat, dog], or a text file with one on each line, but "
            f'no file "{name[:200]}" can be read.{did_you_mean(file.name[:80], beside)}'
        ) from None
    if len(content) > _MOST_BYTES:
        raise ConfigError(f"{name}: a file of classes may have at most {_MOST_BYTES:,} bytes.")
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError:
        raise ConfigError(f"{name}: it is not UTF-8 text. Save it as that.") from None
    classes = [line.strip() for line in re.split(r"\r\n?|\n", text.rstrip())]
    if len(classes) < 2:
        raise ConfigError(f"{name}: it needs two or more classes, each on a line of its own.")
    if "" in classes:
        raise ConfigError(
            f"{name} line {classes.index('') + 1}: it is blank, which leaves the position of each "
            "later class in doubt. Name its class, or remove the line."
        )
    return classes
