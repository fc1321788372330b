"""What an earlier run had and this one has lost: a slice, a class or a value.

A region that drops out of the data has no check of its own to fail.
"""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from metricgate.history import Found
from metricgate.language import references
from metricgate.rules.numbers import counted
from metricgate.rules.references import Context, run_scope
from metricgate.rules.subjects import slices
from metricgate.tables import OVERALL

_SLICE = ("slice", "slice_keys", "slice_values", "rows")


def vanished(context: Context, checks: pl.DataFrame) -> pl.DataFrame:
    """An `undefined` check for each slice and class that has gone, and has none in `checks`."""
    rule, measured = context.rule, context.measured
    gone = []
    for found in _earlier(context):
        had = f"Version {found.run.version} had "
        if rule.for_each or rule.across:
            message = had + counted(pl.col("rows"), "row") + " here, and this run has none."
            absent = _judged_then(context, found).join(measured.slices, on="slice", how="anti")
            gone.append(absent.select(*_SLICE[:3], label=None, message=message))
        if rule.per_class:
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


def falls_short(context: Context, checks: pl.DataFrame) -> bool:
    """Whether a rule's checks make this run no level for the next to be held to.

    A value that only the earlier run lacks does not: then no later run could ever be compared.
    """
    failed = set(checks.filter(status="fail")["outcome"])
    if "violated" in checks["outcome"] or "inconclusive" in failed:
        return True
    if "undefined" not in failed:
        return False
    keys = ["model", "slice", "metric"]
    now = context.measured.values.filter(pl.col("value").is_not_null()).select(keys)
    for found in _earlier(context):
        then = found.metrics.filter(pl.col("value").is_not_null(), model=context.model.name)
        judged = then.join(_judged_then(context, found), on="slice", how="semi")
        if judged.join(now, on=keys, how="anti").height:
            return True
        if context.rule.per_class and found.classes.keys() - set(context.measured.classes):
            return True
    return False


def _earlier(context: Context) -> Iterator[Found]:
    scopes = dict.fromkeys(filter(None, map(run_scope, references(context.rule.expect))))
    return (found for scope in scopes if isinstance(found := context.past[scope], Found))


def _judged_then(context: Context, found: Found) -> pl.DataFrame:
    """The earlier run's slices that the rule covers. Time windows are meant to pass."""
    rule, measured = context.rule, context.measured
    then = found.metrics.select(_SLICE).unique("slice", keep="first", maintain_order=True)
    free = (*rule.for_each, *rule.across)
    keys = (key for slicing in measured.evaluation.slicings for key in slicing)
    if any(key.every and key.column in free for key in keys):
        return then.clear()
    if not (free or rule.slice):
        return then.filter(slice=OVERALL)
    covered = slices(replace(measured, slices=then), rule.slice, free)
    return covered.filter(pl.col("rows") >= rule.min_rows)
