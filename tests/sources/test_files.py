import hashlib
import pickle
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from pathlib import Path

import polars as pl
import pytest
from deltalake import write_deltalake

from metricgate.errors import DataError
from metricgate.sources import ROW, hash_inputs, open_dataset

ONE = {"y": [1], "p": [0.5]}


def test_a_glob_is_read_in_order_whatever_its_files_look_like(folder):
    folder.write("in/b.csv", "P;Y\n0,25;0\n0,75;1\n")
    folder.write("in/a.csv", "y,p,more\n1,0.5,x\n")
    folder.write("in/c.csv", "y,p\n")
    assert folder.read(f"{folder.path}/in/*.csv") == {"y": ["1", "0", "1"], "p": [0.5, 0.25, 0.75]}
    assert folder.rows[ROW].to_list() == [0, 1 << 40, (1 << 40) + 1]
    assert folder.places() == ["a.csv line 2", "b.csv line 2", "b.csv line 3"]
    assert folder.source.label == "in/*.csv"


def test_a_folder_as_spark_writes_it(folder):
    for value in ("10", "9", "a%2Fb", "__HIVE_DEFAULT_PARTITION__"):
        folder.write(f"in/shop={value}/part-0.parquet", ONE)
    for name in ("_SUCCESS", "shop=9/.part-0.parquet.crc", "_temporary/0.csv", "README.md"):
        folder.write(f"in/{name}", "x")
    assert folder.read(f"{folder.path}/in", slices=["shop"])["shop"] == ["10", "9", None, "a/b"]
    assert "README.md" in folder.provenance.warnings[0]
    assert folder.read({"path": f"{folder.path}/in/shop=[0-9]*", "where": "shop > 9"}) == ONE


@pytest.mark.parametrize(
    ("first", "second", "both"),
    [
        (pl.Series([1], dtype=pl.Int8), [2**40], [1, 2**40]),
        ([1], [2.5], [1.0, 2.5]),
        (pl.Series([0.5], dtype=pl.Float32), [0.1], [0.5, 0.1]),
        ([1], ["x"], ["1", "x"]),
        ([None], [True], [None, True]),
        (pl.Series(["a"], dtype=pl.Enum(["a"])), ["b"], ["a", "b"]),
        ([date(2025, 1, 1)], [datetime(2025, 1, 2)], [datetime(2025, 1, 1), datetime(2025, 1, 2)]),
    ],
)
def test_files_that_disagree_are_widened(folder, first, second, both):
    folder.write("in/a.parquet", {**ONE, "k": first})
    folder.write("in/b.parquet", {**ONE, "k": second})
    assert folder.read(f"{folder.path}/in", slices=["k"])["k"] == both


@pytest.mark.parametrize(
    ("first", "second"),
    [([True], [2]), ([datetime(2025, 1, 1)], [datetime(2025, 1, 1, tzinfo=UTC)])],
)
def test_files_that_cannot_be_widened_are_named(folder, first, second):
    folder.write("in/a.parquet", {**ONE, "k": first})
    folder.write("in/b.parquet", {**ONE, "k": second})
    with pytest.raises(DataError, match=r"disagree on k: .* in a\.parquet, .* in b\.parquet"):
        folder.read(f"{folder.path}/in", slices=["k"])


def test_widening_never_merges_long_ids(folder):
    folder.write("in/a.parquet", {**ONE, "k": [2**53 + 1]})
    folder.write("in/b.parquet", {**ONE, "k": [1.0]})
    assert folder.read(f"{folder.path}/in", unit="k")["k"] == [None, 1.0]


def test_the_file_that_lacks_a_column_is_named(folder):
    folder.write("in/a.parquet", ONE)
    folder.write("in/b.parquet", {"y": [1]})
    with pytest.raises(DataError, match=r'b\.parquet: there is no column "p"'):
        folder.read(f"{folder.path}/in")


@pytest.mark.parametrize("pattern", ["", "/**/*.parquet", "/*"])
def test_no_store_is_read_as_input(folder, pattern):
    folder.write("a.parquet", ONE)
    folder.write("results/inputs/kept.parquet", ONE)
    write_deltalake(folder.path / "older" / "runs", pl.DataFrame(ONE))
    folder.write("older/set_aside/rows.parquet", ONE)
    assert folder.read(f"{folder.path}{pattern}") == ONE


