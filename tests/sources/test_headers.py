import pytest
from xlsxwriter import Workbook

from metricgate.core.errors import DataError
from metricgate.core.job import ReadOptions
from metricgate.sources.formats.readers import Request
from metricgate.sources.small_table import open_table

NAMED = {"columns": ["y", "p"]}
ROWS = {"y": ["1", "0", "1"], "p": [0.95, 0.25, 0.5]}


def unaided(folder, content, name="data.txt", **read):
    """The names and rows as they are found without a config's help, and the same with it."""
    path = folder.write(name, content)

    def read_with(hints):
        reader = open_table(path, ReadOptions(**read), dict.fromkeys(hints, "key")).pieces[0].reader
        batches = reader.batches(Request(range(len(reader.names)), 1000))
        return list(reader.names), [row for batch in batches for row in batch.rows()]

    names, rows = read_with([])
    assert read_with([name for name in names if name][-2:]) == (names, rows)
    return names, rows


def sheet(folder, rows, corner=(0, 0)):
    with Workbook(folder.path / "made.xlsx") as book:
        page = book.add_worksheet()
        for n, row in enumerate(rows, corner[0]):
            page.write_row(n, corner[1], row)
    return (folder.path / "made.xlsx").read_bytes()


@pytest.mark.parametrize(
    "content",
    [
        "1,0.95\n0,0.25\n1,0.5\n",
        "1;0,95\n0;0,25\n1;0,5",
        "  1   0.95 \n  0   0.25 \n  1   0.5 \n",
        "# scores of March\n\n1\t0.95\n0\t0.25\n1\t0.5\n",
        "Scores,\n1,0.95,\n0,0.25,\n1,0.5,\n",
        "Y, p\n1,0.95\ny,p\n0,0.25\n1,0.5\n",
    ],
)
def test_the_config_names_the_columns(folder, content):
    assert folder.read_text(content, read=NAMED) == ROWS


@pytest.mark.parametrize("above", [[], [["Scores"], []], [["y", "p"]]])
@pytest.mark.parametrize("corner", [(0, 0), (2, 1)])
def test_the_config_names_the_columns_of_a_sheet(folder, above, corner):
    content = sheet(folder, [*above, [1, 0.95], [0, 0.25], [1, 0.5]], corner)
    assert folder.read_text(content, "data.xlsx", NAMED) == ROWS
    assert folder.places()[0] == f"row {corner[0] + len(above) + 1}"


def test_a_first_row_with_a_gap_is_no_title(folder):
    assert folder.read_text("a,\nb,0.5\na,0.25\n", read=NAMED)["p"] == [None, 0.5, 0.25]
    assert folder.places()[0] == "line 1"


@pytest.mark.parametrize("cell", ["n/a", "inf", "#DIV/0!", "about 0.5"])
def test_a_first_row_with_a_bad_cell_is_no_header(folder, cell):
    assert folder.read_text(f"a,{cell}\nb,0.5\na,0.25\n", read=NAMED)["y"] == ["a", "b", "a"]


def test_one_named_column(folder):
    assert unaided(folder, "y\nn\ny\ny\n", columns=("y",))[1] == list(zip("ynyy"))
    assert unaided(folder, "y\nn\ny\ny\n")[1] == list(zip("nyy"))
    assert unaided(folder, "New York\nSan Jose\n", columns=("y",))[1] == [
        ("New York",),
        ("San Jose",),
    ]
    assert unaided(folder, "0,5\n0,25\n", columns=("p",), decimal=",")[1] == [("0,5",), ("0,25",)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1,0.5,3\n0,0.5,4\n", "it has 3 columns, but .* names 2"),
        ("1\n0\n", "it has 1 column, but .* names 2"),
        ("1,0.5\n0\n", "line 2 has 1 cell"),
        ("p,y\n0.5,1\n", "it has a header"),
        ("truth,score\n1,0.5\n", "it has a header"),
        ("truth,guess\n" + "a,b\nb,a\n" * 5, "it has a header"),
        ("0,1\n0.3,0.7\n0.6,0.4\n", "it has a header"),
    ],
)
def test_names_that_do_not_fit_the_file_are_refused(folder, content, message):
    with pytest.raises(DataError, match=message):
        folder.read_text(content, read=NAMED)


@pytest.mark.parametrize(
    "content",
    [
        "1,0.95\n0,0.25\n",
        "0,1\n1,1\n0,0\n",
        "0,1,2\n1,1,1\n2,0,2\n3,2,2\n",
        "12,15\n20,19\n",
        "cat,dog\ncat,cat\ndog,dog\n",
        "u1,cat,0.95\nu2,dog,0.5\n",
        "alice,1,0.95\nbob,0,0.5\ncarol,1,0.25\n",
        "2025-03-01,10,12\n2025-03-02,11,14\n",
        "alice,12,15\nbob,10,19\ncarol,20,11\n",
        "alice,0.2,0.8\nbob,0.1,0.9\ncarol,0.6,0.4\n",
        "1,NA\n0,0.5\n",
    ],
)
def test_a_row_of_data_is_never_taken_for_the_header(folder, content):
    with pytest.raises(DataError, match=r"seems to have no header.*read: \{columns"):
        unaided(folder, content)
    with pytest.raises(DataError, match="seems to have no header"):
        folder.read_text(content, truth="1")
    with pytest.raises(DataError, match="seems to have no header"):
        unaided(folder, sheet(folder, [line.split(",") for line in content.split()]), "a.xlsx")


