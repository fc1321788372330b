"""The section on a series' runs: what each rule judged, and then every other reported metric."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

import polars as pl

from metricgate.core.job import PER_CLASS, PER_COLUMN
from metricgate.core.tables import OVERALL
from metricgate.core.wording import counted
from metricgate.outputs.blocks import Column, Table
from metricgate.outputs.details import Evaluated, Row
from metricgate.outputs.ordering import IS_FINDING, MEASURE, STATUS
from metricgate.outputs.report.checks import with_figures
from metricgate.outputs.report.drawing import SERIES, fitted
from metricgate.outputs.report.parts import Chart, Listing, Readings, Section
from metricgate.outputs.report.past import Past
from metricgate.outputs.report.trend_charts import MOST_BANDS, REFUSED, Trend, trend_chart
from metricgate.outputs.text import interval, moment, number, signed

_MOST_CHARTS = 12  # of an evaluation
_MOST_METRIC_CHARTS = 24  # of a page
_MOST_LISTED, _MOST_NAMED, _SPARK_RUNS = 1_000, 4, 14
_WORST_ONLY = "Only each run's worst check is drawn and named."
_BARS = "▁▂▃▄▅▆▇█"

_OUTCOME, _METRIC, _VALUE = pl.col("outcome"), pl.col("metric"), pl.col("value")
_VERB = pl.col("status").replace({"fail": "failed", "warn": "warned", "pass": "passed"})
_IS_UNPROVED = (_OUTCOME == "inconclusive") & (pl.col("status") != "waived")
_RESULT = pl.when(_IS_UNPROVED).then(_VERB + ", not proved").otherwise(_VERB)
_CAUSES = {"undefined": ", undefined", "undecided": ", decided nothing"}
# An undefined check may hold the figures of a comparison that is not the undefined one.
_JUDGED_VALUE = pl.when(~_OUTCOME.is_in(list(_CAUSES))).then(_VALUE)
_HAS_FIGURES = _VALUE.is_not_null() | _METRIC.is_not_null()


class _Series(NamedTuple):
    """One evaluation's past. Checks and metrics have their run's `as_of`."""

    evaluated: Evaluated
    times: pl.DataFrame  # as_of, and whether a run stands for it
    refused: pl.Series
    checks: pl.DataFrame
    metrics: pl.DataFrame

    def spread(self, rows: pl.DataFrame) -> pl.DataFrame:
        """A row for every time of each model that has any, so that lines break at gaps."""
        models = [model for model in self.evaluated.models if model in rows["model"]]
        grid = self.times.join(pl.DataFrame({"model": models}), how="cross", maintain_order="left")
        return grid.join(rows, on=["as_of", "model"], how="left", maintain_order="left")

    def trend(self, label: str, rows: pl.DataFrame) -> Trend:
        names = zip(self.evaluated.models, SERIES, strict=False)
        looks = {model: look._replace(marker="") for model, look in names}
        return Trend(label, rows, looks, self.refused)


def trend_section(evaluated: Evaluated, past: Past) -> Section:
    series, unlike = _series(evaluated, past)
    apart = f" {counted(unlike, 'other run')} measured something else." if unlike else ""
    if series.times.height < 2:
        return Section("Over time", remark=f"There is no earlier run to compare with yet.{apart}")
    remark = f"The series' last {counted(series.times.height, 'run')}, up to this one.{apart}"
    if len(series.refused):
        remark += f" Data was refused {_when(series.refused.to_list())}."
    if series.metrics["low"].count() and len(evaluated.models) <= MOST_BANDS:
        remark += " A band is the interval."

    judged = list(_judged(series))
    drawn = [_rule_chart(series, *each) for each in judged[:_MOST_CHARTS]]
    if left_out := len({rule for rule, *_ in judged[_MOST_CHARTS:]}):
        remark += f" The worst rules come first, and {counted(left_out, 'more rule')} did not fit."
    charts, shown = [chart for chart, _ in drawn], [metric for _, metric in drawn if metric]
    reported = evaluated.metrics.filter(pl.col("model").is_in(evaluated.models), slice=OVERALL)
    others = reported.filter(~_METRIC.is_in(shown))["metric"].unique(maintain_order=True)
    room = min(_MOST_CHARTS - len(charts), _MOST_METRIC_CHARTS // past.evaluations)
    fitting = _fitting(others, room)
    charts += [_metric_chart(series, name) for name in fitting]
    rest = others.filter(~others.is_in(fitting.implode()))
    return Section("Over time", charts, [_listing(series, rest)] if len(rest) else [], remark)


def _fitting(metrics: pl.Series, room: int) -> pl.Series:
    """A metric of classes or columns gets a chart for each of them, or for none."""
    at = pl.int_range(pl.len())
    numbered = metrics.to_frame().with_columns(at=at, measure=MEASURE)
    ordered = numbered.sort(pl.len().over("measure"), pl.min("at").over("measure"), "at")
    return ordered.with_columns(at=at).filter(pl.max("at").over("measure") < room)["metric"]


def _series(evaluated: Evaluated, past: Past) -> tuple[_Series, int]:
    """A run that measured something else is not this one's past, and is only counted."""
    entry = evaluated.entry
    keys = ("task", "truth", "truth_formula", "definition", *evaluated.defined_by)
    named = past.runs.filter(evaluation=entry["evaluation"])
    runs = named.filter(pl.col(key).eq_missing(entry[key]) for key in keys).select(
        "run_id", "as_of"
    )
    own = (pl.col("evaluation") == entry["evaluation"]) & pl.col("model").is_in(evaluated.models)
    checks, metrics = (
        each.filter(own)
        .join(runs, on="run_id", maintain_order="left")
        .drop("run_id", "evaluation")
        .sort("as_of", "model", maintain_order=True)
        for each in (past.checks, past.metrics)
    )
    times = pl.concat([runs["as_of"], past.refused]).unique().sort().to_frame()
    times = times.with_columns(stands=pl.col("as_of").is_in(runs["as_of"].implode()))
    return _Series(evaluated, times, past.refused, checks, metrics), named.height - runs.height


