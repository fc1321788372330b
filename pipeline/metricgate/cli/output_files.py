"""The files that a command is asked to write."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from metricgate.cli import console
from metricgate.core.errors import ConfigError, StoreError
from metricgate.outputs.blocks import Verdict
from metricgate.outputs.text import params_text, printable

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
        prometheus: Path | None,
    ) -> None:
        """`configs` are as typed, since the search of a folder may fail too."""
        self._strict, self._prometheus = strict, prometheus
        self._junit, self._markdown, self._report = junit, markdown, report
        self.store: Store | None = None  # where the report finds earlier runs
        self._begin(configs, [config.stem for config in configs], "")
        problems: list[str] = []
        for prepare in (self._reserve_gauges, lambda: reserve((junit, markdown, report), configs)):
            try:
                prepare()
            except ConfigError as error:
                problems += error.problems
        if problems:
            raise ConfigError(*problems)
        self.write(finished=False)

    def expect(self, configs: Sequence[Path], params: Mapping[str, str]) -> None:
        """Name the configs that will be run."""
        names = [_name(each, params) if self._prometheus else "" for each in configs]
        self._begin(configs, names, params_text(json.dumps(params, sort_keys=True)))
        self.write(finished=False)

    def _begin(self, configs: Sequence[Path], names: Sequence[str], params: str) -> None:
        self._configs, self._names, self._params = configs, names, params
        self.results: list[Run | Verdict] = [
            Verdict("error", f"{config}: the run did not finish.") for config in configs
        ]

    def write(self, finished: bool = True) -> None:
        if self._prometheus:
            with _writing(self._prometheus):
                self._write_gauges(self._prometheus, "error" if finished else "unfinished")
        for path, text in self._texts():
            if finished or path.is_file():  # a pipe can be written only once
                write_text(text, path)
        if self._report and not isinstance(run := self.results[0], Verdict):
            write_page(run, self.store, self._report)

    def _reserve_gauges(self) -> None:
        if not (path := self._prometheus):
            return
        if path.suffix != ".prom" or path in (self._junit, self._markdown, self._report):
            raise ConfigError(
                f"{path}: --prometheus needs a file of its own that ends in .prom, as the "
                "collector reads no others."
            )
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._write_gauges(path, "unfinished")
        except OSError as error:
            with suppress(OSError):  # its folder may be closed to us, and the file itself not
                path.write_bytes(b"")
            raise ConfigError(_unwritable(path, error)) from None

    def _write_gauges(self, path: Path, without_run: str) -> None:
        from metricgate.outputs.gauges import Subject, write_gauges

        subjects = (
            Subject(str(config), name, self._params)
            for config, name in zip(self._configs, self._names, strict=True)
        )
        results = (without_run if isinstance(each, Verdict) else each for each in self.results)
        write_gauges(dict(zip(subjects, results, strict=True)), self._strict, path.resolve())

    def _texts(self) -> Iterator[tuple[Path, str]]:
        if self._junit:
            from metricgate.outputs.junit import series_name, to_junit

            suites = (series_name(str(config), self._params) for config in self._configs)
            named = list(zip(suites, self.results, strict=True))
            yield self._junit, to_junit(named, self._strict)
        if self._markdown:
            from metricgate.outputs.markdown import draw
            from metricgate.outputs.summary import comment_page

            yield self._markdown, draw(comment_page(self.results, self._strict))
        if self._report and isinstance(failure := self.results[0], Verdict):
            from html import escape

            said = escape(printable(failure.text))
            yield self._report, f'<!doctype html><meta charset="utf-8"><h1>No verdict</h1><p>{said}'


def _name(config: Path, params: Mapping[str, str]) -> str:
    """Even of a broken config, so that an alert on its name still finds it."""
    from metricgate.config import locate_store

    try:
        return locate_store(config, params=params, store=".")[0]
    except ConfigError:
        return config.stem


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


def write_text(text: str, path: Path) -> None:
    with _writing(path):
        path.write_text(text, encoding="utf-8")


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
