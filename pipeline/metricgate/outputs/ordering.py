"""What comes first in every output: the worst checks, and the worst slices, classes or columns."""

import polars as pl

from metricgate.core.job import PER_CLASS, PER_COLUMN

STATUS = pl.Enum(["fail", "warn", "waived", "skip", "pass"])  # worst first
IS_FINDING = pl.col("status").is_in(["fail", "warn", "waived"])

_GAP, _OPERATOR = pl.col("value") - pl.col("limit"), pl.col("operator")
# A check's room to its limit, in its value's unit: below 0 where it misses, null where undefined.
MARGIN = (
    pl.when(_OPERATOR.is_in([">", ">="]))
    .then(_GAP)
    .when(_OPERATOR.is_in(["<", "<="]))
    .then(-_GAP)
    .when(_OPERATOR == "==")
    .then(-_GAP.abs())
    .when(_OPERATOR == "!=")
    .then(_GAP.abs())
    .fill_nan(None)
)
# Of rows of metrics: these grow as a value gets worse, or lower where it has no direction.
_WORSE = pl.when(pl.col("better") == "lower").then(1).otherwise(-1)
BADNESS, _LOSS = _WORSE * pl.col("value"), _WORSE * pl.col("difference")

_ARGUMENT = rf"""\b({PER_CLASS.argument}|{PER_COLUMN.argument})=('(\\.|[^'\\])*'|"(\\.|[^"\\])*")"""
# A metric apart from its class or column: recall(label='cat') is recall(label).
MEASURE = pl.col("metric").str.replace(_ARGUMENT, "$1")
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


def worst_parts(values: pl.DataFrame, checks: pl.DataFrame, by: str) -> pl.DataFrame:
    """A row for each slice, class or column that the column `by` of both frames names.

    `values` are rows of metrics that have one measure, of any models. `checks` may be of any rule.
    Those that failed, warned or were waived come first, as their checks do. The others follow by
    their loss against the baseline, by their margin on this measure, and by their value.

    Beside `by` it has `status` and `rule` (of the worst check), `limit`, `operator` and `margin`
    (of the worst on this measure), and the worst model's `value` and `difference`, `better` and
    `rows`.
    """
    ranked = worst_first(checks.filter(pl.col(by).is_in(values[by].implode()))).with_row_index("at")
    # A slice that one rule skips and another passes has passed.
    worst = ranked.sort(pl.col("status") == "skip", "at").unique(by, keep="first")
    on_measure = ranked.filter(pl.col("metric").is_in(values["metric"].unique().implode()))
    on_measure = on_measure.filter(pl.col("status") != "skip").unique(by, keep="first")
    # The baseline's own values are not what is judged.
    is_rival = pl.col("difference").is_not_null().any().over("model")
    parts = (
        values.with_columns(badness=pl.when(is_rival | ~is_rival.any()).then(BADNESS), loss=_LOSS)
        .group_by(by, maintain_order=True)
        .agg(pl.col("badness", "loss", "rows").max(), pl.col("better").first())
        .join(worst.select(by, "status", "rule", "at"), by, "left", maintain_order="left")
        .join(
            on_measure.select(by, "operator", "limit", margin=MARGIN),
            on=by,
            how="left",
            maintain_order="left",
        )
    )
    # Without a direction, a large change to either side is the news.
    loss = pl.when(pl.col("better").is_null()).then(pl.col("loss").abs()).otherwise("loss")
    keys = (-loss, pl.col("margin"), -pl.col("badness"))
    return parts.sort(
        pl.when(IS_FINDING).then("at"),
        *(key.round_sig_figs(_DIGITS) for key in keys),
        -pl.col("rows"),
        nulls_last=True,
        maintain_order=True,
    ).select(
        pl.exclude("at", "badness", "loss"),
        value=_WORSE * pl.col("badness"),
        difference=_WORSE * pl.col("loss"),
    )
