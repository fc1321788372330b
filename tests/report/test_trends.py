"""What "Over time" draws and says of each run."""

import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from matplotlib.dates import num2date
from matplotlib.figure import Figure

import drift_case
import forecast_case
import metricgate
import ranking_case
import scored_case
from metricgate.core.errors import DataError
from metricgate.outputs.details import Evaluated
from metricgate.outputs.report.page import render
from metricgate.outputs.report.past import read_past
from metricgate.outputs.report.trend_charts import MARKS
from metricgate.outputs.report.trends import trend_section
from metricgate.store import open_store
from synthetic import KEYS, predictions

FORMAT_1 = Path(__file__).parents[1] / "store" / "fixtures" / "format_1" / "results"
BY_GROUP = {"name": "close", "expect": "mape <= limit", "for_each": "g"}
BY_GROUP["limits"] = {"a": "900%", "b": "100%"}


@pytest.fixture
def night(store):
    """Stores a run for a day of March. A refused one gives None."""

    def run(day, frames, waivers=(), **keys):
        evaluations = {"test": {"dataset": "data", **keys}}
        config = {"name": "test", "evaluations": evaluations, "waivers": list(waivers)}
        with suppress(DataError):
            return metricgate.run(config, frames, store=store.location, as_of=f"2026-03-{day:02}")

    return run


@pytest.fixture
def errors(night):
    """A night on which the truth is 1, and the errors of slices a and b are given."""

    def run(day, a, b, truth=1.0, rules=(BY_GROUP,), **keys):
        data = pl.DataFrame({"y": [1.0, truth], "p": [1.0 + a, 1.0 + b], "g": ["a", "b"]})
        keys |= {"rules": list(rules), "metrics": ["mape"], "guards": False}
        return night(day, {"data": data}, **KEYS["regression"], **keys)

    return run


def section_of(run, store, at=0):
    return trend_section(Evaluated.of(run, run.record["evaluations"][at]), read_past(run, store))


def drawn(chart):
    axes = Figure().add_subplot()
    chart.draw(axes)
    return axes


def marks(chart):
    """Each mark's day and value, by what it stands for. One below all ticks has no value."""
    axes, names = drawn(chart), {(x.marker, x.colour): name for name, x in MARKS.items()}
    floor = axes.texts[0].get_position()[1] if axes.texts else None
    return {
        names[key]: [(num2date(x).day, None if y == floor else y) for x, y in line.get_xydata()]
        for line in axes.lines
        if (key := (line.get_marker(), line.get_color())) in names
    }


def rows_of(chart):
    return [" | ".join(row).replace("\xa0", " ") for row in chart.readings.table.rows]


def test_each_night_shows_what_became_of_it(errors, store, opened):
    waiver = {"rule": "close", "until": "2026-03-09", "by": "risk", "reason": "known"}
    errors(1, 8, 0.5)
    errors(2, 8, 0.5, truth=0.0)  # b has no MAPE, and a passes
    errors(3, 8, 2)  # the failing slice has the better value
    errors(4, 8, 2, truth=None)  # refused
    errors(5, 8, 3, waivers=[waiver])
    errors(6, 8, 4, rules=[BY_GROUP | {"severity": "warn"}])
    run = errors(7, 12, 2)
    chart = section_of(run, store).figures[0]
    assert marks(chart) == {
        "failed": [(2, None), (3, 2), (7, 12)],
        "waived": [(5, 3)],
        "warned": [(6, 4)],
    }
    axes = drawn(chart)
    np.testing.assert_array_equal(axes.lines[0].get_ydata(), [0.5, np.nan, 2, np.nan, 3, 4, 12])
    assert [num2date(each[0, 0]).day for each in axes.collections[0].get_segments()] == [4]
    assert rows_of(chart)[1:4] == [
        "2026-03-02 | g=b | undefined | ≤ 1.000 | failed, undefined (1 of 2 checks)",
        "2026-03-03 | g=b | 2 | ≤ 1 | failed (1 of 2 checks)",
        "2026-03-04 |  |  |  | data refused",
    ]
    assert "Failed for g=a on 2026-03-07. Failed for g=b on 2026-03-03." in chart.caption

    shown = opened(run, store)
    figure = shown.page.locator("figure:has(h4:text-is('close'))")
    legend = [text.strip() for text in figure.locator(".legend li").all_text_contents()]
    assert legend == ["limit", "failed", "warned", "waived", "data refused"]
    figure.locator(".chart").press("End")
    assert figure.locator(".tip dd").all_text_contents()[:3] == ["2026-03-07", "g=a", "12"]
    figure.locator("use[style*='--waived']").hover(force=True)
    assert figure.locator(".tip dd").last.text_content() == "waived (1 of 2 checks)"


