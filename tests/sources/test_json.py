import gzip
import json
import pickle
import random

import pandas as pd
import polars as pl
import pytest

from metricgate.core.errors import DataError
from metricgate.core.job import ReadOptions
from metricgate.sources import unparsed_column
from metricgate.sources.formats import json_layouts, json_shapes
from metricgate.sources.formats.readers import Request
from metricgate.sources.small_table import open_table

TABLE = {"y": ["a", "b", "a"], "p": [0.25, 0.5, 0.125]}


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def cells(folder, content, *names, name="data.jsonl", **read):
    """As the reader gives them, before a use gives them a type."""
    table = open_table(folder.write(name, content), ReadOptions(**read), {})
    reader = pickle.loads(pickle.dumps(table.pieces[0].reader))  # as a worker gets it
    names = names or reader.names
    request = Request([reader.names.index(each) for each in names], 1000)
    frame = pl.concat(reader.batches(request))
    assert frame.dtypes == [reader.dtypes[n] for n in request.columns]
    return dict(zip(names, (column.to_list() for column in frame), strict=True))


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "index", [None, [7, 3, 5], ["u", "v", "w"], pd.date_range("2025", periods=3)]
)
@pytest.mark.parametrize("orient", ["columns", "index", "split", "records", "table"])
def test_each_layout_of_pandas(folder, orient, index, indent):
    content = pd.DataFrame(TABLE, index).to_json(orient=orient, indent=indent, date_format="iso")
    assert folder.read_text(content, "data.json") == TABLE
    assert folder.places() == ["record 1", "record 2", "record 3"]
    assert cells(folder, content, "y", name="data.json") == {"y": TABLE["y"]}


@pytest.mark.parametrize("name", ["data.json", "data.txt", "data"])
@pytest.mark.parametrize(
    "document",
    [TABLE, pl.DataFrame(TABLE).to_dicts(), {"m": 1, "rows": pl.DataFrame(TABLE).to_dicts()}],
)
def test_the_content_tells_the_layout(folder, document, name):
    assert folder.read_text(gzip.compress(json.dumps(document).encode("utf-16")), name) == TABLE


@pytest.mark.parametrize("orient", ["columns", "index"])
def test_an_object_of_objects_with_two_readings_is_refused(folder, orient):
    content = pd.DataFrame([[0.5, 0.25], [0.75, 0.5]]).to_json(orient=orient)
    with pytest.raises(DataError, match='whether "0" names a column or a row'):
        folder.read_text(content, "data.json", truth="0", score="1")


def test_one_object_may_be_columns_a_series_or_one_record(folder):
    assert folder.read_text(json.dumps({"model": "v2", **TABLE}), "data.json") == TABLE
    assert folder.read_text(pd.DataFrame(TABLE).to_json(), "data.jsonl") == TABLE
    for orient in ("index", "split"):
        content = pd.Series([0.5, 0.25], [7, 3]).to_json(orient=orient)
        read = cells(folder, content, name="a.json")
        assert read == {"index": ["7", "3"], "value": ["0.5", "0.25"]}
    record = {"id": "a", "y": ["u", "v"], "p": ["u", "w"]}
    expected = {key: [value] for key, value in record.items()}
    assert cells(folder, lines(record), name="part-0.json") == expected
    assert cells(folder, json.dumps(record), name="a.jsonl") == expected
    assert cells(folder, '{"y": 1, "tags": []}', name="a.json") == {"y": ["1"], "tags": [[]]}


def test_rows_without_names(folder):
    content = pd.DataFrame(TABLE).to_json(orient="values")
    named = {"columns": ["y", "p"]}
    assert folder.read_text(content, "data.json", named) == TABLE
    assert folder.read_text('[["y", "p"],' + content[1:], "data.json", named) == TABLE
    assert folder.places()[0] == "record 2"
    assert cells(folder, "[[1, 2],\n[3, 4.5]]") == {"value": [[1, 2], [3, 4.5]]}
    assert cells(folder, "[1, 2]\n\n[3]\n", columns=("v",)) == {"v": [[1, 2], [3]]}
    assert cells(folder, '[1, "b", null]') == {"value": ["1", "b", None]}
    with pytest.raises(DataError, match=r"each of its 2 columns.*read: \{columns"):
        folder.read_text(content, "data.json")
    with pytest.raises(DataError, match="record 2 has 1 values"):
        folder.read_text("[[1, 2], [3]]", "data.json", named)


