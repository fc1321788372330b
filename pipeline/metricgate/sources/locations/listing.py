"""Which files a dataset's path means, and which of those it would be wrong to read."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from pathlib import PurePosixPath

from metricgate.core.errors import DataError
from metricgate.core.tables import SCHEMAS
from metricgate.core.wording import listed
from metricgate.sources.locations.file import FORMATS, File, find_file
from metricgate.sources.locations.folders import Contents, if_permitted, is_folder, look_into
from metricgate.sources.locations.paths import is_wild, join, literal, split

_STORE_FOLDERS = {*SCHEMAS, "inputs", "set_aside"}
_REPLACED = "whose files include replaced rows. Export its rows to Parquet"
# A table's folder also holds rows that were deleted or replaced. Only its log tells which.
_LOGS = {
    "_delta_log": "a Delta table, whose files include deleted rows. Give the table's folder alone"
    " as the path, and choose rows with `where`",
    ".hoodie": f"a Hudi table, {_REPLACED}",
}
_OTHER_PACKINGS = ("7z", "br", "bz2", "deflate", "lz4", "lzo", "snappy", "xz", "zip")
_OTHER_FORMATS = ("avro", "npz", "orc")


@dataclass(frozen=True)
class Listing:
    label: str
    files: Sequence[File]
    warnings: Sequence[str] = ()


def list_files(pattern: str, store: str) -> Listing | None:
    """The files of a file's path, a glob or a folder, sorted. None for a Delta table's folder."""
    path, named = literal(pattern), None
    with if_permitted(path):
        named = find_file(path, split(path)[-1])
    if named and (named.size or not is_folder(path)):  # on S3 an empty object may mark a folder
        return Listing(named.label, [named])
    root, globs = _split_glob(pattern)
    if not globs and is_folder(join(root, "_delta_log")):
        return None
    contents = look_into(root, globs or ["*"])
    found = sorted(_outside_stores(contents, root, store), key=lambda file: file.path)
    _check_folders(path, root, found, contents)

    def is_data(file: File) -> bool:
        last = globs[-1] if globs else "*"
        is_asked_for = not last.endswith("*") and fnmatchcase(file.steps[-1], last)
        return is_asked_for or file.suffix in FORMATS or _has_no_extension(file)

    files = [file for file in found if is_data(file)]
    foreign = [file for file in found if not is_data(file)]
    if unread := [file.label for file in foreign if _holds_rows(file)]:
        raise DataError(
            f"{path}: the rows in {listed(unread, 3)} cannot be read. Save them as .csv, .csv.gz or"
            " .parquet, or leave them out with a glob such as *.csv."
        )
    if not files:
        what = "no data file matches" if globs or foreign else "there is no such file or folder"
        raise DataError(f"{path}: {what}.")
    idle = _idle_parts(files) if any(file.size for file in files) else []
    left_out = {"no known format": foreign, "empty parts of a finished export": idle}
    warnings = [
        f"{path}: left out, as {why}: {listed([file.label for file in chosen], 3)}."
        for why, chosen in left_out.items()
        if chosen
    ]
    label = "/".join([split(root)[-1], *map(literal, globs)])
    skipped = set(idle)
    return Listing(label, [file for file in files if file not in skipped], warnings)


def _split_glob(pattern: str) -> tuple[str, Sequence[str]]:
    """The folder to look into, and the steps to match there. "run [1]" may be a folder's name."""
    steps = split(pattern)
    for n, step in enumerate(steps):
        if n and is_wild(step):
            is_name = False
            with if_permitted(pattern):
                is_name = "*" not in step and is_folder(literal(join(*steps[: n + 1])))
            if not is_name:
                return literal(join(*steps[:n])), steps[n:]
    return literal(pattern), ()


def _outside_stores(contents: Contents, root: str, store: str) -> list[File]:
    @cache
    def is_in_store(steps: tuple[str, ...]) -> bool:
        if not steps:
            return False
        above = join(root, *steps[:-1])
        return is_in_store(steps[:-1]) or (
            steps[-1] in _STORE_FOLDERS
            and (above == store or contents.is_folder(join(above, "runs", "_delta_log")))
        )

    return [file for file in contents.files if not is_in_store(tuple(file.label.split("/")[:-1]))]


def _check_folders(path: str, root: str, files: Sequence[File], contents: Contents) -> None:
    """Refuse files that are part of a table, or of an export that has not ended."""
    below = {tuple(file.label.split("/")[:-1]) for file in files}
    folders = {
        join(root, *steps[:n]): contents.is_folder for steps in below for n in range(len(steps) + 1)
    }
    steps = split(root)
    while files and len(steps) > 1 and "=" in steps[-1]:  # the path may name one partition
        steps = steps[:-1]
        folders[join(*steps)] = is_folder
    for folder, holds in sorted(folders.items()):
        with if_permitted(folder):
            for log, what in _LOGS.items():
                if holds(join(folder, log)):
                    raise DataError(f"{path}: {folder} is {what}.")
            if _is_iceberg_data(folder):
                raise DataError(f"{path}: {folder} belongs to an Iceberg table, {_REPLACED}.")
            if holds(join(folder, "_temporary")) and not _is_finished(folder):
                raise DataError(
                    f"{path}: the export to {folder} is under way or has failed, as it has"
                    " _temporary and no _SUCCESS. Run again once it is whole."
                )


def _holds_rows(file: File) -> bool:
    """a.csv.1 may be a further part as well as a backup, so it is neither read nor passed over."""
    is_wrapped = file.suffix in _OTHER_PACKINGS or file.suffix.isdigit()
    return file.suffix in _OTHER_FORMATS or (is_wrapped and _inner_suffix(file) in FORMATS)


def _has_no_extension(file: File) -> bool:
    """Digits after a dot are none: they end scores.2025.03.01, and Spark's part-0.c000."""
    is_numbered = re.fullmatch(r"c?\d+", file.suffix) and not _inner_suffix(file).isalpha()
    return bool(is_numbered or not file.suffix)


def _inner_suffix(file: File) -> str:
    return PurePosixPath(file.stem).suffix.removeprefix(".").lower()


def _is_iceberg_data(folder: str) -> bool:
    *above, name = split(folder)
    if name != "data" or not above:
        return False
    return bool(look_into(join(*above, "metadata"), ["*.metadata.json"]).files)


def _idle_parts(files: Sequence[File]) -> list[File]:
    """Spark and Hadoop write zero bytes of plain text for a task with no rows, but a failed export
    leaves the same. Only the marker that they write last tells the two apart."""
    is_finished = cache(_is_finished)
    return [
        file
        for file in files
        if not file.size and not file.is_packed
        if _has_no_extension(file) or FORMATS.get(file.suffix) in ("csv", "json")
        if is_finished(join(*file.steps[:-1]))
    ]


def _is_finished(folder: str) -> bool:
    with if_permitted(folder):
        return find_file(join(folder, "_SUCCESS"), "") is not None
    return False
