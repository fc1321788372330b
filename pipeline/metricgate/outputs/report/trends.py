"""What each rule judges, over the series' runs, with the limit that it had in each."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import polars as pl
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from metricgate.core.job import PER_CLASS, PER_COLUMN
from metricgate.core.tables import CHECKS, METRICS, OVERALL, Run
from metricgate.core.wording import counted
from metricgate.outputs.details import Evaluated, Row
from metricgate.outputs.report.checks import IS_PROBLEM
from metricgate.outputs.report.drawing import LIMIT, NOT_MET, SERIES, fitted, line, points
from metricgate.outputs.report.parts import Chart, Look, Section
from metricgate.outputs.verdict import STATUS
from metricgate.store import Store

MOST_RUNS = 60
_MOST_CHARTS = 12
_FEW_RUNS = 30
# For ticks that are years, months, days, hours, minutes and seconds apart.
_DATES: dict[str, Any] = {
    "formats": ["%Y", "%b", "%b %d", "%H:%M", "%H:%M", "%H:%M:%S"],
    "zero_formats": ["%Y", "%Y", "%b %d", "%b %d", "%H:%M", "%H:%M:%S"],
    "offset_formats": ["", "%Y", "%Y", *["%Y-%m-%d, UTC"] * 3],
}
_OF_A_PART = re.compile(rf"\b({PER_CLASS.argument}|{PER_COLUMN.argument})=")
_RULE = ("evaluation", "rule", "model")


class Past(NamedTuple):
    """The series up to a run, that one included."""

    runs: pl.DataFrame  # run_id, as_of and what each evaluation measured, oldest first
    checks: pl.DataFrame  # of each run, rule and model, the one that came closest to failing
    metrics: pl.DataFrame  # on all rows, those that the run's rules judge


def read_past(run: Run, store: Store) -> Past:
    """As the series stood when the run was stored, so that later runs do not change its page."""
    record = run.record
    runs = (
        store.runs(record["name"], json.loads(record["params"]))
        .filter(
            pl.col("status") != "error",
            pl.col("version") <= run.version,
            pl.col("as_of") <= record["as_of"],
        )
        .unique("as_of", keep="last")
        .sort("as_of")
        .tail(MOST_RUNS)
        .select("run_id", "as_of", "evaluations")
        .explode("evaluations")
        .unnest("evaluations")
    )
    gates = run.checks.filter(~pl.col("guard"))
    if runs["run_id"].n_unique() < 2 or gates.is_empty():
        return Past(runs, CHECKS.to_frame(), METRICS.to_frame())
    ids = set(runs["run_id"])
    judged = pl.col("metric").is_in(gates["metric"].unique().implode())
    metrics = store.query("metrics", ids, lambda rows: rows.filter(judged, slice=OVERALL))
    return Past(runs, store.query("checks", ids, _closest), metrics)


def _closest(checks: pl.LazyFrame) -> pl.LazyFrame:
    gap, operator = pl.col("value") - pl.col("limit"), pl.col("operator")
    margin = (
        pl.when(operator.str.starts_with(">"))
        .then(gap)
        .when(operator.str.starts_with("<"))
        .then(-gap)
        .otherwise(pl.when(operator == "==").then(-gap.abs()).otherwise(gap.abs()))
    )
    figures = pl.col("slice", "metric", "value", "operator", "limit")
    return (
        checks.filter(~pl.col("guard"), pl.col("status") != "skip")
        .group_by("run_id", *_RULE)
        .agg(figures.get(margin.arg_min()), pl.col("status").cast(STATUS).min(), pl.len())
        .drop_nulls(["value", "limit"])
    )


def trend_section(evaluated: Evaluated, past: Past) -> Section:
    entry = evaluated.entry
    if evaluated.checks["guard"].all():
        return Section("Over time")
    # A run that measured something else is not this one's past.
    keys = ("evaluation", "task", "truth", "truth_formula", "definition", *evaluated.defined_by)
    same = [pl.col(key).eq_missing(entry[key]) for key in keys]
    runs = past.runs.filter(same).select("run_id", "as_of")
    if runs.height < 2:
        return Section("Over time", remark="There is no earlier run to compare with yet.")
    charts = list(_charts(evaluated, runs, past))
    remark = f"The series' last {counted(runs.height, 'run')}, up to this one." if charts else ""
    if len(charts) > _MOST_CHARTS:
        remark += f" The first {_MOST_CHARTS} of {len(charts)} rules are drawn, worst first."
    return Section("Over time", charts[:_MOST_CHARTS], remark=remark)


def _charts(evaluated: Evaluated, runs: pl.DataFrame, past: Past) -> Iterator[Chart]:
    name, models = evaluated.entry["evaluation"], evaluated.models
    own = (pl.col("evaluation") == name) & pl.col("model").is_in(models)
    rules = evaluated.checks.filter(~pl.col("guard")).sort(
        pl.col("status").cast(STATUS), maintain_order=True
    )
    for rule in rules["rule"].unique(maintain_order=True):
        checks = runs.join(past.checks.filter(own, rule=rule), on="run_id").sort("as_of", "model")
        if checks.is_empty():
            continue
        latest = checks.row(-1, named=True)
        yield _chart(evaluated, runs, checks, past.metrics.filter(own), latest)


def _chart(
    evaluated: Evaluated,
    runs: pl.DataFrame,
    checks: pl.DataFrame,
    metrics: pl.DataFrame,
    latest: Row,
) -> Chart:
    several = (checks["len"] > 1).any()
    if not several:  # an edited rule may have judged something else under the same name
        checks = checks.filter(pl.col("metric").eq_missing(latest["metric"]), slice=latest["slice"])
    elif latest["metric"] is None or not _OF_A_PART.search(latest["metric"]):
        checks = checks.filter(pl.col("metric").eq_missing(latest["metric"]))
    values = checks.with_columns(low=pl.lit(None, pl.Float64), high=pl.lit(None, pl.Float64))
    label, caption = latest["metric"] or "value", ""
    if several:
        label = label.partition("(")[0] if _OF_A_PART.search(label) else label
        caption = "Of each run, the check with the least room to its limit."
    elif latest["slice"] != OVERALL:
        caption = f"On {latest['slice']}."
    elif (measured := metrics.filter(pl.col("metric").eq_missing(latest["metric"]))).height:
        values = measured  # it was measured before the rule was written, and with an interval
    judged = [model for model in evaluated.models if model in values["model"]]
    series = {
        model: runs.join(values.filter(model=model), on="run_id", how="left", maintain_order="left")
        for model in judged
    }
    looks = dict(zip(evaluated.models, SERIES, strict=False))
    legend = [(model, looks[model]) for model in judged if evaluated.several_models]
    legend += [("limit", LIMIT)] + [("failed or warned", NOT_MET)] * bool(
        checks.filter(IS_PROBLEM).height
    )
    if values["low"].count():
        caption += " The band is the interval."

    def draw(axes: Axes) -> None:
        for model, rows in series.items():
            _draw_model(axes, rows, checks.filter(model=model), looks[model])
        locator = AutoDateLocator(minticks=2, maxticks=5)  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_locator(locator)
        formatter = ConciseDateFormatter(locator, **_DATES)  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_formatter(formatter)
        axes.margins(y=0.12)
        axes.set(ylabel=fitted(label, 28))

    return Chart(latest["rule"], caption, draw, legend, height=220, margins=(62, 8, 20, 38))


def _draw_model(axes: Axes, rows: pl.DataFrame, checks: pl.DataFrame, look: Look) -> None:
    when, value, low, high = (rows[name].to_numpy() for name in ("as_of", "value", "low", "high"))
    if rows["low"].count():
        axes.fill_between(when, low, high, color=look.colour, alpha=0.13, linewidth=0)
    line(axes, when, value, look)
    points(axes, when, value, look, size=6.5 if len(when) <= _FEW_RUNS else 4)
    for limits in checks.partition_by("operator"):  # a range has a limit on each side
        limits = rows.select("run_id").join(limits, on="run_id", how="left", maintain_order="left")
        tick = "_" if limits["limit"].has_nulls() else ""  # a lone limit makes no line
        line(axes, when, limits["limit"], LIMIT, linewidth=1.2, ds="steps-mid", marker=tick)
    missed = checks.filter(IS_PROBLEM)
    points(axes, missed["as_of"].to_numpy(), missed["value"], NOT_MET, size=10)
