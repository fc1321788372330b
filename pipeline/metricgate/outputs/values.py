"""One evaluation's values as tables: overall, against the baseline, by slice and by segment."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from metricgate.outputs.blocks import Column, Table
from metricgate.outputs.text import counted, interval, number, signed
from metricgate.tables import OVERALL

Row = Mapping[str, Any]

_ALL_UP_TO = 12  # a group of slices or classes this small is shown whole, in its own order
_WORST = 8
_MOST_SPARE_METRICS = 6

_BADNESS = pl.when(pl.col("better") == "lower").then(pl.col("value")).otherwise(-pl.col("value"))


def value_tables(
    metrics: pl.DataFrame, checks: pl.DataFrame, evaluation: Row, everything: bool
) -> Iterator[Table]:
    """`metrics` and `checks` hold this evaluation's rows, the checks worst first."""
    overall = metrics.filter(slice=OVERALL)
    if overall.is_empty():
        return
    names = _metric_rows(overall, everything)
    yield _overall(overall, names, evaluation)
    for model in evaluation["models"]:
        if evaluation["baseline"] not in (None, model):
            yield from _differences(overall.filter(model=model), names, evaluation)
    segments = evaluation["weak_segments"] or []
    ranked = _by_interest(overall, checks)
    sliced = metrics.filter(
        pl.col("metric") == ranked[0], ~pl.col("slice").is_in([OVERALL, *segments])
    )
    if not sliced.is_empty():
        yield _slices(metrics, _slice_rows(sliced, everything), ranked, evaluation, "slice")
    if segments:
        searched = [evaluation["weak_segments_metric"]]
        yield _slices(metrics, [*segments, OVERALL], searched, evaluation, "weak segment")


class _Remark(str):
    """A line between the names of a table's rows."""


def _metric_rows(overall: pl.DataFrame, everything: bool) -> list[str]:
    """The metrics to list. One that is given for very many classes shows its worst."""
    family = pl.col("metric").str.replace(r"""label=('(\\.|[^'\\])*'|"(\\.|[^"\\])*")""", "label")
    return _choose(overall, "metric", family, "class", everything)


def _slice_rows(sliced: pl.DataFrame, everything: bool) -> list[str]:
    return _choose(sliced, "slice", pl.col("slice_keys").list.join(", "), "slice", everything)


def _choose(
    values: pl.DataFrame, name: str, group: pl.Expr, noun: str, everything: bool
) -> list[str]:
    """The names to show of each group: all of a small one, else the worst and a count."""
    small = (pl.len() <= _ALL_UP_TO) | pl.lit(everything)
    worst = pl.col(name).sort_by(
        "badness", "rows", descending=True, nulls_last=True, maintain_order=True
    )
    groups = (
        values.lazy()
        .group_by(name, maintain_order=True)
        .agg(pl.col("rows").first(), group=group.first(), badness=_BADNESS.max())
        .group_by("group", maintain_order=True)
        .agg(
            pl.len(),
            whole=pl.col(name).filter(small),
            worst=worst.head(_WORST),
            undefined=pl.col("badness").null_count(),
        )
        .collect()
    )
    names: list[str] = []
    for _, count, whole, worst_names, undefined in groups.iter_rows():
        names += whole or worst_names
        if not whole:
            rest = counted(count - _WORST, f"more {noun}")
            unseen = min(undefined, count - _WORST)
            tail = f", {unseen:,} of them undefined" if unseen else ""
            names.append(_Remark(f"... the {_WORST} worst; {rest}{tail}"))
    return names


def _by_interest(overall: pl.DataFrame, checks: pl.DataFrame) -> list[str]:
    """Metrics to show by slice: those that rules judge, then those with a better direction."""
    directed = overall.filter(pl.col("better").is_not_null())["metric"].to_list()
    judged = checks.filter(~pl.col("guard"), pl.col("metric").is_in(overall["metric"].implode()))
    by_slice = judged.sort(pl.col("slice") == OVERALL, maintain_order=True)["metric"]
    ranked = dict.fromkeys([*by_slice.unique(maintain_order=True), *directed])
    return list(ranked)[: 1 + _MOST_SPARE_METRICS] or [overall["metric"][0]]


