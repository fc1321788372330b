"""The page at the edges of what a run can hold."""

import subprocess
import sys

import matplotlib
import numpy as np
import polars as pl
import pytest

from harness import evaluate
from metricgate.outputs.report import drawing
from metricgate.outputs.report.page import render
from synthetic import KEYS, predictions

LABELS = {"truth": "y", "prediction": "p"}
EDGES = {
    "one row": ({"y": [1], "p": [0.4]}, KEYS["binary"]),
    "no positives": ({"y": [0, 0], "p": [0.4, 0.6]}, KEYS["binary"]),
    "tied scores": ({"y": [0, 1], "p": [0.5, 0.5]}, KEYS["binary"]),
    "labels alone": ({"y": [0, 1], "p": [0, 0]}, {"task": "binary", **LABELS}),
    "labels and scores": (
        {"y": [0, 1], "p": [0.1, 0.2], "said": [0, 1]},
        {**KEYS["binary"], "prediction": "said"},
    ),
    "no mistake in 20 classes": (
        {"y": range(20), "p": range(20)},
        {"task": "multiclass", **LABELS},
    ),
    "perfect and constant": ({"y": [3.0, 3.0], "p": [3.0, 3.0]}, KEYS["regression"]),
    "huge": ({"y": [1e49, -1e49], "p": [0.0, 1e48]}, KEYS["regression"]),
    "one cluster": ({"y": [1, 1], "p": [1, 1]}, KEYS["clustering"]),
    "more cells than are stored": ({"y": range(51_000), "p": range(51_000)}, KEYS["clustering"]),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("edge", EDGES)
def test_degenerate_data_shows_no_number_that_is_not_one(edge):
    data, keys = EDGES[edge]
    frame = pl.DataFrame(data).with_columns(g=pl.int_range(pl.len()) % 2)
    page = render(evaluate(frame, slices=["g"], confidence=0.9, **keys), None).decode()
    assert "Provenance" in page
    assert not [text for text in (">nan", " nan ", ">inf", ">None") if text in page]


def test_100000_failing_slices_with_long_names_stay_under_3_mb():
    count = 100_000
    names = pl.select(pl.format("{} {}", pl.lit("東京" * 40), pl.int_range(count))).to_series()
    run = evaluate(
        {"y": np.zeros(count), "p": np.arange(count) + 1.0, "g": names},
        metrics=["mae"],
        rules=[{"expect": "mae < 1", "for_each": "g"}],
        **KEYS["regression"],
    )
    page = render(run, None)
    assert len(page) < 3_000_000
    assert page.decode().count("of 100,000 rows. The store has them all.") == 1
    assert f'<td class="text">g={names[-1]}<' in page.decode()  # the worst


def test_charts_past_their_share_of_the_page_are_named_as_left_out(monkeypatch):
    monkeypatch.setattr(drawing, "_MOST_BYTES", 1)
    page = render(evaluate(predictions("regression"), **KEYS["regression"]), None).decode()
    assert (page.count('class="chart"'), page.count("Not drawn")) == (1, 2)


def test_the_reader_s_matplotlib_settings_neither_apply_nor_change():
    run = evaluate(predictions("regression"), **KEYS["regression"])
    usual = render(run, None)
    with matplotlib.rc_context({"text.usetex": True, "axes.linewidth": 9}):
        assert render(run, None) == usual
        assert matplotlib.rcParams["axes.linewidth"] == 9


def test_a_run_without_a_report_imports_neither_library():
    code = "import sys, metricgate.cli.run, metricgate.cli.stored, metricgate.api;"
    code += "sys.exit(bool({'matplotlib', 'jinja2'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
