import gzip
import hashlib
import pickle
import random
import threading
import time
from pathlib import Path

import polars as pl
import pytest
from deltalake import write_deltalake

import metricgate
from metricgate.core.errors import DataError
from metricgate.sources.locations.file import find_file
from metricgate.store import open_store
from servers import DUMMY_KEY, DUMMY_SECRET, s3, s3_endpoint  # noqa: F401

ROWS = {"y": ["a", "b"], "p": [0.5, 0.25]}


@pytest.fixture
def bucket(s3):  # noqa: F811
    pytest.importorskip("obstore", reason="needs metricgate[s3]")
    return s3


@pytest.mark.parametrize("suffix", ["parquet", "csv", "jsonl", "arrow"])
def test_one_object(folder, bucket, suffix):
    content = Path(folder.write(f"a.{suffix}", ROWS)).read_bytes()
    url = bucket.put(f"week 1/a.{suffix}", content)
    assert folder.read(url) == ROWS
    [row] = folder.provenance.inputs
    assert (row["path"], row["sha256"]) == (url, hashlib.sha256(content).hexdigest())


@pytest.mark.parametrize("pattern", ["in", "in/", "in/*/*", "**/day=*/a.*"])
def test_a_partitioned_folder(folder, bucket, pattern):
    bucket.put("in/day=1/a.csv.gz", gzip.compress(b"y;p\na;0,5\n"))
    bucket.put("in/day=2%3A0/a.parquet", Path(folder.write("a.parquet", ROWS)).read_bytes())
    bucket.put("in/_SUCCESS", b"")
    bucket.put("in/day=1/", b"")
    bucket.put("input/a.csv", b"y,p\nc,0.1\n")
    read = folder.read(f"{bucket.url}/{pattern}", slices=["day"])
    assert read == {"y": ["a", "a", "b"], "p": [0.5, 0.5, 0.25], "day": ["1", "2:0", "2:0"]}


def test_a_delta_table(folder, bucket):
    write_deltalake(f"{bucket.url}/table", pl.DataFrame(ROWS))
    assert folder.read(f"{bucket.url}/table") == ROWS


def test_an_object_that_changes_during_the_run(folder, bucket):
    source = folder.open(bucket.put("a.csv", b"y,p\n1,0.5\n"))
    bucket.put("a.csv", b"y,p\n1,0.6\n")
    with pytest.raises(DataError, match="changed during the run"):
        folder.scan(source)


@pytest.mark.parametrize("rest", ["/a.csv", "-absent/a.csv"])
def test_a_missing_object_or_bucket(folder, bucket, rest):
    with pytest.raises(DataError, match=f"^{bucket.url}{rest}") as refusal:
        folder.read(bucket.url + rest)
    assert DUMMY_SECRET not in str(refusal.value)


CSV = b"y,p\na,0.5\nb,0.25\n"


def denied():
    from werkzeug import Response

    return Response("<Error><Code>AccessDenied</Code></Error>", 403)


def test_a_second_copy_of_an_object_is_refused(folder, bucket):
    for name in ("a.csv", "b.csv"):
        bucket.put(f"in/{name}", CSV)
    with pytest.raises(DataError, match=r"a\.csv and b\.csv hold the same rows"):
        folder.read(f"{bucket.url}/in")


def test_an_empty_part_is_refused_until_the_export_has_finished(folder, bucket):
    bucket.put("in/part-0", CSV)
    bucket.put("in/part-1", b"")
    with pytest.raises(DataError, match="part-1: it is empty"):
        folder.read(f"{bucket.url}/in")
    bucket.put("in/_SUCCESS", b"")
    assert folder.read(f"{bucket.url}/in") == ROWS


@pytest.mark.parametrize("pattern", ["in", "in/*", "**"])
@pytest.mark.parametrize(
    "marker", ["in", "in/", "in/v1.x", "in/v1.x/", "in/v1.x_$folder$", "in/idle/", "in/idle.csv/"]
)
def test_a_folder_marker_is_passed_over(folder, bucket, marker, pattern):
    bucket.put("in/v1.x/a.csv", CSV)
    bucket.put(marker, b"")
    assert folder.read(f"{bucket.url}/{pattern}") == ROWS
    assert not folder.provenance.warnings


@pytest.mark.parametrize("prefix", ["team a", "a#b", "a?b", "a%20b", "100% é+[1]"])
def test_no_character_of_a_prefix_is_an_escape(folder, bucket, prefix):
    write_deltalake(folder.path / "table", pl.DataFrame(ROWS), partition_by="y")
    for file in filter(Path.is_file, folder.path.rglob("*")):
        bucket.put(f"{prefix}/{file.relative_to(folder.path).as_posix()}", file.read_bytes())
    bucket.put(f"{prefix}/in/a.parquet", Path(folder.write("a.parquet", ROWS)).read_bytes())
    bucket.put("a b/in/a.csv", b"y,p\nc,0.1\n")  # what an escape or a wildcard would lead to
    for rest in ("table", "in", "in/*", "in/a.parquet"):
        assert sorted(folder.read(f"{bucket.url}/{prefix}/{rest}")["p"]) == [0.25, 0.5]


@pytest.mark.parametrize("suffix", ["csv", "parquet", "arrow"])
def test_one_object_needs_no_right_to_list(folder, bucket, suffix):
    url = bucket.put(f"in/a.{suffix}", Path(folder.write(f"a.{suffix}", ROWS)).read_bytes())
    bucket.server.meddle = lambda request, ask: denied() if "list-type" in request.args else ask()
    assert folder.read(url) == ROWS
    with pytest.raises(DataError, match="403 Forbidden"):
        folder.read(f"{bucket.url}/in")


