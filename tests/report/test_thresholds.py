"""A threshold that is read off the page flags exactly what the page says."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from polars.testing import assert_frame_equal
from sklearn import metrics as sk

from harness import evaluate
from metricgate.outputs.details import Evaluated
from metricgate.outputs.text import number
from metricgate.store import open_store
from metricgate.tasks.binary.threshold_report import threshold_sections

KEYS = {"task": "binary", "truth": "y", "score": "p"}
FORMAT_1 = Path(__file__).parents[1] / "store" / "fixtures" / "format_1" / "results"


def scored(rows=20_000, prevalence=0.005, seed=0):
    """Calibrated probabilities, so that those of rare positives crowd near 0."""
    random = np.random.default_rng(seed)
    y = random.random(rows) < prevalence
    z = 2.4 * (random.normal(size=rows) + 2.4 * y - 1.2) + np.log(prevalence / (1 - prevalence))
    weights = random.lognormal(size=rows) * (random.random(rows) < 0.9)
    return pl.DataFrame({"y": y, "z": z, "p": 1 / (1 + np.exp(-z)), "w": weights})


def sections(run):
    return list(threshold_sections(Evaluated.of(run, run.record["evaluations"][0])))


def at(threshold, y, score, weights=None, sign=1):
    """Recall, precision, F1 and the rows flagged, as the page writes them."""
    weights = np.ones(len(y)) if weights is None else weights
    said = sign * score >= sign * float(threshold)
    hits, flagged, positives = weights[said & y].sum(), weights[said].sum(), weights[y].sum()
    precision = hits / flagged if flagged else None
    rates = hits / positives, precision, 2 * hits / (flagged + positives)
    return [*map(number, rates), number(flagged, "rows")]


P = pl.col("p")
CASES = {
    "rare": (0.005, P, {}),
    "common": (0.6, P, {}),
    "float32": (0.05, P.cast(pl.Float32), {}),
    "ties in float32": (0.3, P.round(2).cast(pl.Float32), {}),
    "few scores": (0.05, P.round(1), {}),
    "weights": (0.05, P.round(4), {"weight": "w"}),
    "reversed": (0.05, (1 - P).cast(pl.Float32), {"higher_is": "negative", "threshold": 0.875}),
    "logits": (0.05, pl.col("z"), {"score_type": "logit"}),
    "ranks": (0.05, -pl.col("z").rank(), {"score_type": "rank", "higher_is": "negative"}),
    "tiny": (0.05, P * 1e-30, {}),
}


@pytest.mark.parametrize("case", CASES)
def test_every_printed_threshold_gives_the_printed_figures(case):
    prevalence, score, keys = CASES[case]
    frame = scored(3_000, prevalence).with_columns(p=score)
    (section,) = sections(evaluate(frame, **KEYS, **keys))
    y, p = frame["y"].to_numpy(), frame["p"].to_numpy()
    weights = frame["w"].to_numpy() if "weight" in keys else None
    sign = -1 if "higher_is" in keys else 1
    assert ('"p" ≥ threshold' if sign > 0 else '"p" ≤ threshold') in section.remark
    table = section.listings[0].table
    assert table.columns[5].header == ("weight flagged" if "weight" in keys else "rows flagged")
    for threshold, *figures, _ in [
        *section.figures[0].readings.table.rows,
        *(r[1:] for r in table.rows),
    ]:
        # A database widens a Float32 to compare it, and NumPy narrows the threshold.
        for values in (p, p.astype(float)):
            assert figures == at(threshold, y, values, weights, sign)

    precision, recall, _ = sk.precision_recall_curve(y, sign * p, sample_weight=weights)
    precision, recall = precision[:-1], recall[:-1]
    goals = {row[0]: row[2:5] for row in table.rows}
    f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-300)
    assert goals["best f1"][2] == number(f1.max())
    for goal in (0.5, 0.9, 0.99):
        assert goals[f"recall ≥ {goal}"][1] == number(precision[recall >= goal - 1e-12].max())
    for goal in (0.75, 0.9, 0.99):
        if (is_met := precision >= goal - 1e-12).any():
            assert goals[f"precision ≥ {goal}"][0] == number(recall[is_met].max())
        else:
            assert f"precision ≥ {goal}" not in goals
            assert table.notes[0].startswith("No threshold reaches a precision of")


@pytest.mark.parametrize(
    ("scores", "kind", "printed"),
    [
        ([0.123456789, 0.1234, 0.01], pl.Float64, "0.12345"),
        ([0.7, 0.6, 0.1], pl.Float32, "0.699"),  # a Float32 0.7 is below the Float64 0.7
        ([0.7000001, 0.7, 0.1], pl.Float32, "0.7000001"),  # and 0.7 narrowed would flag it
    ],
)
def test_a_threshold_has_no_more_digits_than_it_needs(scores, kind, printed):
    (section,) = sections(evaluate({"y": [1, 0, 0], "p": pl.Series(scores, dtype=kind)}, **KEYS))
    assert section.listings[0].table.rows[1][:2] == ["best f1", printed]


def test_gains_are_those_of_the_highest_scores():
    frame = scored()
    (section,) = sections(evaluate(frame, **KEYS))
    found = frame.sort("p", descending=True)["y"].cum_sum()
    rows = section.listings[1].table.rows
    assert [row[0] for row in rows[:3]] == ["0.1%", "0.5%", "1%"]
    for top, threshold, *figures in rows:
        size = round(float(top[:-1]) * 200)
        hits, lift = found[size - 1], found[size - 1] / size / frame["y"].mean()
        assert figures == [str(hits), number(hits / found[-1]), number(hits / size), f"{lift:.2f}"]
        flagged = frame.filter(float(threshold or "inf") <= P)
        assert flagged.height <= size and flagged["y"].sum() == hits


def test_gains_share_out_ties_and_weights_as_the_metric_does():
    frame = scored(3_000, 0.05).with_columns(P.round(1))
    asked = {f"{top * 100:g}%": f"recall(top={top}, by='weight')" for top in (0.01, 0.05, 0.5)}
    run = evaluate(frame, weight="w", metrics=list(asked.values()), **KEYS)
    recalls = {row[0]: row[3] for row in sections(run)[0].listings[1].table.rows}
    values = run.metrics.filter(pl.col("metric").str.contains("top"))["value"]
    assert [recalls[top] for top in asked] == [*map(number, values)]


def test_the_stored_points_are_few_and_do_not_depend_on_how_rows_were_cut():
    frame = scored(300_000, 0.05)
    one, other = (
        evaluate(frame, engine=engine, **KEYS).curves.filter(pl.col("curve") != "calibration")
        for engine in ({}, {"batch_rows": 7_000, "memory": 2**22})
    )
    assert_frame_equal(one.drop("run_id"), other.drop("run_id"), check_exact=True)
    assert 200 < one.filter(curve="thresholds").height < 320


def test_high_recalls_have_room_on_the_axis_where_positives_are_rare():
    chart = sections(evaluate(scored(), **KEYS))[0].figures[0]
    axes = Figure().add_subplot()
    chart.draw(axes)
    places = zip(chart.readings.table.rows, chart.readings.places, strict=True)
    found = [(float(row[1]), float(row[0]), x) for row, (x, _) in places]
    (_, _, half), (_, threshold, most) = (next(x for x in found if x[0] >= r) for r in (0.5, 0.9))
    left, right = axes.get_xlim()
    assert threshold < 0.01
    assert min(most - half, right - most, half - left) > (right - left) / 10


@pytest.mark.parametrize(
    ("keys", "score", "words"),
    [
        (
            {"scores": {"false": "w", "true": "z"}, "score_type": "logit"},
            pl.col("z") - pl.col("w"),
            "minus",
        ),
        (
            {"score": "sure", "prediction": "said", "score_type": "confidence"},
            pl.when("said").then("sure").otherwise(1 - pl.col("sure")),
            "the positive class's probability",
        ),
    ],
)
def test_a_derived_score_is_named(keys, score, words):
    frame = scored(500, 0.3).with_columns(said=P > 0.5, sure=pl.max_horizontal(P, 1 - P))
    (section,) = sections(evaluate(frame, task="binary", truth="y", **keys))
    assert words in section.remark
    own, *rows = section.listings[0].table.rows
    assert own[:2] == (["predicted labels", ""] if "prediction" in keys else ["this config", "0"])
    for _, threshold, *figures, _ in rows:
        assert figures == at(threshold, frame["y"].to_numpy(), frame.select(score).to_numpy()[:, 0])


def test_without_thresholds_the_page_says_why():
    frame = scored(200, 0.3)
    assert sections(evaluate(frame, metrics=["recall"], **KEYS))[0].listings  # a guard ranks them
    (unranked,) = sections(evaluate(frame, metrics=["recall"], guards=False, **KEYS))
    assert "Add roc_auc" in unranked.remark
    (none,) = sections(evaluate(frame.with_columns(y=False), **KEYS))
    assert none.remark.startswith("No row is positive")
    (labels,) = sections(
        evaluate({"y": [0, 1], "p": [1, 1]}, task="binary", truth="y", prediction="p")
    )
    assert (labels.remark, labels.figures) == ("", ())


def test_a_run_of_format_1_has_a_chart_and_calls_no_point_the_best(tmp_path):
    store = open_store(shutil.copytree(FORMAT_1, tmp_path / "results"))
    (section,) = sections(store.read("churn", 3))
    data = pl.read_csv(FORMAT_1.with_name("scored.csv"))
    rows = section.figures[0].readings.table.rows
    assert (len(section.figures), section.listings, len(rows) > 2) == (1, (), True)
    for threshold, *figures, _ in rows:
        assert figures == at(threshold, data["churned"].to_numpy() == 1, data["p_churn"].to_numpy())


def test_the_slider_starts_at_the_config_s_threshold_and_moves_through_exact_points(opened):
    frame = scored().with_columns(other=P.round(2))
    models = {"new": {"score": "p", "threshold": 0.1}, "old": {"score": "other"}}
    shown = opened(evaluate(frame, task="binary", truth="y", models=models, metrics=["roc_auc"]))
    figure = shown.page.locator("figure:has(input[type=range])").first
    seen = []
    for key in ("Shift", "ArrowRight", "PageUp", "Home", "End"):
        figure.get_by_role("slider").press(key)
        threshold, *figures, _ = figure.locator(".figures-now dd").all_text_contents()
        assert figures == at(threshold, frame["y"].to_numpy(), frame["p"].to_numpy())
        seen.append(float(threshold))
    assert seen[0] == 0.1
    assert seen[3] > seen[0] > seen[1] > seen[2] > seen[4]
    assert shown.texts("td:text-is('recall ≥ 0.9')") == ["recall ≥ 0.9"] * 2
