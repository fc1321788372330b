"""A look at a few columns of a wide dataset, without reading all the others."""

from collections.abc import Collection
from dataclasses import replace

from metricgate.sources.source import Source

_WIDE = 64  # cells of a row that are not wanted


def narrowed(source: Source, columns: Collection[str]) -> Source:
    """The same rows, with at least these columns. A join would have to be read again."""
    plan = source.plan
    others = (plan.columns[own] for name, own in source.outputs.items() if name not in columns)
    if plan.lookups or sum(_WIDE if each.dtype.is_nested() else 1 for each in others) < _WIDE:
        return source
    bare = plan.bare()
    outputs = {name: bare.provide(plan.columns[source.outputs[name]].need) for name in columns}
    return replace(source, plan=bare, outputs=outputs)
