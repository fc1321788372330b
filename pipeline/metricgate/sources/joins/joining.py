"""Getting a dataset's joined sides ready, each in the way that its size allows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import polars as pl

from metricgate.core.work import PARTS_PER_WORKER, Caller, Workers
from metricgate.sources.derivation import Derivation
from metricgate.sources.derived_rows import Portion
from metricgate.sources.joins.held_side import Fit, HeldSide, hold
from metricgate.sources.joins.large_side import SideInStep
from metricgate.sources.joins.lookups import Lookup
from metricgate.sources.joins.matches import Side
from metricgate.sources.joins.partitioned_join import join_in_partitions
from metricgate.sources.joins.tally import Tally, Usage
from metricgate.sources.rows import KEY_ROWS
from metricgate.system import heap
from metricgate.system.partitions import PARTITIONS
from metricgate.system.space import Space

_SPARE_MEMORY = 200_000_000  # for a look at the rows that is not a run's scan
_PASS_BYTES = 100_000_000  # that a pass needs for the keys and answers of large sides


@dataclass(frozen=True)
class Joined:
    side: Side
    other: "Joining"
    tallies: Sequence[Tally]  # of the joined side's rows
    usage: Usage  # empty for a held side, of which the passes over the joining side tell


class Joining:
    """The work is done when rows are first asked for, and serves all passes."""

    def __init__(
        self, plan: Derivation, cluster: Workers | None = None, space: Space | None = None
    ) -> None:
        self.plan, self._cluster, self._workers = plan, cluster, cluster or Caller()
        self._parts = PARTS_PER_WORKER * cluster.count if cluster else 1
        self.space = space or Space(_SPARE_MEMORY, KEY_ROWS // 2)

    @cached_property
    def joined(self) -> list[Joined]:
        """For each lookup. A key may come from an earlier one."""
        done: list[Joined] = []
        for lookup in self.plan.lookups:
            done.append(self._join(lookup, done))
            heap.give_back()
        if not _are_held(done):
            self.space.hold_join(_PASS_BYTES)
        return done

    def portions(self, count: int) -> list[Portion]:
        return _portions(self.plan, self.joined, count)

    def batches(self, batch_rows: int, tally: Tally | None = None) -> Iterator[pl.DataFrame]:
        """Of all rows."""
        return self.portions(1)[0].batches(batch_rows, tally or Tally())

    def passes(self, tallies: Sequence[Tally]) -> Iterator[tuple["Joining", Sequence[Tally]]]:
        """The one with these tallies, then those over the joined sides, at any depth."""
        yield self, tallies
        for each in self.joined:
            yield from each.other.passes(each.tallies)

    def _join(self, lookup: Lookup, earlier: Sequence[Joined]) -> Joined:
        workers, space = self._workers, self.space
        other = Joining(lookup.plan, self._cluster, space)
        room, count = space.room_for_joins(), 1
        if self._cluster and not _are_held(other.joined):
            room, count = -1, self._parts  # or one worker would be sent all its answers
        tried = other.portions(count)[0].sent(workers, partial(hold, lookup, room))
        fit: Fit = workers.gather([workers.item(tried, 0)])[0]
        if fit.tally is None:
            return self._join_large(lookup, earlier, other, fit.batch_rows)
        space.hold_join(fit.size)
        side = HeldSide(lookup.number, lookup.doubts_zeros, [workers.item(tried, 1)])
        return Joined(side, other, [fit.tally], Usage())

    def _join_large(
        self, lookup: Lookup, earlier: Sequence[Joined], other: "Joining", batch_rows: int
    ) -> Joined:
        bare, theirs = self.plan.bare(), other.portions(self._parts)
        ours = _portions(bare, earlier, self._parts)
        join = partial(join_in_partitions, ours=ours, workers=self._workers, space=self.space)
        partitions = PARTITIONS
        if lookup.is_wide:  # its keys alone show whether it has to move, and how long it is
            keys = bare.lookups[lookup.number]
            side, tallies, usage = join(keys, theirs=[replace(p, plan=keys.plan) for p in theirs])
            if not self._cluster and side.is_in_step():
                return Joined(
                    SideInStep(side, lookup, theirs[0], batch_rows), other, tallies, usage
                )
            # No more than are needed, since each costs time for each column.
            partitions = sum(each.rows for each in tallies) // batch_rows + 1
        side, tallies, usage = join(
            lookup, theirs=theirs, batch_rows=batch_rows, partitions=partitions
        )
        return Joined(side, other, tallies, usage)


def _are_held(joined: Sequence[Joined]) -> bool:
    return all(isinstance(each.side, HeldSide) for each in joined)


def _portions(plan: Derivation, joined: Sequence[Joined], count: int) -> list[Portion]:
    portions = (Portion(plan, pieces) for pieces in plan.table.split(count))
    return [replace(p, sides=[each.side.within(p.rows) for each in joined]) for p in portions]
