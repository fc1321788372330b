import csv
import gzip
import io
import random

import polars as pl
import pytest

from metricgate.core.errors import DataError
from metricgate.sources import ROW, unparsed_column
from metricgate.sources.formats import text

CLEAN = "y,p,region\nyes,0.9,Zürich\nno,0.25,NA\nNone,1,\n"
EXPECTED = {"y": ["yes", "no", "None"], "p": [0.9, 0.25, 1.0], "region": ["Zürich", "NA", None]}
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def zstd(content):
    buffer = io.BytesIO()
    pl.read_csv(content.encode(), infer_schema=False).write_csv(buffer, compression="zstd")
    return buffer.getvalue()


FORMS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": GERMAN,
    "quoted decimal commas": CLEAN.replace("0.9", '"0,9"').replace("0.25", '"0,25"'),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "UTF-16 without BOM": CLEAN.encode("utf-16-le"),
    "UTF-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "UTF-32": CLEAN.encode("utf-32"),
    "accents apart": CLEAN.replace("ü", "u\u0308"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "CRCRLF": CLEAN.replace("\n", "\r\r\n"),
    "no last newline": CLEAN.rstrip("\n"),
    "title": "Scores; week 3, final\nregion\n\n" + CLEAN,
    "separator line": "sep=;\n" + GERMAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,\n  \n"),
    "spaces": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "spaces around quotes": 'y, p, region\n "yes" , "0.9", "Zürich"\n"no", 0.25, NA\nNone, 1, ""\n',
    "header case": CLEAN.replace("y,p,region", "Y, P ,REGION"),
    "starts at B3": ",,,\n,,,\n" + "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "trailing separators": CLEAN.replace("\n", ",\n").replace("region,", "region"),
    "header again": CLEAN.replace("no,", "y,p,region\nno,"),
    "header again, after a BOM": CLEAN.replace("no,", "\ufeffy,p,region\nno,"),
    "header again, in capitals": CLEAN.replace("no,", "Y,P,Region\nno,"),
    "pandas": ",y,p,region\n0,yes,0.9,Zürich\n1,no,0.25,NA\n2,None,1.0,\n",
    "R": '"y" "p" "region"\n"1" "yes" 0.9 "Zürich"\n"2" "no" 0.25 "NA"\n"3" "None" 1 ""\n',
    "gzip": gzip.compress(CLEAN.encode()),
    "zstd": zstd(CLEAN),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_way_to_save_a_table_gives_the_same_rows(folder, form):
    assert folder.read_text(FORMS[form], slices=["region"]) == EXPECTED
    assert folder.rows[ROW].to_list() == [0, 1, 2]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "it is empty"),
        (" \n\n", "it is empty"),
        ("y,p\n", "a header but no rows"),
        ("y,p\n,\n\n", "a header but no rows"),
        ("y,p,z\n1,0.5,a\n1,0.", "line 3 has 2 cells, but the header has 3"),
        ("y,p,z\n1,0.5,a\n1,0,5,a\n", "line 3 has 4 cells, but the header has 3"),
        ("y,p\n1,0,5\n0,0,2\n", "line 2 has 3 cells"),
        ('y,p,z\n1,0.5,"a,b"\n1,0.5\n', "line 3 has 2 cells"),
        ("y,p,z\n1,0.5\n1,0.5,a,b\n", "line 2 has 2 cells"),
        ('y,p,z\n1,0.5,"a\n0,0.1,b\n', "line 2 has a quote that is not closed"),
        ('y,p,z\n1,0.5,"a\n0,0.1,"b"c"\n', "line 2 has a quote that is not closed"),
        ("y,p\n1,0.5\np,y\n0.5,1\n", "the columns in another order"),
        ("y,p,p\n1,0.5,0.6\n", 'several columns are named "p"'),
        ("y,prob\n1,0.5\n", 'there is no column "p". It has "y", "prob"'),
        ("1,0.5\n0,0.2\n", "it seems to have no header"),
        (random.Random(1).randbytes(500), "binary"),
        (b"y,p\n1,0.5\n" * 40_000 + bytes(100), "damaged or binary"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "ended before"),
        (zstd(CLEAN)[:-5], "ended before"),
        (CLEAN.encode("utf-16")[:-1], "cut off"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_broken_file_is_refused_with_the_cause(folder, content, cause):
    with pytest.raises(DataError, match=r"^data\.csv") as refusal:
        folder.read_text(content)
    assert cause in str(refusal.value)


@pytest.mark.parametrize(
    ("word", "encoding"),
    [("sí", "cp1252"), ("Łódź", "cp1250"), ("Июль", "cp1251"), ("東京", "sjis")],
)
@pytest.mark.parametrize("rows_before", [0, 100_000])
def test_a_code_page_is_never_guessed(folder, word, encoding, rows_before):
    content = "y,p\n" + "no,0.5\n" * rows_before + f"{word},0.5\n"
    with pytest.raises(DataError, match=r"is not utf-8 text near .* read: \{encoding:"):
        folder.read_text(content.encode(encoding))
    assert folder.read_text(content.encode(encoding), read={"encoding": encoding})["y"][-1] == word
    assert folder.read_text(content)["y"][-1] == word


def test_rows_are_placed_by_their_line(folder):
    folder.read_text('title\n\ny,p,note\n1,0.5,"two\nlines"\n\n0,0.5,\n0,0.1,5" disk\n')
    assert folder.places() == ["line 4", "line 7", "line 8"]


def test_text_in_a_number_column_is_handed_on_and_na_is_missing(folder):
    assert folder.read_text("y,p\n1,NA\n0,high\n1,0.5\n") == {
        "y": ["1", "0", "1"],
        "p": [None, None, 0.5],
        unparsed_column("p"): [None, "high", None],
    }
    assert folder.source.expected("p") == "a number"


@pytest.mark.parametrize("seed", range(25))
def test_any_cells_survive_any_block_size(folder, monkeypatch, seed):
    chance = random.Random(seed)
    monkeypatch.setattr(text, "HEAD_BYTES", 200)
    monkeypatch.setattr(text, "BLOCK_BYTES", chance.randint(1, 150))
    cells = ["a", "", "b,c", "d;e", 'say "x"', "two\nlines", "é", "007", "x\ty", '"', 'a", "b']
    rows = [[chance.choice("01"), chance.random(), chance.choice(cells)] for _ in range(40)]
    out = io.StringIO()
    quoting = chance.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(out, delimiter=chance.choice(",;\t"), quoting=quoting)
    writer.writerow(["y", "p", "note"])
    lines = []
    for row in rows:
        out.write("\r\n" * (chance.random() < 0.1))
        lines.append(f"line {out.getvalue().count(chr(10)) + 1}")
        writer.writerow(row)
    read = folder.read_text(out.getvalue(), slices=["note"])
    assert list(zip(*read.values(), strict=True)) == [(y, p, n or None) for y, p, n in rows]
    assert folder.places() == lines


def test_a_totals_row_is_never_taken_for_data(folder):
    keys = {"task": "regression", "score": None, "prediction": "p"}
    rows = "shop,y,p\na,10,11\nb,20,19\nc,40,42\n"
    path = folder.write("data.csv", rows + "Gesamt,70,72\n")
    with pytest.raises(DataError, match="line 5 is the sum of the rows above"):
        folder.read(path, **keys)
    assert folder.read({"path": path, "where": "shop <> 'Gesamt'"}, **keys)["y"] == [10, 20, 40]
    assert folder.read_text(rows + "d,70,71\n", **keys)["y"] == [10, 20, 40, 70]


@pytest.mark.parametrize("end", ["\r\r\n", "\n\n", "\r\n\r\n"])
def test_line_ends_never_stick_to_a_label(folder, end):
    assert folder.read_text(end.join(["p,y", "0.5,a", "0.25,b", ""]))["y"] == ["a", "b"]


def test_a_damaged_file_is_refused_or_read_as_the_csv_module_reads_it(folder):
    chance = random.Random(7)
    outcomes = set()
    for _ in range(80):
        body = list('a,b,c\n"d,e",f,\ng,"h""i",j\nk,l,"m\nn"\n')
        for _ in range(chance.randint(1, 3)):
            body[chance.randrange(len(body))] = chance.choice(["", ",", '"', "\n", "\n\n", "x"])
        body = "".join(body)
        keys = {"task": "clustering", "score": None, "prediction": "p", "slices": ["z"]}
        try:
            read = folder.read_text("y,p,z\n" + body, **keys)
        except DataError:
            outcomes.add("refused")
            continue
        outcomes.add("read")
        rows = [[cell.strip() or None for cell in row] for row in csv.reader(io.StringIO(body))]
        assert not any(any(row[3:]) for row in rows), body
        expected = [tuple(row[:3]) for row in rows if any(row)]
        assert list(zip(*read.values(), strict=True)) == expected, body
    assert outcomes == {"read", "refused"}


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        (r'"a \"b\", c\\d"', r'a "b", c\d'),
        (r'"5\" tv"', '5" tv'),
        (r'"12\""', '12"'),
        (r'"\""', '"'),
        (r'"C:\data\"', "C:\\data\\"),
        (r'"a\""b"', r"a\"b"),
    ],
)
def test_quotes_as_spark_escapes_them_and_as_others_do(folder, cell, text):
    assert folder.read_text(f"y,p\n{cell},0.5\n") == {"y": [text], "p": [0.5]}


def test_a_tiny_file_may_end_on_a_sum_by_chance(folder):
    keys = {"task": "regression", "score": None, "prediction": "p"}
    assert folder.read_text("y,p\n1,1\n2,2\n3,3\n6,6\n", **keys)["y"] == [1, 2, 3, 6]
    for rows in ("1,2\n2,1\n3,3\n6,6\n", "2,2\n" * 10 + "20,20\n"):
        with pytest.raises(DataError, match="is the sum of the rows above"):
            folder.read_text("y,p\n" + rows, **keys)
