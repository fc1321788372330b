"""A judge's mean, corrected by trusted scores on a random subset.

This is power-tuned prediction-powered inference (Angelopoulos, Duchi and Zrnic, 2023). An item of
which only some samples have a trusted score counts on both sides, with its share of each.
"""

from dataclasses import replace

import polars as pl

from metricgate.metrics.views import Estimate
from metricgate.metrics.views.estimate import ANY_ROW, Probe, first_reason
from metricgate.tasks.scored.uncertainty import Linear
from metricgate.tasks.scored.view import ScoredRows

_FEWEST_TRUSTED = 10
_TOO_FEW = f"no interval: fewer than {_FEWEST_TRUSTED} items have a human score"


def corrected(rows: ScoredRows) -> Estimate:
    derive, is_checked = rows.terms.derive, rows.human.is_not_null()
    # Of each item: the share of its samples that was checked, and their part of its mean scores.
    share, human, judged = (
        rows.of_item(pl.when(rows.written.is_not_null()).then(each))
        for each in (is_checked, rows.human.fill_null(0), rows.sample * is_checked)
    )
    unchecked = rows.score - judged
    checked, others = rows.sum(share), rows.sum(1 - share)
    of_human, of_judge = rows.sum(human) / checked, rows.sum(judged) / checked
    of_others = derive(pl.when(others > 0).then(rows.sum(unchecked) / others).otherwise(0))

    both = pl.when(share > 0).then(human * judged / share).otherwise(0)
    covariance = rows.sum(both) / checked - of_human * of_judge
    variance = rows.squares(rows.score) / rows.weight * rows.count / (rows.count - 1)
    best = covariance / ((1 + checked / others) * variance)
    trust = derive(pl.when(others > 0, variance > 0).then(best.clip(0, 1)).otherwise(0))
    found = Estimate(derive(of_human + trust * (of_others - of_judge)), reason=rows.gaps)
    if not rows.terms.with_replicates:
        return found

    per_other = derive(pl.when(others > 0).then(trust / others).otherwise(0))
    parts = [
        (1 / checked, human),
        (-trust / checked, judged),
        (per_other * of_others - (of_human - trust * of_judge) / checked, share),
        (per_other, unchecked),
    ]
    size = derive(rows.sum(share > 0) / ANY_ROW.row)
    scale, value = rows.scale_of(rows.human, size), found.value

    def probe(way: int, end: pl.Expr) -> Probe:
        """A checked item at this end, which the judge has put furthest towards the other."""
        opposite = -way * rows.max(-way * rows.score)
        error = end - of_human + scale.is_bounded * trust * (of_judge - opposite)
        room = (way * (end - value)).clip(lower_bound=0)
        step = pl.min_horizontal(way * error / (size + 1), room / 2)
        return replace(scale.probe(value, value + way * room, size), near=value + way * step)

    too_few = pl.when(size < _FEWEST_TRUSTED).then(pl.lit(_TOO_FEW))
    return replace(
        found,
        probes=[probe(1, scale.most), probe(-1, scale.least)],
        closed_form=Linear.of(rows, parts),
        withheld=first_reason(too_few, scale.withheld),
    )
