"""What a ranking evaluation reads: its judgments, and a run for one or more of its models."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from metricgate.core.job import Evaluation, Model
from metricgate.core.labels import as_text, is_text
from metricgate.sources.column_uses import Columns, Use
from metricgate.summaries.groups import GROUP
from metricgate.tasks.shared.label_lists import ids_in
from metricgate.tasks.shared.stacked_models import dataset_of, stacked_by

JUDGMENTS = "judgments"
ITEM, PLACE = "__item", "__place"
HASH = "__hash"  # of a run's query and item


class Run(NamedTuple):
    """Models that share it have their scores side by side, or their rows one below the other."""

    dataset: str
    item: str
    has_lists: bool

    @property
    def name(self) -> str:
        return repr(self)


def order_of(model: Model) -> str | None:
    """Its column of scores or ranks. None where its items are lists."""
    return model.score or model.settings.get("rank")


def run_of(model: Model, evaluation: Evaluation) -> Run:
    return Run(dataset_of(model, evaluation), model.settings["item"], not order_of(model))


def sides(evaluation: Evaluation) -> list[Evaluation]:
    runs: dict[Run, list[Model]] = {}
    for model in evaluation.models:
        runs.setdefault(run_of(model, evaluation), []).append(model)
    return [
        *(
            replace(evaluation, side=run.name, dataset=run.dataset, truth="", models=tuple(models))
            for run, models in runs.items()
        ),
        _judgments(evaluation),
    ]


def _judgments(evaluation: Evaluation) -> Evaluation:
    first, dataset = evaluation.models[0].settings, evaluation.settings["judgments"]
    item, truth = first.get("judged_item") or first["item"], evaluation.truth
    if not dataset and not any(map(order_of, evaluation.models)):
        item, truth = truth, ""  # beside a list of items, the truth lists the relevant ones
    return replace(
        evaluation,
        side=JUDGMENTS,
        dataset=dataset or evaluation.dataset,
        truth=truth,
        models=(),
        settings={**evaluation.settings, "item": item},
    )


def item_of(side: Evaluation) -> str:
    return str((side.models[0] if side.models else side).settings["item"])


def has_lists(side: Evaluation) -> bool:
    return not order_of(side.models[0]) if side.models else side.settings.get("has_lists", False)


def listed_items(rows: pl.DataFrame, column: str) -> pl.DataFrame:
    """A row for each member of the lists, with its GROUP and its PLACE in the list, from 1."""
    owners, items = ids_in(rows[column])
    starts = owners.searchsorted(np.arange(rows.height))
    places = np.arange(1, len(items) + 1) - starts.take(owners)
    items = as_text(items) if is_text(items) or items.dtype == pl.Null else items
    return pl.DataFrame({GROUP: rows[GROUP].gather(owners), ITEM: items, PLACE: places})


def _of_side(side: Evaluation) -> dict[str, Use]:
    uses: dict[str, Use] = {side.truth: "score"} if side.truth else {}
    uses[side.settings["query"]] = "key"
    if side.side == JUDGMENTS:
        uses[item_of(side)] = "key" if side.truth else "set"
    elif column := stacked_by(side):
        uses[column] = "key"
    return uses


def _of_model(model: Model) -> dict[str, Use]:
    item, order = model.settings["item"], order_of(model)
    return {item: "key", order: "number"} if order else {item: "set"}


def _in_any_side(side: Evaluation) -> set[str]:
    own = (name for model in side.models for name in _of_model(model))
    return set(side.described_by) - {*_of_side(side), *own}


COLUMNS = Columns(_of_side, _of_model, optional=_in_any_side)
