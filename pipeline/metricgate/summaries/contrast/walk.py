"""Walking up both sides' numbers, a range at a time, for the gap between their distributions."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from metricgate.core.work import stop_if_abandoned
from metricgate.summaries.arrays import Floats, Ints, running_sums, sparse_sums
from metricgate.summaries.contrast.blocks import add_range
from metricgate.summaries.contrast.gaps import Climb, Gaps
from metricgate.summaries.contrast.numbers import LARGEST, Numbers, slices_of
from metricgate.summaries.ordering.runs import Range, choose_cuts, cut, load
from metricgate.summaries.ordering.sorting import Rows
from metricgate.summaries.ordering.steps import rising_values


def walk(slicings: Sequence[Gaps]) -> None:
    """The first slicing is that of all rows."""
    sides = slicings[0].own.numbers, slicings[0].reference.numbers
    runs, space = [*sides[0].runs, *sides[1].runs], sides[0].space
    cuts = choose_cuts(run.sample for run in runs)
    is_plain = all(side.runs for side in sides) and "weight" not in runs[0].columns
    start = min(side.least[0] for side in sides)
    for parts in zip(*(cut(side.runs, cuts, space) for side in sides), strict=True):
        stop_if_abandoned()
        if not (pieces := [*parts[0].pieces, *parts[1].pieces]):
            continue
        keys = [space.read(piece["key"][: 1 if parts[0].is_one_key else None]) for piece in pieces]
        if is_quick := is_plain and not parts[0].is_one_key:
            add_range(slicings[0], keys, len(parts[0].pieces), start)
        if others := slicings[is_quick:]:
            ordered = np.sort(np.concatenate(keys))
            distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])]
            values = np.append(start, rising_values(distinct))
            loaders = [_loader(part, sides[0], distinct) for part in parts]
            for gaps in others:
                _look_up(gaps, loaders[0](), loaders[1](), values)
        start = rising_values(np.array([each[-1] for each in keys])).max()


def _loader(part: Range, numbers: Numbers, distinct: Ints) -> Callable[[], Iterable[Rows]]:
    """Gives the range's rows with the rank of their value, from 1, as their key."""
    ranked = partial(map, lambda rows: rows | {"key": distinct.searchsorted(rows["key"]) + 1})
    if part.is_one_key:
        return lambda: ranked(load(part, numbers.space))
    return list(ranked(load(part, numbers.space))).copy


@dataclass(frozen=True)
class _Steps:
    """A side's distribution function in a range: by slice, its start and then each value."""

    slots: Ints  # the slice times the number of values, plus the value's rank
    slices: Ints
    x: Floats
    shares: Floats  # up to and including x
    starts: Ints
    lasts: Ints

    def first_with(self, slices: Ints, shares: Floats) -> Ints:
        """The first step of each of these slices that reaches its share, or one past its last."""
        return (2 * self.slices + self.shares).searchsorted(2 * slices + shares)


def _steps(climb: Climb, portions: Iterable[Rows], values: Floats) -> _Steps:
    numbers, span = climb.numbers, len(values)
    count = numbers.rollup.count
    slots, weights = np.empty(0, np.int64), np.empty(0)
    for rows in portions:
        more = slices_of(rows, numbers.rollup) * span + rows["key"]
        weights = np.append(weights, rows.get("weight", np.ones(len(more))))
        slots, weights = sparse_sums(np.append(slots, more), weights, count * span)  # type: ignore[assignment]
    firsts = np.arange(count) * span
    places = slots.searchsorted(firsts)
    slots, weights = np.insert(slots, places, firsts), np.insert(weights, places, 0)
    starts = places + np.arange(count)
    lengths = np.diff(starts, append=len(slots))
    through = running_sums(weights, lengths) + climb.passed.repeat(lengths)
    whole = np.where(numbers.weight > 0, numbers.weight, 1)
    slices = np.arange(count).repeat(lengths)
    x = values.take(slots - slices * span)
    shares, lasts = through / whole.repeat(lengths), starts + lengths - 1
    steps = _Steps(slots, slices, x.clip(-LARGEST, LARGEST), shares, starts, lasts)
    met = climb.advance(np.where(lengths > 1, through[lasts], climb.passed))
    found = steps.first_with(met[0], climb.targets[met] / whole[met[0]])
    climb.reached[met] = x[found.clip(starts[met[0]] + 1, lasts[met[0]])]
    return steps


def _look_up(gaps: Gaps, own: Iterable[Rows], reference: Iterable[Rows], values: Floats) -> None:
    """Each own step is looked up in the reference, so many windows can share its one slice."""
    ours, theirs = _steps(gaps.own, own, values), _steps(gaps.reference, reference, values)
    partners = gaps.partners.take(ours.slices)
    wanted = ours.slots + (partners - ours.slices) * len(values)
    at = theirs.slots.searchsorted(wanted, "right") - 1

    # The gap is largest at a step, or just before one.
    just_before = abs(np.roll(ours.shares, 1) - theirs.shares[at - (theirs.slots[at] == wanted)])
    just_before[ours.starts] = 0
    gap = np.maximum(abs(ours.shares - theirs.shares[at]), just_before)
    gaps.largest = np.maximum(gaps.largest, np.maximum.reduceat(gap, ours.starts))

    # From one own step to the next, the reference lies below its share, and then above.
    end, at_end = np.roll(ours.x, -1), np.roll(at, -1)
    top = np.maximum(gaps.own.numbers.greatest, gaps.reference.numbers.greatest[gaps.partners])
    end[ours.lasts] = np.maximum(top.clip(max=min(values[-1], LARGEST)), ours.x[ours.lasts])
    at_end[ours.lasts] = theirs.lasts[gaps.partners]
    crossing = theirs.first_with(partners, ours.shares)
    at_cross = crossing.clip(at, at_end)
    cross = np.where(crossing > at_end, end, theirs.x[at_cross].clip(ours.x, end))

    strips = np.diff(theirs.x, prepend=0) * np.roll(theirs.shares, 1)
    strips[theirs.starts] = 0
    below = running_sums(strips, theirs.lasts + 1 - theirs.starts)

    def under(step: Ints, x: Floats) -> Floats:
        area: Floats = below[step] + theirs.shares[step] * (x - theirs.x[step])
        return area

    middle = under(at_cross, cross)
    areas = abs(ours.shares * (cross - ours.x) - (middle - under(at, ours.x)))
    areas += abs(under(at_end, end) - middle - ours.shares * (end - cross))
    gaps.area += np.add.reduceat(areas, ours.starts)
