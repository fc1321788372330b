import math
import operator

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from metricgate.core.errors import ConfigError
from metricgate.language import map_references, parse, references, render, to_polars
from metricgate.language.arrays import calculate
from metricgate.language.nodes import Call, Comparison, Logic, MetricUse, Number

seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)


def value(text, **columns):
    frame = pl.DataFrame([columns], dict.fromkeys(columns, pl.Float64))
    return frame.select(to_polars(parse(text), lambda leaf: pl.col(render(leaf)))).item()


def test_prefixes_and_arguments():
    assert parse("run(as_of='-7d').overall.best_threshold(metric=fbeta(beta=2))") == MetricUse(
        Call("best_threshold", (("metric", Call("fbeta", (("beta", 2),))),)),
        (Call("run", (("as_of", "-7d"),)), Call("overall")),
    )


def test_percent_is_kept_as_written_but_not_in_text_or_arguments():
    text = "slice(cut='10%').precision(recall=80%) >= 1000% - 0.07%"
    assert render(parse(text)) == text.replace("80%", "0.8")


def test_a_chain_is_two_comparisons():
    lift = MetricUse(Call("lift"))
    links = Comparison("<", Number(1), lift), Comparison("<=", lift, Number(2))
    assert parse("1 < lift\n  <= 2") == Logic("and", links)


def test_references_are_listed_once_and_can_be_replaced():
    tree = parse("a + abs(b) > min(a)")
    assert [str(reference) for reference in references(tree)] == ["a", "b"]
    assert render(map_references(tree, lambda _: Number(1.5))) == "1.5 + abs(1.5) > min(1.5)"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 + 2 * 3 - 4 / 8", 6.5),
        ("abs(1 - 3) * -2", -4),
        ("0.7 >= 0.8 - 0.1", True),
        ("0.7 < 0.8 - 0.1", False),
        ("0.1 + 0.2 == 0.3", True),
        ("0.1 + 0.2 > 0.3", False),
        ("0.1 + 0.2 != 0.3", False),
        ("1e9 * (0.1 + 0.2) <= 3e8", True),
        ("0.799999999 >= 0.8", False),
        ("1 > 2 or 2 > 1", True),
        ("1 > 2 and 2 > 1", False),
        ("80%", 0.8),
        ("1.1%", 0.011),  # 1.1 / 100 is another float
        ("-.5 % + 1e2%", 0.995),
        ("50% - 2", -1.5),
        ("5%<6%and 1<2", True),
        ("ln(8) / ln(2)", 3),
        ("sqrt(0) + sqrt(2.25)", 1.5),
        ("ln(0) < 1", None),
        ("ln(-1) < 1", None),
        ("sqrt(-1) != 1", None),
        ("0 / 0 >= 0.8", None),
        ("1 / 0 >= 0.8", None),
        ("1 / (1 / 0) < 1", None),
        ("1e308 * 10 > 0", None),
    ],
)
def test_values(text, expected):
    assert value(text) == expected


@pytest.mark.parametrize("undefined", [None, math.nan, math.inf, -math.inf])
@pytest.mark.parametrize("text", ["a > 0 or 1 > 0", "a > 0 and 0 > 1", "a != 0", "0 * a", "1 / a"])
def test_undefined_spreads(text, undefined):
    assert value(text, a=undefined) is None


def test_unsigned_counts_do_not_wrap():
    counts = pl.DataFrame({"fp": [1], "fn": [3]}, {"fp": pl.UInt32, "fn": pl.UInt32})
    assert counts.select(to_polars(parse("fp - fn"), lambda leaf: pl.col(str(leaf)))).item() == -2


def test_a_deep_expression_stays_small():
    assert value(" + ".join("a" * 60), a=1) == 60


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "empty"),
        ("recall >= 80j", "`80j` is not a number"),
        ("recall% >= 80", "invalid syntax"),
        ("rows % 2 == 0", "not allowed"),
        ("recall >= 80%%", "invalid syntax"),
        ("recall ** 2%", r"`recall \*\* 2%` is not allowed"),
        ("precision(top=200%)", "`200%` is more than"),
        ("ln(recall, 2)", "one value"),
        ("recall => 0.8", "Write >= or <="),
        ("recall = 0.8", "write =="),
        ("recall >= 0,8", "decimals with a point"),
        ("recall > 0.8 && f1 > 0.8", "and, or"),
        ("recall and f1 > 0.8", "comparison of its own"),
        ("(recall > 0.8) + 1", "is a condition"),
        ("recall > 0.8 # and\n f1 > 0.8", "comment"),
        ("fbeta(2)", "a name for each argument"),
        ("fbeta(beta=1, beta=2)", "once"),
        ("f(a=g(b=h(c=1)))", "nests calls too deeply"),
        ("min(recall, f1)", "one value"),
        ("recall ** 2", "not allowed"),
        ("recall > 'high'", "is text"),
        ("recall > 1e999", "too large"),
        ("True", "not allowed"),
        ("[x for x in y]", "not allowed"),
        ("-" * 100 + "a", "nested"),
        ("-" * 3900 + "a", "nested"),
        ("(" * 1000 + "a" + ")" * 1000, "nested"),
        ("a + " * 2000 + "a", "the limit is 4,000"),
        (r"recall(label='\ud800')", "not text"),
    ],
    ids=lambda text: text[:30],
)
def test_refusals(text, said):
    with pytest.raises(ConfigError, match=said):
        parse(text)


TOKENS = [*"ab0.,=<>+-*/()'\"\\#\n[{", "abs", "min", "limit", " and ", " or ", "1e9", "x=", "not "]
TOKENS += ["%", "j", "ln"]


@settings(seeded, max_examples=600)
@given(st.text() | st.lists(st.sampled_from(TOKENS), max_size=12).map("".join))
def test_any_text_parses_or_is_a_config_error(text):
    try:
        tree = parse(text)
    except ConfigError as error:
        assert str(error).startswith("cannot read")
    else:
        assert render(parse(render(tree))) == render(tree)


OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


def combined(left, symbol, right):
    defined = None not in (left[1], right[1]) and (symbol != "/" or right[1] != 0)
    result = OPERATIONS[symbol](left[1], right[1]) if defined else None
    return f"({left[0]} {symbol} {right[0]})", result


formulas = st.recursive(
    st.sampled_from([("a", 2.0), ("0", 0.0), ("-4", -4.0), ("0.5", 0.5)]),
    lambda inner: st.builds(combined, inner, st.sampled_from("+-*/"), inner),
    max_leaves=8,
)


@seeded
@given(formulas)
def test_arithmetic_agrees_with_python_and_survives_printing(formula):
    text, expected = formula
    assert parse(render(parse(text))) == parse(text)
    assert value(text, a=2.0) == pytest.approx(expected)


@pytest.mark.parametrize(
    "text", ["a / b", "1 / (1 / a)", "ln(a) * 0", "sqrt(a - b)", "-abs(a) + 2 * b", "1 / b / 0 + a"]
)
def test_arrays_and_polars_agree_on_what_is_undefined(text):
    edges = [-1.0, 0.0, 0.5, 1e308, math.inf, math.nan]
    frame = pl.DataFrame([(a, b) for a in edges for b in edges], ["a", "b"], orient="row")
    expected = frame.select(to_polars(parse(text), lambda leaf: pl.col(render(leaf)))).to_series()
    found = calculate(parse(text), lambda leaf: frame[render(leaf)].to_numpy())
    np.testing.assert_allclose(found, expected.to_numpy())
