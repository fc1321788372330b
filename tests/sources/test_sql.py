import math
import operator
import pickle
import random
import subprocess
import sys
from datetime import date, datetime
from pathlib import Path

import polars as pl
import pytest

from metricgate.core.errors import ConfigError, DataError
from metricgate.sources import unparsed_column
from metricgate.sources.sql import expressions
from metricgate.sources.sql.syntax import FUNCTIONS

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
        ("substring(n FROM 2 FOR 1) = '0' /* 2 * 5 */", [0.3]),
        ("day - DATE '2025-03-01' > INTERVAL '1 day'", [0.3]),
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
        ("n ^ 2 > 1", r'where: "\^" is not allowed, at character 3'),
        ("n > 1 {# a #}", "is not allowed"),
        ("zip = N'1'", "is not allowed"),
        ("n > 1 /* a", "comment is not closed, at character 7"),
        ("(n > 1", "bracket is not closed"),
        ("n >", 'a value is missing near ">", at character 3'),
        ("CASE WHEN test THEN true", "expected END"),
        ("ELSE", "does not start with a value"),
        ('n::"a""b" > 1', "name of a type"),
        ("n > DATE '2025-03-02'", "compares a time with a number"),
        ("DATE '2025-03-02' < n", "compares a time with a number"),
        ("day BETWEEN n AND shop", "compares a time with a number"),
        ("day - DATE '2025-03-01' > 30", "compares a time with a number"),
        ("CASE day WHEN 1 THEN true END", "compares a time with a number"),
        ("n::int[" * 40 + "1" + "]" * 40, "nested too deep"),
        ("NOT " * 990 + "test", "nested too deep"),
        ("CASE WHEN test THEN " * 190 + "true" + " END" * 190, "nested too deep"),
        ("n IN (" + "1, " * 10_000 + "1)", "over 20,000 terms"),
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


ROW = {"n": 7, "x": 0.5, "s": " ab c", "t": datetime(2025, 3, 9, 4), "l": [1, 2, 6]}
IN_MATH = "acos asin atan cbrt ceil cos degrees exp floor log10 log1p log2 radians sin sqrt tan"
VALUES = {
    **{f"{name}(x)": getattr(math, name)(0.5) for name in IN_MATH.split()},
    "abs(-n) + sign(-x) + ceiling(x) + trunc(2.7)": 7 - 1 + 1 + 2,
    "ln(n) + pi()": math.log(7) + math.pi,
    "log(8, 2)": 3,
    "atan2(x, 2)": math.atan2(0.5, 2),
    "div(n, 2) * 10 + mod(n, 4)": 33,
    "pow(n, 2) + power(2, 3)": 57,
    "round(n / 3, 2)": 2.33,
    "1.0 / 3 + .5": 1 / 3 + 0.5,
    "cast(n AS int8) * 100 + '2'::int unsigned": 702,
    "coalesce(try_cast(s AS double), ifnull(nullif(n, 7), 3))": 3,
    "if(n > 1, greatest(n, 9), 0) + least(n, 2)": 11,
    "upper(trim(s)) || lower('D') || initcap('ef')": "AB CdEf",
    "concat(ltrim(s), rtrim('d '), reverse('ef'))": "ab cdfe",
    "concat_ws('-', left(s, 2), right(s, 1), substr(s, 2, 2), substring(s FROM 5))": " a-c-ab-c",
    "replace(split_part(s, ' ', 2), 'a', '\\')": "\\b",
    "trim(LEADING 'a' FROM 'aba')": "ba",
    "length(s) * 10 + char_length('\\n')": 52,
    "position('b' IN s) * 10 + strpos(s, 'c')": 35,
    "starts_with(s, ' a') AND ends_with(s, 'c') AND regexp_like(s, '\\sc$')": True,
    "s ~ 'ab' AND s ~* 'AB' AND s !~ 'AB' AND s !~* 'z' AND s RLIKE 'b' AND s ILIKE '%C'": True,
    "(n <=> NULL) XOR (n IS DISTINCT FROM NULL)": True,
    "date('2025-03-09')": date(2025, 3, 9),
    "timestamp('2025-03-09 04:00:00') = t": True,
    "extract(day FROM t) + date_part('hour', t)": 13,
    "strftime(date_trunc('month', t), '%d.%m.%Y')": "01.03.2025",
    "strptime('9.3.2025 04:00', '%d.%m.%Y %H:%M') = t": True,
    "strftime(t AT TIME ZONE 'UTC', '%H')": "04",
    "array_get(l, 1) + l[2] + array_length(l) + array_sum(l) + array_mean(l)": 1 + 2 + 3 + 9 + 3,
}


