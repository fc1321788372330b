import re
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
import traceback
from contextlib import closing
from datetime import UTC, date, datetime, time
from urllib.parse import urlsplit
from uuid import uuid4

import pytest

import metricgate
from metricgate.core.errors import ConfigError, DataError, StoreError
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


def rows_of(cells):
    return " UNION ALL ".join(f"SELECT 1 AS y, 0.5 AS p, {cell} AS x" for cell in cells)


@pytest.fixture(params=[1, 100])
def any_batch_size(request, monkeypatch):
    monkeypatch.setattr("metricgate.sources.databases.sqlite._BATCH_ROWS", request.param)


@pytest.mark.usefixtures("any_batch_size")
@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1", "0.1 + 0.2"], [1, 0.1 + 0.2]),
        (["NULL", "NULL", "0.1 + 0.2", "3"], [None, None, 0.1 + 0.2, 3]),
        (["NULL", "'0.25'"], [None, 0.25]),
        (["0.1 + 0.2", "''"], [0.1 + 0.2, None]),
        (["''", "0.1 + 0.2", "2"], [None, 0.1 + 0.2, 2]),
        (["'1.234567e+00'"], [1.234567]),
    ],
)
def test_sqlite_cells_are_exact_whatever_came_first(folder, sqlite, cells, numbers):
    read = folder.read({"query": rows_of(cells), "connection": sqlite}, weight="x")
    assert dict(zip(folder.places(), read["x"], strict=True)) == {
        f"row {n}": number for n, number in enumerate(numbers, 1)
    }


def test_sqlite_keeps_the_order_and_the_hash_of_a_column_that_starts_with_nulls(
    folder, sqlite, monkeypatch
):
    count = "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < 50)"
    query = f"{count} SELECT 1 AS y, n AS p, iif(n < 9, 'a', NULL) AS x FROM c ORDER BY n DESC"
    seen = []
    for batch_rows in (5, 100):
        monkeypatch.setattr("metricgate.sources.databases.sqlite._BATCH_ROWS", batch_rows)
        read = folder.read({"query": query, "connection": sqlite}, slices=["x"])
        assert (read["p"], read["x"]) == (list(range(50, 0, -1)), [None] * 42 + ["a"] * 8)
        seen.append(folder.provenance.inputs)
    assert seen[0] == seen[1]


@pytest.mark.usefixtures("any_batch_size")
@pytest.mark.parametrize(
    ("cells", "fault"),
    [
        (["'EU'", "x'ff'"], "mixes bytes and text"),
        (["x'ff'", "0.5"], "mixes bytes and real"),
        (["NULL", "CAST(x'5afc72696368' AS TEXT)"], "holds text that is not UTF-8"),
        (["x'0100000000000000'"], "holds bytes, which would be taken for numbers"),
    ],
)
def test_sqlite_cells_that_have_no_reading_matter_only_if_used(folder, sqlite, cells, fault):
    data = {"query": rows_of(cells), "connection": sqlite}
    assert folder.read(data)["p"] == [0.5] * len(cells)
    with pytest.raises(DataError, match=f"^query data: x cannot be used: it {fault}"):
        folder.read(data, weight="x")


def test_a_repeated_name_is_refused_only_if_it_is_used_and_in_doubt(folder, connection):
    query = "SELECT 1 AS y, 0.5 AS p, 7 AS id, 7 AS id, 2 AS w, 3 AS w, 0 AS __position"
    assert folder.read({"query": query, "connection": connection}, unit="id")["id"] == [7]
    with pytest.raises(DataError, match="w cannot be used: several columns have this name"):
        folder.read({"query": query, "connection": connection}, weight="w")


@pytest.fixture(scope="module")
def own_types(postgres):  # noqa: F811
    """A database in Latin-1, with types that a team would define."""
    from adbc_driver_postgresql import dbapi

    def execute(url, *statements):
        with dbapi.connect(url, autocommit=True) as session, session.cursor() as cursor:
            for statement in statements:
                cursor.executescript(statement)

    name = f"types_{uuid4().hex}"
    url = urlsplit(postgres)._replace(path=name).geturl()
    execute(postgres, f"CREATE DATABASE {name} ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0")
    execute(
        url,
        "CREATE EXTENSION citext; CREATE EXTENSION hstore; CREATE TYPE mood AS ENUM ('ok');"
        "CREATE DOMAIN cash AS money; CREATE DOMAIN share AS numeric NOT NULL;"
        "CREATE DOMAIN wait AS interval; CREATE TYPE stay AS (nights wait, price numeric);"
        "CREATE TYPE bill AS (price numeric); CREATE TABLE part (a int, b int)",
    )
    yield url
    execute(postgres, f"DROP DATABASE {name} WITH (FORCE)")


def select(cells):
    return "SELECT 1 AS y, 0.5 AS p, " + ", ".join(f"{c} AS x{n}" for n, c in enumerate(cells))


