"""Appending runs to a store, and reading them back."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import TYPE_CHECKING, Any

import polars as pl

from metricgate.core.errors import ConfigError, StoreError, did_you_mean
from metricgate.core.history import History
from metricgate.core.job import Job
from metricgate.core.tables import FORMAT_VERSION, METRICS, OVERALL, RUNS, SCHEMAS, Run, conform
from metricgate.store import compaction, content_files, delta, integrity
from metricgate.store.catalog import (
    INDEX,
    Catalog,
    attempts,
    read_index,
    select_series,
    version_mark,
)
from metricgate.store.digests import digest
from metricgate.store.identity import Inputs, new_run_id
from metricgate.store.ownership import refuse_namesake
from metricgate.store.reading import StoredRun, read_run
from metricgate.store.series import Series
from metricgate.system.s3 import is_remote

if TYPE_CHECKING:
    from deltalake import DeltaTable

Params = Mapping[str, str] | None
_ROWS_PER_COMMIT = 100_000  # deltalake holds several copies of what it writes


def open_store(location: str | Path) -> "Store":
    """The store in a folder or under an s3:// prefix. Nothing is read or created yet."""
    text = str(location)
    if "://" in text and not is_remote(text):
        raise ConfigError(f"The store must be a folder or an s3:// URL, not {text.split(':')[0]}.")
    text = text.rstrip("/") if is_remote(text) else str(Path(text).resolve())
    if not set("[]|").isdisjoint(text):  # deltalake panics on them
        raise ConfigError(f"{text}: a store's path cannot hold [, ] or |. Choose another store.")
    return Store(text)


