import gzip
import io
import json
from datetime import date, datetime
from pathlib import Path

import polars as pl
import pytest
import xlsxwriter
from deltalake import DeltaTable, write_deltalake

from metricgate.core.errors import DataError
from metricgate.core.job import ReadOptions
from metricgate.sources import read_small_table, unparsed_column
from metricgate.sources.preview import preview

ROWS = {"y": ["a", "b"], "p": [0.12345678901234, 1e-12]}


def workbook(sheets, corner=(0, 0)):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"default_date_format": "dd/mm/yy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(corner[0] + number, corner[1], row)
    return buffer.getvalue()


@pytest.mark.parametrize("suffix", ["parquet", "arrow", "jsonl", "csv"])
def test_each_format_is_known_by_its_name_or_its_content(folder, suffix):
    path = folder.write(f"data.{suffix}", ROWS)
    assert folder.read(path) == ROWS
    assert folder.read(folder.write("export", Path(path).read_bytes())) == ROWS


def test_an_arrow_stream(folder):
    content = pl.DataFrame(ROWS).write_ipc_stream(None).getvalue()
    assert folder.read_text(content, "data.arrow") == ROWS


@pytest.mark.parametrize("suffix", ["parquet", "arrow", "xlsx"])
def test_a_cut_off_file_is_refused(folder, suffix):
    whole = workbook({"s": [["y", "p"]]})
    if suffix != "xlsx":
        whole = Path(folder.write(f"whole.{suffix}", ROWS)).read_bytes()
    with pytest.raises(DataError, match=rf"^data\.{suffix}: cannot be read as"):
        folder.read_text(whole[:-30], f"data.{suffix}")


def test_a_json_key_first_seen_on_row_200_is_kept(folder):
    content = '{"y": 1, "p": 0.5}\n' * 199 + '\n{"y": "x", "p": "high", "region": "EU"}\n'
    read = folder.read_text(gzip.compress(content.encode()), "data.jsonl.gz", slices=["region"])
    assert read["region"] == [None] * 199 + ["EU"]
    assert read["y"] == ["1"] * 199 + ["x"]
    assert (read[unparsed_column("p")][-1], folder.places()[-1]) == ("high", "line 201")


@pytest.mark.parametrize("line", ['{"y": 1, "p": 0.', "[1, 2]", "# a note"])
def test_a_bad_json_line_is_named(folder, line):
    with pytest.raises(DataError, match="line 2 is not one JSON object"):
        folder.read_text('{"y": 1, "p": 0.5}\n' + line, "data.jsonl")


def test_a_table_at_b3_of_the_second_sheet_keeps_every_digit(folder):
    table = [["Scores"], [], [" Y", "P"], ["a", ROWS["p"][0]], [], ["b ", ROWS["p"][1]]]
    content = workbook({"notes": [["Read me"]], "empty": [], "scores": table}, corner=(2, 1))
    assert folder.read_text(content, "data.xlsx") == ROWS
    assert folder.places() == ["row 6", "row 8"]


def test_text_on_row_200_of_a_number_column_is_not_lost(folder):
    rows = [["y", "p"], *[[1, 0.5]] * 198, ["007", "high"], ["NA", "0.25"]]
    read = folder.read_text(workbook({"s": rows}), "data.xlsx")
    assert read["y"][-3:] == ["1", "007", "NA"]
    assert read["p"][-3:] == [0.5, None, 0.25]
    assert (read[unparsed_column("p")][-2], folder.places()[-2]) == ("high", "row 200")


def test_excel_dates(folder):
    moments = [datetime(2025, 3, 1), datetime(2025, 3, 2, 12, 30)]
    content = workbook({"s": [["y", "p", "t"], *([1, 0.5, moment] for moment in moments)]})
    read = folder.read_text(content, "data.xlsx", slices=[{"column": "t", "every": "1d"}])
    assert read["t"] == moments


def test_two_sheets_that_fit_need_a_choice(folder):
    content = workbook({"May": [["y", "p"], [1, 0.5]], "June": [["y", "p"], [1, 0.75]]})
    with pytest.raises(DataError, match=r'"May", "June" .* read: \{sheet:'):
        folder.read_text(content, "data.xlsx")
    assert folder.read_text(content, "data.xlsx", read={"sheet": "June"})["p"] == [0.75]
    with pytest.raises(DataError, match='Did you mean "June"'):
        folder.read_text(content, "data.xlsx", read={"sheet": "Juni"})


def test_a_delta_table_gives_its_current_rows_only(folder):
    path = str(folder.path / "table")
    rows = pl.DataFrame({"y": [1, 0, 1], "p": [0.1, 0.2, 0.3], "day": ["a", "a", "b"]})
    write_deltalake(path, rows, partition_by="day")
    folder.read(path)
    before = folder.provenance.inputs
    DeltaTable(path).delete("p = 0.2")
    folder.read(path, slices=["day"])
    assert sorted(folder.rows.select("p", "day").rows()) == [(0.1, "a"), (0.3, "b")]
    assert folder.provenance.inputs != before
    with pytest.raises(DataError, match="is a Delta table"):
        folder.read(f"{path}/*/*.parquet")


