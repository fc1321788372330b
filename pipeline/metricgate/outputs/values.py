"""One evaluation's values as tables: overall, against the baseline, by slice and by segment."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from metricgate.core.tables import OVERALL
from metricgate.core.wording import counted, plural
from metricgate.metrics.registry import declared_as
from metricgate.outputs.blocks import Column, Table
from metricgate.outputs.cuts import cut_columns, notes_on_ties, ranges
from metricgate.outputs.details import details_of, row_noun
from metricgate.outputs.ordering import BADNESS as BADNESS
from metricgate.outputs.text import interval, number, signed

Row = Mapping[str, Any]

_ALL_UP_TO = 12  # a group of slices or classes this small is shown whole, in its own order
_WORST = 8
_MOST_METRICS_BY_SLICE = 7
_LABEL = r"""label=('(\\.|[^'\\])*'|"(\\.|[^"\\])*")"""


class _Choice(NamedTuple):
    """The names of a table's rows, and the remark that follows some of them."""

    names: list[str]
    remarks: Mapping[str, str] = {}

    def rows(self, cells: Callable[[str], Iterable[str]]) -> list[Sequence[str] | str]:
        rows: list[Sequence[str] | str] = []
        for name in self.names:
            rows.append([name, *cells(name)])
            if name in self.remarks:
                rows.append(self.remarks[name])
        return rows


def value_tables(
    metrics: pl.DataFrame, checks: pl.DataFrame, evaluation: Row, everything: bool
) -> Iterator[Table]:
    """`metrics` and `checks` hold this evaluation's rows, the checks worst first."""
    tables = details_of(evaluation).values or general_tables
    yield from tables(metrics, checks, evaluation, everything)


def general_tables(
    metrics: pl.DataFrame, checks: pl.DataFrame, evaluation: Row, everything: bool
) -> Iterator[Table]:
    overall = metrics.filter(slice=OVERALL)
    if overall.is_empty():
        return
    per_class = overall.with_columns(group=pl.col("metric").str.replace(_LABEL, "label"))
    listed = _choose(per_class, "metric", "class", everything)
    shown = overall.filter(pl.col("metric").is_in(listed.names)).to_dicts()
    yield _overall(shown, listed, evaluation)
    for model in evaluation["models"]:
        # A bare difference can be read off the table above.
        paired = [row for row in shown if row["model"] == model and row["difference"] is not None]
        if any(row["difference_low"] is not None for row in paired):
            yield _differences(paired, evaluation)
    if overall.height == metrics.height:
        return

    segments, ranked = evaluation["weak_segments"] or [], _by_interest(overall, checks)
    sliced = metrics.filter(metric=ranked[0]).with_columns(
        group=pl.col("slice_keys").list.join(",")
    )
    sliced = sliced.filter(is_declared(evaluation))
    if not sliced.is_empty():
        chosen = _choose(sliced, "slice", "slice", everything)
        yield _slices(metrics, chosen, ranked, evaluation, "By slice")
    if segments:
        searched = [evaluation["weak_segments_metric"]]
        yield _slices(metrics, _Choice([*segments, OVERALL]), searched, evaluation, "Weak segments")


def is_declared(evaluation: Row) -> pl.Expr:
    """A weak segment stays among the slices only where the config asked for its columns too.

    Among quantiles it never does, as it would overlap them.
    """
    found = pl.col("slice").is_in([OVERALL, *(evaluation["weak_segments"] or [])])
    keys = pl.col("slice_keys")
    cut = (keys.list.contains(pl.lit(column)) for column in cut_columns(evaluation))
    return ~(found & pl.any_horizontal(found.all().over(keys.list.join(",")), *cut))


def _choose(values: pl.DataFrame, name: str, noun: str, everything: bool) -> _Choice:
    """The names to show of each `group`: all of a small one, else the worst and a count."""
    distinct = values.with_columns(badness=BADNESS.max().over(name)).unique(
        name, keep="first", maintain_order=True
    )
    if everything or distinct.height <= _ALL_UP_TO:
        return _Choice(distinct[name].to_list())
    names, remarks = [], {}
    for group in distinct.select(name, "group", "badness", "rows", "better").partition_by("group"):
        if group.height <= _ALL_UP_TO:
            names += group[name].to_list()
            continue
        ordered = group.sort(
            "badness", "rows", descending=True, nulls_last=True, maintain_order=True
        )
        names += ordered[name].head(_WORST).to_list()
        rest = ordered["badness"][_WORST:]
        remarks[names[-1]] = (
            f"... and {counted(len(rest), f'more {noun}')}, "
            + ("none worse" if group["better"][0] else "none lower")
            + (f" ({rest.null_count():,} undefined)" if rest.has_nulls() else "")
        )
    return _Choice(names, remarks)