class Store:
    """Threads may share one, and any number of processes may use the same location."""

    def __init__(self, location: str) -> None:
        self.location = location
        self._lock = Lock()
        self._check_server = cache(partial(content_files.check_conditional_writes, location))
        self._last_index: tuple[tuple[object, int], pl.DataFrame] | None = None
        self._next_index: dict[tuple[object, int], pl.DataFrame] = {}  # after our last commit
        self._holds_back = False
        self._configs_of = cache(self._read_configs)

    def admit(self, job: Job) -> None:
        """Create the tables if need be, and refuse a job that would take another's history."""
        with delta.reported(self.location, "written"):
            runs = self._catalog_to_write().index.filter(pl.col("name") == job.name)
        if runs.height and not job.name_given:
            refuse_namesake(job, self._configs_of(job.name, runs["version"][-1]))

    def append(self, run: Run) -> Run:
        """Store a run under a new id and its name's next version, and return it as stored."""
        return run if self._holds_back and run.status != "error" else self.append_all([run])[0]

    @contextmanager
    def holding_back(self) -> Iterator[None]:
        """In the block, `append` gives a run with a verdict back as it is, for `append_all`."""
        self._holds_back = True
        try:
            yield
        finally:
            self._holds_back = False

    def append_all(self, runs: Sequence[Run]) -> list[Run]:
        """Store runs of different names together: all of them, or none.

        A run exists once its row is in `runs`, so those rows are written last.
        """
        with delta.reported(self.location, "written"), ThreadPoolExecutor() as pool:
            self._catalog_to_write()
            # An attempt that `compact` gets in the way of is left to it, and made again in full.
            for _ in attempts(self.location):
                runs = [_stamp(run, new_run_id()) for run in runs]
                written = list(pool.map(partial(self._write_details, runs), delta.DETAILS))
                if all(written) and (stored := self._commit(runs)):
                    break
            last = stored[-1]
            integrity.write_receipt(self.location, (last.record["name"], last.version or 0))
            return stored

    def history(self, job: Job, inputs: Inputs, *, until_version: int | None = None) -> History:
        """The job's past, for its rules: as it is now, or as it was at `until_version`."""

        def index() -> pl.DataFrame:
            runs = self._index()
            return runs if until_version is None else runs.filter(pl.col.version <= until_version)

        return Series(job, inputs, index, cache(partial(self.read, job.name)), self.query)

    def read(
        self,
        name: str,
        which: int | str | None = None,
        *,
        params: Params = None,
        skipped: Collection[str] = (),
    ) -> StoredRun:
        """A run by its version, its id or the start of its id; else the series' latest.

        The `skipped` columns of `metrics` are left null, to save memory.
        """
        run = self.read_unchecked(name, which, params=params, skipped=skipped)
        if not run.is_intact:
            raise StoreError(
                f'{self.location}: version {run.version} of "{name}" has lost rows or was edited: '
                "its digest differs. Restore a backup."
            )
        return run

    def read_unchecked(
        self,
        name: str,
        which: int | str | None = None,
        *,
        params: Params = None,
        skipped: Collection[str] = (),
    ) -> StoredRun:
        """As `read`, but the rows may not be those that were stored."""
        runs = self._series(name, params if which is None else None)
        text = str(which)
        if which is None:
            found = runs.tail(1)
        elif text.isdecimal():
            found = runs.filter(pl.col("version").cast(pl.String) == text.lstrip("0"))
        else:
            found = runs.filter(pl.col("run_id").str.starts_with(text))
        if found.height > 1:
            raise ConfigError(f'"{text}" fits {found.height} runs of "{name}". Give the whole id.')
        if found.is_empty():
            raise ConfigError(
                f'"{name}" has no run "{text}". Its latest version is {runs["version"][-1]}.'
            )
        return read_run(self.location, found["run_id"].item(), skipped)

    def has_series(self, name: str, params: Mapping[str, str]) -> bool:
        return not select_series(self._index(), name, params).is_empty()

    def run_before(self, run: Run, skipped: Collection[str] = ()) -> StoredRun:
        """The preceding version in the run's series that reached a verdict."""
        name, params = run.record["name"], run.record["params"]
        earlier = self._series(name, json.loads(params)).filter(
            pl.col("version") < run.version, pl.col("status") != "error"
        )
        if earlier.is_empty():
            series = f" and with the params {params}" if json.loads(params) else ""
            raise ConfigError(
                f'"{name}" has no run before version {run.version}{series} to compare with.'
            )
        return self.read(name, earlier["version"][-1], skipped=skipped)

    def runs(self, name: str, params: Params = None) -> pl.DataFrame:
        """The rows of `runs` in order of version, with `superseded` true where rerun since."""
        listed = self._series(name, params).select("run_id", "superseded")
        rows = delta.as_current(self._collect("runs", pl.col("name") == name), RUNS)
        return rows.join(listed, on="run_id").sort("version")

    def metric_history(
        self,
        name: str,
        metrics: Collection[str],
        *,
        params: Params = None,
        slice: str | None = OVERALL,
    ) -> pl.DataFrame:
        """Some metrics' rows in every run, in order of `as_of`, on one slice or (None) on all."""
        runs = self._series(name, params).drop("name", "evaluations")
        committed = pl.col("run_id").is_in(runs["run_id"].to_list())
        wanted = pl.col("metric").is_in(list(metrics)) & committed
        if slice is not None:
            wanted &= pl.col("slice") == slice
        rows = self._collect("metrics", wanted)
        judged = runs.filter(pl.col("status") != "error")
        if rows.is_empty() and metrics and judged.height:
            latest = read_run(self.location, judged["run_id"][-1])
            raise _never_measured(name, metrics, slice, latest.metrics)
        rows = delta.as_current(rows.sort(delta.POSITION), METRICS)
        joined = rows.join(runs, on="run_id", maintain_order="left")
        return joined.sort("as_of", "version", maintain_order=True)

    def query(
        self, table: str, run_ids: Collection[str], narrow: Callable[[pl.LazyFrame], pl.LazyFrame]
    ) -> pl.DataFrame:
        """What `narrow` makes of some runs' rows, which may be too many to hold whole."""
        with delta.reported(self.location, "read"):
            rows = delta.scan(delta.load(self.location, table))
            return narrow(rows.filter(pl.col("run_id").is_in(list(run_ids)))).collect()

    def put_set_aside(self, rows: pl.DataFrame) -> str:
        """Keep the rows that validation set aside in a Parquet file, and say where."""
        with delta.reported(self.location, "written"), TemporaryDirectory() as scratch:
            self._check_server()
            file = Path(scratch, "rows.parquet")
            rows.write_parquet(file)
            return f"{self.location}/{content_files.put(self.location, 'set_aside', file)['path']}"

    def put_kept_inputs(self, copies: Mapping[str, Path]) -> list[dict[str, Any]]:
        """Keep each dataset's Parquet copy, and return the run's `kept_inputs`."""
        with delta.reported(self.location, "written"):
            self._check_server()
            return [
                {"dataset": dataset, **content_files.put(self.location, "inputs", Path(copy))}
                for dataset, copy in copies.items()
            ]

    def fetch_kept_input(self, entry: Mapping[str, Any], scratch: Path) -> Path | None:
        """A local file with an entry of `kept_inputs`. None if it is gone or was altered."""
        with delta.reported(self.location, "read"):
            return content_files.fetch(self.location, entry["path"], entry["sha256"], scratch)

    def compact(self, grace: timedelta = timedelta(hours=1)) -> compaction.Compaction:
        """Merge small files, and remove the rows of runs that have not committed within `grace`."""
        with delta.reported(self.location, "compacted"):
            if self._catalog() is None:
                raise ConfigError(f"{self.location} holds no store yet.")
            return compaction.compact(self.location, self._catalog_to_write, grace)

    def _write_details(self, runs: Sequence[Run], name: str) -> bool:
        frames = [getattr(run, name).with_row_index(delta.POSITION) for run in runs]
        rows = pl.concat(frames)
        if rows.is_empty():
            return True
        table = delta.load(self.location, name)
        for part in rows.iter_slices(_ROWS_PER_COMMIT):
            if not delta.append(table, conform(part, delta.STORED[name]).rechunk()):
                return False
            compaction.tidy(name, table)
        return True

    def _commit(self, runs: Sequence[Run]) -> list[Run]:
        """Write the rows in `runs`. None are, if `compact` has given up on a run meanwhile."""
        names, stored = [run.record["name"] for run in runs], list(runs)
        for _ in attempts(self.location):
            catalog = self._catalog_to_write()
            if catalog.holds(runs[0].run_id):  # the last attempt landed, but its answer was lost
                break
            if any(catalog.has_abandoned(run.run_id) for run in runs):
                return []
            versions = list(map(catalog.next_version, names))
            stored = [_seal(run, version) for run, version in zip(runs, versions, strict=True)]
            rows = pl.concat([run.runs for run in stored], rechunk=True)
            marks = dict(zip(map(version_mark, names), versions, strict=True))
            table_id, before = _moment(catalog.table)
            try:
                if delta.append_if_unchanged(catalog.table, rows, marks):
                    # The next of many configs then need not read every run's file again.
                    index = catalog.index.vstack(rows.select(*INDEX))
                    self._next_index = {(table_id, before + 1): index.sort("version")}
                    compaction.tidy("runs", catalog.table)
                    break
            except Exception:
                if not self._catalog_to_write().holds(runs[0].run_id):
                    raise
        return stored

    def _catalog(self) -> Catalog | None:
        receipt = integrity.read_receipt(self.location)
        table = delta.find(self.location, "runs")
        if table is None and integrity.was_written(self.location):
            table = delta.load(self.location, "runs")  # another writer may just have made it
        if table is None:
            integrity.refuse_losses(self.location, receipt, None)
            return None
        moment = _moment(table)
        with self._lock:
            if self._last_index is None or self._last_index[0] != moment:
                index = self._next_index.get(moment)
                index = read_index(self.location, table) if index is None else index
                integrity.refuse_losses(self.location, receipt, Catalog(table, index))
                self._last_index = moment, index
            return Catalog(table, self._last_index[1])

    def _catalog_to_write(self) -> Catalog:
        self._check_server()
        while (catalog := self._catalog()) is None:
            for name in delta.STORED:  # `runs` comes last, so it vouches for the others
                delta.create(self.location, name)
        return catalog

    def _index(self) -> pl.DataFrame:
        with delta.reported(self.location, "read"):
            catalog = self._catalog()
        return catalog.index if catalog else INDEX.to_frame()

    def _series(self, name: str, params: Params) -> pl.DataFrame:
        index = self._index()
        runs = select_series(index, name, params)
        if runs.height:
            return runs
        if name not in index["name"]:
            hint = did_you_mean(name, index["name"].unique())
            raise ConfigError(f'{self.location} holds no run of "{name}" yet.{hint}')
        latest = index.filter(pl.col("name") == name)["params"][-1]
        raise ConfigError(
            f'"{name}" has no run with the params {json.dumps(dict(params or {}))}. '
            f"Its latest run has {latest}."
        )

    def _read_configs(self, name: str, version: int) -> list[str]:
        """Up to a version, the last config from each folder, the latest first."""
        with delta.reported(self.location, "read"):
            runs = delta.scan(delta.load(self.location, "runs"))
            runs = runs.filter(pl.col("version") <= version, name=name).sort(
                "version", descending=True
            )
            folder = pl.col("config").str.extract(
                r'"folder": ("(?:[^"\\]|\\.)*"), "(?:folder_id|store)"'
            )
            return (
                runs.filter(folder.is_first_distinct())
                .select("config")
                .collect()["config"]
                .to_list()
            )

    def _collect(self, table: str, wanted: pl.Expr) -> pl.DataFrame:
        with delta.reported(self.location, "read"):
            return delta.scan(delta.load(self.location, table)).filter(wanted).collect()


