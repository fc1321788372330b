"""The queries, series or items that gained and lost most against the baseline."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeVar

import polars as pl

from metricgate.core.job import Direction
from metricgate.core.wording import percent
from metricgate.metrics.views.rows import Curves, Rows, curve
from metricgate.outputs.blocks import Column, Table
from metricgate.outputs.details import Evaluated
from metricgate.outputs.text import ROUNDING, number, signed
from metricgate.summaries import Totals
from metricgate.summaries.terms import GROUP_NAME

View = TypeVar("View", bound=Rows)


def mover_curves(
    rows: View, metric: str, of_group: Callable[[View], pl.Expr], better: Direction
) -> Iterator[Curves]:
    """`of_group` gives a group's value of the metric in one of its rows, and null in any other."""
    evaluation, terms = rows.evaluation, rows.terms
    baseline = next((each for each in evaluation.models if each.name == evaluation.baseline), None)
    if baseline is None or baseline is rows.model:
        return
    before, after = of_group(replace(rows, model=baseline)), of_group(rows)
    is_moved = (after - before).abs() > ROUNDING * pl.max_horizontal(before.abs(), after.abs())
    gain = pl.when(is_moved).then(after - before).otherwise(0 * (after - before))
    gain = (gain if better == "higher" else -gain).fill_nan(None)
    change, x, y = terms.furthest_groups(gain, before, after)
    counted = terms.overall_sums_by(None, (gain.sign() + 1).fill_null(3), 4)

    def drawn(totals: Totals) -> Iterator[pl.DataFrame]:
        weights = totals.overall_sums[counted][:3]
        yield curve("changes", weight=weights).with_columns(label=pl.lit(metric))
        for name, way in (("lost", -1), ("gained", 1)):
            found = totals.furthest[change].filter(way * pl.col(change) > 0)
            yield curve(name, x=found[x].to_numpy(), y=found[y].to_numpy()).with_columns(
                label=found[GROUP_NAME]
            )

    yield drawn


def mover_tables(evaluated: Evaluated, noun: str, most: int | None = None) -> Iterator[Table]:
    """For each model, at most so many groups to either side."""
    baseline = evaluated.entry["baseline"]
    for model in evaluated.entry["models"]:
        own = evaluated.curves.filter(model=model).sort("point")
        if (changes := own.filter(curve="changes")).is_empty():
            continue
        worse, same, better = changes["weight"]
        whole = worse + same + better
        moved = pl.concat(own.filter(curve=name).slice(0, most) for name in ("lost", "gained"))
        if moved.is_empty():
            continue
        words = {"lost": "worse", "gained": "better"}
        columns = [Column(noun, "text"), Column(baseline), Column(model), Column("change")]
        yield Table(
            [*columns, Column("", "text")],
            [
                [name, number(x), number(y), signed(y - x), words[way]]
                for name, x, y, way in moved.select("label", "x", "y", "curve").rows()
            ],
            caption=f"Largest losses and gains in {changes['label'][0]}: {model} is worse than "
            f"{baseline} on {percent(worse / whole, 1)}, and better on "
            f"{percent(better / whole, 1)}",
        )
