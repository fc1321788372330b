import tempfile
from collections import Counter
from datetime import UTC, date, datetime

import numpy as np
import pandera.polars as pa
import polars as pl
import pytest
import yaml
from pandera.io.polars_io import to_yaml

from metricgate.core.errors import ConfigError, StoreError
from metricgate.validation import uniqueness


def table(**columns):
    rows = len(next(iter(columns.values())))
    return {"y": [1] * rows, "p": [0.5] * rows, **columns}


def contract(**column):
    return {"score": "p", "schema": {"columns": {"x": column}}}


OPEN_RANGE = {"min_value": 0, "max_value": 1, "include_max": False}


@pytest.mark.parametrize(
    ("column", "good", "bad", "must_be"),
    [
        ({"dtype": "int64"}, "3.0", "3.5", "a whole number"),
        ({"dtype": "uint8"}, "255", "256", "a whole number from 0 to 255"),
        ({"dtype": "float64"}, "1e-3", "many", "a number"),
        ({"dtype": "bool", "equal_to": True}, "TRUE", "0", "true"),
        ({"dtype": "bool"}, "false", "maybe", "true or false"),
        ({"not_equal_to": "NA"}, "EU", "NA", 'other than "NA"'),
        ({"greater_than": "1e-3"}, "0.01", "0.001", "above 0.001"),
        ({"dtype": "int", "greater_than_or_equal_to": 18}, "18", "17", "at least 18"),
        ({"checks": {"less_than": {"max_value": 5}}}, "4", "5", "below 5"),
        ({"less_than_or_equal_to": "2025-03-01"}, "2025-03-01", "2025-03-02", "at most 2025-03-01"),
        ({"in_range": {"min_value": 0, "max_value": 1}}, "1", "2", "between 0 and 1"),
        ({"in_range": OPEN_RANGE}, "0", "1", "at least 0 and below 1"),
        ({"isin": ["no", "007"]}, "007", "7", '"no" or "007"'),
        ({"dtype": "int8", "isin": [1, 3, 5]}, "1", "2", "1, 3 or 5"),
        ({"dtype": "float", "notin": [-999]}, "1.5", "-999", "other than -999"),
        ({"str_matches": "a|b"}, "bx", "xb", 'text that matches "a|b"'),
        ({"str_contains": "[0-9]"}, "a1", "a", 'text that contains a match of "[0-9]"'),
        ({"str_startswith": "C"}, "C1", "c1", 'text that starts with "C"'),
        ({"str_endswith": "z"}, "az", "za", 'text that ends with "z"'),
        ({"str_length": {"max_value": 2}}, "éé", "abc", "at most 2 characters long"),
        ({"str_length": 2}, "DE", "D", "2 characters long"),
        ({}, "a", "", "filled in"),
    ],
)
def test_each_check_takes_the_good_cell_and_names_the_bad(refusal, column, good, bad, must_be):
    [problem] = refusal(f"y,p,x\n1,.5,{good}\n1,.5,{bad}\n", **contract(**column))
    assert problem.startswith(f"x must be {must_be}")
    assert "1 of 2 rows is not (line 3" in problem


@pytest.mark.parametrize(
    ("values", "column"),
    [
        (pl.Series([0.1, 0.3], dtype=pl.Float32), {"less_than_or_equal_to": 0.1}),
        (pl.Series([0.1, 0.3], dtype=pl.Float32), {"dtype": "float32", "isin": [0.1]}),
        (pl.Series([5, 200], dtype=pl.UInt8), {"in_range": {"min_value": -1, "max_value": 9}}),
        (pl.Series([5, 2**63], dtype=pl.UInt64), {"dtype": "uint64", "isin": [5, 2**63 + 1]}),
        ([2**53, 2**53 + 1], {"dtype": "int64", "less_than_or_equal_to": 2**53}),
        ([1.0, float("nan")], {"dtype": "float"}),
        ([1.0, 2.0], {"isin": [0, 1]}),
        ([date(2025, 3, 2), date(2025, 3, 1)], {"dtype": "date", "greater_than": "2025-03-01"}),
        (
            pl.Series(
                [datetime(2025, 3, 1, hour, tzinfo=UTC) for hour in (10, 11)]
            ).dt.convert_time_zone("Asia/Tokyo"),
            {"dtype": "datetime64[ns, UTC]", "less_than": "2025-03-01T12:00+01:00"},
        ),
    ],
)
def test_typed_files_are_judged_by_value(refusal, values, column):
    [problem] = refusal(table(x=values), **contract(**column))
    assert "1 of 2 rows is not (row 2" in problem


