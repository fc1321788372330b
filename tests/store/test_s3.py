import io
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import polars as pl
import pytest

from metricgate.core.errors import ConfigError, StoreError
from metricgate.language.nodes import Call
from metricgate.store import digest, open_store
from servers import DUMMY_SECRET, s3, s3_endpoint  # noqa: F401
from store.stored_runs import day, make_inputs, make_job, make_run

# ruff: noqa: F811


def test_a_store_in_s3_serves_racing_writers_rules_and_compact(s3):
    location = f"{s3.url}/team a/results/"
    store = open_store(location)
    with pytest.raises(ConfigError, match="no run"):
        store.read("churn")

    def write(number):
        return open_store(location).append(make_run(make_job(day(number)), recall=number / 10))

    store.admit(make_job())
    with ThreadPoolExecutor() as pool:
        assert sorted(run.version for run in pool.map(write, [1, 2])) == [1, 2]
    assert store.compact(timedelta(0)).files_after == 5
    run = store.read("churn")
    assert digest(run) == run.record["digest"]
    job = make_job(day(3))
    history = store.history(job, make_inputs(scored="new"))
    assert (
        history.look_up(Call("previous"), job.evaluations[0], ["recall"]).metrics["value"][0] == 0.2
    )


def test_files_are_kept_in_s3(s3, tmp_path):
    store = open_store(f"{s3.url}/team a/results")
    rows = pl.DataFrame({"row": [3], "reason": ["p is 1.7"]})
    key = store.put_set_aside(rows).removeprefix(f"{s3.url}/")
    content = s3.client.get_object(Bucket=s3.name, Key=key)["Body"].read()
    assert pl.read_parquet(io.BytesIO(content)).equals(rows)

    (tmp_path / "copy").write_bytes(content)
    (entry,) = store.put_kept_inputs({"scored": tmp_path / "copy"})
    assert store.fetch_kept_input(entry, tmp_path).read_bytes() == content
    s3.client.delete_object(Bucket=s3.name, Key=f"team a/results/{entry['path']}")
    assert store.fetch_kept_input(entry, tmp_path) is None


def test_a_prefix_that_holds_other_files_never_becomes_a_table(s3):
    s3.put("metrics/2025/report.csv", b"mine")
    with pytest.raises(StoreError, match="holds files but is no Delta table"):
        open_store(s3.url).append(make_run())


def test_a_missing_bucket_is_named_and_the_secret_is_not(s3):
    with pytest.raises(StoreError, match=f"{s3.url}-gone/results") as raised:
        open_store(f"{s3.url}-gone/results").append(make_run())
    assert DUMMY_SECRET not in str(raised.value)


def keys_in(bucket):
    listing = bucket.client.list_objects_v2(Bucket=bucket.name)
    return [entry["Key"] for entry in listing.get("Contents", ())]


@pytest.mark.parametrize("prefix", ["a#b", "a?b é", "a%20b"])
def test_a_store_lies_under_its_prefix_as_that_is_written(s3, prefix):
    store = open_store(f"{s3.url}/{prefix}/results")
    run = store.append(make_run())
    store.put_set_aside(pl.DataFrame({"row": [3]}))
    assert digest(store.read("churn")) == run.record["digest"]
    assert all(key.startswith(f"{prefix}/results/") for key in keys_in(s3))


def ignore_conditions(request, ask):
    request.environ.pop("HTTP_IF_NONE_MATCH", None)
    return ask()


@pytest.mark.parametrize(
    "write",
    [
        lambda store: store.append(make_run()),
        lambda store: store.put_set_aside(pl.DataFrame({"row": [3]})),
        lambda store: store.put_kept_inputs({"scored": __file__}),
    ],
)
def test_a_server_that_ignores_if_none_match_is_refused_and_left_empty(s3, write):
    s3.server.meddle = ignore_conditions
    with pytest.raises(StoreError, match="the server ignores If-None-Match"):
        write(open_store(f"{s3.url}/results"))
    assert keys_in(s3) == []


def test_each_writer_checks_the_server_with_one_request_and_a_reader_with_none(s3, monkeypatch):
    def note_puts(request, ask):
        if request.method == "PUT":
            puts.append((request.path.rpartition("/")[2], "If-None-Match" in request.headers))
        return ask()

    puts = []
    open_store(s3.url).append(make_run())
    s3.server.meddle = note_puts
    open_store(s3.url).read("churn")
    assert puts == []
    monkeypatch.setenv("AWS_S3_ALLOW_UNSAFE_RENAME", "true")  # as older guides advise
    open_store(s3.url).append(make_run())
    assert [name for name, _ in puts].count("_conditional_writes") == 1
    assert {is_conditional for name, is_conditional in puts if name.startswith("000")} == {True}
    s3.server.meddle = ignore_conditions  # as when a store is copied to another provider
    with pytest.raises(StoreError, match="ignores If-None-Match"):
        open_store(s3.url).append(make_run())
