"""Columns that hold a score for each class: those that are named alike, or that sum to 1."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import combinations

import numpy as np
import polars as pl

from metricgate.sources.column_uses import CLASS
from metricgate.starter import names
from metricgate.starter.columns import Candidate, Numbers, are_shares
from metricgate.starter.names import WORD, Name
from metricgate.tasks.shared.guessing.evidence import real_labels, side_by_side, sum_to_one

_MOST_WORDS = 10
_ROWS_FOR_SUMS = 2_000
_MOST_SOLVED = 300


@dataclass(frozen=True, eq=False)
class Family:
    """Columns by the part in which their names differ, or one column of lists."""

    written: str
    members: dict[str, Candidate]

    @property
    def is_list(self) -> bool:
        return len(self.members) == 1

    @property
    def columns(self) -> list[Candidate]:
        return list(self.members.values())

    @cached_property
    def title(self) -> Name:
        return Name(self.written.replace(CLASS, " "))

    @cached_property
    def table(self) -> Numbers:
        vectors = self.columns[0].vectors
        return side_by_side(self.columns) if vectors is None else vectors

    @property
    def parts(self) -> list[str]:
        items = self.columns[0].items
        return list(self.members) if items is None else items.columns

    @property
    def is_labelled(self) -> bool:
        """Whether it is a list of pairs, each a label and its score."""
        return self.is_list and self.parts != list(map(str, range(len(self.parts))))

    @cached_property
    def sums_to_one(self) -> bool:
        return sum_to_one(self.table)

    @cached_property
    def is_logit(self) -> bool:
        """The logarithms of probabilities are logits too."""
        is_log = not (self.table > 0).any() and sum_to_one(np.exp(self.table))
        return not self.sums_to_one and (is_log or self.title.has(names.LOGIT))

    @property
    def is_named(self) -> bool:
        return self.title.is_output or (self.title.has(names.SCORE) and not self.title.subject)

    def as_labels(self) -> Candidate:
        """What one-hot flags stand for."""
        labels = pl.Series(self.written, np.take(self.parts, self.table.argmax(axis=1)))
        return Candidate(labels.scatter(np.flatnonzero(np.isnan(self.table).any(axis=1)), None))

    def ranks_as(self, other: "Family") -> bool:
        """As a model's logits and its probabilities do."""
        if self.table.shape != other.table.shape:
            return False
        return bool((self.table.argmax(axis=1) == other.table.argmax(axis=1)).mean() >= 0.99)

    def classes(self, truth: Candidate) -> list[str] | None:
        """Each member's class, if their names hold all of the truth's labels."""
        if (self.is_list and not self.is_labelled) or truth.distinct > len(self.parts) + 3:
            return None
        labels = [truth.spellings[key] for key in real_labels(truth)]
        for loosen in (str, str.casefold, _letters):
            parts = [loosen(part) for part in self.parts]
            known = {loosen(label): label for label in labels}
            if len(set(parts)) == len(parts) and len(known.keys() & parts) == len(labels):
                return [known.get(loosen(part), part) for part in self.parts]
        return None


def _letters(text: str) -> str:
    """Tools drop signs and spaces from a label to make a column's name."""
    plain = "-" * text.startswith("-") + "".join(filter(str.isalnum, text.casefold()))
    return {"true": "1", "false": "0"}.get(plain, plain)


@lru_cache(maxsize=8)
def _by_pattern(columns: tuple[Candidate, ...], *, has_fractions: bool = True) -> list[Family]:
    found: dict[str, dict[str, Candidate]] = defaultdict(dict)
    for column in columns:
        name = column.name
        words = list(WORD.finditer(name))[:_MOST_WORDS]
        signs = (n for n, sign in enumerate(name) if sign == "-")
        starts = {0, *signs, *(word.start() for word in words)}
        for end in {len(name), *(word.end() for word in words)}:
            for start in (start for start in starts if start < end):
                found[name[:start] + CLASS + name[end:]][name[start:end]] = column
    families = [Family(*each) for each in sorted(found.items()) if len(each[1]) > 1]
    families = [
        each for each in families if any(c.is_continuous for c in each.columns) == has_fractions
    ]
    return sorted(families, key=lambda each: -len(each.written))


