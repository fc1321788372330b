"""A look at a file that no config describes yet, through the code that a run reads it with."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import polars as pl

from metricgate.core.errors import DataError
from metricgate.core.job import ReadOptions
from metricgate.sources.cells import lists
from metricgate.sources.cells.conversion import Conversion, convert, infer_use, says_no_value
from metricgate.sources.column_uses import ColumnUse, Use, is_pattern
from metricgate.sources.formats import trec
from metricgate.sources.formats.delimited import Delimited
from metricgate.sources.formats.text import HEAD_BYTES, unpacked
from metricgate.sources.formats.workbook import Workbook
from metricgate.sources.pieces import learn_notations
from metricgate.sources.raw_table import RawTable
from metricgate.sources.rows import stack
from metricgate.sources.small_table import open_table, origin_of

_MOST_ROWS, _LEAST_ROWS = 100_000, 2_000
_MOST_CELLS = 4_000_000
_CELLS_OF_A_LIST = 200
_FIRST_CELLS = 50
_MOSTLY = 0.9
_SLIP = 101
_WHOLE = r"^-?(0|[1-9][0-9]{0,17})$"
_PLAIN = r"^-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?$"
_FRACTION = r"^-?0\.|\.([0-9]{1,2}|[0-9]{4,})$"  # 1.234 may be a thousand


def preview(
    path: str | Path, options: ReadOptions | None = None, rows: int = _MOST_ROWS
) -> tuple[pl.DataFrame, ReadOptions]:
    """At most `rows` rows, and fewer of a wide file, spread evenly and with inferred types.

    Beside them, how the file is written.
    A column with a cell that is ambiguous, or does not fit the others, stays text.
    """
    options = _with_format(path, options or ReadOptions())
    table = open_table(path, options, {})
    conversions = _conversions(table)
    if not conversions:
        raise DataError(f"{table.label}: it has no column that could be judged.")
    width = sum(_CELLS_OF_A_LIST if each.dtype.is_nested() else 1 for each in conversions)
    most = min(rows, max(_MOST_CELLS // width, _LEAST_ROWS))
    sample = _spread(table, conversions, most)
    columns = (
        _inferred(table, sample[each.need.column].alias(each.need.name)) for each in conversions
    )
    frame = pl.DataFrame(list(map(_unwrapped, columns)))
    return frame, _as_written(table, frame, options)


def _with_format(path: str | Path, options: ReadOptions) -> ReadOptions:
    """TREC's files have neither a header nor an ending of their own."""
    files = origin_of(path, options).files
    if options.format or options.columns or not files or not files[0].size:
        return options
    with unpacked(files[0]) as stream:
        return replace(options, format=trec.recognised(stream.read(HEAD_BYTES)))


def count_rows(path: str | Path, options: ReadOptions) -> int:
    table = open_table(path, options, {})
    first = _conversions(table)[:1]
    return sum(map(len, table.rows(first, _MOST_ROWS)))


def _conversions(table: RawTable) -> list[Conversion]:
    found, vectors = [], []
    for name in table.names:
        if is_pattern(name) or name.rpartition(".")[0] in vectors:
            continue
        with suppress(DataError):  # nested, repeated or not in every file: no job could use it
            stored = table.pieces[0].dtype(table.pieces[0].position(name))
            use: Use = "key"
            if lists.is_list(stored) and not (stored.inner.is_float() or stored.inner.is_nested()):  # type: ignore[attr-defined]
                use = "set"
            elif lists.list_dtype(stored):
                use = "numbers"
                vectors.append(name)
            found.append(table.conversion(ColumnUse(name, use)))
    return found


def _as_written(table: RawTable, frame: pl.DataFrame, options: ReadOptions) -> ReadOptions:
    piece = table.pieces[0]
    if isinstance(piece.reader, Workbook):
        return replace(options, sheet=piece.reader.sheet)
    if not isinstance(reader := piece.reader, Delimited):
        return options
    numeric = [piece.position(cells.name) for cells in frame if cells.dtype.is_float()]
    marks = {each.decimal for each in learn_notations(piece, numeric, options).values()}
    return replace(
        options,
        separator=None if reader.separator == "," else reader.separator,
        decimal="," if marks == {","} else options.decimal,
    )


