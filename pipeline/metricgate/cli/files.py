"""The files that a command is asked to write."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from metricgate.errors import ConfigError, StoreError

# `--junit configs/*.yaml` makes the first config the output, if the file's name is forgotten.
_INPUT_SUFFIXES = {".yaml", ".yml", ".csv", ".tsv", ".parquet", ".jsonl", ".xlsx", ".arrow", ".gz"}


def reserve(paths: Iterable[Path | None], configs: Iterable[Path]) -> None:
    """Refuse, before any work, an output that cannot be written or would destroy an input."""
    taken = {config.resolve() for config in configs}
    for path in filter(None, paths):
        if path.suffix.lower() in _INPUT_SUFFIXES or path.resolve() in taken:
            raise ConfigError(f"{path}: this names an input or another output. Choose a new name.")
        taken.add(path.resolve())
        try:
            if not path.parent.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
            if not path.is_fifo():
                path.open("a").close()
        except OSError as error:
            raise ConfigError(f"{path}: cannot write this file: {error.strerror}.") from None


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(f"{path}: cannot write this file: {error.strerror}.") from None
