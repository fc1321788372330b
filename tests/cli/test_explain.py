"""From a failed check to its cause, on synthetic orders."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from benchmarks.coverage.causes import CAUSE, KEYS, explained, is_the_cause, orders
from sklearn import metrics

from synthetic import KEYS as TASK_KEYS
from synthetic import predictions

ROWS, FEW = 30_000, 8_000
NO_WORSE = "recall >= previous.recall - 0.01"
IS_FOUND, IS_APP = pl.col("p") >= 0.5, pl.col("channel") == "app"


@pytest.fixture
def nights(metricgate, tmp_path, monkeypatch):
    """Runs a config on one frame after another, and gives the last run."""
    monkeypatch.chdir(tmp_path)

    def run(*frames, keys=KEYS, options="", suffix="parquet", **more):
        datasets = {"scored": f"${{as_of}}.{suffix}"}
        config = {"datasets": datasets, "evaluations": {"gate": keys | more}}
        Path("gate.yaml").write_text(json.dumps(config))
        for day, frame in enumerate(frames, 1):
            getattr(frame, f"write_{suffix}")(f"2025-03-0{day}.{suffix}")
            ended = metricgate(f"run gate.yaml --as-of 2025-03-0{day} --json {options}")
        return ended.json

    return run


@pytest.fixture
def explain(metricgate):
    return lambda options="": metricgate(f"explain gate.yaml --json {options}").json


def recall(rows, *conditions):
    return rows.filter(*conditions, y=1).select(IS_FOUND.mean()).item()


def message(run):
    return next(each["message"] for each in run["checks"] if each["status"] == "fail")


def test_a_cause_in_a_cross_of_two_columns_comes_first(nights, explain, metricgate, snapshot):
    before, after = orders(0, ROWS), orders(1, ROWS, broken=CAUSE)
    run = nights(before, after, suffix="csv", rules=[NO_WORSE], slices=["channel", "customer"])
    assert "Most of the change is in channel=app (0." in message(run)
    found = explain("--rows worst.csv")
    assert (found["metric"], found["cause"], found["against"]) == ("recall", "model", 1)
    assert [found["before"], found["after"]] == pytest.approx([recall(before), recall(after)])
    (segment,) = found["segments"]
    assert is_the_cause(segment["slice"])
    expected = [recall(before, CAUSE), recall(after, CAUSE), after.filter(CAUSE).height]
    assert [segment[key] for key in ("before", "after", "rows")] == pytest.approx(expected)
    missed = after.filter(CAUSE, ~IS_FOUND, y=1)["order_id"].to_list()
    worst = pl.read_csv("worst.csv").drop_nulls("(segment)")
    assert sorted(worst["order_id"]) == missed
    assert worst["(place)"][0] == f"line {worst['order_id'][0] + 2}"
    assert metricgate("explain gate.yaml --columns channel,country").out == snapshot


def test_mix_and_within_follow_their_formulas(nights, explain):
    before, after = orders(0, FEW), orders(1, FEW, new_share=0.4)
    run = nights(before, after, rules=[NO_WORSE], slices=["channel", "customer"])
    found = explain()
    assert (found["cause"], found["segments"]) == ("mix", [])
    kinds = [pl.col("customer") == kind for kind in ("new", "known")]
    (w0, m0), (w1, m1) = (
        np.array([[rows.filter(y=1).select(k.mean()).item(), recall(rows, k)] for k in kinds]).T
        for rows in (before, after)
    )
    assert f"mix of rows: customer=new went from {w0[0]:.0%} to {w1[0]:.0%}" in message(run)
    mix = (w1 - w0) @ ((m0 + m1) / 2 - (recall(before) + recall(after)) / 2)
    first = found["columns"][0]
    assert (first["column"], first["mix"]) == ("customer", pytest.approx(mix))
    assert first["within"] == pytest.approx((w0 + w1) / 2 @ (m1 - m0))
    assert len(found["columns"]) == 10


def test_nothing_is_found_where_nothing_changed():
    (found,) = explained(orders(0, FEW), orders(1, FEW))
    assert found.segments.is_empty()
    assert found.cause in ("none", "chance")


def test_a_fall_everywhere_names_no_segment():
    (found,) = explained(orders(0, ROWS), orders(1, ROWS).with_columns(pl.col("p") * 0.9))
    assert (found.cause, found.segments.height) == ("model", 0)


def test_a_new_value_counts_as_mix_and_misleading_columns_are_left_out():
    def night(day, **changed):
        return orders(day, FEW).with_columns(day=day, flagged=IS_FOUND, **changed)

    is_new = pl.col("hour") < 3
    after = night(1).with_columns(
        device=pl.when(is_new).then(pl.lit("watch")).otherwise("device"),
        p=pl.when(is_new).then(pl.col("p") / 2).otherwise("p"),
    )
    (found,) = explained(night(0).drop("hour"), after.with_columns(flagged=IS_FOUND))
    assert (found.cause, found.shifted) == ("mix", ["device"])
    assert found.left_out.keys() == {"order_id", "hour", "day", "flagged"}


def test_a_shift_of_one_slices_scores_is_found_in_the_auc(nights, explain):
    """The slice's own AUC stays as it was."""
    before, after = orders(0, FEW), orders(1, FEW)
    after = after.with_columns(p=pl.when(IS_APP).then(pl.col("p") ** 6).otherwise("p"))
    nights(before, after)
    for name, scale in (("roc_auc", 1), ("gini", 2)):
        found = explain(f"--metric {name} --columns channel,device")
        fall = metrics.roc_auc_score(after["y"], after["p"])
        fall -= metrics.roc_auc_score(before["y"], before["p"])
        assert found["segments"][0]["slice"] == "channel=app"
        for column in found["columns"]:
            assert column["mix"] + column["within"] == pytest.approx(scale * fall)
            assert abs(column["mix"]) < abs(fall) / 10


