import io
import zipfile
from datetime import date, datetime

import pytest
import xlsxwriter

from metricgate.core.errors import DataError
from metricgate.sources import unparsed_column
from metricgate.sources.preview import preview

TABLE = [["y", "p", "g"], [1, 0.9], [0, 0.2], [1, 0.7], [0, 0.4]]
DAYS = [{"column": "g", "every": "1d"}]


def workbook(edit, rows=TABLE, corner=(0, 0), **options):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, options) as book:
        sheet = book.add_worksheet("scores")
        for number, row in enumerate(rows):
            sheet.write_row(corner[0] + number, corner[1], row)
        edit(sheet, book)
    return buffer.getvalue()


def rewritten(content, old, new):
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(buffer, "w") as target:
        assert any(old in source.read(name) for name in source.namelist())
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new))
    return buffer.getvalue()


def open_document(*rows):
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    body = "".join(f"<table:table-row>{''.join(row)}</table:table-row>" for row in rows)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="s">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return buffer.getvalue()


def cell(text, more=""):
    tag = f'table:table-cell office:value-type="string" {more}'
    return f"<{tag}><text:p>{text}</text:p></table:table-cell>"


def test_a_merged_value_fills_its_range_and_no_more(folder):
    def edit(sheet, _):
        sheet.merge_range("D4:D6", "north", None)
        sheet.merge_range("C6:C7", 0.5, None)

    rows = [["y", "p", "g"], [1, 0.9], [0, 0.2], [1], [0]]
    assert folder.read_text(workbook(edit, rows, (2, 1)), "data.xlsx", slices=["g"]) == {
        "y": ["1", "0", "1", "0"],
        "p": [0.9, 0.2, 0.5, 0.5],
        "g": ["north", "north", "north", None],
    }


def test_a_merged_cell_makes_no_row_of_an_empty_one(folder):
    rows = [["y", "p", "g"], [1, 0.9], [], [0, 0.2]]
    content = workbook(lambda sheet, _: sheet.merge_range("C2:C9", "north", None), rows)
    assert folder.read_text(content, "data.xlsx", slices=["g"])["g"] == ["north"] * 2


def test_a_header_of_two_rows(folder):
    def edit(sheet, _):
        sheet.merge_range("A1:A2", "y", None)
        sheet.merge_range("B1:C1", "model", None)

    content = workbook(edit, [[], [None, "p", "g"], [1, 0.9, "a"]])
    assert folder.read_text(content, "data.xlsx") == {"y": ["1"], "p": [0.9]}


def test_a_heading_across_the_table_is_no_right_answer(folder):
    def edit(sheet, _):
        sheet.merge_range("A2:C2", "Spain", None)
        sheet.merge_range("B4:C4", "dog", None)

    content = workbook(edit, [["y", "p", "g"], [], ["cat", "dog", "a"], ["cat"]])
    keys = {"task": "multiclass", "score": None, "prediction": "p", "slices": ["g"]}
    read = folder.read_text(content, "data.xlsx", **keys)
    assert (read["p"], read["g"]) == ([None, "dog", "dog"], [None, "a", "dog"])


def test_merged_cells_and_formulas_in_an_open_document(folder):
    content = open_document(
        [cell("g"), cell("y"), cell("p"), cell("f")],
        [cell("north", 'table:number-rows-spanned="2"'), cell(1), cell(0.5)],
        [
            "<table:covered-table-cell/>",
            cell(0, 'table:number-columns-repeated="2"'),
            '<table:table-cell table:formula="of:=1+1"/>',
        ],
    )
    assert folder.read_text(content, "data.ods", slices=["g"])["g"] == ["north"] * 2
    with pytest.raises(DataError, match="f cannot be used: its formula in row 3"):
        folder.read_text(content, "data.ods", slices=["f"])


def test_the_overlong_spans_that_pandas_writes_in_an_open_document(folder):
    span = 'table:number-rows-spanned="{}" table:number-columns-spanned="0"'
    empty = "<table:table-cell/>"
    groups = [
        cell("a"),
        cell("b", span.format(3)),
        empty,
        cell("c", span.format(5)),
        empty,
        cell("d"),
    ]
    content = open_document(map(cell, "gyp"), *([each, cell(1), cell(1)] for each in groups))
    assert folder.read_text(content, "data.ods", slices=["g"])["g"] == list("abbccd")


