"""Bringing each band's shares together on a cluster, in few tasks.

Dask moves whole results, so a share must be a task's result before it can move. A task for each
holder and band would swamp the scheduler. So shares travel in parcels, as in a postal network: each
round merges a few holders' parcels, and splits them among a few narrower spans of bands.
"""

import math
from collections.abc import Callable, Sequence
from itertools import chain, cycle, islice, pairwise
from typing import Any, TypeAlias
from uuid import uuid4

# Up to so many holders, or bands, one round does it. Each further round moves the rows again.
_FAN = 16

_Parcel: TypeAlias = list[list[Any]]  # for each band of a span, the shares of some holders


def unmoved() -> tuple[str]:
    """The key of a task that is too quick to be worth moving its input for.

    Dask lets no idle worker steal a task of this name. And it deals a large group of tasks with few
    inputs out to all workers, so each task is a group of its own.
    """
    return (f"split-shuffle-{uuid4().hex}",)


def exchange(client: Any, places: Sequence[str], held: Sequence[Any], count: int) -> list[Any]:
    """Bands are dealt to the `places` in turn. Dask would leave them where most of them lie."""

    def beside(task: Callable[..., Any], *arguments: Sequence[Any]) -> list[Any]:
        return list(client.map(task, *arguments, key=[unmoved() for _ in arguments[0]]))

    rounds = max(math.ceil(math.log2(min(len(held), count)) / math.log2(_FAN)), 1)
    spans = [(count, beside(_wrap, held))]  # how many bands each has, and its parcels
    for left in range(rounds, 0, -1):
        orders = [
            (stop - start, [[(p, start, stop) for p in some] for some in _groups(parcels, left)])
            for bands, parcels in spans
            for start, stop in _even(bands, math.ceil(bands ** (1 / left)))
        ]
        merges = [merge for _, each in orders for merge in each]
        split = iter(beside(_split, *zip(*chain.from_iterable(merges), strict=True)))
        merged = (
            client.submit(
                _merge if left > 1 else _deliver,
                list(islice(split, len(merge))),
                key=unmoved(),
                workers=[place],
                allow_other_workers=True,  # if that one is lost
            )
            for merge, place in zip(merges, cycle(places))
        )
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
