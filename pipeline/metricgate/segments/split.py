"""A metric's change as mix, from the slices' shares, and within, from their own values."""

from dataclasses import dataclass
from itertools import product
from math import isclose

import polars as pl

_MOST_NAMED = 3


@dataclass(frozen=True)
class Change:
    before: float
    after: float

    @property
    def size(self) -> float:
        return self.after - self.before


@dataclass(frozen=True)
class Split:
    """`slices` has slice, rows, before, after, share_before, share_after, mix and within.

    Where the metric is no mean or sum of its slices, it has no parts.
    """

    change: Change
    slices: pl.DataFrame
    is_exact: bool
    is_total: bool = False

    @property
    def mix(self) -> float | None:
        return float(self.slices["mix"].sum()) if self.is_exact else None

    @property
    def within(self) -> float | None:
        return None if self.mix is None else self.change.size - self.mix

    @property
    def mix_share(self) -> float:
        return (self.mix or 0.0) / self.change.size if self.change.size else 0.0

    @property
    def sizes(self) -> Change:
        return Change(*self.slices.select("rows_before", "rows").sum().row(0))

    def shifted(self) -> pl.DataFrame:
        """The slice whose share did most for the change. Of two alike, the one that grew."""
        growth = pl.col("share_after") - pl.col("share_before")
        pull = pl.col("mix") / self.change.size
        return self.slices.sort(growth * pull > 0, pull, "slice", descending=True).head(1)

    def leaders(self) -> pl.DataFrame:
        """The few slices that changed far more than the whole did, by what that adds to it."""
        own = (pl.col("after") - pl.col("before")) / self.change.size
        own = own / pl.col("share_after") if self.is_total else own
        part = pl.col("within") / self.change.size if self.is_exact else own * pl.col("share_after")
        found = self.slices.with_columns(part=part).filter(own > 1.5, own.is_finite())
        found = found.sort("part", "slice", descending=[True, False]).head(_MOST_NAMED)
        return found.filter(pl.col("part") > pl.col("part").max() / 5)


def volume_share(total: Change, sizes: Change) -> float:
    """How much of a total's change comes from the number of rows alone."""
    by_row = (total.before / sizes.before + total.after / sizes.after) / 2
    return sizes.size * by_row / total.size if total.size else 0.0


def concentration(leaders: pl.DataFrame) -> float:
    """How much more of the change than of the rows these slices have."""
    return float(leaders["part"].sum()) - float(leaders["share_after"].sum())


def split(before: pl.DataFrame, after: pl.DataFrame, change: Change) -> Split:
    """Each side has a row for each slice of one slicing: slice, value, denominator and rows.

    Whether the metric is a mean of its slices, the root of one or their sum shows in the numbers.
    """
    sides = {"before": before, "after": after}
    for weight, power in product(("denominator", "rows"), (1, 2)):
        mean = (pl.col(weight) * pl.col("value") ** power).sum() / pl.col(weight).sum()
        if all(
            isclose(side.select(mean).item() or 0, whole**power, rel_tol=1e-9)
            and side[weight].sum()
            for side, whole in zip(sides.values(), vars(change).values(), strict=True)
        ):
            return Split(change, _with_parts(_paired(sides, weight), change, power), True)
    sums = Change(float(before["value"].sum()), float(after["value"].sum()))
    if isclose(sums.before, change.before) and isclose(sums.after, change.after):
        return Split(change, _with_parts_of_total(_paired(sides, "rows")), True, is_total=True)
    nothing = pl.lit(None, pl.Float64)
    return Split(change, _paired(sides, "rows").with_columns(mix=nothing, within=nothing), False)


def _paired(sides: dict[str, pl.DataFrame], weight: str) -> pl.DataFrame:
    before, after = (
        side.select(
            "slice",
            pl.col("rows").alias(f"rows_{name}"),
            pl.col("value").alias(name),
            (pl.col(weight) / pl.col(weight).sum()).alias(f"share_{name}"),
        )
        for name, side in sides.items()
    )
    both = after.join(before, on="slice", how="full", coalesce=True, maintain_order="left_right")
    return both.with_columns(pl.col("^(share|rows)_.*$").fill_null(0)).rename(
        {"rows_after": "rows"}
    )


def _with_parts(slices: pl.DataFrame, change: Change, power: int) -> pl.DataFrame:
    """A slice that only one side has counts as mix. A root changes as its square does, scaled."""
    before, after = (
        pl.coalesce(*order) ** power for order in (("before", "after"), ("after", "before"))
    )
    shares = pl.col("share_before"), pl.col("share_after")
    scale = 1 if power == 1 else change.before + change.after
    whole = (change.before**power + change.after**power) / 2
    return slices.with_columns(
        mix=((shares[1] - shares[0]) * ((before + after) / 2 - whole) / scale).fill_null(0),
        within=((shares[0] + shares[1]) / 2 * (after - before) / scale).fill_null(0),
    )


def _with_parts_of_total(slices: pl.DataFrame) -> pl.DataFrame:
    """Mix is what more or fewer rows would have added at the slice's mean rate."""
    rows, values = (pl.col("rows_before"), pl.col("rows")), (pl.col("before"), pl.col("after"))
    within = ((rows[0] + rows[1]) / 2 * (values[1] / rows[1] - values[0] / rows[0])).fill_null(0)
    return slices.with_columns(
        mix=values[1].fill_null(0) - values[0].fill_null(0) - within, within=within
    )


def split_by_slicing(
    before: pl.DataFrame, after: pl.DataFrame, whole: str, windows: set[str]
) -> dict[str, Split]:
    """One model's rows of the metrics table for one metric, split by each slicing within `whole`.

    Slicings by `windows` of time are left out: that a new day has come is no cause.
    """
    own = [side.filter(slice=whole).drop_nulls("value") for side in (before, after)]
    if any(each.is_empty() for each in own):
        return {}
    change = Change(own[0]["value"][0], own[1]["value"][0])
    fixed = dict(zip(own[1]["slice_keys"][0], own[1]["slice_values"][0], strict=True))
    found = {}
    for keys in after["slice_keys"].unique(maintain_order=True).to_list():
        if set(keys) > fixed.keys() and windows.isdisjoint(keys):
            values = pl.col("slice_values")
            wanted = [
                pl.col("slice_keys").list.join("\0") == "\0".join(keys),
                *(
                    values.list.get(keys.index(k), null_on_oob=True).eq_missing(v)
                    for k, v in fixed.items()
                ),
            ]
            sides = before.filter(wanted), after.filter(wanted)
            if sides[0].height:
                found[", ".join(key for key in keys if key not in fixed)] = split(*sides, change)
    return found
