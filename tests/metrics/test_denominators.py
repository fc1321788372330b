"""A stored denominator weighs the slices' values into that of all rows."""

import polars as pl
import pytest

from every_metric import calls
from harness import evaluate
from synthetic import KEYS, predictions


def test_denominators_are_what_each_ratio_divides_by():
    data = {"y": [1, 1, 1, 0, 0], "p": [1, 0, 0, 1, 0], "w": [1, 2, 3, 4, 5]}
    expected = {"recall": 1 + 2 + 3, "precision": 1 + 4, "f1": 6 + 5, "accuracy": 15, "mcc": None}
    run = evaluate(data, task="binary", truth="y", prediction="p", weight="w", metrics=[*expected])
    assert {name: run.row(name)["denominator"] for name in expected} == expected


def shifted(frame):
    """So that the slices' commonest classes differ."""
    return frame.sort("y").with_columns(frame["region"].sort())


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_the_weighted_mean_of_the_slices_is_the_whole(task):
    plain = [name for name, call in calls(task).items() if not call.arguments]
    run = evaluate(
        shifted(predictions(task, 300, seed=1)), **KEYS[task], metrics=plain, slices=["region"]
    )
    ratios = run.metrics.drop_nulls("denominator").filter(~pl.col("metric").str.contains("^null"))
    weight = pl.col("denominator")
    pooled = (
        ratios.filter(pl.col("slice") != "overall")
        .group_by("metric")
        .agg((pl.col("value") * weight).sum() / weight.sum())
    )
    assert pooled.height
    for metric, value in pooled.rows():
        assert run.value(metric) == pytest.approx(value), metric