READ_AS = {
    "7::int2": 7,
    "9007199254740993": 9007199254740993,
    "0.25::float4": 0.25,
    "0.25::share": "0.25",
    "1e-20": "0.00000000000000000001",
    "'ok'::mood": "ok",
    "'EU'::char(5)": "EU",
    "'EU '::varchar": "EU ",
    "'EU'::name": "EU",
    "'Z' || chr(252) || 'rich'": "Zürich",
    "length('ü')": 1,
    "'\\xabcd'::bytea": "abcd",
    "'0.5'::jsonb": "0.5",
    "'9999-12-31'::date": date(9999, 12, 31),
    "'23:59'::time": time(23, 59),
}
# What is refused, and what the cast that the message gives makes of it.
MENDED_AS = {
    "12.34::money": "12.34",
    "12.34::cash": "12.34",
    "'90 min'::interval": "5400.000000",
    "'90 min'::wait": "5400.000000",
    "4000000000::oid": 4_000_000_000,
    "'Ann'::citext": "ann",
    "'10.0.0.0/8'::inet": "10.0.0.0/8",
    "int4range(1, 3)": "[1,3)",
    "B'1'": "1",
    "'01:00+02'::timetz": "01:00:00+02",
    "'a=>b'::hstore": '"a"=>"b"',
    "row(1, 2)": "(1,2)",
    "row(1, 2)::part": "(1,2)",
    "row('1 day', 2)::stay": '("1 day",2)',
    "ARRAY['1 day'::interval]": '{"1 day"}',
    "'\"EU\"'::jsonb": "EU",
    "'null'::json": None,
    "'24:00'::time": "24:00:00",
}


def test_postgres_types_that_are_read_as_they_are(folder, own_types):
    names = [f"x{n}" for n in range(len(READ_AS))]
    read = folder.read({"query": select(READ_AS), "connection": own_types}, slices=names)
    assert [read[name][0] for name in names] == list(READ_AS.values())


@pytest.mark.parametrize(("cell", "value"), MENDED_AS.items())
def test_other_postgres_types_are_refused_with_a_cast_that_works(folder, own_types, cell, value):
    with pytest.raises(DataError, match=r"^query data: x0 cannot be used") as refusal:
        folder.read({"query": select([cell]), "connection": own_types}, slices=["x0"])
    cast = re.search("Select (.*) in its place", str(refusal.value))[1]
    query = f"SELECT y, p, {cast} FROM ({select([cell])}) given"
    assert folder.read({"query": query, "connection": own_types}, slices=["x0"])["x0"] == [value]


@pytest.mark.parametrize("use", ["truth", "score", "weight", "unit", "where", "join"])
def test_money_is_refused_in_every_use(folder, own_types, use):
    data, keys = {"query": select(["0.01::money"]), "connection": own_types}, {}
    if use == "where":
        data["where"] = "x0 > 0.5"
    elif use == "join":
        data["join"] = [{"dataset": "other", "key": "x0"}]
        keys["others"] = {"other": folder.write("other.csv", "x0\n1\n")}
    else:
        keys[use] = "x0"
    with pytest.raises(DataError, match=r"it has the type money.*Select x0::numeric AS x0"):
        folder.read(data, **keys)


def test_no_unused_postgres_column_refuses_a_query(folder, own_types):
    every_type = (
        "SELECT 'NULL::' || oid::regtype FROM pg_type WHERE typrelid = 0 AND typtype <> 'p'"
        " AND typelem NOT IN (SELECT oid FROM pg_type WHERE typrelid <> 0) AND typname <> 'share'"
    )
    listing = {"query": f"SELECT 1 AS y, 1 AS p, * FROM ({every_type}) _(x)"}
    nulls = folder.read(listing | {"connection": own_types}, unit="x")["x"]
    nested = ["ARRAY[1.5]", "ARRAY['{}'::jsonb]", "ARRAY[row(2)::bill]"]
    assert len(nulls) > 150
    query = select(
        [*nulls, *MENDED_AS, *nested, "'infinity'::timestamp", "'10000000 hours'::interval"]
    )
    assert folder.read({"query": query, "connection": own_types}) == {"y": [1], "p": [0.5]}


def test_hashes_are_those_that_version_0_1_0_stored(folder, own_types, sqlite):
    unused = ["12.34::money", "'10.0.0.1'::inet", "'EU'::char(5)", "ARRAY[1]"]
    queries = {
        own_types: f"{select(unused)} FROM generate_series(1, 2)",
        sqlite: rows_of(["NULL", "2", "0.5"]),
    }
    hashes = []
    for url, query in queries.items():
        folder.read({"query": query, "connection": url})
        hashes.append(folder.provenance.inputs[0]["sha256"][:16])
    assert hashes == ["6bc0bce36f767128", "73b466a86a208d48"]


