"""What a forecast evaluation reads: the forecasts, and the past of their series."""

from collections.abc import Sequence
from dataclasses import replace

from metricgate.core.job import Evaluation, Model
from metricgate.sources.column_uses import Columns, Use
from metricgate.tasks.forecast.keys import quantiles_of

FORECASTS, PAST = "forecasts", "past"
HORIZON = "horizon"
LONE_SERIES = "__series"  # stands in for `series`


def sides(evaluation: Evaluation) -> Sequence[Evaluation]:
    forecasts = replace(evaluation, side=FORECASTS)
    if not (dataset := evaluation.settings["past"]):
        return [forecasts]
    past = replace(evaluation, side=PAST, dataset=dataset, models=(), slicings=())
    return [forecasts, replace(past, weak_segments=None, weight=None, unit=None, unit_window=None)]


def series_of(evaluation: Evaluation) -> list[str]:
    return list(evaluation.settings["series"]) or [LONE_SERIES]


def origin_of(evaluation: Evaluation) -> list[str]:
    """The columns that tell apart the forecasts of one series."""
    named = (evaluation.settings[key] for key in ("cutoff", "forecaster"))
    return [] if evaluation.side == PAST else list(filter(None, named))


def _of_evaluation(side: Evaluation) -> dict[str, Use]:
    given = side.settings
    uses: dict[str, Use] = {side.truth: "number", given["time"]: "moment"}
    uses |= dict.fromkeys(given["series"], "key")
    for name in origin_of(side):
        uses[name] = "moment" if name == given["cutoff"] else "label"
    return uses if side.side == PAST or HORIZON in uses else uses | {HORIZON: "any"}


def _optional(side: Evaluation) -> list[str]:
    return [HORIZON] if side.settings["time"] != HORIZON else []


def of_model(model: Model) -> dict[str, Use]:
    return dict.fromkeys(filter(None, [model.prediction, *quantiles_of(model).values()]), "number")


COLUMNS = Columns(_of_evaluation, of_model, _optional)
