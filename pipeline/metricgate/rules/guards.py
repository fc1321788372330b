"""The built-in rules, which catch a model that looks better than it is."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from metricgate.job import Model, Task
from metricgate.language.nodes import Call
from metricgate.metrics.operating_points import OPERATING_POINTS
from metricgate.metrics.registry import find

# These are about a run's data and not a model, so they have no expression.
STALE_INPUT, UNUSED_LABELS = "stale_input", "unused_labels"
INPUT_GUARDS = {
    STALE_INPUT: "A later, explicit as_of has the same predictions as an earlier run.",
    UNUSED_LABELS: "Some rows of the joined dataset that holds the truth match no prediction.",
}


@dataclass(frozen=True)
class Guard:
    """A rule on all rows. It judges the models that it `applies` to and that have its metrics."""

    name: str
    doc: str
    expect: Mapping[Task, str]  # `{setting}` stands for that setting's value
    settings: Mapping[str, float] = field(default_factory=dict)  # defaults, each from 0 to 1
    applies: Callable[[Model], bool] = lambda _: True

    def expression(self, task: Task, settings: Mapping[str, float]) -> str:
        return self.expect[task].format_map({**self.settings, **settings})


def _reports_accuracy(model: Model) -> bool:
    return any(
        call.name in ("accuracy", "error_rate") and not call.arguments for call in model.metrics
    )


def _has_predictions(model: Model) -> bool:
    """Labels made from scores matter only to someone who reports a metric of them."""
    calls = (*model.metrics, *model.class_metrics)
    return model.prediction is not None or any(map(_reads_labels, calls))


def _reads_labels(call: Call) -> bool:
    declared = find(call.name)  # None for a custom formula, which may well read them
    at_own_threshold = OPERATING_POINTS.keys().isdisjoint(dict(call.arguments))
    return at_own_threshold and (declared is None or declared.family == "labels")


_DECLARED = (
    Guard(
        "accuracy_paradox",
        "Accuracy or error rate is reported, and the model removes less than `margin` of the "
        "errors of always answering the majority class.",
        dict.fromkeys(("binary", "multiclass"), "error_rate <= (1 - {margin}) * null_error_rate"),
        settings={"margin": 0.1},
        applies=_reports_accuracy,
    ),
    Guard(
        "constant_prediction",
        "Every prediction is the same.",
        {
            "binary": "0 < selection_rate < 1",
            "multiclass": "distinct_predictions > 1",
            "clustering": "distinct_predictions > 1",
            "regression": "prediction_range > 0",
        },
        applies=_has_predictions,
    ),
    Guard(
        "inverted_scores",
        "ROC AUC is below 0.5.",
        dict.fromkeys(("binary", "multiclass"), "roc_auc >= 0.5"),
    ),
    Guard("worse_than_mean", "R² is at most 0.", {"regression": "r2 > 0"}),
    Guard(
        "chance_clustering",
        "The adjusted Rand index is under `adjusted_rand` and homogeneity is under `homogeneity`.",
        {"clustering": "adjusted_rand >= {adjusted_rand} or homogeneity >= {homogeneity}"},
        settings={"adjusted_rand": 0.05, "homogeneity": 0.5},
    ),
)

GUARDS = {guard.name: guard for guard in _DECLARED}
