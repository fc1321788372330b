"""Charts as inline SVG, in one style."""

import io
import json
import re
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator
from wcwidth import wcwidth

from metricgate.outputs.report.parts import Chart, Look
from metricgate.outputs.text import printable

INK, MUTED, FAINT, ALARM = "#1c2430", "#5a6575", "#c3cad4", "#b42318"
STATUS_COLOURS = {"fail": ALARM, "warn": "#8a5300", "waived": "#3b4a9e", "error": "#6b2d90"}

# Okabe and Ito's colours, which stay apart in each kind of colour blindness.
SERIES = (
    Look("#0072b2", (), "o"),
    Look("#e69f00", (4, 1.5), "s"),
    Look("#009e73", (1.2, 1.2), "D"),
    Look("#cc79a7", (5, 1.5, 1, 1.5), "^"),
    Look("#56b4e9", (8, 2), "v"),
    Look(INK, (2.5, 2.5), "P"),
)
REFERENCE = Look("#8a94a3", (3, 3))
LIMIT = Look(ALARM, (4, 2))
NOT_MET = Look(ALARM, marker="X", line=False)

PAPER, _GRID = "#ffffff", "#eaedf1"
# The names under which page.css gives the dark theme's colours.
_THEMED = {INK: "ink", MUTED: "muted", FAINT: "faint", PAPER: "paper", _GRID: "hairline"}
_THEMED |= {SERIES[0].colour: "blue"} | {colour: name for name, colour in STATUS_COLOURS.items()}

# By span. The first is about a phone's width, so that one drawing serves every screen.
_WIDTHS = {1: 340, 2: 500}
_MOST_BYTES = 1_500_000

_STYLE = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 11,
    "text.color": INK,
    "axes.labelcolor": MUTED,
    "axes.edgecolor": FAINT,
    "axes.facecolor": "none",
    "figure.facecolor": "none",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": _GRID,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.bottom": False,
    "ytick.left": False,
    "lines.linewidth": 1.8,
    "lines.markersize": 6,
}
# The prologue, the page-wide style rule and the group ids do not belong in a shared document.
_STANDALONE = re.compile(r'\A.*?(?=<svg)|<style.*?</style>|(?<=<g) id="[^"]*"', re.DOTALL)
_PADDING = re.compile(r"font-family: [^;\"<>]*(?:; )?(?=[^<>]*>)|\s*\n\s*")
_PAINT = re.compile(r"(?<=: )#[0-9a-f]{6}(?=[^<>]*>)")
_LONG_DECIMALS = re.compile(r'(?<= d=")[^"<>]*(?="[^<>]*>)')


class Drawn(NamedTuple):
    svg: Markup
    places: Markup  # JSON: where each reading lies, in thousandths from the left and from the top


def draw_all(charts: Iterable[Chart]) -> dict[Chart, Drawn]:
    """Each chart, until their share of the page's size is spent."""
    drawn, size = {}, 0
    with matplotlib.rc_context(), warnings.catch_warnings():
        # The browser sets the text, in whichever font has its glyphs.
        warnings.filterwarnings("ignore", "Glyph |Matplotlib currently does not support")
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)  # type: ignore[arg-type]
        for position, chart in enumerate(charts):
            matplotlib.rcParams["svg.hashsalt"] = str(position)  # ids that repeat on no page
            drawn[chart] = each = _drawn(chart)
            behind = chart.readings.table.rows if chart.readings else ()
            size += len(f"{each}{behind}".encode())
            if size > _MOST_BYTES:
                break
    return drawn