def test_a_prefix_needs_no_right_outside_itself(folder, bucket):
    def allow_one_prefix(request, ask):
        """S3 then also denies that a key is missing, as that is for those who may list all."""
        response, prefix = ask(), request.args.get("prefix", "in/day=1/")
        return response if response.status_code != 404 and "in/day=1/" in prefix else denied()

    bucket.put("in/day=1/a.csv", CSV)
    bucket.put("in/day=1/idle/", b"")
    bucket.server.meddle = allow_one_prefix
    assert folder.read(f"{bucket.url}/in/day=1") == ROWS


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("metricgate.system.s3.SILENCE_SECONDS", 0.5)
    monkeypatch.setattr("metricgate.system.s3.RETRY_SECONDS", 0)


def send_bodies(bucket, pieces):
    def meddle(request, ask):
        response = ask()
        if request.method == "GET" and "list-type" not in request.args:
            response.response = pieces(response.get_data())
        return response

    bucket.server.meddle = meddle


def test_a_download_may_take_longer_than_any_timeout(bucket, impatient, monkeypatch):
    def trickle(body):
        for n in range(len(body)):
            time.sleep(0.05)
            yield body[n : n + 1]

    monkeypatch.setenv("AWS_TIMEOUT", "200ms")  # stands in for the 30 seconds of obstore
    file = find_file(bucket.put("a.csv", CSV), "a.csv")
    send_bodies(bucket, trickle)
    assert file.sha256() == hashlib.sha256(CSV).hexdigest()


def test_a_broken_download_goes_on_where_it_was(bucket, impatient):
    def break_off(body):
        yield body[: 3 << 19]
        if len(body) > 3 << 19:
            raise ConnectionError

    content = random.Random(0).randbytes(3 << 20)
    file = find_file(bucket.put("a.csv", content), "a.csv")
    send_bodies(bucket, break_off)
    assert file.sha256() == hashlib.sha256(content).hexdigest()


def test_a_stalled_download_ends(folder, bucket, impatient):
    def stall(body):
        yield body[:1]
        over.wait(60)

    over, url = threading.Event(), bucket.put("a.csv", CSV)
    send_bodies(bucket, stall)
    with pytest.raises(DataError, match="cannot be read: the server fell silent"):
        folder.read(url)
    over.set()


@pytest.mark.parametrize("prefix", ["plain", "team a"])
def test_a_run_has_one_identity_for_all_inputs_and_the_store(folder, bucket, monkeypatch, prefix):
    root = f"{bucket.url}/{prefix}"
    write_deltalake(f"{root}/table", pl.DataFrame(ROWS))
    bucket.put(f"{prefix}/a.csv", CSV)
    bucket.put(f"{prefix}/a.parquet", Path(folder.write("a.parquet", ROWS)).read_bytes())
    profiles = "".join(
        f"[{name}]\naws_access_key_id = {name}-key\naws_secret_access_key = {DUMMY_SECRET}\n"
        for name in ("default", "nightly")
    )
    monkeypatch.setenv("HOME", str(folder.path))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", folder.write(".aws/credentials", profiles))
    monkeypatch.setenv("AWS_PROFILE", "nightly")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    names = {"delta": "table", "text": "a.csv", "typed": "a.parquet"}
    keys = {"task": "binary", "truth": "y", "score": "p", "positive": "a"}
    config = {
        "name": "test",
        "store": f"{root}/results",
        "datasets": {name: f"{root}/{file}" for name, file in names.items()},
        "evaluations": {name: {"dataset": name, **keys} for name in names},
    }
    bucket.server.keys.clear()
    run = metricgate.run(config, keep_inputs=True)
    assert open_store(config["store"]).read("test").run_id == run.run_id
    assert bucket.server.keys == {"nightly-key"}


def test_a_worker_reads_with_the_keys_of_the_run(folder, bucket, monkeypatch):
    bucket.put("in/a.csv", CSV)
    bucket.put("in/b.parquet", Path(folder.write("a.parquet", ROWS)).read_bytes())
    source = folder.open(f"{bucket.url}/in")
    sent = pickle.dumps(source.parts())
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "the-workers-own")
    bucket.server.keys.clear()
    assert sum(len(batch) for part in pickle.loads(sent) for batch in part.batches(10)) == 4
    assert bucket.server.keys == {DUMMY_KEY}


def test_without_credentials_only_a_public_bucket_is_asked(folder, bucket, monkeypatch):
    url = bucket.put("a.parquet", Path(folder.write("a.parquet", ROWS)).read_bytes())
    bucket.client.put_object_acl(Bucket=bucket.name, Key="a.parquet", ACL="public-read")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with pytest.raises(DataError, match="there are no AWS credentials"):
        folder.read(url)
    monkeypatch.setenv("AWS_SKIP_SIGNATURE", "true")
    assert folder.read(url) == ROWS


def test_a_role_that_only_deltalake_would_take_is_refused(folder, bucket, monkeypatch):
    url = bucket.put("a.csv", CSV)
    monkeypatch.setenv("AWS_IAM_ROLE_ARN", "arn:aws:iam::123456789012:role/other")
    with pytest.raises(DataError, match="AWS_IAM_ROLE_ARN would apply to Delta logs alone"):
        folder.read(url)
