"""Walking down a band of score ranges, and adding up what an ordering's terms ask for.

A ranked row has a `key`, a `tag` (twice its bucket, plus 1 if it is positive), its cell in each
cross and, where they matter, a `weight` and its `row` in the dataset.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from metricgate.summaries.arrays import Floats, Ints, group_sums, running_sums, sort_order
from metricgate.summaries.ordering.runs import Range, Run, RunWriter, load, load_sorted
from metricgate.summaries.ordering.shares import Band, ranges_of
from metricgate.summaries.ordering.sorting import Rows
from metricgate.summaries.ordering.steps import Ordered, Steps, score_of
from metricgate.summaries.slices import Rollup
from metricgate.summaries.terms import Ordering
from metricgate.system.space import Space

_SLOPES = ("fp", "tp", "tied_negatives")


def cell_column(cross: int) -> str:
    return f"cell{cross}"


def slices_of(rows: Rows, rollup: Rollup) -> Ints:
    if rollup.count == 1:
        return np.zeros(len(rows["tag"]), np.uint8)
    narrow = rollup.slice_of_cell.astype(np.min_scalar_type(rollup.count))
    return narrow.take(rows[cell_column(rollup.cross)])


def class_weights(groups: Ints, rows: Rows, values: Floats | None, count: int, tags: int) -> Floats:
    """Sums by group, bucket and class."""
    narrow = np.min_scalar_type(count * tags) if count * tags < 2**32 else np.int64
    slots = np.multiply(groups, tags, dtype=narrow, casting="unsafe")
    np.add(slots, rows["tag"], out=slots, casting="unsafe")
    return group_sums(slots, values, count * tags).reshape(count, -1, 2)


@dataclass
class Tally:
    """What one band adds to the terms of one slicing."""

    rollup: Rollup
    rows: Floats  # by slice: how many rows of equal weight would say as much
    totals: Floats  # by slice and class
    above: Floats  # the same, for the scores walked so far
    tags: int
    sums: dict[str, Floats] = field(default_factory=dict)
    slope_sums: dict[str, Floats] = field(default_factory=dict)  # by slice and class
    influence: dict[str, Floats] = field(default_factory=dict)  # by slice, bucket and class
    best: dict[str, Floats] = field(default_factory=dict)  # by slice: merit, score, tp, fp
    drawn: list[pl.DataFrame] = field(default_factory=list)


def walk(
    ordering: Ordering, band: Band, tallies: list[Tally], space: Space, tied: list[Floats] | None
) -> tuple[list[Tally], list[Run]]:
    """Fill in the tallies. Rows that carry their `row` come back with how badly each is placed.

    Where the band has only some of the rows of one score, `tied` has the weights of them all.
    """
    placed = RunWriter(space)
    for part in ranges_of(band):
        if part.is_one_key:
            if part.pieces or tied:
                weights = tied or _weigh_one_score(part, tallies, space)
                key = band[0].cuts[:1] if tied else space.read(part.pieces[0]["key"][:1])
                _walk_one_score(ordering, part, key, weights, tallies, space, placed)
            continue
        for rows in load_sorted(part, space, counted=True):
            has_ties = bool((rows["key"][1:] == rows["key"][:-1]).any())
            misranking = [
                _descend(ordering, tally, rows, slices_of(rows, tally.rollup), has_ties)
                for tally in tallies
            ]
            _keep_placed(placed, rows, misranking)
    return tallies, placed.runs


def _weigh_one_score(part: Range, tallies: list[Tally], space: Space) -> list[Floats]:
    weights = [np.zeros((tally.rollup.count, tally.tags // 2, 2)) for tally in tallies]
    for rows in load(part, space, skip=["key", "row"]):
        for tally, total in zip(tallies, weights, strict=True):
            groups = slices_of(rows, tally.rollup)
            total += class_weights(groups, rows, rows.get("weight"), len(total), tally.tags)
    return weights


def _walk_one_score(
    ordering: Ordering,
    part: Range,
    key: Ints,
    weights: list[Floats],
    tallies: list[Tally],
    space: Space,
    placed: RunWriter,
) -> None:
    """Any number of rows may share a score, so a few weighted ones stand for them."""
    by_tag, has_rows = [], any("row" in piece for piece in part.pieces)
    for tally, total in zip(tallies, weights, strict=True):
        used = np.flatnonzero(total)
        slices, tags = np.divmod(used, tally.tags)
        rows = {"key": key.repeat(len(used)), "tag": tags, "weight": total.take(used)}
        rows |= {"row": used} if has_rows else {}
        misranking = _descend(ordering, tally, rows, slices, has_ties=True)
        by_tag.append(np.zeros(total.size, misranking.dtype))
        by_tag[-1][used[: len(misranking)]] = misranking
    for rows in load(part, space) if has_rows else ():
        slots = (slices_of(rows, t.rollup).astype(np.int64) * t.tags + rows["tag"] for t in tallies)
        _keep_placed(placed, rows, list(map(np.take, by_tag, slots)))


def _keep_placed(placed: RunWriter, rows: Rows, misranking: Sequence[Ints]) -> None:
    if "row" in rows:
        kept = {name: column for name, column in rows.items() if name not in ("key", "row")}
        # One record a row moves through the sorts faster than a column for each slicing.
        table = np.column_stack(misranking)
        records = table.view([("by_slicing", table.dtype, len(misranking))]).ravel()
        placed.add({"key": rows["row"], **kept, "misranking": records})


def _descend(ordering: Ordering, tally: Tally, rows: Rows, slices: Ints, has_ties: bool) -> Ints:
    """Add one range of sorted rows to a tally. With their `row`, give their misranking."""
    order, sizes = (None, np.array([len(slices)])) if tally.rollup.count == 1 else _by_slice(slices)

    def ordered(name: str) -> Ints:
        return rows[name] if order is None else rows[name].take(order)

    present, tags = np.flatnonzero(sizes), ordered("tag")
    arranged = Ordered(
        present,
        sizes[present],
        (tags & 1).astype(bool),
        ordered("key") if has_ties else None,
        ordered("weight").view(np.float64) if "weight" in rows else None,
    )
    steps = Steps(arranged, tally.above, every_score=ordering.every_score)
    tally.above[present] = np.column_stack([steps.fp[steps.lasts], steps.tp[steps.lasts]])
    frame, values = _evaluate(ordering, tally, steps)

    def scores(at: Ints) -> Floats:
        ends = steps.ends[at]
        return score_of(rows["key"][ends if order is None else order[ends]])

    slots = (present * tally.tags).repeat(arranged.sizes) + tags if tally.tags > 2 else None
    for name in ordering.means.expressions:
        sums = tally.sums.setdefault(name, np.zeros(tally.rollup.count))
        sums[present] += steps.sum(steps.tied_positives * values[name])
        if slots is not None and name in ordering.slopes:
            _add_influence(tally, name, steps, values, slots)
    for name in ordering.merits.expressions:
        best = tally.best.setdefault(name, np.full((tally.rollup.count, 4), np.nan))
        merits = np.fmax.reduceat(values[name], steps.starts)
        improved = ~np.isnan(merits) & ~(merits <= best[present, 0])
        if improved.any():
            winners = np.flatnonzero(values[name] == steps.each(merits))
            at = winners[winners.searchsorted(steps.starts[improved])]
            found = [merits[improved], scores(at), steps.tp[at], steps.fp[at]]
            best[present[improved]] = np.column_stack(found)
    if "drawn" in values:
        at = np.flatnonzero(values["drawn"])
        # Below a range's last step lies the next range's top, so here it has only its own score.
        below, top = (rows["key"].take(x, mode="clip") for x in (steps.ends[at] + 1, 0 * at))
        around = {"score": scores(at), "below": score_of(below), "top": score_of(top)}
        tally.drawn.append(frame[at].hstack(pl.DataFrame(around)))
    if "row" not in rows:
        return np.empty(0, int)
    misranking = _misranking(tally, steps)
    if order is not None:
        misranking[order] = misranking.copy()
    return misranking


def _by_slice(slices: Ints) -> tuple[Ints, Ints]:
    """The stable order of the rows by slice, and how many each slice has."""
    # NumPy's stable sort is a radix sort, but only for one or two bytes.
    is_narrow = slices.itemsize <= 2
    order = slices.argsort(kind="stable") if is_narrow else sort_order(slices.astype(np.int64))[0]
    if slices.itemsize > 1:
        return order, np.bincount(slices)
    each = np.arange(slices[order[-1]] + 1, dtype=slices.dtype)
    return order, np.diff(slices.searchsorted(each, "right", sorter=order), prepend=0)


def _evaluate(
    ordering: Ordering, tally: Tally, steps: Steps
) -> tuple[pl.DataFrame, dict[str, Floats]]:
    """The steps as a frame, and the value of each of the ordering's expressions on it."""
    asked = ordering.means.expressions | ordering.merits.expressions
    for name, slopes in ordering.slopes.items() if tally.tags > 2 else ():
        declared = {f"{name} {by}": getattr(slopes, by) for by in _SLOPES}
        asked |= {key: slope for key, slope in declared.items() if slope is not None}
    if ordering.drawn is not None and tally.rollup.count == 1:
        asked["drawn"] = ordering.drawn
    present = steps.rows.slices
    by_slice = {
        "negatives": tally.totals[present, 0],
        "positives": tally.totals[present, 1],
        "rows": tally.rows[present],
        "weight": tally.totals[present].sum(axis=1),
    }
    used = {column for term in asked.values() for column in term.meta.root_names()}
    frame = pl.DataFrame(
        {
            "tp": steps.tp,
            "fp": steps.fp,
            "tied_positives": steps.tied_positives,
            "tied_negatives": steps.tied_negatives,
            **{name: steps.each(values) for name, values in by_slice.items() if name in used},
        }
    )
    results = frame.lazy().with_columns(**asked).select(list(asked)).collect(engine="in-memory")
    return frame, {column.name: column.to_numpy() for column in results}


