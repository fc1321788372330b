"""The table of slices, for whichever metric a reader chooses."""

from collections.abc import Iterator, Sequence

import polars as pl

from metricgate.core.wording import counted, plural
from metricgate.outputs.blocks import Column, Table
from metricgate.outputs.cuts import notes_on_ties, ranges
from metricgate.outputs.details import Evaluated, row_noun
from metricgate.outputs.ordering import IS_FINDING, worst_parts
from metricgate.outputs.part_tables import (
    CHECK,
    change_cells,
    change_columns,
    earlier_cells,
    interval_column,
    rivals,
    value_cells,
)
from metricgate.outputs.report.checks import with_figures
from metricgate.outputs.report.parts import MOST_ROWS, Choice, Listing

_MOST_METRICS = 100
_MOST_ROWS_TO_CHOOSE = 10_000  # of all metrics but the first together
_MOST_SPARE_METRICS = 6

_FIGURES = ("value", "low", "high", "better", "^difference.*$")

_Cells = Iterator[tuple[Column, Sequence[str]]]


def slice_choice(
    evaluated: Evaluated, names: pl.Series, metrics: Sequence[str], noun: str
) -> Choice:
    """The first metric's table has every finding and, for a lone model, some other metrics."""
    (lead, *others), own = metrics[:_MOST_METRICS], pl.col("slice").is_in(names.implode())
    values = evaluated.metrics.filter(own, pl.col("metric").is_in([lead, *others]))
    by_metric = {key[0]: x for key, x in values.partition_by("metric", as_dict=True).items()}
    checks, others = evaluated.checks.filter(own), [x for x in others if x in by_metric]
    spare = [] if evaluated.several_models else others[:_MOST_SPARE_METRICS]
    options = {lead: _listing(evaluated, [by_metric[x] for x in (lead, *spare)], checks, MOST_ROWS)}
    for metric in others:
        most = min(_MOST_ROWS_TO_CHOOSE // len(others), MOST_ROWS)
        options[metric] = _listing(
            evaluated, [by_metric[metric]], checks.filter(metric=metric), most
        )
    notes = []
    if more := len(metrics[_MOST_METRICS:]):
        notes = [f"The metrics table of the store has {counted(more, 'more metric')}."]
    for metric, each in options.items():
        caption, told = counted(each.total, noun), [*each.table.notes, *notes]
        options[metric] = each._replace(table=each.table._replace(caption=caption, notes=told))
    return Choice(options)


def _listing(
    evaluated: Evaluated, metrics: Sequence[pl.DataFrame], checks: pl.DataFrame, most: int
) -> Listing:
    """`metrics` has a frame of values for each, and the first decides the order."""
    ordered = worst_parts(metrics[0], checks, "slice")
    shown, metric = ordered.head(most), metrics[0]["metric"][0]
    limits = with_figures(shown.with_columns(metric=pl.lit(metric)))["needed"]
    between = ranges(metrics[0], shown["slice"].to_list(), evaluated.entry)
    # Which rule a status is of goes without saying where there is only one.
    rules = pl.when(IS_FINDING, pl.lit(checks["rule"].n_unique() > 1)).then("rule")
    cells = [
        (Column("slice", "text"), shown["slice"].to_list()),
        (CHECK, shown["status"].fill_null("").to_list()),
        (Column("range", "text"), list(between.values())),
        (Column("limit"), limits.fill_null("").to_list()),
        *_values(evaluated, shown, metrics[0], with_intervals=True),
        *(() if evaluated.entry["baseline"] else _since_earlier(shown, metric)),
        (Column(plural(row_noun(evaluated.entry))), [f"{count:,}" for count in shown["rows"]]),
        *(each for x in metrics[1:] for each in _values(evaluated, shown, x, with_intervals=False)),
        (Column("rule", "text"), shown.select(rules.fill_null("")).to_series().to_list()),
    ]
    columns, texts = zip(*cells, strict=True)
    notes = _reasons(pl.concat(metrics))
    notes += notes_on_ties(evaluated.entry) if any(between.values()) else []
    order = _order(ordered, metric, evaluated.entry["baseline"])
    table = Table(columns, list(zip(*texts, strict=True)), notes=notes, order=order)
    return Listing(table.without_empty_columns(), sortable=True, total=ordered.height)


def _values(
    evaluated: Evaluated, shown: pl.DataFrame, values: pl.DataFrame, with_intervals: bool
) -> _Cells:
    metric, compared = values["metric"][0], rivals(evaluated.entry)
    for model in evaluated.entry["models"]:
        if (own := values.filter(model=model)).is_empty():
            continue
        own = shown.select("slice").join(own, on="slice", how="left", maintain_order="left")
        rows = own.select(*_FIGURES, metric=pl.lit(metric)).to_dicts()
        figures, bounds = zip(*map(value_cells, rows), strict=True)
        yield Column(evaluated.titled(metric, model)), figures
        if with_intervals:
            yield interval_column(evaluated.entry), bounds
        if model in compared:
            at = 2 * compared.index(model)
            headers = change_columns(compared)[at : at + 2]
            yield from zip(headers, zip(*map(change_cells, rows), strict=True), strict=True)


def _since_earlier(shown: pl.DataFrame, metric: str) -> _Cells:
    cells = (earlier_cells(each, metric) for each in shown.select("change", "better").to_dicts())
    yield from zip(change_columns([""]), zip(*cells, strict=True), strict=True)


def _order(ordered: pl.DataFrame, metric: str, baseline: str | None) -> str:
    """What `worst_parts` went by."""
    is_directed = ordered["better"].count() > 0
    words = f"{'worst' if is_directed else 'lowest'} {metric}"
    if ordered["difference"].count():
        other = baseline or "the earlier run"
        words = f"largest {'loss' if is_directed else 'change'} of {metric} against {other}"
    elif ordered["limit"].drop_nulls().n_unique() > 1:
        words = f"{metric} nearest to its limit"
    if ordered.filter(IS_FINDING).height:
        return f"furthest from passing first, then {words}"
    return f"{words} first"


def _reasons(values: pl.DataFrame) -> list[str]:
    reasons = (
        values.filter(pl.col("value").is_null(), pl.col("reason").is_not_null())
        .group_by("metric", maintain_order=True)
        .agg(pl.col("slice").n_unique(), pl.col("reason").unique(maintain_order=True).head(2))
    )
    return [
        f"{metric} is undefined in {counted(count, 'slice')}: "
        f"{'; or '.join(each.rstrip('.') for each in why)}."
        for metric, count, why in reasons.iter_rows()
    ]
