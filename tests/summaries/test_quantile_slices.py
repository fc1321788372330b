"""Slices by quantiles: their rows against NumPy's and pandas', their names, and rules on them."""

from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from jsonschema import Draft7Validator

import metricgate
from harness import evaluate
from metricgate.config import json_schema
from metricgate.core.errors import ConfigError, DataError
from metricgate.sources import Part

KEYS = {"task": "regression", "truth": "y", "prediction": "p", "metrics": ["mae"], "guards": False}
DECILES = {"column": "x", "quantiles": 10}
SPILLING = {"batch_rows": 128, "memory": 2_000}


def rows(x, **more):
    return pl.DataFrame({"x": x, **more}).with_columns(y=0.0, p=pl.int_range(pl.len()) + 1.0)


def sliced(frame, count=10, **keys):
    return evaluate(frame, **KEYS, slices=[{"column": "x", "quantiles": count}], **keys)


def sizes(run):
    found = run.metrics.filter(pl.col("slice") != "overall")
    return {name.removeprefix("x="): count for name, count in found["slice", "rows"].rows()}


def job(data, dataset=(), **keys):
    evaluation = {**KEYS, "slices": [DECILES], **keys}
    datasets = {"data": {"path": str(data), **dict(dataset)}}
    return {"name": "gains", "datasets": datasets, "evaluations": {"gains": evaluation}}


@pytest.mark.parametrize("count", [2, 4, 10, 100])
def test_the_rows_are_those_of_qcut(count):
    frame = rows(np.random.default_rng(count).normal(size=2_000))
    expected = frame.to_pandas().groupby(pd.qcut(frame["x"].to_numpy(), count))["p"].mean()
    found = sliced(frame, count).metrics[1:]
    assert found["value"].to_list() == pytest.approx(expected.to_list())
    assert found["slice"].is_sorted()


@pytest.mark.parametrize("seed", range(8))
def test_the_cuts_are_numpys_in_any_order_batches_and_memory(seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=1_003).round(seed % 4)
    x[random.random(len(x)) < 0.4 * (seed % 3 == 0)] = 0.5
    w = random.integers(0, 9, len(x)) if seed % 2 else np.ones(len(x), int)
    cuts = np.quantile(x, np.arange(1, 9) / 8, weights=w, method="inverted_cdf")
    kept = [cut for k, cut in enumerate(cuts, 1) if 8 * w[x <= cut].sum() / w.sum() < k + 0.5]
    expected = np.bincount(np.searchsorted(kept, x[w > 0])).tolist()
    frame, keys = rows(x, w=w), {"weight": "w"} if seed % 2 else {}
    found = sizes(sliced(frame, 8, **keys))
    assert list(found.values()) == expected
    assert sizes(sliced(frame.sort("x"), 8, engine=SPILLING, **keys)) == found


@pytest.mark.parametrize("weight", [0.1, 1 / 3, 1e-300, 1e30])
def test_equal_weights_do_not_move_a_cut_by_rounding(weight):
    run = sliced(rows(range(1_000), w=[weight] * 1_000), weight="w", engine=SPILLING)
    assert list(sizes(run).values()) == [100] * 10


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        ([0] * 72 + list(range(1, 29)), {"q1-3/4": 75, "q4/4": 25}),
        ([0] * 80 + list(range(1, 21)), {"q1-3/4": 80, "q4/4": 20}),
        ([*range(40), *[50] * 60], {"q1/4": 25, "q2-4/4": 75}),
        # The two highest rows must not stand for the top quarter.
        ([*range(70), *[80] * 28, 90, 91], {"q1/4": 25, "q2/4": 25, "q3-4/4": 50}),
        ([7], {"q1-4/4": 1}),
        ([-0.0, 0.0, 1.0, np.inf], {"q1-2/4": 2, "q3/4": 1, "q4/4": 1}),
        ([-np.inf, np.nan, None, 1.0], {"q1-2/4": 1, "q3-4/4": 1, "(missing)": 2}),
        ([np.nan, None], {"(missing)": 2}),
    ],
)
def test_names_say_which_share_a_slice_holds(x, expected):
    assert list(sizes(sliced(rows(x), 4)).items()) == list(expected.items())


def test_only_the_rows_that_are_used_count(tmp_path):
    x = pl.col("x")
    frame = rows(range(200)).with_columns(p=pl.when(x < 100).then("p"))
    frame.write_csv(tmp_path / "a.csv")
    dataset = {"where": "x >= 50", "max_invalid": 0.9}
    run = metricgate.run(job(tmp_path / "a.csv", dataset), store=False)
    assert list(sizes(run).values()) == [5] * 10
    assert run.record["rows_set_aside"] == 100


def test_a_cell_that_is_no_number_is_refused_by_its_line(tmp_path):
    rows(["1", "2", "many"]).write_csv(tmp_path / "a.csv")
    with pytest.raises(DataError, match=r"x must be a number.*line 4"):
        metricgate.run(job(tmp_path / "a.csv"), store=False)


