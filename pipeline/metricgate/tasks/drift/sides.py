"""What a drift evaluation reads: the same columns of the current data and of the reference."""

from collections.abc import Sequence
from dataclasses import replace

from metricgate.core.job import Evaluation, Model
from metricgate.sources.column_uses import Columns, Use
from metricgate.summaries.contrast.pairs import without_windows


def sides(evaluation: Evaluation) -> Sequence[Evaluation]:
    """The current columns are the model's, so that they alone can be stale."""
    own = {"columns": evaluation.settings["columns"]}
    models = tuple(replace(model, settings=own) for model in evaluation.models)
    slicings = dict.fromkeys(filter(None, map(without_windows, evaluation.slicings)))
    reference = replace(
        evaluation,
        side="reference",
        dataset=evaluation.settings["reference"],
        models=(),
        slicings=tuple(slicings),
    )
    return [replace(evaluation, side="current", models=models), reference]


def _of_evaluation(side: Evaluation) -> dict[str, Use]:
    codes = side.settings["categories"]
    return {name: "label" if name in codes else "any" for name in side.settings["columns"]}


def _of_model(model: Model) -> dict[str, Use]:
    return dict.fromkeys(model.settings.get("columns", ()), "any")


def _without_codes(side: Evaluation) -> list[str]:
    return [name for name, use in _of_evaluation(side).items() if use == "any"]


COLUMNS = Columns(_of_evaluation, _of_model, typed=_without_codes)
