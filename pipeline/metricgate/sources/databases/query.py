"""A query's result, fetched once and in batches into temporary Parquet files."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any
from urllib.parse import quote as percent_encode

import polars as pl

from metricgate.core.errors import ConfigError, DataError, StoreError
from metricgate.sources.databases import postgres, sqlite
from metricgate.sources.databases.download import (
    GROUP_ROWS,
    POSITION,
    Download,
    ResultColumn,
    scan_files,
)
from metricgate.sources.databases.sorting import sort_file
from metricgate.sources.failures import cause
from metricgate.sources.formats.readers import Columnar, Request
from metricgate.sources.rows import KEY_ROWS, stream
from metricgate.system import heap, interrupts, machine

_ENDS_ORDERED = re.compile(r"\border\s+by\b(?:[^()]|\([^()]*\))*$", re.IGNORECASE)
_TOKEN = re.compile(
    r"""(?P<comment>--[^\n]*|/\*.*?\*/)
    | [eE]'(?:[^'\\]|\\.|'')*+' | '[^']*' | "[^"]*" | (?P<tag>\$\w*\$).*?(?P=tag) | \w+ | \S""",
    re.VERBOSE | re.DOTALL,
)
_SECONDS_TO_WAIT = 30  # for a server to answer, or for SQLite's writer to finish
# A PostgreSQL server that is short of disk, memory or connections. Not all errors carry a code.
_SERVER_FAULT = re.compile(
    r"SQLSTATE: 5[38]|ERROR: +(out of memory|temporary file size|could not (write|extend))"
    r"|FATAL: +(sorry, too many clients|too many connections|remaining connection slots)"
)
_NAMESAKES = "several columns have this name, and they differ. Rename them with AS"
_DRIVER_TALK = re.compile(
    r"^got external error: |^\w+: |\[\w+\] |Failed to \w+( query)?: "
    r"|Execution error \[\w+\]: |ERROR: +"
)


class Result(Columnar):
    """`rows` are as the driver gave them, which is what the hash covers."""

    hashed_rows = 2 * GROUP_ROWS

    def __init__(self, label: str, scan: pl.LazyFrame, columns: Sequence[ResultColumn]) -> None:
        self._scan = scan
        cells = [pl.nth(n).alias(column.name) for n, column in enumerate(columns)]
        super().__init__(label, self._scan.select(cells))
        self.is_text = True  # NUMERIC arrives as text, and so do SQLite's dates
        self.unreadable = {n: each.refusal for n, each in enumerate(columns) if each.refusal}
        unpadded = (
            cell.str.strip_chars_end(" ") if column.is_padded else cell
            for cell, column in zip(cells, columns, strict=True)
        )
        self._values = Columnar(label, self._scan.select(unpadded))

    def batches(self, request: Request) -> Iterator[pl.DataFrame]:
        try:
            yield from self._values.batches(request)
        except DataError as error:
            raise StoreError(
                f"{error} Its result must stay in the temporary folder (TMPDIR) during the run,"
                " and a cluster's workers must share that folder."
            ) from error

    def place(self, position: int) -> str:
        return f"row {self._scan.slice(position, 1).select(POSITION).collect().item() + 1}"


def fetch(label: str, connection: str, query: str, folder: Path) -> Result:
    """Without ORDER BY, a database may return the same rows in any order. They are then sorted,
    so that equal data has an equal hash and equal intervals."""
    query, file = _without_terminator(query), folder / "fetched.parquet"
    downloads: list[Download] = []

    def read() -> list[ResultColumn]:
        with _cursor(label, connection) as cursor:
            downloads.append(Download(cursor, file))
            # Each makes a subquery of it, which can be nothing but a query: SQLite's VACUUM INTO
            # writes even when read-only.
            dialect = sqlite.read if connection.startswith("sqlite") else postgres.read
            return dialect(downloads[0], query)

    try:
        # On the main thread, the driver would take Ctrl-C for itself and be deaf to SIGTERM.
        columns = interrupts.waiting_for(read)
    except KeyboardInterrupt:
        with suppress(Exception):  # it is not connected yet, or is SQLite, which cannot cancel
            downloads[0].cursor.adbc_cancel()
        raise
    heap.give_back()  # the driver's batches
    if not columns:
        raise DataError(f"{label}: it selects no column.")
    with machine.faults():
        rows = scan_files([file])
        if not _ENDS_ORDERED.search(query):
            rows = scan_files(sort_file(file))
            file.unlink()
        _refuse_bytes_like_numbers(columns, downloads[0].hexadecimal, rows)
        _tell_namesakes_apart(columns, rows)
    return Result(label, rows, columns)


def _without_terminator(query: str) -> str:
    """A closing semicolon, which no subquery may have, goes with the comments after it."""
    tokens = [token for token in _TOKEN.finditer(query) if not token["comment"]]
    while tokens and tokens[-1][0] == ";":
        query = query[: tokens.pop().start()]
    return query.strip()


def _refuse_bytes_like_numbers(
    columns: Sequence[ResultColumn], positions: Sequence[int], rows: pl.LazyFrame
) -> None:
    """Python stores NumPy's 1 in SQLite as bytes, whose hexadecimal form reads as 10 ** 14."""
    for n in positions:
        cells = rows.select(pl.nth(n)).drop_nulls().head(10_000).collect().to_series()
        if 2 * cells.cast(pl.Float64, strict=False).count() > len(cells):
            columns[n].refusal = columns[n].refusal or (
                "it holds bytes, which would be taken for numbers. Store numbers as numbers, or"
                " select the bytes as text"
            )


def _tell_namesakes_apart(columns: Sequence[ResultColumn], rows: pl.LazyFrame) -> None:
    """`SELECT *` over a join repeats names. SQLite numbers the repeats, as in "id:1", and so do we.
    The plain name can be used only where it does not matter which column is meant."""
    first: dict[str, int] = {}
    for n, column in enumerate(columns):
        name = re.sub(r":\d+$", "", column.name)
        if (other := first.setdefault(name.casefold(), n)) == n:
            continue
        if column.name in (each.name for each in columns[:n]):
            column.name += f":{n}"
        elif name == column.name:  # they differ in case, which a config can spell
            continue
        both = stream(rows.select(pl.nth(other, n)), KEY_ROWS)
        if not all(one.equals(two) for one, two in both):
            columns[other].refusal = _NAMESAKES


@contextmanager
def _cursor(label: str, connection: str) -> Iterator[Any]:
    """SQLite's is read-only, and PostgreSQL's is made so by its first statement."""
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
    if not (is_sqlite or "connect_timeout=" in url or "PGCONNECT_TIMEOUT" in os.environ):
        _, mark, options = re.sub("^[^@/]*@", "", rest).partition("?")  # a password may hold a "?"
        url += f"{'?' if not mark else '&' if options else ''}connect_timeout={_SECONDS_TO_WAIT}"
    is_connected = False
    try:
        with (
            machine.faults(),
            driver.connect(url, autocommit=True) as session,
            session.cursor() as cursor,
        ):
            is_connected = True
            if is_sqlite:
                cursor.execute(f"PRAGMA busy_timeout = {1000 * _SECONDS_TO_WAIT}")
            yield cursor
    except (
        driver.Error,
        OSError,
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
    ) as error:
        problem = _DRIVER_TALK.sub("", cause(error))
        if not is_connected:
            # The driver quotes parts of a URL that it misreads, and a password may be among them.
            problem = "cannot connect: " + re.sub(r'".*"', '"***"', problem)
        whose = StoreError if _SERVER_FAULT.search(str(error)) else DataError
        raise whose(f"{label}: {problem}.") from None
