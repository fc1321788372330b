"""Pairs the rows of two tables by their keys, and finds those that differ."""

from collections.abc import Sequence

import polars as pl

TOLERANCE = 1e-9  # relative, or absolute below 1: float sums differ in their last bits between runs

_PAIRS_AT_ONCE = 250_000


def differing(
    before: pl.DataFrame,
    after: pl.DataFrame,
    keys: Sequence[str],
    compared: Sequence[str],
    shown: Sequence[str] = (),
) -> pl.DataFrame:
    """Rows that one frame lacks, or whose compared columns differ, with their `change`.

    The compared and the shown columns are given as `*_before` and `*_after`.
    """

    def differs(column: str) -> pl.Expr:
        old, new = pl.col(f"{column}_before"), pl.col(f"{column}_after")
        if not before.schema[column].is_float():
            return old.ne_missing(new)
        close = old.is_close(new, rel_tol=TOLERANCE, abs_tol=TOLERANCE)
        return ~close.fill_null(old.is_null() & new.is_null())

    filled = [name for name in compared if before[name].count() or after[name].count()]
    change = (
        pl.when(pl.col("before").is_null())
        .then(pl.lit("added"))
        .when(pl.col("after").is_null())
        .then(pl.lit("removed"))
        .when(pl.any_horizontal(False, *map(differs, filled)))
        .then(pl.lit("changed"))
    )

    def beside(pairs: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
        return pairs.with_columns(
            frame[name].gather(pairs[side]).alias(f"{name}_{side}")
            for side, frame in (("before", before), ("after", after))
            for name in names
        )

    pairs = _pairs(before.select(keys), after.select(keys))
    found = []
    for part in list(pairs.iter_slices(_PAIRS_AT_ONCE)) or [pairs]:
        moved = beside(part, filled).select("before", "after", change=change).drop_nulls("change")
        named = (
            after[key].gather(moved["after"]).fill_null(before[key].gather(moved["before"]))
            for key in keys
        )
        found.append(beside(moved, [*compared, *shown]).with_columns(named))
    return pl.concat(found).drop("before", "after")


def _pairs(before: pl.DataFrame, after: pl.DataFrame) -> pl.DataFrame:
    """The positions of rows with equal keys: all of `after` in order, then the rest of `before`."""
    if before.equals(after):
        return pl.select(before=pl.arange(before.height), after=pl.arange(after.height))
    numbers = _numbered(pl.concat([before, after])).to_frame("key")
    old, new = numbers[: before.height], numbers[before.height :]
    # Keys may repeat: two rules can share an expression.
    if any(side["key"].n_unique() < side.height for side in (old, new)):
        repeat = pl.int_range(pl.len()).over("key")
        old, new = old.with_columns(repeat=repeat), new.with_columns(repeat=repeat)
    joined = new.with_row_index("after").join(
        old.with_row_index("before"), on=old.columns, how="full", maintain_order="left_right"
    )
    return joined.select("before", "after")


def _numbered(keys: pl.DataFrame) -> pl.Series:
    """A number for each row's texts. A join on the texts takes twice the time and the memory."""
    numbers, span = pl.zeros(keys.height, pl.UInt64, eager=True), 1
    for texts in keys:
        codes = (texts.cast(pl.Categorical(pl.Categories.random())).to_physical() + 1).fill_null(0)
        width = int(codes.to_numpy().max(initial=0)) + 1
        if span * width >= 2**63:
            numbers, span = numbers.rank("dense").cast(pl.UInt64), keys.height + 1
        numbers, span = numbers * width + codes, span * width
    return numbers
