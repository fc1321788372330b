"""Who answers for a check, and what to do about it, in every output."""

from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

LINK = "https://wiki.example/run_books/" + "recall-" * 12 + "?a=1&b=(2)"
CONFIG = """\
owner: platform
datasets: {scored: scored.csv}
evaluations:
  churn:
    task: binary
    truth: label
    score: p
    rules:
      - {name: finds all, expect: recall >= 0.9, owner: "@risk", runbook: "RUNBOOK"}
      - {name: accurate, expect: accuracy >= 0.99, severity: warn}
      - {name: ranks, expect: roc_auc >= 0.6, owner: nobody to call}
"""


@pytest.fixture
def outputs(project, metricgate):
    def run(runbook):
        Path("churn.yaml").write_text(CONFIG.replace("RUNBOOK", runbook))
        ended = metricgate("run churn.yaml --junit j.xml --markdown c.md --report r.html")
        assert ended.code == 1
        return ended.out, MarkdownIt().render(Path("c.md").read_text()), Path("r.html").read_text()

    return run


def test_they_are_stored_and_shown_beside_what_did_not_pass(outputs, metricgate):
    terminal, comment, page = outputs(LINK)
    assert f"      Owner: @risk\n      Runbook: {LINK}\n" in terminal
    for text in (terminal, comment):
        assert "Owner: platform" in text
        assert "nobody to call" not in text
    assert "@\N{WORD JOINER}risk" in comment
    for html in (comment, page):
        assert f'<a href="{LINK.replace("&", "&amp;")}"' in html
    failure = ElementTree.parse("j.xml").find(".//failure")
    assert failure.text.endswith(f"Owner: @risk | Runbook: {LINK}")
    stored = {each["rule"]: each for each in metricgate("show churn.yaml --json").json["checks"]}
    assert (stored["finds all"]["owner"], stored["finds all"]["runbook"]) == ("@risk", LINK)
    assert (stored["accurate"]["owner"], stored["accurate"]["runbook"]) == ("platform", None)


@pytest.mark.parametrize("runbook", ["javascript:alert(1)", "https://a.example/> [b](c)"])
def test_only_a_web_address_is_a_link(outputs, runbook):
    _, comment, page = outputs(runbook)
    assert "<a " not in comment
    assert "noreferrer" not in page
    assert f"Runbook: <bdi>{runbook.replace('>', '&gt;')}</bdi>" in page
