"""Rules that differ only in their slices, numbers, model or evaluation are decided together.

Deciding takes about as long for a thousand checks as for one.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import polars as pl

from metricgate.core.job import Rule
from metricgate.core.tables import conform
from metricgate.language import render, rewrite, walk
from metricgate.language.nodes import Blank, Limit, Node, Number
from metricgate.rules.check_rows import rows_to_check
from metricgate.rules.context import Context
from metricgate.rules.operands import Operands, lay_out, value_column
from metricgate.rules.outcomes import decide
from metricgate.rules.scaling import must_not_be_negative

_CHECKS_AT_ONCE = 10_000


@dataclass(frozen=True)
class _Member:
    place: int  # among all contexts
    context: Context  # its condition has blanks
    numbers: dict[Blank, Number]


_Batch = list[tuple[_Member, pl.DataFrame]]  # each with its rows to check


def decide_all(contexts: Sequence[Context], schema: pl.Schema) -> list[pl.DataFrame]:
    """What `decide` finds for each, in this schema."""
    decided = {}
    for batch in _batches(contexts):
        checks, start = conform(_decide(batch), schema), 0
        for member, rows in batch:
            decided[member.place] = checks.slice(start, rows.height)
            start += rows.height
    return [decided[place] for place in range(len(contexts))]


def _batches(contexts: Sequence[Context]) -> Iterator[_Batch]:
    alike = defaultdict(list)
    for place, context in enumerate(contexts):
        if _stands_alone(context):
            yield [(_Member(place, context, {}), rows_to_check(context.measured, context.rule))]
            continue
        rule, numbers = _with_blanks(context.rule)
        member = _Member(place, replace(context, rule=rule), numbers)
        alike[_kind(member.context)].append(member)
    known: dict[tuple[str, str], pl.DataFrame] = {}
    for members in alike.values():
        batch: _Batch = []
        size = 0
        for member in sorted(members, key=lambda each: _whose(each.context)):
            measured, rule = member.context.measured, member.context.rule
            key = measured.evaluation.name, repr(replace(rule, name="", expect=Limit()))
            rows = known[key] if key in known else rows_to_check(measured, rule)
            if rows.height < _CHECKS_AT_ONCE:
                known[key] = rows
            if batch and size + rows.height > _CHECKS_AT_ONCE:
                yield batch
                batch, size = [], 0
            batch.append((member, rows))
            size += rows.height
        yield batch


def _stands_alone(context: Context) -> bool:
    return bool(context.past or context.rule.across or context.rule.limits is not None)


def _kind(context: Context) -> Hashable:
    """All that `lay_out` and `decide` read of it, but for its values."""
    rule, evaluation = context.rule, context.measured.evaluation
    # Replicates, classes and formulas are read while deciding, and are an evaluation's own.
    is_own = rule.confidence or rule.each or evaluation.custom_metrics
    owner = _whose(context) if is_own else evaluation.task.name
    return owner, rule.expect, rule.confidence, rule.each, rule.parts, rule.min_rows


def _with_blanks(rule: Rule) -> tuple[Rule, dict[Blank, Number]]:
    """With a blank for each different number, unless those tell what must not be negative."""
    written = dict.fromkeys(each for each in walk(rule.expect) if isinstance(each, Number))
    numbers = {Blank(place): number for place, number in enumerate(written)}
    blanks: dict[Node, Node] = {number: blank for blank, number in numbers.items()}
    condition = rewrite(rule.expect, blanks.get)
    signed = [rewrite(each, blanks.get) for each in must_not_be_negative(rule.expect, None)]
    if signed != must_not_be_negative(condition, None):
        return rule, {}
    return replace(rule, expect=condition), numbers


def _decide(batch: _Batch) -> pl.DataFrame:
    laid_out = []
    for _, group in groupby(batch, lambda pair: _whose(pair[0].context)):
        own, frames = zip(*group, strict=True)
        added = {
            value_column(blank): [member.numbers[blank].value for member in own]
            for blank in own[0].numbers
        } | {"rule": [member.place for member in own]}
        rows = pl.concat(frames, how="diagonal_relaxed", rechunk=True).with_row_index("check")
        laid_out.append(lay_out(own[0].context, rows.hstack(pl.DataFrame(added)[_owners(frames)])))
    checks, groups = laid_out[0]
    if laid_out[1:]:
        tables = [each.frame for each, _ in laid_out]
        checks = Operands(pl.concat(tables, how="diagonal_relaxed", rechunk=True), {})
    members, frames = zip(*batch, strict=True)
    message = pl.col("message")
    for blank in members[0].numbers:
        texts = pl.Series([render(member.numbers[blank]) for member in members])
        message = message.str.replace_all(str(blank), pl.lit(texts[_owners(frames)]), literal=True)
    return decide(members[0].context, checks, groups).with_columns(message)


def _owners(frames: Sequence[pl.DataFrame]) -> pl.Series:
    """For each of their rows, which of them has it."""
    return pl.Series(np.arange(len(frames)).repeat([each.height for each in frames]))


def _whose(context: Context) -> tuple[str, str]:
    return context.measured.evaluation.name, context.model.name
