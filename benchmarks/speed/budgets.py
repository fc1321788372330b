"""Shapes whose memory grows with slices, models and classes, and not with rows."""

from case import Case, Entry
from contenders import Data, Ours

MILLION = 1_000_000
IN_100_MB = ("run", "--memory", "100MB")
INTERVALS = {"confidence": 0.95}
SLICES = ["region", "device", ["region", "device"]]

# Of five columns of scores, the last cuts the rows into slices.
FOUR_MODELS = Ours(
    Data("multilabel", MILLION, {"classes": 5}),
    {
        "task": "binary",
        "truth": "y_0",
        "models": {f"m{at}": {"score": f"p_{at}"} for at in range(4)},
        "baseline": "m0",
        "slices": [["region", "device", {"column": "p_4", "quantiles": 199}]],
        **INTERVALS,
    },
    IN_100_MB,
)
EACH_CLASS = Ours(
    Data("labels", MILLION, {"truths": 1000, "predictions": 1000}),
    {"task": "multiclass", "prediction": "p", "slices": SLICES, **INTERVALS}
    | {"rules": [{"expect": "recall >= 0.5", "per_class": True}]},
    IN_100_MB,
)
SCORE_COLUMNS = Ours(
    Data("multiclass", 100_000, {"classes": 1000}), {"task": "multiclass", "scores": "p_{class}"}
)

CASES = {
    "budget": Case(
        "intervals under `--memory 100MB`",
        {
            "4 models, 19,900 slices": Entry(FOUR_MODELS, "1 GB"),
            "`per_class` of 1,000, 126 slices": Entry(EACH_CLASS, "0.8 GB"),
        },
    ),
    "score-columns": Case(
        "100,000 rows, 1,000 columns of scores",
        {"metricgate": Entry(SCORE_COLUMNS, "3 s of CPU, 1 GB")},
    ),
}
