"""Rules that differ only in their slices and their limit are decided together.

Deciding takes about as long for a thousand checks as for one.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np
import polars as pl

from metricgate.core.tables import conform
from metricgate.language import render
from metricgate.language.nodes import Comparison, Limit, Node, Number
from metricgate.rules.check_rows import rows_to_check
from metricgate.rules.context import Context
from metricgate.rules.outcomes import decide

_CHECKS_AT_ONCE = 10_000

_Batch = list[tuple[int, pl.DataFrame]]  # each context's place, and its rows to check


def decide_all(contexts: Sequence[Context], schema: pl.Schema) -> list[pl.DataFrame]:
    """What `decide` finds for each, in this schema. All are of one evaluation."""
    decided = {}
    for batch in _batches(contexts):
        places, frames = zip(*batch, strict=True)
        first, sizes = contexts[places[0]], [frame.height for frame in frames]
        rows = pl.concat(frames, how="diagonal_relaxed", rechunk=True).with_row_index("check")
        rows = rows.hstack([pl.Series("rule", np.repeat(places, sizes))])
        if len({contexts[at].rule.expect for at in places}) > 1:
            limits = [_without_limit(contexts[at].rule.expect)[1] for at in places]
            rows = rows.with_columns(limit=pl.Series(np.repeat(np.array(limits, float), sizes)))
            shared = replace(first.rule, expect=_without_limit(first.rule.expect)[0])
            first = replace(first, rule=shared)
        checks = conform(decide(first, rows), schema)
        for at, (start, stop) in zip(places, pairwise([0, *accumulate(sizes)]), strict=True):
            decided[at] = checks.slice(start, stop - start)
    return [decided[at] for at in range(len(contexts))]


def _batches(contexts: Sequence[Context]) -> Iterator[_Batch]:
    alike = defaultdict(list)
    for at, context in enumerate(contexts):
        alike[_kind(context) or at].append(at)
    known: dict[str, pl.DataFrame] = {}
    for places in alike.values():
        batch: _Batch = []
        size = 0
        for at in places:
            rule = contexts[at].rule
            key = repr(replace(rule, name="", expect=Limit()))
            rows = known[key] if key in known else rows_to_check(contexts[at].measured, rule)
            if rows.height < _CHECKS_AT_ONCE:
                known[key] = rows
            if batch and size + rows.height > _CHECKS_AT_ONCE:
                yield batch
                batch, size = [], 0
            batch.append((at, rows))
            size += rows.height
        yield batch


def _kind(context: Context) -> Hashable:
    """All that `decide` reads of it, besides its rows to check. None if it must stand alone."""
    rule = context.rule
    if context.past or rule.across or rule.limits is not None:
        return None
    # As text, because 80% and 0.8, or k=1 and k=1.0, are worded differently.
    condition = render(_without_limit(rule.expect)[0])
    return context.model.name, condition, rule.confidence, rule.each, rule.parts, rule.min_rows


def _without_limit(condition: Node) -> tuple[Node, float | None]:
    """`recall >= 0.8` is `recall >= limit` and 0.8."""
    match condition:
        case Comparison(right=Number(value=limit)):
            return replace(condition, right=Limit()), limit
    return condition, None
