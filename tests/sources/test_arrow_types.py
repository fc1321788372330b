import pickle
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from metricgate.core.errors import DataError
from metricgate.engine.runner import run_job
from metricgate.sources import unparsed_column
from metricgate.sources.formats.arrow import open_columnar
from metricgate.sources.formats.readers import Request
from metricgate.sources.locations.file import File
from metricgate.sources.provenance.digest import digest_rows
from servers import s3, s3_endpoint  # noqa: F401

ROWS = {"y": [1, 0], "p": [0.75, 0.25]}
IDS = [UUID("123e4567-e89b-42d3-a456-426614174000"), UUID(int=5)]
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def periods(frequency):
    return pd.period_range("2025-12-31", periods=2, freq=frequency)


# Each column, and what it gives as a slice. None if it cannot be one.
COLUMNS = {
    "offset": (pa.array([0, None], pa.timestamp("us", "+05:30")), [EPOCH, None]),
    "uuid": (pa.array([each.bytes for each in IDS], pa.uuid()), list(map(str, IDS))),
    "bytes": (pa.array([b"sixteen letters!", "é".encode()]), ["sixteen letters!", "é"]),
    "json": (pa.array(["{}", None], pa.json_()), ["{}", None]),
    "bool8": (pa.array([2, 0], pa.int8()).cast(pa.bool8()), [True, False]),
    "decimal256": (pa.array([Decimal("1.5"), None], pa.decimal256(50, 1)), ["1.5", None]),
    "days": (pa.array(periods("D").array), [date(2025, 12, 31), date(2026, 1, 1)]),
    "months": (pa.array(periods("M").array), ["2025-12", "2026-01"]),
    "quarters": (pa.array(periods("Q").array), ["2025Q4", "2026Q1"]),
    "years": (pa.array(periods("Y").array), [2025, 2026]),
    "weeks": (pa.array(periods("W").array), None),
    "image": (pa.array([b"\x89PNG", None]), None),
    "map": (pa.array([[("a", 1)], None], pa.map_(pa.string(), pa.int8())), None),
    "list view": (pa.array([[1], []], pa.list_view(pa.int8())), None),
    "nested offset": (pa.array([[0], []], pa.list_(pa.timestamp("s", "-03:30"))), None),
    "tensor": (pa.array([[1], [2]], pa.fixed_shape_tensor(pa.int8(), [1])), ["1", "2"]),
}
NOT_IN_PARQUET = {
    "interval": (pa.array([pa.MonthDayNano([0, 2, 0]), None]), ["2 days", None]),
    "runs": (pa.RunEndEncodedArray.from_arrays([2], ["a"]), ["a", "a"]),
    "union": (pa.UnionArray.from_sparse(pa.array([0, 0], pa.int8()), [pa.array([1, 2])]), None),
}
CASES = [(name, "parquet") for name in COLUMNS] + [
    (name, form) for name in COLUMNS | NOT_IN_PARQUET for form in ("arrow", "arrows", "frame")
]


@pytest.mark.parametrize(("name", "form"), CASES)
def test_an_unusual_column_matters_only_when_it_is_used(folder, capfd, name, form):
    cells, expected = (COLUMNS | NOT_IN_PARQUET)[name]
    table, path = pa.table({"x": cells, **ROWS}), str(folder.path / f"data.{form}")
    if form == "parquet":
        pq.write_table(table, path)
    elif form != "frame":
        with (pa.ipc.new_file if form == "arrow" else pa.ipc.new_stream)(path, table.schema) as out:
            out.write_table(table)
    data = {"data": {}, "frames": {"data": table}} if form == "frame" else {"data": path}
    assert folder.read(**data) == ROWS
    if expected:
        assert folder.read(**data, slices=["x"])["x"] == expected
    else:
        with pytest.raises(DataError, match=r"x (cannot be used|must hold single|holds bytes)"):
            folder.read(**data, slices=["x"])
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("cell", ["n::VARIANT", "INTERVAL 3 DAY", "MAP {'a': n}"])
def test_what_duckdb_writes_is_read_in_parts_by_any_process(folder, cell):
    path = str(folder.path / "data.parquet")
    duckdb.sql(f"COPY (SELECT {cell} x, n y, 0.5 p FROM range(150000) t(n)) TO '{path}'")
    parts = pickle.loads(pickle.dumps(folder.open(path).parts(4)))
    rows = pl.concat(batch for part in parts for batch in part.batches(50_000))
    assert rows["y"].to_list() == rows["__row"].to_list() == list(range(150_000))


def test_a_variant_column_on_s3(folder, s3):  # noqa: F811
    path = folder.path / "data.parquet"
    duckdb.sql(f"COPY (SELECT 1::VARIANT x, 1 y, 0.5 p) TO '{path}'")
    assert folder.read(s3.put("data.parquet", path.read_bytes())) == {"y": [1], "p": [0.5]}


