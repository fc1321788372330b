"""The values of a drift evaluation as tables: a row for each column, and one for each slice."""

from collections.abc import Iterator
from functools import cache

import polars as pl

from metricgate.core.job import PER_COLUMN
from metricgate.core.tables import OVERALL
from metricgate.core.wording import counted
from metricgate.language.nodes import Call
from metricgate.metrics.calls import as_call
from metricgate.outputs.blocks import Column, Table
from metricgate.outputs.cuts import ranges
from metricgate.outputs.details import Details, Row, drawn_by
from metricgate.outputs.text import interval, number
from metricgate.outputs.values import general_tables, interval_column
from metricgate.outputs.verdict import STATUS

_MOST_COLUMNS, _MOST_SLICES = 15, 12


@cache
def _split(metric: str) -> tuple[str, str | None]:
    """psi(bins=5, column='age') is psi(bins=5), of age."""
    call = as_call(metric)
    arguments = dict(call.arguments)
    column = arguments.pop(PER_COLUMN.argument, None)
    return str(Call(call.name, tuple(arguments.items()))), None if column is None else str(column)


def by_column(rows: pl.DataFrame) -> pl.DataFrame:
    """Rows of metrics or checks, with their metric's `measure` and `column` apart."""
    names = rows["metric"].drop_nulls().unique()
    schema = dict.fromkeys(("metric", "measure", "column"), pl.String)
    split = pl.DataFrame([(name, *_split(name)) for name in names], schema, orient="row")
    return rows.join(split, on="metric", how="left", maintain_order="left")


def lead_of(values: pl.DataFrame, checks: pl.DataFrame) -> str:
    """The measure of the worst check, or else the first."""
    measures = values["measure"].unique(maintain_order=True)
    judged = by_column(checks.sort(pl.col("status").cast(STATUS), maintain_order=True))["measure"]
    return str([*judged.filter(judged.is_in(measures.implode())).head(1), *measures][0])


def most_drifted(values: pl.DataFrame, checks: pl.DataFrame, lead: str) -> list[str]:
    """The columns that failed or warned on all rows, and then by the leading measure."""
    missed = by_column(checks.filter(pl.col("status").is_in(["fail", "warn"]), slice=OVERALL))
    missed = (
        missed.filter(outcome="violated")
        .group_by("column")
        .agg(pl.col("status").cast(STATUS).min())
    )
    sizes = values.filter(slice=OVERALL).group_by("column", maintain_order=True)
    ordered = (
        sizes.agg(pl.col("value").filter(pl.col("measure") == lead).max())
        .join(missed, "column", "left", maintain_order="left")
        .sort("status", -pl.col("value"), nulls_last=True, maintain_order=True)
    )
    return ordered["column"].to_list()


def _tables(
    metrics: pl.DataFrame, checks: pl.DataFrame, entry: Row, everything: bool
) -> Iterator[Table]:
    split = by_column(metrics)
    if (values := split.drop_nulls("column")).height:
        lead = lead_of(values, checks)
        order = most_drifted(values, checks, lead)
        yield _columns(values.filter(slice=OVERALL), lead, order, entry, everything)
        if (sliced := values.filter(pl.col("slice") != OVERALL, measure=lead)).height:
            yield _slices(metrics, sliced, lead, entry, everything)
    yield from general_tables(metrics.filter(split["column"].is_null()), checks, entry, everything)


def _columns(
    values: pl.DataFrame, lead: str, order: list[str], entry: Row, everything: bool
) -> Table:
    shown = order if everything else order[:_MOST_COLUMNS]
    others = [name for name in values["measure"].unique(maintain_order=True) if name != lead]
    found = {(row["column"], row["measure"]): row for row in values.to_dicts()}
    is_text = pl.col("reason").str.contains("is text", literal=True).fill_null(False)
    unordered = set(values.filter(is_text)["metric"])

    def cell(column: str, measure: str) -> str:
        row = found.get((column, measure))
        return number(row["value"]) if row and row["metric"] not in unordered else ""

    def bounds(column: str) -> str:
        row = found.get((column, lead))
        return interval(row["low"], row["high"]) if row else ""

    rows: list[list[str] | str] = [
        [name, cell(name, lead), bounds(name), *(cell(name, other) for other in others)]
        for name in shown
    ]
    if rest := len(order) - len(shown):
        rows.append(f"... and {counted(rest, 'more column')}")
    undefined = values.filter(pl.col("value").is_null(), ~is_text, pl.col("column").is_in(shown))
    reasons = undefined.group_by("reason", maintain_order=True).agg(
        pl.col("measure", "column").unique(maintain_order=True).str.join(", ")
    )
    notes = [f"No {what} for {where}: {why}." for why, what, where in reasons.rows()]
    header = [Column("column", "text"), Column(lead), interval_column(entry), *map(Column, others)]
    return Table(header, rows, notes=notes).without_empty_columns()


def _slices(
    metrics: pl.DataFrame, values: pl.DataFrame, lead: str, entry: Row, everything: bool
) -> Table:
    """Each slice with its most drifted column. Many slices are sorted, the undefined first."""
    worst = values.sort("value", descending=True, nulls_last=True, maintain_order=True)
    worst = values.select(pl.col("slice").unique(maintain_order=True)).join(
        worst.unique("slice", keep="first"), on="slice", maintain_order="left"
    )
    rest = 0 if everything else max(worst.height - _MOST_SLICES, 0)
    if rest:
        worst = worst.sort("value", descending=True, maintain_order=True).head(_MOST_SLICES)
    between = ranges(metrics, worst["slice"].to_list(), entry)
    rows: list[list[str] | str] = [
        [
            row["slice"],
            between[row["slice"]],
            f"{row['rows']:,}",
            "" if row["value"] is None else row["column"],
            number(row["value"]),
            interval(row["low"], row["high"]),
        ]
        for row in worst.to_dicts()
    ]
    if rest:
        rows.append(f"... and {counted(rest, 'more slice')}, none worse")
    header = [Column("slice", "text"), Column("range", "text"), Column("rows")]
    header += [Column("most drifted", "text"), Column(lead), interval_column(entry)]
    reasons = worst.filter(pl.col("value").is_null())["reason"].unique(maintain_order=True)
    notes = [f"Undefined where {reason}." for reason in reasons]
    return Table(header, rows, caption="By slice", notes=notes).without_empty_columns()


DETAILS = Details(
    tables=lambda _: (),
    sections=drawn_by(f"{__package__}.report"),
    trivial=lambda _: None,
    values=_tables,
)
