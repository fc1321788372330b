"""Looking up each row's match in another dataset.

The joined side is held whole, in the order of its keys' hashes, and every batch searches those.
A Polars join would build its table again for each batch, in several times the memory.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count

import numpy as np
import polars as pl
from numpy.typing import NDArray

from metricgate.core.errors import DataError
from metricgate.core.job import Join
from metricgate.core.wording import listed, quote
from metricgate.sources.cells.conversion import as_text, is_text, is_time
from metricgate.sources.cells.times import iso_calendar, to_times
from metricgate.sources.rows import ROW

EXAMPLES = 3
_HASH_ROWS = 500_000
_NUMBER_IN_DISGUISE = r"^[-+]?0\d+$|^\d+\.0+$"
_ONE_MATCH = (
    "A join would multiply rows. Keep one row for each key, add to the key, or say which row counts"
    " with if_repeated: first or last."
)
_ONE_PREDICTION = "A model has one row for each key. Keep one, or add a column to the key."


@dataclass
class Coverage:
    """What one join met in some rows. Examples are (row, key)."""

    rows: int = 0
    matched: int = 0
    unmatched: list[tuple[int, str]] = field(default_factory=list)
    keyless: list[tuple[int, str]] = field(default_factory=list)
    nearly: list[tuple[int, str]] = field(default_factory=list)  # would match if written alike
    padded: list[tuple[int, str]] = field(default_factory=list)  # would match but for zeros

    def __add__(self, other: "Coverage") -> "Coverage":
        return Coverage(
            self.rows + other.rows,
            self.matched + other.matched,
            sorted(self.unmatched + other.unmatched)[:EXAMPLES],
            sorted(self.keyless + other.keyless)[:EXAMPLES],
            sorted(self.nearly + other.nearly)[:EXAMPLES],
            sorted(self.padded + other.padded)[:EXAMPLES],
        )


@dataclass(frozen=True)
class Index:
    keys: pl.DataFrame
    values: pl.DataFrame
    seed: int
    hashes: NDArray[np.uint64]  # sorted, and all different
    rows: NDArray[np.uint32]  # the row that each belongs to
    places: pl.Series | None = None  # each row's among all that were read, if some were dropped

    def find(self, keys: pl.DataFrame) -> pl.Series:
        """Each key's row, or null."""
        if self.keys.is_empty():
            return pl.repeat(None, keys.height, dtype=pl.UInt32, eager=True)
        hashes = _hash(keys, self.seed)
        order = np.argsort(hashes)  # searching in order is several times as fast
        nearest = np.empty(keys.height, np.uint32)
        nearest[order] = self.rows.take(np.searchsorted(self.hashes, hashes[order]), mode="clip")
        rows = pl.Series(nearest)
        is_same = pl.all_horizontal((self.keys[rows] == keys).get_columns())
        return pl.select(pl.when(is_same).then(rows)).to_series()

    @cached_property
    def _keeps_zeros(self) -> bool:
        return _has_zeros(self.keys).any()

    @cached_property
    def _unpadded(self) -> NDArray[np.uint64]:
        return np.sort(_unpadded_hashes(self.keys))

    def coverage(
        self, keys: pl.DataFrame, rows: pl.Series, is_matched: pl.Series, doubts_zeros: bool
    ) -> Coverage:
        def examples(chosen: pl.Series) -> list[tuple[int, str]]:
            return _examples(keys, rows, chosen)

        found = Coverage(keys.height, int(is_matched.sum()))
        if found.matched < found.rows:
            found.unmatched, found.keyless = examples(~is_matched), examples(_lacks_key(keys))
        if found.rows and not found.matched:
            found.nearly = examples(
                _loosely(keys).is_in(_loosely(self.keys.head(100_000)).implode())
            )
        if doubts_zeros and found.matched < found.rows and not self.keys.is_empty():
            hashes = _unpadded_hashes(keys)
            nearest = self._unpadded.take(np.searchsorted(self._unpadded, hashes), mode="clip")
            is_near = pl.Series(nearest == hashes) & ~is_matched
            # Where both sides have kept their zeros, 07 and 007 are meant to differ.
            found.padded = examples(is_near & ~_has_zeros(keys) if self._keeps_zeros else is_near)
        return found


