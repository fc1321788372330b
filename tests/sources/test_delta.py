import json
import pickle
import shutil
import struct
import uuid
import zlib
from dataclasses import replace
from datetime import UTC, date, datetime
from decimal import Decimal
from urllib.parse import quote

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

import metricgate
from metricgate.audit import verify
from metricgate.core.errors import DataError
from metricgate.sources.provenance.digest import digest_rows
from metricgate.store import open_store
from servers import s3, s3_endpoint  # noqa: F401

GOOD = pl.DataFrame({"y": [1, 1, 0], "p": [0.9, 0.8, 0.1]})
BAD = pl.DataFrame({"y": [1, 1, 0], "p": [0.1, 0.2, 0.9]})


def field(name, kind, stored=None, number=0):
    mapping = {"delta.columnMapping.physicalName": stored, "delta.columnMapping.id": number}
    return {"name": name, "type": kind, "nullable": True, "metadata": mapping if stored else {}}


COLUMNS = [field("y", "long"), field("p", "double")]


def write_by_hand(path, fields, files, features=(), partitions=(), configuration=None):
    """A table as the Delta protocol describes it, with features that deltalake cannot write.

    Each file is its name, its rows and more keys of its entry in the log.
    """
    metadata = {
        "id": "table",
        "format": {"provider": "parquet", "options": {}},
        "schemaString": json.dumps({"type": "struct", "fields": fields}),
        "partitionColumns": partitions,
        "configuration": configuration or {},
    }
    versions = {"minReaderVersion": 3, "minWriterVersion": 7}
    protocol = versions | {"readerFeatures": features, "writerFeatures": features}
    actions = [{"protocol": protocol}, {"metaData": metadata}]
    (path / "_delta_log").mkdir(parents=True)
    for name, rows, more in files:
        (file := path / name).parent.mkdir(exist_ok=True)
        pq.write_table(rows := pa.table(rows), file)
        entry = {"path": quote(name, safe="/="), "size": file.stat().st_size, "modificationTime": 0}
        entry |= {"partitionValues": {}, "stats": json.dumps({"numRecords": len(rows)})}
        actions.append({"add": {**entry, "dataChange": True, **more}})
    (path / "_delta_log" / f"{0:020}.json").write_text("\n".join(map(json.dumps, actions)))
    return str(path)


