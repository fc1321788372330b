"""Which of a PostgreSQL query's columns arrive rightly, judged by the server's catalogue.

The driver hands over the wire form of a type that it does not know, and `money` in cents.
"""

import polars as pl

from metricgate.sources.databases.download import Download, ResultColumn

_TRUSTED = {
    *("bool", "int2", "int4", "int8", "float4", "float8", "numeric", "uuid", "bytea"),
    *("text", "varchar", "bpchar", "char", "name", "enum", "json", "jsonb"),
    *("date", "timestamp", "timestamptz", "time"),
}
_UNSENDABLE = {"interval", "record", "unsendable"}  # these would fail the whole query
_CASTS = {
    "money": "{}::numeric",
    "interval": "EXTRACT(epoch FROM {})",
    "oid": "{}::bigint",
    "citext": "lower({}::text)",
}
_QUOTED = ("holds JSON strings or nulls", "{} #>> '{{}}'")
# Of trusted types, the values that arrive as something else: a test, the fault and the mend.
_MISREAD = {
    "time": ("{} = '24:00'", "holds 24:00", "{}::text"),
    "json": ("json_typeof({}) IN ('string', 'null')", *_QUOTED),
    "jsonb": ("jsonb_typeof({}) IN ('string', 'null')", *_QUOTED),
}
# The types that each column is made of, through domains, arrays and composites.
_PARTS = """
WITH RECURSIVE part(position, type, is_nested) AS (
    SELECT position, type, false FROM unnest('{types}'::oid[]) WITH ORDINALITY _(type, position)
    UNION
    SELECT position, below.type, is_nested OR typtype <> 'd'
    FROM part JOIN pg_catalog.pg_type t ON t.oid = type, LATERAL (
        SELECT typbasetype WHERE typtype = 'd'
        UNION SELECT typelem WHERE typreceive = 'array_recv'::regproc
        UNION SELECT atttypid FROM pg_catalog.pg_attribute WHERE attrelid = typrelid AND attnum > 0
    ) below(type)
)
SELECT position - 1, is_nested, CASE
    WHEN typsend = 0 THEN 'unsendable'
    WHEN typtype = 'e' THEN 'enum'
    -- The driver expects a table's system columns in a value of its row type.
    WHEN EXISTS (SELECT FROM pg_catalog.pg_attribute WHERE attrelid = typrelid AND attnum < 0)
        THEN 'record'
    WHEN typtype = 'c' THEN 'composite'
    WHEN typnamespace = 'pg_catalog'::regnamespace OR typname = 'citext' THEN typname::text
    ELSE 'other'
END AS kind
FROM part JOIN pg_catalog.pg_type t ON t.oid = type
WHERE typtype <> 'd' AND typreceive <> 'array_recv'::regproc
"""


def read(download: Download, query: str) -> list[ResultColumn]:
    # In a database that is not in UTF-8, the server must translate both the query and the text.
    for statement in ("BEGIN READ ONLY", "SET LOCAL client_encoding = 'UTF8'"):
        download.cursor.adbc_statement.set_sql_query(statement)
        download.cursor.adbc_statement.execute_update()
    # One row of nulls in the query's shape. The server plans the query for it, but runs nothing.
    blank = f"(SELECT) one LEFT JOIN (SELECT * FROM (\n{query}\n) result LIMIT 0) result"
    names = download.ask(
        f"SELECT json_object_keys(row_to_json(blank.*)) FROM (SELECT * FROM {blank} ON true) blank"
    ).to_series()
    if names.is_empty():
        return []
    aliases = [f"c{n}" for n in range(len(names))]
    renamed = f"({', '.join(aliases)})"
    types = download.ask(
        "SELECT type::oid::text AS id, type::text AS name"
        f" FROM {blank}{renamed} ON true,"
        f" unnest(ARRAY[{', '.join(f'pg_typeof({alias})' for alias in aliases)}]) type"
    )
    parts = download.ask(_PARTS.format(types="{" + ",".join(types["id"]) + "}")).rows()
    columns, selected, tests = [], [], {}
    for n, (name, alias, type_name) in enumerate(zip(names, aliases, types["name"], strict=True)):
        kinds = {kind for position, _, kind in parts if position == n}
        is_nested = any(nested for position, nested, _ in parts if position == n)
        kind = "" if is_nested else min(kinds)
        column = ResultColumn(name, is_padded=kind == "bpchar")
        if kinds - _TRUSTED or (is_nested and kinds & {*_MISREAD, "bpchar"}):
            column.refuse(f"has the type {type_name}", _CASTS.get(kind, "{}::text"))
        elif kind in _MISREAD:
            tests[n] = _MISREAD[kind]
        columns.append(column)
        selected.append(f"{alias}::text" if kinds & _UNSENDABLE else alias)
    selected += [f"{test.format(aliases[n])} AS misread{n}" for n, (test, *_) in tests.items()]
    rows = download.save(f"SELECT {', '.join(selected)} FROM (\n{query}\n) result{renamed}")
    for position, (n, (_, fault, mend)) in enumerate(tests.items(), len(columns)):
        if rows.select(pl.nth(position).any()).collect().item():
            columns[n].refuse(fault, mend)
    return columns
