"""On a real cluster of worker processes, results equal the single process's."""

import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import drift_case
import forecast_case
import metricgate
import ranking_case
import scored_case
from metricgate.core.errors import ConfigError, DataError, StoreError
from metricgate.sources import Source
from synthetic import KEYS, predictions

distributed = pytest.importorskip("distributed")

SLICED = {"slices": ["region", ["region", "device"]], "confidence": 0.95}
EVALUATIONS = {
    "binary": {
        "task": "binary",
        "truth": "y",
        "models": {"a": {"score": "p"}, "b": {"score": "other"}},
        "baseline": "a",
        "metrics": ["roc_auc", "average_precision", "f1", "log_loss", "recall(fpr=0.1)"],
    },
    "multiclass": KEYS["multiclass"] | {"weight": "weight"},
    "regression": KEYS["regression"] | {"unit": "customer", "metrics": ["r2", "median_ae"]},
    "clustering": KEYS["clustering"],
}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            local_directory=tmp_path_factory.mktemp("dask"),
            env={"POLARS_MAX_THREADS": "1"},
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as connected,
    ):
        yield connected


def config(folder, frame, task, **dataset):
    """Sorted by region, so that the parts see different slices and number them differently."""
    for at, part in enumerate(frame.sort("region").iter_slices(1_000)):
        part.write_parquet(folder / f"part-{at}.parquet")
    return {
        "name": "job",
        "datasets": {"scored": {"path": str(folder / "part-*.parquet"), **dataset}},
        "evaluations": {"job": {"dataset": "scored", **EVALUATIONS[task], **SLICED}},
    }


def assert_same_run(job, address, memory=None):
    alone = metricgate.run(job, store=False)
    spread = metricgate.run(job, store=False, cluster=address, memory=memory)
    assert alone.metrics["low"].count() > 0
    for table in ("metrics", "checks", "confusion", "curves"):
        one, other = (getattr(run, table).drop("run_id") for run in (alone, spread))
        assert_frame_equal(one, other, rel_tol=1e-9, abs_tol=1e-10)
    for column in ("inputs", "rows_read", "joins", "warnings"):
        assert alone.record[column] == spread.record[column]


@pytest.mark.parametrize("task", EVALUATIONS)
def test_values_and_intervals_are_the_same(task, client, tmp_path):
    job = config(tmp_path, predictions(task, 3_000, ties=False), task)
    assert_same_run(job, client.scheduler.address)


@pytest.mark.parametrize(
    ("case", "metrics"),
    [
        (ranking_case, ["ndcg(k=5)", "distinct_items(k=3)"]),
        (forecast_case, ["rmsse", "wis"]),
        (scored_case, ["pass_at(k=2)", "corrected_mean", "score_quantile(q=0.5)"]),
    ],
    ids=lambda each: getattr(each, "__name__", ""),
)
def test_groups_whose_rows_lie_in_all_parts_are_the_same(case, metrics, client, tmp_path):
    frames = case.frames()
    for name, rows in frames.items():
        for at, part in enumerate(rows.sample(fraction=1, shuffle=True, seed=0).iter_slices(500)):
            part.write_parquet(tmp_path / f"{name}-{at}.parquet")
    keys = {"dataset": "data", "metrics": metrics, "slices": "region", "confidence": 0.95}
    job = {
        "name": "job",
        "datasets": {name: str(tmp_path / f"{name}-*.parquet") for name in frames},
        "evaluations": {"job": case.KEYS | keys},
    }
    assert_same_run(job, client.scheduler.address)


def test_drift_is_the_same(client, tmp_path):
    sides = {"now": drift_case.sample(900, 1, shift=0.7), "then": drift_case.sample(700, 2)}
    for name, rows in sides.items():
        for at, part in enumerate(rows.sort("region").iter_slices(300)):
            part.write_parquet(tmp_path / f"{name}-{at}.parquet")
    keys = {"task": "drift", "dataset": "now", "reference": "then", "weight": "weight"}
    keys |= {"columns": ["gappy", "product"], "slices": drift_case.SLICES, "confidence": 0.95}
    datasets = {name: str(tmp_path / f"{name}-*.parquet") for name in sides}
    job = {"name": "job", "datasets": datasets, "evaluations": {"job": keys}}
    assert_same_run(job, client.scheduler.address)


@pytest.mark.parametrize("memory", [None, 1000], ids=["held", "partitioned"])
def test_a_join_is_the_same(client, tmp_path, memory):
    frame = predictions("binary", 3_000).with_row_index("id")
    frame.select("id", "y").reverse().write_csv(tmp_path / "outcomes.csv")
    job = config(tmp_path, frame.drop("y"), "binary", join=[{"dataset": "outcomes", "key": "id"}])
    job["datasets"]["outcomes"] = str(tmp_path / "outcomes.csv")
    assert_same_run(job, client.scheduler.address, memory)


