"""The table of slices, for whichever metric a reader chooses."""

from collections.abc import Sequence

import polars as pl

from metricgate.core.wording import counted
from metricgate.outputs.blocks import Column
from metricgate.outputs.choice import Choice
from metricgate.outputs.details import Evaluated, Row
from metricgate.outputs.ordering import FINDINGS, IS_FINDING, worst_parts
from metricgate.outputs.part_tables import (
    measured_cells,
    named_cells,
    slice_cells,
    spare_cells,
    table_of,
)
from metricgate.outputs.report.parts import MOST_ROWS, Listing, Menu
from metricgate.outputs.text import SIGNS, number

_MOST_METRICS = 100
_MOST_ROWS_TO_CHOOSE = 10_000  # of all metrics but the first together
_MOST_SPARE_METRICS = 6


def slice_menu(evaluated: Evaluated, names: pl.Series, metrics: Sequence[str], noun: str) -> Menu:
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
    return Menu(options)


def _listing(
    evaluated: Evaluated, metrics: Sequence[pl.DataFrame], checks: pl.DataFrame, most: int
) -> Listing:
    """`metrics` has a frame of values for each, and the first decides the order."""
    entry, (values, *others) = evaluated.entry, (x.with_columns(name="slice") for x in metrics)
    ordered, metric = worst_parts(values, checks, "slice"), values["metric"][0]
    chosen = Choice([*ordered.head(most).rename({"slice": "name"}).to_dicts()])
    between, sizes, notes = slice_cells(chosen, values, entry)
    # Beside the limit stands a value that it judges, and a phone has room for no other.
    models = sorted(entry["models"], key=lambda model: model == entry["baseline"])
    headers = {model: evaluated.titled(metric, model) for model in models}
    # Which rule a status is of goes without saying where there is only one.
    named = FINDINGS if checks["rule"].n_unique() > 1 else ()
    cells = [
        *named_cells(chosen, "slice"),
        between,
        (Column("limit"), [limit_text(part, metric) for part in chosen.parts]),
        *measured_cells(chosen, values, metric, entry, headers),
        sizes,
        *(spare_cells(chosen, each, each["metric"][0]) for each in others),
        (Column("rule", "text"), [x["rule"] if x["status"] in named else "" for x in chosen.parts]),
    ]
    notes, order = _reasons(pl.concat(metrics)) + notes, _order(ordered, metric, entry["baseline"])
    table = table_of(chosen, cells, notes=notes, order=order)
    return Listing(table, sortable=True, total=ordered.height)


def limit_text(check: Row, metric: str) -> str:
    """With the digits that tell it from the value that was `checked`."""
    if check["limit"] is None:
        return ""
    sign = SIGNS.get(check["operator"], check["operator"])
    return f"{sign}\N{NO-BREAK SPACE}{number(check['limit'], metric, check['checked'])}"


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
