"""What a reader does with the page of each task, in Chromium and in Firefox."""

import re

import pytest

import metricgate
from task_cases import TASKS, case

CURVES = ["ROC curve", "Precision against recall"]
CHARTS = {
    "binary": [*CURVES, "Calibration"],
    "multiclass": [*CURVES, "Calibration"],
    "multilabel": CURVES,
    "regression": ["Residuals against prediction", "Spread of residuals"],
    "clustering": [],
    "ranking": ["ndcg by k"],
    "forecast": ["Error by horizon", "Coverage against level"],
    "scored": ["pass@k by k"],
    "drift": ["amount"],
}


def lightness(reader, selector, css):
    colour = reader.each(selector, f"getComputedStyle(x).{css}")[0]
    return sum(map(int, re.findall(r"\d+", colour)[:3])) / 765


def read_a_chart(reader, run, metric):
    """The plot of the rule's metric, whose first reading is the worst region's."""
    chart = f'.chart[aria-label="{metric} by region"]'
    figure = f"figure:has(> {chart})"
    behind = reader.each(f"{figure} tbody tr", "[...x.cells].map(c => c.textContent.trim())")
    values = run.metrics.filter(metric=metric).select("slice", "value").rows()
    stored = {(name, f"{value:.3f}") for name, value in values}
    assert all(any((row[0], cell) in stored for cell in row) for row in behind)

    readings = [list(filter(None, row)) for row in behind]
    reader.press_right(chart)
    assert reader.texts(f"{figure} .tip dd") in readings[1:]
    reader.each(chart, "void x.blur()")
    assert reader.texts(f"{figure} .tip dd") == []
    reader.hover(chart)
    assert reader.texts(f"{figure} .tip dd") in readings


def choose_a_metric(reader, run, metric):
    reader.choose(".choice select", metric)
    assert metric in reader.texts(".choice .order")[0]
    rows = reader.each(".choice tbody tr", "[...x.cells].map(c => c.textContent.trim())")
    shown = {row[0]: row for row in rows}
    for name, value in run.metrics.filter(metric=metric).select("slice", "value").rows():
        assert name == "overall" or f"{value:.3f}" in shown[name]


@pytest.mark.parametrize("task", TASKS)
def test_a_reader_finds_the_verdict_and_every_value(task, store, opened, firefox):
    for day in (1, 2):
        frames, keys, metric, other, rule = case(task, seed=day)
        config = {"name": "test", "evaluations": {"test": keys}}
        run = metricgate.run(config, frames, store=store.location, as_of=f"2026-03-0{day}")
    worst = run.checks.filter(rule=rule)["value"].sort(descending="<" in rule)[0]
    chromium = opened(run, store)
    assert lightness(chromium, "html", "backgroundColor") == 1
    assert chromium.page.locator(".finding.fail").first.bounding_box()["y"] < 300
    chromium.page.emulate_media(color_scheme="dark")

    for reader in (chromium, firefox(chromium.path)):
        assert reader.texts(".verdict") == ["Failed"]
        assert reader.texts(".finding.fail .found")[0] == f"{worst:.3f}"
        assert run.record["inputs"][0]["sha256"] in reader.texts("#provenance td")
        assert len(ids := reader.each("[id]", "x.id")) == len(set(ids))
        assert {*CHARTS[task], rule} <= set(reader.each(".chart", "x.ariaLabel"))
        places = reader.each(".chart", "JSON.parse(x.dataset.places).length")
        assert places == reader.each(".behind tbody", "x.rows.length") and all(places)
        assert lightness(reader, "html", "backgroundColor") < 0.15
        assert min(lightness(reader, "h1", "color"), lightness(reader, ".chart text", "fill")) > 0.6

        read_a_chart(reader, run, metric)
        choose_a_metric(reader, run, other)
        reader.narrow()
        assert not reader.is_wider_than_the_screen()

    paper = chromium.printed()
    for text in ("Failed", f"{worst:.3f}", *CHARTS[task], *chromium.texts(".choice td")):
        assert "".join(text.split()) in paper
