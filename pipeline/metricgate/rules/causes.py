"""Which declared slices lie behind a violation, beside an earlier run or the baseline."""

from collections.abc import Mapping

import polars as pl

from metricgate.core.history import Found
from metricgate.core.tables import MARGIN
from metricgate.core.wording import in_prose, percent, plural
from metricgate.language import references
from metricgate.language.nodes import MetricUse
from metricgate.rules.context import Context, run_scope
from metricgate.segments.split import Split, concentration, split_by_slicing, volume_share

_MOST_EXPLAINED = 10  # the worst checks of one rule
_MOST = 0.5  # of a change
_COLUMNS = "model", "slice", "metric", "value", "denominator", "rows"


def with_causes(context: Context, checks: pl.DataFrame) -> pl.DataFrame:
    measured, compared = context.measured, _compared(context)
    if not (compared and measured.evaluation.slicings) or context.rule.across:
        return checks
    if (violated := checks.with_row_index().filter(outcome="violated")).is_empty():
        return checks
    places = violated.sort(MARGIN, nulls_last=True, maintain_order=True)["index"]
    places = places.head(_MOST_EXPLAINED).sort()

    def of_model(name: str) -> pl.DataFrame:
        values = measured.of_model(name).select(_COLUMNS)
        return values.join(measured.slices.drop("rows"), on="slice", maintain_order="left")

    then = now = of_model(model := context.model.name)
    windows = set()
    if any(scope.name == "baseline" for scope in compared.scopes):
        then = of_model(model := str(measured.evaluation.baseline))
    if scope := run_scope(compared):
        if not isinstance(found := context.past[scope], Found):
            return checks
        then = found.metrics
        windows = measured.evaluation.window_columns
    messages = []
    for check in checks[places].iter_rows(named=True):
        metric = context.part_names(compared).get(check["label"], str(compared.metric))
        sides = (
            then.filter(model=model, metric=metric),
            now.filter(model=context.model.name, metric=metric),
        )
        splits = split_by_slicing(*sides, check["slice"], windows)
        messages.append(check["message"] + _cause(splits, measured.evaluation.task.row_noun))
    return checks.with_columns(checks["message"].clone().scatter(places, messages))


def _compared(context: Context) -> MetricUse | None:
    """The first value that differs from one of the model's own only in its run or its model."""
    named = references(context.rule.expect)
    others = (
        each
        for each in named
        if each.scopes
        and MetricUse(each.metric, ()) in named
        and not any(scope.name in ("overall", "slice") for scope in each.scopes)
    )
    return next(others, None)


def _cause(splits: Mapping[str, Split], noun: str) -> str:
    splits = {name: each for name, each in splits.items() if each.change.size}
    if not splits:
        return ""
    any_one = next(iter(splits.values()))
    if any_one.is_total and volume_share(any_one.change, sizes := any_one.sizes) > _MOST:
        return (
            f" Most of the change comes from the number of {plural(noun)}, which went from "
            f"{sizes.before:,} to {sizes.after:,}."
        )
    if (mixed := max(splits.values(), key=lambda each: each.mix_share)).mix_share > _MOST:
        name, before, after = mixed.shifted().select("slice", "share_before", "share_after").row(0)
        return (
            f" Most of the change comes from another mix of {plural(noun)}: {name} went "
            f"from {percent(before)} to {percent(after)} of those that count."
        )
    leaders = [(each.is_exact, each.leaders()) for each in splits.values()]
    is_exact, found = max(leaders, key=lambda each: concentration(each[1]))
    named = [
        f"{name} ({_figure(before)} to {_figure(after)})"
        for name, before, after in found.select("slice", "before", "after").rows()
    ]
    if not named or (is_exact and found["part"].sum() < _MOST):
        return f" The change is spread over the slices of {in_prose(splits)}."
    return (
        f" {'Most of the change is in' if is_exact else 'It changed most in'} {'; '.join(named)}."
    )


def _figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