@pytest.mark.parametrize("cell", ["NaN", "Infinity", "-Infinity"])
@pytest.mark.parametrize("use", ["truth", "prediction", "weight"])
def test_a_numeric_that_is_no_number_is_a_bad_row(postgres, cell, use):  # noqa: F811
    data = {"query": select([f"'{cell}'::numeric"]), "connection": postgres}
    keys = {"task": "regression", "dataset": "data", "truth": "y", "prediction": "p", use: "x0"}
    with pytest.raises(DataError, match="x0 must be"):
        metricgate.run({"datasets": {"data": data}, "evaluations": {"e": keys}}, store=False)


@pytest.mark.parametrize("use", ["slice", "window", "where"])
@pytest.mark.parametrize(
    "cell",
    [
        "'infinity'::date",
        "'-infinity'::timestamp",
        "'infinity'::timestamptz",
        "'294276-01-01'::timestamp",
    ],
)
def test_a_time_beyond_the_calendar_is_a_bad_row(postgres, cell, use):  # noqa: F811
    data = {"query": select([cell]), "connection": postgres}
    keys = {"task": "regression", "dataset": "data", "truth": "y", "prediction": "p"}
    if use == "where":  # the driver makes infinity a time long ago, so the row must not just go
        data["where"] = "EXTRACT(year FROM x0) > 2000"
    else:
        keys["slices"] = ["x0" if use == "slice" else {"column": "x0", "every": "1w"}]
    with pytest.raises(DataError, match=r"x0 must be .* years 1 to 9999"):
        metricgate.run({"datasets": {"data": data}, "evaluations": {"e": keys}}, store=False)


def test_a_server_that_is_short_of_room_is_not_the_datas_fault(folder, own_types):
    query = "SELECT 1 AS y, n AS p FROM generate_series(1, 300000) n ORDER BY 2 DESC"
    limited = f"{own_types}?options=-ctemp_file_limit%3D0"
    with pytest.raises(StoreError, match=r"^query data: temporary file size exceeds"):
        folder.read({"query": query, "connection": limited})


def test_ctrl_c_cancels_a_query_on_the_server(folder, postgres):  # noqa: F811
    seconds = f"600.{uuid4().int % 10**9}"

    def wait_until_running(count):
        query = (
            "SELECT count(*) AS y, 1 AS p FROM pg_stat_activity"
            f" WHERE wait_event = 'PgSleep' AND query LIKE '%{seconds}%'"
        )
        while folder.read({"query": query, "connection": postgres})["y"] != [count]:
            pass

    def interrupt():
        wait_until_running(1)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt, daemon=True).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            query = f"SELECT 1 AS y, 1 AS p, pg_sleep({seconds})"
            folder.read({"query": query, "connection": postgres})
    finally:
        signal.signal(signal.SIGINT, before)
    wait_until_running(0)


def test_a_result_that_cannot_be_read_back_is_not_the_datas_fault(folder, sqlite):
    source = folder.open({"query": "SELECT * FROM t", "connection": sqlite})
    source.origins[0].inputs()
    source.origins[0].scratch.cleanup()
    with pytest.raises(StoreError, match="workers must share"):
        folder.scan(source)


def test_a_server_that_never_answers_is_given_up(folder, monkeypatch):
    pytest.importorskip("adbc_driver_postgresql", reason="needs metricgate[postgres]")
    monkeypatch.setattr("metricgate.sources.databases.query._SECONDS_TO_WAIT", 1)
    monkeypatch.delenv("PGCONNECT_TIMEOUT", raising=False)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"postgresql://reader@127.0.0.1:{silent.getsockname()[1]}/ml?sslmode=disable"
        with pytest.raises(DataError, match=r"cannot connect: .*timeout"):
            folder.read({"query": "SELECT 1", "connection": url})


@pytest.mark.parametrize("options", ["?", "?application_name=me@work", "?connect_timeout=9"])
def test_a_url_keeps_its_own_options(folder, postgres, options):  # noqa: F811
    assert folder.read({"query": "SELECT 1 AS y, 1 AS p", "connection": postgres + options})[
        "y"
    ] == [1]


def test_sqlite_waits_for_a_writer(folder, sqlite):
    script = (
        "import sqlite3, sys, time; db = sqlite3.connect(sys.argv[1]);"
        "db.execute('BEGIN EXCLUSIVE'); db.execute('DELETE FROM t WHERE y = 0');"
        "print(flush=True); time.sleep(0.5); db.commit()"
    )
    command = [sys.executable, "-c", script, sqlite.removeprefix("sqlite:///")]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        assert folder.read({"query": "SELECT * FROM t", "connection": sqlite})["y"] == [1]


def test_unused_columns_may_have_any_name(folder, connection):
    query = """SELECT 1 AS y, 0.5 AS p, 2 AS "*", 3 AS "0", 4 AS "{a ""b}" """
    assert folder.read({"query": query, "connection": connection}) == {"y": [1], "p": [0.5]}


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