def _add_influence(
    tally: Tally, name: str, steps: Steps, values: dict[str, Floats], slots: Ints
) -> None:
    """A row moves the count of its class at every step from its own down.

    That is all steps, less those before it. All steps are known only once every band has been
    walked, so this takes off those before it, and the merge adds all.
    """
    count, present = tally.rollup.count, steps.rows.slices
    so_far = tally.slope_sums.setdefault(name, np.zeros((count, 2)))

    def slope(by: str) -> Floats:
        # A slice without negatives has no slopes, and must not spoil the running sums of others.
        slopes = steps.tied_positives * values[f"{name} {by}"]
        slopes[~np.isfinite(slopes)] = 0
        return slopes

    def less_earlier(by: str, of_class: int) -> Floats:
        if f"{name} {by}" not in values:
            return np.zeros(len(steps.ends))
        slopes = slope(by)
        through = running_sums(slopes, steps.lengths) + steps.each(so_far[present, of_class])
        so_far[present, of_class] = through[steps.lasts]
        return slopes - through

    negative = less_earlier("fp", 0)
    tied = negative + slope("tied_negatives") if f"{name} tied_negatives" in values else negative
    influence = steps.by_row(negative, tied, less_earlier("tp", 1) + values[name])
    if steps.rows.weights is not None:
        influence *= steps.rows.weights
    total = tally.influence.setdefault(name, np.zeros((count, tally.tags // 2, 2)))
    total += group_sums(slots, influence, total.size).reshape(total.shape)


def _misranking(tally: Tally, steps: Steps) -> Ints:
    """For each row, twice the rows of the other class on its wrong side, plus those that tie."""
    below = 2 * (steps.each(tally.totals[steps.rows.slices, 1]) - steps.tp)
    tied = below + steps.tied_positives
    counts = tied + steps.tied_positives, tied, 2 * steps.fp - steps.tied_negatives
    dtype = np.uint32 if tally.totals.sum() < 2**31 else np.uint64
    return steps.by_row(*(count.astype(dtype) for count in counts))
