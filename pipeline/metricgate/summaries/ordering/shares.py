"""The rows that one holder has for one band of ranges, and how the ranges are dealt into bands."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from metricgate.core.work import Pending, Workers
from metricgate.summaries.arrays import Ints
from metricgate.summaries.ordering.runs import Range, Run, cut, weighted_alike
from metricgate.system.space import Space

# The runs of one part of a dataset, wherever they are.
Holder: TypeAlias = Pending[list[Run]]

_NO_SAMPLE = np.empty(0, np.int64)


@dataclass(frozen=True)
class Span:
    """The ranges of a band. A very common key has several bands, each for some of the holders."""

    cuts: Ints
    lane: int = 0
    lanes: int = 1


@dataclass(frozen=True)
class Share:
    runs: list[Run]  # in the order of the ranges, but not always sorted within each
    cuts: Ints
    space: Space

    @cached_property
    def ranges(self) -> list[Range]:
        return cut(self.runs, self.cuts, self.space)

    def __sizeof__(self) -> int:
        return sum(run.__sizeof__() for run in self.runs)

    def __reduce__(self) -> tuple[Any, ...]:
        # Many small arrays take far longer to send, and to cut into ranges, than one large one.
        runs = [_as_one(self.runs, self.cuts)] if len(self.runs) > 1 else self.runs
        return Share, (runs, self.cuts, self.space)


Band: TypeAlias = Sequence[Share]


def ranges_of(band: Band) -> list[Range]:
    return [
        Range([piece for part in same for piece in part.pieces], same[0].is_one_key)
        for same in zip(*(share.ranges for share in band), strict=True)
    ]


def even_spans(cuts: Ints, sample: Ints, count: int, most_lanes: int) -> list[Span]:
    """About `count` spans with equal shares of the sorted sample."""
    before, fair = sample.searchsorted(cuts), max(len(sample), 1) / count
    is_one_key = cuts[:-1] + 1 == cuts[1:]
    lanes = np.where(is_one_key, np.ceil(np.diff(before) / fair), 1).clip(1, most_lanes).astype(int)
    common = np.flatnonzero(lanes > 1)
    even = np.flatnonzero(np.diff(before[:-1] // fair)) + 1
    bounds = np.unique(np.concatenate([[0, len(lanes)], even, common, common + 1]))
    return [
        Span(cuts[start : stop + 1], lane, int(lanes[start]))
        for start, stop in pairwise(bounds)
        for lane in range(lanes[start])
    ]


def into_bands(
    holders: Sequence[Holder], spans: Sequence[Span], workers: Workers, space: Space
) -> list[Pending[list[Share]]]:
    """Bring together, from all holders, the rows of each span."""
    if not spans:
        return []
    deal = _Deal(spans, space)
    held = [workers.submit(deal.shares, runs, at) for at, runs in enumerate(holders)]
    return workers.exchange(held, len(spans))


@dataclass(frozen=True)
class _Deal:
    spans: Sequence[Span]
    space: Space

    def shares(self, runs: Sequence[Run], holder: int) -> list[Share]:
        shares = [Share([], span.cuts, self.space) for span in self.spans]
        # By holder and not by position: a part that is read again may have its rows in other runs.
        are_mine = [holder % span.lanes == span.lane for span in self.spans]
        ends = np.array([span.cuts[[0, -1]] for span in self.spans])
        for run in runs:
            bounds = self.space.read(run.columns["key"]).searchsorted(ends).tolist()
            for share, is_mine, (start, stop) in zip(shares, are_mine, bounds, strict=True):
                if is_mine and stop > start:
                    rows = {name: column[start:stop] for name, column in run.columns.items()}
                    share.runs.append(Run(rows, _NO_SAMPLE))
        return shares


def _as_one(runs: Sequence[Run], cuts: Ints) -> Run:
    """All runs' rows of the first range, then those of the next. A search still finds each cut."""
    pieces: Any = weighted_alike([run.columns for run in runs])
    bounds = np.array([piece["key"].searchsorted(cuts) for piece in pieces])
    lengths = np.diff(bounds).T.ravel()
    bounds += (bounds[:, -1].cumsum() - bounds[:, -1])[:, None]
    order = (bounds[:, :-1].T.ravel() - (lengths.cumsum() - lengths)).repeat(lengths)
    order += np.arange(len(order))
    columns = {
        name: np.concatenate([piece[name] for piece in pieces]).take(order) for name in pieces[0]
    }
    return replace(runs[0], columns=columns)
