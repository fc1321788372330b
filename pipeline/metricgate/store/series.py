"""Which earlier run a rule means by `previous`, `last_passed`, `initial` or `run(...)`."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cached_property, partial
from typing import Any

import polars as pl

from metricgate.core.history import EarlierRun, Found, Incomparable, NoneYet
from metricgate.core.job import Evaluation, Job
from metricgate.core.tables import METRICS, OVERALL, RUNS, Run, declared_slices
from metricgate.core.task import Task
from metricgate.core.wording import show
from metricgate.language.nodes import Call
from metricgate.store.catalog import select_series
from metricgate.store.delta import as_current
from metricgate.store.identity import Inputs, identify_data, is_cut_by_date
from metricgate.store.initial import INITIAL_RUNS, Read, medians_of_slices, usual_medians

# Start times drift, and last week's run must not be missed for having started a minute later.
START_DRIFT = timedelta(minutes=15)
_OFFSET = re.compile(r"-([0-9]+)([hdw])")
_UNITS = {"h": "hours", "d": "days", "w": "weeks"}
_WHAT_WAS_MEASURED = ("task", "truth", "truth_formula", "positive", "definition")

_Row = Mapping[str, Any]
# As `Store.query`: what a function makes of some runs' rows of a table.
Query = Callable[[str, Collection[str], Callable[[pl.LazyFrame], pl.LazyFrame]], pl.DataFrame]


class Series:
    """A job's past in a store. It is read once, when first asked for, so its answers agree."""

    def __init__(
        self,
        job: Job,
        inputs: Inputs,
        read_index: Callable[[], pl.DataFrame],
        read_run: Callable[[str], Run],
        query: Query,
    ) -> None:
        self._job, self._inputs = job, inputs
        self._read_index, self._read_run, self._query = read_index, read_run, query
        self.seen_version: int | None = None

    def look_up(
        self, scope: Call, evaluation: Evaluation, metrics: Collection[str], severity: str = "fail"
    ) -> Found | NoneYet | Incomparable:
        chosen = self._choose(scope, evaluation, severity)
        if isinstance(chosen, NoneYet | Incomparable):
            return chosen
        run = _earlier_run(chosen)
        task = evaluation.task
        mine = {"task": task.name, "truth": evaluation.truth or None, **evaluation.settings}
        mine |= {"definition": task.definition(evaluation), **self._identity(evaluation)}
        if reason := why_incomparable(task, chosen, mine, run.version):
            return Incomparable(reason, run)
        stored, own = self._read_run(run.run_id), pl.col("evaluation") == evaluation.name
        rows = stored.metrics.filter(own, pl.col("metric").is_in(list(metrics)))
        rows = declared_slices(rows, chosen["weak_segments"])
        cells = stored.confusion.filter(own, slice=OVERALL).filter(model=pl.col("model").first())
        classes = (
            cells.drop_nulls("truth").group_by("truth", maintain_order=True).agg(pl.sum("count"))
        )
        found = Found(run, rows, dict(classes.rows()), chosen.get("passed_over", ()))
        if "others" not in chosen:
            return found
        others = chosen["others"].filter(
            pl.col(k).eq_missing(chosen[k]) for k in _WHAT_WAS_MEASURED
        )
        read = partial(self._values, evaluation.name, metrics)
        if scope.name != "initial":
            return replace(found, before=partial(_last_with_rows, others, read))
        first = others.filter("fit").head(INITIAL_RUNS)
        rows, later = read(first, None), others.join(first, on="run_id", how="anti")
        return replace(
            found,
            metrics=usual_medians(rows),
            before=partial(
                medians_of_slices, rows, rows["model"].n_unique() * len(metrics), later, read
            ),
            median_of=list(map(_earlier_run, first.iter_rows(named=True))),
        )

    def _values(
        self,
        evaluation: str,
        metrics: Collection[str],
        runs: pl.DataFrame,
        slices: Collection[str] | None,
    ) -> pl.DataFrame:
        wanted = [pl.col("evaluation") == evaluation, pl.col("metric").is_in(list(metrics))]
        wanted += [] if slices is None else [pl.col("slice").is_in(list(slices))]
        rows = self._query("metrics", runs["run_id"].to_list(), lambda rows: rows.filter(wanted))
        rows = as_current(rows, METRICS).join(runs.select("run_id", "as_of"), on="run_id")
        if slices is not None:
            return rows
        found = runs.select("run_id", "weak_segments").rows()
        return pl.concat(declared_slices(rows.filter(run_id=run), s) for run, s in found)

    def latest_violations(
        self, evaluation: Evaluation, rule: str, runs: int
    ) -> list[tuple[EarlierRun, pl.DataFrame]]:
        past = self._past(evaluation)
        if start := self._job.compare_since:
            past = past.filter(pl.col("as_of") >= start)
        if (latest := past.sort("as_of", descending=True).head(runs)).is_empty():
            return []

        def violated(checks: pl.LazyFrame) -> pl.LazyFrame:
            found = checks.filter(evaluation=evaluation.name, rule=rule, outcome="violated")
            return found.select("run_id", "model", "slice", "label")

        checks = self._query("checks", latest["run_id"].to_list(), violated)
        earlier = map(_earlier_run, latest.iter_rows(named=True))
        return [(run, checks.filter(run_id=run.run_id).drop("run_id")) for run in earlier]

    def same_data(self, evaluation: Evaluation, datasets: Collection[str]) -> EarlierRun | None:
        if (past := self._past(evaluation)).is_empty():
            return None
        # A backfill may cut its days from one file.
        read_first = (side.dataset for side in evaluation.sides if side.models)
        dated = [each for each in (*read_first, *datasets) if is_cut_by_date(self._job, each)]

        def read(inputs: pl.Expr) -> pl.Expr:
            field = pl.element().struct.field
            content = pl.concat_str(
                pl.when(field("dataset").is_in(list(datasets))).then(field("sha256")),
                pl.when(field("dataset").is_in(dated)).then(field("selection")),
                ignore_nulls=True,
            )
            return inputs.list.eval(content.filter(content != "")).list.unique().list.sort()

        mine = pl.select(read(pl.lit(pl.Series([list(self._inputs)], dtype=RUNS["inputs"])))).item()
        is_same = read(pl.col("inputs")) == mine.to_list()
        same = self._query(
            "runs", past["run_id"].to_list(), lambda runs: runs.filter(is_same).select("run_id")
        )
        latest = _latest(past.join(same, on="run_id", how="semi"))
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

    def _is_same(self, evaluation: Evaluation, key: str) -> pl.Expr:
        return pl.col(key).eq_missing(self._identity(evaluation)[key])

    def _choose(
        self, scope: Call, evaluation: Evaluation, severity: str
    ) -> _Row | NoneYet | Incomparable:
        arguments = dict(scope.arguments)
        if "version" in arguments:
            return self._pinned(int(str(arguments["version"])), evaluation)
        past, when = self._past(evaluation), str(arguments.get("as_of", "")).strip()
        since = ""
        # A rule that names its run by a date means that one, as it does by a version.
        if (start := self._job.compare_since) and (not when or _OFFSET.fullmatch(when)):
            past, since = (
                past.filter(pl.col("as_of") >= start),
                f" since {show(start.replace(tzinfo=None))}",
            )
        if when:
            chosen = _latest(past.filter(pl.col("as_of") <= self._moment(when)))
            return chosen or NoneYet(f"no earlier run{since} is as old as {when}")
        if past.is_empty():
            return NoneYet(f"there is no earlier run{since} yet")
        if chosen := self._level(past.sort("as_of"), evaluation, severity, scope.name):
            return chosen
        if scope.name == "previous":
            return NoneYet(f"there is no earlier run on other data{since} yet")
        return NoneYet(f"no earlier run on other data{since} has passed yet")

    def _level(
        self, past: pl.DataFrame, evaluation: Evaluation, severity: str, prefix: str
    ) -> _Row | None:
        """The latest run that a retry of this one could not be or, for `initial`, the first."""
        # Format 1 does not say which model it ran.
        is_same = self._is_same(evaluation, "model_hash") | pl.col("model_hash").is_null()
        is_same &= self._is_same(evaluation, "data_hash")
        if self._job.as_of_given:  # a backfill may cut each day's rows from one file, with `where`
            is_same &= self._is_same(evaluation, "filter_hash")
        waived = _waived_falls(past, evaluation.name, severity)
        # Without `--as-of`, a retry cannot be told from a new night.
        doubted = past.filter(pl.col("run_id").is_in(waived)) if self._job.as_of_given else past
        is_short = pl.col("run_id").is_in(self._fallen_short(doubted, evaluation, severity))
        # A fall that `consecutive` alone kept from failing must be met again on the next night.
        not_failed = pl.col("status") != "fail"
        spared = self._fallen_short(past.filter(not_failed), evaluation, "fail")
        is_short |= pl.col("run_id").is_in(spared)
        is_fit = ~is_short if prefix == "previous" else ~is_short & not_failed
        fit = past.filter(is_fit)
        chosen = _latest(fit.filter(~is_same))
        if chosen is None and past.filter(is_short, ~is_same).height:
            chosen = _latest(fit)  # the data that last passed was put back
        if chosen is None:
            return None
        if prefix == "initial":
            return {**fit.row(0, named=True), "others": past.with_columns(fit=is_fit)}
        later = past.filter(is_short, pl.col("as_of") > chosen["as_of"])["as_of"]
        older = fit.filter(pl.col("as_of") < chosen["as_of"])
        return {**chosen, "passed_over": later.to_list(), "others": older}

    def _fallen_short(self, past: pl.DataFrame, evaluation: Evaluation, severity: str) -> list[str]:
        """The runs that fell short of another, unless `compare_since` has set that one aside.

        A mere warning must not hold a rule that fails to an old, and perhaps lower, level.
        """
        field = pl.col("fell_short_of").struct.field
        short = past.explode("fell_short_of").select("run_id", field("status"), of=field("run_id"))
        unsaid = past.filter(pl.col("fell_short_of").is_null(), pl.col("status") != "pass")
        if unsaid.height:  # format 1 has it only in the checks

            def violations(checks: pl.LazyFrame) -> pl.LazyFrame:
                found = checks.filter(evaluation=evaluation.name, outcome="violated", guard=False)
                return found.select("run_id", "status", of="referenced_runs").unique().explode("of")

            short = short.vstack(self._query("checks", unsaid["run_id"].to_list(), violations))
        start = self._job.compare_since
        accepted = self._named.filter(pl.col("as_of") < start)["run_id"].to_list() if start else []
        counts = ~pl.col("of").is_in(accepted) & pl.col("status").is_in(["fail", severity])
        return short.filter(counts)["run_id"].to_list()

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