def test_one_more_pass_serves_all_columns_and_none_is_made_without_quantiles(monkeypatch):
    passes, batches = [], Part.batches
    monkeypatch.setattr(Part, "batches", lambda *given: passes.append(1) or batches(*given))
    frame = rows(range(100))
    evaluate(frame, **KEYS, slices=[{"column": "x", "bins": [5]}])
    assert len(passes) == 1
    evaluate(frame, **KEYS, slices=[DECILES, {"column": "p", "quantiles": 4}])
    assert len(passes) == 3


def test_a_cross_has_the_cuts_of_all_rows_and_intervals():
    frame = rows(range(1_000), side=["a"] * 250 + ["b"] * 750)
    slices = [{"column": "x", "quantiles": 2}, ["side", "x"]]
    run = evaluate(frame, **KEYS, slices=slices, confidence=0.95)
    assert list(sizes(run).values()) == [500, 500, 250, 250, 500]
    row = run.row("mae", "side=b, x=q1/2")
    assert row["low"] < row["value"] == 375.5 < row["high"]


SPREAD, CLUMPED = range(100), [*range(80), *[80] * 19, 99]


@pytest.mark.parametrize(
    ("rule", "x", "said"),
    [
        ({"expect": "mae > 1", "slice": {"x": "q10/10"}}, CLUMPED, "has q09-10/10 in its place"),
        ({"expect": "slice(x='q10/10').mae > mae"}, CLUMPED, "has q09-10/10 in its place"),
        (
            {"expect": "mae > limit", "for_each": "x"}
            | {"limits": {f"q{at:02}/10": 1 for at in range(1, 11)}},
            CLUMPED,
            "has q09-10/10 in its place",
        ),
        ({"expect": "mae > 1", "for_each": "x"}, [0] * 99 + [1], "too many of its values are"),
        ({"expect": "mae > 1", "for_each": "x"}, [np.nan] * 9, "no row has a value"),
        ({"expect": "max(mae) < 99", "across": "x"}, [0] * 9 + [None], "cannot be cut"),
    ],
)
def test_a_quantile_that_ties_have_taken_does_not_pass(rule, x, said):
    assert sliced(rows(SPREAD), rules=[rule]).status == "pass"
    run = sliced(rows(x), rules=[rule])
    assert run.status == "fail"
    assert said in " ".join(run.checks.filter(outcome="undefined")["message"])


def test_a_rule_is_told_how_quantiles_are_named():
    run = sliced(rows(SPREAD), rules=[{"expect": "mae > 1", "slice": {"x": "10"}}])
    assert "go from q01/10, the lowest, to q10/10." in run.checks["message"].item()


def test_nights_compare_though_the_cuts_move(tmp_path):
    def night(day, x, **keys):
        rows(x).write_csv(file := tmp_path / f"{day}.csv")
        rule = {"expect": "mae <= previous.mae", "for_each": "x"}
        config = job(file, rules=[rule], **keys)
        return metricgate.run(config, store=tmp_path / "store", as_of=datetime(2025, 3, day))

    night(1, range(100))
    assert night(2, range(500, 600)).checks["outcome"].to_list() == ["met"] * 10
    finer = night(3, range(100), slices=[{"column": "x", "quantiles": 20}])
    assert set(finer.checks["outcome"]) == {"undefined"}


def test_a_cluster_finds_the_same_cuts(tmp_path):
    pytest.importorskip("distributed")
    random = np.random.default_rng(0)
    frame = rows(np.sort(random.normal(size=3_000).round(2)), w=random.random(3_000))
    for at, part in enumerate(frame.iter_slices(700)):
        part.write_parquet(tmp_path / f"{at}.parquet")
    config = job(tmp_path / "*.parquet", weight="w")
    alone, spread = (metricgate.run(config, store=False, cluster=c) for c in (None, "local"))
    assert sizes(alone) == sizes(spread)
    assert alone.record["evaluations"] == spread.record["evaluations"]


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"quantiles": 1}, "quantiles .*2"),
        ({"quantiles": 1001}, "quantiles .*1,?000"),
        ({"quantiles": 0.1}, "quantiles .*whole number"),
        ({"quantiles": [0.25, 0.5]}, "how many slices of equal size"),
        ({"bins": 10}, "For slices of equal size, use quantiles"),
    ],
)
def test_the_loader_and_an_editor_refuse_the_same(keys, said):
    config = job("a.csv", slices=[{"column": "x", **keys}])
    editor = Draft7Validator(json_schema())
    assert editor.is_valid(job("a.csv"))
    assert not editor.is_valid(config)
    with pytest.raises(ConfigError, match=said):
        metricgate.run(config, store=False)


@pytest.mark.parametrize(
    ("slices", "said"),
    [
        ([DECILES | {"bins": [1]}], "bins or quantiles, but not both"),
        ([DECILES | {"every": "1d"}], "quantiles or every, but not both"),
        ([DECILES, DECILES | {"quantiles": 4}], "split in two ways"),
    ],
)
def test_a_column_is_split_in_one_way(slices, said):
    with pytest.raises(ConfigError, match=said):
        evaluate(rows([1]), **KEYS, slices=slices)
