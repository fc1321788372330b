"""Cells that hold several labels or ids: a typed list, or one that was written as text."""

import json
import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import polars as pl

from metricgate.core.labels import as_text, recode
from metricgate.summaries.arrays import Ints

SEPARATORS = "|;,"  # the usual ones
# A list as JSON, Python, NumPy or PostgreSQL writes it into a text file.
_QUOTED = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_BARE = r"""[^\s,'"\[\](){}](?:[^,"\[\](){}]*[^\s,"\[\](){}])?"""
_WRITTEN_LIST = rf"^[\[({{](?:[\s,]|{_QUOTED}|{_BARE})*[\])}}]$"
_SPACED_NUMBERS = r"^\[[-\d\s.]*\]$"

_PYTHON_ESCAPE = re.compile(
    r"""\\(?:[\\'"nrt]|x[0-9a-f]{2}|u(?!d[89a-f])[0-9a-f]{4}|U000[0-9a-f]{5})"""
)


class Labels(NamedTuple):
    rows: Ints  # the row of each label
    labels: pl.Series
    unreadable: pl.Series  # the text of each cell that holds no set, else null


def labels_in(cells: pl.Series, separator: str | None) -> Labels:
    """Text becomes Categorical, as labels are few."""
    found = _members(cells, separator)
    if found.labels.dtype != pl.String:
        return found
    if cells.dtype.is_nested() or separator:
        return found._replace(labels=found.labels.cast(pl.Categorical))
    return found._replace(labels=recode(found.labels, lambda x: _unquoted(x).cast(pl.Categorical)))


def ids_in(cells: pl.Series) -> tuple[Ints, pl.Series]:
    """The row of each id, and the ids, which may all differ."""
    rows, ids, _ = _members(cells, None)
    return rows, ids if cells.dtype.is_nested() else _unquoted(ids)


def holds_no_list(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_nested():
        return pl.repeat(False, len(cells), eager=True)
    return _written(cells)[1]


def _written(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The cells as text, and which of them are neither a list nor empty."""
    text = _without_types(as_text(cells).str.strip_chars())
    return text, ~text.str.contains(_WRITTEN_LIST).fill_null(True)


def _members(cells: pl.Series, separator: str | None) -> Labels:
    """Those of a written list still have their quotes."""
    unreadable = pl.Series(cells.name, dtype=pl.String).extend_constant(None, len(cells))
    if isinstance(cells.dtype, pl.Array):
        lists = cells.arr.to_list()
    elif isinstance(cells.dtype, pl.List):
        lists = cells
    elif separator:
        lists = as_text(cells).str.split(separator)
    else:
        text, is_other = _written(cells)
        unreadable, lists = text.set(~is_other, None), _items(text.set(is_other, None))
    rows = np.arange(len(cells)).repeat(lists.list.len().fill_null(0).to_numpy())
    return Labels(rows, lists.explode(empty_as_null=False, keep_nulls=False), unreadable)


def _without_types(text: pl.Series) -> pl.Series:
    """Python writes `np.int64(3)` for 3, and `set()` for an empty set."""
    if not text.str.contains("(", literal=True).any():
        return text
    text = text.str.replace_all(rf"\bnp\.\w+\(({_QUOTED}|[^()]*)\)", "$1")
    return text.str.replace(r"(?s)^(?:frozen)?set\(\{?(.*?)\}?\)$", "{${1}}")


def _items(lists: pl.Series) -> pl.Series:
    spaced = lists.str.replace_all(r"\.?\s+|\.\]", ",")
    lists = spaced.zip_with(lists.str.contains(_SPACED_NUMBERS).fill_null(False), lists)
    return lists.str.extract_all(f"{_QUOTED}|{_BARE}")


def _unquoted(items: pl.Series) -> pl.Series:
    is_quoted = items.str.starts_with('"') | items.str.starts_with("'")
    plain = items.str.slice(1).str.head(-1).zip_with(is_quoted, items)
    escaped = (is_quoted & items.str.contains("\\", literal=True)).arg_true()
    if len(escaped):
        plain = plain.scatter(escaped, [_unescaped(each) for each in items.gather(escaped)])
    return plain


def _unescaped(quoted: str) -> str:
    """As JSON or Python means it. An escape that neither has stays as it is."""
    with suppress(ValueError):
        return str(json.loads(quoted))
    return _PYTHON_ESCAPE.sub(
        lambda found: found[0].encode().decode("unicode_escape"), quoted[1:-1]
    )
