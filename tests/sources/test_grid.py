import csv
import io
import random

import pytest

from metricgate.core.errors import DataError
from metricgate.sources.formats import json_patterns, text
from metricgate.sources.formats.grid import find_grid


def test_a_grid_has_the_rows_that_python_finds():
    chance = random.Random(0)
    cells = ["a" * 30, "", '"b,c"', '"d\n""e"""', '""'] * 6 + ['5"', 'a "b"', '"', ",", ' "a,b"']
    found = 0
    for _ in range(500):
        content = "".join(",".join(chance.choices(cells, k=3)) + "\n" for _ in range(4))
        if grid := find_grid(content.encode(), ",", 3):
            rows = csv.reader(io.StringIO(content), skipinitialspace=True, strict=True)
            seen = [(len(row) - (row[3:] == [""]), rows.line_num) for row in rows]
            assert seen == [(3, n) for n in grid.lines[1:]]
            found += 1
    assert found > 100


@pytest.mark.parametrize(
    ("rows", "fault"), [("1,0.5,a,b,c\n0,0.5,a\n", "line 3 has 5"), ("0,0.5,a\n", "line 3 has 3")]
)
def test_columns_that_are_not_read_are_still_counted(folder, rows, fault):
    with pytest.raises(DataError, match=fault):
        folder.read_text("y,p,u,v\n1,0.5,a,b\n" + rows + "1,0.5,a,b\n")


@pytest.mark.parametrize("name", ["p", "1", "inf"])
def test_a_repeated_header_is_no_row_whatever_the_scores_are_called(folder, name):
    content = f"y,{name}\n1,0.5\ny,{name}\n0,0.25\n"
    assert folder.read_text(content, score=name)[name] == [0.5, 0.25]


def test_a_folders_number_does_not_show_that_a_row_is_data(folder):
    assert folder.read_text("y,u\n1,a\ny,u\n,\n", "p=0.5/data.csv") == {"y": ["1"], "p": [0.5]}


@pytest.mark.parametrize("note", ["a", '"a"', '"a\nb"', '5"'])
def test_padding_is_read_alike_whatever_other_rows_hold(folder, note):
    content = f"y,p,note\n1,0.5,{note}\n y, p, note\n , , \n"
    assert folder.read_text(content)["y"] == ["1"]
    assert folder.read_text(content + '  "0",0.5,b\n')["y"] == ["1", "0"]


@pytest.mark.parametrize(
    ("record", "fault"),
    [
        ('{"y":1,"p":0.5,"p":0.25}', "line 41 gives one key twice"),
        ('{"y":1,"p":0.5,"u":01}', "line 41 is not one JSON object"),
        ('{"y":1,"p":0.5}{"y":1,"p":0.5}', "line 41 is not one JSON object"),
        ('{"y":1,"p":0.5,"u":"\\x"}', "line 41 is not one JSON object"),
    ],
)
def test_records_that_are_only_matched_hide_no_fault(folder, monkeypatch, record, fault):
    monkeypatch.setattr(json_patterns, "_WORTH_BYTES", 0)
    monkeypatch.setattr(text, "HEAD_BYTES", 700)
    usual = '{"y":1,"p":0.5,"u":1}\n{"y":0,"p":NaN,"u":"a"}\n' * 20
    assert folder.read_text(usual, "data.jsonl")["p"] == [0.5, None] * 20
    with pytest.raises(DataError, match=fault):
        folder.read_text(usual + record, "data.jsonl")