def _judged(series: _Series) -> Iterator[tuple[str, str | None, pl.DataFrame]]:
    """Each rule, a measure to draw it in, and its checks. Those that went wrong come first.

    A rule of several comparisons, or an edited one, is drawn in each measure that went wrong.
    """
    rules = series.evaluated.checks.filter(~pl.col("guard"))
    went_wrong = pl.col("rule").is_in(series.checks.filter(IS_FINDING)["rule"].implode())
    order = pl.when(IS_FINDING).then(pl.col("status").cast(STATUS)), ~went_wrong
    rules = rules.sort(*order, nulls_last=True, maintain_order=True)
    by_rule = series.checks.with_columns(measure=MEASURE).partition_by("rule", as_dict=True)
    for rule in rules["rule"].unique(maintain_order=True):
        if (checks := by_rule.get((rule,))) is None:
            continue
        valued = checks.filter(_HAS_FIGURES).sort("as_of", descending=True, maintain_order=True)
        telling = valued.filter(IS_FINDING | (pl.col("as_of") == pl.col("as_of").max()))
        for measure in telling["measure"].unique(maintain_order=True).to_list() or [None]:
            yield rule, measure, checks


def _rule_chart(
    series: _Series, rule: str, measure: str | None, checks: pl.DataFrame
) -> tuple[Chart, str | None]:
    """With it, the metric whose whole trend it shows, if there is one."""
    is_drawn = pl.col("measure").eq_missing(measure)
    # A check that missed in several measures has a row for each.
    checks = checks.sort("as_of", "model", ~is_drawn, maintain_order=True)
    checks = checks.unique(["as_of", "model"], keep="first", maintain_order=True)
    noun = (PER_CLASS if series.evaluated.entry["classes"] else PER_COLUMN).noun
    parts = pl.when(pl.col("slice") != OVERALL).then("slice"), f"{noun} " + pl.col("label")
    checks = with_figures(checks).with_columns(
        on=pl.concat_str(parts, separator=", ", ignore_nulls=True),
        result=_RESULT + _OUTCOME.replace_strict(_CAUSES, default=""),
        mark=pl.when(IS_FINDING & (is_drawn | ~_HAS_FIGURES)).then(_RESULT),
        marked=pl.when(is_drawn).then(_JUDGED_VALUE),
        limit=pl.when(is_drawn).then("limit"),
    )
    subjects = checks.filter(is_drawn).select("on", "metric").unique()
    on, name = subjects.row(0) if subjects.height == 1 else (None, None)
    values = series.metrics.filter(_METRIC.eq_missing(name)).drop("metric")
    is_one = checks["checks"].max() == 1
    is_whole = is_one and on == "" and values.height > 0
    if is_whole:  # it may have been measured before the rule was written, and with an interval
        rows = values.join(checks.drop("value"), on=["as_of", "model"], how="full", coalesce=True)
        rows = rows.with_columns(pl.coalesce("marked", "value").alias("value"))
    else:
        absent = pl.lit(None, pl.Float64)
        rows = checks.with_columns(value="marked", low=absent, high=absent)
    is_named = bool(is_one and on and checks["on"].n_unique() == 1)
    caption = f"On {on}." if is_named else "" if is_one else _WORST_ONLY
    trend = series.trend(name or (measure or "value").partition("(")[0], series.spread(rows))
    caption += _account(checks, series.evaluated.several_models, with_subject=not is_named)
    if checks.filter(IS_FINDING, pl.col("mark").is_null()).height:
        caption += " What went wrong in another metric is marked on that metric's chart."
    chart = trend_chart(rule, caption, trend, _rule_readings(series, trend, measure))
    return chart, name if is_whole else None


