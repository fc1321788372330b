"""What comes first in every output: the worst checks, and the worst slices, classes or columns."""

from ast import literal_eval

import polars as pl

from metricgate.core.job import PER_CLASS, PER_COLUMN
from metricgate.core.tables import MARGIN

STATUS = pl.Enum(["fail", "warn", "waived", "skip", "pass"])  # worst first
RUN_STATUSES = ("error", "fail", "warn", "pass")
FINDINGS = ("fail", "warn", "waived")
IS_FINDING = pl.col("status").is_in(FINDINGS)

# Of rows of metrics: these grow as a value gets worse, or lower where it has no direction.
WORSENESS = pl.when(pl.col("better") == "lower").then(1).otherwise(-1)
BADNESS = WORSENESS * pl.col("value")
# Without a direction, a large change to either side is the news.
_CHANGE = pl.col("difference")
LOSS = pl.when(pl.col("better").is_null()).then(_CHANGE.abs()).otherwise(WORSENESS * _CHANGE)

_ARGUMENT = rf"""\b({PER_CLASS.argument}|{PER_COLUMN.argument})=('(\\.|[^'\\])*'|"(\\.|[^"\\])*")"""
# A metric apart from its class or column: recall(label='cat') is recall(label).
MEASURE = pl.col("metric").str.replace(_ARGUMENT, "$1")
_FIGURES = ("metric", "value", "operator", "limit", "change")
_JUDGING = ("run_id", "evaluation", "rule", "status", "outcome", *_FIGURES)
_DIGITS = 10  # beyond them, float noise would break ties


def worst_first(checks: pl.DataFrame) -> pl.DataFrame:
    """By status, then the violated before the undecided, then by margin. The undefined come last.

    Margins of unlike metrics are each taken as a share of that metric's usual size.
    """
    size = pl.max_horizontal(pl.col("value").abs(), pl.col("limit").abs())
    usual = size.filter(size > 0).median().over("run_id", "evaluation", "rule", MEASURE)
    return checks.sort(
        pl.col("status").cast(STATUS),
        pl.col("outcome") != "violated",
        (MARGIN / usual.fill_null(1)).round_sig_figs(_DIGITS),
        nulls_last=True,
        maintain_order=True,
    )


def with_parts(rows: pl.DataFrame) -> pl.DataFrame:
    """Rows of metrics or checks, with the class or column that each is about as `part`."""
    written = pl.col("metric").str.extract(_ARGUMENT, 2)
    texts = rows.select(written.drop_nulls().unique()).to_series()
    escaped = {text: literal_eval(text) for text in texts.filter(texts.str.contains(r"\\"))}
    part = written.replace_strict(escaped, default=written.str.slice(1).str.head(-1))
    return rows.with_columns(part=pl.coalesce(pl.col("^label$"), part.cast(pl.String)))


def worst_checks(checks: pl.DataFrame, by: str) -> pl.DataFrame:
    """The worst check of each name in the column `by`, worst first. `at` is its rank."""
    ranked = worst_first(checks.drop_nulls(by)).with_row_index("at")
    # What one rule skips and another passes has passed.
    ranked = ranked.sort(pl.col("status") == "skip", maintain_order=True)
    return ranked.unique(by, keep="first", maintain_order=True)


def worst_parts(values: pl.DataFrame, checks: pl.DataFrame, by: str) -> pl.DataFrame:
    """A row for each slice, class or column that the column `by` of both frames names.

    `values` are rows of metrics that have one measure, of any models. `checks` may be of any rule.
    Those that failed, warned or were waived come first, as their checks do. The others follow by
    their loss against the baseline or an earlier run, by their margin on this measure, and by
    their value.

    Beside `by`, `better`, `rows` and its `position` in `values`, a row has:
      status, rule, metric, is_on_measure: of its worst check
      checked, operator, limit, margin, change: of its worst check on this measure
      value, difference: of its worst model, from the baseline or else from the earlier run
    """
    is_on_measure = pl.col("metric").is_in(values["metric"].unique().implode()).fill_null(False)
    checks = checks.select(*dict.fromkeys([by, *_JUDGING])).with_columns(
        is_on_measure=is_on_measure
    )
    worst = worst_checks(checks, by)
    on_measure = worst
    if not checks["is_on_measure"].all():
        on_measure = worst_checks(checks.filter("is_on_measure"), by)
    # The baseline's own values are not what is judged.
    is_rival = _CHANGE.is_not_null().any().over("model")
    parts = (
        values.with_columns(badness=pl.when(is_rival | ~is_rival.any()).then(BADNESS), loss=LOSS)
        .group_by(by, maintain_order=True)
        .agg(
            pl.col("badness", "rows").max(),
            pl.col("better").first(),
            _CHANGE.get(pl.col("loss").arg_max()),
        )
        .with_row_index("position")
    )
    for found in (
        worst.select(*dict.fromkeys([by, "status", "rule", "metric", "is_on_measure", "at"])),
        on_measure.select(by, "operator", "limit", "change", checked="value", margin=MARGIN),
    ):
        parts = parts.join(found, on=by, how="left", maintain_order="left")
    keys = (-LOSS, pl.col("margin"), -pl.col("badness"))
    return (
        parts.with_columns(_CHANGE.fill_null(pl.col("change")))
        .sort(
            pl.when(IS_FINDING).then("at"),
            *(key.round_sig_figs(_DIGITS) for key in keys),
            -pl.col("rows"),
            nulls_last=True,
            maintain_order=True,
        )
        .select(pl.exclude("at", "badness"), value=WORSENESS * pl.col("badness"))
    )
