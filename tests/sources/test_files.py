import gzip
import hashlib
import os
import pickle
import random
from datetime import UTC, date, datetime
from pathlib import Path, PureWindowsPath
from uuid import UUID

import polars as pl
import pytest
from deltalake import write_deltalake

from metricgate.core.errors import DataError
from metricgate.sources import ROW, hash_inputs, open_dataset, partition_values
from metricgate.sources.locations import paths
from metricgate.sources.locations.file import File
from metricgate.sources.locations.folders import look_into
from metricgate.sources.locations.listing import _split_glob
from metricgate.system.threads import Threads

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
        folder.scan(open_dataset(job, "data", cluster=Threads()))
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


TWO = "y,p\n1,0.5\n0,0.25\n"


@pytest.mark.parametrize(
    "names",
    [
        ("a (1).csv", "a.csv"),
        ("monday.csv", "tuesday.txt"),
        ("a.csv", "backup/a.csv"),
        ("day=1/a.csv", "day=1/b.csv"),
        ("a.csv", "day=1/a.csv"),  # only one of them has a day
        ("day=1/a.csv", "shop=1/a.csv"),
        ("y=0/a.csv", "y=1/a.csv"),  # the file's own y is the one that is read
    ],
)
def test_files_with_the_same_bytes_are_refused_by_name(folder, names):
    for name in names:
        folder.write(f"in/{name}", TWO)
    folder.write("in/other.csv", ONE)
    with pytest.raises(DataError, match="hold the same rows") as refusal:
        folder.read(f"{folder.path}/in")
    assert all(name in str(refusal.value) for name in names)
    assert "other.csv" not in str(refusal.value)
    assert len(hash_inputs(folder.job(f"{folder.path}/in"))) == 3  # for the refusal's record


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv.gz", gzip.compress(TWO.encode(), mtime=0)),
        ("a.parquet", {"P": [0.5, 0.25], "y": [1.0, 0.0]}),
        ("a - Copy.csv", "y,p\r\n0,0.250\r\n1,0.50\r\n"),
        ("a (2).jsonl", {"y": [1, 0], "p": [0.5, 0.25]}),
    ],
)
def test_a_table_that_was_saved_again_beside_itself_is_refused(folder, name, content):
    folder.write("in/a.csv", TWO)
    folder.write(f"in/{name}", content)
    with pytest.raises(DataError, match="hold the same rows"):
        folder.read(f"{folder.path}/in")


def test_namesakes_that_differ_in_a_late_row_or_an_unused_column_are_read(folder):
    rows = pl.DataFrame({"y": [1] * 1500, "p": 0.5, "id": "10"})
    folder.write("in/a.csv", rows)
    folder.write("in/a (1).csv", rows.with_columns(id=pl.lit("100")))
    folder.write("in/a (2).csv", pl.concat([rows.head(-1), rows.tail(1).with_columns(p=0.6)]))
    assert len(folder.read(f"{folder.path}/in")["y"]) == 4500


def test_files_without_rows_may_be_equal(folder):
    for name in ("a", "a (1)", "b"):
        folder.write(f"in/{name}.csv", "y,p\n")
        folder.write(f"in/{name}.parquet", pl.DataFrame(ONE).clear())
    folder.write("in/c.parquet", ONE)
    assert folder.read(f"{folder.path}/in")["p"] == [0.5]
    assert not folder.provenance.warnings


def test_equal_files_are_other_rows_in_other_partitions(folder):
    for seed in (1, 2):
        folder.write(f"in/seed={seed}/a.csv", TWO)
    assert folder.read(f"{folder.path}/in", slices=["seed"])["seed"] == ["1", "1", "2", "2"]
    assert "seed=1/a.csv and seed=2/a.csv are identical" in folder.provenance.warnings[0]


def test_tasks_of_one_spark_job_may_write_equal_parts_but_two_jobs_may_not(folder):
    for task in (0, 1):
        folder.write(f"in/part-0000{task}-{UUID(int=1)}-c000.parquet", ONE)
    assert folder.read(f"{folder.path}/in")["p"] == [0.5, 0.5]
    folder.write(f"in/part-00002-{UUID(int=2)}-c000.parquet", ONE)
    with pytest.raises(DataError, match="hold the same rows"):
        folder.read(f"{folder.path}/in")


@pytest.mark.parametrize("pattern", ["", "/**/*.csv", "/**/**/*.csv", "/*"])
def test_links_that_lead_back_or_across_end_with_each_file_read_once(folder, pattern):
    folder.write("outside.csv", "y,p\n1,0.9\n")
    folders = [folder.path / "in" / f"day={n}" for n in range(12)]
    for n, day in enumerate(folders):
        folder.write(day / "a.csv", f"y,p\n1,{n / 100}\n")
        for name, target in {"up": "..", "up=2": "..", "top": "../..", "here": "."}.items():
            (day / name).symlink_to(target)
        for other in folders:
            (day / f"to {other.name}").symlink_to(other)
    (folder.path / "in/a latest").symlink_to("day=3")
    (folder.path / "in/day=latest").symlink_to("day=3")
    (folder.path / "in/a.csv").symlink_to("day=3/a.csv")
    read = folder.read(f"{folder.path}/in{pattern}", slices=["day"])
    assert sorted(zip(read["p"], read["day"], strict=True)) == [
        (n / 100, str(n)) for n in range(12)
    ]


