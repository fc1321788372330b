import hashlib
import random
from dataclasses import replace

import polars as pl
import pytest
from deltalake import DeltaTable, write_deltalake
from polars.testing import assert_frame_equal

from metricgate.core.errors import ConfigError, StoreError
from metricgate.core.tables import EVALUATION, FORMAT_VERSION, SCHEMAS
from metricgate.store import delta, digest, open_store, reading
from store.stored_runs import day, make_job, make_run


@pytest.mark.parametrize("rows_at_once", [10, 100_000])
def test_a_run_reads_back_as_it_was_appended(store, rows_at_once, monkeypatch):
    monkeypatch.setattr(reading, "_MOST_ROWS_AT_ONCE", rows_at_once)
    stored = store.append(make_run(slices=5000))
    read = store.read("churn")
    for table in SCHEMAS:
        assert_frame_equal(getattr(read, table), getattr(stored, table))
    assert read.record["digest"] == digest(read)
    assert read.record["format_version"] == FORMAT_VERSION
    assert store.read("churn", skipped=["rows"]).metrics["rows"].count() == 0
    DeltaTable(f"{store.location}/metrics").update({"rows": "-1"}, predicate="position = 7")
    assert not store.read_unchecked("churn", skipped=["rows"]).is_intact


def test_many_rows_are_written_in_several_commits(store, monkeypatch):
    monkeypatch.setattr("metricgate.store.store._ROWS_PER_COMMIT", 40)
    run = make_run(slices=100)
    stored = store.append(run)
    assert DeltaTable(f"{store.location}/metrics").version() >= run.metrics.height / 40 > 2
    assert_frame_equal(store.read("churn").metrics, stored.metrics)


def test_versions_count_for_each_name(store):
    names = ["a", "b", "a", "it's' OR 1=1 --", "a", "b"]
    versions = [store.append(make_run(make_job(name=name))).version for name in names]
    assert versions == [1, 1, 2, 1, 3, 2]
    assert store.runs(names[3])["name"].to_list() == [names[3]]


def test_the_version_of_a_deleted_run_is_not_given_again(store):
    store.append(make_run())
    store.append(make_run())
    DeltaTable(f"{store.location}/runs").delete("version = 2")
    assert store.append(make_run()).version == 3


def test_versions_go_on_in_a_store_that_was_copied_row_by_row(store, tmp_path):
    store.append(make_run())
    for table in SCHEMAS:
        write_deltalake(tmp_path / "copy" / table, pl.read_delta(f"{store.location}/{table}"))
    assert open_store(tmp_path / "copy").append(make_run()).version == 2


def test_a_run_is_found_by_series_version_or_id(store):
    german, french = ({"country": country} for country in ("DE", "FR"))
    first = store.append(make_run(make_job(params=german)))
    store.append(make_run(make_job(params=french)))
    store.append(make_run(make_job(params=german), status="error"))
    last = store.append(make_run(make_job(params=german)))
    assert store.read("churn").version == 4
    assert store.read("churn", params=french).version == 2
    assert store.read("churn", "2", params=german).version == 2
    assert store.read("churn", 3).metrics.is_empty()
    assert store.read("churn", first.run_id).version == 1
    assert store.read("churn", first.run_id[:-3]).version == 1
    assert store.run_before(last).version == 1
    with pytest.raises(ConfigError, match="no run before version 1"):
        store.run_before(first)
    with pytest.raises(ConfigError, match="fits 4 runs"):
        store.read("churn", "")
    for which in (0, 5, "9" * 30, "' OR '1'='1"):
        with pytest.raises(ConfigError, match="latest version is 4"):
            store.read("churn", which)
    with pytest.raises(ConfigError, match='Did you mean "churn"'):
        store.read("chrun")
    with pytest.raises(ConfigError, match=r'no run with the params.*"IT"'):
        store.read("churn", params={"country": "IT"})


def test_reading_creates_nothing(store, tmp_path):
    with pytest.raises(ConfigError, match="no run"):
        store.read("churn")
    with pytest.raises(ConfigError, match="no store"):
        store.compact()
    assert not list(tmp_path.iterdir())


def test_a_metric_over_time_is_in_order_of_as_of_and_marks_reruns(store):
    for number, recall in [(2, 0.2), (1, 0.1), (2, 0.3)]:
        store.append(make_run(make_job(day(number)), recall=recall))
    store.append(make_run(make_job(day(2)), status="error"))
    rows = store.metric_history("churn", ["recall"]).select("version", "value", "superseded")
    assert rows.rows() == [(2, 0.1, False), (1, 0.2, True), (3, 0.3, False)]
    assert store.runs("churn")["superseded"].to_list() == [True, False, False, False]
    assert store.metric_history("churn", ["recall"], slice=None).height == 3 * 3
    with pytest.raises(ConfigError, match='Did you mean "recall"'):
        store.metric_history("churn", ["recal"])
    with pytest.raises(ConfigError, match='on the slice "region=7"'):
        store.metric_history("churn", ["recall"], slice="region=7")


def test_a_newer_format_is_refused_and_left_alone(store):
    newer = store.append(make_run()).runs.with_columns(format_version=pl.col("format_version") + 1)
    write_deltalake(f"{store.location}/runs", newer, mode="append")
    for action in (lambda: store.read("churn"), lambda: store.append(make_run()), store.compact):
        with pytest.raises(StoreError, match=r"format_version 3.*Upgrade"):
            action()
    assert DeltaTable(f"{store.location}/metrics").version() == 1


