"""The metrics of all rows: models side by side, beside the trivial model and the limits."""

from collections.abc import Sequence
from math import isnan

import polars as pl

from metricgate.core.tables import OVERALL
from metricgate.core.task import known_tasks
from metricgate.metrics.registry import find
from metricgate.metrics.trivial import trivial_value
from metricgate.outputs.blocks import Column, Table
from metricgate.outputs.details import Evaluated
from metricgate.outputs.ordering import worst_first
from metricgate.outputs.part_tables import CHECK
from metricgate.outputs.report.checks import with_other_misses
from metricgate.outputs.report.parts import Listing, Section
from metricgate.outputs.report.slice_tables import limit_text
from metricgate.outputs.text import number
from metricgate.outputs.values import value_tables


def metrics_section(evaluated: Evaluated) -> Section:
    overall = evaluated.metrics.filter(slice=OVERALL)
    tables = list(value_tables(overall, evaluated.checks, evaluated.entry, everything=False))
    if tables:
        tables[0] = _with_yardsticks(tables[0], evaluated)
    return Section("Metrics", listings=[Listing(table) for table in tables])


def _with_yardsticks(table: Table, evaluated: Evaluated) -> Table:
    names = [row[0] for row in table.rows if not isinstance(row, str)]
    trivial, meaning = trivial_values(evaluated, names)
    shown = pl.Series(names, dtype=pl.String).implode()
    gates = with_other_misses(evaluated.checks.filter(~pl.col("guard"), slice=OVERALL), shown)
    gates = worst_first(gates.drop_nulls("limit")).with_columns(checked="value")
    judged = {key[0]: rows for key, rows in gates.partition_by("metric", as_dict=True).items()}

    def extended(row: Sequence[str]) -> list[str]:
        name = row[0]
        cells = [*row, number(trivial[name], name) if name in trivial else ""]
        if name not in judged:
            return [*cells, "", "", ""]
        worst = judged[name].row(0, named=True)
        whose = worst["model"] if judged[name]["model"].n_unique() > 1 else ""
        # Its values get the digits that tell them from the limit.
        own = dict(evaluated.overall.filter(metric=name).select("model", "value").iter_rows())
        for at, column in enumerate(table.columns):
            model = column.header if evaluated.several_models else worst["model"]
            if model in own and column.header in (model, "value") and column.kind == "number":
                cells[at] = number(own[model], name, worst["limit"])
        return [*cells, whose, limit_text(worst, name), worst["status"]]

    added = [Column("trivial"), Column("worst model", "text"), Column("limit"), CHECK]
    return table._replace(
        columns=[*table.columns, *added],
        rows=[row if isinstance(row, str) else extended(row) for row in table.rows],
        notes=[*([meaning] if trivial.keys() & names else []), *table.notes],
    ).without_empty_columns()


def trivial_values(
    evaluated: Evaluated, names: Sequence[str]
) -> tuple[dict[str, float | None], str]:
    """Of the metrics without arguments that have one. None is undefined."""
    if not (model := evaluated.details.trivial(evaluated)):
        return {}, ""
    task = known_tasks()[evaluated.entry["task"]]
    found = {
        name: trivial_value(each, model)
        for name in names
        if (each := find(name, task)) and each.serves(task)
    }
    known = {name: value for name, value in found.items() if value is not None}
    return {name: None if isnan(value) else value for name, value in known.items()}, model.meaning
