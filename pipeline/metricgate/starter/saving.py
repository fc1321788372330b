"""Writes a first config with the editor schema beside it, and overwrites nothing."""

import json
import os
from pathlib import Path

from metricgate.config import json_schema
from metricgate.core.errors import ConfigError
from metricgate.core.job import ReadOptions
from metricgate.sources import preview
from metricgate.starter import example
from metricgate.starter.columns import Candidate
from metricgate.starter.drafting import draft, scalar
from metricgate.starter.guesses import Ask, Given, guess_keys

SCHEMA_FILE = "metricgate.schema.json"


def write_config(data: str, out: Path, given: Given, ask: Ask) -> list[Path]:
    """Guess a config for a data file, glob or folder. Gives the files that were written."""
    _refuse_existing(out)
    frame, read = preview(data, ReadOptions(encoding=given.encoding))
    columns = [Candidate(values) for values in frame]
    guesses, keys = guess_keys(columns, given, ask)
    path = data if "://" in data else _seen_from(out.parent, Path(data))
    return _save(out, draft(out.stem, path, read, columns, guesses, keys))


def write_example(out: Path) -> list[Path]:
    data = out.with_name(f"{out.stem}_synthetic.csv")
    _refuse_existing(out, data)
    _create(data, example.synthetic_customers())
    return [*_save(out, example.CONFIG.format(data=scalar(data.name))), data]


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
