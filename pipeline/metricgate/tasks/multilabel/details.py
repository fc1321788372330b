"""What outputs show of a multilabel evaluation: each class's counts, and the trivial model."""

from collections.abc import Iterator

import polars as pl

from metricgate.core.job import Model
from metricgate.metrics.trivial import Trivial
from metricgate.outputs.blocks import Column, Table
from metricgate.outputs.choice import MOST_FINDINGS
from metricgate.outputs.details import Details, Evaluated, drawn_by, usual_columns
from metricgate.outputs.part_tables import CHECK
from metricgate.outputs.text import number
from metricgate.tasks.shared.matrix_tables import (
    MOST_CLASSES,
    cells_by_model,
    class_checks,
    is_whole,
)

_TP, _FP, _FN, _TN = map(pl.col, ("tp", "fp", "fn", "tn"))
_COUNTS = {"count": _TP + _FN, "missed": _FN, "false alarms": _FP}
_SHARES = {
    "recall": _TP / (_TP + _FN),
    "precision": _TP / (_TP + _FP),
    "f1": 2 * _TP / (2 * _TP + _FP + _FN),
}


def counts_by_model(evaluated: Evaluated) -> Iterator[tuple[str, pl.DataFrame]]:
    """Each class's label, four counts and check. A stored cell's empty side stands for no label."""
    true, said = pl.col("truth").is_not_null(), pl.col("prediction").is_not_null()
    tp, fp, fn, total = (
        pl.col("count").filter(each).sum()
        for each in (true & said, ~true & said, true & ~said, ~true & ~said)
    )
    for model, cells in cells_by_model(evaluated):
        if not is_whole(cells):
            continue
        classes = cells.group_by(label=pl.coalesce("truth", "prediction")).agg(tp=tp, fp=fp, fn=fn)
        tn = (cells.select(total).item() - _TP - _FP - _FN).clip(0)
        classes = classes.drop_nulls("label").with_columns(tn=tn)
        yield model, classes.join(class_checks(evaluated, model), "label", "left")


def class_table(classes: pl.DataFrame, caption: str, most: int) -> Table:
    shown = classes.select("at", "label", "status", **_COUNTS, **_SHARES).fill_nan(None)
    shown = shown.sort("at", "f1", "label", nulls_last=[True, False, False]).drop("at")
    rows = [
        [label, status or "", *(number(each, "rows") for each in row[:3]), *map(number, row[3:])]
        for label, status, *row in shown.head(most).iter_rows()
    ]
    columns = [Column("class", "text"), CHECK, *map(Column, (*_COUNTS, *_SHARES))]
    order = "findings first, then lowest F1" if classes["at"].count() else "lowest F1 first"
    return Table(columns, rows, caption=caption, order=order).without_empty_columns()


def _tables(evaluated: Evaluated) -> Iterator[Table]:
    for model, classes in counts_by_model(evaluated):
        most = max(min(classes["at"].count(), MOST_FINDINGS), MOST_CLASSES)
        table = class_table(classes, evaluated.titled("By class", model), most)
        more = classes.height - len(table.rows)
        if table.rows:
            yield table._replace(notes=[f"The report has {more:,} more."] if more else [])


def _model_columns(model: Model) -> str:
    each = ", a threshold for each class" if "thresholds" in model.settings else ""
    return usual_columns(model) + each


def _trivial(evaluated: Evaluated) -> Trivial | None:
    for _, classes in counts_by_model(evaluated):
        positives, negatives = _TP + _FN, _FP + _TN
        is_said = positives > negatives
        counts = classes.filter(positives > 0).select(
            tp=positives * is_said,
            fp=negatives * is_said,
            fn=positives * ~is_said,
            tn=negatives * ~is_said,
            is_judged=pl.lit(True),
        )
        meaning = (
            "Trivial: giving every row just the classes that most rows have, with each class's "
            "share of the rows as its score."
        )
        values = evaluated.overall.select("metric", "value").drop_nulls()
        return Trivial(meaning, classes=counts, values=dict(values.rows())) if len(counts) else None
    return None


DETAILS = Details(
    tables=_tables,
    sections=drawn_by(f"{__package__}.report"),
    trivial=_trivial,
    model_columns=_model_columns,
)
