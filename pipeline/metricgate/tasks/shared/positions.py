"""Without `classes`, the labels must be the positions in a model's lists of scores."""

from collections.abc import Iterator

import polars as pl

from metricgate.core.job import Evaluation
from metricgate.core.labels import distinct, spell
from metricgate.core.wording import shown
from metricgate.sources.cells.conversion import says_no_value
from metricgate.tasks.shared.labels import label_columns
from metricgate.tasks.shared.markers import is_marker
from metricgate.tasks.shared.score_lists import unknown_order
from metricgate.validation.findings import Fault, Findings, Review


def doubt_about_positions(evaluation: Evaluation, labels: pl.Series) -> str | None:
    """Labels from 1 would fit too, one place off, so some label must be 0."""
    labels, last = labels.filter(~says_no_value(labels)).unique().sort(), evaluation.classes[-1]
    strays = labels.filter(~labels.is_in(evaluation.classes))
    if len(strays):
        why = f"its positions are 0 to {last}, but the labels include {shown(strays.head(11))}"
    elif len(labels) and "0" not in labels:
        why = "no label is 0, so the labels may count from 0 or from 1"
    else:
        return None
    leave_out = ' Leave out rows without a label with "where".' * is_marker(strays).any()
    return unknown_order(evaluation, evaluation.settings["positions_in"], why) + leave_out


def observe(evaluation: Evaluation, rows: pl.DataFrame) -> Iterator[Findings]:
    if "positions_in" in evaluation.settings:
        one_hot = evaluation.settings.get("one_hot", ())
        labels = pl.concat(
            pl.Series(["0"]) if column in one_hot else spell(distinct(rows[column]))
            for column in label_columns(evaluation)
        )
        yield Findings(spellings={f"positions:{evaluation.name}": labels.drop_nulls().unique()})


def review(evaluation: Evaluation, findings: Findings) -> Iterator[Review]:
    labels = findings.spellings_of(f"positions:{evaluation.name}")
    if len(labels) and (doubt := doubt_about_positions(evaluation, labels)):
        must_be = shown(evaluation.classes, "or")
        yield Review([doubt], explains={Fault(c, must_be) for c in label_columns(evaluation)})
