"""How a column is cut into cells, and what a run of cells is called."""

from datetime import date

import numpy as np
import polars as pl
import pytest

from metricgate.core.job import SliceKey
from metricgate.segments.axes import Axis, Span, axis_of, why_unsearchable

BINNED = Axis(SliceKey("x", bins=(10, 20, 30)), pl.Series([]))


def ends(span):
    return span.cells[0], span.cells[-1]


def test_cells_are_the_bins_and_then_one_for_no_value():
    column = pl.DataFrame({"x": [9.9, 10, 29, 30, None, np.nan]})
    assert BINNED.cells(column).tolist() == [0, 1, 2, 3, 4, 4]


def test_only_the_commonest_values_have_cells():
    column = pl.DataFrame({"x": ["a", "c", "c", "c", "b", "b", "", None]})
    axis, coarse_of = (fine := axis_of(column["x"])).coarser(bins=4, values=2)
    assert axis.cells(column).tolist() == [3, 0, 0, 0, 1, 1, 2, 2]
    assert coarse_of[fine.cells(column)].tolist() == [3, 0, 0, 0, 1, 1, 2, 2]
    spans = [Span(axis, run) for run in axis.runs()]
    assert [ends(span.widened()) for span in spans] == [(0, 0), (1, 1), (2, 2)]
    assert [span.as_slice()[1].item() for span in spans] == ["c", "b", None]
    assert Span(axis, [0, 1, 2]).as_slice()[1].item() == "{b, c, (missing)}"


def test_coarser_bins_hold_whole_finer_ones():
    column = pl.DataFrame({"x": [*range(2_300), None]})
    axis, coarse_of = (fine := axis_of(column["x"])).coarser(bins=5, values=2)
    assert (len(fine.key.bins), len(axis.key.bins)) == (22, 4)
    assert (coarse_of[fine.cells(column)] == axis.cells(column)).all()


def test_runs_are_all_those_of_bins_but_the_whole():
    alone = [(cell, cell) for cell in range(5)]
    runs = [(run[0], run[-1]) for run in BINNED.runs()]
    assert runs == [*alone, (0, 1), (1, 2), (2, 3), (0, 2), (1, 3)]


@pytest.mark.parametrize(
    ("span", "widened", "edges", "place"),
    [
        ((0, 0), (0, 1), (10,), 0),
        ((1, 1), (0, 2), (10, 20), 1),
        ((1, 2), (0, 3), (10, 30), 1),
        ((3, 3), (2, 3), (30,), 1),
        ((4, 4), (4, 4), (10, 20, 30), None),
    ],
)
def test_a_span_has_neighbours_and_edges(span, widened, edges, place):
    span = Span(BINNED, range(span[0], span[1] + 1))
    key, value = span.as_slice()
    assert (ends(span.widened()), key.bins, value.item()) == (widened, edges, place)


@pytest.mark.parametrize(
    ("numbers", "edges"),
    [
        (np.arange(10), ()),
        (np.arange(11), (2, 5, 8)),
        (np.arange(400) * 2.5 + 0.123, (200, 500, 700)),
        (np.append(np.zeros(300), np.arange(3, 30)), (3,)),
        (np.arange(1, 101) ** 3 / 7, (2_000, 20_000, 60_000)),
    ],
)
def test_many_numbers_are_cut_at_rounded_quantiles(numbers, edges):
    assert axis_of(pl.Series("x", numbers)).key.bins == edges


@pytest.mark.parametrize(("days", "every"), [(31, "1d"), (32, "1w"), (300, "1mo"), (1_000, "1y")])
def test_times_are_cut_into_at_most_31_windows(days, every):
    column = pl.select(x=pl.lit(date(2025, 1, 1)) + pl.duration(days=pl.int_range(days)))["x"]
    assert axis_of(column).key.every == every


@pytest.mark.parametrize(
    ("allowed", "refused"),
    [
        (np.arange(100), np.arange(101)),
        (np.arange(200) * 3, np.arange(200) * 2),
        (np.arange(200) / 2, np.arange(200)),
        (np.arange(50).astype(str), np.arange(51).astype(str)),
        ((np.arange(400) % 200).astype(str), (np.arange(400) % 201).astype(str)),
        ((np.arange(4_000) % 1_000).astype(str), (np.arange(4_000) % 1_001).astype(str)),
    ],
)
def test_where_a_column_begins_to_look_like_an_id(allowed, refused):
    assert why_unsearchable(pl.Series("x", allowed), len(allowed)) is None
    assert "looks like an id" in why_unsearchable(pl.Series("x", refused), len(refused))


@pytest.mark.parametrize("values", [[[1]], [b"a"]])
def test_lists_and_bytes_form_no_segments(values):
    assert "forms no segments" in why_unsearchable(pl.Series("x", values), 1)
