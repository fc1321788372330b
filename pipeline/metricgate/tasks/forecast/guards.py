"""The guards of a forecast evaluation."""

from metricgate.core.job import Model
from metricgate.metrics import Measured
from metricgate.rules.guards import Guard, overall_values
from metricgate.tasks.shared.guards import always_says, constant_prediction


def _worse_than_naive(measured: Measured, model: Model) -> str:
    ratio = overall_values(measured, model)["relative_mase"]
    season = measured.evaluation.settings["season"]
    naive = f"last {season:,} steps" if season > 1 else "last value"
    return (
        f"The model's scaled error is {ratio:,.3f} times that of the seasonal naive forecast, "
        f"which repeats the {naive} up to the cutoff. Check that each forecast is on the row of "
        "its time, and in the truth's unit."
    )


GUARDS = (
    # A flat line is a fair forecast for one series from one cutoff.
    constant_prediction(
        "prediction_range > 0 or forecasts < 2", lambda _, model: always_says(None, model)
    ),
    Guard(
        "worse_than_naive",
        "The model does not beat the seasonal naive forecast.",
        "relative_mase < 0.999999",  # a naive forecast that was saved in 32 bits is still one
        _worse_than_naive,
    ),
)
