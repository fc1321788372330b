"""A dataset's plan, with its joined sides ready to be asked."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import polars as pl

from metricgate.core.work import Workers
from metricgate.sources.derivation import Derivation
from metricgate.sources.derived_rows import Portion, portions_of
from metricgate.sources.joins.tally import Tally
from metricgate.sources.rows import KEY_ROWS
from metricgate.system.space import Space

if TYPE_CHECKING:
    from metricgate.sources.joins.matches import Side

_SPARE_MEMORY = 200_000_000  # for a look at the rows that is not a run's scan


class Joining:
    """The work is done when rows are first asked for, and serves all passes."""

    def __init__(
        self, plan: Derivation, cluster: Workers | None = None, space: Space | None = None
    ) -> None:
        self.plan, self.cluster = plan, cluster
        self.space = space or Space(_SPARE_MEMORY, KEY_ROWS // 2)
        self.others = [Joining(lookup.plan, cluster, self.space) for lookup in plan.lookups]

    @cached_property
    def sides(self) -> Sequence["Side"]:
        if not self.others:
            return []
        from metricgate.sources.joins.side_choice import sides_of  # most datasets have no join

        return sides_of(self)

    def portions(self, count: int) -> list[Portion]:
        return portions_of(self.plan, self.sides, count)

    def batches(self, batch_rows: int, tally: Tally | None = None) -> Iterator[pl.DataFrame]:
        """Of all rows."""
        return self.portions(1)[0].batches(batch_rows, tally or Tally())

    def passes(self, tallies: Sequence[Tally]) -> Iterator[tuple["Joining", Sequence[Tally]]]:
        """The one with these tallies, then those over the joined sides, at any depth."""
        yield self, tallies
        for other, side in zip(self.others, self.sides, strict=True):
            yield from other.passes(side.tallies)
