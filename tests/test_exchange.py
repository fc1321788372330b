"""A large cluster's exchange, on workers that pickle every result but need no processes."""

from concurrent.futures import Future
from contextlib import nullcontext

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import average_precision_score, roc_auc_score

from metricgate.config import load_job
from metricgate.engine.cluster import Cluster
from metricgate.engine.runner import run_job
from metricgate.summaries.ordering.runs import choose_cuts
from metricgate.summaries.ordering.shares import even_spans
from synthetic import predictions

cloudpickle = pytest.importorskip("cloudpickle")


class PicklingClient:
    """As much of Dask's client as a Cluster uses."""

    tasks = 0

    def submit(self, task, *arguments, **_):
        self.tasks += 1
        done = Future()
        done.set_result(cloudpickle.loads(cloudpickle.dumps(task(*map(self.gather, arguments)))))
        return done

    def map(self, task, *lists, **_):
        return [self.submit(task, *arguments) for arguments in zip(*lists, strict=True)]

    def gather(self, given):
        if type(given) is list:
            return list(map(self.gather, given))
        return given.result() if isinstance(given, Future) else given


def exchanged(holders, bands):
    cluster = Cluster(PicklingClient(), 1, ["here"])
    held = [cluster.submit(list, [(at, band) for band in range(bands)]) for at in range(holders)]
    return cluster.gather(cluster.exchange(held, bands)), cluster.client.tasks


@pytest.mark.parametrize(
    ("holders", "bands"), [(1, 1), (1, 40), (40, 1), (3, 0), (16, 16), (17, 17), (23, 50), (70, 19)]
)
def test_each_band_gets_its_shares_in_the_holders_order(holders, bands):
    expected = [[(at, band) for at in range(holders)] for band in range(bands)]
    assert exchanged(holders, bands)[0] == expected


def test_tasks_grow_with_holders_and_bands_and_not_with_their_product():
    assert exchanged(260, 260)[1] < 13 * (260 + 260)


def test_a_score_that_most_rows_share_is_spread_over_bands():
    sample = np.sort(np.concatenate([np.arange(2_000), np.full(8_000, 700)]))
    spans = even_spans(choose_cuts([sample]), sample, count=10, most_lanes=40)
    lanes = [(span.lane, span.lanes) for span in spans if span.cuts.tolist() == [700, 701]]
    assert lanes == [(lane, 9) for lane in range(9)]  # 8,001 rows, at most 1,000 in each


@pytest.mark.parametrize(
    ("files", "keys"),
    [(18, {"baseline": "a"}), (3, {"weight": "weight"}), (1, {})],
    ids=["two rounds, paired", "weighted", "one holder"],
)
def test_a_common_score_among_others_gives_the_threads_results(files, keys, tmp_path, monkeypatch):
    common = pl.when(pl.col("repeats") > 0).then(0.4)
    frame = predictions("binary", 1_800, ties=False).with_columns(p=common.otherwise("p"))
    for at, part in enumerate(frame.iter_slices(frame.height // files)):
        part.write_parquet(tmp_path / f"{at}.parquet")
    evaluation = {
        "task": "binary",
        "dataset": "data",
        "truth": "y",
        "models": {"a": {"score": "p"}, "b": {"score": "other"}},
        "metrics": ["roc_auc", "average_precision", "recall(fpr=0.1)"],
        "slices": ["device"],
        "confidence": 0.95,
    }
    datasets = {"data": str(tmp_path / "*.parquet")}
    job = load_job({"name": "job", "datasets": datasets, "evaluations": {"job": evaluation | keys}})
    cluster = Cluster(PicklingClient(), 6, ["here"])
    monkeypatch.setattr("metricgate.engine.cluster.connect", lambda _: nullcontext(cluster))
    alone = run_job(job, store=None)
    spread = run_job(job, store=None, cluster="pickling", batch_rows=min(900 // files, 150))
    for table in ("metrics", "curves"):
        one, other = (getattr(run, table).drop("run_id") for run in (alone, spread))
        assert_frame_equal(one, other, rel_tol=1e-9, abs_tol=1e-10)
    weights = frame["weight"] if "weight" in keys else None
    for metric, outside in (
        ("roc_auc", roc_auc_score),
        ("average_precision", average_precision_score),
    ):
        value = spread.metrics.filter(metric=metric, model="a", slice="overall")["value"].item()
        assert value == pytest.approx(outside(frame["y"], frame["p"], sample_weight=weights))