def _drawn(chart: Chart) -> Drawn:
    (left, top, right, bottom), width, height = chart.margins, _WIDTHS[chart.span], chart.height
    figure = Figure((width / 72, height / 72))
    box = (left / width, bottom / height, 1 - (left + right) / width, 1 - (top + bottom) / height)
    axes = figure.add_axes(box)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
        axis.set_major_formatter(FuncFormatter(_tick))
    # Fixed places spare measuring every tick label.
    axes.xaxis.set_label_coords(0.5, -(bottom - 14) / (height - top - bottom))
    axes.yaxis.set_label_coords(-(left - 12) / (width - left - right), 0.5)
    chart.draw(axes)
    text = io.StringIO()
    unsigned = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    FigureCanvasSVG(figure).print_svg(text, metadata=unsigned)  # type: ignore[no-untyped-call]
    svg = _PADDING.sub(" ", _STANDALONE.sub("", text.getvalue()))
    svg = _LONG_DECIMALS.sub(lambda path: re.sub(r"(\.\d\d)\d+", r"\1", path[0]), svg)
    svg = _PAINT.sub(lambda paint: themed(paint[0]), svg)
    places = _on_the_figure(axes, chart.readings.places if chart.readings else ())
    return Drawn(Markup(svg), Markup(json.dumps(places, separators=(",", ":"))))


def themed(colour: str) -> str:
    """As CSS, which lets the dark theme put another in its place."""
    return f"var(--{_THEMED[colour]},{colour})" if colour in _THEMED else colour


def _on_the_figure(axes: Axes, places: Sequence[tuple[Any, Any]]) -> list[list[int | None]]:
    known = np.array([[each is not None for each in place] for place in places]).reshape(-1, 2)
    points = np.ones(known.shape)
    for at, axis in enumerate((axes.xaxis, axes.yaxis)):
        if given := [place[at] for place in places if place[at] is not None]:
            points[known[:, at], at] = axis.convert_units(given)  # type: ignore[no-untyped-call]
    shares = (axes.transData + axes.figure.transFigure.inverted()).transform(points)
    shares[:, 1] = 1 - shares[:, 1]
    thousandths = (1000 * np.nan_to_num(shares).clip(0, 1)).round().astype(int).tolist()
    return [
        [share if given is not None else None for share, given in zip(*pair, strict=True)]
        for pair in zip(thousandths, places, strict=True)
    ]


def _tick(value: float, _: int) -> str:
    for size, suffix in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if max(size, 1e4) <= abs(value) < size * 1e3:
            return f"{value / size:g}{suffix}"
    return f"{value + 0.0:g}"


def line(axes: Axes, x: Any, y: Any, look: Look, **options: Any) -> None:
    style = (0, look.dashes) if look.dashes else "-"
    axes.plot(x, y, color=look.colour, linestyle=style, **options)


def points(axes: Axes, x: Any, y: Any, look: Look, size: float = 7.5) -> None:
    edge: dict[str, Any] = {"markeredgecolor": PAPER, "markeredgewidth": 0.8, "zorder": 4}
    axes.plot(x, y, look.marker, color=look.colour, markersize=size, clip_on=False, **edge)


def across(axes: Axes, *, x: float | None = None, y: float | None = None) -> None:
    """A reference line from edge to edge."""
    style: dict[str, Any] = {"color": REFERENCE.colour, "dashes": REFERENCE.dashes, "lw": 1}
    if x is not None:
        axes.axvline(x, **style)
    if y is not None:
        axes.axhline(y, **style)


def fitted(text: str, room: int) -> str:
    """A label of at most so many narrow characters. Both ends stay, as either may tell it apart."""
    text = printable(text)
    if width_of(text) <= room:
        return text
    return f"{_start(text, room // 2)}…{_start(text[::-1], (room - 1) // 2)[::-1]}"


def width_of(text: str) -> float:
    """Roughly, in narrow characters."""
    return sum(map(_width, text))


def _start(text: str, room: float) -> str:
    for at, character in enumerate(text):
        room -= _width(character)
        if room < 0:
            return text[:at]
    return text


def _width(character: str) -> float:
    wide = 1.7 if character in "MWmw@%" else 1.3 if character.isupper() else 1
    return max(wcwidth(character), wide)