def _overall(overall: pl.DataFrame, names: Sequence[str], evaluation: Row) -> Table:
    models, baseline = evaluation["models"], evaluation["baseline"]
    shown = overall.filter(pl.col("metric").is_in(names)).to_dicts()
    found = {(row["metric"], row["model"]): row for row in shown}
    columns = [Column("metric", "text")]
    for model in models:
        header = f"{model} (baseline)" if model == baseline else model
        columns += _value_columns(header if len(models) > 1 else "value", evaluation)
    rows = [
        name
        if isinstance(name, _Remark)
        else [name, *(cell for model in models for cell in _value(found.get((name, model))))]
        for name in names
    ]
    return Table(
        columns, rows, notes=_reasons(shown, several_models=len(models) > 1)
    ).without_empty_columns()


def _reasons(rows: Sequence[Row], several_models: bool) -> list[str]:
    """Why a value or an interval is absent, each reason once."""
    names: dict[tuple[str, str], list[str]] = {}
    for row in rows:
        if row["reason"]:
            what = "Undefined" if row["value"] is None else "No interval"
            name = f"{row['metric']} of {row['model']}" if several_models else row["metric"]
            names.setdefault((what, row["reason"].rstrip(".")), []).append(name)
    return [f"{what} for {', '.join(each)}: {why}." for (what, why), each in names.items()]


def _differences(values: pl.DataFrame, names: Sequence[str], evaluation: Row) -> Iterator[Table]:
    """Only where there are intervals: a bare difference can be read off the table above."""
    shown = values.filter(pl.col("metric").is_in(names), pl.col("difference").is_not_null())
    if not shown["difference_low"].is_not_null().any():
        return
    columns = [
        Column(f"{shown['model'][0]} minus {evaluation['baseline']}", "text"),
        Column("difference"),
        _interval_column(evaluation),
        Column("p-value"),
        Column("", "text"),
    ]
    rows = [
        [
            row["metric"],
            signed(row["difference"], row["metric"]),
            interval(row["difference_low"], row["difference_high"], row["metric"]),
            _p_value(row["p_value"]),
            _proven(row),
        ]
        for row in shown.iter_rows(named=True)
    ]
    yield Table(columns, rows).without_empty_columns()


def _p_value(p: float | None) -> str:
    return "" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"


def _proven(row: Row) -> str:
    low, high = row["difference_low"], row["difference_high"]
    if row["better"] is None or low is None or high is None or low <= 0 <= high:
        return ""
    return "better" if (low > 0) == (row["better"] == "higher") else "worse"


def _slices(
    metrics: pl.DataFrame, names: Sequence[str], ranked: Sequence[str], evaluation: Row, header: str
) -> Table:
    """The first ranked metric for every model; beside a lone model's, as many others as fit."""
    (lead, *others), models = ranked, evaluation["models"]
    spare = others if len(models) == 1 else []
    shown = metrics.filter(pl.col("slice").is_in(names), pl.col("metric").is_in([lead, *spare]))
    found = {(row["slice"], row["model"], row["metric"]): row for row in shown.to_dicts()}
    sizes = dict(shown.select("slice", "rows").iter_rows())

    columns = [
        Column(header if len(models) == 1 else f"{lead} by {header}", "text"),
        Column("rows"),
    ]
    for model in models:
        columns += _value_columns(model if len(models) > 1 else lead, evaluation)
    columns += map(Column, spare)

    def cells(name: str) -> Iterator[str]:
        yield from (name, f"{sizes[name]:,}")
        for model in models:
            yield from _value(found.get((name, model, lead)))
        for metric in spare:
            yield _value(found.get((name, models[0], metric)))[0]

    rows = [name if isinstance(name, _Remark) else list(cells(name)) for name in names]
    return Table(columns, rows, spare=len(spare)).without_empty_columns()


def _value_columns(header: str, evaluation: Row) -> list[Column]:
    return [Column(header), _interval_column(evaluation)]


def _interval_column(evaluation: Row) -> Column:
    level = evaluation["confidence"]
    return Column(f"{level * 100:g}% interval" if level else "interval", "aside")


def _value(row: Row | None) -> list[str]:
    if row is None:
        return ["", ""]
    return [number(row["value"], row["metric"]), interval(row["low"], row["high"], row["metric"])]
