"""What the page is made of. All text in a part is raw: the template escapes it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl
from matplotlib.axes import Axes

from metricgate.outputs.blocks import Table
from metricgate.tables import OVERALL, Run

MOST_ROWS = 5_000
MOST_MODELS = 6  # in charts, where more could not be told apart

Row = Mapping[str, Any]


class Look(NamedTuple):
    """How a series is drawn. Colour is never all that tells two apart."""

    colour: str
    dashes: tuple[float, ...] = ()
    marker: str = ""
    line: bool = True


@dataclass(frozen=True, eq=False)
class Chart:
    title: str
    caption: str
    draw: Callable[[Axes], None]
    legend: Sequence[tuple[str, Look]] = ()  # the page writes it, so that long names wrap
    height: float = 270
    margins: tuple[float, float, float, float] = (54, 8, 14, 40)  # left, top, right, bottom
    span: int = 1  # the columns of the page that it takes, of three


class Heat(NamedTuple):
    """A matrix small enough to show its counts, with each cell's share of its row."""

    title: str
    caption: str
    side: str  # what the columns are
    table: Table
    shares: Sequence[Sequence[float]]
    span: int


class Listing(NamedTuple):
    table: Table
    sortable: bool = False
    total: int = 0  # how many rows there are, where the table holds only the first


class Section(NamedTuple):
    title: str
    figures: Sequence[Chart | Heat | Listing] = ()
    listings: Sequence[Listing] = ()
    remark: str = ""


@dataclass(frozen=True)
class Evaluated:
    """One evaluation's entry in `runs`, and its rows of the other tables."""

    entry: Row
    metrics: pl.DataFrame
    checks: pl.DataFrame
    confusion: pl.DataFrame  # of all rows
    curves: pl.DataFrame

    @classmethod
    def of(cls, run: Run, entry: Row) -> "Evaluated":
        own = pl.col("evaluation") == entry["evaluation"]
        return cls(
            entry,
            run.metrics.filter(own),
            run.checks.filter(own),
            run.confusion.filter(own, slice=OVERALL),
            run.curves.filter(own, slice=OVERALL),
        )

    @property
    def models(self) -> list[str]:
        """Those that charts show. A model keeps its position, and so its look, in all of them."""
        return list(self.entry["models"][:MOST_MODELS])

    @property
    def several_models(self) -> bool:
        return len(self.entry["models"]) > 1

    def titled(self, title: str, model: str) -> str:
        return f"{title}: {model}" if self.several_models else title