def value(text, row=ROW):
    expression = expressions.parse(text, "here")
    return expressions.evaluate(
        expression, {name: pl.Series([row[name]]) for name in expression.inputs}, 1
    )[0]


@pytest.mark.parametrize(("text", "expected"), VALUES.items())
def test_functions_and_operators_keep_their_meaning(text, expected):
    assert value(text) == (pytest.approx(expected) if isinstance(expected, float) else expected)


def test_every_function_is_tested_and_documented():
    manual = (Path(__file__).parents[2] / "docs/reference" / "joins.md").read_text(encoding="utf-8")
    for name in FUNCTIONS:
        assert any(f"{name}(" in text for text in VALUES), name
        assert f"`{name}`" in manual


def test_generated_arithmetic_agrees_with_python():
    chance = random.Random(5)
    signs = {"+": operator.add, "-": operator.sub, "*": operator.mul}

    def made(depth):
        if not depth:
            return chance.choice([("n", 7), ('"x"', 0.5), ("-3", -3), (".25", 0.25), ("2.", 2)])
        (a, left), (b, right) = made(depth - 1), made(chance.randrange(depth))
        sign = chance.choice(list(signs))
        return chance.choice(
            [
                (f"({a} {sign} {b})", signs[sign](left, right)),
                (f"{a} / (abs({b}) + 1)", left / (abs(right) + 1)),
                (
                    f"CASE WHEN {a} < {b} + 0.001 THEN 1 ELSE {a} END",
                    1 if left < right + 0.001 else left,
                ),
                (f"greatest({a}, -- it's\n{b})::double", max(left, right)),
            ]
        )

    for text, expected in (made(3) for _ in range(150)):
        assert value(text) == pytest.approx(expected), text


@pytest.mark.parametrize(
    ("text", "inputs"),
    [
        ("a > -1 AND 2 <= b AND c * d = e", "a:numeric b:numeric c:numeric d:numeric e:any"),
        ("a NOT IN ('1') OR b BETWEEN 1 AND c OR d LIKE 'x'", "a:quoted b:numeric c:any d:quoted"),
        ("a - b > 1 AND c || d = '1'", "a:any b:any c:any d:quoted"),
        ("a IS NULL OR a = 1 IS TRUE OR a = 'x'", "a:numeric"),
        ("left(a, b) = trim(c) AND abs(d) > 1", "a:text b:any c:text d:any"),
        ('order = date AND late.end = late."a b"', "order:any date:any late.end:any late.a_b:any"),
        ("extract(year FROM day) = CAST(int AS double precision)", "day:any int:any"),
    ],
)
def test_what_stands_beside_a_column_shows_how_to_read_it(text, inputs):
    found = expressions.parse(text, "here").inputs
    assert " ".join(f"{name.replace(' ', '_')}:{use}" for name, use in found.items()) == inputs


@pytest.mark.parametrize(
    ("opening", "closing"), [("(", ")"), ("abs(", ")"), ("CAST(", " AS int)"), ("0 + (", ")")]
)
def test_the_deepest_sql_allowed_runs(opening, closing):
    limit = sys.getrecursionlimit()
    assert value(opening * 40 + "n" + closing * 40) == 7
    assert sys.getrecursionlimit() == limit
    with pytest.raises(ConfigError, match="nested too deep"):
        value(opening * 41 + "n" + closing * 41)


def test_an_expression_keeps_its_text_and_pickles_without_sqlglot():
    expression = expressions.parse(r"s = 'O''N\n -- 1.5' -- why", "here")
    assert expression.sql == r""""s" = 'O''N\n -- 1.5'"""
    assert b"sqlglot" not in pickle.dumps(expression)
    assert pickle.loads(pickle.dumps(expression)) == expression


@pytest.mark.parametrize(("where", "is_imported"), [("", False), (", where: n > 0", True)])
def test_only_a_config_with_sql_imports_sqlglot(tmp_path, where, is_imported):
    (tmp_path / "data.csv").write_text(CSV, encoding="utf-8")
    (tmp_path / "job.yaml").write_text(
        f"name: job\ndatasets: {{data: {{path: data.csv{where}}}}}\n"
        "evaluations: {fit: {dataset: data, task: regression, truth: y, prediction: p}}",
        encoding="utf-8",
    )
    script = "import sys, metricgate; metricgate.run('job.yaml'); print('sqlglot' in sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed.split()[-1] == str(is_imported)