def test_retries_and_backfills_stand_at_their_own_dates(errors, store):
    errors(3, 1, 0.5)
    errors(3, 1, 5, truth=None)  # a refused retry leaves the first try standing
    errors(2, 1, 5, truth=None)
    errors(2, 1, 5)
    errors(2, 1, 0.75)  # mended
    errors(9, 1, 5)  # a later night
    run = errors(4, 1, 0.125)
    errors(1, 1, 5, truth=None)  # stored after the reported run
    chart = section_of(run, store).figures[0]
    assert [
        (row[0][-1], row[2], row[-1].partition(" (")[0]) for row in chart.readings.table.rows
    ] == [
        ("2", "0.750", "passed"),
        ("3", "0.500", "passed"),
        ("3", "", "data refused"),
        ("4", "0.125", "passed"),
    ]


def test_a_failure_is_marked_in_the_metric_that_failed(errors, store):
    rules = ["mae <= 3 and max_error <= 4"]
    errors(1, 0, 5, rules=rules)
    errors(2, 4, 4, rules=rules)
    charts = section_of(errors(3, 1, 1, rules=rules), store).figures[:2]
    assert {drawn(chart).get_ylabel(): marks(chart) for chart in charts} == {
        "mae": {"failed": [(2, 4)]},
        "max_error": {"failed": [(1, 5)]},
    }


def test_a_rule_that_never_had_a_value_is_drawn(errors, store):
    keys = {"truth": 0.0, "rules": ["mae <= 9 and mape <= 1", "mape <= 1"]}
    errors(1, 1, 1, **keys)
    for chart in section_of(errors(2, 1, 1, **keys), store).figures[:2]:
        assert marks(chart) == {"failed": [(1, None), (2, None)]}
        left, right = drawn(chart).get_xlim()
        assert 1 < right - left < 2


def test_the_unproved_is_told_from_the_violated_for_each_model(night, store):
    y = np.arange(100) % 2
    wrong = {"few": np.arange(100) < 9, "many": np.arange(100) < 40}
    data = pl.DataFrame({"y": y, **{name: y ^ each for name, each in wrong.items()}})
    keys = {
        "task": "binary",
        "truth": "y",
        "models": {name: {"prediction": name} for name in wrong},
    }
    night(1, {"data": data}, **keys)
    run = night(
        2, {"data": data}, rules=[{"expect": "accuracy >= 0.9", "confidence": 0.95}], **keys
    )
    chart = section_of(run, store).figures[0]
    assert marks(chart) == {"failed": [(2, 0.6)], "failed, not proved": [(2, 0.91)]}
    assert "Failed for few on 2026-03-02 (not proved)." in chart.caption
    assert rows_of(chart)[0].endswith("not judged")


def test_metrics_without_a_chart_are_listed_with_their_trend(night, store):
    y = np.arange(20).repeat(4)
    keys = {"task": "multiclass", "truth": "y", "prediction": "p", "metrics": ["accuracy"]}
    for day, misses in enumerate([0, 3, 1], 1):
        data = {"y": y, "p": np.where(np.arange(80) < misses, 1, y)}
        run = night(
            day, {"data": data}, rules=[{"expect": "recall >= 0.5", "per_class": True}], **keys
        )
    section = section_of(run, store)
    assert "Failed for class 0 on 2026-03-02." in section.figures[0].caption
    listed = {row[0]: row[1:] for row in section.listings[0].table.rows}
    assert listed["recall(label='0')"] == ["█▁▆", "0.250", "1.000", "0.750", "+0.500"]


