"""Values and standard errors against published figures, NumPy, SciPy and plain arithmetic."""

import json
import os
from math import comb
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import stats

import scored_case
from harness import evaluate
from metricgate.core.errors import ConfigError

REFERENCE = os.environ.get("METRICGATE_REFERENCE_DATA")
published = pytest.mark.skipif(not REFERENCE, reason="METRICGATE_REFERENCE_DATA is not set")


def scored(data, **keys):
    return evaluate(data, **{"task": "scored", "score": "s", "confidence": 0.95, **keys})


def reference(name):
    folder = Path(REFERENCE) / "scored"
    cases = json.loads((folder / "expected.json").read_text())
    own = (each["values"] for each in cases if each["case"].startswith(name))
    return pl.read_csv(folder / name, infer_schema_length=None), {
        key: value for each in own for key, value in each.items()
    }


@published
def test_tau_bench():
    data, expected = reference("tau_airline_gpt4o.csv")
    calls = [f"pass_{kind}(k={k})" for kind in ("at", "all") for k in range(1, 6)]
    run = scored(data, score="reward", item="task_id", metrics=["mean_score", *calls])
    for k in range(1, 5):
        assert run.value(f"pass_at(k={k})") == pytest.approx(expected[f"pass@{k}"], abs=1e-12)
        assert run.value(f"pass_all(k={k})") == pytest.approx(expected[f"pass^{k}"], abs=5e-4)
    assert run.row("pass_at(k=5)")["reason"] == "an item has fewer than k samples"
    for found, key in (
        (run, "clustered_by_task"),
        (scored(data, score="reward"), "ignoring_tasks"),
    ):
        error = found.row("mean_score")["standard_error"]
        assert error == pytest.approx(expected[f"se_{key}"], abs=1e-12)


@published
def test_ppi_python_on_a_judge():
    data, expected = reference("pandalm_judge.csv")
    row = scored(data, score="judge_first_wins", human="human_sample").row("corrected_mean")
    low, high = expected["ppi_tuned_ci"]
    assert row["value"] == pytest.approx(expected["ppi_tuned"], abs=1e-12)
    assert 2 * stats.norm.ppf(0.975) * row["standard_error"] == pytest.approx(high - low, abs=1e-12)
    assert row["low"] < expected["all_humans"] < row["high"]
    assert row["high"] - row["low"] < np.ptp(expected["sample_ci"])


def test_items_count_alike_and_a_slice_has_its_own_samples():
    data = scored_case.frames()["data"].with_columns(late=pl.int_range(pl.len()) % 3 == 0)
    calls = ["mean_score", "pass_at(k=2)", "pass_all(k=3)", "score_quantile(q=0.37)", "items"]
    run = scored(data, score="new", item="question", if_missing=0, slices="late", metrics=calls)
    per_item = pl.col("new").fill_null(0).sum(), pl.len()
    _, passes, samples = data.group_by("question").agg(per_item).to_numpy().astype(int).T
    pairs = list(zip(passes, samples, strict=True))
    for call, values in {
        "mean_score": passes / samples,
        "pass_at(k=2)": [1 - comb(n - c, 2) / comb(n, 2) for c, n in pairs],
        "pass_all(k=3)": [comb(c, 3) / comb(n, 3) for c, n in pairs],
    }.items():
        found = [run.row(call)[name] for name in ("value", "standard_error")]
        assert found == pytest.approx([np.mean(values), stats.sem(values)], abs=1e-12)
    assert run.value("score_quantile(q=0.37)") == pytest.approx(np.quantile(passes / samples, 0.37))
    assert run.value("items") == 240
    late = data.filter("late").group_by("question").agg(pl.col("new").fill_null(0).mean())
    assert run.value("mean_score", "late=true") == pytest.approx(late["new"].mean(), abs=1e-12)
    curve = run.curves.filter(curve="pass_at")
    assert curve["x"].to_list() == [1, 2, 3]
    assert curve["y"][1] == pytest.approx(run.value("pass_at(k=2)"))


def test_pass_at_with_many_samples_does_not_overflow():
    data = {"q": [0] * 2_000, "s": [1] * 3 + [0] * 1_997}
    found = scored(data, item="q", metrics="pass_at(k=1000)").value("pass_at(k=1000)")
    assert found == pytest.approx(1 - comb(1_997, 1_000) / comb(2_000, 1_000), abs=1e-12)


def test_partial_credit_is_no_pass():
    run = scored({"q": [1, 1, 2, 2], "s": [0.5, 0.5, 1, 0]}, item="q", metrics="pass_at(k=2)")
    assert "neither 0 nor 1" in run.row("pass_at(k=2)")["reason"]
    assert run.curves.is_empty()


@pytest.mark.parametrize("weight", [None, "w"])
def test_quantiles_are_numpys(weight):
    rng = np.random.default_rng(1)
    data = {"s": rng.lognormal(5, 1, 101).round(), "w": rng.random(101)}
    calls = {q: f"score_quantile(q={q})" for q in (0, 0.25, 0.5, 0.833, 0.99, 1)}
    run = scored(data, weight=weight, metrics=["mean_score", *calls.values()])
    how = {"weights": data["w"], "method": "inverted_cdf"} if weight else {}
    for q, call in calls.items():
        assert run.value(call) == pytest.approx(np.quantile(data["s"], q, **how), rel=1e-12)
    assert run.value("mean_score") == pytest.approx(np.average(data["s"], weights=data.get(weight)))
    assert "fewer than 4 independent items" in run.row(calls[0.99])["reason"]
    exact = stats.quantile_test(data["s"], p=0.5).confidence_interval()
    assert run.row(calls[0.5])["low"] <= exact.low or weight
    assert run.row(calls[0.5])["high"] >= exact.high or weight


