"""A look at a file that no config describes yet."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import polars as pl

from metricgate.core.errors import DataError
from metricgate.core.job import ReadOptions
from metricgate.sources.cells.conversion import Conversion, convert
from metricgate.sources.column_uses import ColumnUse, is_pattern
from metricgate.sources.formats.delimited import Delimited
from metricgate.sources.formats.workbook import Workbook
from metricgate.sources.raw_table import RawTable, learn_notations
from metricgate.sources.rows import stack
from metricgate.sources.small_table import open_table

_BATCH_ROWS = 100_000


def preview(
    path: str | Path, options: ReadOptions | None = None, rows: int = _BATCH_ROWS
) -> tuple[pl.DataFrame, ReadOptions]:
    """At most `rows` rows, spread evenly, with inferred types; and how the file is written.

    A column with a cell that is ambiguous, or does not fit the others, stays text.
    """
    options = options or ReadOptions()
    table = open_table(path, options, {})
    conversions = []
    for name in table.names:
        if is_pattern(name):
            continue
        with suppress(DataError):  # nested, repeated or not in every file: no job could use it
            stored = table.pieces[0].dtype(table.pieces[0].position(name))
            # Lists may be sets of labels. Those of fractions are embeddings, and large.
            if isinstance(stored, pl.List | pl.Array) and not stored.inner.is_float():
                conversions.append(table.conversion(ColumnUse(name, "set")))
            elif stored != pl.Binary:
                conversions.append(table.conversion(ColumnUse(name, "key")))
    sample = _spread(table, conversions, rows)
    # From a generator, Polars would stack each 1,000 columns below the first.
    frame = pl.DataFrame(
        [_inferred(table, sample[each.need.column].alias(each.need.name)) for each in conversions]
    )
    piece = table.pieces[0]
    if isinstance(piece.reader, Workbook):
        options = replace(options, sheet=piece.reader.sheet)
    if isinstance(reader := piece.reader, Delimited):
        numeric = [piece.position(cells.name) for cells in frame if cells.dtype.is_float()]
        marks = {each.decimal for each in learn_notations(piece, numeric, options).values()}
        options = replace(
            options,
            separator=None if reader.separator == "," else reader.separator,
            decimal="," if marks == {","} else options.decimal,
        )
    return frame, options


def _spread(table: RawTable, conversions: list[Conversion], most: int) -> pl.DataFrame:
    """Every row, or every second, fourth and so on: files are often sorted by their labels."""
    kept: list[pl.DataFrame] = []
    step = 1
    for piece in table.pieces:
        for batch in table.read(piece, conversions, _BATCH_ROWS):
            kept.append(batch.gather_every(step))
            while sum(map(len, kept)) > most:
                kept, step = [stack(kept).gather_every(2)], 2 * step
    if not any(map(len, kept)):
        raise DataError(f"{table.label}: it has a header but no rows.")
    return stack(kept)


def _inferred(table: RawTable, cells: pl.Series) -> pl.Series:
    piece = table.pieces[0]
    if piece.is_untyped(position := piece.position(cells.name)):
        with suppress(DataError):
            conversion = table.conversion(ColumnUse(cells.name, "any"))
            notation = learn_notations(piece, [position], table.options)[position]
            values, *unparsed = convert(cells, conversion, notation, str)
            return cells if unparsed else values.alias(cells.name)
    return cells
