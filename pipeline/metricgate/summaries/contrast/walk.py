"""Walking up both sides' numbers, a range at a time, for the gap between their distributions."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from threading import Event

import numpy as np

from metricgate.summaries.arrays import Floats, Ints, running_sums, sparse_sums
from metricgate.summaries.contrast.numbers import LARGEST, Numbers, slices_of
from metricgate.summaries.ordering.runs import Range, Rows, choose_cuts, cut, load, sort_rows
from metricgate.summaries.ordering.steps import rising_values


class Climb:
    """How far the walk has come on one side of one slicing, and the quantiles that it has met."""

    def __init__(self, numbers: Numbers, shares: Floats) -> None:
        self.numbers, self.passed = numbers, np.zeros(numbers.rollup.count)
        self.targets, self._between = numbers.ranks(shares)
        self.reached = numbers.greatest[:, None].repeat(self.targets.shape[1], axis=1)

    def advance(self, passed: Floats) -> tuple[Ints, ...]:
        """The slice and the column of each target that lies on the way."""
        is_met = (self.passed[:, None] <= self.targets) & (self.targets < passed[:, None])
        self.passed = passed
        return is_met.nonzero()

    def quantiles(self) -> Floats:
        below, above = np.hsplit(self.reached, 2)
        found = np.where(self._between > 0, below + (above - below) * self._between, below)
        return np.where(np.isnan(found), above, found)  # beside an infinity


class Gaps:
    """By slice of one slicing: the largest gap so far, and the area between the two."""

    def __init__(self, own: Climb, reference: Climb, partners: Ints) -> None:
        self.own, self.reference, self.partners = own, reference, partners
        self.largest, self.area = np.zeros((2, len(partners)))


def walk(slicings: Sequence[Gaps], ended: Event | None) -> None:
    """The first slicing is that of all rows."""
    sides = slicings[0].own.numbers, slicings[0].reference.numbers
    runs, space = [*sides[0].runs, *sides[1].runs], sides[0].space
    cuts = choose_cuts(run.sample for run in runs)
    is_plain = all(side.runs for side in sides) and "weight" not in runs[0].columns
    start = min(side.least[0] for side in sides)
    for parts in zip(*(cut(side.runs, cuts, space) for side in sides), strict=True):
        if ended and ended.is_set():
            return
        if not (pieces := [*parts[0].pieces, *parts[1].pieces]):
            continue
        keys = [space.read(piece["key"][: 1 if parts[0].is_one_key else None]) for piece in pieces]
        if is_merged := is_plain and not parts[0].is_one_key:
            own = sum(map(len, keys[: len(parts[0].pieces)]))
            ordered = _merge(slicings[0], np.concatenate(keys), own, start)
        else:
            ordered = np.sort(np.concatenate(keys))
        if others := slicings[is_merged:]:
            distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])]
            values = np.append(start, rising_values(distinct))
            loaders = [_loader(part, sides[0], distinct) for part in parts]
            for gaps in others:
                _look_up(gaps, loaders[0](), loaders[1](), values)
        start = rising_values(ordered[-1:])[0]


def _merge(gaps: Gaps, keys: Ints, own: int, start: float) -> Ints:
    """Without slices and weights, one sort does it. The first keys are the own side's."""
    tags = np.ones(len(keys), np.uint8)
    tags[:own] = 0
    rows = sort_rows({"key": keys, "tag": tags})
    keys, tags, climbs = rows["key"], rows["tag"], (gaps.own, gaps.reference)
    values = rising_values(keys)
    # Times both sizes, the gap is a whole number.
    ours, theirs = (int(each.numbers.weight[0]) for each in climbs)
    before = int(gaps.own.passed[0]) * theirs - int(gaps.reference.passed[0]) * ours
    gap = np.multiply(tags, -(ours + theirs), dtype=np.int64)
    gap += theirs
    gap[0] += before
    np.abs(gap.cumsum(out=gap), out=gap)
    widths = values[1:] - values[:-1]
    area = np.einsum("i,i", widths, gap[:-1]) + abs(before) * (values[0] - start)
    at = int(gap.argmax())
    if at + 1 < len(keys) and keys[at] == keys[at + 1]:  # a gap counts once a tie has ended
        gap[:-1] *= keys[1:] != keys[:-1]
        at = int(gap.argmax())
    gaps.area += area / (ours * theirs)
    gaps.largest = np.maximum(gaps.largest, gap[at] / (ours * theirs))
    for tag, (climb, count) in enumerate(zip(climbs, (own, len(keys) - own), strict=True)):
        passed = climb.passed
        if len((met := climb.advance(passed + count))[0]):
            ranks = (climb.targets[met] - passed).astype(np.int64)
            climb.reached[met] = values[np.flatnonzero(tags == tag)[ranks]]
    return keys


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
