import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest
from deltalake import DeltaTable

from metricgate.core.errors import StoreError
from metricgate.store import compaction, delta, digest, open_store
from store.stored_runs import make_job, make_run

ROOT = Path(__file__).parents[2]
NO_GRACE = timedelta(0)


def assert_whole(store, count):
    assert store.runs("churn")["version"].to_list() == list(range(1, count + 1))
    for version in range(1, count + 1):
        run = store.read("churn", version)
        assert digest(run) == run.record["digest"]


def ids_in(store, table):
    return set(pl.read_delta(f"{store.location}/{table}")["run_id"])


def fail_to_commit(store, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(delta, "append_if_unchanged", full_disk)
        with pytest.raises(StoreError, match="No space left"):
            store.append(make_run(recall=0.1))


def test_racing_writers_and_a_compaction_lose_nothing(store):
    def write(_):
        return [open_store(store.location).append(make_run()).version for _ in range(3)]

    with ThreadPoolExecutor(5) as pool:
        versions = pool.map(write, range(4))
        store.admit(make_job())
        store.compact(NO_GRACE)
        assert sorted(version for each in versions for version in each) == list(range(1, 13))
    assert_whole(store, 12)


def test_a_run_that_never_committed_is_invisible_and_compacted_away(store, monkeypatch):
    first = store.append(make_run())
    fail_to_commit(store, monkeypatch)
    second = store.append(make_run())
    assert store.metric_history("churn", ["recall"])["value"].to_list() == [0.8, 0.8]

    assert store.compact().abandoned_runs == 0
    assert len(ids_in(store, "metrics")) == 3
    done = store.compact(NO_GRACE)
    assert (done.abandoned_runs, done.files_after) == (1, 5)
    for table in delta.DETAILS:
        assert ids_in(store, table) == {first.run_id, second.run_id}
    assert_whole(store, 2)


@pytest.mark.parametrize(("grace", "abandoned"), [(timedelta(hours=1), 0), (NO_GRACE, 1)])
def test_a_run_stays_whole_when_compact_comes_just_before_its_commit(
    store, monkeypatch, grace, abandoned
):
    commit, compactions = delta.append_if_unchanged, []

    def commit_late(*arguments):
        monkeypatch.undo()
        compactions.append(open_store(store.location).compact(grace))
        return commit(*arguments)

    monkeypatch.setattr(delta, "append_if_unchanged", commit_late)
    stored = store.append(make_run())
    assert compactions[0].abandoned_runs == abandoned
    assert ids_in(store, "metrics") == {stored.run_id}
    assert_whole(store, 1)


def test_a_run_stays_whole_when_compact_deletes_rows_from_under_its_write(store, monkeypatch):
    fail_to_commit(store, monkeypatch)
    append, compacted = delta.append, []

    def append_late(table, rows):
        if "curve" in rows.columns and not compacted:
            compacted.append(open_store(store.location).compact(NO_GRACE))
        return append(table, rows)

    monkeypatch.setattr(delta, "append", append_late)
    store.append(make_run())
    assert compacted[0].abandoned_runs >= 1
    assert_whole(store, 1)


def test_a_run_that_commits_just_before_compact_gives_up_on_it_is_spared(store, monkeypatch):
    commit = delta.append_if_unchanged
    waiting = []

    def hold(*arguments):
        waiting.append(arguments)
        return True

    def let_it_land_first(*arguments):
        monkeypatch.undo()
        assert commit(*waiting[0])
        return commit(*arguments)

    monkeypatch.setattr(delta, "append_if_unchanged", hold)
    store.append(make_run())
    monkeypatch.setattr(delta, "append_if_unchanged", let_it_land_first)
    assert store.compact(NO_GRACE).abandoned_runs == 0
    assert_whole(store, 1)


@pytest.mark.parametrize("raises", [True, False])
def test_a_commit_that_lands_unacknowledged_is_not_repeated(store, monkeypatch, raises):
    commit = delta.append_if_unchanged

    def lose_the_answer(*arguments):
        commit(*arguments)
        if raises:
            raise OSError("connection reset")
        return False

    monkeypatch.setattr(delta, "append_if_unchanged", lose_the_answer)
    assert store.append(make_run()).version == 1
    assert_whole(store, 1)


def test_a_commit_that_can_never_land_is_not_tried_for_ever(store, monkeypatch):
    fail_to_commit(store, monkeypatch)
    DeltaTable(f"{store.location}/metrics").alter.set_table_properties({"delta.appendOnly": "true"})
    with pytest.raises(StoreError, match="append-only"):
        store.compact(NO_GRACE)


def test_a_store_whose_creation_was_cut_short_is_completed(store):
    delta.create(store.location, "metrics")
    log = Path(store.location, "checks", "_delta_log")
    log.mkdir(parents=True)
    (log / "00000000000000000000.json#1").write_text('{"protocol": {"minRea')
    store.append(make_run())
    assert_whole(store, 1)


def test_small_files_are_merged_without_being_asked(store, monkeypatch):
    monkeypatch.setattr(compaction, "MERGES", {3: 1 << 20})
    for _ in range(7):
        store.append(make_run())
    for table in delta.STORED:
        assert len(DeltaTable(f"{store.location}/{table}").file_uris()) <= 3
    assert_whole(store, 7)


def test_compact_deletes_replaced_files_only_once_readers_are_done(store, monkeypatch):
    store.append(make_run(slices=5000))
    store.append(make_run(slices=5000))
    assert store.compact() == compaction.Compaction(10, 5, 0, 0)
    monkeypatch.setattr(compaction, "READER_HOURS", 0)
    assert store.compact().deleted_files == 10
    assert len(list(Path(store.location).glob("*/*.parquet"))) == 5
    assert_whole(store, 2)


FILL_THE_DISK = """
import resource, sys
from metricgate.core.errors import StoreError
from metricgate.store import compaction, open_store
from store.stored_runs import make_job, make_run

compaction.MERGES = {2: 1 << 20}
for room in [0, 500, 1500, 3000, 5000, 8000, 12000, 20000, 40000]:
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
    try:
        print(open_store(sys.argv[1]).append(make_run()).version)
    except StoreError:
        print("refused")
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_disk_that_fills_at_any_step_leaves_only_whole_runs(store):
    command = [sys.executable, "-c", FILL_THE_DISK, store.location]
    output = subprocess.run(command, cwd=ROOT / "tests", capture_output=True, text=True, check=True)
    answers = output.stdout.split()
    stored = [answer for answer in answers if answer != "refused"]
    assert 0 < len(stored) < len(answers)
    assert store.append(make_run()).version == len(stored) + 1
    assert_whole(store, len(stored) + 1)


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_processes_that_race_and_are_killed():
    counts = ["--processes", "3", "--runs", "2", "--kills", "4"]
    command = [sys.executable, ROOT / "benchmarks" / "durability.py", *counts]
    output = subprocess.run(command, capture_output=True, text=True)
    assert output.returncode == 0, output.stdout + output.stderr
    assert "versions 1 to 6" in output.stdout