def test_a_column_may_be_a_slice_and_have_a_dtype(refusal):
    data = "y,p,x\n1,.5,2025-03-02\n1,.5,2025-03-02T10:00:00Z\n1,.5,2025-02-01 10:00:00\n"
    [problem] = refusal(data, slices=["x"], **contract(dtype="date", greater_than="2025-03-01"))
    assert "1 of 3 rows is not (line 4" in problem


def test_nullable_cells_skip_the_checks(validate):
    keys = contract(dtype="int", nullable=True, unique=True, greater_than=0)
    assert validate(table(x=[1, None, None]), **keys).good.height == 3


def test_a_check_can_refuse_empty_cells(refusal):
    keys = contract(nullable=True, greater_than={"value": 0, "ignore_na": False})
    assert refusal(table(x=[1, None]), **keys) == [
        "x must be filled in, but 1 of 2 rows is not (row 2)."
    ]


def test_a_required_column_must_be_there_and_other_faults_come_too(validate, refusal):
    assert validate("y,p\n1,.5\n", **contract(required=False, unique=True)).good.height == 1
    assert refusal("y,p\n1,.5\n0,2\n", **contract(dtype="int")) == [
        "the contract requires the column x, which is not there.",
        "p must be between 0 and 1, but 1 of 2 rows is not (line 3: 2).",
    ]


def test_a_check_can_warn_instead(validate):
    result = validate(table(x=[1, 9]), **contract(less_than={"value": 5, "raise_warning": True}))
    assert result.good.height == 2
    [warning] = result.accepted.warnings
    assert warning.endswith("x must be below 5, but 1 of 2 rows is not (row 2: 9).")


def test_a_fault_that_task_and_contract_share_is_told_once(refusal):
    schema = {"columns": {"p": {"in_range": {"min_value": 0, "max_value": 1}}}}
    assert len(refusal("y,p\n1,.5\n0,2\n", score="p", schema=schema)) == 1


@pytest.mark.parametrize("minimal", [True, False])
def test_a_schema_that_pandera_wrote_is_read(refusal, minimal):
    columns = {
        "x": pa.Column(pl.Int64, [pa.Check.in_range(0, 5), pa.Check.ne(3)], unique=True),
        "z": pa.Column(pl.String, [pa.Check.isin(["a"]), pa.Check.str_length(1, 2)]),
    }
    schema = yaml.safe_load(to_yaml(pa.DataFrameSchema(columns), minimal=minimal))
    problems = refusal(table(x=[1, 3, 6], z=["a", "a", "b"]), score="p", schema=schema)
    assert [problem.split(",")[0] for problem in problems] == [
        "x must be other than 3",
        "x must be between 0 and 5",
        'z must be "a"',
    ]