@pytest.mark.parametrize(
    ("task", "metric", "is_split"),
    [
        ("regression", "rmse", True),
        ("regression", "r2", False),
        ("multiclass", "recall(label='bee')", True),
        ("multiclass", "f1", False),
        ("clustering", "bcubed_f1", False),
    ],
)
def test_other_metrics_and_tasks(nights, explain, task, metric, is_split):
    before, after = predictions(task, rows=4_000), predictions(task, rows=4_000, seed=1)
    shuffled = after.select("^p(_.*)?$").sample(fraction=1, shuffle=True, seed=0)
    after = after.with_columns(
        pl.when(region="south").then(column).otherwise(column.name).alias(column.name)
        for column in shuffled
    )
    nights(before, after, keys=TASK_KEYS[task])
    found = explain(f"--metric {metric} --columns region,device")
    assert found["segments"][0]["slice"] == "region=south"
    assert all((each["mix"] is not None) == is_split for each in found["columns"])


def test_a_model_is_explained_against_its_baseline_on_the_slice_that_failed(
    nights, explain, metricgate
):
    rows = orders(0, FEW).with_columns(new=orders(0, FEW, broken=CAUSE)["p"])
    keys = {"task": "binary", "truth": "y", "baseline": "old", "slices": [["channel", "country"]]}
    models = {"old": {"score": "p"}, "new": {"score": "new"}}
    rule = {"expect": "recall >= baseline.recall - 0.05", "for_each": "channel"}
    run = nights(rows, keys=keys, models=models, rules=[rule])
    assert message(run).count("channel=app, country=") == 3
    found = explain()
    assert (found["against"], found["slice"], found["model"]) == ("baseline", "channel=app", "new")
    assert [each["slice"] for each in found["segments"]] == ["country={DE, ES, FR}"]
    said = metricgate("explain gate.yaml").out
    assert f"is {found['after']:.3f} for new, and {found['before']:.3f} for old" in said
    assert not {"fell", "went", "before", "after"} & set(said.split())


@pytest.mark.parametrize("options", ["", "--keep-inputs"])
def test_without_the_earlier_input_what_was_stored_is_used(nights, explain, metricgate, options):
    frames = (
        rows.select("channel", "country", "y", "p")
        for rows in (orders(0, ROWS), orders(1, ROWS, broken=CAUSE))
    )
    nights(*frames, options=options, rules=[NO_WORSE], slices=[["channel", "country"]])
    Path("2025-03-01.parquet").unlink()
    found = explain()
    assert (found["from_rows"], found["cause"]) == (bool(options), "model")
    names = " ".join(each["slice"] for each in found["segments"])
    assert all(part in names for part in ("channel=app", "DE", "ES", "FR"))
    assert metricgate("explain gate.yaml --rows rows.csv").code == (0 if options else 3)


def test_what_cannot_be_explained_is_said(nights, metricgate):
    nights(orders(0, 300), orders(1, 300), suffix="csv")
    for options, code, said in [
        ("--run 1", 2, "no earlier run and no baseline"),
        ("--against baseline", 2, "has no baseline"),
        ("--against 2", 2, "the run to explain"),
        ("--metric recal", 2, 'Did you mean "recall"?'),
        ("--slice region=EU", 2, 'There is no slice "region=EU"'),
        ("--columns chanel", 3, 'Did you mean "channel"?'),
        ("--columns order_id", 3, "order_id looks like an id"),
        ("--rows 2025-03-01.csv", 2, "may be an input"),
    ]:
        ended = metricgate(f"explain gate.yaml {options}")
        assert (ended.code, said in " ".join(ended.err.split())) == (code, True)


def test_a_changed_threshold_is_named_and_another_positive_refused(nights, explain, metricgate):
    def second_night(**keys):
        config = json.loads(Path("gate.yaml").read_text())
        config["evaluations"]["gate"] |= keys
        Path("gate.yaml").write_text(json.dumps(config))
        metricgate("run gate.yaml --as-of 2025-03-02")

    nights(orders(0, 500), orders(1, 500))
    second_night(threshold=0.7)
    assert "The threshold went from 0.5 to 0.7." in explain("--columns device")["summary"]
    second_night(positive=0)
    ended = metricgate("explain gate.yaml")
    assert (ended.code, 'positive was "1" in version 1' in ended.err) == (2, True)


