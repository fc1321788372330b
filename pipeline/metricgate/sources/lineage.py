"""What a batch's column is made from."""

from collections.abc import Iterator

from metricgate.sources.column_uses import find
from metricgate.sources.derivation import Derivation


def datasets_behind(plan: Derivation, column: str) -> frozenset[str]:
    """Those whose own cells it is made from."""
    return frozenset(maker.name for maker, each in _lineage(plan, column) if each[0] != "=")


def texts_behind(plan: Derivation, column: str) -> Iterator[str]:
    """The SQL, and the names of `key=value` folders."""
    for maker, each in _lineage(plan, column):
        if each[0] == "=":
            yield maker.formula_of(each).expression.sql
            continue
        for piece in maker.table.pieces:
            values = list(piece.partitions.values())
            for n in find(each.partition(":")[2], list(piece.partitions)):
                yield values[n] or ""


def _lineage(plan: Derivation, column: str) -> Iterator[tuple[Derivation, str]]:
    """The column and all that it is made from, each with the plan that makes it."""
    if joined := plan.joined(column):
        yield from _lineage(joined[0].plan, joined[2])
        return
    yield plan, column
    for each in plan.inputs_behind(plan.formula_of(column)) if column[0] == "=" else ():
        yield from [(plan, each)] if each[0] == "=" else _lineage(plan, each)
