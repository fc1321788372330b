"""The totals row that ends many a spreadsheet. Read as data, it would put R² near 1."""

import math
from collections.abc import Iterable, Iterator, Sequence

import polars as pl

IS_TOTAL = "__is_total"
_LEAST_TERMS = 3
_FEW_ROWS = 10  # among so few, a column may end on its sum by chance


def mark_totals(batches: Iterable[pl.DataFrame], columns: Sequence[str]) -> Iterator[pl.DataFrame]:
    """Adds IS_TOTAL where a batch ends on the sum of all rows above, in two columns or more.

    Arithmetic finds it in any language, and never takes a class named "total" for one. In a
    file of few rows, a column that repeats another cell for cell is no second witness.
    """
    heads: dict[str, tuple[float, ...]] = dict.fromkeys(columns, ())
    sums, terms = dict.fromkeys(columns, 0.0), dict.fromkeys(columns, 0)
    for batch in batches:
        if batch.is_empty():
            continue
        witnesses: set[object] = set()
        for column in columns:
            cells, last = batch[column], batch[column][-1]
            sums[column] += float(cells.sum())
            if terms[column] <= _LEAST_TERMS:
                terms[column] += int((cells != 0).sum())
            if len(heads[column]) <= _FEW_ROWS:
                heads[column] += tuple(cells.head(_FEW_ROWS + 1))
            is_sum = last and math.isclose(last, sums[column] - last, rel_tol=1e-4)
            if is_sum and terms[column] > _LEAST_TERMS:
                witnesses.add(column if len(heads[column]) > _FEW_ROWS else heads[column])
        is_last = pl.int_range(pl.len()) == pl.len() - 1
        yield batch.with_columns(is_last.alias(IS_TOTAL)) if len(witnesses) >= 2 else batch
