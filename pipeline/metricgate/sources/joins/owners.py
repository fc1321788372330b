"""Which side of a join a column's name means."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from metricgate.sources.column_uses import find
from metricgate.sources.pieces import no_column

if TYPE_CHECKING:
    from metricgate.sources.derivation import Derivation
    from metricgate.sources.joins.lookups import Lookup


class Owner(NamedTuple):
    join: int | None  # None for the dataset's own table
    holder: int  # which of the join's holders
    name: str  # as that side has it


def owners_of(plan: Derivation, name: str) -> list[Owner]:
    """A paired model's columns answer only to their full names, so they clash with none."""
    owners = [Owner(None, 0, name)] if find(name, plan.table.names) else []
    if paired := _named_in(name, plan.pairings):
        return owners + paired
    for lookup in plan.joins:
        if (lookup.by_position or not find(name, lookup.join.keys)) and lookup.plan.has(name):
            owners.append(Owner(lookup.number, 0, name))
    if owners:
        return owners
    own = name.removeprefix(f"{plan.name}.")
    if find(own, plan.table.names):
        return [Owner(None, 0, own)]
    return _named_in(name, plan.joins)


def _named_in(name: str, lookups: Sequence[Lookup]) -> list[Owner]:
    return [
        Owner(lookup.number, at, bare)
        for lookup in lookups
        for at, holder in enumerate(lookup.holders)
        if (bare := name.removeprefix(f"{holder}.")) != name and lookup.plan.has(bare)
    ]


def lacks(plan: Derivation, name: str) -> str:
    """That there is no such column, in the words of the dataset that should have it."""
    for lookup in plan.pairings:
        for holder in sorted(lookup.holders, key=len, reverse=True):
            if (own := name.removeprefix(f"{holder}.")) != name:
                return lacks(lookup.plan, own)
    return no_column(plan.label, name, plan.names)