@pytest.mark.parametrize("agreement", [-1, 0.3, 1, 4])
def test_the_corrected_mean_follows_its_paper(agreement):
    rng = np.random.default_rng(2)
    judge = rng.normal(size=300)
    human = 3 + agreement * judge[:40] + rng.normal(size=40)
    best = np.cov(human, judge[:40], bias=True)[0, 1] / ((1 + 40 / 260) * judge.var(ddof=1))
    trust = np.clip(best, 0, 1)
    rest, imputed = human - trust * judge[:40], trust * judge[40:]
    data = {"q": np.arange(300), "s": judge, "h": np.append(human, np.full(260, np.nan))}
    for keys in ({}, {"item": "q"}):
        row = scored(data, human="h", **keys).row("corrected_mean")
        assert row["value"] == pytest.approx(rest.mean() + imputed.mean(), abs=1e-12)
        variance = rest.var() / 40 + imputed.var() / 260
        assert row["standard_error"] ** 2 == pytest.approx(variance, rel=1e-9)


def test_the_corrected_mean_with_all_or_none_checked():
    data = {"s": [1, 1, 0, 1], "all": [1, 0, 0, 0], "none": pl.Series([None] * 4, dtype=pl.Int8)}
    assert scored(data, human="all").value("corrected_mean") == 0.25
    assert scored(data, human="none").row("corrected_mean")["reason"] == "no row has a human score"
    with pytest.raises(ConfigError, match="corrected_mean needs human"):
        scored(data, metrics="corrected_mean")


def test_a_difference_has_the_interval_of_a_paired_t_test():
    rng = np.random.default_rng(3)
    old = rng.normal(size=40_000)
    new = old + rng.normal(0.01, 0.7, 40_000)
    models = {"old": {"score": "old"}, "new": {"score": "new"}}
    row = scored({"old": old, "new": new}, models=models, baseline="old").row(
        "mean_score", model="new"
    )
    expected = stats.ttest_rel(new, old).confidence_interval()
    width = row["difference_high"] - row["difference_low"]
    assert width == pytest.approx(expected.high - expected.low, rel=0.04)


def test_a_sample_without_a_failure_proves_no_more_than_wilson_says():
    row = scored({"s": [True] * 30}).row("mean_score")
    wilson = stats.binomtest(30, 30).proportion_ci(method="wilson").low
    assert (row["high"], row["low"]) == (1, pytest.approx(wilson, abs=0.01))
    assert row["low"] <= wilson + 1e-12


def test_equal_ratings_need_their_range_for_an_interval():
    assert "range: [1, 5]" in scored({"s": [3] * 30}).row("mean_score")["reason"]
    row = scored({"s": [3] * 30}, range=[1, 5]).row("mean_score")
    assert 2.7 < row["low"] < 2.8 and 3.2 < row["high"] < 3.3


def test_lower_is_better_everywhere():
    rng = np.random.default_rng(4)
    old = rng.gamma(9, 50, 1_500)
    data = {"q": np.arange(1_500), "old": old, "kind": np.arange(1_500) % 3}
    data["new"] = old + 300 * (data["kind"] == 1) - 10
    run = scored(
        data,
        item="q",
        better="lower",
        models={"old": {"score": "old"}, "new": {"score": "new"}},
        baseline="old",
        metrics=["mean_score", "score_quantile(q=0.9)"],
        weak_segments={"columns": "kind", "metric": "mean_score"},
        rules=["mean_score <= 800"],
    )
    directed = run.metrics.filter(pl.col("metric") != "score_range")
    assert set(directed["better"]) == {"lower"}
    assert run.record["evaluations"][0]["weak_segments"] == ["kind=1"]
    lost = run.curves.filter(curve="lost")
    assert lost.height and (lost["y"] > lost["x"]).all()


@pytest.mark.parametrize(
    ("keys", "column", "metric"),
    [
        ({"task": "scored"}, "score", "mean_score"),
        ({"task": "binary", "truth": "y"}, "prediction", "accuracy"),
    ],
)
def test_a_model_that_only_ever_loses_passes_at_most_4_times_in_100(keys, column, metric):
    """Each number of lost rows has a binomial chance, and is tried in 20 slices."""
    trial, row = np.divmod(np.arange(20 * 20 * 100), 100)
    data = {"trial": trial, "y": row >= 0, "old": row < 50 + trial // 20, "new": row < 50}
    keys = keys | {"models": {name: {column: name} for name in ("old", "new")}, "baseline": "old"}
    run = evaluate(data, **keys, metrics=metric, slices="trial", confidence=0.95)
    found = dict(run.metrics.filter(model="new", metric=metric)["slice", "difference_low"].rows())
    lows = np.reshape([found[f"trial={n}"] for n in range(400)], (20, 20))
    for loss in np.arange(1, 18, 0.1) / 100:
        assert stats.binom.pmf(range(20), 100, loss) @ (lows >= -loss).mean(axis=1) <= 0.04


def test_an_interval_ends_at_0_exactly():
    assert scored({"s": [1, 1] + [0] * 28}).row("mean_score")["low"] == 0
