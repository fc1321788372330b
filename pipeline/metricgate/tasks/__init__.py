"""The list of tasks. Each is one folder, and `shared` holds what several have in common."""

# They are imported in this order, as far as a run needs. That registers their metrics: help lists
# them in the same order, and a name that two tasks use means the first one's elsewhere.
PARTS = (
    "shared.general_metrics",
    "shared.label_metrics",
    "shared.score_metrics",
    "binary",
    "multiclass",
    "multilabel",
    "shared.error_metrics",
    "regression",
    "clustering",
    "ranking",
    "forecast",
    "scored",
    "drift",
)
