"""The files that a command is asked to write."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from metricgate.errors import ConfigError, StoreError

# `--junit configs/*.yaml` makes the first config the output, if the file's name is forgotten.
_INPUT_SUFFIXES = {".yaml", ".yml", ".csv", ".tsv", ".parquet", ".jsonl", ".xlsx", ".arrow", ".gz"}


def reserve(paths: Iterable[Path | None], configs: Iterable[Path]) -> None:
    """Empty each output, and refuse those that cannot be written or would destroy an input."""
    taken, problems = {config.resolve() for config in configs}, []
    for path in filter(None, paths):
        if path.suffix.lower() in _INPUT_SUFFIXES or path.resolve() in taken:
            problems.append(f"{path}: this looks like an input or another output. Rename it.")
            continue
        taken.add(path.resolve())
        try:
            if not path.parent.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
            if not path.is_fifo():
                path.write_bytes(b"")
        except OSError as error:
            problems.append(_unwritable(path, error))
    if problems:
        raise ConfigError(*problems)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(_unwritable(path, error)) from None


def _unwritable(path: Path, error: OSError) -> str:
    return f"{path}: cannot write this file: {error.strerror}."
