"""Showing `${env.NAME}` where its value would be.

A path is named as it was written from the start. Only text that we did not word, a library's
message or a cell, is searched for a value.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from metricgate.core.errors import MetricgateError

if TYPE_CHECKING:
    import polars as pl

# Shorter values, such as 1 or EU, turn up by chance, and to hide them would garble the rest.
_SHORTEST = 4
# So many characters in a row are no chance, inside a word or at the start of a value cut short.
_TELLING = 8
_CUT = re.compile(r"\.\.\.|…|[\"']|$")
_PLACEHOLDER = r"(\$\{[^{}]*\})"


@dataclass(frozen=True)
class Secrets:
    """Each mapping gives what to show instead."""

    folders: Mapping[str, str] = field(default_factory=dict, repr=False)  # up to the last secret
    in_paths: Mapping[str, str] = field(default_factory=dict, repr=False)
    in_sql: Mapping[str, str] = field(default_factory=dict, repr=False)  # connections too

    def __bool__(self) -> bool:
        return bool(self.in_paths or self.in_sql)

    def as_written(self, text: str) -> str:
        """With each full path that holds a secret spelt as the config spells it."""
        for real in sorted(self.folders, key=len, reverse=True):
            text = self.folders[real].join(re.split(rf"{re.escape(real)}(?![\w-]|\.\w)", text))
        return text

    def in_foreign(self, text: str) -> str:
        return _without({**self.in_paths, **self.in_sql}, self.as_written(text))

    def in_quotation(self, text: str) -> str:
        """For our own words about cells or SQL."""
        return _without(self.in_sql, text)

    def given_to(self, texts: Sequence[str]) -> Secrets:
        """Those that are part of these texts, which may then have passed them on to cells."""
        values = {**self.in_paths, **self.in_sql}.items()
        given = "\n".join(texts).replace("''", "'")
        return Secrets(in_sql={value: shown for value, shown in values if value in given})

    def in_cells(self, cells: pl.Series) -> pl.Series:
        import polars as pl

        is_text = isinstance(cells.dtype, pl.String | pl.Categorical)
        for value, shown in _longest_first(self.in_sql) if is_text else ():
            pattern = _pattern(value, pl.escape_regex(value))
            text = cells.cast(pl.String).str.replace_all(pattern, shown.replace("$", "$$"))
            cells = text.cast(cells.dtype)
        return cells

    def in_error(self, error: MetricgateError) -> None:
        cause = error.__cause__ or error.__context__
        is_foreign = cause is not None and not isinstance(cause, MetricgateError)
        mend = self.in_foreign if is_foreign else self.in_quotation
        error.args = error.problems = tuple(mend(self.as_written(each)) for each in error.problems)

    @contextmanager
    def hidden(self) -> Iterator[None]:
        """Keep them out of errors, and out of the causes that a traceback would show."""
        try:
            yield
        except MetricgateError as error:
            if not self:
                raise
            self.in_error(error)
            raise error from None


NO_SECRETS = Secrets()


def _without(values: Mapping[str, str], text: str) -> str:
    for value, shown in _longest_first(values):
        pieces = re.split(_PLACEHOLDER, text)
        pieces[::2] = [shown.join(_split(piece, value)) for piece in pieces[::2]]
        text = "".join(pieces)
    return text


def _split(text: str, value: str) -> list[str]:
    """The text around the value, and around what is left of it where it was cut short."""
    around = []
    for piece in re.split(_pattern(value, re.escape(value)), text):
        start = 0
        for cut in _CUT.finditer(piece) if len(value) > _TELLING else ():
            begin = piece.find(value[:_TELLING], start, cut.start())
            if begin >= 0 and value.startswith(piece[begin : cut.start()]):
                around.append(piece[start:begin])
                start = cut.start()
        around.append(piece[start:])
    return around


def _pattern(value: str, escaped: str) -> str:
    if len(value) >= _TELLING:
        return f"(?i){escaped}"
    return r"\b" * value[0].isalnum() + escaped + r"\b" * value[-1].isalnum()


def _longest_first(values: Mapping[str, str]) -> list[tuple[str, str]]:
    telling = (item for item in values.items() if len(item[0]) >= _SHORTEST)
    return sorted(telling, key=lambda item: -len(item[0]))
