"""Small files that are read as one give what each gives alone."""

import random

import numpy as np
import polars as pl
import pytest

from metricgate.core.errors import DataError
from metricgate.sources import raw_table
from metricgate.sources.formats import totals

REGRESSION = {"task": "regression", "score": None, "prediction": "p"}


def write(folder, suffix, *contents):
    for number, content in enumerate(contents):
        folder.write(f"in/day={number // 2}/{number}.{suffix}", content)
    return str(folder.path / "in")


@pytest.mark.parametrize(
    ("suffix", "unit", "above"), [("csv", "line", 1), ("jsonl", "line", 0), ("parquet", "row", 0)]
)
def test_rows_keep_their_files_places_and_folders(folder, monkeypatch, suffix, unit, above):
    monkeypatch.setattr(raw_table, "learn_notations", None)  # only a file alone needs it
    frames = [{"y": [n % 2] * n, "p": [n / 8] * n} for n in (1, 2, 3)]
    assert folder.read(write(folder, suffix, *frames), slices=["day"]) == {
        "y": [int(y) if suffix == "parquet" else y for y in "100111"],
        "p": [0.125, 0.25, 0.25, 0.375, 0.375, 0.375],
        "day": list("000111"),
    }
    assert folder.places() == [
        f"day={n // 2}/{n}.{suffix} {unit} {above + row + 1}"
        for n in range(3)
        for row in range(n + 1)
    ]


def test_a_parquet_file_has_its_own_types_whatever_the_one_before_has(folder):
    ys = [pl.Series(["0"], dtype=pl.Enum(each)) for each in (["0"], ["1", "0"])] + [[1.0], [1]]
    path = write(folder, "parquet", *({"y": y, "p": [n / 8]} for n, y in enumerate(ys)))
    assert folder.read(path) == {"y": list("0011"), "p": [0, 0.125, 0.25, 0.375]}
    folder.write("in/day=9/0.parquet", {"y": [1], "q": [0.5]})
    with pytest.raises(DataError, match=r'day=9/0\.parquet: there is no column "p"'):
        folder.read(path)


def test_each_file_has_its_own_decimal_mark(folder):
    path = write(folder, "csv", "y;p\n1;0,5\n2;1,250\n", "y;p\n3;0.5\n4;1.250\n")
    assert folder.read(path, **REGRESSION)["p"] == [0.5, 1.25, 0.5, 1.25]


def test_a_file_that_shows_no_mark_borrows_none(folder):
    path = write(folder, "csv", "y;p\n1;0,5\n", "y;p\n3;1,250\n")
    with pytest.raises(DataError, match=r"1\.csv line 2: .1,250. in p could be a fraction"):
        folder.read(path, **REGRESSION)


@pytest.mark.parametrize("first", [7, True])
def test_json_text_is_trimmed_after_a_file_that_has_none(folder, first):
    cells = [[first], [" a ", "", "u\u0308"]]
    path = write(
        folder, "jsonl", *({"y": [1] * len(g), "p": [0.5] * len(g), "g": g} for g in cells)
    )
    assert folder.read(path, slices=["g"])["g"][1:] == ["a", None, "ü"]


def test_the_next_file_closes_no_quote(folder):
    path = write(folder, "csv", 'y,p,note\n1,0.5,a\n0,0.5,"cut\n', 'y,p,note\n1,0.5,5"\n')
    with pytest.raises(DataError, match=r"0\.csv: line 3 has a quote that is not closed"):
        folder.read(path)


def test_totals_are_sought_in_each_file(folder):
    rows = "y,p\n10,11\n20,19\n40,42\n"
    assert len(folder.read(write(folder, "csv", rows, "y,p\n70,72\n"), **REGRESSION)["y"]) == 4
    with pytest.raises(DataError, match=r"1\.csv line 5 is the sum of the rows above"):
        folder.read(write(folder, "csv", "y,p\n7,9\n", rows + "70,72\n"), **REGRESSION)


@pytest.mark.parametrize("columns", [1, 2, 3])
def test_the_quick_look_at_many_files_misses_no_totals(columns):
    chance, draws = random.Random(columns), np.random.default_rng(columns)
    files = []
    for _ in range(60):
        sizes = [chance.choice([3, 9, 40, 300]) for _ in range(chance.choice([1, 3]))]
        groups = [draws.gamma(4, 25, (n, columns)).round(chance.choice([0, 2, 9])) for n in sizes]
        summary = chance.choice([np.sum, np.mean])
        sums = [summary(group, axis=0) for group in groups]
        below = [part for pair in zip(groups, sums, strict=True) for part in pair]
        among = [groups[0][:2], summary(np.vstack(groups), axis=0), groups[0][2:], *groups[1:]]
        rows = np.vstack(chance.choice([groups, below, [*groups, *sums], among]))
        files.append(rows[:: chance.choice([1, -1])])
    edges = np.cumsum([0, *map(len, files)])
    with np.errstate(all="ignore"):
        has = pl.Series([len(totals.find_totals(f, np.zeros(columns))) > 0 for f in files])
        may_have = pl.Series(totals._may_have_totals(np.vstack(files), edges[:-1], edges[1:]))
    assert has.sum() > 10
    assert may_have.filter(has).all()
    assert not may_have.all()