def test_a_link_to_a_folder_elsewhere_is_followed_unless_it_is_broken(folder):
    folder.write("in/north/a.csv", TWO)
    (folder.path / "in/south").symlink_to("../mounted")
    with pytest.raises(DataError, match="south: it is a broken link"):
        folder.read(f"{folder.path}/in/*/*.csv")
    folder.write("mounted/a.csv", ONE)
    assert folder.read(f"{folder.path}/in/*/*.csv")["p"] == [0.5, 0.25, 0.5]


@pytest.mark.parametrize("pattern", ["", "/*/*.csv"])
def test_a_folder_that_may_not_be_listed_is_not_taken_for_empty(folder, monkeypatch, pattern):
    folder.write("in/north/a.csv", TWO)
    folder.write("in/south/a.csv", ONE)
    scandir = os.scandir

    def deny_south(path):  # a mode would not stop a test that runs as root
        if Path(path).name == "south":
            raise PermissionError(13, "Permission denied", str(path))
        return scandir(path)

    monkeypatch.setattr(os, "scandir", deny_south)
    with pytest.raises(DataError, match=r"Permission denied.*south"):
        folder.read(f"{folder.path}/in{pattern}")


@pytest.mark.parametrize("pattern", ["", "/*.parquet"])
def test_a_folder_whose_name_reads_as_a_glob_is_not_taken_for_another(folder, pattern):
    folder.write("run [1]/a.parquet", ONE)
    folder.write("run 1/a.parquet", {"y": [0], "p": [0.1]})
    assert folder.read(f"{folder.path}/run [1]{pattern}") == ONE


@pytest.mark.parametrize("name", ["scores.2025.03.01", "part-1.c000", "part-1.gz"])
def test_digits_after_a_dot_are_no_unknown_format(folder, name):
    folder.write("in/a.csv", TWO)
    content = b"y,p\n1,0.75\n"
    folder.write(f"in/{name}", gzip.compress(content, mtime=0) if name.endswith("gz") else content)
    assert folder.read(f"{folder.path}/in")["p"] == [0.5, 0.25, 0.75]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("b.csv.bz2", "the rows in b.csv.bz2 cannot be read"),
        ("b.csv.zip", "the rows in b.csv.zip cannot be read"),
        ("a.csv.1", "the rows in a.csv.1 cannot be read"),
        ("b.snappy.orc", "the rows in b.snappy.orc cannot be read"),
        ("_temporary/0/b.csv", "is under way or has failed"),
        (".hoodie/hoodie.properties", "is a Hudi table"),
    ],
)
def test_a_folder_that_cannot_be_read_whole_and_right_is_refused(folder, name, cause):
    folder.write("in/a.csv", TWO)
    folder.write(f"in/{name}", "x")
    with pytest.raises(DataError, match=cause):
        folder.read(f"{folder.path}/in")


def test_the_data_folder_of_an_iceberg_table_is_refused(folder):
    folder.write("table/data/day=1/a.parquet", ONE)
    folder.write("table/metadata/columns.json", "{}")
    assert folder.read(f"{folder.path}/table/data") == ONE
    folder.write("table/metadata/v1.metadata.json", "{}")
    for rest in ("data", "data/day=1", "**/*.parquet"):
        with pytest.raises(DataError, match="data belongs to an Iceberg table"):
            folder.read(f"{folder.path}/table/{rest}")


def test_namesakes_are_not_refused_for_a_column_that_cannot_be_compared(folder):
    for name, tags in (("a", [[1]]), ("a (1)", [[2]])):
        folder.write(f"in/{name}.parquet", {"tags": tags, **ONE})
    assert folder.read(f"{folder.path}/in")["p"] == [0.5, 0.5]


def test_windows_paths_give_their_globs_and_partitions(monkeypatch):
    monkeypatch.setattr(paths, "PurePath", PureWindowsPath)
    assert partition_values(r"C:\in\day=1/shop=a\x=y.csv") == {"day": "1", "shop": "a"}
    assert _split_glob(r"C:\run [[]1]\day=*\*.csv") == (r"C:\run [1]", ("day=*", "*.csv"))
    assert _split_glob(r"\\?\C:\in") == (r"\\?\C:\in", ())
    assert _split_glob(r"\\host\share\*.csv") == ("\\\\host\\share\\", ("*.csv",))
    assert File(r"C:\v1.2\part-0", "", 0, 0).suffix == ""
    assert paths.split(r"s3://bucket/a\b/c") == ("s3://bucket", r"a\b", "c")


def test_globs_match_what_the_standard_library_matches(tmp_path):
    draw = random.Random(0)
    for _ in range(40):
        file = tmp_path.joinpath(*draw.choices("ab", k=draw.randrange(4)), draw.choice("ab") + ".x")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    for _ in range(200):
        steps = draw.choices(["a", "b", "*", "**", "[ab]", "?"], k=draw.randrange(4))
        steps.append(draw.choice(["*.x", "a.x", "[!a].?"]))
        expected = {p.relative_to(tmp_path).as_posix() for p in tmp_path.glob("/".join(steps))}
        assert {file.label for file in look_into(str(tmp_path), steps).files} == expected
