"""Which earlier run a rule means by `previous`, `last_passed` or `run(...)`."""

import re
from collections.abc import Callable, Collection, Mapping
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any

import polars as pl

from metricgate.history import EarlierRun, Found, Incomparable, NoneYet
from metricgate.job import Evaluation, Job
from metricgate.language.nodes import Call
from metricgate.store.catalog import select_series
from metricgate.store.identity import Inputs, identify_data

# Start times drift, and last week's run must not be missed for having started a minute later.
START_DRIFT = timedelta(minutes=15)
_OFFSET = re.compile(r"-([0-9]+)([hdw])")
_UNITS = {"h": "hours", "d": "days", "w": "weeks"}
_Row = Mapping[str, Any]


class Series:
    """A job's past in a store. It is read once, when first asked for, so its answers agree."""

    def __init__(
        self,
        job: Job,
        inputs: Inputs,
        read_index: Callable[[], pl.DataFrame],
        read_metrics: Callable[[str], pl.DataFrame],
    ) -> None:
        self._job, self._inputs = job, inputs
        self._read_index, self._read_metrics = read_index, read_metrics
        self.seen_version: int | None = None

    def look_up(
        self, scope: Call, evaluation: Evaluation, metrics: Collection[str]
    ) -> Found | NoneYet | Incomparable:
        chosen = self._choose(scope, evaluation)
        if isinstance(chosen, NoneYet | Incomparable):
            return chosen
        run = _earlier_run(chosen)
        for key in ("task", "truth", "positive"):
            then, now = chosen[key], getattr(evaluation, key)
            if then != now and not (key == "positive" and _label(then) == _label(now)):
                return Incomparable(
                    f'{key} was "{then}" in version {run.version}, not "{now}"', run
                )
        then, now = chosen["truth_formula"], self._identity(evaluation)["truth_formula"]
        if then != now:
            before, after = (f'"{text}"' if text else "read as it is" for text in (then, now))
            return Incomparable(f"truth was {before} in version {run.version}, not {after}", run)
        rows = self._read_metrics(run.run_id).filter(pl.col("evaluation") == evaluation.name)
        return Found(run, rows.filter(pl.col("metric").is_in(list(metrics))))

    def same_data(self, evaluation: Evaluation) -> EarlierRun | None:
        latest = _latest(self._past(evaluation).filter(self._has_same_data(evaluation)))
        return _earlier_run(latest) if latest else None

    @cached_property
    def _named(self) -> pl.DataFrame:
        runs = self._read_index().filter(pl.col("name") == self._job.name)
        self.seen_version = runs["version"][-1] if runs.height else 0
        return runs

    @cached_property
    def _judged(self) -> pl.DataFrame:
        """One row for each evaluation of each run of the series that reached a verdict."""
        runs = select_series(self._named, self._job.name, self._job.params)
        return runs.filter(pl.col("status") != "error").explode("evaluations").unnest("evaluations")

    def _past(self, evaluation: Evaluation) -> pl.DataFrame:
        return self._judged.filter(
            ~pl.col("superseded"),
            pl.col("as_of") < self._job.as_of,
            pl.col("evaluation") == evaluation.name,
        )

    def _identity(self, evaluation: Evaluation) -> dict[str, str | None]:
        return identify_data(self._job, evaluation, self._inputs)

    def _has_same_data(self, evaluation: Evaluation) -> pl.Expr:
        mine = self._identity(evaluation)
        same = pl.col("data_hash").eq_missing(mine["data_hash"])
        if self._job.as_of_given:  # a backfill may cut each day's rows from one file, with `where`
            same &= pl.col("filter_hash").eq_missing(mine["filter_hash"])
        return same

    def _choose(self, scope: Call, evaluation: Evaluation) -> _Row | NoneYet | Incomparable:
        arguments = dict(scope.arguments)
        if "version" in arguments:
            return self._pinned(int(str(arguments["version"])), evaluation)
        past = self._past(evaluation)
        if "as_of" in arguments:
            moment = self._moment(str(arguments["as_of"]).strip())
            chosen = _latest(past.filter(pl.col("as_of") <= moment))
            return chosen or NoneYet(f"no earlier run is as old as {arguments['as_of']}")
        if past.is_empty():
            return NoneYet("there is no earlier run yet")
        past = past.filter(~self._has_same_data(evaluation))
        if scope.name == "last_passed":
            chosen = _latest(past.filter(pl.col("status") != "fail"))
            return chosen or NoneYet("no earlier run on other data has passed yet")
        return _latest(past) or NoneYet("there is no earlier run on other data yet")

    def _pinned(self, version: int, evaluation: Evaluation) -> _Row | NoneYet | Incomparable:
        is_it = pl.col("version") == version
        if chosen := _latest(self._judged.filter(is_it, pl.col("evaluation") == evaluation.name)):
            return chosen
        run = _latest(self._named.filter(is_it))
        if run is None and self._judged.is_empty():
            return NoneYet("there is no earlier run yet")
        if run is None:
            return Incomparable(f"there is no version {version}")
        if run["status"] == "error":
            cause = "ended in an error"
        elif version in self._judged["version"]:
            cause = f'has no evaluation "{evaluation.name}"'
        else:
            cause = f"ran with other params, {run['params']}"
        return Incomparable(f"version {version} {cause}", _earlier_run(run))

    def _moment(self, text: str) -> datetime:
        """The latest `as_of` that `run(as_of=text)` takes. A date reaches to the end of its day."""
        if offset := _OFFSET.fullmatch(text):
            moment = self._job.as_of - timedelta(**{_UNITS[offset[2]]: int(offset[1])})
            return moment if self._job.as_of_given else moment + START_DRIFT
        moment = datetime.fromisoformat(text)
        if len(text) <= len("2025-01-31"):
            moment += timedelta(days=1, microseconds=-1)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _latest(runs: pl.DataFrame) -> _Row | None:
    return runs.sort("as_of").row(-1, named=True) if runs.height else None


def _earlier_run(row: _Row) -> EarlierRun:
    return EarlierRun(row["run_id"], row["version"], row["as_of"])


def _label(text: str | None) -> str:
    """A positive label stays the same one when a file comes to write 1 as true, or yes as Yes."""
    folded = (text or "").strip().casefold()
    return {"true": "1", "1.0": "1", "false": "0", "0.0": "0"}.get(folded, folded)