def _by_interest(overall: pl.DataFrame, checks: pl.DataFrame) -> list[str]:
    """Metrics to show by slice, in their listed order but for the one that matters most."""
    listed = overall["metric"].unique(maintain_order=True).to_list()
    rules = checks.filter(~pl.col("guard"), pl.col("metric").is_in(listed))
    on_slices = rules.filter(pl.col("slice") != OVERALL)["metric"].head(1)
    judged = set(rules["metric"].unique())
    directed = overall["metric"].filter(overall["better"].is_not_null())
    lead, *_ = *on_slices, *filter(judged.__contains__, listed), *directed.head(1), *listed
    others = [name for name in listed if name != lead and is_of_use_by_slice(name)]
    return [lead, *others][:_MOST_METRICS_BY_SLICE]


def is_of_use_by_slice(metric: str) -> bool:
    return not (declared := declared_as(metric)) or declared.by_slice


def _overall(shown: Sequence[Row], listed: _Choice, evaluation: Row) -> Table:
    models = evaluation["models"]
    found = {(row["metric"], row["model"]): row for row in shown}
    columns = [Column("metric", "text")]
    for model in models:
        columns += [Column(model if len(models) > 1 else "value"), interval_column(evaluation)]
    rows = listed.rows(lambda name: (x for each in models for x in _value(found.get((name, each)))))
    notes = _reasons(shown, several_models=len(models) > 1)
    return Table(columns, rows, notes=notes).without_empty_columns()


def _reasons(rows: Sequence[Row], several_models: bool) -> list[str]:
    """Why a value or an interval is absent, each reason once."""
    names: dict[tuple[str, str], dict[str, None]] = {}
    for row in rows:
        if row["reason"]:
            what, name = "No interval", row["metric"]
            if row["value"] is None:
                what, name = "No value", f"{name} of {row['model']}" if several_models else name
            names.setdefault((what, row["reason"].rstrip(".")), {})[name] = None
    return [
        f"{what} for {', '.join(each)}: {why.removeprefix('no interval: ')}."
        for (what, why), each in names.items()
    ]


def _differences(paired: Sequence[Row], evaluation: Row) -> Table:
    columns = [Column("metric", "text"), Column("difference"), interval_column(evaluation)]
    columns += [Column("p-value"), Column("", "text")]
    rows = [
        [
            row["metric"],
            signed(row["difference"], row["metric"]),
            interval(row["difference_low"], row["difference_high"], row["metric"]),
            _p_value(row["p_value"]),
            _proven(row),
        ]
        for row in paired
    ]
    caption = f"{paired[0]['model']} minus {evaluation['baseline']}"
    return Table(columns, rows, caption=caption).without_empty_columns()


def _p_value(p: float | None) -> str:
    return "" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"


def _proven(row: Row) -> str:
    low, high = row["difference_low"], row["difference_high"]
    if row["better"] is None or low is None or high is None or low <= 0 <= high:
        return ""
    return "better" if (low > 0) == (row["better"] == "higher") else "worse"


def _slices(
    metrics: pl.DataFrame, chosen: _Choice, ranked: Sequence[str], evaluation: Row, caption: str
) -> Table:
    """The first ranked metric for every model; beside a lone model's, as many others as fit."""
    (lead, *others), models = ranked, evaluation["models"]
    spare = others if len(models) == 1 else []
    shown = metrics.filter(
        pl.col("slice").is_in(chosen.names), pl.col("metric").is_in([lead, *spare])
    ).select("slice", "model", "metric", "rows", "value", "low", "high")
    found = {(row["slice"], row["model"], row["metric"]): row for row in shown.to_dicts()}
    sizes = dict(shown.select("slice", "rows").iter_rows())
    between, sized = ranges(metrics, chosen.names, evaluation), plural(row_noun(evaluation))

    columns = [Column("slice", "text"), Column("range", "text"), Column(sized)]
    for model in models:
        columns += [Column(model if len(models) > 1 else lead), interval_column(evaluation)]
    columns += map(Column, spare)

    def cells(name: str) -> Iterator[str]:
        yield between[name]
        yield f"{sizes[name]:,}"
        for model in models:
            value, bounds = _value(found.get((name, model, lead)))
            yield from (value, bounds if len(models) <= 2 else "")  # more would not fit in a row
        for metric in spare:
            yield _value(found.get((name, models[0], metric)))[0]

    caption += f": {lead}" if len(models) > 1 else ""
    notes = notes_on_ties(evaluation) if any(between.values()) else []
    table = Table(columns, chosen.rows(cells), spare=len(spare), caption=caption, notes=notes)
    return table.without_empty_columns()


def interval_column(evaluation: Row) -> Column:
    level = evaluation["confidence"]
    return Column(f"{level * 100:g}% interval" if level else "interval", "aside")


def _value(row: Row | None) -> list[str]:
    if row is None:
        return ["", ""]
    return [number(row["value"], row["metric"]), interval(row["low"], row["high"], row["metric"])]
