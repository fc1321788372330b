import random

import polars as pl
import pytest

from metricgate.errors import ConfigError, DataError
from metricgate.sources import unparsed_column

CSV = """y,p,n,zip,shop,day,test,Full Name
1,0.1,1,01234,7,2025-03-01,true,O'Neil
0,0.2,2,10115,8,2025-03-02,false,select
1,0.3,10,,9,2025-03-03,false,x
"""


def kept(folder, where, content=CSV, **keys):
    return folder.read({"path": folder.write("data.csv", content), "where": where}, **keys)["p"]


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("n > 1", [0.2, 0.3]),
        ("N / 4 = 0.5", [0.2]),
        ("n - shop > 0", [0.3]),
        ("zip = '01234'", [0.1]),
        ("zip = 1234", [0.1]),
        ("substr(n, 2, 1) = '0' OR left(day, 10) = '2025-03-01'", [0.1, 0.3]),
        ("zip IS NULL", [0.3]),
        ("shop IN ('7', '9')", [0.1, 0.3]),
        ("shop NOT IN (7, 9)", [0.2]),
        ("shop BETWEEN 8 AND 9 AND y = 1", [0.3]),
        ("day >= '2025-03-02'", [0.2, 0.3]),
        ("day > '2025-03-02T09:00:00Z'", [0.3]),
        ("day = '2025-03-02'", [0.2]),
        ("day < DATE '2025-03-03' - INTERVAL '1 day'", [0.1]),
        ("EXTRACT(day FROM day) = 3 -- a comment", [0.3]),
        ("NOT test", [0.2, 0.3]),
        ("\"Full Name\" IN ('O''Neil', 'select')", [0.1, 0.2]),
        ("CAST(n AS DOUBLE PRECISION) < 2 OR data.n::text = '10'", [0.1, 0.3]),
        ("CASE WHEN p < 0.15 THEN true ELSE lower(\"Full Name\") LIKE 'x%' END", [0.1, 0.3]),
        ("1 = 1", [0.1, 0.2, 0.3]),
    ],
)
def test_where(folder, where, expected):
    assert kept(folder, where) == expected


def test_columns_build_on_each_other_and_where_sees_them(folder):
    columns = {"p": "p * 10", "third": "n * 1.0 / 3", "tag": "shop || '-' || (n + 1)", "one": "1"}
    data = {"path": folder.write("data.csv", CSV), "columns": columns, "where": "p >= 2"}
    read = folder.read(data, weight="third", slices=["tag", "one"])
    assert read.pop("third") == pytest.approx([2 / 3, 10 / 3], rel=1e-15)
    assert read == {"y": ["0", "1"], "p": [2, 3], "tag": ["8-3", "9-11"], "one": [1, 1]}


def test_a_slice_keeps_its_spelling_while_sql_reads_a_number(folder):
    data = {"path": folder.write("data.csv", CSV), "where": "zip < 2000"}
    assert folder.read(data, slices=["zip"])["zip"] == ["01234"]


def test_unsigned_columns_do_not_wrap(folder):
    rows = pl.DataFrame({"y": [1], "a": [1], "b": [3]}).cast(pl.UInt8)
    assert folder.read({"path": folder.write("a.parquet", rows), "columns": {"p": "a - b"}})[
        "p"
    ] == [-2]


def test_a_fraction_after_many_whole_numbers(folder):
    assert kept(folder, "n > 1", "y,p,n\n" + "1,0.1,1\n" * 50_000 + "1,0.2,1.5\n") == [0.2]


def test_where_never_drops_a_row_that_it_could_not_read(folder):
    path = folder.write("data.csv", "y,p,n\n1,0.1,one\n1,0.2,0\n")
    read = folder.read({"path": path, "columns": {"m": "n * 2"}, "where": "m > 0"})
    assert (read["p"], read[unparsed_column("n")]) == ([0.1], ["one"])


