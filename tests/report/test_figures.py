"""The numbers that the page works out itself, and those that its charts draw."""

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from sklearn import metrics as sk

from harness import evaluate
from metricgate.metrics import registry
from metricgate.outputs.details import Evaluated
from metricgate.outputs.report.checks import findings
from metricgate.outputs.report.overall import trivial_values
from metricgate.outputs.report.past import read_past
from metricgate.outputs.report.slices import slice_sections
from metricgate.outputs.report.trends import trend_section
from synthetic import CLASSES, KEYS, predictions


def evaluated(run):
    return Evaluated.of(run, run.record["evaluations"][0])


def first_section(evaluated):
    return next(iter(evaluated.details.sections(evaluated)))


def trivial_scores(evaluated):
    task = evaluated.entry["task"]
    return trivial_values(
        evaluated,
        [
            n
            for n, each in registry().items()
            if task in each.tasks and not any(p.required for p in each.parameters.values())
        ],
    )


def axes_of(section, title):
    (chart,) = (each for each in section.figures if getattr(each, "title", None) == title)
    axes = Figure().add_subplot()
    chart.draw(axes)
    return axes


def markers(axes):
    return [each.get_xydata().tolist() for each in axes.lines if each.get_linestyle() == "None"]


def knowing_nothing(task, frame, weights):
    if task == "multiclass":
        shares = {f"p_{c}": np.average(frame["y"] == c, weights=weights) for c in CLASSES}
        return frame.with_columns(**shares)
    return frame.with_columns(
        p=0 if task == "clustering" else np.average(frame["y"], None, weights)
    )


@pytest.mark.parametrize(
    ("task", "weight", "flipped"),
    [
        ("binary", None, False),
        ("binary", "weight", True),
        ("multiclass", "weight", False),
        ("regression", "weight", False),
        ("clustering", None, False),
    ],
)
def test_the_trivial_scores_are_those_of_a_constant_model(task, weight, flipped):
    frame = predictions(task)
    if flipped:  # so that the commonest class is the positive one
        frame = frame.with_columns(y=1 - pl.col("y"))
    keys = KEYS[task] | ({"weight": weight} if weight else {})
    listed = {"metrics": ["sse", "mse", "rmse"]} if task == "regression" else {}
    scores, _ = trivial_scores(evaluated(evaluate(frame, **keys, **listed)))
    constant = knowing_nothing(task, frame, frame[weight] if weight else None)
    run = evaluate(constant, metrics=list(scores), **keys)
    assert len(scores) >= 6
    assert {name: run.value(name) for name in scores} == pytest.approx(scores, abs=1e-9)


def test_scores_without_a_threshold_still_have_a_trivial_model():
    data = {"y": [1, 0, 0, 0, 0], "p": [3, 40, -2, 1, 0]}
    run = evaluate(data, score_type="rank", **KEYS["binary"])
    assert trivial_scores(evaluated(run))[0]["average_precision"] == pytest.approx(1 / 5)


@pytest.mark.parametrize("higher_is", ["positive", "negative"])
def test_the_operating_point_is_marked(higher_is):
    frame = predictions("binary")
    run = evaluate(frame, threshold=0.3, higher_is=higher_is, **KEYS["binary"])
    y, said = frame["y"], frame["p"] >= 0.3 if higher_is == "positive" else frame["p"] <= 0.3
    precision, recall, f1, _ = sk.precision_recall_fscore_support(y, said, average="binary")
    fpr = 1 - sk.recall_score(y, said, pos_label=0)
    expected = {
        "ROC curve": [[[fpr, recall]]],
        "Precision against recall": [[[recall, precision]]],
    }
    section = first_section(evaluated(run))
    for title, places in expected.items():
        np.testing.assert_allclose(markers(axes_of(section, title)), places)
    _, section = evaluated(run).details.sections(evaluated(run))
    heights = [y for ((_, y),) in markers(axes_of(section, "Metrics by threshold"))]
    np.testing.assert_allclose(heights, [recall, precision, f1])


