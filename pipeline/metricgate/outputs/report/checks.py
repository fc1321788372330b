"""The checks: those that need attention for the first screen, and all of them as a table."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from metricgate.core.tables import Run
from metricgate.core.wording import counted
from metricgate.outputs.blocks import Column, Table
from metricgate.outputs.details import Row
from metricgate.outputs.ordering import IS_FINDING, STATUS, worst_first
from metricgate.outputs.report.parts import MOST_ROWS, Listing
from metricgate.outputs.text import SIGNS, is_count, signed
from metricgate.outputs.verdict import (
    ALIKE,
    MOST_NAMES,
    check_name,
    models_by_evaluation,
    named,
    subject,
    to_tell,
)
from metricgate.rules.numbers import decimals_for, fixed, whole_or_fixed

_MOST_RULES, _MOST_CHECKS_OF_A_RULE = 50, 5
_MOST_OTHER_CHECKS = 500
# The operator that a message's word stands for, in a comparison that was violated.
_MISSED = {"below": ">=", "not above": ">", "above": "<=", "not below": "<"}
_NUMBER = r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?"
_SENTENCE = (
    rf"\. (?<metric>\w+(?:\([^()]*\))?) is (?<value>{_NUMBER}), (?<operator>{'|'.join(_MISSED)}) "
    rf"(?:the limit of|.*? =) (?<limit>{_NUMBER})"
)


class Finding(NamedTuple):
    """A rule that failed, warned or was waived, with its worst checks."""

    status: str
    title: str
    guard: bool
    missed: int
    total: int
    checks: Sequence[Row]
    others: str  # the names of the rest


def with_figures(checks: pl.DataFrame) -> pl.DataFrame:
    """Adds `found` and `needed` as text, with the decimals that the check's message has."""
    value, limit = pl.col("value"), pl.col("limit")
    decimals = decimals_for(value, limit)
    counts = [name for name in checks["metric"].drop_nulls().unique() if is_count(name)]
    found, needed = (
        pl.when(pl.col("metric").is_in(counts))
        .then(whole_or_fixed(each, decimals))
        .otherwise(fixed(each, decimals))
        for each in (value, limit)
    )
    sign = pl.col("operator").replace(SIGNS)
    return checks.with_columns(found=found, needed=sign + "\N{NO-BREAK SPACE}" + needed)


def with_other_misses(checks: pl.DataFrame, measured: pl.Series) -> pl.DataFrame:
    """With a row for each further metric that a check missed, if it is one of those `measured`.

    A check stores the figures of one comparison. Only its message has those of the others.
    """
    said = pl.col("message").str.extract_all(_SENTENCE)
    others = (
        checks.filter(pl.col("label").is_null(), outcome="violated")
        .with_columns(said=said)
        .explode("said", empty_as_null=False)
        .with_columns(pl.col("said").str.extract_groups(_SENTENCE).struct.unnest())
        .with_columns(
            pl.col("value", "limit").cast(pl.Float64), pl.col("operator").replace(_MISSED)
        )
        .filter(pl.col("metric").is_in(measured))
        .drop("said")
    )
    return pl.concat([checks, others])


def findings(run: Run) -> tuple[list[Finding], int]:
    """The rules that failed, warned or were waived, worst first, and how many are left out."""
    problems = (
        worst_first(to_tell(run.checks).filter(IS_FINDING))
        .with_columns(count=pl.len().over(ALIKE), position=pl.col("position").min().over(ALIKE))
        .filter(pl.int_range(pl.len()).over(ALIKE) < _MOST_CHECKS_OF_A_RULE + MOST_NAMES)
        .sort(pl.col("status").cast(STATUS), "position", maintain_order=True)
    )
    rules = with_figures(problems).partition_by(ALIKE)
    models = models_by_evaluation(run)
    found = []
    for each in rules[:_MOST_RULES]:
        first, *_ = rows = each.to_dicts()
        told, rest = rows[:_MOST_CHECKS_OF_A_RULE], rows[_MOST_CHECKS_OF_A_RULE:]
        for row in told:
            row["subject"] = subject(row, len(models.get(row["evaluation"], ())) > 1)
            row["moved"] = _change(row)
        names = [check_name(row, each["model"].n_unique() > 1) for row in rest]
        others = named(names, first["count"] - len(told)) if names and all(names) else ""
        prefix = f"{first['evaluation']}: " if first["evaluation"] and len(models) > 1 else ""
        title, counts = prefix + first["rule"], (first["count"], first["total"])
        found.append(Finding(first["status"], title, first["guard"], *counts, told, others))
    return found, len(rules) - len(found)


def check_listing(run: Run) -> Listing:
    problems = worst_first(run.checks.filter(IS_FINDING))
    others = run.checks.filter(~IS_FINDING)
    # Each rule gets a row before any gets a second.
    turn = pl.int_range(pl.len()).over("evaluation", "rule", "status")
    others = (
        worst_first(others)
        .with_row_index()
        .sort(turn, maintain_order=True)
        .head(_MOST_OTHER_CHECKS)
        .sort(pl.col("status").cast(STATUS), "index")
        .drop("index")
    )
    models = models_by_evaluation(run)
    rows = [
        [
            check["status"],
            (check["evaluation"] or "") if len(models) > 1 else "",
            check["rule"],
            subject(check, len(models.get(check["evaluation"], ())) > 1),
            check["found"] or "",
            _change(check),
            check["needed"] or "",
            check["message"] or "",
        ]
        for check in with_figures(pl.concat([problems, others]).head(MOST_ROWS))
        .drop("slice_keys", "slice_values", "referenced_runs")
        .iter_rows(named=True)
    ]
    columns = [Column("status", "status"), Column("evaluation", "text"), Column("rule", "text")]
    columns += [Column("on", "text"), *map(Column, ("value", "change", "limit"))]
    columns.append(Column("finding", "text"))
    table = Table(columns, rows, caption=counted(run.checks.height, "check"), order="worst first")
    return Listing(table.without_empty_columns(), sortable=True, total=run.checks.height)


def _change(check: Row) -> str:
    return "" if check["change"] is None else signed(check["change"], check["metric"] or "")
