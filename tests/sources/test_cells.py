from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
import pytest

from metricgate.core.errors import DataError
from metricgate.sources import unparsed_column


def numbers(folder, cells, separator=";", **read):
    rows = "".join(f'1{separator}"{cell}"\n' for cell in cells)
    return folder.read_text(f"y{separator}p\n{rows}", read=read)


def times(folder, cells, **read):
    rows = "".join(f"1;0.5;{cell}\n" for cell in cells)
    return folder.read_text(f"y;p;t\n{rows}", read=read, slices=[{"column": "t", "every": "1d"}])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234.5", "1,234", "2"], [1234.5, 1234, 2]),
        (["1.234,5", "1.234", "2,5"], [1234.5, 1234, 2.5]),
        (["1.234.567", "1.234"], [1234567, 1234]),
        (["0.5", "1.234"], [0.5, 1.234]),
        (["0,123", "1,234"], [0.123, 1.234]),
        (["1 234,5", "1\u00a0234", "1'234"], [1234.5, 1234, 1234]),
        (["12,34,567.5"], [1234567.5]),
        (["1,5E-3", "\u22122,5", "+3"], [0.0015, -2.5, 3]),
        (["57%", "12.5 %", "$1.50", "(2.25)", "3.5 €"], [0.57, 0.125, 1.5, -2.25, 3.5]),
    ],
)
def test_numbers_as_people_write_them(folder, cells, expected):
    assert numbers(folder, cells)["p"] == expected


@pytest.mark.parametrize(
    ("cells", "separator", "place"),
    [
        (["0,5", "2,25", "1.234"], ";", 'line 4: "1.234"'),
        (["1.234", "987"], ";", 'line 2: "1.234"'),
        (["1,234"], "\t", 'line 2: "1,234"'),
        (["0.5", "1,234"], ",", 'line 3: "1,234"'),
    ],
)
def test_a_number_with_two_readings_names_the_key(folder, cells, separator, place):
    with pytest.raises(DataError, match=r"read: \{decimal: .*read: \{thousands: ") as refusal:
        numbers(folder, cells, separator)
    assert place in str(refusal.value)


def test_read_options_settle_a_number(folder):
    assert numbers(folder, ["0,5", "1.234"], thousands=".")["p"] == [0.5, 1234]
    assert numbers(folder, ["1.234"], decimal=".")["p"] == [1.234]
    assert numbers(folder, ["1,234"], decimal=",")["p"] == [1.234]


def test_other_columns_and_late_rows_show_the_decimal_mark(folder):
    assert folder.read_text("y;p;w\n1;0,5;1,234\n", weight="w")["w"] == [1.234]
    assert folder.read_text("y;p;w\n1;1.234,5;1.234\n", weight="w")["w"] == [1234]
    assert folder.read_text("y;p\n" + "1;1,234\n" * 50_000 + "1;0,5\n")["p"][0] == 1.234


@pytest.mark.parametrize("cell", ["0.5", "1,2,3", "1 2", "12,34 5", "-", "1e", "%"])
def test_a_cell_that_breaks_the_notation_is_not_guessed_at(folder, cell):
    assert numbers(folder, ["0,25", "0,75", cell])[unparsed_column("p")] == [None, None, cell]


@pytest.mark.parametrize(
    "cells",
    [
        ["2025-03-01", "2025-03-13"],
        ["2025-03-01 00:00:00", "2025-03-13T00:00"],
        ["01/03/2025", "13/03/2025"],
        ["3/1/2025", "3/13/2025 12:00 AM"],
        ["3/1/25", "3/13/25"],
        ["01-03-2025", "13-03-2025"],
        ["01.03.2025", "13.03.2025 00:00"],
        ["1 Mar 2025", "13 March 2025"],
        ["Mar 1, 2025", "March 13, 2025"],
        ["01-Mar-25", "13-Mar-25"],
        ["20250301", "20250313"],
    ],
    ids=str,
)
def test_dates_as_people_write_them(folder, cells):
    kind = datetime if ":" in cells[1] else date
    assert times(folder, cells)["t"] == [kind(2025, 3, 1), kind(2025, 3, 13)]


def test_quarters_and_weeks_are_their_first_days(folder):
    assert times(folder, ["2020Q1", "2020-Q4"])["t"] == [date(2020, 1, 1), date(2020, 10, 1)]
    weeks = [date.fromisocalendar(2020, week, 1) for week in (1, 6, 53)]
    assert times(folder, ["2020-W01", "2020W6", "2020-W53", "2021-W53"])["t"] == [*weeks, None]


