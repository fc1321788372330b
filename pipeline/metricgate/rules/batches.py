"""Rules that differ only in their slices, limit, model or evaluation are decided together.

Deciding takes about as long for a thousand checks as for one.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import polars as pl

from metricgate.core.tables import conform
from metricgate.language import render, walk
from metricgate.language.nodes import Comparison, Limit, Node, Number
from metricgate.rules.check_rows import rows_to_check
from metricgate.rules.context import Context
from metricgate.rules.operands import Operands, lay_out
from metricgate.rules.outcomes import decide

_CHECKS_AT_ONCE = 10_000


@dataclass(frozen=True)
class _Member:
    place: int  # among all contexts
    context: Context
    rows: pl.DataFrame  # to check


def decide_all(contexts: Sequence[Context], schema: pl.Schema) -> list[pl.DataFrame]:
    """What `decide` finds for each, in this schema."""
    decided = {}
    for batch in _batches(contexts):
        checks, start = conform(_decide(batch), schema), 0
        for member in batch:
            decided[member.place] = checks.slice(start, member.rows.height)
            start += member.rows.height
    return [decided[place] for place in range(len(contexts))]


def _batches(contexts: Sequence[Context]) -> Iterator[list[_Member]]:
    alike = defaultdict(list)
    for place, context in enumerate(contexts):
        alike[_kind(context) or place].append(place)
    known: dict[tuple[str, str], pl.DataFrame] = {}
    for places in alike.values():
        batch: list[_Member] = []
        size = 0
        for place in sorted(places, key=lambda place: _whose(contexts[place])):
            measured, rule = contexts[place].measured, contexts[place].rule
            key = measured.evaluation.name, repr(replace(rule, name="", expect=Limit()))
            rows = known[key] if key in known else rows_to_check(measured, rule)
            if rows.height < _CHECKS_AT_ONCE:
                known[key] = rows
            if batch and size + rows.height > _CHECKS_AT_ONCE:
                yield batch
                batch, size = [], 0
            batch.append(_Member(place, contexts[place], rows))
            size += rows.height
        yield batch


def _kind(context: Context) -> Hashable:
    """All that `lay_out` and `decide` read of it, but for its values. None if it stands alone."""
    rule, evaluation = context.rule, context.measured.evaluation
    if context.past or rule.across or rule.limits is not None:
        return None
    # Replicates, classes and formulas are read while deciding, and are an evaluation's own.
    is_own = rule.confidence or rule.each or evaluation.custom_metrics
    owner = _whose(context) if is_own else evaluation.task.name
    # As text, because 80% and 0.8 are worded differently.
    condition = render(_without_limit(rule.expect)[0])
    return owner, condition, rule.confidence, rule.each, rule.parts, rule.min_rows


def _decide(batch: Sequence[_Member]) -> pl.DataFrame:
    first = batch[0].context
    condition, limit = _without_limit(first.rule.expect)
    shared = replace(first.rule, expect=condition)
    laid_out = []
    for _, group in groupby(batch, lambda member: _whose(member.context)):
        own = list(group)
        sizes = [member.rows.height for member in own]
        rows = pl.concat([member.rows for member in own], how="diagonal_relaxed", rechunk=True)
        added = [pl.Series("rule", np.repeat([member.place for member in own], sizes))]
        if limit is not None:
            limits = [_without_limit(member.context.rule.expect)[1] for member in own]
            added.append(pl.Series("limit", np.repeat(np.array(limits, float), sizes)))
        rows = rows.hstack(added).with_row_index("check")
        laid_out.append(lay_out(replace(own[0].context, rule=shared), rows))
    checks, members = laid_out[0]
    if laid_out[1:]:
        frames = [each.frame for each, _ in laid_out]
        checks = Operands(pl.concat(frames, how="diagonal_relaxed", rechunk=True), {})
    return decide(replace(first, rule=shared), checks, members)


def _whose(context: Context) -> tuple[str, str]:
    return context.measured.evaluation.name, context.model.name


def _without_limit(condition: Node) -> tuple[Node, float | None]:
    """`recall >= 0.8` is `recall >= limit` and 0.8."""
    match condition:
        case Comparison(right=Number(value=limit)) if Limit() not in walk(condition):
            return replace(condition, right=Limit()), limit
    return condition, None
