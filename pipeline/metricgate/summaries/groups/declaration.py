"""What a task of queries, series or items says about its groups."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from metricgate.core.job import Evaluation


@dataclass(frozen=True)
class Tables:
    """What a task makes of some whole groups. Each table has the column GROUP."""

    rows: pl.DataFrame  # those that are sliced, with the weight and the unit
    others: Mapping[str, pl.DataFrame] = field(default_factory=dict)  # only to aggregate by group
    counts: Counter[str] = field(default_factory=Counter)  # added up for `Groups.notes`


@dataclass(frozen=True)
class Seen:
    """A side after its scan."""

    side: Evaluation  # as its checks settled it
    label: str  # of its data, for messages
    schema: pl.Schema  # of its frames
    # What the checks on its dataset observed.
    tallies: Counter[tuple[str, str]]
    spellings: Mapping[str, pl.Series]


@dataclass(frozen=True, kw_only=True)
class Groups:
    noun: str  # for one of them
    # The columns that a group's rows share, in an evaluation or in one of its sides.
    keys: Callable[[Evaluation], Sequence[str]]
    # Takes the keys, with a row for each GROUP, and each side's rows. Those are sorted by GROUP and
    # in no fixed order within one, and have ROW but not the keys.
    tables: Callable[[Evaluation, pl.DataFrame, Mapping[str, pl.DataFrame]], Tables]
    # Columns of a side that must not vary within a group.
    constant: Callable[[Evaluation], Iterable[str]] = lambda _: ()
    # Further columns of `Tables.rows` that split a group for its aggregates, but not as a unit.
    within: Callable[[Evaluation], Sequence[str]] = lambda _: ()
    # Whether metrics see every row beside its group's aggregates, or one row for each group.
    keeps_rows: bool = False
    # Fills in what only all of the data tells. It may raise DataError, as may `notes`.
    settle: Callable[[Evaluation, Mapping[str, Seen]], Evaluation] = lambda given, _: given
    notes: Callable[[Evaluation, Counter[str]], Iterable[str]] = lambda *_: ()
