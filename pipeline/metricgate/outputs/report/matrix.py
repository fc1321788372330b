"""Truth against predictions or clusters: a heat map, and what it says of each class."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, PowerNorm

from metricgate.outputs.blocks import Column, Table
from metricgate.outputs.confusion import confusion_tables
from metricgate.outputs.report.drawing import FAINT, fitted, width_of
from metricgate.outputs.report.parts import MOST_ROWS, Chart, Evaluated, Heat, Listing, Section
from metricgate.outputs.text import number
from metricgate.tables import MOST_CONFUSION_CELLS

_MOST_LABELS = 200  # on each side of a heat map
_MOST_TICKS, _LONGEST_TICK = 26, 13
_SHADES = LinearSegmentedColormap.from_list("shades", ["white", "#3d93c6", "#06304f"])
_COUNT = pl.col("count")


def is_whole(cells: pl.DataFrame) -> bool:
    """Whether one model's matrix was stored with all its cells, so that its sums are right."""
    return cells.height < MOST_CONFUSION_CELLS


def matrix_section(evaluated: Evaluated) -> Section:
    clustering = evaluated.entry["task"] == "clustering"
    title = "Clusters against classes" if clustering else "Confusion matrix"
    side = "cluster" if clustering else "prediction"
    figures: list[Chart | Heat | Listing] = []
    listings: list[Listing] = []
    for model in evaluated.models:
        cells = evaluated.confusion.filter(model=model)
        if cells.is_empty():
            continue
        cells = cells.with_columns(share=(_COUNT / _COUNT.sum().over("truth")).fill_nan(0))
        name = evaluated.titled(title, model)
        table = next(confusion_tables(cells, evaluated.entry), None)
        if table and table.keys == 1:  # the matrix itself, and not a list of its largest cells
            figures.append(_small(name, side, table, cells))
        else:
            figures.append(_large(name, side, cells, evaluated.entry["classes"] or []))
            figures += [Listing(table)] if table else []
        if evaluated.entry["task"] == "multiclass" and is_whole(cells):
            listings.append(_by_class(cells, evaluated.titled("By class", model)))
    return Section("Clusters" if clustering else "Classes", figures, listings)


def _small(title: str, side: str, table: Table, cells: pl.DataFrame) -> Heat:
    found = {(y, x): share for y, x, share in cells.select("truth", "prediction", "share").rows()}
    labels = [column.header for column in table.columns[1:]]
    shares = [[found.get((row[0], label), 0) for label in labels] for row in table.rows]
    digits = max(len(count) for row in table.rows for count in row[1:])
    characters = sum(max(digits, min(len(label), 9)) + 2 for label in labels)
    span = 1 if characters <= 27 else 2 if characters <= 70 else 3
    caption = "The shade is the cell's share of its true class."
    return Heat(title, caption, side, table, shares, span)


def _large(title: str, side: str, cells: pl.DataFrame, classes: list[str]) -> Chart:
    if side == "cluster":
        truths, others = _diagonal_order(cells)
        whole = (len(truths), len(others)) == cells.select(pl.n_unique("truth", "prediction")).row(
            0
        )
        which = "" if whole else f"The {_MOST_LABELS} largest classes and clusters at most. "
    else:
        truths = others = _most_mistaken(cells, classes)
        whole = len(truths) == len(classes)
        which = "" if whole else f"The {len(truths)} classes with the most mistakes. "
    shown = cells.select(
        y=pl.col("truth").replace_strict(truths, range(len(truths)), default=None),
        x=pl.col("prediction").replace_strict(others, range(len(others)), default=None),
        share="share",
    ).drop_nulls()
    shares = np.zeros((len(truths), len(others)))
    shares[shown["y"].to_numpy(), shown["x"].to_numpy()] = shown["share"].to_numpy()
    caption = f"{which}The shade is the cell's share of its true class"
    caption += "." if is_whole(cells) else f", among the {cells.height:,} largest cells."
    if max(shares.shape) > _MOST_TICKS:
        caption += " Only some rows and columns are named."
    left, bottom = (
        28 + 6 * min(max(map(width_of, labels)), _LONGEST_TICK) for labels in (truths, others)
    )
    draw = partial(_draw_matrix, shares, truths, others, side)
    return Chart(title, caption, draw, height=366 + bottom, margins=(left, 6, 54, bottom), span=2)


def _most_mistaken(cells: pl.DataFrame, classes: list[str]) -> list[str]:
    wrong = cells.filter(pl.col("truth") != pl.col("prediction"))
    mistakes = dict(wrong.group_by("truth").agg(_COUNT.sum()).iter_rows())
    kept = set(sorted(classes, key=lambda label: -mistakes.get(label, 0))[:_MOST_LABELS])
    return [label for label in classes if label in kept]


def _diagonal_order(cells: pl.DataFrame) -> tuple[list[str], list[str]]:
    """Classes by size, and each cluster under the class that it holds most of."""

    def largest(frame: pl.DataFrame, column: str) -> pl.DataFrame:
        ordered = frame.sort("count", "truth", descending=[True, False])
        sizes = ordered.group_by(column).agg(_COUNT.sum(), main=pl.col("truth").first())
        return sizes.sort("count", column, descending=[True, False]).head(_MOST_LABELS)

    truths = largest(cells, "truth")["truth"].to_list()
    clusters = largest(cells.filter(pl.col("truth").is_in(truths)), "prediction")
    position = pl.col("main").replace_strict(truths, range(len(truths)))
    return truths, clusters.sort(position, maintain_order=True)["prediction"].to_list()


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


def _by_class(cells: pl.DataFrame, caption: str) -> Listing:
    right = pl.col("truth") == pl.col("prediction")
    mistaken = pl.col("prediction").filter(~right, _COUNT > 0).first()
    predicted = cells.group_by(truth="prediction").agg(predicted=_COUNT.sum())
    hits, size, guesses = (pl.col(name).fill_null(0) for name in ("hits", "size", "predicted"))
    classes = (
        cells.sort("count", "prediction", descending=[True, False])
        .group_by("truth")
        .agg(size=_COUNT.sum(), hits=_COUNT.filter(right).sum(), mistaken=mistaken)
        .join(predicted, on="truth", how="full", coalesce=True)
        .select(
            "truth",
            size,
            recall=hits / size,
            precision=hits / guesses,
            f1=2 * hits / (size + guesses),
            mistaken=pl.col("mistaken").fill_null(""),
        )
        .fill_nan(None)
        .sort("recall", "truth", nulls_last=True)
    )
    columns = [Column("class", "text"), *map(Column, ("count", "recall", "precision", "f1"))]
    columns.append(Column("most often taken for", "text"))
    table = Table(columns, list(_class_rows(classes)), caption=f"{caption}, lowest recall first")
    return Listing(table.without_empty_columns(), sortable=True, total=classes.height)


def _class_rows(classes: pl.DataFrame) -> Iterator[list[str]]:
    for label, count, *values, mistaken in classes.head(MOST_ROWS).iter_rows():
        yield [label, number(count, "rows"), *map(number, values), mistaken]
