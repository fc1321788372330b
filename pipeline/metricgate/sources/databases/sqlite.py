"""A SQLite query's columns, whose cells each have a type of their own.

The driver takes a column's type from its first batch, and fails at a later cell of another type.
Within that batch, it prints the numbers of a column that also has text to 7 digits.
"""

import polars as pl

from metricgate.sources.databases.download import Download, ResultColumn

_BATCH_ROWS = 100_000
_NOT_UTF8 = "invalid UTF-8"
_PRINTED = r"^-?\d\.\d{6}e[-+]\d+$"
# From the widest type to the narrowest: a value of it, and how a cell becomes one without loss.
_TYPES = {
    "blob": ("x'00'", "CAST({0} AS BLOB)"),
    "text": ("''", "CASE typeof({0}) WHEN 'real' THEN quote({0}) ELSE CAST({0} AS TEXT) END"),
    "real": ("0.5", "{0}"),
    "integer": ("0", "{0}"),
}


def read(download: Download, query: str) -> list[ResultColumn]:
    download.cursor.adbc_statement.set_options(**{"adbc.sqlite.query.batch_rows": str(_BATCH_ROWS)})
    source = f"FROM (\n{query}\n) AS result"
    columns = [ResultColumn(name) for name in download.ask(f"SELECT * {source} LIMIT 0").columns]
    try:
        rows = download.save(f"SELECT * {source}")
        printed = rows.select(pl.col(pl.String).str.contains(_PRINTED).any()).collect()
        is_exact = not any(cells.item() for cells in printed)
    except pl.exceptions.PolarsError as error:
        if "Type mismatch" not in str(error) and _NOT_UTF8 not in str(error):
            raise
        is_exact = False
    if is_exact and not download.hexadecimal:
        return columns
    survey = (f"group_concat(DISTINCT typeof({column.quoted}))" for column in columns)
    found = download.ask(f"SELECT {', '.join(survey)} {source}").row(0)
    kinds = []
    for column, listed in zip(columns, found, strict=True):
        held = [kind for kind in _TYPES if kind in listed] or ["integer"]
        kinds.append(held[0])
        if held[0] == "blob" and len(held) > 1:
            column.refuse(f"mixes bytes and {held[1]} values", "CAST({} AS TEXT)")
    if is_exact:
        return columns
    rows = _save_as(kinds, columns, source, download)
    if garbled := [n for n, kind in enumerate(kinds) if kind == "text" and not _is_utf8(rows, n)]:
        for n in garbled:
            kinds[n] = "blob"
            columns[n].refuse("holds text that is not UTF-8", "hex({})")
        _save_as(kinds, columns, source, download)
    return columns


def _save_as(
    kinds: list[str], columns: list[ResultColumn], source: str, download: Download
) -> pl.LazyFrame:
    """A first row of examples, which is then left out, tells the driver each column's type."""
    examples = (f"{_TYPES[kind][0]} AS c{n}" for n, kind in enumerate(kinds))
    cells = (_TYPES[kind][1].format(each.quoted) for kind, each in zip(kinds, columns, strict=True))
    query = f"SELECT {', '.join(examples)} UNION ALL SELECT {', '.join(cells)} {source}"
    return download.save(query, skip=1)


def _is_utf8(rows: pl.LazyFrame, position: int) -> bool:
    try:
        rows.select(pl.nth(position).str.len_bytes().max()).collect()
    except pl.exceptions.ComputeError as error:
        if _NOT_UTF8 not in str(error):
            raise
        return False
    return True
