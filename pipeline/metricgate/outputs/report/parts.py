"""What the page is made of. All text in a part is raw: the template escapes it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from matplotlib.axes import Axes

from metricgate.outputs.blocks import Table

MOST_ROWS = 5_000


class Look(NamedTuple):
    """How a series is drawn. Colour is never all that tells two apart."""

    colour: str
    dashes: tuple[float, ...] = ()
    marker: str = ""
    line: bool = True


class Readings(NamedTuple):
    """The table behind a chart. Pointing at a row's place, or stepping to it, shows that row."""

    table: Table
    # In the axes' own units. With None for one of the two, the place is a whole column or row.
    places: Sequence[tuple[Any, Any]]
    control: str = ""  # the name of a slider that moves through the rows
    start: int = 0  # the slider's first row


@dataclass(frozen=True, eq=False)
class Chart:
    title: str
    caption: str
    draw: Callable[[Axes], None]
    legend: Sequence[tuple[str, Look]] = ()  # the page writes it, so that long names wrap
    height: float = 270
    margins: tuple[float, float, float, float] = (54, 8, 14, 40)  # left, top, right, bottom
    span: int = 1  # the columns of the page that it takes, of three
    readings: Readings | None = None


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


class Menu(NamedTuple):
    """Listings by the metric that each shows. The page has the first until a reader picks one."""

    options: Mapping[str, Listing]


class Section(NamedTuple):
    title: str
    figures: Sequence[Chart | Heat | Listing] = ()
    listings: Sequence[Listing | Menu] = ()
    remark: str = ""
    folded: bool = False  # closed until a reader opens it
