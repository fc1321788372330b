"""What the charts over time need of a series' earlier runs."""

import json
from math import inf
from typing import NamedTuple

import polars as pl

from metricgate.core.tables import CHECKS, MARGIN, METRICS, OVERALL, Run
from metricgate.outputs.ordering import STATUS
from metricgate.outputs.report.checks import with_other_misses
from metricgate.store import Store

MOST_RUNS = 60
_RULE = ("run_id", "evaluation", "rule", "model")
_FIGURES = ("slice", "label", "metric", "value", "operator", "limit", "message")
_VALUE = ("run_id", "evaluation", "model", "metric", "value", "low", "high")


class Past(NamedTuple):
    """The series up to a run, that one included."""

    runs: pl.DataFrame  # run_id, as_of and what each evaluation measured, oldest first
    refused: pl.Series  # each as_of whose last run had its data refused
    checks: pl.DataFrame  # of each run, rule and model: the worst, for each metric that it missed
    metrics: pl.DataFrame  # on all rows
    evaluations: int  # that share the page


def read_past(run: Run, store: Store) -> Past:
    """As the series stood when the run was stored, so that later runs do not change its page."""
    record, is_refused = run.record, pl.col("status") == "error"
    tries = store.runs(record["name"], json.loads(record["params"])).filter(
        pl.col("version") <= run.version, pl.col("as_of") <= record["as_of"]
    )
    tries = tries.filter(pl.col("as_of").rank("dense", descending=True) <= MOST_RUNS)
    # A retry replaces a run. One that is refused leaves that run's values standing.
    refused = tries.unique("as_of", keep="last").filter(is_refused)["as_of"].sort()
    judged = tries.filter(~is_refused).unique("as_of", keep="last").sort("as_of")
    runs = judged.select("run_id", "as_of", "evaluations").explode("evaluations")
    checks, metrics = _worst(CHECKS.to_frame().lazy()).collect(), METRICS.to_frame().select(_VALUE)
    if judged.height + len(refused) > 1:
        ids, measured = set(judged["run_id"]), run.metrics["metric"].unique().implode()
        is_wanted = pl.col("metric").is_in(measured) & (pl.col("slice") == OVERALL)
        checks = store.query("checks", ids, _worst)
        checks = with_other_misses(checks, measured)
        metrics = store.query("metrics", ids, lambda rows: rows.filter(is_wanted).select(_VALUE))
    return Past(runs.unnest("evaluations"), refused, checks, metrics, len(record["evaluations"]))


def _worst(checks: pl.LazyFrame) -> pl.LazyFrame:
    """By status, the violated first, and then by margin. Only a few are left to be sorted."""
    margin, count = pl.col("margin"), pl.col("len")
    return (
        checks.filter(~pl.col("guard"), pl.col("status") != "skip")
        .with_columns(margin=MARGIN.fill_null(inf))
        .group_by(*_RULE, "status", "outcome")
        .agg(pl.col(*_FIGURES, "margin").get(margin.arg_min()), pl.len())
        .with_columns(checks=count.sum().over(_RULE), alike=count.sum().over(*_RULE, "status"))
        .sort(pl.col("status").cast(STATUS), pl.col("outcome") != "violated", margin, "outcome")
        .unique(_RULE, keep="first")
        .drop("margin", "len")
    )