@pytest.mark.parametrize(
    ("schema", "says"),
    [
        ("columns: {x: {nulable: true}}", '"nullable"'),
        ("columns: {x: {checks: {greater_then: 1}}}", '"greater_than"'),
        ("colums: {x: {}}", '"columns"'),
        ("columns: {x: {dtype: flaot}}", '"float"'),
        ("columns: {x: {greater_than: }}", "greater_than"),
        ("columns: {x: {checks: {isin: }}}", "isin"),
        ("columns: {x: {greater_than: many}}", '"many" is not a number'),
        ("columns: {x: {dtype: str, less_than: 5}}", "needs numbers or times"),
        ("columns: {x: {dtype: int, str_length: 5}}", "needs text"),
        ("columns: {x: {str_matches: '(a'}}", "not a regular expression"),
        ("columns: {x: {in_range: {min_value: 2, max_value: 1}}}", "above its max_value"),
        ("columns: {x: {dtype: int8, isin: [1, 2.5]}}", "no int8"),
        ("columns: {x: {default: 0}}", '"default" is not supported'),
        ("{columns: {x: {}}, strict: true}", '"strict" is not supported'),
        ("{columns: {x: {}}, checks: {less_than: 1}}", "whole table"),
        ("title: nothing", "checks nothing"),
    ],
)
def test_a_contract_is_read_strictly(validate, tmp_path, schema, says):
    (path := tmp_path / "contract.yaml").write_text(schema)
    with pytest.raises(ConfigError, match=r"contract\.yaml:1") as caught:
        validate("y,p,x\n1,.5,1\n", score="p", schema=str(path))
    assert says in str(caught.value)


def test_uniqueness_holds_across_files_and_batches(refusal):
    files = ["y,p,x\n1,.5,007\n1,.5,07\n", "y,p,x\n1,.5,7\n1,.5,007\n"]
    [problem] = refusal(files, batch_rows=1, **contract(unique=True))
    assert problem.startswith("x must be unique, but 2 of 4 rows are not (")
    assert '0.csv line 2: "007"' in problem and '1.csv line 3: "007"' in problem


def test_long_ids_are_not_merged_as_floats(validate):
    data = f"y,p,x\n1,.5,{2**53}\n1,.5,{2**53 + 1}\n"
    assert validate(data, **contract(dtype="int64", unique=True)).good.height == 2


def test_a_key_that_is_always_empty_repeats_nothing(validate):
    data = table(x=pl.Series([None, None], dtype=pl.Int64))
    assert validate(data, **contract(unique=True, nullable=True)).good.height == 2


def test_columns_can_be_unique_together(refusal):
    data = table(a=["x", "x", "xy", "x"], b=["y", "yz", "z", "y"])
    assert refusal(data, score="p", schema={"unique": ["a", "b"]}) == [
        "the combination of a and b must be unique, but 2 of 4 rows are not"
        ' (row 1: "x" / "y", row 4: "x" / "y").'
    ]


@pytest.fixture
def spill_folder(monkeypatch, tmp_path):
    """Where keys go when memory is short."""
    monkeypatch.setattr(uniqueness, "_BATCH_ROWS", 100)
    monkeypatch.setattr(tempfile, "tempdir", str(folder := tmp_path / "temporary"))
    folder.mkdir()
    return folder


@pytest.mark.parametrize("dtype", [pl.Int64, pl.String, pl.Categorical])
def test_every_copy_is_set_aside_when_keys_go_to_disk(validate, spill_folder, dtype):
    ids = np.random.default_rng(0).integers(0, 2000, 500).tolist()
    keys = pl.Series(ids).cast(pl.String).cast(dtype)
    result = validate(table(x=keys), max_invalid=0.9, memory=5_000, **contract(unique=True))
    once = [key for key, rows in Counter(ids).items() if rows == 1]
    assert list(map(int, result.good["x"])) == once
    assert result.accepted.rows_set_aside == 500 - len(once) > 0
    assert not list(spill_folder.iterdir())


@pytest.mark.parametrize("ids", [[7] * 400, list(range(200)) * 2])
def test_past_the_limit_of_repeats_the_dataset_is_refused(refusal, spill_folder, monkeypatch, ids):
    monkeypatch.setattr(uniqueness, "MOST_REPEATED_ROWS", 100)
    [problem] = refusal(table(x=ids), max_invalid=0.9, memory=5_000, **contract(unique=True))
    assert problem.startswith("x must be unique, but over 100 rows are not.")
    assert not list(spill_folder.iterdir())


def test_an_unusable_temporary_folder_is_a_clear_error(validate, spill_folder):
    spill_folder.rmdir()
    with pytest.raises(StoreError, match="set TMPDIR"):
        validate(table(x=list(range(400))), memory=5_000, **contract(unique=True))
