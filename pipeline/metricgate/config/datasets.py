"""The `datasets` of a config."""

import glob
import re
from collections.abc import Collection, Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from metricgate.config.entry import Entry, unknown
from metricgate.config.named_files import SQLITE, Files, locate, open_document
from metricgate.config.parameters import PASSWORD
from metricgate.config.read_options import read_options
from metricgate.config.sections import DatasetSection, JoinSection
from metricgate.core.job import Dataset, Join, ReadOptions


def read_datasets(
    entry: Entry, given: Mapping[str, Any], frames: Collection[str], files: Files
) -> dict[str, Dataset]:
    names = list(dict.fromkeys([*given, *frames]))
    datasets = {name: Dataset(name) for name in names}
    for name in given:
        if section := entry[name].holding(given[name] or {}).read(DatasetSection, "path"):
            if name not in frames:
                _check_source(entry[name], section)
            datasets[name] = _dataset(entry[name], name, section, names, files)
    joined = {name: [join.dataset for join in datasets[name].joins] for name in names}
    try:
        TopologicalSorter(joined).prepare()
    except CycleError as error:
        circle = error.args[1][::-1]
        entry[circle[0]]["join"].report(f"the joins go in a circle: {' -> '.join(circle)}.")
    return datasets


def without_passwords(config: Any, datasets: Iterable[Dataset]) -> tuple[Any, list[str]]:
    """The config without passwords that were typed into it, and the passwords of all datasets."""
    passwords = [
        found["password"] or found["option"] or ""
        for dataset in datasets
        for found in PASSWORD.finditer(dataset.connection or "")
    ]

    def drop(found: re.Match[str]) -> str:
        from_environment = re.fullmatch(
            r"(\$\{[^{}]*\})+", found["password"] or found["option"] or ""
        )
        return found[0] if from_environment else found["before"] or ""

    cleaned = {
        name: {**keys, "connection": PASSWORD.sub(drop, keys["connection"])}
        for name, keys in (config.get("datasets") or {}).items()
        if isinstance(keys, dict) and isinstance(keys.get("connection"), str)
    }
    if cleaned:
        config = {**config, "datasets": {**config["datasets"], **cleaned}}
    return config, [*passwords, *map(unquote, passwords)]


def _check_source(entry: Entry, section: DatasetSection) -> None:
    if entry.is_spoilt("path", "query", "connection"):
        return
    if section.path and (section.query or section.connection):
        entry["path"].report("a dataset has a path, or a query and a connection, but not both.")
    elif not section.path and not (section.query and section.connection):
        entry.report("a dataset needs a path, or a query and a connection.")


def _dataset(
    entry: Entry, name: str, section: DatasetSection, names: list[str], files: Files
) -> Dataset:
    path = None
    if section.path:
        with entry["path"].reporting():
            path = locate(section.path, glob.escape(str(files.folder / entry["path"].folder)))
    joins = (_join(item, names) for item in entry["join"].each(section.join))
    return Dataset(
        name=name,
        path=path,
        query=section.query,
        connection=_connection(section.connection, files.folder / entry["connection"].folder),
        read=ReadOptions() if section.read is None else read_options(entry["read"]),
        types=section.types,
        contract=None if section.schema_ is None else _contract(entry["schema"], files),
        joins=tuple(join for join in joins if join),
        columns=section.columns,
        where=section.where,
        max_invalid=section.max_invalid,
    )


def _connection(url: str | None, folder: Path) -> str | None:
    """`sqlite:///scores.db` names a file, which like every path is relative to the config."""
    if url and url.startswith(SQLITE):
        return SQLITE + str(folder / url.removeprefix(SQLITE))
    return url


def _join(entry: Entry, names: list[str]) -> Join | None:
    if not (section := entry.read(JoinSection)):
        return None
    if section.dataset not in names:
        if "dataset" in entry.value and not entry.is_spoilt("dataset"):
            entry["dataset"].report(unknown("dataset", section.dataset, names))
        return None
    keys = tuple(dict.fromkeys(section.key))
    return Join(
        section.dataset,
        keys,
        section.min_coverage,
        section.fill,
        section.min_used,
        section.if_repeated,
    )


def _contract(entry: Entry, files: Files) -> Any:
    from metricgate.contract import Contract  # most configs have none

    holder = entry

    def read(file: Path, name: str) -> Any:
        nonlocal holder
        holder = open_document(file, name, entry.problems)
        return holder.value

    with entry.reporting():
        content = files.content(entry, read) if isinstance(entry.value, str) else entry.value
        return holder.validate(Contract, content)
    return None
