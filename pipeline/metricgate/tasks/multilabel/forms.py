"""The forms in which a file without a config may hold sets of labels."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from metricgate.core.labels import as_text, distinct, spell
from metricgate.sources.column_uses import CLASS
from metricgate.starter.columns import Candidate
from metricgate.starter.names import Name
from metricgate.tasks.shared.guessing.families import is_one_hot
from metricgate.tasks.shared.label_lists import SEPARATORS, Labels, labels_in
from metricgate.tasks.shared.labels import flags


@dataclass(frozen=True)
class Family:
    """The columns that fit a pattern, by class."""

    written: str
    members: dict[str, Candidate]
    separator = None

    @property
    def title(self) -> Name:
        return Name(self.written.replace(CLASS, " "))

    @property
    def labels(self) -> set[str]:
        return set(self.members)

    @property
    def is_plainly_sets(self) -> bool:
        """With one flag on each row, they are one class written another way."""
        marked = pl.DataFrame([flags(each.values) for each in self.members.values()])
        return bool((marked.sum_horizontal() > 1).any())

    def only(self, labels: set[str]) -> "Family":
        return replace(self, members={k: v for k, v in self.members.items() if k in labels})

    @property
    def columns(self) -> list[Candidate]:
        return list(self.members.values())


@dataclass(frozen=True)
class SetColumn:
    column: Candidate
    separator: str | None

    @classmethod
    def of(cls, column: Candidate, usual: str | None = None) -> "SetColumn":
        if column.values.dtype.is_nested() or not (lists := cls(column, None)).is_unreadable:
            return cls(column, None)
        text = as_text(lists.cells)
        signs = (sign for sign in SEPARATORS if text.str.contains(sign, literal=True).any())
        return cls(column, usual or next(signs, SEPARATORS[0]))

    @property
    def written(self) -> str:
        return self.column.name

    @cached_property
    def cells(self) -> pl.Series:
        return self.column.values.drop_nulls().unique()

    @cached_property
    def found(self) -> Labels:
        return labels_in(self.cells, self.separator)

    @property
    def is_unreadable(self) -> bool:
        return 2 * self.found.unreadable.count() > len(self.cells)

    @cached_property
    def labels(self) -> set[str]:
        return set(spell(distinct(self.found.labels)).drop_nulls())

    @property
    def is_plainly_sets(self) -> bool:
        """One class may be called `(0, 10]`, `oil, gas` or `sport|golf`."""
        rows = pl.Series(self.found.rows)
        if not self.separator:
            sizes = rows.unique_counts()
            is_uneven = sizes.n_unique() > 1 or len(sizes) < len(self.cells)
            if not is_uneven and sizes.max() == len(self.labels):  # all classes, in some order
                return False
            return self.cells.dtype.is_nested() or is_uneven or self._later_labels_lead(rows)
        return self._later_labels_lead(rows)

    def _later_labels_lead(self, rows: pl.Series) -> bool:
        labels, leads = spell(self.found.labels), rows.is_first_distinct()
        later = labels.filter(~leads).drop_nulls()
        is_ranges = as_text(self.cells).str.contains(r"^\(.*\]$|^\[.*\)$").any()
        also_lead = later.is_in(labels.filter(leads).implode()).sum()
        return not is_ranges and 2 * also_lead >= len(later) > 0

    @property
    def columns(self) -> list[Candidate]:
        return [self.column]

    @property
    def title(self) -> Name:
        return self.column.title


Form = Family | SetColumn


def is_flag(column: Candidate) -> bool:
    dtype = column.values.dtype
    if dtype.is_nested() or dtype.is_temporal() or not 0 < column.distinct <= 6:
        return False
    return flags(column.values).count() >= 0.9 * column.values.count()


def may_hold_sets(column: Candidate) -> bool:
    dtype = column.values.dtype
    items = getattr(dtype, "inner", pl.Null())
    are_scores = items.is_float() or items.is_nested()
    if column.vectors is not None:
        are_scores = (
            are_scores or is_one_hot(column.vectors) or bool((column.vectors % 1 > 0).any())
        )
    return (
        bool(column.values.count()) and not are_scores and (dtype.is_nested() or dtype == pl.String)
    )


def families_among(columns: Iterable[Candidate]) -> list[Family]:
    """Each way to read two or more names as a class and a fixed part before or after it."""
    members: dict[str, dict[str, Candidate]] = defaultdict(dict)
    for column in columns:
        name = column.name
        members[CLASS][name] = column
        for gap in re.finditer(r"(?<=[^\W_])[\W_]+(?=[^\W_])", name):
            members[name[: gap.end()] + CLASS][name[gap.end() :]] = column
            members[CLASS + name[gap.start() :]][name[: gap.start()]] = column
    return [Family(*each) for each in members.items() if len(each[1]) > 1]