def deletion_vector(path, positions):
    """A file with one roaring bitmap, named by the UUID 0, which is twenty zeros in base 85."""
    count = len(positions)
    bitmap = struct.pack(
        f"<IQI IIHHI {count}H", 1681511377, 1, 0, 12346, 1, 0, count - 1, 16, *positions
    )
    content = (
        b"\1" + struct.pack(">I", len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
    )
    path.mkdir(parents=True)
    (path / f"deletion_vector_{uuid.UUID(int=0)}.bin").write_bytes(content)
    place = {"storageType": "u", "pathOrInlineDv": "0" * 20, "offset": 1}
    return {"deletionVector": place | {"sizeInBytes": len(bitmap), "cardinality": count}}


def test_a_worker_reads_the_version_that_is_hashed_and_recorded(folder):
    write_deltalake(path := str(folder.path / "table"), BAD)
    source = folder.open(path)
    sent = pickle.dumps(source.parts(2))
    write_deltalake(path, GOOD, mode="overwrite")
    parts = pickle.loads(sent)
    assert [p for part in parts for batch in part.batches(10) for p in batch["p"]] == [
        0.1,
        0.2,
        0.9,
    ]
    [row] = source.finish([part.tally for part in parts]).inputs
    assert (row["version"], row["sha256"]) == (0, digest_rows(BAD.lazy(), 1000)[0])


class Project:
    def __init__(self, folder, **options):
        self.table, self.store = folder / "table", open_store(folder / "results")
        write_deltalake(self.table, BAD)
        write_deltalake(self.table, GOOD, mode="overwrite")
        evaluation = {"dataset": "data", "task": "binary", "truth": "y", "score": "p"}
        config = {"datasets": {"data": "table"}, "evaluations": {"main": evaluation}}
        (folder / "test.yaml").write_text(json.dumps({"name": "test", **config}))
        metricgate.run(folder / "test.yaml", **options)

    def verify(self):
        return verify(self.store, self.store.read("test"))


def vacuum(table):
    DeltaTable(table).vacuum(0, dry_run=False, enforce_retention_duration=False)


def expire_log(table):
    DeltaTable(table).create_checkpoint()
    for version in (0, 1):
        (table / "_delta_log" / f"{version:020}.json").unlink()


def test_verify_travels_back_to_the_version_that_was_read(tmp_path):
    project = Project(tmp_path)
    write_deltalake(project.table, BAD, mode="overwrite")
    assert project.store.read("test").record["inputs"][0]["version"] == 1
    assert project.verify().outcome == "reproduced"


@pytest.mark.parametrize("keep_inputs", [False, True])
@pytest.mark.parametrize("forget", [vacuum, expire_log])
def test_a_version_that_is_gone_is_named_and_kept_inputs_stand_in(tmp_path, forget, keep_inputs):
    project = Project(tmp_path, keep_inputs=keep_inputs)
    write_deltalake(project.table, BAD, mode="overwrite")
    forget(project.table)
    result = project.verify()
    assert result.outcome == ("reproduced" if keep_inputs else "input_missing")
    assert "version 1 can no longer be read. VACUUM" in (result.problems + result.notes)[0]


@pytest.mark.parametrize(
    ("writes", "outcome"),
    [([GOOD], "reproduced"), ([BAD], "input_missing"), ([GOOD, BAD], "input_changed")],
)
def test_a_table_that_was_made_anew_is_judged_by_its_rows(tmp_path, writes, outcome):
    project = Project(tmp_path)
    shutil.rmtree(project.table)
    for rows in writes:
        write_deltalake(project.table, rows, mode="overwrite")
    assert project.verify().outcome == outcome


def test_a_run_without_a_recorded_version_is_verified_on_the_latest(tmp_path):
    project = Project(tmp_path)
    run = project.store.read("test")
    unknown = pl.element().struct.with_fields(version=pl.lit(None, pl.Int64))
    run = project.store.append(
        replace(run, runs=run.runs.with_columns(pl.col("inputs").list.eval(unknown)))
    )
    assert run.record["inputs"][0]["version"] is None
    assert project.verify().outcome == "reproduced"
    write_deltalake(project.table, BAD, mode="append")
    assert project.verify().outcome == "input_changed"


TYPED = {
    "text": ["a b", "é%20/#", None],
    "small": pl.Series([1, 2, None], dtype=pl.Int16),
    "single": pl.Series([0.1, 2, None], dtype=pl.Float32),
    "money": [Decimal("1.50"), Decimal("2.25"), None],
    "flag": [True, False, None],
    "day": [date(2025, 3, 1), date(2025, 3, 2), None],
    "local": [datetime(2025, 3, 1, 1, 2, 3, 4), datetime(2025, 3, 2), None],
    "instant": [datetime(2025, 3, 1, 1, tzinfo=UTC), datetime(2025, 3, 2, tzinfo=UTC), None],
}


@pytest.mark.parametrize("partitions", [None, ["text"], list(TYPED)])
def test_rows_and_so_hashes_are_those_that_polars_reads(folder, partitions):
    path = str(folder.path / "table")
    rows = GOOD.hstack(pl.DataFrame({**TYPED, "raw": [b"a", b"", None], "list": [[1], [], None]}))
    write_deltalake(path, rows.with_columns(pair=pl.struct("y")), partition_by=partitions)
    more = rows.with_columns(pair=pl.struct("y", "p"), late=1)
    write_deltalake(path, more, mode="append", schema_mode="merge")
    folder.read(path)
    assert folder.source.origins[0].rows.rows.collect().equals(pl.read_delta(path))
    assert folder.provenance.inputs[0]["sha256"] == digest_rows(pl.scan_delta(path), 1000)[0]


MAP = {"type": "map", "keyType": "string", "valueType": "long", "valueContainsNull": True}


@pytest.mark.parametrize(
    ("kind", "cell", "features"),
    [
        (MAP, pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int64())), []),
        ("variant", pa.array([{"metadata": b"\1\0\0", "value": b"\x0c\1"}]), ["variantType"]),
        ("timestamp_ntz", pa.array([datetime(2025, 3, 1)]), ["timestampNtz"]),
        ("timestamp", pa.array([datetime(2025, 3, 1)], pa.timestamp("ns")), []),  # as Spark's INT96
        ("decimal(38,30)", pa.array([Decimal("1.5")], pa.decimal128(38, 30)), []),
        ("void", pa.array([None]), []),
        ("long", pa.array([1], pa.int8()), ["typeWidening"]),
        ("double", pa.array([1], pa.int32()), ["typeWidening"]),
        ("decimal(20,4)", pa.array([Decimal("1.5")], pa.decimal128(5, 2)), ["typeWidening"]),
        ("decimal(20,4)", pa.array([1], pa.int32()), ["typeWidening"]),
        ("timestamp_ntz", pa.array([date(2025, 3, 1)]), ["typeWidening", "timestampNtz"]),
        ("long", pa.array([1]), ["v2Checkpoint", "vacuumProtocolCheck"]),
    ],
)
def test_an_unused_column_never_refuses_a_table(folder, kind, cell, features):
    files = [("a.parquet", {"y": [1], "p": [0.5], "more": cell}, {})]
    path = write_by_hand(folder.path / "table", [*COLUMNS, field("more", kind)], files, features)
    assert folder.read(path) == {"y": [1], "p": [0.5]}


