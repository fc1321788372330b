import sqlite3
import traceback
from contextlib import closing
from datetime import UTC, datetime
from urllib.parse import urlsplit

import pytest

from metricgate.errors import ConfigError, DataError
from metricgate.sources import database
from servers import postgres  # noqa: F401


@pytest.fixture
def sqlite(folder):
    pytest.importorskip("adbc_driver_sqlite", reason="needs metricgate[sqlite]")
    with closing(sqlite3.connect(folder.path / "scores #1.db")) as connection:
        connection.executescript("CREATE TABLE t (y, p); INSERT INTO t VALUES (1, 0.5), (0, 0.25)")
    return f"sqlite:///{folder.path}/scores #1.db"


@pytest.fixture(params=["sqlite", "postgres"])
def connection(request):
    return request.getfixturevalue(request.param)


def test_a_query_gives_rows_and_a_hash_of_their_content(folder, connection):
    def run(*rows):
        query = " UNION ALL ".join(f"SELECT {y} AS y, {p} AS p" for y, p in rows) + ";"
        read = folder.read({"query": query, "connection": connection})
        return read, folder.provenance.inputs[0]["sha256"]

    read, sha256 = run((1, 0.5), (0, 0.25))
    assert read == {"y": [0, 1], "p": [0.25, 0.5]}
    assert folder.places() == ["row 2", "row 1"]
    assert run((0, 0.25), (1, 0.5)) == (read, sha256)
    assert run((0, 0.25), (1, 0.75))[1] != sha256


def test_a_large_result_keeps_its_order(folder, connection):
    count = "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < 50000)"
    query = f"{count} SELECT n % 2 AS y, n AS p FROM c ORDER BY n DESC -- newest first"
    assert folder.read({"query": query, "connection": connection})["p"] == list(range(50000, 0, -1))


def test_a_wrong_query_says_why(folder, connection):
    with pytest.raises(DataError, match=r"^query data: .*nowhere"):
        folder.read({"query": "SELECT * FROM nowhere", "connection": connection})


def test_an_empty_result_has_no_rows(folder, connection):
    assert (
        folder.read({"query": "SELECT 1 AS y, 1 AS p WHERE 1 = 0", "connection": connection}) == {}
    )


def test_sqlite_is_only_read(folder, sqlite):
    for query in ("DELETE FROM t RETURNING *", f"VACUUM INTO '{folder.path}/copy.db'"):
        with pytest.raises(DataError):
            folder.read({"query": query, "connection": sqlite})
    with pytest.raises(DataError, match="no database file"):
        folder.read({"query": "SELECT 1", "connection": sqlite + "x"})
    assert len(folder.read({"query": "SELECT * FROM t", "connection": sqlite})["p"]) == 2
    assert [file.name for file in folder.path.iterdir()] == ["scores #1.db"]


@pytest.mark.parametrize("batch_rows", [1, 100])
@pytest.mark.parametrize(
    "cells",
    [
        ("1", "0.123456789012"),
        ("0.123456789012", "'x'"),
        ("'x'", "0.123456789012"),
        ("NULL", "0.123456789012"),
    ],
)
def test_sqlite_columns_of_mixed_types_are_exact_or_refused(
    folder, sqlite, monkeypatch, cells, batch_rows
):
    monkeypatch.setattr(database, "_SQLITE_BATCH_ROWS", batch_rows)
    query = " UNION ALL ".join(f"SELECT 1 AS y, {cell} AS p" for cell in cells)
    try:
        read = folder.read({"query": query, "connection": sqlite})
    except DataError as error:
        assert "CAST" in str(error)
    else:
        assert 0.123456789012 in read["p"]


def test_postgres_is_only_read(folder, postgres):  # noqa: F811
    query = "SELECT current_setting('transaction_read_only') AS y, 1 AS p"
    assert folder.read({"query": query, "connection": postgres})["y"] == ["on"]
    with pytest.raises(DataError):
        folder.read({"query": "COMMIT; CREATE TABLE t (y int)", "connection": postgres})


def test_postgres_types(folder, postgres):  # noqa: F811
    uuid = "123e4567-e89b-12d3-a456-426614174000"
    query = (
        f"SELECT true AS y, 0.25::numeric(4, 2) AS p, '{uuid}'::uuid AS id, '{{}}'::jsonb AS j,"
        " '2025-03-01 01:00+01'::timestamptz AS t, ARRAY[1] AS a"
    )
    slices = [{"column": "t", "every": "1d"}]
    read = folder.read({"query": query, "connection": postgres}, unit="id", slices=slices)
    assert read == {"y": [True], "p": [0.25], "id": [uuid], "t": [datetime(2025, 3, 1, tzinfo=UTC)]}


def test_a_failure_part_way_through_is_not_a_shorter_result(folder, postgres):  # noqa: F811
    query = "SELECT repeat('x', 200) AS y, 1 / (150000 - n) AS p FROM generate_series(1, 150000) n"
    with pytest.raises(DataError, match="division by zero"):
        folder.read({"query": query, "connection": postgres})


@pytest.mark.parametrize("password", ["hunter2secret", "hunter2%zzsecret"])
def test_a_password_reaches_no_error(folder, postgres, monkeypatch, password):  # noqa: F811
    monkeypatch.setenv("DATABASE", postgres.replace(urlsplit(postgres).password, password))
    with pytest.raises(DataError, match="cannot connect") as refusal:
        folder.read({"query": "SELECT 1", "connection": "${env.DATABASE}"})
    assert "hunter" + "2" not in "".join(traceback.format_exception(refusal.value))


def test_other_databases_are_named_as_unsupported(folder):
    with pytest.raises(ConfigError, match="must start with postgresql://"):
        folder.read({"query": "SELECT 1", "connection": "oracle://"})


@pytest.mark.parametrize(
    "end", ["; -- it's done", " -- a\n; /* b; */ ;\n-- c\n", " -- no; semicolon", " /* ; */"]
)
def test_a_query_may_end_in_comments(folder, connection, end):
    query = f"SELECT 1 AS y, 0.5 AS p, 'a; -- b' AS note{end}"
    read = folder.read({"query": query, "connection": connection}, slices=["note"])
    assert read == {"y": [1], "p": [0.5], "note": ["a; -- b"]}