def test_ambiguous_dates_name_the_key_that_settles_them(folder):
    cells = ["01/03/2025", "02/03/2025"]
    with pytest.raises(DataError, match=r'01/03/2025 .* read: \{date_format: "%d/%m/%Y"\}'):
        times(folder, cells)
    assert times(folder, cells, date_format="%m/%d/%Y")["t"][0] == date(2025, 1, 3)
    clocked = times(folder, ["01/03/2025 0930"], date_format="%d/%m/%Y %H%M")
    assert clocked["t"] == [datetime(2025, 3, 1, 9, 30)]


def test_a_later_file_settles_the_order_of_day_and_month(folder):
    folder.write("in/a.csv", "y,p,t\n1,0.5,01/03/2025\n")
    folder.write("in/b.csv", "y,p,t\n1,0.5,13/03/2025\n")
    read = folder.read(str(folder.path / "in"), slices=[{"column": "t", "every": "1d"}])
    assert read["t"] == [date(2025, 3, 1), date(2025, 3, 13)]


def test_offsets_become_utc_and_a_time_without_one_is_not_mixed_in(folder):
    cells = ["2025-10-26T00:30:00Z", "2025-10-26 02:30:00+02:00", "2025-10-26 00:30:00"]
    read = times(folder, cells)
    assert read["t"] == [datetime(2025, 10, 26, 0, 30, tzinfo=UTC)] * 2 + [None]
    assert read[unparsed_column("t")][2] == cells[2]


def test_typed_columns_keep_their_type_or_are_converted(folder):
    frame = pl.DataFrame(
        {
            "y": [True],
            "p": [Decimal("0.25")],
            "w": ["2"],
            "t": [date(2025, 3, 1)],
            "k": pl.Series([7], dtype=pl.Int8),
        }
    )
    slices = [{"column": "t", "every": "1d"}, "k"]
    read = folder.read(folder.write("data.parquet", frame), weight="w", slices=slices)
    assert read == {"y": [True], "p": [0.25], "w": [2.0], "t": [date(2025, 3, 1)], "k": [7]}


def test_a_type_that_cannot_serve_is_refused(folder):
    with pytest.raises(DataError, match="p must hold numbers, but its type is List"):
        folder.read(folder.write("data.parquet", {"y": [1], "p": [[0.5, 0.5]]}))


def test_declared_types(folder):
    path = folder.write("data.csv", "y,p,k\n1,0.5,007\n1,0.5,7.0\n1,0.5,7.5\n")
    read = folder.read({"path": path, "types": {"k": "integer"}}, slices=["k"])
    assert (read["k"], read[unparsed_column("k")]) == ([7, 7, None], [None, None, "7.5"])


def test_a_pattern_finds_its_columns_in_any_case(folder):
    keys = {"task": "multiclass", "score": None, "scores": "p_{class}"}
    read = folder.read_text("y,P_cat,p_Dog,other\ncat,0.75,0.25,x\n", **keys)
    assert read == {"y": ["cat"], "p_cat": [0.75], "p_Dog": [0.25]}


def test_with_classes_a_pattern_names_only_their_columns(folder):
    keys = {"task": "multiclass", "score": None, "scores": "{class}", "classes": ["a", "b"]}
    assert list(folder.read_text("y,a,b,fold\na,0.75,0.25,one\n", **keys)) == ["y", "a", "b"]


@pytest.mark.parametrize("cell", [[1], b"x"])
def test_a_type_that_is_no_time_is_refused(folder, cell):
    path = folder.write("data.parquet", {"y": [1], "p": [0.5], "t": [cell]})
    with pytest.raises(DataError, match="t must hold dates or times"):
        folder.read(path, slices=[{"column": "t", "every": "1d"}])


def test_times_in_no_known_format_point_to_date_format(folder):
    content, slices = "y,p,t\n1,0.5,1740787200\n", [{"column": "t", "every": "1d"}]
    folder.read_text(content, slices=slices)
    assert "date_format" in folder.source.expected("t")
    read = folder.read_text(content, read={"date_format": "%s"}, slices=slices)
    assert [str(time) for time in read["t"]] == ["2025-03-01 00:00:00"]
