"""Ranking metrics against trec_eval's published outputs, pytrec_eval and arithmetic."""

import os
from math import log2
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import pytrec_eval

import metricgate
from harness import evaluate
from ranking_case import COLUMNS, JUDGED, KEYS, frames

NAMES = {"map": "map", "Rprec": "r_precision", "recip_rank": "mrr", "ndcg": "ndcg"}
CUT = {
    "P": "precision",
    "recall": "recall",
    "ndcg_cut": "ndcg",
    "map_cut": "map",
    "success": "hit_rate",
    "unj": "unjudged",
}
REFERENCE = Path(os.environ.get("METRICGATE_REFERENCE_DATA", "none")) / "ranking"


def ours(measure):
    stem, _, k = measure.rpartition("_")
    return f"{CUT[stem]}(k={k})" if stem in CUT and k.isdigit() else NAMES.get(measure)


def by_pytrec_eval(data, score, level=1):
    """Each judged query's values, with 0 for one that the run lacks, as `trec_eval -c` has it."""

    def nested(rows, value):
        found = {}
        for query, item, number in rows.select("query", "item", value).rows():
            found.setdefault(str(query), {})[str(item)] = number
        return found

    qrels = nested(data["qrels"], "grade")
    measures = {*NAMES, *(f"{stem}.1,5,50" for stem in CUT if stem != "unj")}
    found = pytrec_eval.RelevanceEvaluator(qrels, measures, level).evaluate(
        nested(data["data"], score)
    )
    names = next(iter(found.values()))
    return {ours(m): {int(q): found.get(q, {}).get(m, 0) for q in qrels} for m in names}


def measured(data, **keys):
    return evaluate(data["data"], others={"qrels": data["qrels"]}, **keys)


@pytest.mark.skipif(not REFERENCE.exists(), reason="METRICGATE_REFERENCE_DATA is not set")
@pytest.mark.parametrize(
    ("output", "qrels", "run", "level"),
    [
        ("out.test.aq", "qrels.test", "results.test", 1),
        ("out.test.aqc", "qrels.test", "results.trunc", 1),
        ("out.test.aql", "qrels.rel_level", "results.test", 2),
    ],
)
def test_the_published_outputs_of_trec_eval(output, qrels, run, level):
    lines = [line.split() for line in (REFERENCE / output).read_text().splitlines()]
    published = {(ours(m), query): float(value) for m, query, value in lines if ours(m)}
    datasets = {
        "run": {"path": str(REFERENCE / run), "read": {"format": "trec_run"}},
        "qrels": {"path": str(REFERENCE / qrels), "read": {"format": "trec_qrels"}},
    }
    keys = JUDGED | {"dataset": "run", "score": "score", "relevant_from": level, "slices": "query"}
    keys["metrics"] = sorted({metric for metric, _ in published})
    config = {"name": "trec", "datasets": datasets, "evaluations": {"trec": keys}}
    values = metricgate.run(config, store=False).metrics.select("metric", "slice", "value")
    found = {
        (m, s.removeprefix("query=").replace("overall", "all")): v for m, s, v in values.rows()
    }
    assert len(published) > 150
    assert {key: found[key] for key in published} == pytest.approx(published, abs=5.01e-5)


@pytest.mark.parametrize("level", [1, 2])
def test_agreement_with_pytrec_eval(level):
    data = frames(seed=level)
    expected = {model: by_pytrec_eval(data, model, level) for model in "ab"}
    run = measured(data, **KEYS, relevant_from=level, metrics=list(expected["a"]))
    for model, metrics in expected.items():
        for metric, values in metrics.items():
            mean = np.mean(list(values.values()))
            assert run.value(metric, model=model) == pytest.approx(mean, abs=1e-9), metric