def test_a_delta_table_of_many_files_has_one_order_and_one_hash(folder):
    path = str(folder.path / "table")
    for n in range(6):
        rows = pl.DataFrame({"y": [n] * 3, "p": [0.1, 0.2, 0.3], "day": ["a", "b", "c"]})
        write_deltalake(path, rows, partition_by="day", mode="append")
    first = folder.read(path), folder.provenance.inputs
    DeltaTable(path).create_checkpoint()
    assert (folder.read(path), folder.provenance.inputs) == first


def test_preview_needs_no_column_names(folder):
    content = "Export\n\nid;Größe;ok;day;when\n007;1,5;true;01/03/2025;2025-03-01\n8;2;false;;\n"
    frame, options = preview(folder.write("data.csv", content))
    assert options == ReadOptions(separator=";", decimal=",")
    assert frame.row(0, named=True) == {
        "id": "007",
        "Größe": 1.5,
        "ok": True,
        "day": "01/03/2025",
        "when": date(2025, 3, 1),
    }


def test_preview_spreads_over_a_sorted_file(folder):
    frame, _ = preview(
        folder.write("data.csv", {"y": [0] * 90 + [1] * 10, "n": range(100)}), rows=30
    )
    assert frame["n"].to_list() == list(range(0, 100, 4))


def test_a_small_table_refuses_a_bad_cell(folder):
    uses = {"country": "key", "limit": "number"}
    good = folder.write("good.csv", "Country;Limit\nNA;0,5\n")
    assert read_small_table(good, uses).rows() == [("NA", 0.5)]
    with pytest.raises(DataError, match='limit must be a number, but line 2 has "x"'):
        read_small_table(folder.write("bad.csv", "country,limit\nDE,x\n"), uses)


def test_what_python_writes_for_nan_and_infinity(folder):
    content = '{"y": "NaN", "p": NaN}\n{"y": "a \\" NaN", "p": -Infinity}\n'
    read = folder.read_text(content, "data.jsonl")
    assert read == {"y": ["NaN", 'a " NaN'], "p": [None, float("-inf")]}


@pytest.mark.parametrize("read", [{}, {"decimal": ",", "thousands": "."}])
@pytest.mark.parametrize("suffix", ["xlsx", "jsonl"])
def test_a_true_number_among_decimal_commas_keeps_its_value(folder, suffix, read):
    cells = ["1.234,5", 2.125, "3,5", "2.125", -0.25, 7]
    content = "".join(json.dumps({"y": "v1.5", "p": cell}) + "\n" for cell in cells)
    if suffix == "xlsx":
        rows = [["y", "p"], [], *(["v1.5", cell] for cell in cells)]
        content = workbook({"s": rows}, corner=(2, 1))
    assert folder.read_text(content, f"data.{suffix}", read) == {
        "y": ["v1.5"] * 6,
        "p": [1234.5, 2.125, 3.5, 2125, -0.25, 7],
    }


def test_a_zip_archive_is_not_called_a_broken_workbook(folder):
    with pytest.raises(DataError, match="it is a zip archive"):
        folder.read_text(b"PK\x03\x04", "data.csv.zip")


@pytest.mark.parametrize("asked", ["grp", "GRP", "Grp"])
def test_a_json_key_in_two_spellings_is_one_column(folder, asked):
    line = '{"y": 1, "p": 0.5, %s}\n'
    early = line % '"grp": "a"' * 10_000  # so that the other spelling starts in a later block
    late = ['"GRP": "b"', '"grp": null, "GRP": "c"', '"grp": "d", "GRP": "d"', '"other": 1']
    text = early + "".join(line % keys for keys in late)
    read = folder.read_text(text, "data.jsonl", slices=[asked])
    assert read[asked] == ["a"] * 10_000 + ["b", "c", "d", None]


def test_json_keys_that_differ_on_one_line_stay_apart(folder):
    text = '{"y": 1, "p": 0.5, "g": "a", "G": "b"}\n{"y": 0, "p": 0.5, "G": "c"}\n'
    read = folder.read_text(text, "data.jsonl", slices=["g", "G"])
    assert (read["g"], read["G"]) == (["a", None], ["b", "c"])


def test_unused_json_fields_may_have_any_keys_and_types(folder):
    odd = [[1], 2, ["x", [1]], {"a": None}]
    records = ({"y": 1, "p": 0.5, "n": {f"k{n}": 1}, "odd": odd[n % 4]} for n in range(30_000))
    content = "\n".join(map(json.dumps, records))
    assert folder.read_text(content, "data.jsonl")["p"] == [0.5] * 30_000
