"""Whether a join pairs rows by their order, and whether that is safe."""

from __future__ import annotations

from typing import TYPE_CHECKING

from metricgate.core.errors import DataError
from metricgate.core.job import BY_POSITION, Join

if TYPE_CHECKING:
    from metricgate.sources.derivation import Derivation


def is_by_position(join: Join, own: Derivation, other: Derivation) -> bool:
    """`key: position` is a column where both sides have one, and row order where neither has."""
    if len(join.keys) > 1 or join.keys[0] not in BY_POSITION or join.models:
        return False
    if join.keys[0] == BY_POSITION[0]:
        has, lacks = (own, other) if own.has(BY_POSITION[0]) else (other, own)
        if lacks.has(BY_POSITION[0]):
            return False
        if has.has(BY_POSITION[0]):
            raise DataError(
                f"{has.label} has a column position, and {lacks.label} has none. To pair them by"
                f" the order of their rows, write key: {BY_POSITION[1]}."
            )
    for plan in (own, other):
        if (files := len(plan.table.file_names)) > 1:
            raise DataError(
                f"{plan.label}: it is {files:,} files, whose rows have no sure order, so it cannot"
                " be paired by position. Save it as one file, or make an id column the key."
            )
    _refuse_unlike_gaps(own, other)
    return True


def _refuse_unlike_gaps(own: Derivation, other: Derivation) -> None:
    """Each file then loses a row in another place, and their lengths agree all the same."""
    ours, theirs = (plan.table.pieces[0].reader for plan in (own, other))
    if len(ours.names) == 1 == len(theirs.names):
        one, two = ours.rows_after_gaps(), theirs.rows_after_gaps()
        if len(one) == len(two) and one != two:
            raise DataError(
                f"{ours.label} has an empty line above {ours.place(min({*one} - {*two}))}, and"
                f" {theirs.label} has one elsewhere, so their rows cannot be paired by position."
                " Fill them in, or give both an id column and make that the key."
            )