def test_an_array_is_cut_into_blocks_between_its_records(folder, monkeypatch):
    monkeypatch.setattr(json_layouts, "HEAD_BYTES", 50)
    monkeypatch.setattr(json_layouts, "BLOCK_BYTES", 101)
    rng = random.Random(0)
    labels = ["x" + "".join(rng.choices('[]{},:"\\é', k=rng.randrange(6))) for _ in range(60)]
    records = [{"n": [{"a": y}], "y": y, "p": 0.5} for y in labels]
    records[41]["p"] = "high"
    read = folder.read_text(json.dumps(records, indent=1, ensure_ascii=False), "data.json")
    assert read["y"] == labels
    assert folder.places()[read[unparsed_column("p")].index("high")] == "record 42"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[{"y": 1, "p": 1}, {"y": 1', "does not end"),
        ('[{"y": 1, "p": 1}][{"y": 1, "p": 1}]', "more after its array"),
        ('[{"y": 1, "p": 1}, 3]', "record 2 is not one JSON object"),
        ('[{"y": 1, "p": 1}, {"y": 1 "p": 1}]', "record 2 is not one JSON object"),
        ("[]", "it is empty"),
        ('{"y": [1, 0], "p": [1]}', '"p" has 1 values and "y" has 2'),
        ('{"y": [1, 0],\n"p": [1', "not valid JSON on line 2"),
        ('{"y": [1], "p": [1], "y": [0]}', 'the key "y" twice'),
        ('{"columns": ["y", "p"], "data": [[1, 1], [1]]}', "record 2 is not a list of 2"),
        ('{"y": 1, "p": 1}\n{"y": 1, "p": 1}, {"y": 1, "p": 1}\n', "line 2 is not one"),
        ("[" * 5000 + "]" * 5000, "nested too deeply"),
    ],
    ids=lambda value: value[:30],
)
def test_broken_json_is_refused_with_its_place(folder, content, message):
    with pytest.raises(DataError, match=message):
        folder.read_text(content, "data.json")


def test_one_object_has_a_limit_of_size(folder, monkeypatch):
    monkeypatch.setattr(json_layouts, "MOST_WHOLE_BYTES", 1 << 20)
    with pytest.raises(DataError, match="at most 1 MB"):
        folder.read_text(json.dumps({"y": [1] * 400_000}), "data.json")


RECORDS = [
    {"f": [0.1 + 0.2, 1], "i": [2**53 + 1], "s": ["a\\", 'b"'], "v": {"type": 1, "values": [0.5]}},
    {"f": [], "i": None, "s": [1.0, True], "v": {"type": 0, "size": 2}, "e": [], "t": 1e-7},
]


@pytest.mark.parametrize("odd", [0, float("nan"), 10**50], ids=["plain", "nan", "long"])
def test_lists_and_objects_keep_their_values_whichever_parser_reads_them(folder, odd):
    content = lines(*({**record, "odd": odd} for record in RECORDS))
    assert cells(folder, content, "f", "i", "s", "v", "v.type", "v.values", "e", "t") == {
        "f": [[0.30000000000000004, 1], []],
        "i": [[2**53 + 1], None],
        "s": [["a\\", 'b"'], ["1", "true"]],
        "v": [{"type": 1, "values": [0.5], "size": None}, {"type": 0, "values": None, "size": 2}],
        "v.type": ["1", "0"],
        "v.values": [[0.5], None],
        "e": [None, []],
        "t": [None, "0.0000001"],
    }


def test_values_of_mixed_shapes_are_their_json_text(folder):
    content = lines({"m": ["a\\"], "o": {"k": 1}}, {"m": "b", "o": [2]})
    assert cells(folder, content) == {
        "m": ['["a\\\\"]', "b"],
        "o": ['{"k": 1}', "[2]"],
        "o.k": ["1", None],
    }


