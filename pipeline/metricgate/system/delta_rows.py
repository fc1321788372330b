"""The rows of one version of a Delta table, for inputs and the store.

Polars' own `scan_delta` mixes up escaped and plain paths. Under a folder such as "team a" it finds
no file on S3, and brings deleted rows back on a disk. Sent to a worker, it reads the log anew.
This scan names its files, so it gives the same rows in the same order wherever it runs.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import polars as pl

from metricgate.system.s3 import for_polars

if TYPE_CHECKING:
    from deltalake import DeltaTable

_FEATURES = {
    *("columnMapping", "deletionVectors", "timestampNtz", "typeWidening", "v2Checkpoint"),
    *("vacuumProtocolCheck", "variantShredding", "variantType"),
}
_FILE = "__delta_file"


@dataclass(frozen=True)
class Snapshot:
    stored: pl.LazyFrame
    columns: Mapping[str, pl.Expr]

    def scan(self, span: tuple[int, int] | None = None) -> pl.LazyFrame:
        """The range is cut first, or Polars would read all files to look their partitions up."""
        rows = self.stored.slice(*span) if span else self.stored
        return rows.select(expression.alias(name) for name, expression in self.columns.items())


def snapshot(table: DeltaTable) -> Snapshot:
    features = {name.removesuffix("-preview") for name in table.protocol().reader_features or ()}
    if unknown := features - _FEATURES:
        raise ValueError(f"it uses the feature {min(unknown)}. Export its rows to Parquet")
    schema, partitions = pl.Schema(table.schema()), table.metadata().partition_columns
    files = pl.DataFrame(table.get_add_actions())
    if files.is_empty():
        return Snapshot(
            schema.to_frame().lazy(), {name: pl.nth(n) for n, name in enumerate(schema)}
        )
    paths = [_plain(table.table_uri, uri) for uri in files["path"]]
    stored = zip(schema, _stored_schema(table).items(), strict=True)
    in_files = {name: field for name, field in stored if name not in partitions}
    rows = _scan_files(paths, pl.Schema(in_files.values()), were_widened="typeWidening" in features)
    number = pl.col(_FILE).cast(pl.Enum(paths)).to_physical()
    if "deletionVectors" in features and (vectors := _deletion_vectors(table, paths)):
        rows = _without_deleted(rows, number, [vectors.get(path) for path in paths])
    columns = {name: pl.nth(n) for n, name in enumerate(in_files)}  # Polars takes "*" for a pattern
    for name in partitions:
        columns[name] = pl.lit(files["partition"].struct[name].cast(schema[name])).gather(number)
    return Snapshot(rows, {name: columns[name] for name in schema})


def _scan_files(paths: list[str], schema: pl.Schema, *, were_widened: bool) -> pl.LazyFrame:
    """Older files may lack columns and fields, or have dropped ones, or narrower types."""
    access = for_polars(paths[0])
    casts = pl.ScanCastOptions(
        integer_cast="upcast",
        float_cast=("upcast", "downcast"),
        datetime_cast=("nanosecond-downcast", "millisecond-upcast", "convert-timezone"),
        missing_struct_fields="insert",
        extra_struct_fields="ignore",
        categorical_to_string="allow",
    )

    def types_in(path: str) -> dict[str, pl.DataType]:
        """Polars cannot widen decimals and dates as it reads, so each file says what it has."""
        own = pl.scan_parquet(path, **access).collect_schema() if were_widened else schema
        return {n: dtype if dtype.is_nested() else own.get(n, dtype) for n, dtype in schema.items()}

    return pl.concat(
        pl.scan_parquet(
            list(alike),
            schema=types,
            missing_columns="insert",
            extra_columns="ignore",
            cast_options=casts,
            include_file_paths=_FILE,
            **access,
        ).with_columns(pl.nth(n).cast(dtype) for n, dtype in enumerate(schema.dtypes()))
        for types, alike in groupby(paths, types_in)
    )


def _without_deleted(
    rows: pl.LazyFrame, file_number: pl.Expr, vectors: list[pl.Series | None]
) -> pl.LazyFrame:
    """A vector is true for each row of its file that stays. It may end before the file does."""
    sizes = dict(rows.group_by(file_number).len().collect(engine="streaming").iter_rows())
    stays = pl.Series(dtype=pl.Boolean)
    for number, vector in enumerate(vectors):
        start = stays.clear() if vector is None else vector
        stays.append(start.extend_constant(True, sizes.get(number, 0) - len(start)))
    return rows.filter(pl.lit(stays))


def _stored_schema(table: DeltaTable) -> pl.Schema:
    """With column mapping, which lets a table rename a column, files know it by another name."""
    from deltalake import Schema

    mode = table.metadata().configuration.get("delta.columnMapping.mode", "none").lower()
    if mode == "id":
        raise ValueError("it maps its columns by id, and not by name. Export its rows to Parquet")

    def stored(part: dict[str, Any]) -> dict[str, Any]:
        name = part.get("metadata", {}).get("delta.columnMapping.physicalName")
        return part | {"name": name} if name and mode == "name" else part

    fields = json.loads(table.schema().to_json(), object_hook=stored)
    return pl.Schema(Schema.from_json(json.dumps(fields)))


def _deletion_vectors(table: DeltaTable, paths: list[str]) -> dict[str, pl.Series]:
    vectors = {
        _plain(table.table_uri, uri): kept
        for batch in map(pl.DataFrame, table.deletion_vectors())
        for uri, kept in zip(batch["filepath"], batch["selection_vector"], strict=True)
    }
    if strays := vectors.keys() - paths:
        raise ValueError(f"it has deleted rows in {min(strays)}, which is not among its files")
    return vectors


def _plain(root: str, uri: str) -> str:
    """The path that a URI in the log means. Most are relative to the table's."""
    from urllib.request import url2pathname

    whole = uri if re.match(r"\w+:/", uri) else f"{root.rstrip('/')}/{uri}"
    if place := re.match(r"s3a?://(.*)", whole):
        return f"s3://{unquote(place[1])}"
    if place := re.match(r"file:(?://(?=/))?(.*)", whole):
        return url2pathname(place[1])
    raise ValueError(f"its file {uri} is neither on a disk nor on S3")
