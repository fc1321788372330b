"""The files that a command is asked to write."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from metricgate.cli import console
from metricgate.core.errors import ConfigError, StoreError
from metricgate.outputs.blocks import Verdict
from metricgate.outputs.text import printable

if TYPE_CHECKING:
    import polars as pl

    from metricgate.core.tables import Run
    from metricgate.store import Store

# `--junit configs/*.yaml` makes the first config the output, if the file's name is forgotten.
_INPUT_SUFFIXES = {".yaml", ".yml", ".csv", ".tsv", ".parquet", ".jsonl", ".xlsx", ".arrow", ".gz"}
_ROWS_START = b"(segment),"


class RunFiles:
    """Written before the work too, so that not even a kill leaves an earlier run's pass."""

    def __init__(
        self,
        configs: Sequence[Path],
        strict: bool,
        junit: Path | None,
        markdown: Path | None,
        report: Path | None,
    ) -> None:
        self._configs, self._strict = configs, strict
        self._junit, self._markdown, self._report = junit, markdown, report
        self.results: list[Run | Verdict] = [
            Verdict("error", f"{config}: the run did not finish.") for config in configs
        ]
        self.store: Store | None = None  # where the report finds earlier runs
        reserve((junit, markdown, report), configs)
        self.write(finished=False)

    def write(self, finished: bool = True) -> None:
        for path, text in self._texts():
            if finished or path.is_file():  # a pipe can be written only once
                with _writing(path):
                    path.write_text(text, encoding="utf-8")
        if self._report and not isinstance(run := self.results[0], Verdict):
            write_page(run, self.store, self._report)

    def _texts(self) -> Iterator[tuple[Path, str]]:
        if self._junit:
            from metricgate.outputs.junit import to_junit

            named = list(zip(map(str, self._configs), self.results, strict=True))
            yield self._junit, to_junit(named, self._strict)
        if self._markdown:
            from metricgate.outputs.markdown import draw
            from metricgate.outputs.summary import comment_page

            yield self._markdown, draw(comment_page(self.results, self._strict))
        if self._report and isinstance(failure := self.results[0], Verdict):
            from html import escape

            said = escape(printable(failure.text))
            yield self._report, f'<!doctype html><meta charset="utf-8"><h1>No verdict</h1><p>{said}'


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


def refuse_other_table(path: Path) -> None:
    """Rows are written as CSV, as inputs are. So only an earlier file of such rows is replaced."""
    if path.suffix.lower() in _INPUT_SUFFIXES - {".csv"}:
        raise ConfigError(f"{path}: --rows writes CSV. Give it a name that ends in .csv.")
    with _writing(path):
        if not path.is_file():
            return
        with path.open("rb") as file:
            start = file.read(len(_ROWS_START))
    if start not in (b"", _ROWS_START):
        raise ConfigError(
            f"{path}: this file holds something else, and may be an input. Rename it."
        )


def write_rows(rows: pl.DataFrame, path: Path) -> None:
    from metricgate.outputs.export import to_csv

    with _writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(to_csv(rows), encoding="utf-8")


def write_page(run: Run, store: Store | None, path: Path) -> None:
    with console.progress(f"writing {path}"), _writing(path):
        from metricgate.outputs.report import write_report

        write_report(run, store, path)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(_unwritable(path, error)) from None


def _unwritable(path: Path, error: OSError) -> str:
    return f"{path}: cannot write this file: {error.strerror}."