def test_a_parameter_stays_text(folder):
    where = "\"Full Name\" = '${who}' OR n = 10"
    assert kept(folder, where, params={"who": "O'Neil"}) == [0.1, 0.3]
    assert kept(folder, where, params={"who": "' OR 'a' = 'a"}) == [0.3]


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ("n IN (SELECT n FROM read_csv('FILE'))", "SELECT is not allowed"),
        ("n IN (FROM 'FILE')", "FROM is not allowed"),
        ("n IN (/**/TABLE x)", "TABLE is not allowed"),
        ("read_csv ('FILE') IS NULL", "not among the functions"),
        ("\"read_csv\"('FILE') IS NULL", "not among the functions"),
        ("true) FROM 'FILE' WHERE (true", "not open"),
        ("n = E'\\'' OR n = 1", "quote is not closed"),
        ("n = 1; DROP x", "is not allowed"),
        ("p > avg(p)", "not among the functions"),
        ("lag(p) OVER (ORDER BY n) > 0", "not among the functions"),
        ("random() < 0.5", "not among the functions"),
        ("day < current_date", "as_of"),
        ("n = 1 adn", "adn"),
        ("n = 1 adn y = 1", "adn"),
        ("n + 1", "not true or false"),
        ("(" * 100 + "true" + ")" * 100, "nested too deep"),
        ("n" + " + n" * 5000 + " > 0", "too long"),
    ],
    ids=lambda value: value[:40],
)
def test_sql_that_is_refused(folder, where, cause):
    with pytest.raises(ConfigError, match=cause):
        kept(folder, where.replace("FILE", str(folder.path / "data.csv")))


def test_an_unknown_column_gets_a_suggestion(folder):
    with pytest.raises(DataError, match=r'no column "shpo"\. Did you mean "shop"'):
        kept(folder, "shpo = 7")


def test_any_text_is_sql_or_an_error(folder):
    words = "n p day ( ) , + - * / = > ' 'a' 1 0.5 and not in is null case end as :: [ ] \" . abs"
    chance = random.Random(3)
    path = folder.write("data.csv", CSV)
    refused = 0
    for _ in range(120):
        tokens = ["(", "n", "+", "1", ")", ">", "2", "and", "p", "is", "null"]
        tokens[chance.randrange(len(tokens))] = chance.choice(words.split())
        where = " ".join(tokens)
        try:
            folder.read({"path": path, "where": where})
        except (ConfigError, DataError):
            refused += 1
    assert 60 < refused < 120


def test_the_longest_sql_allowed_runs(folder):
    assert kept(folder, "n" + " + 1" * 990 + " > 992") == [0.3]
    assert kept(folder, f"n IN ({', '.join(map(str, range(3, 2000)))})") == [0.3]


def test_a_column_can_be_mended_under_its_own_name(folder):
    path = folder.write("data.csv", "y,p\n1,high\n0,low\n")
    columns = {"p": "CASE p WHEN 'high' THEN 0.9 ELSE 0.1 END"}
    assert folder.read({"path": path, "columns": columns}) == {"y": ["1", "0"], "p": [0.9, 0.1]}


def test_nan_is_not_above_every_number(folder):
    path = folder.write("data.csv", "y,p,age\na,0.5,NaN\nb,0.5,30.5\n")
    assert folder.read({"path": path, "where": "age >= 18"})["y"] == ["b"]
    assert folder.read({"path": path, "where": "age IS NULL"})["y"] == ["a"]


def test_the_name_of_the_row_number_is_refused(folder):
    with pytest.raises(ConfigError, match="the name __row is taken"):
        folder.read_text("y,p,__row\n1,0.5,a\n", slices=["__row"])


def test_the_selection_depends_on_the_kept_rows_alone(folder):
    path = folder.write("data.parquet", {"y": [1] * 9, "p": [0.5] * 9, "n": range(9)})

    def selection(where, **batching):
        folder.scan(folder.open({"path": path, "where": where}), **batching)
        return folder.provenance.inputs[0]["selection"]

    assert selection("n > 3") == selection("n >= 4", parts=3, batch_rows=2)
    assert selection("n IN (1, 4)") != selection("n IN (2, 3)")


def test_a_joined_dataset_has_a_selection_of_its_own(folder):
    join = [{"dataset": "late", "key": "id", "fill": {"y": "0"}}]
    data = {"path": folder.write("data.csv", "id,p\n1,0.5\n2,0.5\n"), "join": join}
    path, found = folder.write("late.csv", "id,y,n\n1,1,1\n2,1,2\n"), []
    for where in ("n < 2", "n < 3", "n < 4"):
        folder.read(data, {"late": {"path": path, "where": where}})
        found.append(folder.provenance.inputs[1]["selection"])
    assert found[0] != found[1] == found[2]
