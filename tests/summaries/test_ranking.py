"""Rankings stay exact in many ranges and on disk, and their replicates match a recomputation."""

import errno
import io

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk

from harness import evaluate
from metricgate.core.errors import StoreError
from metricgate.core.job import Evaluation
from metricgate.core.task import known_tasks
from metricgate.engine import runner
from metricgate.sources import ROW
from metricgate.summaries import buckets_of
from metricgate.system import space as spill_space
from synthetic import KEYS, predictions

SPILLING = {"batch_rows": 256, "memory": 4_000}
SCORES = {
    "distinct": pl.col("p"),
    "tied": pl.col("p").round(1),
    "all equal": pl.lit(0.5),
    "mostly zero": pl.when(pl.col("p") > 0.6).then("p").otherwise(0),
    "one bit apart": 1 - (pl.col("p") * 50).round() * 2**-53,
}


@pytest.fixture
def measured(monkeypatch):
    """The values with their replicates, which the tables do not keep."""
    seen, add_intervals = [], runner.add_intervals
    monkeypatch.setattr(
        runner, "add_intervals", lambda m: seen.append(m.whole(m.values)) or add_intervals(m)
    )
    return seen


@pytest.mark.parametrize("weight", [None, "weight"])
@pytest.mark.parametrize("scores", SCORES)
def test_spilled_rankings_are_exact(scores, weight):
    frame = predictions("binary", 3_000, ties=False).with_columns(p=SCORES[scores])
    frame = frame.sort("p") if scores == "distinct" else frame
    keys = {"weight": weight} if weight else {}
    run = evaluate(
        frame, slices=["region"], confidence=0.95, engine=SPILLING, **KEYS["binary"], **keys
    )
    for name, rows in {"overall": frame, "region=east": frame.filter(region="east")}.items():
        for metric, reference in [
            ("roc_auc", sk.roc_auc_score),
            ("average_precision", sk.average_precision_score),
        ]:
            expected = reference(rows["y"], rows["p"], sample_weight=weight and rows[weight])
            assert run.value(metric, name) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("memory", [20_000, None])
def test_batches_of_few_scores_mix_with_batches_of_many(memory):
    is_tied = pl.int_range(pl.len()) // 1_024 % 2 == 0
    frame = predictions("binary", 8_192, ties=False)
    frame = frame.with_columns(
        p=pl.when(is_tied).then(SCORES["tied"]).otherwise("p").cast(pl.Float32)
    )
    engine = {"batch_rows": 1_024, "memory": memory}
    run = evaluate(frame, slices=["region"], engine=engine, **KEYS["binary"])
    for name, rows in {"overall": frame, "region=east": frame.filter(region="east")}.items():
        expected = sk.average_precision_score(rows["y"], rows["p"])
        assert run.value("average_precision", name) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("scores", SCORES)
def test_delong_equals_its_pairwise_definition(scores, measured):
    frame = predictions("binary", 1_500, ties=False).with_columns(p=SCORES[scores])
    models = {"models": {"a": {"score": "p"}, "b": {"score": "other"}}, "baseline": "a"}
    keys = {"task": "binary", "truth": "y", "metrics": ["roc_auc"], "slices": ["region"]}
    evaluate(frame, confidence=0.95, engine=SPILLING, **keys, **models)
    for name, rows in {"overall": frame, "region=south": frame.filter(region="south")}.items():
        positives, negatives = (rows.filter(y=y).select("p", "other").to_numpy().T for y in (1, 0))
        wins = (np.sign(positives[:, :, None] - negatives[:, None, :]) + 1) / 2
        expected = (
            np.cov(wins.mean(axis=2)) / wins.shape[1] + np.cov(wins.mean(axis=1)) / wins.shape[2]
        )
        found = measured[0].filter(slice=name, metric="roc_auc")
        assert found["variance"].to_list() == pytest.approx(expected.diagonal(), abs=1e-14)
        assert found["covariance"][1] == pytest.approx(expected[0, 1], abs=1e-14)


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize(
    ("metric", "reference", "arguments"),
    [
        ("roc_auc", sk.roc_auc_score, {}),
        ("roc_auc(max_fpr=0.3)", sk.roc_auc_score, {"max_fpr": 0.3}),
        ("average_precision", sk.average_precision_score, {}),
        ("log_loss", sk.log_loss, {}),
    ],
)
def test_replicates_are_the_value_without_each_bucket(metric, reference, arguments, ties, measured):
    frame = predictions("binary", 6_000, ties=ties)
    keys = {"weight": "weight", "slices": ["device"], "metrics": [metric], "confidence": 0.95}
    evaluate(frame, engine={"batch_rows": 1_000}, **KEYS["binary"], **keys)
    positions = frame.select(pl.int_range(pl.len(), dtype=pl.UInt64).alias(ROW))
    rows = frame.with_columns(
        bucket=buckets_of(positions, Evaluation("", "", known_tasks()["binary"], "", ()))
    ).filter(device=1)
    rests = (rows.filter(pl.col("bucket") != bucket) for bucket in range(64))
    expected = [reference(r["y"], r["p"], sample_weight=r["weight"], **arguments) for r in rests]
    found = measured[0].filter(slice="device=1", metric=metric)["replicates"][0].to_numpy()
    # Rank metrics are linear in a bucket's rows here, which leaves an error of the second order.
    assert np.std(found - expected) < 0.08 * np.std(expected)


def test_a_full_disk_is_a_clear_error(monkeypatch):
    class Full(io.BytesIO):
        def write(self, _):
            raise OSError(errno.ENOSPC, "No space left on device")

    file = Full()
    monkeypatch.setattr(spill_space, "TemporaryFile", lambda **_: file)
    with pytest.raises(StoreError, match=r"No space left on device.*TMPDIR"):
        evaluate(predictions("binary", 3_000), engine=SPILLING, **KEYS["binary"])
    assert file.closed


def test_spilling_leaves_no_file(monkeypatch, tmp_path):
    opened, open_file = [], spill_space.TemporaryFile
    monkeypatch.setattr(
        spill_space,
        "TemporaryFile",
        lambda **keys: opened.append(open_file(dir=tmp_path, **keys)) or opened[0],
    )
    evaluate(predictions("binary", 3_000), engine=SPILLING, **KEYS["binary"])
    assert [file.closed for file in opened] == [True]
    assert not list(tmp_path.iterdir())