def _numeric(columns: Sequence[Candidate]) -> tuple[Candidate, ...]:
    return tuple(column for column in columns if column.is_number and column.distinct)


def lists_among(columns: Sequence[Candidate]) -> list[Family]:
    wide = (c for c in columns if c.vectors is not None and (c.vectors % 1 > 0).any())
    return [Family(column.name, {"": column}) for column in wide]


def named_for_classes(columns: Sequence[Candidate], truth: Candidate) -> list[Family]:
    """With a column for each of the truth's labels, and for other classes that the model knows."""
    found = []
    for family in _by_pattern(_numeric(columns)) if truth.is_discrete else ():
        if not (classes := family.classes(truth)):
            continue
        labels = set(truth.spellings.values())
        own = {
            p: c for (p, c), k in zip(family.members.items(), classes, strict=True) if k in labels
        }
        if not any(column.is_continuous for column in own.values()):
            continue
        # What the truth's labels leave of 1 belongs to classes that this truth happens to lack.
        left = 1.01 - side_by_side(list(own.values())).sum(axis=1)
        fitting = {p: c for p, c in family.members.items() if not (np.abs(c.numbers) > left).any()}
        readings = [family, Family(family.written, own | fitting), Family(family.written, own)]
        readings = [each for each in readings if len(each.members) > 1]
        whole = next((each for each in readings if each.sums_to_one), None)
        if readings:
            found.append(whole or (readings[-1] if family.written == CLASS else family))
    return list(_without_overlap(sorted(found, key=lambda each: not each.sums_to_one)))


def summing_to_one(columns: Sequence[Candidate]) -> list[Family]:
    """Whatever their names."""
    shares = tuple(c for c in _numeric(columns) if are_shares(c.numbers))
    found = [family for family in _by_pattern(shares) if family.sums_to_one]
    taken = {column for family in found for column in family.columns}
    rest = [column for column in shares if column.is_continuous and column not in taken]
    if 1 < len(rest) <= _MOST_SOLVED:
        table = np.nan_to_num(side_by_side(rest)[:_ROWS_FOR_SUMS])
        weights = np.linalg.lstsq(table, np.ones(len(table)), rcond=None)[0]
        solved = [column for column, weight in zip(rest, weights, strict=True) if weight > 0.9]
        pairs = combinations(zip(rest, table.mean(axis=0), strict=True), 2)
        groups = [[a, b] for (a, one), (b, other) in pairs if abs(one + other - 1) < 0.002]
        found += [_under_one_pattern(group) for group in [solved, *groups] if len(group) > 1]
    return list(_without_overlap([family for family in found if family.sums_to_one]))


def named_as_logits(columns: Sequence[Candidate]) -> list[Family]:
    logits = tuple(c for c in _numeric(columns) if c.title.has(names.LOGIT))
    return list(_without_overlap([each for each in _by_pattern(logits) if each.is_logit]))


def one_hot(columns: Sequence[Candidate]) -> list[Family]:
    """Flags under one prefix or suffix, with just one set in each row."""
    flags = tuple(c for c in _numeric(columns) if c.distinct <= 2 and c.labels <= {"0", "1"})
    found = [each for each in _by_pattern(flags, has_fractions=False) if each.written != CLASS]
    return list(_without_overlap([each for each in found if is_one_hot(each.table)]))


def is_one_hot(table: Numbers) -> bool:
    filled = table[~np.isnan(table).any(axis=1)]
    return bool(len(filled) and np.isin(filled, (0, 1)).all() and (filled.sum(axis=1) == 1).all())


def _under_one_pattern(group: Sequence[Candidate]) -> Family:
    return next(each for each in _by_pattern(tuple(group)) if len(each.members) == len(group))


def _without_overlap(families: Sequence[Family]) -> Iterator[Family]:
    taken: set[Candidate] = set()
    for family in families:
        if taken.isdisjoint(family.columns):
            taken.update(family.columns)
            yield family
