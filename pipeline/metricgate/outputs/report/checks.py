"""The checks: those that need attention for the first screen, and all of them as a table."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from metricgate.core.tables import Run
from metricgate.core.wording import counted
from metricgate.outputs.blocks import Column, Table
from metricgate.outputs.details import Row
from metricgate.outputs.report.parts import MOST_ROWS, Listing
from metricgate.outputs.verdict import ALIKE, STATUS, subject, worst_first
from metricgate.rules.numbers import decimals_for, fixed

IS_PROBLEM = pl.col("status").is_in(["fail", "warn"])
IS_FINDING = IS_PROBLEM | (pl.col("status") == "waived")

_MOST_RULES, _MOST_CHECKS_OF_A_RULE = 50, 5
_MOST_OTHER_CHECKS = 500
_SIGNS = {">=": "≥", "<=": "≤", "==": "=", "!=": "≠"}


class Finding(NamedTuple):
    """A rule that failed, warned or was waived, with its worst checks."""

    status: str
    title: str
    guard: bool
    missed: int
    total: int
    checks: Sequence[Row]


def with_figures(checks: pl.DataFrame) -> pl.DataFrame:
    """Adds `found` and `needed` as text, with the decimals that the check's message has."""
    value, limit = pl.col("value"), pl.col("limit")
    decimals = decimals_for(value, limit)
    return checks.with_columns(
        found=fixed(value, decimals),
        needed=pl.col("operator").replace(_SIGNS) + "\N{NO-BREAK SPACE}" + fixed(limit, decimals),
    )


def findings(run: Run) -> tuple[list[Finding], int]:
    """The rules that failed, warned or were waived, worst first, and how many are left out."""
    checks = run.checks.with_row_index().with_columns(total=pl.len().over("evaluation", "rule"))
    problems = (
        worst_first(checks.filter(IS_FINDING))
        .with_columns(count=pl.len().over(ALIKE), position=pl.col("index").min().over(ALIKE))
        .filter(pl.int_range(pl.len()).over(ALIKE) < _MOST_CHECKS_OF_A_RULE)
        .sort(pl.col("status").cast(STATUS), "position", maintain_order=True)
    )
    rules = with_figures(problems).partition_by(ALIKE)
    models = _models(run)
    found = []
    for each in rules[:_MOST_RULES]:
        first, *_ = rows = each.to_dicts()
        for row in rows:
            row["subject"] = subject(row, models.get(row["evaluation"], 0) > 1)
        prefix = f"{first['evaluation']}: " if first["evaluation"] and len(models) > 1 else ""
        counts = first["count"], first["total"]
        found.append(
            Finding(first["status"], prefix + first["rule"], first["guard"], *counts, rows)
        )
    return found, len(rules) - len(found)


def check_listing(run: Run) -> Listing:
    problems = worst_first(run.checks.filter(IS_FINDING))
    others = run.checks.filter(~IS_FINDING)
    # Each rule gets a row before any gets a second.
    turn = pl.int_range(pl.len()).over("evaluation", "rule", "status")
    others = (
        others.with_row_index()
        .sort(turn, maintain_order=True)
        .head(_MOST_OTHER_CHECKS)
        .sort(pl.col("status").cast(STATUS), "index")
        .drop("index")
    )
    models = _models(run)
    rows = [
        [
            check["status"],
            (check["evaluation"] or "") if len(models) > 1 else "",
            check["rule"],
            subject(check, models.get(check["evaluation"], 0) > 1),
            check["found"] or "",
            check["needed"] or "",
            check["message"] or "",
        ]
        for check in with_figures(pl.concat([problems, others]).head(MOST_ROWS))
        .drop("slice_keys", "slice_values", "referenced_runs")
        .iter_rows(named=True)
    ]
    columns = [Column("status", "status"), Column("evaluation", "text"), Column("rule", "text")]
    columns += [Column("on", "text"), Column("value"), Column("limit"), Column("finding", "text")]
    table = Table(
        columns, rows, caption=f"{counted(run.checks.height, 'check')},"
    ).without_empty_columns()
    return Listing(table, sortable=True, total=run.checks.height, order="worst first")


def _models(run: Run) -> dict[str, int]:
    return {each["evaluation"]: len(each["models"]) for each in run.record["evaluations"] or ()}
