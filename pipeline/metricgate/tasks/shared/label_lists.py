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
    unreadable = pl.Series(cells.name, dtype=pl.String).extend_constant(None, len(cells))
    is_written = False
    if isinstance(cells.dtype, pl.Array):
        lists = cells.arr.to_list()
    elif isinstance(cells.dtype, pl.List):
        lists = cells
    elif separator:
        lists = as_text(cells).str.split(separator)
    else:
        text, is_written = _without_types(as_text(cells).str.strip_chars()), True
        is_list = text.str.contains(_WRITTEN_LIST).fill_null(True)
        unreadable, lists = text.set(is_list, None), _items(text.set(~is_list, None))
    rows = np.arange(len(cells)).repeat(lists.list.len().fill_null(0).to_numpy())
    labels = lists.explode(empty_as_null=False, keep_nulls=False)
    if labels.dtype == pl.String:
        labels = recode(labels, _unquoted) if is_written else labels.cast(pl.Categorical)
    return Labels(rows, labels, unreadable)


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
    plain = items.str.extract(r"""(?s)^['"](.*)['"]$""").fill_null(items)
    escaped = (items.str.contains(r"""(?s)^['"].*\\""")).arg_true()
    if len(escaped):
        plain = plain.scatter(escaped, [_unescaped(each) for each in items.gather(escaped)])
    return plain.cast(pl.Categorical)


def _unescaped(quoted: str) -> str:
    """As JSON or Python means it. An escape that neither has stays as it is."""
    with suppress(ValueError):
        return str(json.loads(quoted))
    return _PYTHON_ESCAPE.sub(
        lambda found: found[0].encode().decode("unicode_escape"), quoted[1:-1]
    )
