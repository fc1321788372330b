"""Writes a first config with the editor schema beside it, and overwrites nothing."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from metricgate.config import json_schema
from metricgate.core.errors import ConfigError
from metricgate.core.job import ReadOptions
from metricgate.sources.formats.given_names import VALUE
from metricgate.sources.formats.headers import NoHeaderError
from metricgate.sources.preview import count_rows, list_items, preview
from metricgate.starter import example
from metricgate.starter.columns import Candidate
from metricgate.starter.drafting import config_text, scalar
from metricgate.starter.guesses import File, Question
from metricgate.starter.interview import Ask, interview

SCHEMA_FILE = "metricgate.schema.json"


class Written(NamedTuple):
    files: list[Path]
    notes: Sequence[str] = ()


def write_config(
    data: Sequence[str], out: Path, read: ReadOptions, given: Mapping[str, Sequence[str]], ask: Ask
) -> Written:
    """Guess a config for data files, globs or folders."""
    _refuse_existing(out)
    named = zip(_dataset_names(data), data, strict=True)
    files = [
        _named_file(name, each, out, read, ask, is_alone=len(data) == 1) for name, each in named
    ]
    task, draft = interview(files, given, ask)
    return Written(_save(out, config_text(out.stem, files, task, draft)), draft.notes)


def _named_file(
    name: str, data: str, out: Path, read: ReadOptions, ask: Ask, *, is_alone: bool
) -> File:
    """`--columns` is for those of the files that have no header."""
    try:
        return _file(
            name, data, out, read if is_alone else replace(read, columns=()), is_alone=is_alone
        )
    except NoHeaderError as error:
        cause = error.cause
    if not read.columns:
        text = f"{cause} What are its columns called? If that row is the header, repeat it."
        (answer,) = ask(Question("columns", text, form="their names in order, such as truth,score"))
        read = replace(read, columns=column_names(answer))
    return _file(name, data, out, read, is_alone=is_alone)


def column_names(text: str | None) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(",")) if text else ()


def _file(name: str, data: str, out: Path, read: ReadOptions, *, is_alone: bool) -> File:
    sample, read = preview(data, read)
    is_array = sample.columns == [VALUE]
    columns = [Candidate(cells, list_items(cells), name if is_array else None) for cells in sample]
    if is_alone and is_array and (items := columns[0].items) is not None:
        return _file(name, data, out, replace(read, columns=_numbered(items.width)), is_alone=False)
    path = data if "://" in data else _seen_from(out.parent, Path(data))
    columns.sort(key=lambda column: column.name)
    return File(name, path, read, columns, lambda: count_rows(data, read))


def _numbered(count: int) -> tuple[str, ...]:
    return tuple(f"column_{number}" for number in range(1, count + 1))


def stem_of(data: str) -> str:
    return re.split(r"[.*?[]", Path(data).name)[0]


def _dataset_names(data: Sequence[str]) -> list[str]:
    """After the files or, where those are named alike, their folders."""
    if len(data) == 1:
        return ["predictions"]
    if len({os.path.realpath(each) for each in data}) < len(data):
        raise ConfigError("a file is given twice.")
    for texts in (map(stem_of, data), (Path(each).absolute().parent.name for each in data)):
        names = [re.sub(r"\W+", "_", text).strip("_") for text in texts]
        names = [name if name.isidentifier() else f"file_{name}" for name in names]
        if len({name.casefold() for name in names}) == len(names):
            return names
    return [f"file_{number}" for number in range(1, len(data) + 1)]


def write_example(out: Path) -> Written:
    data = out.with_name(f"{out.stem}_synthetic.csv")
    _refuse_existing(out, data)
    _create(data, example.synthetic_customers())
    return Written([*_save(out, example.CONFIG.format(data=scalar(data.name))), data])


def _seen_from(folder: Path, data: Path) -> str:
    if data.is_absolute() and not data.is_relative_to(Path.cwd()):
        return data.as_posix()
    return Path(os.path.relpath(data.parent.resolve() / data.name, folder.resolve())).as_posix()


def _save(out: Path, config: str) -> list[Path]:
    _create(out, f"# yaml-language-server: $schema={SCHEMA_FILE}\n{config}")
    schema = out.with_name(SCHEMA_FILE)
    if os.path.lexists(schema):
        return [out]
    _create(schema, json.dumps(json_schema(), indent=2) + "\n")
    return [out, schema]


def _refuse_existing(*files: Path) -> None:
    for file in files:
        if os.path.lexists(file):
            raise ConfigError(f"{file} exists, and is left as it is. Name another with --out.")


def _create(file: Path, text: str) -> None:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("x", encoding="utf-8") as stream:
            stream.write(text)
    except OSError as error:
        raise ConfigError(f"{file}: cannot write this file: {error.strerror}.") from None
