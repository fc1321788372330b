"""The files that a command is asked to write."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from metricgate.cli import console
from metricgate.core.errors import ConfigError, StoreError
from metricgate.outputs.blocks import Verdict
from metricgate.outputs.no_run import NoRun
from metricgate.outputs.text import params_text

if TYPE_CHECKING:
    import polars as pl

    from metricgate.core.tables import Run
    from metricgate.store import Store

# `--junit configs/*.yaml` makes the first config the output, if the file's name is forgotten.
_INPUT_SUFFIXES = {".yaml", ".yml", ".csv", ".tsv", ".parquet", ".jsonl", ".xlsx", ".arrow", ".gz"}
_ROWS_START = b"(segment),"


class Files(NamedTuple):
    junit: Path | None
    markdown: Path | None
    report: Path | None
    xlsx: Path | None
    prometheus: Path | None


class RunFiles:
    """Written before the work too, so that not even a kill leaves an earlier run's pass."""

    def __init__(self, configs: Sequence[Path], strict: bool, files: Files) -> None:
        """`configs` are as typed, since the search of a folder may fail too."""
        self._strict, self._files = strict, files
        self.store: Store | None = None  # where the report finds earlier runs
        self._begin(configs, [config.stem for config in configs], "")
        problems: list[str] = []
        texts = files.junit, files.markdown, files.report
        for prepare in (
            self._reserve_gauges,
            lambda: reserve(texts, configs),
            lambda: reserve_workbook(files.xlsx),
        ):
            try:
                prepare()
            except ConfigError as error:
                problems += error.problems
        if problems:
            raise ConfigError(*problems)
        self.write(finished=False)

    def expect(self, configs: Sequence[Path], params: Mapping[str, str]) -> None:
        """Name the configs that will be run."""
        names = [_name(each, params) if self._files.prometheus else "" for each in configs]
        self._begin(configs, names, params_text(json.dumps(params, sort_keys=True)))
        self.write(finished=False)

    def _begin(self, configs: Sequence[Path], names: Sequence[str], params: str) -> None:
        self._configs, self._names, self._params = configs, names, params
        self.results: list[Run | NoRun] = [NoRun(str(config)) for config in configs]
        self.refusals: dict[int, Run] = {}  # by position, the runs of the data that was refused

    def add(self, standard: Path, problems: Sequence[str]) -> None:
        """A broken standard that no config extends has no verdict, as a broken config has none."""
        self._configs, self._names = [*self._configs, standard], [*self._names, standard.stem]
        self.results.append(NoRun(str(standard), problems))

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Tells in the files of an error in the block, which keeps every config from running."""
        try:
            yield
        except ConfigError as error:
            self.results = [NoRun(str(each), console.problems_of(error)) for each in self._configs]
            self.write()
            raise

    @property
    def verdicts(self) -> list[Run | Verdict]:
        """For lists, in which a refusal is told by its errors."""
        return [each.verdict if isinstance(each, NoRun) else each for each in self.results]

    @property
    def _fullest(self) -> list[Run | NoRun]:
        return [self.refusals.get(position, each) for position, each in enumerate(self.results)]

    def write(self, finished: bool = True) -> None:
        files = self._files
        if files.prometheus:
            with _writing(files.prometheus):
                self._write_gauges(files.prometheus, "error" if finished else "unfinished")
        for path, text in self._texts():
            if finished or path.is_file():  # a pipe can be written only once
                write_text(text, path)
        if files.report and not isinstance(run := self._fullest[0], NoRun):
            write_page(run, self.store, files.report)
        if files.xlsx:
            named = list(zip(map(str, self._configs), self._fullest, strict=True))
            write_workbook(named, self._strict, files.xlsx)

    def _reserve_gauges(self) -> None:
        if not (path := self._files.prometheus):
            return
        if path.suffix != ".prom" or self._files.count(path) > 1:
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
        results = (without_run if isinstance(each, NoRun) else each for each in self.results)
        write_gauges(dict(zip(subjects, results, strict=True)), self._strict, path.resolve())

    def _texts(self) -> Iterator[tuple[Path, str]]:
        if path := self._files.junit:
            from metricgate.outputs.junit import series_name, to_junit

            suites = (series_name(str(config), self._params) for config in self._configs)
            yield path, to_junit(list(zip(suites, self.verdicts, strict=True)), self._strict)
        if path := self._files.markdown:
            from metricgate.outputs.markdown import draw
            from metricgate.outputs.summary import comment_page

            results = [x.verdict if isinstance(x, NoRun) else x for x in self._fullest]
            yield path, draw(comment_page(results, self._strict))
        if (path := self._files.report) and isinstance(failure := self._fullest[0], NoRun):
            yield path, failure.page()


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


def reserve_workbook(path: Path | None) -> None:
    """An input may be a workbook too. So only one that we wrote is emptied."""
    if not path:
        return
    if path.suffix.lower() != ".xlsx":
        raise ConfigError(f"{path}: --xlsx writes a workbook. Give it a name that ends in .xlsx.")
    from metricgate.outputs.workbook import is_ours

    try:
        if path.exists() and not (path.is_file() and (not path.stat().st_size or is_ours(path))):
            raise ConfigError(
                f"{path}: this is not a workbook that metricgate wrote, and may be an input. "
                "Give another name, or delete it."
            )
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"")
        _replace(path, b"")  # its folder may be closed to us, and the file itself not
    except OSError as error:
        raise ConfigError(_unwritable(path, error)) from None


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
        from metricgate.outputs.report.page import write_report

        write_report(run, store, path)


def write_workbook(results: Sequence[tuple[str, Run | NoRun]], strict: bool, path: Path) -> None:
    with console.progress(f"writing {path}"), _writing(path):
        from metricgate.outputs.workbook import to_workbook

        _replace(path, to_workbook(results, strict))


def _replace(path: Path, content: bytes) -> None:
    """In one step, since the next run would not know half a workbook for its own."""
    target = path.resolve()
    draft = target.with_name(f".metricgate-{os.urandom(8).hex()}")
    try:
        draft.touch(0o600)
        draft.write_bytes(content)
        with suppress(OSError):  # not every file system has modes
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(_unwritable(path, error)) from None


def _unwritable(path: Path, error: OSError) -> str:
    return f"{path}: cannot write this file: {error.strerror}."
