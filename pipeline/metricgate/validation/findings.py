"""What the checks saw, in a form that merges: the same for any batch size and merge order."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from metricgate.sources import ROW

EXAMPLES = 3
MOST_SPELLINGS = 1_000_000
MOST_ROWS_KEPT = 1_000_000
MOST_CELLS_KEPT = 20_000_000
_BYTES_OF_A_CELL = 64  # longer text, such as that of a list, counts as several cells


class Fault(NamedTuple):
    """A way for a row to be wrong: `subject` must be `must_be`, and is not."""

    subject: str
    must_be: str
    only_warns: bool = False
    is_fatal: bool = False  # `max_invalid` does not excuse it

    def __str__(self) -> str:
        return f"{self.subject} must be {self.must_be}"


class Offenders(NamedTuple):
    rows: int
    examples: list[tuple[int, str]]  # the first rows, each with its value as a message shows it


@dataclass(frozen=True)
class Findings:
    rows_read: int = 0
    bad_rows: int = 0
    refused: bool = False  # sure already, whatever the other batches hold
    faults: Mapping[Fault, Offenders] = field(default_factory=dict)
    # For faults of a column as a whole: rows of each kind of label, and distinct texts.
    tallies: Counter[tuple[str, str]] = field(default_factory=Counter)
    spellings: Mapping[str, pl.Series] = field(default_factory=dict)
    set_aside: pl.DataFrame | None = None  # the first bad rows

    def spellings_of(self, column: str) -> pl.Series:
        return self.spellings.get(column, pl.Series(dtype=pl.String)).sort()


@dataclass
class Review:
    """What is wrong with an evaluation's labels as a whole. No setting-aside mends it."""

    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    explains: set[Fault] = field(default_factory=set)  # row faults that a problem says better


def merge_findings(findings: Iterable[Findings]) -> Findings:
    parts = list(findings)
    faults: defaultdict[Fault, list[Offenders]] = defaultdict(list)
    spellings: defaultdict[str, list[pl.Series]] = defaultdict(list)
    for part in parts:
        for fault, offenders in part.faults.items():
            faults[fault].append(offenders)
        for column, texts in part.spellings.items():
            spellings[column].append(texts)
    frames = [part.set_aside for part in parts if part.set_aside is not None]
    return Findings(
        rows_read=sum(part.rows_read for part in parts),
        bad_rows=sum(part.bad_rows for part in parts),
        refused=any(part.refused for part in parts),
        faults={fault: _merge_offenders(each) for fault, each in faults.items()},
        tallies=sum((part.tallies for part in parts), Counter()),
        spellings={column: _merge_spellings(each) for column, each in spellings.items()},
        set_aside=first_rows(pl.concat(frames, how="diagonal")) if frames else None,
    )


def _merge_offenders(parts: list[Offenders]) -> Offenders:
    examples = sorted(example for part in parts for example in part.examples)
    return Offenders(sum(part.rows for part in parts), examples[:EXAMPLES])


def _merge_spellings(parts: list[pl.Series]) -> pl.Series:
    texts = pl.concat(parts).unique()
    return texts.bottom_k(MOST_SPELLINGS) if len(texts) > MOST_SPELLINGS else texts


def first_rows(bad: pl.DataFrame) -> pl.DataFrame:
    """As many of the earliest bad rows as memory is set aside for."""
    bad = bad.bottom_k(MOST_ROWS_KEPT, by=ROW) if bad.height > MOST_ROWS_KEPT else bad
    more = pl.sum_horizontal(0, pl.col(pl.String).str.len_bytes() // _BYTES_OF_A_CELL)
    cells = more.cast(pl.Int64) + bad.width
    if bad.with_columns(_cells=cells)["_cells"].sum() <= MOST_CELLS_KEPT:
        return bad
    # The row that passes the limit stays, so that no later one of another batch takes its place.
    return bad.sort(ROW).filter(cells.cum_sum() - cells < MOST_CELLS_KEPT)
