"""What an earlier run had and this one has lost: a slice, a class or a value.

A region that drops out of the data has no check of its own to fail.
"""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from metricgate.core.history import Found, Incomparable
from metricgate.core.job import PER_CLASS
from metricgate.core.tables import OVERALL
from metricgate.rules.check_rows import key_column, slices, without_left_out
from metricgate.rules.context import Context
from metricgate.rules.numbers import counted

_SLICE = ("slice", "slice_keys", "slice_values", "rows")


def vanished(context: Context, checks: pl.DataFrame) -> pl.DataFrame:
    """An `undefined` check for each slice and class that has gone, and has none in `checks`."""
    rule, measured = context.rule, context.measured
    gone = []
    for found in _earlier(context):
        had = "The first runs had " if found.median_of else f"Version {found.run.version} had "
        if rule.for_each or rule.across:
            message = had + counted(pl.col("rows"), "row") + " here, and this run has none."
            gone.append(_absent(context, found).select(*_SLICE[:3], label=None, message=message))
        if rule.each == PER_CLASS:
            least = rule.min_rows if measured.evaluation.weight is None else 0
            gone += [
                measured.slices.head(1).select(
                    *_SLICE[:3],
                    label=pl.lit(label),
                    message=pl.lit(f'{had}the class "{label}", and this run has no row of it.'),
                )
                for label, size in found.classes.items()
                if size >= least and label not in measured.classes
            ]
    if not gone:
        return checks.clear()
    lost = pl.concat(gone, how="vertical_relaxed").cast({"label": pl.String})
    lost = lost.unique(["slice", "label"], keep="first", maintain_order=True)
    said = checks.select("slice", "label")
    return (
        lost.join(said, on=["slice", "label"], how="anti", nulls_equal=True)
        .filter(~pl.col("slice").is_in(said["slice"].implode()) | (pl.col("slice") == OVERALL))
        .with_columns(outcome=pl.lit("undefined"))
    )


def falls_short(context: Context, checks: pl.DataFrame) -> str | None:
    """The status by which a rule's checks make this run no level for the next, if they do."""
    outcome = pl.col("outcome")
    is_short = (outcome == "violated") | (
        (outcome == "inconclusive") & (pl.col("status") == "fail")
    )
    if "undefined" in checks["outcome"] and _has_lost(context):
        is_short |= outcome == "undefined"
    statuses = checks.filter(is_short)["status"]
    return next((status for status in ("fail", "warn") if status in statuses), None)


def _has_lost(context: Context) -> bool:
    """Whether a value, the model or the truth has gone. A new slice or metric is no loss."""
    if any(isinstance(each, Incomparable) for each in context.past.values()):
        return True
    keys, measured = ["model", "slice", "metric"], context.measured
    now = measured.of_model(context.model.name).select(*keys, "value").drop_nulls("value")
    for found in _earlier(context):
        then = found.metrics.filter(pl.col("value").is_not_null(), model=context.model.name)
        still_there = _judged_then(context, found).join(measured.slices, on="slice", how="semi")
        if (
            then.join(still_there, on="slice", how="semi").join(now, on=keys, how="anti").height
            or _absent(context, found).height
            or (found.metrics.height and context.model.name not in found.metrics["model"])
            or (context.rule.each and found.classes.keys() - set(measured.classes))
        ):
            return True
    return False


def _earlier(context: Context) -> Iterator[Found]:
    return (found for found in context.past.values() if isinstance(found, Found))


def _judged_then(context: Context, found: Found) -> pl.DataFrame:
    """The earlier run's slices that the rule covers, as `slices` gives them."""
    rule = context.rule
    then = found.metrics.select(_SLICE).unique("slice", keep="first", maintain_order=True)
    if not (rule.for_each or rule.across or rule.slice):
        return then.filter(slice=OVERALL)
    covered = slices(replace(context.measured, slices=then), rule.slice, _free(context))
    return without_left_out(covered, rule).filter(pl.col("rows") >= rule.min_rows)


def _absent(context: Context, found: Found) -> pl.DataFrame:
    """Those of them that have gone. Time windows are meant to pass, but not a region in them."""
    measured, then = context.measured, _judged_then(context, found)
    windows = measured.evaluation.window_columns
    if windows.isdisjoint(_free(context)):
        return then.join(measured.slices, on="slice", how="anti")
    if not (lasting := [key_column(name) for name in _free(context) if name not in windows]):
        return then.clear()
    now = without_left_out(slices(measured, context.rule.slice, _free(context)), context.rule)
    return then.join(now, on=lasting, how="anti").unique(lasting, keep="last", maintain_order=True)


def _free(context: Context) -> tuple[str, ...]:
    return (*context.rule.for_each, *context.rule.across)