@pytest.mark.parametrize("result", [b"<v>0</v>", b"<v/>", b"<v></v>", b""])
def test_a_formula_without_a_result_is_refused_where_it_is_used(folder, result):
    content = workbook(lambda sheet, _: sheet.write_column("C3", ["=B3*2", "=B4*2"]))
    content = rewritten(content, b"</f><v>0</v>", b"</f>" + result)
    with pytest.raises(DataError, match="g cannot be used: its formula in row 3 was saved without"):
        folder.read_text(content, "data.xlsx", slices=["g"])
    assert folder.read_text(content, "data.xlsx")["p"] == [0.9, 0.2, 0.7, 0.4]
    assert preview(folder.path / "data.xlsx")[0].columns == ["y", "p"]


def test_a_formula_with_a_result_is_read(folder):
    def edit(sheet, _):
        for row, result in enumerate([0, 2, "a", "blank"], 1):
            sheet.write_formula(row, 2, "=A1", None, result)

    content = rewritten(workbook(edit), b"<v>blank</v>", b"<v></v>")
    assert folder.read_text(content, "data.xlsx", slices=["g"])["g"] == ["0", "2", "a", None]
    zeros = workbook(lambda sheet, _: sheet.write_column("C2", ["=0"] * 4))
    saved_by_excel = rewritten(zeros, b' fullCalcOnLoad="1"', b"")
    assert folder.read_text(saved_by_excel, "data.xlsx", slices=["g"])["g"] == ["0"] * 4


@pytest.mark.parametrize("error", ["#SPILL!", "#CALC!", "#FIELD!", "#BLOCKED!", "#BUSY!", "#NEW!"])
def test_any_error_value_is_an_empty_cell(folder, error):
    def edit(sheet, book):
        for each in (sheet, book.add_worksheet()):
            each.write_formula("C2", "=A1", None, "#N/A")

    content = rewritten(workbook(edit), b"#N/A", error.encode())
    assert folder.read_text(content, "data.xlsx", slices=["g"])["g"] == [None] * 4


def test_numbers_as_labels_are_written_out(folder):
    content = workbook(lambda sheet, _: sheet.write_column("C2", [1e-5, 1e16, 7, "1e-05"]))
    read = folder.read_text(content, "data.xlsx", slices=["g"])
    assert read["g"] == ["0.00001", "10000000000000000", "7", "1e-05"]


def test_a_stray_cell_is_passed_over_or_named(folder):
    near = workbook(lambda sheet, _: sheet.write("Z2000", "check"))
    assert folder.read_text(near, "data.xlsx")["p"] == [0.9, 0.2, 0.7, 0.4]
    styled = workbook(lambda sheet, book: sheet.write_blank("XFD1048576", None, book.add_format()))
    assert folder.read_text(styled, "data.xlsx")["p"] == [0.9, 0.2, 0.7, 0.4]
    far = workbook(lambda sheet, _: sheet.write("XFD1048576", "check"))
    low = workbook(lambda sheet, _: sheet.write("CQ1048576", "check"))
    for content in (far, low, rewritten(far, b'<dimension ref="A1:XFD1048576"/>', b"")):
        with pytest.raises(DataError, match=r'the sheet "scores" spans too many .* stray cell'):
            folder.read_text(content, "data.xlsx")


@pytest.mark.parametrize(("first_of_march", "from_1904"), [(45717, False), (44255, True)])
def test_serial_dates_among_true_ones(folder, first_of_march, from_1904):
    cells = [first_of_march, datetime(2025, 3, 2), first_of_march + 2.75]
    rows = [["y", "p", "g"], *([1, 0.5, each] for each in cells)]
    options = {"date_1904": from_1904, "default_date_format": "dd/mm/yy"}
    read = folder.read_text(workbook(lambda *_: None, rows, **options), "data.xlsx", slices=DAYS)
    assert read["g"] == [datetime(2025, 3, 1), datetime(2025, 3, 2), datetime(2025, 3, 3, 18)]


def test_serial_dates_in_a_csv_file_are_not_days_since_1970(folder):
    read = folder.read_text("y,p,g\n1,0.5,45717\n1,0.5,20148\n", slices=DAYS)
    assert (read["g"], read[unparsed_column("g")]) == ([date(2025, 3, 1), None], [None, "20148"])
