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
from metricgate.sources.readers import Columnar
from metricgate.sources.wording import cause, needs_extra, reading

_ENDS_ORDERED = re.compile(r"\border\s+by\b(?:[^()]|\([^()]*\))*$", re.IGNORECASE)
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
    query = query.strip().rstrip("; \t\n")
    fetched, ordered = folder / "fetched.parquet", folder / "ordered.parquet"
    with _cursor(label, connection) as (cursor, template):
        cursor.execute(template.format(query))
        scan = pl.scan_arrow_c_stream(cursor.fetch_arrow())
        columns = [_plain(n, dtype) for n, dtype in enumerate(scan.collect_schema().dtypes())]
        scan.select(columns).with_row_index(_POSITION).sink_parquet(fetched, compression="lz4")
    if _ENDS_ORDERED.search(query):
        return Result(label, fetched)
    with reading(label):
        scan = pl.scan_parquet(fetched, glob=False, hive_partitioning=False)
        scan.sort(pl.exclude(_POSITION)).sink_parquet(ordered, compression="lz4")
    fetched.unlink()
    return Result(label, ordered)


@contextmanager
def _cursor(label: str, connection: str) -> Iterator[tuple[Any, str]]:
    """A cursor that cannot write, and the form in which to give it a query."""
    scheme, _, rest = connection.partition("://")
    dialect = scheme.partition("+")[0]
    if dialect not in ("postgres", "postgresql", "sqlite"):
        raise ConfigError(f"{label}: the connection must start with postgresql:// or sqlite:///.")
    is_sqlite = dialect == "sqlite"
    try:
        driver = import_module(f"adbc_driver_{'sqlite' if is_sqlite else 'postgresql'}.dbapi")
    except ImportError:
        raise needs_extra(label, "sqlite" if is_sqlite else "postgres") from None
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
            # As a subquery it can be nothing but a query: VACUUM INTO writes even when read-only.
            yield cursor, "SELECT * FROM (\n{}\n) AS result"
    except (
        driver.Error,
        OSError,
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
    ) as error:
        problem = re.sub(r"^\w+: |\[\w+\] |Failed to \w+( query)?: |ERROR: +", "", cause(error))
        if not is_connected:
            # The driver quotes parts of a URL that it misreads, and a password may be among them.
            problem = "cannot connect: " + re.sub(r'".*"', '"***"', problem)
        raise DataError(f"{label}: {problem}.") from None


def _plain(position: int, dtype: pl.DataType) -> pl.Expr:
    """A column without the wrapping that the driver gives to types that Arrow lacks."""
    column = pl.nth(position)
    if not isinstance(dtype, pl.BaseExtension):
        return column
    if '"uuid"' in (dtype.ext_metadata() or "") or dtype.ext_name() == "arrow.uuid":
        digits = column.ext.storage().bin.encode("hex")
        return digits.str.replace(r"(.{8})(.{4})(.{4})(.{4})", "$1-$2-$3-$4-")
    return column.ext.storage()
