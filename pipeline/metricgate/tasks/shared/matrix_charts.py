"""Truth against predictions or clusters, as a heat map."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, PowerNorm

from metricgate.outputs.blocks import Table
from metricgate.outputs.details import Evaluated
from metricgate.outputs.report.drawing import FAINT, fitted, width_of
from metricgate.outputs.report.parts import Chart, Heat, Listing
from metricgate.outputs.report.readings import readings_of
from metricgate.tasks.shared.matrix_tables import (
    cells_by_model,
    confusion_table,
    is_matrix,
    is_whole,
)

MOST_LABELS = 200  # on each side of a heat map
_MOST_TICKS, _LONGEST_TICK = 26, 13
_MOST_READINGS = 1_000
_SHADES = LinearSegmentedColormap.from_list("shades", ["white", "#3d93c6", "#06304f"])
_COUNT = pl.col("count")

Shown = tuple[list[str], list[str], str]  # the rows, the columns, and what to say if not all are


def matrix_figures(
    evaluated: Evaluated,
    title: str,
    side: str,
    tables_of: Callable[[Evaluated, str, pl.DataFrame], Sequence[Table]],
    choose: Callable[[Evaluated, pl.DataFrame], Shown],
) -> Iterator[Chart | Heat | Listing]:
    """Each model's matrix with its counts or, if too large, as shades and its worst mistakes."""
    for model, cells in cells_by_model(evaluated):
        if model not in evaluated.models:
            continue
        tables, name = tables_of(evaluated, model, cells), evaluated.titled(title, model)
        cells = cells.with_columns(share=(_COUNT / _COUNT.sum().over("truth")).fill_nan(0))
        if is_matrix(tables[0]):
            yield _small(name, side, tables[0], cells)
        else:
            yield _large(name, side, cells, choose(evaluated, cells))
            yield from (Listing(table) for table in tables if table.rows)


def confusion_figures(evaluated: Evaluated) -> Iterator[Chart | Heat | Listing]:
    return matrix_figures(
        evaluated,
        "Confusion matrix",
        "prediction",
        lambda *model: [confusion_table(*model)],
        _most_mistaken,
    )


def _most_mistaken(evaluated: Evaluated, cells: pl.DataFrame) -> Shown:
    classes = evaluated.entry["classes"] or []
    wrong = cells.filter(pl.col("truth") != pl.col("prediction"))
    mistakes = dict(wrong.group_by("truth").agg(_COUNT.sum()).iter_rows())
    kept = set(sorted(classes, key=lambda label: -mistakes.get(label, 0))[:MOST_LABELS])
    labels = [label for label in classes if label in kept]
    which = f"The {len(labels)} classes with the most mistakes. " * (len(labels) < len(classes))
    return labels, labels, which


def _small(title: str, side: str, table: Table, cells: pl.DataFrame) -> Heat:
    found = {(y, x): share for y, x, share in cells.select("truth", "prediction", "share").rows()}
    labels = [column.header for column in table.columns[1:]]
    shares = [[found.get((row[0], label), 0) for label in labels] for row in table.rows]
    digits = max(len(count) for row in table.rows for count in row[1:])
    characters = sum(max(digits, min(len(label), 9)) + 2 for label in labels)
    span = 1 if characters <= 27 else 2 if characters <= 70 else 3
    caption = "The shade is the cell's share of its true class."
    return Heat(title, caption, side, table, shares, span)


def _large(title: str, side: str, cells: pl.DataFrame, chosen: Shown) -> Chart:
    truths, others, which = chosen
    shown = cells.select(
        y=pl.col("truth").replace_strict(truths, range(len(truths)), default=None),
        x=pl.col("prediction").replace_strict(others, range(len(others)), default=None),
        truth="truth",
        **{side: "prediction"},
        rows="count",
        share="share",
    ).drop_nulls()
    shares = np.full((len(truths), len(others)), np.nan)  # an empty cell has the page's colour
    shares[shown["y"].to_numpy(), shown["x"].to_numpy()] = shown["share"].to_numpy()
    caption = f"{which}The shade is the cell's share of its true class"
    caption += "." if is_whole(cells) else f", among the {cells.height:,} largest cells."
    if max(shares.shape) > _MOST_TICKS:
        caption += " Only some rows and columns are named."
    left, bottom = (
        28 + 6 * min(max(map(width_of, labels)), _LONGEST_TICK) for labels in (truths, others)
    )
    draw = partial(_draw_matrix, shares, truths, others, side)
    largest = shown.sort("share", "y", "x", descending=[True, False, False]).head(_MOST_READINGS)
    note = f"The {len(largest):,} darkest of {len(shown):,} cells." * (len(largest) < len(shown))
    readings = readings_of(largest.sort("y", "x"), note)
    return Chart(title, caption, draw, (), 366 + bottom, (left, 6, 54, bottom), 2, readings)


def _draw_matrix(
    shares: np.typing.NDArray[np.float64],
    truths: list[str],
    others: list[str],
    side: str,
    axes: Axes,
) -> None:
    # A square-root scale keeps rare mistakes visible beside a full diagonal.
    image = axes.imshow(shares, _SHADES, PowerNorm(0.5, 0, 1), aspect="auto", interpolation="none")
    for axis, labels, angle in ((axes.yaxis, truths, 0), (axes.xaxis, others, 90)):
        step = -(-len(labels) // _MOST_TICKS)
        names = [fitted(label, _LONGEST_TICK) for label in labels[::step]]
        axis.set_ticks(range(0, len(labels), step), names, fontsize=10, rotation=angle)
    axes.grid(False)
    axes.spines[:].set_visible(True)
    axes.set(xlabel=side, ylabel="truth")
    scale = axes.inset_axes((1.025, 0, 0.025, 1))
    bar = axes.figure.colorbar(image, scale, ticks=[0, 0.05, 0.25, 0.5, 1], format="{x:.0%}")
    bar.ax.tick_params(labelsize=10, length=0)
    bar.ax.spines[:].set_color(FAINT)
