"""Long data whose models are read in one pass, and told apart once their groups are whole."""

import polars as pl

from metricgate.config.entry import STAND_IN
from metricgate.core.job import Evaluation, Model
from metricgate.core.labels import as_text


def stacked_by(evaluation: Evaluation) -> str | None:
    """The `model_column`, where all its models are judged and no key pairs their rows.

    Models that the config lists may differ in their columns, so each is read through its own view.
    """
    rows = evaluation.model_rows
    is_stacked = rows and rows.are_all and STAND_IN not in rows.values and not evaluation.key
    return rows.column if rows and is_stacked else None


def dataset_of(model: Model, evaluation: Evaluation) -> str:
    """Where its rows are read from."""
    is_apart = not (evaluation.key or stacked_by(evaluation))
    return model.dataset if model.dataset and is_apart else evaluation.dataset


def unstacked(side: Evaluation, rows: pl.DataFrame) -> list[tuple[tuple[Model, ...], pl.DataFrame]]:
    """A side's models that share their rows, and those rows in their order."""
    if not (column := stacked_by(side)):
        return [(side.models, rows)]
    parts = rows.with_columns(as_text(rows[column])).partition_by(column, as_dict=True)
    return [((model,), parts.get((model.name,), rows.clear())) for model in side.models]