def test_fewer_positives_are_no_fault_of_the_model(nights, explain):
    fewer = orders(1, FEW).filter((pl.col("y") == 0) | (pl.col("order_id") % 3 == 0))
    nights(orders(0, FEW), fewer)
    for metric in ("precision", "average_precision"):
        found = explain(f"--metric {metric} --columns device")
        assert (found["cause"], found["segments"]) == ("mix", [])
        assert "y=1 went from 20% to 8% of the rows" in found["summary"]


def test_what_the_model_flags_is_no_mix_of_rows(nights, explain):
    """Precision divides by the flagged rows, of which the app now has far more."""
    after = orders(1, FEW).with_columns(p=pl.when(IS_APP).then(0.9).otherwise("p"))
    nights(orders(0, FEW), after.with_columns(age=None))
    found = explain("--metric precision")
    assert found["cause"] == "model"
    assert [each["slice"] for each in found["segments"]] == ["channel=app"]
    assert "Most cells of age are empty now" in found["summary"]


def test_a_total_is_split_into_more_rows_and_worse_ones(nights, explain):
    frames = orders(0, FEW), orders(1, 2 * FEW), orders(2, 2 * FEW, broken=IS_APP)
    keys = {"rules": ["fn <= previous.fn"], "slices": ["channel"]}
    assert "Most of the change is in channel=app" in message(nights(*frames, **keys))
    found = explain("--run 2 --columns coupon")
    assert found["cause"] == "mix"
    assert "The number of rows went from 8,000 to 16,000." in found["summary"]
    is_missed = (pl.col("y") == 1) & ~IS_FOUND
    (n0, r0), (n1, r1) = (
        rows.group_by("coupon").agg(pl.len(), is_missed.mean()).sort("coupon")[:, 1:].to_numpy().T
        for rows in frames[:2]
    )
    assert found["columns"][0]["mix"] == pytest.approx((n1 - n0) @ (r0 + r1) / 2)


@pytest.mark.parametrize(
    ("keys", "metric"),
    [
        ({"task": "binary", "truth": "y", "key": "order_id"}, "recall"),
        ({"task": "scored", "item": "order_id"}, "mean_score"),
    ],
)
def test_long_data_may_have_columns_in_which_the_models_differ(nights, explain, keys, metric):
    models = {"old": orders(0, 2_000), "new": orders(0, 2_000, broken=IS_APP)}
    rows = pl.concat(
        each.select("order_id", "channel", "y", "p", model=pl.lit(name), seconds=at)
        for at, (name, each) in enumerate(models.items())
    )
    nights(rows, keys=keys, score="p", model_column="model", baseline="old")
    found = explain(f"--metric {metric}")
    assert "channel=app" in found["segments"][0]["slice"]
    assert "seconds" in found["left_out"]


def test_a_query_is_read_again(metricgate, explain, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    query = "SELECT channel, y, p FROM scored WHERE day = '${as_of}'"
    datasets = {"scored": {"connection": "sqlite:///scored.db", "query": query}}
    Path("gate.yaml").write_text(json.dumps({"datasets": datasets, "evaluations": {"gate": KEYS}}))
    for day, broken in (("2025-03-01", None), ("2025-03-02", IS_APP)):
        rows = orders(0, 2_000, broken=broken).select("channel", "y", "p").rows()
        with closing(sqlite3.connect("scored.db")) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS scored (day, channel, y, p)")
            database.executemany(f"INSERT INTO scored VALUES ('{day}', ?, ?, ?)", rows)
        metricgate(f"run gate.yaml --as-of {day}")
    assert explain()["segments"][0]["slice"] == "channel=app"


def test_the_worst_forecasts_and_queries_have_their_figures(metricgate, tmp_path):
    root, store = Path(__file__).parents[2], f"--store {tmp_path}"

    def worst(task, options=""):
        config, file = root / f"configs/{task}.yaml", tmp_path / f"{task}.csv"
        metricgate(f"run {config} {store}")
        assert metricgate(f"explain {config} {store} --rows {file} {options}").code == 0
        return pl.read_csv(file)

    rows, keys = worst("forecast", "--metric mase"), ["sku", "origin", "day"]
    rows = rows.with_columns(sku=pl.col("(series)").str.split(",").list.first())
    source = pl.read_csv(root / "data/synthetic/sales_backtest.csv").join(rows[keys], keys)
    shown = [*keys, "sold", "ets", "boosted"]
    assert rows[shown].sort(keys).rows() == source[shown].sort(keys).rows()
    rows = worst("ranking")
    old, new = (rows[f"(ndcg(k=10) of {model})"] for model in ("keyword", "semantic"))
    assert old.max() <= 1 and new.min() >= 0 and (new < old).mean() > 0.5