@pytest.mark.parametrize(("name", "cause"), [("a.csv", "no such file"), ("*.csv", "no data file")])
def test_a_path_that_matches_nothing(folder, name, cause):
    with pytest.raises(DataError, match=cause):
        folder.read(f"{folder.path}/{name}")


def test_a_name_may_hold_the_marks_of_a_glob(folder):
    assert folder.read(folder.write("run [1]/a.parquet", ONE)) == ONE


@pytest.mark.parametrize(("parts", "batch_rows"), [(1, 7), (3, 1000), (7, 64)])
def test_parts_and_batches_change_nothing(folder, parts, batch_rows):
    rows = pl.DataFrame({"y": [0, 1] * 250, "p": pl.int_range(500, eager=True) / 500})
    rows.write_parquet(folder.path / "a.parquet", row_group_size=90)
    pieces = folder.open(str(folder.path / "a.parquet")).parts(parts)
    batches = [b for part in pickle.loads(pickle.dumps(pieces)) for b in part.batches(batch_rows)]
    assert len(pieces) == parts
    assert max(map(len, batches)) <= batch_rows
    assert pl.concat(batches).equals(rows.with_columns(pl.int_range(500).alias(ROW)))


def test_inputs_that_differ_in_one_cell_of_row_10001_have_their_own_sha256(folder):
    hashes = set()
    for last in ("0.5", "0.6"):
        content = ("y,p\n" + "1,0.5\n" * 10_000 + f"1,{last}\n").encode()
        job = folder.job(path := folder.write("data.csv", content))
        sha256 = hashlib.sha256(content).hexdigest()
        with ThreadPoolExecutor() as pool:
            folder.scan(open_dataset(job, "data", submit=pool.submit))
        expected = [{"dataset": "data", "path": path, "sha256": sha256, "bytes": len(content)}]
        assert folder.provenance.inputs == hash_inputs(job) == expected
        hashes.add(sha256)
    assert len(hashes) == 2


@pytest.mark.parametrize("change", [lambda file: file.write_text("y,p\n1,0.66\n"), Path.unlink])
def test_a_file_that_changes_during_the_run_is_an_error(folder, change):
    source = folder.open(path := folder.write("data.csv", "y,p\n1,0.5\n"))
    [part] = source.parts()
    list(part.batches(10))
    change(Path(path))
    with pytest.raises(DataError, match="changed during the run"):
        source.finish([part.tally])


def test_a_link_to_the_latest_folder_does_not_count_its_rows_twice(folder):
    folder.write("scored/2025/a.csv", "y,p\n1,0.5\n")
    (folder.path / "scored/latest").symlink_to("2025")
    assert folder.read(str(folder.path / "scored"))["p"] == [0.5]
    assert folder.source.file_names == ["2025/a.csv"]


def test_a_part_of_zero_bytes_needs_the_marker_of_a_finished_export(folder):
    folder.write("out/part-0.csv", "")
    folder.write("out/part-1.csv", "y,p\n1,0.5\n")
    out = str(folder.path / "out")
    with pytest.raises(DataError, match=r"part-0\.csv: it is empty"):
        folder.read(out)
    folder.write("out/_SUCCESS", "")
    for path in (out, f"{out}/*.csv"):
        assert folder.read(path)["p"] == [0.5]
        (warning,) = folder.provenance.warnings
        assert "empty parts of a finished export: part-0.csv" in warning
    folder.write("out/part-1.csv", "")
    with pytest.raises(DataError, match="it is empty"):
        folder.read(out)


@pytest.mark.parametrize("name", ["part-1.parquet", "part-1.csv.gz"])
def test_no_finished_export_leaves_zero_bytes_in_a_format_with_a_frame(folder, name):
    for file, content in (("part-0.csv", "y,p\n1,0.5\n"), (name, ""), ("_SUCCESS", "")):
        folder.write(f"out/{file}", content)
    with pytest.raises(DataError, match=f"{name}: it is empty"):
        folder.read(str(folder.path / "out"))