@pytest.mark.parametrize("place", ["plain", "team a", "s3"])
def test_rows_that_a_deletion_vector_strikes_out_stay_deleted(folder, request, place):
    path = folder.path / place / "table"
    rows = {"y": [1] * 5, "p": [0.0, 0.1, 0.2, 0.3, 0.4]}
    shop = {"partitionValues": {"shop": "é a:b"}}
    files = [
        ("shop=é a%3Ab/a.parquet", {"y": [0], "p": [0.9]}, shop),
        ("shop=é a%3Ab/b.parquet", rows, shop | deletion_vector(path, [0, 2])),
        ("shop=é a%3Ab/c.parquet", {"y": [0], "p": [0.8]}, shop),
    ]
    fields = [*COLUMNS, field("shop", "string")]
    url = write_by_hand(path, fields, files, ["deletionVectors"], ["shop"])
    if place == "s3":
        bucket = request.getfixturevalue("s3")
        for file in (file for file in path.rglob("*") if file.is_file()):
            bucket.put(f"team a/{file.relative_to(path).as_posix()}", file.read_bytes())
        url = f"{bucket.url}/team a"
    read = folder.scan(folder.open(url, slices=["shop"]), parts=3)
    assert sorted(read["p"]) == [0.1, 0.3, 0.4, 0.8, 0.9]
    assert set(read["shop"]) == {"é a:b"}


def test_a_table_whose_rows_were_all_deleted_has_none(folder):
    write_deltalake(folder.path / "table", GOOD, partition_by="y")
    DeltaTable(folder.path / "table").delete()
    assert folder.read(str(folder.path / "table")) == {}


@pytest.mark.parametrize(
    "lost", ["_delta_log/*1.json", "_delta_log/*0.json", "_delta_log/*", "*.parquet"]
)
def test_a_table_that_has_lost_files_is_refused(folder, lost):
    for rows in (GOOD, BAD, GOOD):
        write_deltalake(folder.path / "table", rows, mode="append")
    for file in (folder.path / "table").glob(lost):
        file.unlink()
    with pytest.raises(DataError, match="cannot be read"):
        folder.read(str(folder.path / "table"))


def test_an_emptied_log_entry_does_not_bring_back_the_rows_before_it(folder):
    for rows in (GOOD, BAD):
        write_deltalake(folder.path / "table", rows, mode="overwrite")
    folder.write(f"table/_delta_log/{1:020}.json", "")
    with pytest.raises(DataError, match=r"01\.json is empty"):
        folder.read(str(folder.path / "table"))


def test_no_column_name_is_taken_for_a_pattern(folder):
    rows = pl.DataFrame({"*": [2], "y": [1], "^.*$": ["a"], "p": [0.5]})
    write_deltalake(folder.path / "table", rows)
    assert folder.read(str(folder.path / "table")) == {"y": [1], "p": [0.5]}


def mapped_table(path, mode):
    """The old score was dropped, and another column renamed to take its name."""
    fields = [field("y", "long", "y", 1), field("p", "double", "col-3", 3)]
    fields.append(field("shop", "string", "col-4", 4))
    rows = {"y": [1], "p": [0.1], "col-3": [0.9]}
    files = [("xy/a.parquet", rows, {"partitionValues": {"col-4": "north"}})]
    settings = {"delta.columnMapping.mode": mode, "delta.columnMapping.maxColumnId": "4"}
    return write_by_hand(path, fields, files, ["columnMapping"], ["shop"], settings)


def test_a_renamed_column_is_read_under_its_new_name(folder):
    path = mapped_table(folder.path / "table", "name")
    assert folder.read(path, slices=["shop"]) == {"y": [1], "p": [0.9], "shop": ["north"]}


def test_what_cannot_be_read_right_is_refused_with_its_cause(folder):
    with pytest.raises(DataError, match="maps its columns by id"):
        folder.read(mapped_table(folder.path / "by id", "id"))
    files = [("a.parquet", GOOD, {})]
    with pytest.raises(DataError, match="timeWarp"):
        folder.read(write_by_hand(folder.path / "future", COLUMNS, files, ["timeWarp"]))
    with pytest.raises(DataError, match=r"path cannot hold \["):
        folder.read(write_by_hand(folder.path / "run [1]", COLUMNS, files))


@pytest.mark.parametrize("rest", ["y=1", "y=1/*.parquet", "y=*"])
def test_a_partitions_folder_is_not_read_as_plain_files(folder, rest):
    write_deltalake(folder.path / "table", BAD, partition_by="y")
    write_deltalake(folder.path / "table", GOOD, mode="overwrite")
    with pytest.raises(DataError, match="table is a Delta table, whose files include deleted rows"):
        folder.read(f"{folder.path}/table/{rest}")
