"""A table of slices or classes: each with its check, its values and their change."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from metricgate.core.wording import listed, plural
from metricgate.outputs.blocks import Column, Table
from metricgate.outputs.choice import Choice
from metricgate.outputs.cuts import notes_on_ties, ranges
from metricgate.outputs.details import row_noun
from metricgate.outputs.differences import effect, effect_of
from metricgate.outputs.ordering import FINDINGS
from metricgate.outputs.text import interval, number, signed

Row = Mapping[str, Any]

CHECK = Column("check", "status")


def class_table(values: pl.DataFrame, chosen: Choice, measure: str, evaluation: Row) -> Table:
    shown = values.filter(pl.col("part").is_in(chosen.names)).to_dicts()
    found = {(row["part"], row["model"]): row for row in shown}
    table = _compared(chosen, found, measure, evaluation)
    return table._replace(
        columns=[Column("class", "text"), *table.columns[1:]],
        caption=f"By class: {measure}",
        notes=reasons(shown, several_models=len(evaluation["models"]) > 1),
    ).without_empty_columns()


def slice_table(
    metrics: pl.DataFrame, chosen: Choice, ranked: Sequence[str], evaluation: Row, caption: str
) -> Table:
    """The first ranked metric for every model; beside a lone model's, as many others as fit."""
    (lead, *others), models = ranked, evaluation["models"]
    spare = others if len(models) == 1 else []
    shown = metrics.filter(
        pl.col("slice").is_in(chosen.names), pl.col("metric").is_in([lead, *spare])
    ).select(pl.exclude("^(slice|interval)_.*$"))
    found = {(row["slice"], row["model"]): row for row in shown.filter(metric=lead).to_dicts()}
    beside = {(name, metric): x for name, metric, x in shown["slice", "metric", "value"].rows()}
    sizes = dict(shown.select("slice", "rows").iter_rows())
    between, table = (
        ranges(metrics, chosen.names, evaluation),
        _compared(chosen, found, lead, evaluation),
    )

    def widened(name: str, status: str, *values: str) -> list[str]:
        more = (number(beside[name, x], x) if (name, x) in beside else "" for x in spare)
        return [name, status, between[name], f"{sizes[name]:,}", *values, *more]

    columns = [Column("slice", "text"), CHECK, Column("range", "text")]
    columns += [Column(plural(row_noun(evaluation))), *table.columns[2:], *map(Column, spare)]
    return Table(
        columns,
        [row if isinstance(row, str) else widened(*row) for row in table.rows],
        spare=table.spare + len(spare),
        caption=caption + (f": {lead}" if len(models) > 1 else ""),
        notes=notes_on_ties(evaluation) if any(between.values()) else [],
    ).without_empty_columns()


def _compared(
    chosen: Choice, found: Mapping[tuple[str, str], Row], measure: str, evaluation: Row
) -> Table:
    """Each part's name and check, each model's value, the change, and the limit."""
    models, compared = evaluation["models"], rivals(evaluation)
    limits = limit_cells(chosen, measure)
    # More would not fit in a row. Against a baseline, it is the change's interval that decides.
    has_bounds, tested = len(models) <= 2 and not compared, compared if len(compared) == 1 else []
    columns = [Column("", "text"), CHECK]
    for model in models:
        columns += [Column(model if len(models) > 1 else measure), interval_column(evaluation)]
    columns += [*change_columns(compared or [""]), Column("limit", "text")]
    columns += [interval_column(evaluation, " of the change") for _ in tested]

    def cells(part: Row) -> Iterator[str]:
        name, own = part["name"], {model: found.get((part["name"], model)) for model in models}
        yield from (name, part.get("status") or "")
        for model in models:
            value, bounds = value_cells(own[model])
            yield from (value, bounds * has_bounds)
        for model in compared:
            yield from change_cells(own[model])
        if not compared:
            yield from earlier_cells(part, measure)
        yield limits[name]
        for row in (own[model] or {} for model in tested):
            yield interval(row.get("difference_low"), row.get("difference_high"), measure)

    return Table(columns, chosen.rows(cells), spare=len(tested))


def limit_cells(chosen: Choice, measure: str) -> dict[str, str]:
    """Limits explain a finding, or an order. One that follows from the change would add nothing."""
    cells = dict.fromkeys(chosen.names, "")
    for part in chosen.parts:
        if part.get("status") in FINDINGS and not part["is_on_measure"]:
            cells[part["name"]] = f"on {part['metric'] or part['rule']}"
        elif part.get("limit") is not None and part["change"] is None:
            cells[part["name"]] = f"{part['operator']} {number(part['limit'], measure)}"
    has_finding = any(part.get("status") in FINDINGS for part in chosen.parts)
    is_telling = has_finding or len(set(cells.values()) - {""}) > 1
    return cells if is_telling else dict.fromkeys(cells, "")


def rivals(evaluation: Row) -> list[str]:
    baseline = evaluation["baseline"]
    return [model for model in evaluation["models"] if baseline and model != baseline]


def change_columns(models: Sequence[str]) -> list[Column]:
    headers = [f"{model} change" if len(models) > 1 else "change" for model in models]
    return [column for header in headers for column in (Column(header), Column("", "aside"))]


def change_cells(row: Row | None) -> list[str]:
    """From the baseline."""
    if row is None or row["difference"] is None:
        return ["", ""]
    return [signed(row["difference"], row["metric"]), effect_of(row)]


def earlier_cells(part: Row, measure: str) -> list[str]:
    """The change from the earlier run that the part's check compared with."""
    if (change := part.get("change")) is None:
        return ["", ""]
    return [signed(change, measure), effect(change, part["better"])]


def interval_column(evaluation: Row, of: str = "") -> Column:
    level = evaluation["confidence"]
    return Column((f"{level * 100:g}% interval" if level else "interval") + of, "aside")


def value_cells(row: Row | None) -> list[str]:
    if row is None:
        return ["", ""]
    metric, value = row["metric"], row["value"]
    return [number(value, metric), interval(row["low"], row["high"], metric, value)]


def reasons(rows: Sequence[Row], several_models: bool) -> list[str]:
    """Why a value or an interval is absent, each reason once."""
    names: dict[tuple[str, str], dict[str, None]] = {}
    for row in rows:
        if row["reason"]:
            what, name = "No interval", row["metric"]
            if row["value"] is None:
                what, name = "No value", f"{name} of {row['model']}" if several_models else name
            names.setdefault((what, row["reason"].rstrip(".")), {})[name] = None
    return [
        f"{what} for {listed(list(each))}: {why.removeprefix('no interval: ')}."
        for (what, why), each in names.items()
    ]
