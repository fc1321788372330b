"""Bringing each band's shares together on a cluster, in few tasks.

Dask moves whole results, so a share must be a task's result before it can move. A task for each
holder and band would swamp the scheduler. So shares travel in parcels, as in a postal network: each
round merges a few holders' parcels, and splits them among a few narrower spans of bands.
"""

import math
from collections.abc import Callable, Sequence
from itertools import chain, islice, pairwise
from typing import Any, TypeAlias

# Up to so many holders, or bands, one round does it. Each further round moves the rows again.
_FAN = 16

_Parcel: TypeAlias = list[list[Any]]  # for each band of a span, the shares of some holders
Map: TypeAlias = Callable[..., list[Any]]  # as the built-in, but it submits tasks


def exchange(submit_all: Map, held: Sequence[Any], count: int) -> list[Any]:
    rounds = max(math.ceil(math.log2(min(len(held), count)) / math.log2(_FAN)), 1)
    spans = [(count, submit_all(_wrap, held))]  # how many bands each has, and its parcels
    for left in range(rounds, 0, -1):
        orders = [
            (stop - start, [[(p, start, stop) for p in some] for some in _groups(parcels, left)])
            for bands, parcels in spans
            for start, stop in _even(bands, math.ceil(bands ** (1 / left)))
        ]
        merges = [merge for _, each in orders for merge in each]
        split = iter(submit_all(_split, *zip(*chain.from_iterable(merges), strict=True)))
        arrivals = [list(islice(split, len(merge))) for merge in merges]
        merged = iter(submit_all(_merge if left > 1 else _deliver, arrivals))
        spans = [(bands, list(islice(merged, len(each)))) for bands, each in orders]
    return [band for _, (band,) in spans]


def _groups(parcels: Sequence[Any], rounds_left: int) -> list[Sequence[Any]]:
    """The parcels that become one. In the last round, all do."""
    count = round(len(parcels) ** (1 - 1 / rounds_left))
    return [parcels[start:stop] for start, stop in _even(len(parcels), count)]


def _even(length: int, count: int) -> list[tuple[int, int]]:
    return list(pairwise(length * at // count for at in range(count + 1)))


def _wrap(shares: Sequence[Any]) -> _Parcel:
    return [[share] for share in shares]


def _split(parcel: _Parcel, start: int, stop: int) -> _Parcel:
    return parcel[start:stop]


def _merge(parcels: Sequence[_Parcel]) -> _Parcel:
    return [list(chain.from_iterable(band)) for band in zip(*parcels, strict=True)]


def _deliver(parcels: Sequence[_Parcel]) -> list[Any]:
    return _merge(parcels)[0]
