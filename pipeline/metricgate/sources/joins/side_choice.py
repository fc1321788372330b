"""Getting each joined side ready, in the way that its size allows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from metricgate.core.work import PARTS_PER_WORKER
from metricgate.sources.derived_rows import portions_of
from metricgate.sources.joins.held_side import Fit, HeldSide, hold
from metricgate.sources.joins.large_side import SideInStep
from metricgate.sources.joins.lookups import Lookup
from metricgate.sources.joins.matches import Side
from metricgate.sources.joins.partitioned_join import join_in_partitions
from metricgate.system import heap
from metricgate.system.threads import Threads

if TYPE_CHECKING:
    from metricgate.sources.joins.joining import Joining

_PASS_BYTES = 100_000_000  # that a pass needs for the keys and answers of large sides


def sides_of(own: Joining) -> list[Side]:
    """In turn, since a key may come from an earlier one."""
    sides: list[Side] = []
    for lookup in own.plan.lookups:
        sides.append(_side(own, lookup, sides))
        heap.give_back()
    if not _are_held(sides):
        own.space.hold_join(_PASS_BYTES)
    return sides


def _side(own: Joining, lookup: Lookup, earlier: Sequence[Side]) -> Side:
    workers, other = own.cluster or Threads(), own.others[lookup.number]
    are_held = _are_held(other.sides)  # first, since they take some of the room
    room, parts = own.space.room_for_joins(), 1
    if own.cluster and not are_held:
        room, parts = -1, _parts(own)  # or one worker would be sent all their answers
    tried = other.portions(parts)[0].sent(workers, partial(hold, lookup, room))
    fit: Fit = workers.gather([workers.item(tried, 0)])[0]
    if fit.tally is None:
        return _large_side(own, lookup, earlier, fit.batch_rows)
    own.space.hold_join(fit.size)
    return HeldSide(lookup.number, lookup.doubts_zeros, [fit.tally], [workers.item(tried, 1)])


def _large_side(own: Joining, lookup: Lookup, earlier: Sequence[Side], batch_rows: int) -> Side:
    bare, theirs = own.plan.bare(), own.others[lookup.number].portions(_parts(own))
    ours = portions_of(bare, earlier, _parts(own))
    join = partial(join_in_partitions, ours=ours, workers=own.cluster or Threads(), space=own.space)
    if not lookup.is_wide:
        return join(lookup, theirs=theirs, batch_rows=batch_rows)
    # Its keys alone show whether it has to move, and how few partitions will do: each costs time
    # for each column.
    keys = bare.lookups[lookup.number]
    side = join(keys, theirs=[replace(each, plan=keys.plan) for each in theirs])
    if not own.cluster and side.is_in_step():
        return SideInStep(side, lookup, theirs[0], batch_rows, side.tallies)
    partitions = sum(each.rows for each in side.tallies) // batch_rows + 1
    return join(lookup, theirs=theirs, batch_rows=batch_rows, partitions=partitions)


def _parts(own: Joining) -> int:
    """As many as the scan has, so that each of its parts finds its answers in one place."""
    return PARTS_PER_WORKER * own.cluster.count if own.cluster else 1


def _are_held(sides: Sequence[Side]) -> bool:
    return all(isinstance(side, HeldSide) for side in sides)
