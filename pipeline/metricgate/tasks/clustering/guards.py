"""The guards of a clustering evaluation."""

from metricgate.core.job import Model
from metricgate.metrics import Measured
from metricgate.rules.guards import Guard, overall_values
from metricgate.tasks.shared.guards import constant_prediction

_ONE_CLUSTER = "Every row has the same cluster label, so the clustering tells no rows apart."


def _chance_clustering(measured: Measured, model: Model) -> str:
    values = overall_values(measured, model)
    rand = values.get("rand")
    flattery = ""
    if rand is not None and rand > 0.5:
        flattery = f" The Rand index of {rand:.3f} counts pairs that chance alone gets right."
    return (
        f"The adjusted Rand index is {values['adjusted_rand']:z.3f} and homogeneity is "
        f"{values['homogeneity']:z.3f}: the clusters match the classes little better than "
        f"chance.{flattery}"
    )


GUARDS = (
    constant_prediction("distinct_predictions > 1", lambda *_: _ONE_CLUSTER),
    Guard(
        "chance_clustering",
        "The adjusted Rand index is under `adjusted_rand` and homogeneity is under `homogeneity`.",
        "adjusted_rand >= {adjusted_rand} or homogeneity >= {homogeneity}",
        _chance_clustering,
        settings={"adjusted_rand": 0.05, "homogeneity": 0.5},
    ),
)
