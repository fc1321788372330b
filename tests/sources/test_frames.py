import hashlib
import json
import struct
from datetime import date

import polars as pl
import pytest
from arro3.core import Table

from metricgate.core.errors import ConfigError
from metricgate.sources.provenance import digest
from metricgate.sources.rows import stream

ROWS = {"y": ["a", None, "b"], "p": [0.5, 0.25, None]}


def sha256(frame):
    return digest.digest_rows(pl.LazyFrame(frame), 1000)[0]


@pytest.mark.parametrize(
    "form", [pl.DataFrame, pl.LazyFrame, lambda rows: Table.from_arrow(pl.DataFrame(rows))]
)
def test_polars_and_arrow_frames(folder, form):
    assert folder.read({}, frames={"data": form(ROWS)}) == ROWS
    assert folder.provenance.inputs[0]["sha256"] == sha256(ROWS)
    assert folder.places()[1] == "row 2"


def test_pandas_frames(folder):
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame(ROWS)
    assert folder.read({}, frames={"data": frame}) == ROWS
    assert folder.provenance.inputs[0]["sha256"] == sha256(ROWS)
    frame = frame.assign(mixed=[1, "x", None], n=pandas.array([1, None, 3]), k=[7, 8, 9])
    frame = frame.astype({"y": "category"}).set_index("k")
    read = folder.read({}, frames={"data": frame}, slices=["mixed", "n", "k"])
    assert read == {**ROWS, "mixed": ["1", "x", None], "n": [1, None, 3], "k": [7, 8, 9]}


def test_what_is_no_frame_is_refused(folder):
    with pytest.raises(ConfigError, match="not int"):
        folder.read({}, frames={"data": 3})


def test_the_hash_is_plain_sha256_of_the_values():
    streams = {
        "missing:n": b"\0\1",
        "integer:n": struct.pack("<q", -2),
        "missing:s": b"\0\0",
        "lengths:s": struct.pack("<qq", 2, 1),
        "text:s": "éx".encode(),
    }
    digests = {key: hashlib.sha256(content).hexdigest() for key, content in streams.items()}
    expected = hashlib.sha256(json.dumps(digests, sort_keys=True).encode()).hexdigest()
    assert sha256({"s": ["é", "x"], "n": [-2, None]}) == expected


def test_the_hash_ignores_batches_and_storage(monkeypatch):
    frame = pl.DataFrame(
        {
            **ROWS,
            "n": [1, 2, 3],
            "day": [date(2025, 1, 1), None, None],
            "lists": [[1], [], None],
            "record": [{"a": b"x"}, None, {"a": None}],
        }
    )
    expected = sha256(frame)
    monkeypatch.setattr(digest, "stream", lambda rows, _: stream(rows, 1))
    stored_otherwise = frame.cast({"y": pl.Categorical, "p": pl.Float32, "n": pl.UInt8})
    assert sha256(stored_otherwise.select(reversed(frame.columns))) == expected


def test_the_hash_tells_near_things_apart():
    columns = [["ab", "c"], ["a", "bc"], ["", None], [None, ""], [0, 1], [0.0, 1.0], ["0", "1"]]
    columns += [[float("nan"), 1.0], [[1, 2], []], [[1], [2]], [False, True]]
    assert len({sha256({"a": column}) for column in columns}) == len(columns)
