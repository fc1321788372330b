"""The configs that a folder stands for."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from metricgate.cli import console
from metricgate.core.errors import ConfigError


def find_configs(paths: Sequence[Path], params: Mapping[str, str]) -> tuple[list[Path], list[Path]]:
    """The jobs, and the standards that none of them extends, which are still to be checked.

    A file that is named is one of these. A folder gives the YAML files in and below it.
    """
    from metricgate.config.origin import outline

    listed = {path: sorted(_yaml_files(path)) if path.is_dir() else [path] for path in paths}
    merged: dict[Path, dict[str, Any]] = {}
    extended: set[Path | None] = set()
    for file in (file for files in listed.values() for file in files):
        with suppress(ConfigError):
            merged[file], standards = outline(file, params)
            extended |= standards
    jobs: list[Path] = []
    unused: list[Path] = []
    for path in paths:
        before = len(jobs) + len(unused)
        for file in listed[path]:
            keys, is_extended = merged.get(file), file.resolve() in extended
            if keys and (_is_incomplete(keys, params) if is_extended else _is_standard(keys)):
                unused += [] if is_extended else [file]
                console.remark(f"{file}: passed over, as it is a standard.")
            elif file == path or _is_job(file):
                jobs.append(file)
            else:
                console.remark(f"{file}: passed over, as it has no evaluations.")
        if len(jobs) + len(unused) == before and extended.isdisjoint(
            file.resolve() for file in listed[path]
        ):
            raise ConfigError(f"{path}: there is no config in this folder, or below it.")
    return jobs, unused


def _yaml_files(root: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise ConfigError(f"{error.filename}: cannot be read: {error.strerror}.")

    seen = set()
    for folder, below, names in os.walk(root, onerror=refuse, followlinks=True):
        is_new = (real := Path(folder).resolve()) not in seen
        seen.add(real)
        below[:] = sorted(name for name in below if is_new and not name.startswith("."))
        for name in names if is_new else ():
            path = Path(folder, name)
            if name.lower().endswith((".yaml", ".yml")) and not name.startswith("."):
                yield path
            elif not (path.suffix or name.startswith(".") or path.exists()):
                raise ConfigError(f"{path}: it is a broken link, and may have led to configs.")


def _is_standard(merged: Mapping[str, Any]) -> bool:
    """Of a file that nothing extends. With datasets or a name, it may be a job cut short."""
    return "defaults" in merged and not merged.keys() & {"evaluations", "datasets", "name"}


def _is_incomplete(merged: Mapping[str, Any], params: Mapping[str, str]) -> bool:
    """Whether it leaves a gap for others to fill. A whole job is run, whatever extends it."""

    def mapping(value: Any) -> dict[str, Any]:
        return value if isinstance(value, dict) else {}

    sourced = {
        name
        for name, keys in mapping(merged.get("datasets")).items()
        if isinstance(keys, str) or mapping(keys).keys() & {"path", "query"}
    }
    evaluations = list(map(mapping, mapping(merged.get("evaluations")).values()))
    read = (str(each["dataset"]) for each in evaluations if "dataset" in each)
    unset = {name for name, value in mapping(merged.get("params")).items() if value is None}
    lacks_data = not sourced or any(name not in sourced and "${" not in name for name in read)
    return not evaluations or lacks_data or bool(unset - params.keys())


def _is_job(file: Path) -> bool:
    """A job that is broken is a job too: passing over it would pass its model."""
    from metricgate.config.document import MAX_BYTES, read_document

    content: object = None
    try:
        content = read_document(file, "")[0].data
        keys = list(content) if isinstance(content, dict) else []
    except ConfigError:
        try:
            with file.open("rb") as stream:
                text = stream.read(MAX_BYTES).replace(b"\0", b"")  # as UTF-16 has them
        except OSError:
            return True
        keys = [key.decode() for key in set(re.findall(rb"\b(\w{1,20})[\"']? *:", text))]
    lower = [key.lower() for key in keys]
    if any(get_close_matches(word, lower, cutoff=0.8) for word in ("evaluations", "extends")):
        return True
    if not isinstance(content, dict):
        return False
    from metricgate.config.sections import ConfigSection

    is_cut_short = content.keys() <= ConfigSection.model_fields.keys()
    return is_cut_short and any(isinstance(content.get(k), dict) for k in ("datasets", "defaults"))
