"""The confusion matrix or, where that is too large to read, its largest cells."""

from collections.abc import Iterator

import polars as pl

from metricgate.core.tables import MOST_CONFUSION_CELLS, OVERALL
from metricgate.outputs.blocks import Column, Table
from metricgate.outputs.choice import MOST_FINDINGS
from metricgate.outputs.details import Evaluated, Row
from metricgate.outputs.differences import effect
from metricgate.outputs.ordering import IS_FINDING, with_parts, worst_checks
from metricgate.outputs.part_tables import CHECK
from metricgate.outputs.text import change_between, number, signed

MOST_CLASSES = 12
_MOST_CELLS = 8
_CORNER = "truth \\ "


def is_whole(cells: pl.DataFrame) -> bool:
    """Whether one model's matrix was stored with all its cells, so that its sums are right."""
    return cells.height < MOST_CONFUSION_CELLS


def cells_by_model(evaluated: Evaluated) -> Iterator[tuple[str, pl.DataFrame]]:
    for model in evaluated.entry["models"]:
        if (cells := evaluated.confusion.filter(model=model)).height:
            yield model, cells.select("truth", "prediction", "count")


def class_sizes(evaluated: Evaluated) -> dict[str, float]:
    """The weight of each true class that has any, in the order of the classes."""
    for _, cells in cells_by_model(evaluated):
        if is_whole(cells):
            totals = cells.group_by("truth", maintain_order=True).agg(pl.col("count").sum())
            return dict(totals.filter(pl.col("count") > 0).iter_rows())
    return {}


def class_checks(evaluated: Evaluated, model: str) -> pl.DataFrame:
    """The `status` of each `label` that rules judge on all rows. `at` ranks the findings."""
    checks = with_parts(evaluated.checks.filter(model=model, slice=OVERALL))
    return worst_checks(checks, "part").select(
        "status", label="part", at=pl.when(IS_FINDING).then("at")
    )


def confusion_tables(evaluated: Evaluated) -> Iterator[Table]:
    for model, cells in cells_by_model(evaluated):
        table = confusion_table(evaluated, model, cells)
        # The baseline's counts stand beside the other models' mistakes.
        if table.rows and (is_matrix(table) or model != evaluated.entry["baseline"]):
            yield table


def confusion_table(evaluated: Evaluated, model: str, cells: pl.DataFrame) -> Table:
    classes = evaluated.entry["classes"] or []
    labels = ordered({*cells["truth"], *cells["prediction"], *classes}, classes)
    if len(labels) <= MOST_CLASSES:
        caption, table = "Confusion matrix", matrix(cells, labels, labels, "prediction")
    else:
        table = _mistakes(evaluated, model, cells)
        caption = table.caption
    return table._replace(caption=evaluated.titled(caption, model))


def _mistakes(evaluated: Evaluated, model: str, cells: pl.DataFrame) -> Table:
    """The worst of each class with a finding; then those that grew most, or are commonest."""
    baseline, pair = evaluated.entry["baseline"], ["truth", "prediction"]
    known = evaluated.confusion.filter(pl.col("model").eq_missing(baseline))
    is_compared = model != baseline and not known.is_empty() and is_whole(known)
    before = pl.col("before").fill_null(0) if is_compared else pl.lit(None, pl.Float64)
    mistakes = (
        cells.filter(pl.col("truth") != pl.col("prediction"))
        .join(known.select(*pair, before="count"), pair, "left")
        .with_columns(before=before)
        .sort(pl.col("before") - pl.col("count"), -pl.col("count"), *pair)
    )
    findings = class_checks(evaluated, model).drop_nulls("at").head(MOST_FINDINGS)
    # A class's own rows tell most. Where none is mistaken, the rows taken for it do.
    own = pl.concat(
        mistakes.join(findings, left_on=side, right_on="label", maintain_order="left")
        for side in pair
    )
    first = own.unique("at", keep="first").sort("at")
    shown = pl.concat([first, mistakes.head(_MOST_CELLS)], how="diagonal")
    shown = shown.unique(pair, keep="first", maintain_order=True).head(max(len(first), _MOST_CELLS))

    def cells_of(row: Row) -> Iterator[str]:
        yield from (row["truth"], row["prediction"], row["status"] or "")
        yield number(row["before"], "rows") if is_compared else ""
        yield number(row["count"], "rows")
        change = change_between(row["before"], row["count"]) if is_compared else None
        yield from ("" if change is None else signed(change, "rows"), effect(change, "lower"))

    columns = [Column("truth", "text"), Column("prediction", "text"), CHECK]
    columns += map(Column, (baseline, model, "change") if is_compared else ("", "count", ""))
    columns.append(Column("", "aside"))
    caption = "Mistakes that grew most" if is_compared else "Commonest mistakes"
    caption += ", those of classes with a finding first" if first.height else ""
    rows = [list(cells_of(row)) for row in shown.to_dicts()]
    table = Table(columns, rows, keys=2, caption=caption)
    return table.without_empty_columns() if rows else table


def ordered(labels: set[str], classes: list[str]) -> list[str]:
    """The declared order, then numbers by size, then text."""
    others = sorted(labels - set(classes), key=lambda x: (len(x) if x.isdigit() else 1e9, x))
    return [label for label in classes if label in labels] + others


def matrix(cells: pl.DataFrame, truths: list[str], predictions: list[str], side: str) -> Table:
    counts = {(truth, prediction): count for truth, prediction, count in cells.iter_rows()}
    return Table(
        [Column(_CORNER + side, "text"), *map(Column, predictions)],
        [
            [truth, *(number(counts.get((truth, each), 0), "rows") for each in predictions)]
            for truth in truths
        ],
    )


def is_matrix(table: Table) -> bool:
    return table.columns[0].header.startswith(_CORNER)


def largest(cells: pl.DataFrame, side: str) -> Table:
    by_size = cells.sort("count", "truth", "prediction", descending=[True, False, False])
    rows = [[*pair, number(count, "rows")] for *pair, count in by_size.head(_MOST_CELLS).rows()]
    return Table([Column("truth", "text"), Column(side, "text"), Column("count")], rows, keys=2)
