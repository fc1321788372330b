"""The rows of one version of a Delta table, for inputs and the store.

Polars' own `scan_delta` mixes up escaped and plain paths. Under a folder such as "team a" it finds
no file on S3, and brings deleted rows back on a disk. Sent to a worker, it reads the log anew.
This scan names its files, so it gives the same rows in the same order wherever it runs.
"""

from __future__ import annotations

import json
import re
from itertools import groupby
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import polars as pl

from metricgate.s3 import for_polars

if TYPE_CHECKING:
    from deltalake import DeltaTable

_FEATURES = {
    *("columnMapping", "deletionVectors", "timestampNtz", "typeWidening", "v2Checkpoint"),
    *("vacuumProtocolCheck", "variantShredding", "variantType"),
}
_POSITION = "__position_in_file"


def scan_version(table: DeltaTable) -> pl.LazyFrame:
    features = {name.removesuffix("-preview") for name in table.protocol().reader_features or ()}
    if unknown := features - _FEATURES:
        raise ValueError(f"it uses the feature {min(unknown)}. Export its rows to Parquet")
    names, schema = pl.Schema(table.schema()).names(), _stored_schema(table)
    stored_as = dict(zip(names, schema, strict=True))
    partitions = table.metadata().partition_columns
    files = pl.DataFrame(table.get_add_actions())
    if files.is_empty():
        return pl.LazyFrame(schema=pl.Schema(table.schema()))
    paths = [_plain(table.table_uri, uri) for uri in files["path"]]
    values = dict(zip(paths, files["partition"], strict=True)) if partitions else {}
    deleted = _deleted_rows(table, paths) if "deletionVectors" in features else {}
    in_files = {stored_as[n]: schema[stored_as[n]] for n in names if n not in partitions}
    options = for_polars(paths[0])

    def types_in(path: str) -> dict[str, pl.DataType]:
        """Polars cannot widen decimals and dates as it reads, so each file says what it has."""
        if "typeWidening" not in features:
            return in_files
        own = pl.scan_parquet(path, **options).collect_schema()
        return in_files | {n: own[n] for n in own if n in in_files and not own[n].is_nested()}

    def scan(alike: list[str], constants: dict[str, Any], types: dict[str, Any]) -> pl.LazyFrame:
        rows = pl.scan_parquet(alike, schema=types, **options, **_evolution())
        if alike[0] in deleted:
            is_deleted = pl.col(_POSITION).is_in(deleted[alike[0]].implode())
            rows = rows.with_row_index(_POSITION).filter(~is_deleted).drop(_POSITION)
        literals = {stored_as[n]: pl.lit(constants[n], schema[stored_as[n]]) for n in partitions}
        return rows.with_columns(**literals).cast(schema)

    # Neighbours share a scan, unless they differ in partition or types, or have deleted rows.
    runs = groupby(
        paths, lambda path: (values.get(path, {}), types_in(path), path in deleted and path)
    )
    rows = pl.concat(scan(list(run), constants, types) for (constants, types, _), run in runs)
    return rows.select(pl.selectors.by_name(*schema)).rename(dict(zip(schema, names, strict=True)))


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


def _deleted_rows(table: DeltaTable, paths: list[str]) -> dict[str, pl.Series]:
    """For each file with a deletion vector, the positions of the rows that it strikes out."""
    deleted = {
        _plain(table.table_uri, uri): (~kept).arg_true()
        for batch in map(pl.DataFrame, table.deletion_vectors())
        for uri, kept in zip(batch["filepath"], batch["selection_vector"], strict=True)
    }
    if strays := deleted.keys() - paths:
        raise ValueError(f"it has deleted rows in {min(strays)}, which is not among its files")
    return deleted


def _plain(root: str, uri: str) -> str:
    """The path that a URI in the log means. Most are relative to the table's."""
    from urllib.request import url2pathname

    whole = uri if re.match(r"\w+:/", uri) else f"{root.rstrip('/')}/{uri}"
    if place := re.match(r"s3a?://(.*)", whole):
        return f"s3://{unquote(place[1])}"
    if place := re.match(r"file:(?://(?=/))?(.*)", whole):
        return url2pathname(place[1])
    raise ValueError(f"its file {uri} is neither on a disk nor on S3")


def _evolution() -> dict[str, Any]:
    """Older files may lack columns and fields, or have dropped ones, or narrower types."""
    casts = pl.ScanCastOptions(
        integer_cast=("upcast", "allow-float"),
        float_cast=("upcast", "downcast"),
        datetime_cast=("nanosecond-downcast", "millisecond-upcast", "convert-timezone"),
        missing_struct_fields="insert",
        extra_struct_fields="ignore",
        categorical_to_string="allow",
    )
    return {"missing_columns": "insert", "extra_columns": "ignore", "cast_options": casts}
