"""The guards of a scored evaluation."""

from metricgate.core.job import Model
from metricgate.core.wording import percent
from metricgate.metrics import Measured
from metricgate.rules.guards import Guard, overall_values


def _constant_score(measured: Measured, model: Model) -> str:
    return (
        f"Every item has the same {model.score}, so the scores tell no items apart. Check that "
        "the grader ran, and that it could read the answers."
    )


def _many_unscored(measured: Measured, model: Model) -> str:
    share = overall_values(measured, model)["unscored_share"]
    return (
        f"{percent(share, 1)} of the samples have no score and count as "
        f"{measured.evaluation.settings['if_missing']:g}, so the values rest on if_missing as well "
        "as on the model. Find out why they failed, and score them again."
    )


GUARDS = (
    Guard("constant_score", "Every item has the same score.", "score_range > 0", _constant_score),
    Guard(
        "many_unscored",
        "More than `share` of the samples have no score, and count as `if_missing`.",
        "unscored_share <= {share}",
        _many_unscored,
        settings={"share": 0.05},
    ),
)