def test_a_store_written_before_a_column_was_added_takes_new_runs(store, monkeypatch):
    fields = [field for field in EVALUATION.fields if field.name != "baseline"]
    older = {**SCHEMAS["runs"], "evaluations": pl.List(pl.Struct(fields))}
    del older["joins"]
    with monkeypatch.context() as patch:
        patch.setitem(SCHEMAS, "runs", pl.Schema(older))
        patch.setitem(delta.STORED, "runs", pl.Schema(older))
        first = store.append(make_run())
    assert digest(store.read("churn")) == first.record["digest"]
    run = make_run()
    joins = pl.Series("joins", [[{"coverage": 0.5}]], run.runs["joins"].dtype)
    second = store.append(replace(run, runs=run.runs.with_columns(joins)))
    store.compact()
    for stored in (first, second):
        assert digest(store.read("churn", stored.version)) == stored.record["digest"]


@pytest.mark.parametrize("seed", range(3))
def test_awkward_values_keep_their_digest(store, seed):
    pick = random.Random(seed).choice
    texts = [None, "", "é\0'", "long " * 99]
    numbers = [None, 0.0, -0.0, 5e-324, 1.7e308, 0.1]
    rows = [
        {
            "slice": pick(texts),
            "value": pick(numbers),
            "slice_values": pick([None, [], [pick(texts)], [pick(texts), pick(texts)]]),
        }
        for _ in range(200)
    ]
    metrics = pl.DataFrame(rows, schema=SCHEMAS["metrics"])
    pieces = pl.concat([metrics.slice(7, 50), metrics.slice(120)], rechunk=False)
    runs = [store.append(replace(make_run(), metrics=frame)) for frame in (pieces, metrics)]
    store.compact()
    for stored in runs:
        read = store.read("churn", stored.version)
        assert_frame_equal(read.metrics, stored.metrics, check_exact=True)
        assert digest(read) == stored.record["digest"]


def test_a_folder_that_holds_other_files_never_becomes_a_table(tmp_path):
    (tmp_path / "runs" / "monday").mkdir(parents=True)
    with pytest.raises(StoreError, match="runs holds files but is no Delta table"):
        open_store(tmp_path).append(make_run())
    assert [path.name for path in (tmp_path / "runs").iterdir()] == ["monday"]


def test_a_store_that_cannot_be_used_says_where(tmp_path):
    (tmp_path / "file").write_text("not a folder")
    with pytest.raises(StoreError, match="file: the store could not be written"):
        open_store(tmp_path / "file").append(make_run())
    with pytest.raises(ConfigError, match="cannot hold"):
        open_store(tmp_path / "results [old]")
    with pytest.raises(ConfigError, match="a folder or an s3"):
        open_store("ftp://127.0.0.1/results")


def test_a_path_may_hold_spaces_accents_and_wildcards(tmp_path):
    store = open_store(tmp_path / "ré sultats #1 100%20 *?")
    store.append(make_run())
    assert store.read("churn").metrics.height == 6


def test_files_are_kept_once_for_each_content(store, tmp_path):
    rows = pl.DataFrame({"row": [3], "reason": ["p is 1.7"]})
    path = store.put_set_aside(rows)
    assert store.put_set_aside(rows) == path
    assert_frame_equal(pl.read_parquet(path), rows)

    copy = tmp_path / "copy.parquet"
    rows.write_parquet(copy)
    first, second = store.put_kept_inputs({"a": copy, "b": copy})
    assert first["sha256"] == hashlib.sha256(copy.read_bytes()).hexdigest()
    assert first["path"] == second["path"]
    kept = store.fetch_kept_input(first, tmp_path)
    assert kept.read_bytes() == copy.read_bytes()
    kept.write_bytes(b"other")
    assert store.fetch_kept_input(first, tmp_path) is None


def test_the_digest_notices_any_changed_cell():
    run = make_run()
    changes = [
        ("metrics", run.metrics.with_columns(pl.col("value") + 2e-16)),
        ("metrics", run.metrics.with_columns(pl.col("value").fill_null(0))),
        ("metrics", run.metrics.with_columns(pl.col("value").reverse())),
        ("metrics", run.metrics.with_columns(low="value", value="low")),
        ("metrics", run.metrics.head(-1)),
        ("checks", run.checks.clear()),
        ("checks", run.checks.with_columns(evaluation=pl.lit("mai"), model=pl.lit("nmodel"))),
        ("checks", run.checks.with_columns(referenced_runs=pl.lit([], pl.List(pl.String)))),
        ("runs", run.runs.with_columns(status=pl.lit("warn"))),
        ("runs", run.runs.with_columns(as_of=day(2))),
        ("runs", make_run(make_job(truth="z")).runs),
    ]
    digests = {digest(replace(run, **{table: rows})) for table, rows in changes}
    assert len(digests - {digest(run)}) == len(changes)


def test_the_digest_outlives_a_new_empty_column():
    run = make_run()
    wider = replace(run, metrics=run.metrics.with_columns(added=pl.lit(None, pl.Float64)))
    assert digest(wider) == digest(run)