def why_incomparable(task: Task, earlier: _Row, later: _Row, version: int) -> str | None:
    """Each is an evaluation as a run stores it. `version` is the earlier one's."""
    for key, spelt in {"task": str, "truth": str, **task.defined_by}.items():
        if spelt(then := earlier[key]) != spelt(now := later[key]):
            return f'{key} was "{then}" in version {version}, not "{now}"'
    if (then := earlier["definition"]) != (now := later["definition"]):
        before, after = (text or "the default settings" for text in (then, now))
        return f"version {version} had {before}, not {after}"
    if (then := earlier["truth_formula"]) != (now := later["truth_formula"]):
        before, after = (f'"{text}"' if text else "read as it is" for text in (then, now))
        return f"truth was {before} in version {version}, not {after}"
    return None


def _last_with_rows(
    runs: pl.DataFrame, read: Read, slices: Collection[str], least: int
) -> pl.DataFrame:
    rows = read(runs, slices).filter(pl.col("rows") >= least)
    return rows.sort("as_of").unique(["model", "slice", "metric"], keep="last").drop("as_of")


def _waived_falls(past: pl.DataFrame, evaluation: str, severity: str) -> list[str]:
    """Such a run is no level: it would end the violation, and leave nothing to fail later."""
    needed = past.select("run_id", "waivers").explode("waivers").unnest("waivers")
    counts = pl.col("severity").is_in(["fail", severity])
    return needed.filter("on_earlier_runs", counts, evaluation=evaluation)["run_id"].to_list()


def _latest(runs: pl.DataFrame) -> _Row | None:
    return runs.sort("as_of").row(-1, named=True) if runs.height else None


def _earlier_run(row: _Row) -> EarlierRun:
    return EarlierRun(row["run_id"], row["version"], row["as_of"])