def test_weights_and_a_level_given_to_one_metric():
    data = frames()
    data["qrels"] = data["qrels"].with_columns(w=pl.col("query") % 4)
    run = measured(data, **JUDGED, score="a", weight="w", metrics=["map", "map(relevant_from=3)"])
    for metric, level in (("map", 1), ("map(relevant_from=3)", 3)):
        values = by_pytrec_eval(data, "a", level)["map"]
        mean = np.average(list(values.values()), weights=[query % 4 for query in values])
        assert run.value(metric) == pytest.approx(mean, abs=1e-9)


def test_the_conventions_that_trec_eval_lacks():
    data = {
        "data": {"query": [1, 1, 1, 1, 2, 3], "item": list("abcdax"), "s": [4, 3, 2, 1, 1, 1]},
        "qrels": {"query": [1, 1, 1, 1, 2], "item": list("bcefb"), "grade": [1, 3, 2, 1, 0]},
    }
    expected = {  # query 2 has nothing relevant, and query 3 is not judged
        "ndcg(gain='exponential', k=3)": (1 / log2(3) + 7 / 2) / (7 + 3 / log2(3) + 1 / 2) / 2,
        "map(k=3, over='min')": (1 / 2 + 2 / 3) / 3 / 2,
        "mrr(k=1)": 0,
        "precision": 2 / 4 / 2,
        "unjudged(k=5)": (2 / 5 + 1 / 5) / 2,
        "distinct_items(k=2)": 2,
        "distinct_items": 4,
        "queries": 2,
        "relevant_depth": ((1 * 1.5 + 3 * 2.5) / (4 * 4) + 0.5) / 2,
    }
    run = measured(data, **JUDGED, score="s", metrics=list(expected))
    assert {metric: run.value(metric) for metric in expected} == pytest.approx(expected)


def test_scores_that_differ_in_their_last_bit_are_no_tie():
    scores = [np.inf, np.nextafter(1, 2), 1, 5e-324, 0.0, -0.0, -5e-324, -1, -np.inf]
    items = list("abcdfeghi")  # the zeros tie
    rows = [
        {"query": query, "item": item, "s": float(score), "y": int(at == query)}
        for query in range(9)
        for at, (item, score) in enumerate(zip(items, scores, strict=True))
    ]
    run = evaluate(rows[::-1], **COLUMNS, score="s", truth="y", metrics="mrr", slices="query")
    assert [run.value("mrr", f"query={q}") for q in range(9)] == [1 / n for n in range(1, 10)]


def test_the_effect_of_ties_is_that_of_breaking_them_by_grade():
    data, metrics = frames(), ["ndcg(k=5)", "map", "mrr", "unjudged(k=3)", "r_precision"]
    grades = data["data"].join(
        data["qrels"], on=["query", "item"], how="left", maintain_order="left"
    )
    nudge = grades["grade"].fill_null(-1) / 1000
    data["data"] = data["data"].with_columns(best=pl.col("a") + nudge, worst=pl.col("a") - nudge)
    models = {name: {"score": name} for name in ("a", "best", "worst")}
    run = measured(data, **JUDGED, models=models, metrics=metrics)
    moves = [
        abs(run.value(metric, model=other) - run.value(metric, model="a"))
        for metric in metrics
        for other in ("best", "worst")
    ]
    assert run.value("tie_effect", model="a") == pytest.approx(max(moves))
    assert run.checks.filter(rule="tied_scores")["status"].to_list() == ["warn", "pass", "pass"]


def test_curves_hold_the_metrics_by_k_and_the_queries_that_moved_most():
    data = frames()
    curves = measured(data, **KEYS, metrics="map").curves.filter(model="b")
    before, after = (by_pytrec_eval(data, model) for model in "ab")
    for name in ("ndcg", "recall", "precision"):
        (drawn,) = curves.filter(curve="by_k", label=name, x=5)["y"]
        assert drawn == pytest.approx(np.mean(list(after[f"{name}(k=5)"].values())))
    worst = min(after["map"], key=lambda query: after["map"][query] - before["map"][query])
    assert curves.filter(curve="lost", point=0)["label"].item() == str(worst)
