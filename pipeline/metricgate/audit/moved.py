"""Finds the files that a run read among those at other places, by their hashes."""

import glob
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from tempfile import mkdtemp
from urllib.parse import quote

from metricgate.config.named_files import locate
from metricgate.core.errors import ConfigError, DataError, did_you_mean
from metricgate.core.tables import Run
from metricgate.core.wording import in_prose
from metricgate.sources.failures import reading
from metricgate.sources.locations.file import File, find_file, partition_values
from metricgate.sources.locations.folders import is_folder, look_into
from metricgate.sources.locations.paths import is_wild, join, split
from metricgate.store.identity import Inputs
from metricgate.system.s3 import is_remote

Places = Mapping[str, Sequence[str]]  # by dataset: files, folders or globs to look in
NOWHERE: Places = {}

_NO_FILES = {"(query)": "a query", "(frame)": "a frame in memory"}
_EXAMPLES = 5


class OtherContent(DataError):
    """A file is there where one was expected, but it is not the one that the run read."""


def check_names(places: Places, runs: Sequence[Run]) -> None:
    read = {entry["dataset"]: entry["path"] for run in runs for entry in run.record["inputs"]}
    for name in places:
        if name not in read:
            hint = did_you_mean(name, read) or f" It read {in_prose(read) if read else 'none'}."
            raise ConfigError(f'--input: the run read no dataset called "{name}".{hint}')
        if origin := _NO_FILES.get(read[name]):
            raise ConfigError(f"--input: {name} came from {origin}, so it has no file to find.")


def find_moved(inputs: Inputs, places: Sequence[str], scratch: Path) -> str:
    """A path that gives just these inputs of one dataset, or a DataError with those that lack."""
    places = [locate(place, str(Path.cwd())) for place in places]
    if inputs[0].get("version") is not None:  # a Delta table is its folder
        return glob.escape(places[-1])
    wanted = list({entry["path"]: entry for entry in inputs}.values())
    files = list({file.path: file for place in places for file in _files_at(place)}.values())
    sizes, by_hash = {entry["bytes"] for entry in wanted}, dict[str, list[File]]()
    for file in (file for file in files if file.size in sizes):
        by_hash.setdefault(file.sha256(), []).append(file)
    found = {e["path"]: by_hash[e["sha256"]].pop() for e in wanted if by_hash.get(e["sha256"])}
    if lacking := [entry for entry in wanted if entry["path"] not in found]:
        raise _not_found(lacking, places, files)
    return _laid_out(found, Path(mkdtemp(dir=scratch)))


def _files_at(place: str) -> Iterator[File]:
    with reading(place):
        steps = split(place)
        if is_folder(place):
            yield from look_into(place, ["*"]).files
        elif file := find_file(place, steps[-1]):
            yield file
        elif wild := next((n for n, step in enumerate(steps) if n and is_wild(step)), None):
            yield from look_into(join(*steps[:wild]), steps[wild:]).files
        else:
            raise DataError(f"{place}: there is no such file or folder.")


def _not_found(lacking: Inputs, places: Sequence[str], files: Sequence[File]) -> DataError:
    by_name = {split(file.path)[-1]: file for file in files}
    only = files[0] if [file.path for file in files] == places and len(lacking) == 1 else None
    problems, kind = [], DataError
    for entry in lacking[:_EXAMPLES]:
        twin, then = only or by_name.get(split(entry["path"])[-1]), entry["sha256"][:12]
        if twin and (now := twin.sha256()[:12]) != then:
            problems.append(f"{twin.path} has SHA-256 {now}, but the run read {then}.")
            kind = OtherContent
        else:
            problems.append(f"{entry['path']} (SHA-256 {then}) is not in {in_prose(places, 'or')}.")
    if more := len(lacking) - len(problems):
        problems.append(f"{more:,} more files were not found.")
    return kind(*problems)


def _laid_out(found: Mapping[str, File], folder: Path) -> str:
    """Links in the run's order, with its names and `key=value` folders, which are data too."""
    links = []
    for number, (recorded, file) in enumerate(found.items()):
        # Where the record hides a part of the path, the file's present place must stand in.
        is_hidden = "${" in recorded
        name = split(file.path if "${" in split(recorded)[-1] else recorded)[-1]
        name = split(file.path)[-1] if is_hidden and recorded.endswith(")") else name
        values = partition_values(join(*split(recorded)[:-1], "file"))
        if is_hidden:
            values = partition_values(join(*split(file.path)[:-1], "file")) | {
                key: value for key, value in values.items() if "${" not in f"{key}{value}"
            }
        steps = (f"{quote(k, safe='')}={quote(v or '', safe='')}" for k, v in values.items())
        links.append(link := folder.joinpath(f"{number:09}", *steps, name))
        link.parent.mkdir(parents=True)
        _link(link, file)
    if len(links) == 1:
        return glob.escape(str(links[0]))
    suffixes = {PurePosixPath(link.name).suffix for link in links}
    ending = glob.escape(suffixes.pop()) if len(suffixes) == 1 else ""
    return join(glob.escape(str(folder)), "**", f"*{ending}")


def _link(link: Path, file: File) -> None:
    if not is_remote(file.path):
        with suppress(OSError):  # Windows allows links only to some users
            link.symlink_to(file.path)
            return
    with reading(file.label), file.open() as content, link.open("wb") as copy:
        shutil.copyfileobj(content, copy)