def tagged(seed):
    random = np.random.default_rng(seed)
    return pl.DataFrame(
        {f"{side}_{tag}": random.integers(0, 2, 40) for side in "yp" for tag in "ab"}
    )


def plain(task, rule):
    return lambda seed: {"data": predictions(task, 80, seed)}, KEYS[task], rule, ""


TASKS = {
    "binary": plain("binary", {"expect": "roc_auc > 1"}),
    "multiclass": plain("multiclass", {"expect": "accuracy > 0.99"}),
    "regression": plain("regression", {"expect": "max(mae) < 0.01", "across": "region"}),
    "clustering": plain("clustering", {"expect": "adjusted_rand > 0.99"}),
    "multilabel": (
        lambda seed: {"data": tagged(seed)},
        {"task": "multilabel", "truth": "y_{class}", "prediction": "p_{class}"},
        {"expect": "recall > 0.99", "per_class": True},
        "for class ",
    ),
    "ranking": (
        lambda seed: ranking_case.frames(10, seed=seed),
        ranking_case.KEYS,
        {"expect": "map > 0.99", "for_each": "region"},
        ", region=",
    ),
    "forecast": (
        lambda seed: forecast_case.frames(6, seed=seed),
        forecast_case.KEYS,
        {"expect": "mae < 0.001"},
        "for b ",
    ),
    "scored": (
        lambda seed: scored_case.frames(30, seed),
        scored_case.KEYS,
        {"expect": "mean_score > 0.99"},
        "for new ",
    ),
    "drift": (
        lambda seed: {"data": drift_case.sample(99, seed, 5), "then": drift_case.sample(99, 9)},
        {"task": "drift", "reference": "then", "columns": ["amount", "product"]},
        {"expect": "psi < 0.5", "per_column": True},
        "for column amount",
    ),
}


@pytest.mark.parametrize("task", TASKS)
def test_every_reported_metric_of_every_task_has_a_trend(task, night, store):
    frames, keys, rule, named = TASKS[task]
    runs = [night(day, frames(day), rules=[rule], guards=False, **keys) for day in (1, 2)]
    section = section_of(runs[1], store)
    first, *others = section.figures
    assert named in first.caption
    for day, value in marks(first)["failed"]:
        assert value in runs[day - 1].checks.filter(status="fail")["value"]
    assert {day for day, _ in marks(first)["failed"]} == {1, 2}

    reported = Evaluated.of(runs[1], runs[1].record["evaluations"][0]).metrics
    listed = {row[0] for each in section.listings for row in each.table.rows}
    without = set(reported["metric"]) - listed - {chart.title for chart in others}
    assert without <= {drawn(first).get_ylabel()}
    model = runs[1].record["evaluations"][0]["models"][0]
    own = {"metric": others[0].title, "model": model, "slice": "overall"}
    values = [run.metrics.filter(**own)["value"].item() for run in runs]
    assert drawn(others[0]).lines[0].get_ydata().tolist() == values


def test_a_store_of_format_1_is_drawn_with_its_refused_run(tmp_path):
    store = open_store(shutil.copytree(FORMAT_1, tmp_path / "results"))
    run = store.read("churn", 3)
    assert [row[-1] for row in section_of(run, store).figures[0].readings.table.rows] == [
        "warned, decided nothing",
        "data refused",
        "failed",
    ]
    assert b"Metrics by threshold" in render(run, store)


def test_a_run_that_misses_both_halves_of_a_rule_is_marked_on_both(errors, store):
    rules = ["mae <= 2 and rmse < 3"]
    errors(1, 1, 1, rules=rules)
    errors(2, 2.5, 2.5, rules=rules)
    mae, rmse, *_ = section_of(errors(3, 1, 7, rules=rules), store).figures  # √((1 + 49) / 2) is 5
    assert marks(mae) == {"failed": [(2, 2.5), (3, 4)]}
    assert marks(rmse) == {"failed": [(3, 5)]}
    assert rows_of(rmse)[-1] == "2026-03-03 | 5 | < 3 | failed"
