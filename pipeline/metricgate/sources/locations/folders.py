"""What lies in a folder on a disk, or under a prefix on S3."""

# ruff: noqa: PTH114, PTH118 (a Path for each of many files is slow)

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, reduce
from heapq import heappop, heappush
from pathlib import Path

from metricgate.core.errors import DataError
from metricgate.sources.locations.file import File, as_file, find_file
from metricgate.sources.locations.paths import START, Progress, advance, join
from metricgate.system import s3

Steps = tuple[str, ...]  # from the folder
Resolve = Callable[[Steps], str]  # to a path without links


@dataclass(frozen=True)
class Contents:
    files: list[File]  # those that match, labelled by their steps from the folder
    is_folder: Callable[[str], bool]  # as the function below, but quick for a path in the folder


def look_into(folder: str, patterns: Sequence[str]) -> Contents:
    if s3.is_remote(folder):
        return _list_prefix(folder, patterns)
    resolve = _resolver(folder)
    files = _once(_walk(resolve, patterns), folder, resolve) if is_folder(folder) else []
    return Contents(files, cache(is_folder))


def is_folder(folder: str) -> bool:
    """On S3, a prefix with an object under it."""
    if not s3.is_remote(folder):
        return Path(folder).is_dir()
    bucket, key = s3.locate(folder)
    return any(entry["path"] != key for entry in next(iter(bucket.list(key, chunk_size=2)), ()))


@contextmanager
def if_permitted(path: str) -> Iterator[None]:
    """For a look beside the path. S3 may deny that, where it allows all that is really needed."""
    try:
        yield
    except Exception as error:
        if not (s3.is_remote(path) and s3.is_denial(error)):
            raise


def _is_hidden(name: str) -> bool:
    """Spark's markers and checksums, and Excel's lock files. `_day=1` is a column's folder."""
    return name.startswith((".", "~$")) or (name.startswith("_") and "=" not in name)


def _resolver(root: str) -> Resolve:
    @cache
    def resolve(steps: Steps) -> str:
        if not steps:
            return os.path.realpath(root)
        path = os.path.join(resolve(steps[:-1]), steps[-1])
        return os.path.realpath(path) if os.path.islink(path) else path

    return resolve


def _walk(resolve: Resolve, patterns: Sequence[str]) -> Iterator[Steps]:
    """The steps to each match. A folder is entered once, by the way that has the fewest links."""
    patterns = [os.path.normcase(pattern) for pattern in patterns]
    waiting: list[tuple[int, Steps, Progress]] = [(0, (), START)]
    entered = set()
    while waiting:
        links, steps, before = heappop(waiting)
        if (folder := resolve(steps), before) in entered:
            continue
        entered.add((folder, before))
        for entry in list(os.scandir(folder)):
            own = (*steps, entry.name)
            after = advance(patterns, os.path.normcase(entry.name), before)
            if not after or _is_hidden(entry.name):
                continue
            if len(patterns) in after and entry.is_file(follow_symlinks=False):
                yield own
            elif (path := Path(entry)).is_dir():
                is_link = (target := resolve(own)) != entry.path
                inner = (Path(each) for each in (folder, resolve(())) if is_link)
                if not any(each.is_relative_to(target) for each in inner):
                    heappush(waiting, (links + is_link, own, after))
            # A broken link without an extension may have led to a folder of matches.
            elif len(patterns) in after or not (path.suffix or path.exists()):
                yield own


def _once(matches: Iterator[Steps], root: str, resolve: Resolve) -> list[File]:
    """A link such as `latest.csv` leads to a file that is there already, and must not add to it."""
    paths = {steps: os.path.join(resolve(()), *steps) for steps in sorted(matches)}
    named = set(paths.values())
    files: dict[object, File] = {}
    for steps, path in paths.items():
        if not (file := find_file(os.path.join(root, *steps), "/".join(steps))):
            raise DataError(f"{join(root, *steps)}: it is a broken link, or not a regular file.")
        if (target := resolve(steps)) == path or target not in named:
            files.setdefault((target, *file.partitions.items()), file)
    return list(files.values())


def _list_prefix(root: str, patterns: Sequence[str]) -> Contents:
    (bucket, key), settings = s3.locate(root), s3.environment()
    entries = {
        tuple(name.split("/")): entry
        for chunk in bucket.list(key or None)
        for entry in chunk
        if (name := entry["path"].removeprefix(key).lstrip("/"))
    }
    folders = {join(root, *steps[:n]) for steps in entries for n in range(len(steps))}

    def matches(steps: Sequence[str]) -> bool:
        progress = reduce(lambda so_far, name: advance(patterns, name, so_far), steps, START)
        return len(patterns) in progress and not any(map(_is_hidden, steps))

    def is_marker(file: File) -> bool:
        """An empty object that stands for a folder. obstore lists `day/` as `day`, which is not
        there if one asks for it."""
        if file.path in folders or file.path.endswith("_$folder$"):
            return True
        with if_permitted(root):
            return find_file(file.path, file.label) is None
        return True

    files = (
        as_file(join(root, *steps), "/".join(steps), entry, settings)
        for steps, entry in entries.items()
        if matches(steps)
    )
    return Contents([f for f in files if f.size or not is_marker(f)], folders.__contains__)
