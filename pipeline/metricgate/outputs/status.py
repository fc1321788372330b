"""Every series of a store by its latest run, worst first."""

import json
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import polars as pl

from metricgate.core.errors import ConfigError, StoreError, did_you_mean
from metricgate.core.tables import CHECKS, OVERALL
from metricgate.core.wording import counted
from metricgate.outputs.blocks import Block, Column, Heading, Table, Verdict
from metricgate.outputs.export import to_json
from metricgate.outputs.ordering import worst_first
from metricgate.outputs.text import moment, params_text
from metricgate.store import Store, delta
from metricgate.store.standing import SERIES, outlines_if_whole

RECENT_RUNS = 14
_LONGEST_CAUSE = 130
Row = Mapping[str, Any]

# Worst first. A series is counted under the first that fits it.
_STATES = {
    "fail": "failed",
    "error": "refused",
    "stale": "stale",
    "warn": "warned",
    "waived": "passed with a waiver",
    "pass": "passed",
}
_ALARMING = ("fail", "error", "stale")
_MARKS = {"pass": ".", "warn": "w", "fail": "F", "error": "E"}
_LEGEND = "Recent runs end with the latest: . passed, w warned, F failed, E refused."
_OF_CHECK = ("evaluation", "model", "slice", "rule", "status", "outcome", "message")
_FIGURES = ("metric", "value", "operator", "limit")
_CHECK = pl.Schema(
    {key: CHECKS[key] for key in ("run_id", *_OF_CHECK, *_FIGURES, "owner", "runbook")}
)


@dataclass(frozen=True)
class Overview:
    series: Sequence[Row]
    now: datetime
    stale_after: str | None  # as it was typed

    @property
    def verdict(self) -> Verdict:
        states = [each["state"] for each in self.series]
        counts = [f"{states.count(key):,} {verb}" for key, verb in _STATES.items() if key in states]
        status = "fail" if states[0] in _ALARMING else "warn" if states[0] == "warn" else "pass"
        return Verdict(status, f"{counted(len(states), 'series')}: {', '.join(counts)}.")

    @property
    def moment(self) -> str:
        limit = f"stale after {self.stale_after}" if self.stale_after else "no limit on age"
        return f"{moment(self.now)}, {limit}"


def read_series(store: Store, now: datetime, stale_after: timedelta | None) -> list[Row]:
    runs = outlines_if_whole(store.location)
    if runs.is_empty():
        raise ConfigError(f"{store.location} holds no runs. Give the store that runs write to.")
    # Of several runs for one time, the last stands.
    standing = runs.unique([*SERIES, "as_of"], keep="last", maintain_order=True)
    recent = pl.struct("version", "as_of", "status").tail(RECENT_RUNS)
    latest = standing.group_by(SERIES).agg(pl.all().last(), recent=recent)
    checks = _worst_checks(store, latest["run_id"].to_list())
    series = []
    for run in latest.sort(SERIES).iter_rows(named=True):
        check = checks.get(run["run_id"], {})
        if run["status"] in ("fail", "warn") and check.get("status") != run["status"]:
            raise StoreError(
                f'{store.location}: version {run["version"]} of "{run["name"]}" has lost rows or '
                "was edited: its checks do not give its status. Restore a backup."
            )
        series.append(_described(run, check, now - run["stands_at"], stale_after))
    return sorted(series, key=lambda each: list(_STATES).index(each["state"]))


def in_service(series: Sequence[Row], retired: Sequence[str]) -> list[Row]:
    """A store keeps a series for ever, so one that has ended would be stale for ever."""
    known = [name for each in series for name in (each["name"], _title(each))]
    for name in (name for name in retired if name not in known):
        raise ConfigError(f'--retired: there is no series "{name}".{did_you_mean(name, known)}')
    if not (kept := [each for each in series if {each["name"], _title(each)}.isdisjoint(retired)]):
        raise ConfigError("--retired leaves no series.")
    return kept


def _title(series: Row) -> str:
    return " ".join(filter(None, (series["name"], series["about"])))


def _worst_checks(store: Store, run_ids: list[str]) -> dict[str, Row]:
    def telling(checks: pl.LazyFrame) -> pl.LazyFrame:
        is_quiet = pl.col("status").is_in(["pass", "skip"])
        if "owner" in checks.collect_schema():  # format 1 has none
            is_quiet &= pl.col("owner").is_null()
        return checks.filter(~is_quiet).select(
            pl.selectors.by_name(*_CHECK, delta.POSITION, require_all=False)
        )

    checks = delta.as_current(store.query("checks", run_ids, telling).sort(delta.POSITION), _CHECK)
    worst = worst_first(checks).unique("run_id", keep="first")
    return {check["run_id"]: check for check in worst.iter_rows(named=True)}


def _described(run: Row, check: Row, age: timedelta, stale_after: timedelta | None) -> Row:
    is_stale = stale_after is not None and age > stale_after
    is_finding = check.get("status") in ("fail", "warn", "waived")
    sources = (check, run) if is_finding else (run, check)
    fits = {run["status"], check.get("status"), "stale" if is_stale else None}
    return {
        "name": run["name"],
        "params": json.loads(run["params"]),
        **{key: run[key] for key in ("status", "as_of")},
        "stale": is_stale,
        **{key: run[key] for key in ("run_id", "version")},
        **{key: sources[0].get(key) or sources[1].get(key) for key in ("owner", "runbook")},
        "worst_check": {key: check[key] for key in _OF_CHECK} if is_finding else None,
        "errors": run["errors"] or [],
        "recent": run["recent"],
        "state": next(state for state in _STATES if state in fits),
        "age": _age(age),
        "about": params_text(run["params"]),
        "finding": _finding(run, check if is_finding else None, is_stale),
    }


def _age(age: timedelta) -> str:
    hours = max(int(age.total_seconds()), 0) // 3600
    return f"{hours // 24:,} d" if hours >= 48 else f"{hours} h" if hours else "<1 h"


def _finding(run: Row, check: Row | None, is_stale: bool) -> tuple[str, str] | None:
    """What is wrong, and the sentence on it."""
    if run["errors"]:
        return "data refused", textwrap.shorten(
            run["errors"][0], _LONGEST_CAUSE, placeholder=" ..."
        )
    if check is None:
        return ("stale", f"its latest run is as of {moment(run['as_of'])}.") if is_stale else None
    where = "" if check["slice"] == OVERALL else f"{check['slice']}: "
    waived = " (waived)" if check["status"] == "waived" else ""
    return check["rule"] + waived, where + (check["message"] or "")


def status_json(overview: Overview) -> str:
    for_people = ("state", "age", "about", "finding")
    series = [{k: v for k, v in each.items() if k not in for_people} for each in overview.series]
    return to_json({"status": overview.verdict.status, "series": series})


def status_page(overview: Overview) -> Iterator[Block]:
    rows: list[Sequence[str] | str] = []
    for each in overview.series:
        age = each["age"] + ", stale" * each["stale"]
        marks = "".join(_MARKS[run["status"]] for run in each["recent"])
        rows.append([each["status"], _title(each), age, marks, each["owner"] or ""])
        if each["finding"]:
            rows.append(": ".join(each["finding"]))
    columns = [Column("status", "status")]
    columns += [Column(header, "text") for header in ("series", "age", "recent", "owner")]
    yield Heading("Status", overview.moment, level=1)
    # All are keys, so that a long name or owner is shortened and a series keeps to one row.
    yield Table(columns, rows, keys=len(columns), notes=[_LEGEND]).without_empty_columns()
    yield overview.verdict
