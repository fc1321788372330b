"""A query's result, fetched once and in batches into a temporary Parquet file."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any
from urllib.parse import quote as percent_encode

import polars as pl

from metricgate.errors import ConfigError, DataError
from metricgate.sources.failures import cause, reading
from metricgate.sources.readers import Columnar

_ENDS_ORDERED = re.compile(r"\border\s+by\b(?:[^()]|\([^()]*\))*$", re.IGNORECASE)
_TOKEN = re.compile(
    r"""(?P<comment>--[^\n]*|/\*.*?\*/)
    | [eE]'(?:[^'\\]|\\.|'')*+' | '[^']*' | "[^"]*" | (?P<tag>\$\w*\$).*?(?P=tag) | \w+ | \S""",
    re.VERBOSE | re.DOTALL,
)
_CAST = "Give it one plain type in the query, as in CAST(NULLIF(x, '') AS REAL)."
_POSITION = "__position"
_SQLITE_BATCH_ROWS = 500_000  # the driver takes each column's type from its first batch


class Result(Columnar):
    """Without ORDER BY, a database may return the same rows in any order. They are then sorted,
    so that equal data has an equal hash and equal intervals."""

    def __init__(self, label: str, file: Path) -> None:
        self._scan = pl.scan_parquet(file, glob=False, hive_partitioning=False)
        super().__init__(label, self._scan.drop(_POSITION))
        self.is_text = True  # NUMERIC arrives as text, and so do SQLite's dates

    def place(self, position: int) -> str:
        return f"row {self._scan.slice(position, 1).select(_POSITION).collect().item() + 1}"


def fetch(label: str, connection: str, query: str, folder: Path) -> Result:
    query = _without_terminator(query)
    fetched, ordered = folder / "fetched.parquet", folder / "ordered.parquet"
    with _cursor(label, connection) as cursor:
        # As a subquery it can be nothing but a query: VACUUM INTO writes even when read-only.
        cursor.execute(f"SELECT * FROM (\n{query}\n) AS result")
        scan = pl.scan_arrow_c_stream(cursor.fetch_arrow())
        columns = [_plain(n, dtype) for n, dtype in enumerate(scan.collect_schema().dtypes())]
        scan.select(columns).with_row_index(_POSITION).sink_parquet(fetched, compression="lz4")
    if connection.startswith("sqlite"):
        _refuse_rounded(label, fetched)
    if _ENDS_ORDERED.search(query):
        return Result(label, fetched)
    with reading(label):
        scan = pl.scan_parquet(fetched, glob=False, hive_partitioning=False)
        scan.sort(pl.exclude(_POSITION)).sink_parquet(ordered, compression="lz4")
    fetched.unlink()
    return Result(label, ordered)


def _without_terminator(query: str) -> str:
    """A closing semicolon, which no subquery may have, goes with the comments after it."""
    tokens = [token for token in _TOKEN.finditer(query) if not token["comment"]]
    while tokens and tokens[-1][0] == ";":
        query = query[: tokens.pop().start()]
    return query.strip()


def _refuse_rounded(label: str, file: Path) -> None:
    """Where a column mixes numbers and text, the SQLite driver prints the numbers to 7 digits."""
    is_printed = pl.col(pl.String).str.contains(r"^-?\d\.\d{6}e[-+]\d+$").any()
    for mixed in pl.scan_parquet(file, glob=False).select(is_printed).collect():
        if mixed.item():
            raise DataError(f"{label}: {mixed.name} mixes numbers and text. {_CAST}")


@contextmanager
def _cursor(label: str, connection: str) -> Iterator[Any]:
    """A cursor that cannot write."""
    scheme, _, rest = connection.partition("://")
    dialect = scheme.partition("+")[0]
    if dialect not in ("postgres", "postgresql", "sqlite"):
        raise ConfigError(f"{label}: the connection must start with postgresql:// or sqlite:///.")
    is_sqlite = dialect == "sqlite"
    try:
        driver = import_module(f"adbc_driver_{'sqlite' if is_sqlite else 'postgresql'}.dbapi")
    except ImportError:
        extra = "sqlite" if is_sqlite else "postgres"
        raise DataError(
            f"{label}: reading it needs an extra: pip install 'metricgate[{extra}]'."
        ) from None
    if is_sqlite and not Path(rest[1:]).is_file():
        raise DataError(f"{label}: there is no database file {rest[1:]}.")
    url = f"file:{percent_encode(rest[1:])}?mode=ro" if is_sqlite else f"postgresql://{rest}"
    is_connected = False
    try:
        with driver.connect(url, autocommit=True) as session, session.cursor() as cursor:
            is_connected = True
            if is_sqlite:
                options = {"adbc.sqlite.query.batch_rows": str(_SQLITE_BATCH_ROWS)}
                cursor.adbc_statement.set_options(**options)
            else:
                cursor.adbc_statement.set_sql_query("BEGIN READ ONLY")
                cursor.adbc_statement.execute_update()
            yield cursor
    except (
        driver.Error,
        OSError,
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
    ) as error:
        problem = re.sub(r"^\w+: |\[\w+\] |Failed to \w+( query)?: |ERROR: +", "", cause(error))
        if "Type mismatch" in problem:
            raise DataError(f"{label}: {problem.partition('error: ')[2]}. {_CAST}") from None
        if "month_day_nano_interval" in problem:
            problem = "an interval cannot be read. Select EXTRACT(epoch FROM ...) of it instead"
        if not is_connected:
            # The driver quotes parts of a URL that it misreads, and a password may be among them.
            problem = "cannot connect: " + re.sub(r'".*"', '"***"', problem)
        raise DataError(f"{label}: {problem}.") from None


def _plain(position: int, dtype: pl.DataType) -> pl.Expr:
    """Bytes as hexadecimal text, and 16 of them, which is how a UUID arrives, in its usual form."""
    column = pl.nth(position)
    if isinstance(dtype, pl.BaseExtension):
        column, dtype = column.ext.storage(), pl.Series(dtype=dtype).ext.storage().dtype
    if dtype != pl.Binary:
        return column
    return column.bin.encode("hex").str.replace(
        r"^(.{8})(.{4})(.{4})(.{4})(.{12})$", "$1-$2-$3-$4-$5"
    )
