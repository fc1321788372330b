"""Copies of the columns that a run used, from which it can be run again with the same results.

A copy holds one dataset's own cells as they were converted, before joins and SQL, with ROW.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

import polars as pl

from metricgate.core.errors import DataError
from metricgate.core.job import ReadOptions
from metricgate.core.wording import quote
from metricgate.sources.cells.conversion import Conversion
from metricgate.sources.column_uses import ColumnUse, Use, find
from metricgate.sources.failures import reading
from metricgate.sources.formats.readers import Columnar
from metricgate.sources.locations.file import scan_options
from metricgate.sources.pieces import Piece
from metricgate.sources.position import reported
from metricgate.sources.raw_table import RawTable
from metricgate.sources.rows import POSITION_BITS, ROW, resize, stream, unparsed_column

_BATCH_ROWS = 250_000
_NOTES = "metricgate"


def write_copy(table: RawTable, conversions: Sequence[Conversion], target: Path) -> None:
    from polars.io.plugins import register_io_source

    conversions = sorted(
        conversions, key=lambda each: (find(each.need.name, table.names), each.need)
    )
    schema: dict[str, Any] = {ROW: pl.UInt64}
    for each in conversions:
        # Categories are numbered as a process meets them, and equal rows must give equal files.
        schema[each.need.column] = pl.String if each.dtype == pl.Categorical else each.dtype
        schema[unparsed_column(each.need.column)] = pl.String

    def batches(*_: object) -> Iterator[pl.DataFrame]:
        for batch in resize(table.rows(conversions, _BATCH_ROWS), _BATCH_ROWS):
            yield batch.select(
                (pl.lit(batch[name]) if name in batch.columns else pl.lit(None))
                .cast(dtype)
                .alias(name)
                for name, dtype in schema.items()
            )

    notes = {"files": table.file_names}
    rows = register_io_source(batches, schema=pl.Schema(schema))
    rows.sink_parquet(target, row_group_size=_BATCH_ROWS, metadata={_NOTES: json.dumps(notes)})


@dataclass(frozen=True)
class Copy(RawTable):
    files: Sequence[str] = ()

    @cached_property
    def _schema(self) -> dict[str, pl.DataType]:
        reader = self.pieces[0].reader
        return dict(zip(reader.names, reader.dtypes, strict=True))

    @cached_property
    def names(self) -> list[str]:
        own = (column for column in self._schema if not column.startswith("__"))
        return list(dict.fromkeys(column.partition(":")[2] for column in own))

    @property
    def file_names(self) -> list[str]:
        return list(self.files)

    def _column_for(self, need: ColumnUse) -> str:
        """A search takes a column as whatever the run read it as."""
        uses = [need.use, *(get_args(Use) if need.use in ("key", "any") else ())]
        for column in (ColumnUse(need.name, use).column for use in uses):
            if column in self._schema:
                return column
        raise DataError(f"{self.label}: it does not hold {quote(need.name)} for this use.")

    def conversion(self, need: ColumnUse) -> Conversion:
        dtype = self._schema[self._column_for(need)]
        is_label = need.use == "label" and dtype == pl.String
        return Conversion(need, pl.Categorical() if is_label else dtype)

    def read(
        self, piece: Piece, conversions: Sequence[Conversion], batch_rows: int
    ) -> Iterator[pl.DataFrame]:
        assert isinstance(piece.reader, Columnar)
        values, texts = {}, {}
        for each in conversions:
            wanted, held = each.need.column, self._column_for(each.need)
            values[wanted] = pl.col(held).cast(each.dtype)
            texts[unparsed_column(wanted)] = unparsed_column(held)
        rows = piece.reader.rows.lazy().slice(*piece.span or (0, None))
        scan = rows.select(ROW, **values, **texts)
        with reading(self.label, "Parquet"):
            for batch in reported(stream(scan, batch_rows), self.label, piece.reader, 0, 1):
                yield batch.drop(name for name in texts if batch[name].null_count() == batch.height)

    def locate(self, row: int) -> str:
        index, position = divmod(row, 1 << POSITION_BITS)
        return f"{self.files[index]} data row {position + 1}"


def open_copy(dataset: str, path: str) -> Copy:
    label, options = f"the kept copy of {dataset}", scan_options(path)
    reader = Columnar(label, pl.scan_parquet(path, **options), "Parquet")
    remote = {key: options[key] for key in options.keys() - {"glob", "hive_partitioning"}}
    with reading(label, "Parquet"):
        notes = json.loads(pl.read_parquet_metadata(path, **remote)[_NOTES])
    return Copy(label, [Piece(0, reader, {})], ReadOptions(), {}, notes["files"])
