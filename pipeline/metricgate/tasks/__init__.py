"""The list of tasks. Each is one folder, and `shared` holds what several have in common."""

from importlib import import_module

from metricgate.core.task import register

# Importing a module registers its metrics, and help lists them in that order.
for _module in ("general_metrics", "label_metrics", "score_metrics"):
    import_module(f"{__name__}.shared.{_module}")
for _name in (
    "binary",
    "multiclass",
    "multilabel",
    "regression",
    "clustering",
    "ranking",
    "forecast",
    "scored",
    "drift",
):
    register(import_module(f"{__name__}.{_name}").TASK)
