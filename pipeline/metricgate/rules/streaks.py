"""`consecutive`: a violation only warns until the same check is violated often enough in a row."""

import polars as pl

from metricgate.core.history import History
from metricgate.core.job import Evaluation, Rule

_SAME_CHECK = ["model", "slice", "label"]
_UNCOUNTED = " There is no store to count violations in, so the first one fails."


def spared(
    checks: pl.DataFrame, evaluation: Evaluation, rule: Rule, history: History
) -> pl.DataFrame:
    """The checks, with a warning in place of each failure that has not lasted yet."""
    is_violated = pl.col("outcome") == "violated"
    if rule.consecutive == 1 or "violated" not in checks["outcome"]:
        return checks
    earlier = history.latest_violations(evaluation, rule.name, rule.consecutive - 1)
    if earlier is None:
        return checks.with_columns(_with_ending(is_violated, pl.lit(_UNCOUNTED)))
    unbroken = checks.select(_SAME_CHECK).with_row_index().filter(checks["outcome"] == "violated")
    streak = pl.repeat(1, checks.height, eager=True)
    for count, (_, violated) in enumerate(earlier, 2):
        unbroken = unbroken.join(violated, on=_SAME_CHECK, how="semi", nulls_equal=True)
        streak = streak.scatter(unbroken["index"], count)
    has_lasted = pl.lit(streak) >= rule.consecutive
    ending = (
        pl.when(has_lasted)
        .then(pl.lit(f" It has been violated in {rule.consecutive} runs in a row."))
        .otherwise(
            pl.format(
                f" This is violation {{}} of the {rule.consecutive} in a row that fail.", streak
            )
        )
    )
    counted = pl.lit([run.run_id for run, _ in earlier], checks.schema["referenced_runs"])
    return checks.with_columns(
        _with_ending(is_violated, ending),
        status=pl.when(is_violated & ~has_lasted).then(pl.lit("warn")).otherwise("status"),
        referenced_runs=pl.concat_list("referenced_runs", counted).list.unique(maintain_order=True),
    )


def _with_ending(where: pl.Expr, ending: pl.Expr) -> pl.Expr:
    return pl.col("message") + pl.when(where).then(ending).otherwise(pl.lit(""))
