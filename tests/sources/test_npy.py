import gzip
import io
import pickle

import numpy as np
import polars as pl
import pytest

from metricgate.core.errors import DataError
from metricgate.core.job import ReadOptions
from metricgate.sources.formats.readers import Request
from metricgate.sources.small_table import open_table

ROWS = np.array([[1, 0.25], [0, 0.5], [1, 0.75]])
NAMED = {"columns": ["y", "p"]}


def saved(*arrays, save=np.save):
    content = io.BytesIO()
    for array in arrays:
        save(content, array)
    return content.getvalue()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f8", ">f8", ">f4", "f2"])
def test_named_columns_in_any_order_of_bytes_and_cells(folder, dtype, order, pack):
    path = folder.write("data", pack(saved(np.array(ROWS, dtype, order=order))))
    source = folder.open({"path": path, "read": NAMED})
    rows = folder.scan(source, parts=2, batch_rows=1)
    assert rows.select("y", "p").rows() == [(1, 0.25), (0, 0.5), (1, 0.75)]
    assert source.locate(rows["__row"][2]) == "row 3"


@pytest.mark.parametrize(
    ("array", "dtype"),
    [
        (np.asfortranarray(ROWS), pl.Array(pl.Float64, 2)),
        (np.array([["a", "bé"]]), pl.Array(pl.String, 2)),
        (np.array([3, 1], ">i2"), pl.Int16),
        (np.array(["cat", "é"], ">U3"), pl.String),
        (np.array([b"cat", b"a"]), pl.Binary),
        (np.array([True, False]), pl.Boolean),
        (np.array(["2025-03-01T10:00:01"], "M8[s]"), pl.Datetime("us")),
    ],
)
def test_an_array_is_one_column_named_value(folder, array, dtype):
    reader = open_table(folder.write("a.npy", saved(array)), ReadOptions(), {}).pieces[0].reader
    (batch,) = reader.batches(Request([0], 10))
    assert (list(reader.names), reader.dtypes, batch.dtypes) == (["value"], [dtype], [dtype])
    assert batch.to_series().to_list() == array.tolist()


def test_a_structured_array_names_its_columns(folder):
    array = np.array(
        [("a", 0.5, 1j, [1, 2])], [("y", "U1"), ("p", ">f8"), ("得", "c8"), ("v", "i1", 2)]
    )
    with pytest.warns(UserWarning, match="format 3.0"):
        content = saved(array)
    assert folder.read_text(content, "data.npy") == {"y": ["a"], "p": [0.5]}
    with pytest.raises(DataError, match="its type is complex64"):
        folder.read_text(content, "data.npy", slices=["得"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (saved(np.array(["a", None])), "pickled Python objects"),
        (saved(np.zeros(1, [("y", "O")])), "pickled Python objects"),
        (pickle.dumps(ROWS), "it is a Python pickle"),
        (saved(ROWS, save=np.savez_compressed), r"an \.npz archive"),
        (saved(ROWS, ROWS), "more after its first array"),
        (saved(ROWS)[:-8], "cannot be read as a NumPy array"),
        (saved(np.zeros((2, 2, 2))), r"its shape is \(2, 2, 2\)"),
        (saved(np.zeros((2, 3))), "it has 3 columns, but .* names 2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_one_plain_array_is_refused(folder, content, message):
    with pytest.raises(DataError, match=message):
        folder.read_text(content, "data.npy", NAMED)
