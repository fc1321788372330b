import gzip
import hashlib
from pathlib import Path

import polars as pl
import pytest
from deltalake import write_deltalake

from metricgate.errors import DataError
from servers import DUMMY_SECRET, s3, s3_endpoint  # noqa: F401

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