def _account(checks: pl.DataFrame, several_models: bool, with_subject: bool) -> str:
    """What went wrong where and when, the latest first: a printed page has no other way to tell."""
    missed = checks.drop_nulls("mark").sort(pl.col("status").cast(STATUS), -pl.col("as_of").rank())
    groups = missed.group_by("result", "model", "on", maintain_order=True).agg("as_of")
    text = ""
    for result, model, on, times in groups.head(_MOST_NAMED).iter_rows():
        who = ", ".join(filter(None, [model * several_models, fitted(on, 60) * with_subject]))
        verb, _, cause = result.capitalize().partition(", ")
        text += (
            f" {verb}{f' for {who}' if who else ''} {_when(times)}{f' ({cause})' * bool(cause)}."
        )
    return text + " The table has more." * (groups.height > _MOST_NAMED)


def _when(times: Sequence[datetime]) -> str:
    last = moment(max(times))
    return f"on {last}" if len(times) == 1 else f"in {len(times)} runs, last on {last}"


def _rule_readings(series: _Series, trend: Trend, measure: str | None) -> Readings:
    def cells(row: Row) -> list[str]:
        value = number(row["value"], trend.label)
        if row["found"] and row["outcome"] not in _CAUSES:
            is_drawn = row["measure"] == measure
            value = row["found"] if is_drawn else f"{row['metric'] or 'value'} {row['found']}"
        elif row["value"] is None and row["outcome"] != "undefined":
            value = ""
        result = row["result"] or "not judged"
        if (row["checks"] or 0) > 1:
            result += f" ({row['alike']:,} of {counted(row['checks'], 'check')})"
        model = row["model"] if series.evaluated.several_models else ""
        bounds = interval(row["low"], row["high"], trend.label)
        return [
            moment(row["as_of"]),
            model,
            row["on"] or "",
            value,
            bounds,
            row["needed"] or "",
            result,
        ]

    standing = trend.rows.filter("stands").to_dicts()
    rows = [
        ((row["as_of"], row["marked" if row["mark"] else "value"]), cells(row)) for row in standing
    ]
    columns = [Column("run", "text"), Column("model", "text"), Column("on", "text")]
    columns += [Column("value"), Column("interval", "aside"), Column("limit")]
    return _readings(series, columns, rows)


