"""The configs that a folder stands for."""

import os
import re
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path

from metricgate.cli import console
from metricgate.core.errors import ConfigError


def find_configs(paths: Sequence[Path]) -> list[Path]:
    """Each file that is named, and the jobs among the YAML files in and below each folder."""
    found: list[Path] = []
    for path in paths:
        files = sorted(_yaml_files(path)) if path.is_dir() else None
        jobs = [path] if files is None else list(filter(_is_job, files))
        if not jobs:
            raise ConfigError(f"{path}: there is no config in this folder, or below it.")
        for other in sorted(set(files or ()).difference(jobs)):
            console.remark(f"{other}: passed over, as it has no evaluations.")
        found += jobs
    return found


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
    if get_close_matches("evaluations", [key.lower() for key in keys], cutoff=0.8):
        return True
    is_cut_short = set(keys) <= {"name", "store", "params", "compare_since", "datasets"}
    return is_cut_short and isinstance(content, dict) and isinstance(content.get("datasets"), dict)
