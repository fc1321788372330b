"""docs/reference/tables.md names every column, and its queries give the fixture's known values."""

import re
from pathlib import Path

import polars as pl
import pytest

from metricgate.store.delta import STORED

PAGE = (Path(__file__).parents[2] / "docs/reference" / "tables.md").read_text()
POLARS_QUERY, DUCKDB_QUERY = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture
def run_query(monkeypatch):
    monkeypatch.chdir(Path(__file__).with_name("fixtures") / "format_1")

    def run(code):
        names = {}
        exec(code, names)
        return names

    return run


@pytest.mark.parametrize("table", STORED)
def test_every_column_is_documented(table):
    sections = dict(section.split("\n", 1) for section in PAGE.split("\n## ")[1:])
    text = sections[f"`{table}`"] + sections["Columns that the other four share"]
    names = STORED[table].names()
    for kind in STORED[table].values():
        if kind == pl.List and kind.inner == pl.Struct:
            names += [field.name for field in kind.inner.fields]
    assert [name for name in names if f"`{name}`" not in text] == []


def test_the_polars_query(run_query):
    assert run_query(POLARS_QUERY)["recall"].select("version", "value").rows() == [(1, 1), (3, 0.5)]


def test_the_duckdb_queries(run_query, monkeypatch):
    duckdb = pytest.importorskip("duckdb")
    offline = duckdb.connect(config={"autoinstall_known_extensions": False})
    monkeypatch.setattr(duckdb, "connect", lambda: offline)
    results = run_query(DUCKDB_QUERY)
    assert [row[:2] for row in results["failed"]] == [
        ("recall >= previous.recall - 0.1", "overall")
    ]
    assert results["by_region"] == [("EU", 0.5), ("US", 0.5)]
