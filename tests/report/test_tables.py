"""Filtering, sorting and printing tables, in Chromium and in Firefox."""

import numpy as np
import polars as pl
import pytest

from harness import evaluate
from synthetic import KEYS, predictions

NAMES = ".choice td:first-child"


@pytest.fixture(params=["chromium", "firefox"])
def read(request, opened):
    def open_(run):
        shown = opened(run)
        return (
            shown if request.param == "chromium" else request.getfixturevalue("firefox")(shown.path)
        )

    return open_


def test_a_filter_and_an_order_are_told_on_the_screen_and_on_paper(read):
    shop = np.arange(150)  # its error is its number
    data = {"y": shop * 0.0, "p": shop * 1.0, "shop": shop}
    reader = read(evaluate(data, metrics=["mae"], slices=["shop"], **KEYS["regression"]))
    assert reader.texts(".choice h4") == ["150 slices worst mae first"]
    assert "Onlythefirst100of150rowsareprinted." in reader.printed()

    reader.fill(".choice input", "  Shop=1 ")
    holding = [f"shop={n}" for n in range(149, 1, -1) if str(n).startswith("1")]
    assert reader.texts(NAMES) == ["shop=1", *holding]
    assert reader.texts(".choice .order") == ["exact matches first, then worst mae first"]
    assert reader.texts(".choice .matches") == ["Filtered by “Shop=1”: 61 of 150 rows."]
    paper = reader.printed().partition("Filteredby“Shop=1”:61of150rows.")[2]
    assert all(name in paper for name in holding)  # shop=10 was the 140th row
    assert "Onlythefirst" not in paper and "shop=2" not in paper

    assert reader.each(".choice .scroll", "(x.scrollTop = 300, x.scrollTop)") == [300]
    reader.click(".choice th button")
    assert reader.each(".choice .scroll", "x.scrollTop") == [0]
    assert reader.texts(".choice h4") == ["150 slices by slice, A to Z"]
    assert reader.texts(NAMES) == ["shop=1", *holding[::-1]]


def test_five_models_fit_on_paper_and_their_verdict_on_a_phone(read):
    names = [f"gradient_boosting_v{n}" for n in range(5)]
    frame = predictions("regression").with_columns(
        (pl.col("p") + 3 * n).alias(name) for n, name in enumerate(names)
    )
    run = evaluate(
        frame,
        task="regression",
        truth="y",
        models={name: {"prediction": name} for name in names},
        baseline=names[0],
        metrics=["mae"],
        slices=["region"],
        confidence=0.95,
        rules=["mae <= 1"],
    )
    reader = read(run)
    paper = reader.printed()
    for value, low, high in run.metrics.filter(metric="mae").select("value", "low", "high").rows():
        assert f"{value:.3f}[{low:.3f},{high:.3f}]" in paper
    assert reader.texts(".part") == []

    reader.narrow()
    ends = reader.each("#part-1-1 td.status", "x.getBoundingClientRect().right")
    assert max(ends) < 360


def test_long_findings_break_no_number_on_paper(opened):
    rule = {"name": "no region is far behind all the others", "for_each": "region"}
    rule["expect"] = "mae <= 0.5 * overall.mae"
    shown = opened(
        evaluate(predictions("regression"), rules=[rule], **KEYS["regression"]), width=690
    )
    shown.page.emulate_media(media="print")
    lines = "(r => (r.selectNodeContents(x), r.getClientRects().length))(new Range())"
    assert set(shown.each("#checks td:not([class]):not(:empty)", lines)) == {1}
