"""A run's checks, values and provenance, as the rows of a workbook's sheets."""

from collections.abc import Iterator

import polars as pl

from metricgate.core.tables import OVERALL, Run
from metricgate.core.waivers import day_or_time
from metricgate.metrics.registry import declared_as
from metricgate.outputs.details import Evaluated
from metricgate.outputs.differences import effect_of
from metricgate.outputs.ordering import worst_first
from metricgate.outputs.report import provenance
from metricgate.outputs.text import SIGNS, number, waiver_text
from metricgate.rules.numbers import decimals_for

_SUBJECT = ["evaluation", "model", "slice"]
_VALUE, _LIMIT = pl.col("value"), pl.col("limit")
_INTERVAL = {"Low": "low", "High": "high", "_level": "confidence"}
_DIFFERENCE = {
    "Difference from baseline": "difference",
    "Difference low": "difference_low",
    "Difference high": "difference_high",
}


def check_rows(run: Run) -> pl.DataFrame:
    """Worst first. A check has its metric's interval only if its value is that metric's."""
    sizes = run.metrics.unique(["evaluation", "slice"]).select("evaluation", "slice", "rows")
    keys = [*_SUBJECT, "metric", "value"]
    bounds = run.metrics.drop_nulls("low").unique(keys).select(*keys, "low", "high")
    outcome, label = pl.col("outcome"), pl.col("label")
    is_judged = outcome.is_in(["met", "violated", "inconclusive"])
    checks = (
        worst_first(run.checks)
        .with_columns(pl.when(is_judged).then(pl.col("value", "change")))
        .join(sizes, ["evaluation", "slice"], "left", maintain_order="left")
        .join(bounds, keys, "left", maintain_order="left")
        .join(_evaluations(run), "evaluation", "left", maintain_order="left")
    )
    until = {each: day_or_time(each) for each in checks["waiver_until"].drop_nulls().unique()}
    last_day = pl.col("waiver_until").replace_strict(until, default=None, return_dtype=pl.String)
    absent = pl.when(is_judged).then(pl.lit("see finding")).otherwise(pl.lit("not judged"))
    absent = pl.when(outcome == "undefined").then(pl.lit("undefined")).otherwise(absent)
    return checks.select(
        Status="status",
        Evaluation="evaluation",
        Rule="rule",
        Model=pl.when("has_rivals").then("model"),
        Slice="slice",
        Class=pl.when("has_classes").then(label),
        Column=pl.when(~pl.col("has_classes")).then(label),
        Metric="metric",
        Value=_VALUE,
        Needs=pl.col("operator").replace(SIGNS),
        Limit=_LIMIT,
        Change="change",
        **_INTERVAL,
        Rows="rows",
        Finding="message",
        Waiver=pl.format("{}, until {}: {}", "waiver_by", last_day, "waiver_reason"),
        _decimals=_decimals(checks, _LIMIT),
        _Value=absent,
        _Limit=absent,
        _guard="guard",
        _owner="owner",
        _runbook="runbook",
    )


def value_rows(run: Run) -> pl.DataFrame:
    entries = run.record["evaluations"] or ()
    shown = [run.metrics.clear(), *(Evaluated.of(run, each).metrics for each in entries)]
    values = pl.concat(shown).join(_evaluations(run), "evaluation", "left", maintain_order="left")
    is_compared = (pl.col("slice") == OVERALL) & pl.col("difference").is_not_null()
    compared = pl.struct("better", *_DIFFERENCE.values())
    return values.select(
        Evaluation="evaluation",
        Model=pl.when("has_rivals").then("model"),
        Slice="slice",
        Metric="metric",
        Value=_VALUE,
        **_INTERVAL,
        **_DIFFERENCE,
        Effect=pl.when(is_compared).then(compared).map_elements(effect_of, pl.String),
        _decimals=_decimals(values, pl.lit(None)),
        Rows="rows",
        Better=pl.when(slice=OVERALL).then("better"),
        Note="reason",
        _Value=pl.lit("undefined"),
    )


def _evaluations(run: Run) -> pl.DataFrame:
    entries = run.runs["evaluations"].explode().struct.unnest().drop_nulls("evaluation")
    return entries.select(
        "evaluation",
        "confidence",
        has_rivals=pl.col("models").list.len() > 1,
        has_classes=pl.col("classes").list.len().fill_null(0) > 0,
    )


def _decimals(rows: pl.DataFrame, limit: pl.Expr) -> pl.Expr:
    """None for counts. Else enough to tell a value from its limit or, without one, from 0 and 1."""
    names = rows["metric"].drop_nulls().unique()
    counts = [name for name in names if (declared := declared_as(name)) and declared.is_count]
    other = pl.coalesce(limit, _VALUE.round().clip(-1, 1))
    is_whole = pl.col("metric").is_in(counts) & (_VALUE % 1 == 0) & (other % 1 == 0)
    needed = decimals_for(_VALUE.clip(-1e300, 1e300).fill_nan(None), other.fill_nan(None))
    return pl.when(is_whole).then(0).otherwise(needed.fill_null(3))


def provenance_rows(run: Run) -> pl.DataFrame:
    pairs = [*provenance.facts(run.record), *_facts(run)]
    for title, lines in provenance.configs(run.record):
        pairs += [("" if at else title, line) for at, line in enumerate(lines)]
    return pl.DataFrame(pairs, {"Item": pl.String, "Record": pl.String}, orient="row")


def _facts(run: Run) -> Iterator[tuple[str, str]]:
    record = run.record
    for each in record["evaluations"] or ():
        facts = [f"dataset {each['dataset']}", *Evaluated.of(run, each).facts(record)]
        yield f"Evaluation {each['evaluation']}", ", ".join(facts)
    for each in record["datasets"] or ():
        counts = f"{each['rows_read']:,} rows read, {each['rows_set_aside']:,} set aside"
        yield f"Dataset {each['dataset']}", counts
    for each in record["joins"] or ():
        shares = f"coverage {number(each['coverage'])}, used {number(each['used'])}"
        yield f"Join of {each['joined']} to {each['dataset']}", shares
    yield from (("Waiver", waiver_text(each)) for each in record["waivers"] or ())


def input_rows(run: Run) -> pl.DataFrame:
    files = pl.concat(
        run.runs[key].explode().struct.unnest().with_columns(note=pl.lit(note, pl.String))
        for key, note in (("inputs", None), ("kept_inputs", "copy in the store"))
    )
    return files.drop_nulls("dataset").select(
        Dataset="dataset",
        Path="path",
        Version="version",
        Bytes="bytes",
        **{"SHA-256": "sha256"},
        Note="note",
    )