def _metric_chart(series: _Series, name: str) -> Chart:
    measured = series.metrics.filter(metric=name).with_columns(is_measured=True)
    text, figure = pl.lit(None, pl.String), pl.lit(None, pl.Float64)
    values = series.spread(measured).with_columns(
        operator=text, mark=text, limit=figure, marked=figure
    )
    models = values["model"].unique(maintain_order=True)
    columns = [Column("run", "text")]
    for model in models:
        columns += [Column(model if series.evaluated.several_models else name)]
        columns += [Column("interval", "aside")]
    rows = []
    for of_run in values.filter("stands").partition_by("as_of"):
        first, *_ = found = of_run.to_dicts()
        cells = [moment(first["as_of"])]
        for row in found:
            cells += [number(row["value"], name) if row["is_measured"] else "not measured"]
            cells += [interval(row["low"], row["high"], name)]
        rows.append(((first["as_of"], first["value"] if len(found) == 1 else None), [*cells, ""]))
    return trend_chart(name, "", series.trend(name, values), _readings(series, columns, rows))


def _readings(
    series: _Series,
    columns: Sequence[Column],
    rows: Sequence[tuple[tuple[datetime, float | None], list[str]]],
) -> Readings:
    """Adds the refused runs. Each row has its place, and one more cell than there are columns."""
    blank = [""] * (len(columns) - 1)
    refused = [((when, None), [moment(when), *blank, REFUSED]) for when in series.refused]
    places, cells = zip(*sorted([*rows, *refused], key=lambda row: row[0][0]), strict=True)
    table = Table([*columns, Column("result", "text")], cells)
    return Readings(table.without_empty_columns(), places)


def _listing(series: _Series, names: pl.Series) -> Listing:
    """The metrics that have no chart, each with a trend that costs only a line of text."""
    chosen = names.head(_MOST_LISTED).to_frame().with_row_index("at")
    pairs = chosen.join(series.metrics.select("metric", "model").unique(), on="metric")
    latest = series.times.filter("stands")["as_of"].tail(_SPARK_RUNS).to_frame()
    values = pairs.join(latest, how="cross").join(
        series.metrics, on=["metric", "model", "as_of"], how="left"
    )
    height = ((_VALUE - _VALUE.min()) / (_VALUE.max() - _VALUE.min())).fill_nan(0.5)
    bars = (height * (len(_BARS) - 1)).round().cast(pl.Int8)
    position = pl.col("model").cast(pl.Enum(series.evaluated.models))
    trends = (
        values.sort("at", position, "as_of")
        .group_by("metric", "model", maintain_order=True)
        .agg(
            bars=bars.replace_strict(dict(enumerate(_BARS))).fill_null("·").str.join(),
            lowest=_VALUE.min(),
            highest=_VALUE.max(),
            now=_VALUE.last(),
            change=_VALUE.diff().last(),
        )
    )
    rows = [
        [name, model * series.evaluated.several_models, line]
        + [number(each, name) for each in figures]
        + ["" if change is None else signed(change, name)]
        for name, model, line, *figures, change in trends.head(_MOST_LISTED).iter_rows()
    ]
    columns = [Column("metric", "text"), Column("model", "text"), Column("trend", "text")]
    columns += map(Column, ("lowest", "highest", "this run", "change"))
    note = (
        f"The last {counted(latest.height, 'judged run')}, from each row's lowest to its highest. "
        "A dot has no value. The change is from the run before."
    )
    table = Table(columns, rows, caption="Other metrics", notes=[note]).without_empty_columns()
    return Listing(table, sortable=True, total=trends.height + len(names) - chosen.height)
