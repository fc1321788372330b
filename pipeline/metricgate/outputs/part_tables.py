"""A table of slices or classes: each with its check, its values and their change."""

from collections.abc import Mapping, Sequence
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
Cells = tuple[Column, Sequence[str]]  # a column, with a text for each of the chosen parts

CHECK = Column("check", "status")
_FIGURES = ("name", "metric", "value", "low", "high", "better", "^difference.*$")


def class_table(values: pl.DataFrame, chosen: Choice, measure: str, evaluation: Row) -> Table:
    shown = values.filter(pl.col("part").is_in(chosen.names))
    figures, tested = _compared(chosen, shown.rename({"part": "name"}), measure, evaluation)
    return table_of(
        chosen,
        [*named_cells(chosen, "class"), *figures, *tested],
        spare=len(tested),
        caption=f"By class: {measure}",
        notes=reasons(shown.to_dicts(), several_models=len(evaluation["models"]) > 1),
    )


def slice_table(
    metrics: pl.DataFrame, chosen: Choice, ranked: Sequence[str], evaluation: Row, caption: str
) -> Table:
    """The first ranked metric for every model; beside a lone model's, as many others as fit."""
    (lead, *others), has_rivals = ranked, len(evaluation["models"]) > 1
    shown = metrics.filter(pl.col("slice").is_in(chosen.names)).with_columns(name="slice")
    figures, spare = _compared(chosen, shown.filter(metric=lead), lead, evaluation)
    spare += [] if has_rivals else [spare_cells(chosen, shown, other) for other in others]
    between, sizes, notes = slice_cells(chosen, shown, evaluation)
    cells = [*named_cells(chosen, "slice"), between, sizes, *figures, *spare]
    caption += f": {lead}" * has_rivals
    return table_of(chosen, cells, spare=len(spare), caption=caption, notes=notes)


def _compared(
    chosen: Choice, values: pl.DataFrame, measure: str, evaluation: Row
) -> tuple[list[Cells], list[Cells]]:
    """The values, their change and the limit; and the change's interval, which may be left out."""
    models, compared = evaluation["models"], rivals(evaluation)
    # More would not fit in a row. Against a baseline, it is the change's interval that decides.
    has_bounds = len(models) <= 2 and not compared
    headers = {model: model if len(models) > 1 else measure for model in models}
    figures = measured_cells(chosen, values, measure, evaluation, headers, has_bounds)
    figures.append((Column("limit", "text"), list(limit_cells(chosen, measure).values())))
    if len(compared) != 1:
        return figures, []
    rows = (row or {} for row in _rows_of(chosen, values, compared[0]))
    ends = [interval(x.get("difference_low"), x.get("difference_high"), measure) for x in rows]
    return figures, [(interval_column(evaluation, " of the change"), ends)]


def table_of(chosen: Choice, cells: Sequence[Cells], **look: Any) -> Table:
    columns, texts = zip(*cells, strict=True)
    rows = zip(*texts, strict=True)
    return Table(columns, chosen.rows(lambda _: next(rows)), **look).without_empty_columns()


def named_cells(chosen: Choice, noun: str) -> list[Cells]:
    statuses = [part.get("status") or "" for part in chosen.parts]
    return [(Column(noun, "text"), chosen.names), (CHECK, statuses)]


def slice_cells(
    chosen: Choice, metrics: pl.DataFrame, evaluation: Row
) -> tuple[Cells, Cells, list[str]]:
    """The ranges of quantiles, the sizes, and any note on them."""
    between = list(ranges(metrics, chosen.names, evaluation).values())
    sizes = dict(metrics.select("slice", "rows").iter_rows())
    return (
        (Column("range", "text"), between),
        (Column(plural(row_noun(evaluation))), [f"{sizes[name]:,}" for name in chosen.names]),
        notes_on_ties(evaluation) if any(between) else [],
    )


def measured_cells(
    chosen: Choice,
    values: pl.DataFrame,
    measure: str,
    evaluation: Row,
    headers: Mapping[str, str],
    has_bounds: bool = True,
) -> list[Cells]:
    """Each model's value under its header, and then the change from the baseline or earlier run.

    `values` are rows of metrics that have one measure, each with its part's `name`.
    """
    parts, compared = chosen.parts, rivals(evaluation)
    rows = {model: _rows_of(chosen, values, model) for model in headers}
    cells: list[Cells] = []
    for header, own in zip(headers.values(), rows.values(), strict=True):
        found = [value_cells(row, part.get("limit")) for row, part in zip(own, parts, strict=True)]
        cells.append((Column(header), [value for value, _ in found]))
        cells.append((interval_column(evaluation), [ends * has_bounds for _, ends in found]))
    changes = [list(map(change_cells, rows[model])) for model in compared]
    changes = changes or [[earlier_cells(part, measure) for part in parts]]
    texts = (column for each in changes for column in zip(*each, strict=True))
    return [*cells, *zip(change_columns(compared or [""]), texts, strict=False)]


def spare_cells(chosen: Choice, values: pl.DataFrame, metric: str) -> Cells:
    """Of a lone model."""
    found = dict(values.filter(metric=metric).select("name", "value").iter_rows())
    return Column(metric), [number(found[x], metric) if x in found else "" for x in chosen.names]


def _rows_of(chosen: Choice, values: pl.DataFrame, model: str) -> list[Row | None]:
    own = values.filter(pl.col("name").is_in(chosen.names), model=model).select(_FIGURES)
    found = {row["name"]: row for row in own.to_dicts()}
    return [found.get(name) for name in chosen.names]


def limit_cells(chosen: Choice, measure: str) -> dict[str, str]:
    """Limits explain a finding, or an order. One that follows from the change would add nothing."""
    cells = dict.fromkeys(chosen.names, "")
    for part in chosen.parts:
        if part.get("status") in FINDINGS and not part["is_on_measure"]:
            cells[part["name"]] = f"on {part['metric'] or part['rule']}"
        elif part.get("limit") is not None and part["change"] is None:
            limit = number(part["limit"], measure, part["checked"])
            cells[part["name"]] = f"{part['operator']} {limit}"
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


def value_cells(row: Row | None, limit: float | None = None) -> list[str]:
    if row is None:
        return ["", ""]
    metric, value = row["metric"], row["value"]
    return [number(value, metric, limit), interval(row["low"], row["high"], metric, value)]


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
