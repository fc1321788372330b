"""Paths and globs as steps. On a disk pathlib says what parts them; on S3 it is always a slash."""

import glob
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import PurePath

from metricgate.system.s3 import is_remote

# How many steps of a glob a path has used up. `**` allows several answers at once.
Progress = frozenset[int]
START: Progress = frozenset([0])

_ESCAPED = re.compile(r"\[([*?[])\]")


def split(path: str) -> tuple[str, ...]:
    """The first step is the root, the drive or the bucket."""
    if not is_remote(path):
        return PurePath(path).parts
    bucket, *steps = path.removeprefix("s3://").rstrip("/").split("/")
    return (f"s3://{bucket}", *steps)


def join(first: str, *steps: str) -> str:
    return "/".join([first, *steps]) if is_remote(first) else str(PurePath(first, *steps))


def literal(pattern: str) -> str:
    """A pattern without the escapes that `glob.escape` put into it."""
    return join(*split(_ESCAPED.sub(r"\1", pattern)))


def is_wild(step: str) -> bool:
    return glob.has_magic(_ESCAPED.sub("", step))


def advance(patterns: Sequence[str], name: str, before: Progress) -> Progress:
    """After one more step of a path. Once all patterns are used up, all that is below matches."""
    after = set()
    for used in before:
        while used < len(patterns) and patterns[used] == "**":
            after.add(used)
            used += 1
        if used == len(patterns):
            after.add(used)
        elif fnmatchcase(name, patterns[used]):
            after.add(used + 1)
    return frozenset(after)
