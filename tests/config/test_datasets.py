from pathlib import Path

import pytest

from metricgate.core.errors import ConfigError
from metricgate.core.job import Join, ReadOptions


def test_joins(dataset):
    assert dataset({"path": "d.csv", "join": {"dataset": "other", "key": "id"}}).joins == (
        Join("other", ("id",)),
    )
    filled = {"dataset": "other", "key": ["id", "day"], "fill": {"fraud": 0}}
    joins = dataset({"path": "d.csv", "join": [filled, {**filled, "min_coverage": 0.1}]}).joins
    assert joins == (
        Join("other", ("id", "day"), None, {"fraud": "0"}),
        Join("other", ("id", "day"), 0.1, {"fraud": "0"}),
    )


def test_read_and_types(dataset):
    read = dataset({"path": "d.txt", "read": {"separator": "\\t"}, "types": {"zip": "String"}})
    assert (read.read, read.types) == (ReadOptions(separator="\t"), {"zip": "text"})


def test_a_sqlite_file_is_relative_to_the_config(dataset):
    relative = dataset({"query": "select 1", "connection": "sqlite:///d.db"})
    assert relative.connection == f"sqlite:///{Path('d.db').resolve()}"
    absolute = dataset({"query": "select 1", "connection": "sqlite:////data/d.db"})
    assert absolute.connection == "sqlite:////data/d.db"


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"path": None}, "needs a path, or a query and a connection"),
        ({"path": None, "query": "select 1"}, "needs a path, or a query and a connection"),
        ({"query": "select 1"}, "not both"),
        ({"path": "https://example.com/d.csv"}, "local or begins with s3://"),
        ({"join": {"dataset": "othr", "key": "id"}}, 'Did you mean "other"?'),
        ({"join": {"dataset": "d", "key": "id"}}, "circle: d -> d"),
        ({"join": {"dataset": "other"}}, '"key" is missing'),
        ({"join": {"dataset": "other", "key": "id", "min_coverage": 95}}, "at most 1"),
        ({"path": "s3://key:secret@bucket/d.csv"}, "holds no credentials"),
        ({"max_invalid": 1}, "below 1"),
        ({"types": {"a": "numbr"}}, 'Did you mean "number"?'),
        ({"read": {"seperator": ";"}}, 'Did you mean "separator"?'),
        ({"read": {"separator": ";;"}}, "one ASCII character"),
        ({"read": {"encoding": "klingon"}}, "unknown encoding"),
        ({"read": {"decimal": ",", "thousands": ","}}, "must differ"),
        ({"schema": "absent.yaml"}, "absent.yaml: cannot be read"),
    ],
)
def test_refusals(dataset, keys, said):
    with pytest.raises(ConfigError) as refusal:
        dataset({"path": "d.csv", **keys})
    [problem] = refusal.value.problems
    assert said in problem


def test_a_contract_is_read_strictly_with_its_own_lines(dataset):
    Path("contract.yaml").write_text(
        "columns:\n  age:\n    nulable: true\n    checks:\n      greater_then: 0\n  age: {}\n"
    )
    with pytest.raises(ConfigError) as refusal:
        dataset({"path": "d.csv", "schema": "contract.yaml"})
    assert refusal.value.problems == (
        'contract.yaml:3: unknown key "nulable". Did you mean "nullable"?',
        'contract.yaml:5: unknown key "greater_then". Did you mean "greater_than"?',
        'contract.yaml:6: "age" is repeated; line 2 has it too.',
    )
