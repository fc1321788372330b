"""A value from the environment reaches no output and no store, and its placeholder does."""

import json
from pathlib import Path

import polars as pl
import pytest

GOOD = "y,p,shop\n1,0.9,a\n0,0.1,a\n1,0.8,b\n0,0.3,b\n"
BAD_ROW = GOOD + "1,1.7,b\n"
LONG = "hunter2-" + "0123456789abcdef" * 6


@pytest.fixture
def told(metricgate, tmp_path, monkeypatch):
    """The exit code of a run, and all that it, `verify` and `show` print, write and store."""
    monkeypatch.chdir(tmp_path)

    def run(value, dataset, files, store="results", **evaluation):
        monkeypatch.setenv("X", value)
        for name, content in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(content)
        keys = {"task": "binary", "truth": "y", "score": "p", "metrics": ["recall"], **evaluation}
        config = {"store": store, "datasets": {"d": dataset}, "evaluations": {"e": keys}}
        Path("job.yaml").write_text(json.dumps(config))
        lines = [
            "run job.yaml --keep-inputs --junit j.xml",
            "verify job.yaml",
            "show job.yaml --json",
        ]
        endings = list(map(metricgate, lines))
        assert endings[1].code == 0, endings[1]
        texts = [each.out + each.err for each in endings] + [Path("j.xml").read_text()]
        for file in Path().glob("**/results/**/*.parquet"):
            texts += [pl.read_parquet(file).write_json(), str(pl.read_parquet_metadata(file))]
        return endings[0].code, "\n".join(texts)

    return run


@pytest.mark.parametrize(
    ("value", "path", "file"),
    [
        ("./hunter2", "${env.X}/d.csv", "hunter2/d.csv"),
        ("hunter2/", "${env.X}", "hunter2/d.csv"),
        ("a//b/../hunter2", "${env.X}/*.csv", "a/hunter2/d.csv"),
        ("./a/hunter2.csv", "${env.X}", "a/hunter2.csv"),
        ("hunter2", "a/*/${env.X}_*.csv", "a/b/hunter2_1.csv"),
        ("./hunter2/*.csv", "${env.X}", "hunter2/d.csv"),
        (LONG, "${env.X}.csv", f"{LONG}.csv"),
    ],
)
@pytest.mark.parametrize(("max_invalid", "code"), [(0, 3), (0.5, 0)])
def test_a_path_is_named_as_it_was_written(told, value, path, file, max_invalid, code):
    files = {file: BAD_ROW, str(Path(file).with_name("notes.md")): "x"}
    ended, text = told(value, {"path": path, "max_invalid": max_invalid}, files)
    assert (ended, "hunter2" in text, f"{path}: p must be" in text) == (code, False, True)


def test_so_is_a_file_that_is_not_there(told):
    code, text = told("./hunter2", "${env.X}/d.csv", {})
    assert (code, "hunter2" in text) == (3, False)
    assert "${env.X}/d.csv: there is no such file" in text


def test_and_a_delta_table(told):
    pl.read_csv(GOOD.encode()).write_delta("hunter2")
    code, text = told("./hunter2", "${env.X}", {})
    assert (code, "hunter2" in text) == (0, False)


def test_and_the_store(told):
    dataset = {"path": "d.csv", "max_invalid": 0.5}
    code, text = told("./hunter2", dataset, {"d.csv": BAD_ROW}, store="${env.X}/results")
    assert (code, "hunter2" in text, "${env.X}/results/set_aside/" in text) == (0, False, True)


@pytest.mark.parametrize("value", ["hunter2", LONG, "it's hunter2"])
@pytest.mark.parametrize("max_invalid", [0, 0.6])
@pytest.mark.parametrize("column", ["y", "p", "shop"])
def test_a_cell_that_sql_made_of_it_holds_the_placeholder(told, value, max_invalid, column):
    sql = f"if(shop = 'b' AND y = '1', '${{env.X}}', cast({column} AS text))"
    dataset = {"path": "d.csv", "columns": {column: sql}, "max_invalid": max_invalid}
    code, text = told(value, dataset, {"d.csv": GOOD}, slices=["shop"])
    assert (code, "hunter2" in text) == (0 if max_invalid or column == "shop" else 3, False)


def test_and_so_does_a_key_value_folder(told):
    files = {"t=hunter2/d.csv": GOOD}
    dataset = {"path": "t=${env.X}/d.csv", "where": "t = '${env.X}'"}
    _, text = told("hunter2", dataset, files, slices=["t"])
    assert ("t=hunter2" in text, "t=${env.X}" in text) == (False, True)


def test_a_short_value_garbles_nothing(told):
    dataset = {"path": "${env.X}/day_1.csv", "where": "p >= ${env.X} - 1", "max_invalid": 0.5}
    _, text = told("1", dataset, {"1/day_1.csv": BAD_ROW})
    assert '"${env.X}/day_1.csv"' in text
    assert "must be between 0 and 1, but 1 of 5 rows is not (line 6: 1.7)" in text


def test_a_word_in_a_path_leaves_the_same_word_in_the_data_alone(told):
    files = {"test/d.csv": GOOD.replace("a", "test")}
    _, text = told("test", "${env.X}/d.csv", files, slices=["shop"])
    assert "shop=test" in text


def test_a_database_file_is_not_named_by_its_secret(told):
    dataset = {"connection": "sqlite:///${env.X}/b.db", "query": "SELECT 1"}
    code, text = told("./hunter2", dataset, {})
    assert (code, "hunter2" in text) == (3, False)