def test_paired_models_are_the_same(client, tmp_path):
    frame = predictions("binary", 3_000).with_row_index("id")
    lists = frame.select("id", both=pl.concat_list(1 - pl.col("p") ** 2, pl.col("p") ** 2))
    lists.reverse().write_parquet(tmp_path / "new.parquet")
    job = config(tmp_path, frame.with_columns(model=pl.lit("a")), "binary")
    job["datasets"]["new"] = str(tmp_path / "new.parquet")
    models = {"a": {"score": "p"}, "b": {"dataset": "new", "scores": "both"}}
    job["evaluations"]["job"] |= {"key": "id", "model_column": "model", "models": models}
    assert_same_run(job, client.scheduler.address)


def test_bad_data_gets_the_same_errors(client, tmp_path):
    bad = pl.int_range(pl.len()) % 700 == 5
    frame = predictions("binary", 3_000).with_columns(p=pl.when(bad).then(1.5).otherwise("p"))
    job, errors = config(tmp_path, frame, "binary"), []
    for cluster in (None, client.scheduler.address):
        with pytest.raises(DataError, match="5 of 3,000 rows") as refused:
            metricgate.run(job, store=False, cluster=cluster)
        errors.append(refused.value.problems)
    assert errors[0] == errors[1]


@pytest.mark.parametrize("task_name", ["on_arrival", "split", "walk"])  # the first one reads
def test_a_worker_that_is_killed_part_way_changes_nothing(task_name, client, tmp_path):
    marker = tmp_path / "killed"

    class KillOnce(distributed.WorkerPlugin):
        def transition(self, key, start, finish, **_):
            if finish == "memory" and task_name in str(key):
                try:
                    Path(marker).touch(exist_ok=False)
                except FileExistsError:
                    return
                os.kill(os.getpid(), signal.SIGKILL)

    client.wait_for_workers(2)
    client.register_plugin(KillOnce(), name="kill once")
    try:
        job = config(tmp_path, predictions("binary", 3_000, ties=False), "binary")
        assert_same_run(job, client.scheduler.address)
    finally:
        client.wait_for_workers(2)
        client.unregister_worker_plugin("kill once")
    assert marker.exists()


def one_worker(folder):
    return distributed.LocalCluster(
        n_workers=1,
        processes=False,
        memory_limit=None,
        host="127.0.0.1",
        protocol="tcp",
        dashboard_address="127.0.0.1:0",
        local_directory=folder / "dask",
    )


@pytest.mark.parametrize("fate", ["closed", "paused"])
def test_a_cluster_that_can_no_longer_work_ends_the_run(fate, tmp_path, monkeypatch):
    monkeypatch.setattr("metricgate.engine.cluster._SECONDS_TO_WAIT", 2)
    job = config(tmp_path, predictions("regression"), "regression")
    with one_worker(tmp_path) as cluster:
        (worker,), parts = cluster.workers.values(), Source.parts

        async def befall():
            if fate == "paused":
                worker.status = distributed.Status.paused
            else:
                await worker.close()

        monkeypatch.setattr(Source, "parts", lambda *given: cluster.sync(befall) or parts(*given))
        with pytest.raises(StoreError, match=f"The cluster at {cluster.scheduler_address}"):
            metricgate.run(job, store=tmp_path / "store", cluster=cluster.scheduler_address)
    assert not list(tmp_path.glob("store/runs/*.parquet"))


def test_a_run_waits_for_the_replacement_of_its_only_worker(tmp_path, monkeypatch):
    job = config(tmp_path, predictions("regression"), "regression")
    with one_worker(tmp_path) as cluster:
        parts = Source.parts

        def replace_worker(source, count=1):
            if count > 1:
                cluster.scale(0)
                cluster.sync(cluster._correct_state)
                threading.Timer(1.5, cluster.scale, [1]).start()
            return parts(source, count)

        monkeypatch.setattr(Source, "parts", replace_worker)
        assert_same_run(job, cluster.scheduler_address)


def test_a_local_cluster_starts_by_itself_and_leaves_no_files(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    assert_same_run(config(tmp_path, predictions("regression", 2_000), "regression"), "local")
    assert list(scratch.iterdir()) == []


COUNT_THREADS = """
import os, polars
from metricgate.engine.cluster import connect

if __name__ == "__main__":
    with connect("local") as cluster:
        print(*cluster.client.run(lambda: polars.thread_pool_size()).values())
    print("POLARS_MAX_THREADS" in os.environ)
"""


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs Linux")
def test_local_workers_take_one_allowed_core_each(tmp_path, monkeypatch):
    monkeypatch.delenv("POLARS_MAX_THREADS", raising=False)
    cores = sorted(os.sched_getaffinity(0))[:2]
    (script := tmp_path / "script.py").write_text(
        f"import os; os.sched_setaffinity(0, {cores}){COUNT_THREADS}"
    )
    printed = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    *threads, is_left_set = printed.stdout.split()
    assert (set(threads), is_left_set) == ({"1"}, "False")
    assert len(threads) <= len(cores)


def test_an_address_that_is_none_is_a_config_error(tmp_path):
    job = config(tmp_path, predictions("regression"), "regression")
    with pytest.raises(ConfigError, match="--cluster"):
        metricgate.run(job, store=False, cluster="nonsense://127.0.0.1:1")