def build_index(
    keys: pl.DataFrame, values: pl.DataFrame, join: Join, label: str, locate: Callable[[int], str]
) -> Index:
    """`values` has ROW. Refuses keys that are missing, or repeated where the join has no rule."""

    def refuse(chosen: pl.Series, fault: str, advice: str) -> DataError:
        first = keys.filter(chosen).head(1)
        if fault == "is repeated":  # show all rows of one key, not one row of each
            shown = pl.select(pl.all_horizontal(keys[key.name] == key for key in first)).to_series()
        else:
            shown = chosen
        places = describe(_examples(keys, values[ROW], shown.fill_null(False)), locate)
        return DataError(
            f"{label}: the {'' if join.pairs else 'join '}key {listed(keys.columns)} {fault} in"
            f" {chosen.sum():,} of {keys.height:,} rows ({places}). {advice}"
        )

    if (keyless := _lacks_key(keys)).any():
        raise refuse(keyless, "is missing", 'Mend them, or leave them out with "where".')
    places = None
    if join.if_repeated:
        whole = keys.to_struct() if keys.width > 1 else keys.to_series()
        is_first = join.if_repeated == "first"
        places = (whole.is_first_distinct() if is_first else whole.is_last_distinct()).arg_true()
        keys, values = keys[places], values[places]
    for seed in count():
        hashes = _hash(keys, seed)
        order = np.argsort(hashes).astype(np.uint32)
        hashes = hashes[order]
        twins = np.flatnonzero(hashes[1:] == hashes[:-1])
        if not len(twins):
            break
        first, second = order[twins], order[twins + 1]
        if keys[first].equals(keys[second]):  # else different keys share a hash, by chance
            repeated = np.zeros(keys.height, bool)
            repeated[first] = repeated[second] = True
            advice = _ONE_PREDICTION if join.pairs else _ONE_MATCH
            raise refuse(pl.Series(repeated), "is repeated", advice)
    return Index(keys, values if join.pairs else values.drop(ROW), seed, hashes, order, places)


def _unpadded_hashes(keys: pl.DataFrame) -> NDArray[np.uint64]:
    """The same for 007, 7 and 7.0, between which spreadsheets and pandas convert unasked."""
    return _hash(
        keys.with_columns(pl.col(pl.String).str.strip_suffix(".0").str.strip_chars_start("0")), 0
    )


def common_type(left: pl.DataType, right: pl.DataType) -> pl.DataType | None:
    """The type in which two sides' keys are compared. None: as text, for want of a better."""
    if left == right:
        return left
    if left.is_integer() and right.is_integer():
        return pl.Int128() if {left, right} & {pl.UInt64(), pl.Int128()} else pl.Int64()
    if is_time(left) or is_time(right):
        return pl.Datetime("us", "UTC")
    return None


def comparable(cells: pl.Series, dtype: pl.DataType | None, label: str) -> pl.Series:
    """One side's key in the common type. Text that would then never match is refused."""
    if cells.dtype.is_float():
        cells = cells.fill_nan(None)
    if dtype is None and not is_text(cells.dtype):
        return as_text(cells)
    if dtype is None:
        doubtful = cells.filter(cells.str.contains(_NUMBER_IN_DISGUISE))
        advice = f"Say how to compare them, with types: {{{cells.name}: integer}} here."
    elif is_time(dtype) and not is_time(cells.dtype):
        text = as_text(cells)
        cells = to_times(text, iso_calendar(text)).alias(cells.name)
        doubtful = text.filter(cells.is_null()).drop_nulls()
        advice = f"Say what it is, with types: {{{cells.name}: time}} here."
    else:
        return cells.cast(dtype)
    if len(doubtful):
        raise DataError(
            f"{label}: the join key {cells.name} is text such as {quote(doubtful[0])}, but on the"
            f" other side it is not text. {advice}"
        )
    return cells if dtype is None else cells.cast(dtype)


def describe(examples: Sequence[tuple[int, str]], locate: Callable[[int], str]) -> str:
    return ", ".join(f"{locate(row)}: {key}" for row, key in examples)


def spell_key(key: Sequence[object]) -> str:
    return " ".join("empty" if part is None else quote(part) for part in key)


def _examples(keys: pl.DataFrame, rows: pl.Series, chosen: pl.Series) -> list[tuple[int, str]]:
    return [(rows[n], spell_key(keys.row(n))) for n in chosen.arg_true().head(EXAMPLES)]


def _hash(keys: pl.DataFrame, seed: int) -> NDArray[np.uint64]:
    hashes = np.empty(keys.height, np.uint64)
    for start in range(0, keys.height, _HASH_ROWS):  # Polars makes a copy of what it hashes
        hashes[start : start + _HASH_ROWS] = keys.slice(start, _HASH_ROWS).hash_rows(seed)
    return hashes


def _has_zeros(keys: pl.DataFrame) -> pl.Series:
    return keys.select(pl.any_horizontal(pl.col(pl.String).str.contains(r"^0\d"))).to_series()


def _lacks_key(keys: pl.DataFrame) -> pl.Series:
    return keys.select(pl.any_horizontal(pl.all().is_null())).to_series()


def _loosely(keys: pl.DataFrame) -> pl.Series:
    text = pl.all().cast(pl.String).str.strip_chars().str.to_lowercase()
    return keys.select(
        pl.concat_str(text.str.replace_all(r"^0+|\.0+$", ""), separator="\0")
    ).to_series()