def _moment(table: "DeltaTable") -> tuple[object, int]:
    return table.metadata().id, table.version()


def _stamp(run: Run, run_id: str) -> Run:
    def stamped(table: str) -> pl.DataFrame:
        rows: pl.DataFrame = getattr(run, table)
        rows = rows if rows.schema == SCHEMAS[table] else conform(rows, SCHEMAS[table])
        return rows.with_columns(run_id=pl.lit(run_id))

    return Run(**{table: stamped(table) for table in SCHEMAS})


def _seal(run: Run, version: int) -> Run:
    runs = run.runs.with_columns(
        version=pl.lit(version, pl.Int64), format_version=pl.lit(FORMAT_VERSION, pl.Int64)
    )
    return replace(run, runs=runs.with_columns(digest=pl.lit(digest(replace(run, runs=runs)))))


def _never_measured(
    name: str, metrics: Collection[str], slice: str | None, latest: pl.DataFrame
) -> ConfigError:
    metric = next(iter(metrics))
    if slice is not None and metric in latest["metric"]:
        hint = did_you_mean(slice, latest["slice"].unique())
        return ConfigError(f'No run of "{name}" has {metric} on the slice "{slice}".{hint}')
    hint = did_you_mean(metric, latest["metric"].unique())
    return ConfigError(f'No run of "{name}" has the metric "{metric}".{hint}')