def test_the_table_of_classes_agrees_with_scikit_learn():
    frame = predictions("multiclass")
    said = np.take(CLASSES, frame.select(f"p_{c}" for c in CLASSES).to_numpy().argmax(axis=1))
    keys = {"task": "multiclass", "truth": "y", "prediction": "said"}
    section = first_section(evaluated(evaluate(frame.with_columns(said=said), **keys)))
    precision, recall, f1, count = sk.precision_recall_fscore_support(frame["y"], said)
    assert [row[:5] for row in section.listings[0].table.rows] == [
        [CLASSES[at], str(count[at]), *(f"{x[at]:.3f}" for x in (recall, precision, f1))]
        for at in recall.argsort()
    ]
    shares = sk.confusion_matrix(frame["y"], said, normalize="true")
    np.testing.assert_allclose(section.figures[0].shares, shares)


def test_many_clusters_are_ordered_under_their_classes():
    y = np.arange(30).repeat(3)
    section = first_section(evaluated(evaluate({"y": y, "p": y * 7 % 30}, **KEYS["clustering"])))
    (image,) = axes_of(section, "Clusters against classes").images
    np.testing.assert_array_equal(image.get_array(), np.eye(30))


def test_a_slice_that_fails_comes_before_a_worse_one_that_passes():
    data = {"y": [0, 0, 0], "p": [5, 2, 1], "g": ["a", "b", "c"]}
    rule = {"expect": "mae <= limit", "for_each": "g", "limits": {"a": 9, "b": 9, "c": 0.5}}
    run = evaluate(data, metrics=["mae"], rules=[rule], **KEYS["regression"])
    (section,) = slice_sections(evaluated(run))
    assert [row[:2] for row in section.listings[0].options["mae"].table.rows] == [
        ["g=c", "fail"],
        ["g=a", "pass"],
        ["g=b", "pass"],
    ]
    limits, values = (
        [x for x, _ in sorted(places, key=lambda place: place[1])]
        for places in markers(axes_of(section, "mae by g"))
    )
    assert (limits, values) == ([0.5, 9, 9], [1, 5, 2])


def test_a_value_that_just_misses_its_limit_does_not_read_like_it():
    run = evaluate({"y": [0, 0], "p": [0.80004] * 2}, rules=["mae <= 0.8"], **KEYS["regression"])
    (check,) = findings(run)[0][0].checks
    assert (check["found"], check["needed"][2:]) == ("0.80004", "0.80000")


def test_a_chart_over_time_has_the_series_as_it_stood_with_each_run_s_limit(stored, store):
    def run(day, error, **keys):
        frame = pl.DataFrame({"y": [1.0, 9.0], "p": [1 + error, 9 + 3 * error], "g": ["a", "b"]})
        rules = ["mae <= previous.mae + 3", {"expect": "mae <= 10", "for_each": "g"}]
        return stored(frame, f"2026-03-0{day}", rules=rules, **KEYS["regression"], **keys)

    run(1, 1)
    run(2, 7)  # replaced by the next
    run(2, 2)
    run(3, 9, params={"other": "series"})
    reported = run(4, 4)
    run(2, 8)  # stored after the reported run
    section = trend_section(evaluated(reported), read_past(reported, store))

    # The errors are e and 3e, so MAE is 2e on all rows and 3e on the worse slice.
    values, limits, _, missed = axes_of(section, "mae <= previous.mae + 3").lines
    np.testing.assert_array_equal(values.get_ydata(), [2, 4, 8])
    np.testing.assert_array_equal(limits.get_ydata(), [np.nan, 5, 7])
    np.testing.assert_array_equal(missed.get_ydata(), [8])
    values, limits, missed = axes_of(section, "mae <= 10").lines
    np.testing.assert_array_equal(values.get_ydata(), [3, 6, 12])
    np.testing.assert_array_equal(limits.get_ydata(), [10, 10, 10])
    np.testing.assert_array_equal(missed.get_ydata(), [12])
