"""Jobs of several datasets and evaluations."""

import polars as pl
import pytest

import metricgate
from metricgate.cli import main
from metricgate.core.errors import DataError
from metricgate.sources import Part

REGRESSION = {"task": "regression", "truth": "y", "prediction": "p"}


def test_one_scan_feeds_every_evaluation_model_and_slice(monkeypatch):
    scans, batches = [], Part.batches
    monkeypatch.setattr(Part, "batches", lambda *given: scans.append(1) or batches(*given))
    models = {"a": {"prediction": "p"}, "b": {"prediction": "q"}}
    evaluations = {
        "one": REGRESSION | {"slices": ["g"], "metrics": ["mae", "median_ae"]},
        "two": {"task": "regression", "truth": "y", "models": models},
    }
    frame = pl.DataFrame({"y": [1, 2], "p": [2, 3], "q": [4, 5], "g": ["a", "b"]})
    run = metricgate.run({"evaluations": evaluations}, {"data": frame}, store=False)
    assert run.metrics.filter(metric="mae", slice="overall")["value"].to_list() == [1, 1, 3]
    assert len(scans) == 1


@pytest.mark.parametrize(
    ("max_invalid", "message"), [(0, "y must be at least 0"), (0.9, "would still be joined")]
)
def test_the_contract_of_a_joined_dataset_is_checked(max_invalid, message):
    contract = {"columns": {"y": {"checks": {"greater_than_or_equal_to": 0}}}}
    config = {
        "datasets": {
            "scored": {"join": [{"dataset": "outcomes", "key": "id"}]},
            "outcomes": {"schema": contract, "max_invalid": max_invalid},
        },
        "evaluations": {"job": {"dataset": "scored", **REGRESSION}},
    }
    frames = {
        "scored": pl.DataFrame({"id": [1, 2], "p": [1, 2]}),
        "outcomes": pl.DataFrame({"id": [1, 2], "y": [1, -999]}),
    }
    with pytest.raises(DataError, match=message):
        metricgate.run(config, frames, store=False)


def test_kept_inputs_of_two_datasets_reproduce_the_run(tmp_path):
    for name, prediction in (("a", 2), ("b", 7)):
        (tmp_path / f"{name}.csv").write_text(f"y,p\n1,{prediction}\n3,3\n")
    (config := tmp_path / "job.yaml").write_text(
        "datasets: {a: a.csv, b: b.csv}\n"
        "evaluations:\n"
        "  a: {dataset: a, task: regression, truth: y, prediction: p}\n"
        "  b: {dataset: b, task: regression, truth: y, prediction: p}\n"
    )
    assert main(["run", str(config), "--keep-inputs"]) == 0
    for name in "ab":
        (tmp_path / f"{name}.csv").unlink()
    assert main(["verify", str(config)]) == 0
