"""The values of a drift evaluation as tables: a row for each column, and one for each slice."""

from collections.abc import Iterator
from functools import cache

import polars as pl

from metricgate.core.job import PER_COLUMN
from metricgate.core.tables import OVERALL
from metricgate.language.nodes import Call
from metricgate.metrics.calls import as_call
from metricgate.outputs.blocks import Column, Table
from metricgate.outputs.choice import Choice, choose
from metricgate.outputs.cuts import ranges
from metricgate.outputs.details import Details, Row, drawn_by
from metricgate.outputs.ordering import FINDINGS, with_parts, worst_first, worst_parts
from metricgate.outputs.part_tables import (
    CHECK,
    change_columns,
    earlier_cells,
    interval_column,
    limit_cells,
    value_cells,
)
from metricgate.outputs.text import interval, number
from metricgate.outputs.values import general_tables

_MOST_COLUMNS = 15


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
    judged = by_column(worst_first(checks))["measure"]
    return str([*judged.filter(judged.is_in(measures.implode())).head(1), *measures][0])


def most_drifted(values: pl.DataFrame, checks: pl.DataFrame, lead: str) -> list[str]:
    return _worst_columns(values, checks, lead)["name"].to_list()


def _worst_columns(values: pl.DataFrame, checks: pl.DataFrame, lead: str) -> pl.DataFrame:
    """By their checks on all rows, and then by the leading measure."""
    overall = values.filter(slice=OVERALL).with_columns(name="column")
    leading = overall.filter(measure=lead)
    lacking = overall.join(leading, "name", "anti").select("name", "model", "rows")
    checks = with_parts(checks.filter(slice=OVERALL)).rename({"part": "name"})
    return worst_parts(pl.concat([leading, lacking], how="diagonal"), checks, "name")


def _tables(
    metrics: pl.DataFrame, checks: pl.DataFrame, entry: Row, everything: bool
) -> Iterator[Table]:
    split = by_column(metrics)
    if (values := split.drop_nulls("column")).height:
        lead = lead_of(values, checks)
        parts = _worst_columns(values, checks, lead)
        chosen = choose(parts, "column", lead, everything, _MOST_COLUMNS)
        yield _columns(values.filter(slice=OVERALL), lead, chosen, entry)
        if (sliced := values.filter(pl.col("slice") != OVERALL, measure=lead)).height:
            parts = worst_parts(sliced, checks, "slice").rename({"slice": "name"})
            chosen = choose(parts, "slice", lead, everything)
            yield _slices(metrics, sliced, lead, chosen, entry)
    yield from general_tables(metrics.filter(split["column"].is_null()), checks, entry, everything)


def _columns(values: pl.DataFrame, lead: str, chosen: Choice, entry: Row) -> Table:
    shown, limits = chosen.names, limit_cells(chosen, lead)
    others = [name for name in values["measure"].unique(maintain_order=True) if name != lead]
    found = {(row["column"], row["measure"]): row for row in values.to_dicts()}
    is_text = pl.col("reason").str.contains("is text", literal=True).fill_null(False)
    unordered = set(values.filter(is_text)["metric"])

    def cell(column: str, measure: str, limit: float | None = None) -> str:
        row = found.get((column, measure))
        return number(row["value"], beside=limit) if row and row["metric"] not in unordered else ""

    def bounds(column: str) -> str:
        row = found.get((column, lead))
        return interval(row["low"], row["high"]) if row else ""

    def cells(part: Row) -> Iterator[str]:
        name = part["name"]
        yield from (name, part["status"] or "", cell(name, lead, part["limit"]), bounds(name))
        yield from (*earlier_cells(part, lead), limits[name])
        yield from (cell(name, other) for other in others)

    undefined = values.filter(pl.col("value").is_null(), ~is_text, pl.col("column").is_in(shown))
    reasons = undefined.group_by("reason", maintain_order=True).agg(
        pl.col("measure", "column").unique(maintain_order=True).str.join(", ")
    )
    notes = [f"No {what} for {where}: {why}." for why, what, where in reasons.rows()]
    header = [Column("column", "text"), CHECK, Column(lead), interval_column(entry)]
    header += [*change_columns([""]), Column("limit", "text"), *map(Column, others)]
    return Table(header, chosen.rows(cells), notes=notes).without_empty_columns()


def _slices(
    metrics: pl.DataFrame, values: pl.DataFrame, lead: str, chosen: Choice, entry: Row
) -> Table:
    """Each slice with the column of its finding, or else its most drifted one."""
    found = [part for part in chosen.parts if part["status"] in FINDINGS and part["is_on_measure"]]
    judged = {part["name"]: part["metric"] for part in found}
    is_judged = pl.col("metric").eq_missing(
        pl.col("slice").replace_strict(judged, default=None, return_dtype=pl.String)
    )
    worst = (
        values.filter(pl.col("slice").is_in(chosen.names))
        .sort(is_judged, "value", descending=True, nulls_last=True, maintain_order=True)
        .unique("slice", keep="first", maintain_order=True)
    )
    rows = {row["slice"]: row for row in worst.to_dicts()}
    between, limits = ranges(metrics, chosen.names, entry), limit_cells(chosen, lead)

    def cells(part: Row) -> Iterator[str]:
        name, row = part["name"], rows[part["name"]]
        yield from (name, part["status"] or "", between[name], f"{row['rows']:,}")
        yield "" if row["value"] is None else row["column"]
        yield from (*value_cells(row, part["limit"]), limits[name] * (part["status"] in FINDINGS))

    header = [Column("slice", "text"), CHECK, Column("range", "text"), Column("rows")]
    header += [Column("worst column", "text"), Column(lead), interval_column(entry)]
    header.append(Column("limit", "text"))
    reasons = worst.filter(pl.col("value").is_null())["reason"].unique(maintain_order=True)
    notes = [f"Undefined where {reason}." for reason in reasons]
    table = Table(header, chosen.rows(cells), caption="By slice", notes=notes)
    return table.without_empty_columns()


DETAILS = Details(
    tables=lambda _: (),
    sections=drawn_by(f"{__package__}.report"),
    trivial=lambda _: None,
    values=_tables,
)
