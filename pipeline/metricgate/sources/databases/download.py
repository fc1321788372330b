"""A database's answers as Polars has them: small ones whole, and the result in a Parquet file."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

POSITION = "__position"
GROUP_ROWS = 8_192  # Polars reads several row groups ahead, of all columns for the hash


@dataclass
class ResultColumn:
    """One that is refused is still fetched and hashed: it matters only to a job that uses it."""

    name: str
    is_padded: bool = False
    refusal: str | None = None

    @property
    def quoted(self) -> str:
        return '"' + self.name.replace('"', '""') + '"'

    def refuse(self, fault: str, mend: str) -> None:
        """`mend` is SQL, with {} for the column."""
        name = self.name if re.fullmatch(r"[a-z_][a-z_\d]*", self.name) else self.quoted
        self.refusal = self.refusal or (
            f"it {fault}. Select {mend.format(name)} AS {name} in its place"
        )


@dataclass
class Download:
    cursor: Any
    file: Path
    hexadecimal: list[int] = field(default_factory=list)  # the columns that held bytes

    def ask(self, query: str) -> pl.DataFrame:
        return self._stream(query).collect()

    def save(self, query: str, skip: int = 0) -> pl.LazyFrame:
        """The columns are named "0", "1", ..., and POSITION follows them."""
        scan = self._stream(query).slice(skip)
        scan = scan.select(
            _plain(pl.nth(n), dtype).alias(str(n))
            for n, dtype in enumerate(scan.collect_schema().dtypes())
        )
        dtypes = scan.collect_schema().dtypes()
        self.hexadecimal = [n for n, dtype in enumerate(dtypes) if dtype == pl.Binary]
        scan = scan.with_columns(_hexadecimal(pl.nth(n)) for n in self.hexadecimal)
        scan = scan.with_row_index(POSITION).select(pl.exclude(POSITION), POSITION)
        scan.sink_parquet(self.file, compression="lz4", row_group_size=GROUP_ROWS)
        return scan_files([self.file])

    def _stream(self, query: str) -> pl.LazyFrame:
        self.cursor.execute(query)
        return pl.scan_arrow_c_stream(self.cursor.fetch_arrow())


def scan_files(files: list[Path]) -> pl.LazyFrame:
    return pl.scan_parquet(files, glob=False, hive_partitioning=False)


def _plain(column: pl.Expr, dtype: Any) -> pl.Expr:
    """Without Arrow's extension types, at any depth."""
    if isinstance(dtype, pl.BaseExtension):
        return column.ext.storage()
    if isinstance(dtype, pl.List):
        return column.list.eval(_plain(pl.element(), dtype.inner))
    if isinstance(dtype, pl.Struct):
        members = (_plain(pl.field(each.name), each.dtype) for each in dtype.fields)
        return column.struct.with_fields(members)
    return column


def _hexadecimal(column: pl.Expr) -> pl.Expr:
    """16 bytes, which is how a UUID arrives, get its usual form."""
    return column.bin.encode("hex").str.replace(
        r"^(.{8})(.{4})(.{4})(.{4})(.{12})$", "$1-$2-$3-$4-$5"
    )
