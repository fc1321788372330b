"""What outputs show of a clustering evaluation."""

from collections.abc import Iterator

import polars as pl

from metricgate.core.wording import counted
from metricgate.metrics.trivial import Trivial
from metricgate.outputs.blocks import Column, Table
from metricgate.outputs.details import Details, Evaluated, drawn_by
from metricgate.outputs.text import number
from metricgate.tasks.clustering.mistakes import MERGES, SPLITS, Kind
from metricgate.tasks.shared.matrix_tables import (
    MOST_CLASSES,
    cells_by_model,
    class_sizes,
    largest,
    matrix,
    ordered,
)


def overlap_tables(evaluated: Evaluated, model: str, cells: pl.DataFrame) -> list[Table]:
    """The whole table where it can be read, and else what is most wrong in it."""
    if max(cells["truth"].n_unique(), cells["prediction"].n_unique()) <= MOST_CLASSES:
        truths, clusters = (ordered(set(cells[side]), []) for side in ("truth", "prediction"))
        whole = matrix(cells, truths, clusters, "cluster")
        tables = [whole._replace(caption="Classes in each cluster")]
    elif (stored := evaluated.curves.filter(model=model)).height:
        tables = [_mistake_table(kind, stored) for kind in (MERGES, SPLITS)]
    else:  # a run of format 1
        caption = "Largest overlaps of a class and a cluster"
        tables = [largest(cells, "cluster")._replace(caption=caption)]
    return [each._replace(caption=evaluated.titled(each.caption, model)) for each in tables]


def _mistake_table(kind: Kind, stored: pl.DataFrame) -> Table:
    worst, parts, total = (stored.filter(curve=name).sort("point") for name in kind.curves)
    rows = []
    for rank, label, size, count, astray in worst["point", "label", "weight", "x", "y"].rows():
        own = parts.filter(x=rank)["label", "weight"].rows()
        named = (f"{'noise' if name is None else name} ({_count(held)})" for name, held in own)
        rows.append([label, _count(size), _count(count), _count(astray), ", ".join(named)])
    columns = [Column(kind.group, "text"), Column("rows"), Column(kind.parts), Column("astray")]
    count, astray = total["x", "y"].row(0)
    note = (
        f"Astray: rows outside the {kind.group}'s largest {kind.part}. "
        f"In all, {_count(astray)} in {counted(int(count), kind.name)}."
    )
    columns.append(Column(f"largest {kind.parts}", "text"))
    return Table(columns, rows, caption=f"Worst {kind.name}s", notes=[note])


def _count(value: float) -> str:
    return number(value, "rows")


def _tables(evaluated: Evaluated) -> Iterator[Table]:
    for model, cells in cells_by_model(evaluated):
        yield from (each for each in overlap_tables(evaluated, model, cells) if each.rows)


def _trivial(evaluated: Evaluated) -> Trivial | None:
    sizes = list(class_sizes(evaluated).values())
    return Trivial("Trivial: all rows in one cluster.", sizes) if len(sizes) > 1 else None


DETAILS = Details(tables=_tables, sections=drawn_by(f"{__package__}.report"), trivial=_trivial)