def test_parquet_uuids_join_with_those_of_a_csv_file(folder):
    path = str(folder.path / "data.parquet")
    duckdb.sql(f"COPY (SELECT '{IDS[0]}'::UUID id, 0.5 p) TO '{path}'")
    labels = folder.write("labels.csv", f"id,y\n{IDS[1]},0\n{IDS[0]},1\n")
    data = {"path": path, "join": [{"dataset": "labels", "key": "id"}], "where": f"id = '{IDS[0]}'"}
    assert folder.read(data, {"labels": labels}) == {"y": ["1"], "p": [0.5]}


@pytest.mark.parametrize("kind", ["DATE", "TIMESTAMP"])
def test_an_infinite_time_is_a_bad_cell(folder, kind):
    path = str(folder.path / "data.parquet")
    times = f"unnest(['infinity', '2025-03-01', NULL])::{kind}"
    duckdb.sql(f"COPY (SELECT 1 y, 0.5 p, {times} t) TO '{path}'")
    assert folder.read(path, slices=["t"])[unparsed_column("t")] == ["infinity", None, None]


INDIA = timezone(timedelta(hours=5, minutes=30))
PANDAS = {
    "weeks": (periods("W"), ["2025-12-29/2026-01-04", "2026-01-05/2026-01-11"]),
    "months": (pd.Categorical(periods("M")), ["2025-12", "2026-01"]),
    "cut": (pd.cut([1, 7], [0, 5, 10]), ["(0, 5]", "(5, 10]"]),
    "intervals": (pd.interval_range(0, 2), ["(0, 1]", "(1, 2]"]),
    "sparse": (pd.arrays.SparseArray([0, 3]), ["0", "3"]),
    "uuids": (IDS, sorted(map(str, IDS))),
    "huge": ([2**200, 1], ["1", str(2**200)]),
    "arrow": (pd.arrays.ArrowExtensionArray(COLUMNS["months"][0]), ["2025-12", "2026-01"]),
}


@pytest.mark.parametrize("name", PANDAS)
def test_pandas_types_as_slices(folder, name):
    cells, expected = PANDAS[name]
    frames = {"data": pd.DataFrame({**ROWS, "x": cells})}
    job = folder.job({}, frames=frames, metrics=["rows"], slices=["x"])
    slices = run_job(job, frames=frames, store=None).metrics.filter(metric="rows")["slice"][1:]
    assert sorted(slices) == [f"x={label}" for label in expected]


def test_a_pandas_offset_and_repeated_names(folder):
    frame = pd.DataFrame({**ROWS, "t": [EPOCH.astimezone(INDIA)] * 2, "a": 1, "b": 2})
    frames = {"data": frame.rename(columns={"b": "a"})}
    assert folder.read({}, frames=frames, slices=["t"])["t"] == [EPOCH] * 2
    with pytest.raises(DataError, match="a cannot be used: several columns have this name"):
        folder.read({}, frames=frames, slices=["a"])


def test_python_objects_and_broken_text_refuse_no_frame_and_keep_its_hash(folder):
    hashes = []
    for _ in range(2):
        odd = {"a": [object(), object()], "b": [1j, 2j], "c": pd.Series(["\ud83d"] * 2, dtype="O")}
        assert folder.read({}, frames={"data": pd.DataFrame(ROWS | odd)}) == ROWS
        hashes.append((folder.provenance.inputs, odd))
    assert hashes[0][0] == hashes[1][0]


def test_monthly_periods_as_a_time_column(folder):
    frames = {"data": pd.DataFrame({**ROWS, "t": periods("M")})}
    read = folder.read({}, frames=frames, slices=[{"column": "t", "every": "1y"}])
    assert read["t"] == [date(2025, 12, 1), date(2026, 1, 1)]


def test_a_map_is_hashed_by_its_entries():
    kind = pa.map_(pa.string(), pa.int8())
    maps = [[[("a", 1)], []], [[("a", 2)], []], [[], [("a", 1)]], [[("a", 1)], None]]
    frames = [pl.DataFrame(pa.table({"m": pa.array(each, kind)})).lazy() for each in maps]
    assert len({digest_rows(frame, 1000) for frame in frames}) == len(maps)


@pytest.mark.parametrize("compression", ["zstd", "snappy", "gzip", "brotli", "lz4"])
def test_wide_parquet_is_read_page_by_page_to_the_same_cells(tmp_path, compression):
    rows = pl.DataFrame(
        {
            "label": pl.Series(["a", None, "b"], dtype=pl.Categorical),
            "unused": [1, 2, 3],
            "scores": [[0.25, 0.75], None, [None, 1.0]],
            "fixed": pl.Series([[1, 2], [3, 4], [5, 6]], dtype=pl.Array(pl.Float32, 2)),
        }
    )
    rows.write_parquet(path := tmp_path / "wide.parquet", compression=compression)
    reader = open_columnar(File(str(path), "wide.parquet", 0, None), "Parquet")
    batches = list(reader.batches(Request([0, 2, 3], 2)))
    assert [len(each) for each in batches] == [2, 1]
    assert pl.concat(batches).rows() == rows.drop("unused").rows()