@pytest.mark.parametrize(
    "content",
    [
        "id,0,1,2,label\na,0.5,0.25,0.25,cat\n",
        "id,1,0\na,0.5,0.5\nb,0.1,0.9\n",
        "0,1,2\n0.5,0.25,0.25\n",
        "0,1,2\n0,1,2\n2,1,0\n0,1,2\n1,1,2\n",
        "0,1\n1,0.5\n0,0.25\n",
        "0\n0.5\n0.25\n",
        ",0,1\n0,0,1\n1,1,0\n2,0,0\n",
        "2024,2025\n10,12\n",
        "shop,2025,2024\nnorth,10,12\n",
        "series,0.1,0.5,0.9\nnorth,0.1,0.4,0.7\n",
        "y1,y2\ny3,y4\n",
    ],
)
def test_numbers_may_be_names(folder, content):
    header, *rows = (line.split(",") for line in content.split())
    assert unaided(folder, content) == (header, list(map(tuple, rows)))


def test_a_header_that_looks_like_data_can_be_declared(folder):
    read = unaided(folder, "0,1\n1,1\n0,1\n0,0\n", columns=("0", "1"))
    assert read[1] == [("1", "1"), ("0", "1"), ("0", "0")]


@pytest.mark.parametrize("end", ["", " ", " \r"])
@pytest.mark.parametrize("short", [1, 5, 8])
def test_a_short_row_in_aligned_text_is_a_fault_of_the_file(folder, end, short):
    rows = [f"   1:yes   2:no   {' ' if n < short else '+'}   0.{n + 1}{end}\n" for n in range(9)]
    content = "\n=== Predictions on test data ===\n\n   y   guess error p\n" + "".join(rows)
    for read in (folder.read_text, lambda content: unaided(folder, content)):
        with pytest.raises(DataError, match=r"line 5 has 3 cells, but the header has 4\. Between"):
            read(content)


@pytest.mark.parametrize("note", ["a note", "note", "a note, with a comma"])
def test_a_header_that_is_too_far_down_is_named(folder, note):
    content = f"{note}\n" * 250 + "y,p\n1,0.5\n"
    with pytest.raises(DataError, match="header seems to be row 251, but must be among the first"):
        folder.read_text(content)
    with pytest.raises(DataError, match="header seems to be row 251"):
        folder.read_text(sheet(folder, [[note]] * 250 + [["y", "p"], [1, 0.5]]), "data.xlsx")
    if "," not in note:
        with pytest.raises(DataError, match="header seems to be row 251"):
            unaided(folder, content)


@pytest.mark.parametrize("mark", [" ", "\t", ";"])
@pytest.mark.parametrize(
    "content",
    [
        '"y" "p"\n"1" 1.5 2\n"2" 3 4\n',
        '"y" "p"\n"1" "a" "b"\n"7" "c" "d"\n',
        '"y" "p"\n"Fiat" "a" "b"\n"Volvo" "c" "d"\n',
        '"y" "p"\n"1" "a" "b"\n',
        '"y"\n"1" "a"\n"2" "c"\n',
    ],
)
def test_a_header_that_r_left_one_cell_short(folder, content, mark):
    header, *rows = (line.replace('"', "").split() for line in content.splitlines())
    assert unaided(folder, content.replace(" ", mark)) == (["", *header], list(map(tuple, rows)))


def test_row_names_without_quotes(folder):
    rows = [("1", "a", "b"), ("2", "c", "d")]
    assert unaided(folder, "y p\n1 a b\n2 c d\n") == (["", "y", "p"], rows)
    with pytest.raises(DataError, match="line 2 has 3 cells"):
        unaided(folder, "id,p\n1,0,5\n2,0,25\n")


@pytest.mark.parametrize("note", ["x", 'say ""NA""', "two\nlines"])
def test_a_bare_na_is_missing_where_all_text_is_quoted(folder, note):
    content = f'"y","n","note"\nNA,1e-04,"{note}"\n"NA",TRUE,"NAN"\nNA,NA,NA\n'
    assert unaided(folder, content)[1] == [
        (None, "1e-04", note.replace('""', '"')),
        ("NA", "TRUE", "NAN"),
        (None, None, None),
    ]


@pytest.mark.parametrize("header", ["y,z", '"y","z"'])
def test_a_bare_na_is_a_word_beside_other_bare_words(folder, header):
    assert unaided(folder, f'{header}\nNA,"a, b"\nEU,"c"\n')[1] == [("NA", "a, b"), ("EU", "c")]