def _spread(table: RawTable, conversions: list[Conversion], most: int) -> pl.DataFrame:
    """Every row, or an even share: files are often sorted by their labels.

    The pace slips now and then, since every second row may be the same model's.
    """
    kept: list[pl.DataFrame] = []
    step, count = 1, 0
    for batch in table.rows(conversions, max(most, _LEAST_ROWS)):
        rows = pl.int_range(count, count + batch.height, eager=True)
        lots = (rows + rows // _SLIP).alias("lot")
        count += batch.height
        kept.append(batch.with_columns(lots).filter(lots % step == 0))
        while sum(map(len, kept)) > most:
            step *= 2
            kept = [stack(kept).filter(pl.col("lot") % step == 0)]
    if not count:
        raise DataError(f"{table.label}: it has a header but no rows.")
    return stack(kept)


def _inferred(table: RawTable, cells: pl.Series) -> pl.Series:
    piece = table.pieces[0]
    if not piece.is_untyped(position := piece.position(cells.name)):
        return cells
    # Asking the file about each of many columns is slow, and plain cells leave no doubt.
    values = pl.select(pl.when(~says_no_value(cells)).then(cells)).to_series()
    if values.count() and values.str.contains(_WHOLE).all():
        return values.cast(pl.Int64)
    if values.str.contains(_PLAIN).all() and values.str.contains(_FRACTION).any():
        return values.cast(pl.Float64)
    if infer_use([cells.drop_nulls().head(_FIRST_CELLS)], "any") == "text":
        return cells
    with suppress(DataError):
        conversion = table.conversion(ColumnUse(cells.name, "any"))
        notation = learn_notations(piece, [position], table.options)[position]
        values, *unparsed = convert(cells, conversion, notation, str)
        return cells if unparsed else values.alias(cells.name)
    return cells


def list_items(cells: pl.Series) -> pl.DataFrame | None:
    """A column for each place in the lists, if nearly all cells hold equally many numbers."""
    first = cells.drop_nulls().head(_FIRST_CELLS)
    if cells.dtype == pl.String and not first.str.contains(r"[\[({]").any():
        return None
    dtype = (
        lists.written_dtype(first) if cells.dtype == pl.String else lists.list_dtype(cells.dtype)
    )
    if not dtype or first.is_empty() or _usual_length(lists.to_lists(first, dtype), first) is None:
        return None
    found = lists.to_lists(cells, dtype)
    if not (length := _usual_length(found, cells)):
        return None
    found = pl.select(pl.when(found.list.len() == length).then(found)).to_series()
    if dtype != lists.LABELLED:
        items = pl.DataFrame(found.list.to_array(length).to_numpy().astype(float), orient="row")
        items = items.rename(lambda name: name.removeprefix("column_")).fill_nan(None)
        return items if items.to_series().count() else None
    labels = lists.items_of(found).struct.field("label").drop_nulls().unique().sort()
    if not len(labels) == length > 1:
        return None
    scores = found.list.eval(
        pl.element().struct.field("score").sort_by(pl.element().struct.field("label"))
    )
    return pl.DataFrame(scores.list.to_array(length).to_numpy(), list(labels), orient="row")


def _usual_length(found: pl.Series, cells: pl.Series) -> int | None:
    lengths = found.list.len().drop_nulls()
    usual = next(iter(lengths.mode().sort()), None)
    return usual if usual and (lengths == usual).sum() >= _MOSTLY * cells.count() else None


def _unwrapped(cells: pl.Series) -> pl.Series:
    """[11.5] is 11.5."""
    first = list_items(cells.drop_nulls().head(_FIRST_CELLS))
    items = list_items(cells) if first is not None and first.width == 1 else None
    if items is None or items.width > 1 or items.to_series().count() < cells.count():
        return cells
    numbers = items.to_series().alias(cells.name)
    whole = numbers.cast(pl.Int64, strict=False)
    return whole if whole.cast(pl.Float64).equals(numbers) else numbers
