import csv
import io
import json
from xml.etree import ElementTree

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from metricgate.outputs import markdown
from metricgate.outputs.blocks import Column, Item, Paragraph, Table, Verdict
from metricgate.outputs.export import run_json, to_csv
from metricgate.outputs.junit import to_junit
from metricgate.outputs.summary import comment_page
from outputs import made

ODD_TEXT = "<b>&\"'|\x00\x1b[31m\x7f\x9b\ufffe]]> é😀"
ODD_TEXT_SHOWN = "<b>&\"'|\\x00\\x1b[31m\\x7f\\x9b\\ufffe]]> é😀"


def junit(*results, strict=False):
    return ElementTree.fromstring(to_junit([("churn.yaml", each) for each in results], strict))


def totals(element):
    skipped = sum(int(suite.get("skipped")) for suite in element.iter("testsuite"))
    return [*(int(element.get(key)) for key in ("tests", "failures", "errors")), skipped]


def test_junit(snapshot):
    assert to_junit([("churn.yaml", made.typical())]) == snapshot


def test_junit_fails_a_warning_only_when_strict():
    assert totals(junit(made.typical())) == [7, 1, 0, 2]
    assert totals(junit(made.typical(), strict=True)) == [7, 2, 0, 2]


def test_junit_has_a_suite_for_each_config_and_an_error_where_there_is_no_verdict():
    root = junit(made.contest(), Verdict("error", "no such file"))
    assert [totals(each) for each in (root, *root)] == [[3, 0, 1, 0], [2, 0, 0, 0], [1, 0, 1, 0]]
    assert root.find(".//error").get("message") == "no such file"


def test_junit_lists_the_worst_of_very_many_checks_and_counts_the_rest():
    failures = junit(made.many_slices(3000)).findall(".//failure")
    assert failures[0].text == "recall is 0.000."
    assert [len(failures), failures[-1].text] == [1001, "500 more checks with the status fail."]


def test_junit_keeps_odd_text_as_text():
    assert junit(made.with_text(ODD_TEXT)).find(".//failure").text == ODD_TEXT_SHOWN


def test_markdown(snapshot):
    assert markdown.draw(comment_page([made.typical(), made.contest()])) == snapshot


def test_markdown_fits_a_comment_and_keeps_every_verdict():
    page = markdown.draw(comment_page([made.with_text("x" * 5000)] * 12))
    assert len(page) < 65_536
    assert page.count("**FAIL**") == 12
    assert "too long for a comment" in page


PIECES = [*"\\`*_[]()<>|&~$#!-+=:.@1a ", "&amp;", "<b>", "1. ", "---", "http://x.example"]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), min_size=1).map("".join).filter(str.strip))
def test_markdown_shows_any_text_as_that_text(text):
    blocks = [Paragraph(text), Item("pass", "x", [text]), Table([Column(text)], [[text]])]
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(markdown.draw(blocks))
    inline = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for children in inline for child in children} == {"text"}
    shown = ["".join(child.content for child in each).replace("\u2060", "") for each in inline]
    assert shown == [text.strip(), "pass: x", *[text.strip()] * 3]


def test_markdown_neither_mentions_nor_links():
    escaped = markdown.escape("@team #12 https://x.example www.x.example")
    assert escaped == r"@&#8288;team \#&#8288;12 https\://x.example www\.x.example"


def test_json_is_one_line_of_ascii_that_keeps_every_character():
    text = run_json(made.with_text(ODD_TEXT))
    assert text.isascii() and text.isprintable()
    parsed = json.loads(text)
    assert parsed["name"] == parsed["checks"][0]["message"] == ODD_TEXT
    assert [row["value"] for row in parsed["metrics"]] == [0.5, None, 0.25, 0.75]


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        ("=1+1", "'=1+1"),
        ("  +A1", "'  +A1"),
        ("@SUM(A1)", "'@SUM(A1)"),
        ("-1+A1", "'-1+A1"),
        ("a;=A1", "a;'=A1"),
        ("\t=A1", "\\t=A1"),
        ("-1", "-1"),
        ("region=EU, é", "region=EU, é"),
    ],
)
def test_csv_is_inert_in_a_spreadsheet(text, cell):
    table = pl.DataFrame({"text": [text, None], "list": [[text], []], "value": [-0.5, None]})
    rows = list(csv.reader(io.StringIO(to_csv(table))))
    assert rows == [["text", "list", "value"], [cell, cell, "-0.5"], ["", "", ""]]


def test_junit_has_an_error_for_a_run_whose_data_was_refused():
    run = made.made_run(status="error", errors=["p must be between 0 and 1."])
    (error,) = ElementTree.fromstring(to_junit([("churn.yaml", run)])).iter("error")
    assert error.text == "p must be between 0 and 1."