def test_the_sample_log_of_a_benchmark(folder):
    logs = [
        {
            "doc_id": n,
            "doc": {"subject": f"s{n}", "choices": [1, "a", ["b"]], "cut": "\ud83d", "meta": meta},
            "arguments": {"gen_args_0": {"arg_0": "Q: " * 100_000, "arg_1": {"until": ["\n"]}}},
            "resps": resps,
            "filtered_resps": resps[0],
            "acc": float(n % 2),
        }
        for n, (meta, resps) in enumerate(
            [({}, [[[-1.5, False]]]), (None, [["text"], []]), ([10**40], [[[-float("inf"), "x"]]])]
        )
    ]
    read = folder.read_text(lines(*logs), "samples.jsonl", truth="doc.subject", score="acc")
    assert read == {"doc.subject": ["s0", "s1", "s2"], "acc": [0, 1, 0]}
    assert cells(folder, lines(*logs))["doc_id"] == ["0", "1", "2"]


def test_an_object_with_very_many_keys_has_no_fields(folder, monkeypatch):
    monkeypatch.setattr(json_shapes, "MOST_KEYS", 2)
    content = lines(*({"n": {f"k{n}": 1}} for n in range(3)))
    assert cells(folder, content) == {"n": ['{"k0": 1}', '{"k1": 1}', '{"k2": 1}']}


def test_a_key_with_two_values_in_a_record_is_refused_where_it_is_used(folder):
    content = '{"y": 1, "p": 1, "t": "1:2"}\n\n{"y": 1, "y": 1, "p": 1, "d": {"g": 1, "g": 2}}\n'
    assert folder.read_text(content, "data.jsonl") == {"y": ["1", "1"], "p": [1, 1]}
    with pytest.raises(DataError, match=r"d\.g cannot be used: line 3 gives one key twice"):
        folder.read_text(content, "data.jsonl", slices=["d.g"])


@pytest.mark.parametrize("suffix", ["parquet", "arrow", "jsonl", "frame", "delta"])
def test_a_field_is_a_column_unless_a_real_one_has_its_name(folder, suffix):
    frame = pl.DataFrame(
        {"a": [{"y": "u", "b": {"p": 0.5}, "g": "field"}, None], "A.g": ["real", "real"]}
    )
    keys = {"truth": "a.y", "score": "a.b.p", "slices": ["a.g"]}
    if suffix == "frame":
        read = folder.read({}, frames={"data": frame}, **keys)
    elif suffix == "delta":
        frame.write_delta(folder.path / "table")
        read = folder.read(str(folder.path / "table"), **keys)
    else:
        read = folder.read(folder.write(f"data.{suffix}", frame), **keys)
    assert read == {"a.y": ["u", None], "a.b.p": [0.5, None], "a.g": ["real", "real"]}


@pytest.mark.parametrize(
    "content",
    [
        r'{"y":{"0":"a,\"}:","1":null},"p":{"0":[1,{"a":2}],"1":[]}}',
        '{"y": {"0": "a", "1": "b"},\n "p": {"1": 0.5, "0": 0.25}}',
        '{"y": {"7": "a", "3": "b"}, "p": {"7": NaN, "3": 1e-7}, "index": {"7": 1, "3": 2}}',
        '{"y": {"0": "a"}, "p": {"0": 0.5, "1": 0.25}}',
    ],
)
def test_columns_are_the_same_whether_or_not_each_value_is_parsed(folder, content, monkeypatch):
    quick = cells(folder, content, name="data.json")
    monkeypatch.setattr(json_layouts, "transposed", lambda *_: None)
    assert quick == cells(folder, content, name="data.json")


@pytest.mark.parametrize(
    "content",
    [
        '{"y": {"0": "a", "0": "b"}}',
        '{"y": {"0": "a"}, "y": {"0": "b"}}',
        '{"y": {"0": "a",}}',
        '{"y": {"0": 1 2}}',
        '{"y": {"0": 1}} x',
    ],
)
def test_faults_in_columns_are_refused(folder, content):
    with pytest.raises(DataError):
        cells(folder, content, name="data.json")


def test_parts_may_have_structs_with_different_fields(folder):
    dense = {"type": 1, "values": [0.25, 0.75]}
    sparse = {"type": 0, "size": 2, "indices": [1], "values": [1.0]}
    folder.write("parts/a.jsonl", lines({"y": 1, "p": 0.5, "v": dense}, {"y": 0, "p": 0.5}))
    folder.write("parts/b.jsonl", lines({"y": 0, "p": 0.25, "v": sparse}))
    data = {"path": str(folder.path / "parts"), "where": "v IS NOT NULL"}
    assert folder.read(data)["p"] == [0.5, 0.25]
