from datetime import date

import numpy as np
import polars as pl
import pytest
from benchmarks.coverage import alarms
from benchmarks.coverage.alarms import customers
from scipy import stats

from harness import evaluate
from metricgate.config import load_job
from metricgate.core.errors import ConfigError, DataError
from metricgate.core.job import Evaluation
from metricgate.core.task import known_tasks
from metricgate.engine.runner import run_job
from metricgate.sources import ROW
from metricgate.summaries import buckets_of
from synthetic import KEYS, predictions

ROWS = 12_000
REGION, DEVICE, AGE = pl.col("region"), pl.col("device"), pl.col("age")
LABELS = {"task": "binary", "truth": "truth", "prediction": "prediction"}


def search(data, columns=("region", "device", "age"), metric="error_rate", keys=LABELS, **more):
    return evaluate(
        data, weak_segments={"columns": list(columns), "metric": metric}, **keys, **more
    )


def reported(run):
    return run.record["evaluations"][0]["weak_segments"]


def test_uniform_data_has_no_weak_segment():
    assert alarms.false_segments(10, rows=2_000) == 0


@pytest.mark.parametrize("planted", alarms.PLANTED)
def test_a_planted_segment_is_found_once(planted):
    found = alarms.planted_segments(1, alarms.PLANTED[planted])
    assert (found["rate"], found["several"]) == (1, 0)


def test_a_segment_is_stored_as_a_slice_with_all_metrics_and_an_interval():
    weak = (REGION == 3) & (DEVICE == "1")
    data = customers(0, 40_000, weak)
    run, inside = search(data, metrics=["recall"]), data.filter(weak)
    assert reported(run) == ["region=3, device=1"]
    row, errors = run.row("error_rate", "region=3, device=1"), (inside["luck"] < 0.3).sum()
    assert (row["rows"], row["value"]) == (inside.height, pytest.approx(errors / inside.height))
    expected = stats.binomtest(errors, inside.height).proportion_ci(method="wilson")
    assert (row["low"], row["high"]) == pytest.approx(expected)
    assert (row["slice_keys"], row["slice_values"]) == (["region", "device"], ["3", "1"])
    found = inside.filter("truth")["prediction"].mean()
    assert run.value("recall", "region=3, device=1") == pytest.approx(found)
    assert run.confusion.filter(slice="region=3, device=1")["count"].sum() == inside.height


def test_the_same_rows_are_not_reported_under_other_names():
    data = customers(0, ROWS, REGION == 3).with_columns(country="c" + REGION.cast(pl.String))
    assert reported(search(data, ["region", "country", "device"])) == ["region=3"]


def test_separate_segments_come_worst_first():
    data = customers(0, ROWS, DEVICE == "1").with_columns(
        prediction=pl.when(REGION == 3).then(pl.col("luck") < 0.5).otherwise("prediction")
    )
    assert reported(search(data, ["region", "device"], "accuracy")) == ["region=3", "device=1"]


def test_numbers_are_binned_alike_at_any_batch_size():
    data = customers(0, 60_000, AGE >= 65)
    whole, pieces = (
        search(data, ["age", "income"], engine={"batch_rows": rows}) for rows in (100_000, 7_000)
    )
    assert reported(whole) == reported(pieces) == ["age=[65, inf)"]


@pytest.mark.parametrize(
    ("column", "name"),
    [
        (pl.when(REGION != 3).then(AGE), "x=(missing)"),
        (pl.when(REGION != 3).then(pl.col("income")).otherwise(float("nan")), "x=(missing)"),
        (pl.when(REGION != 3).then(DEVICE).cast(pl.Categorical), "x=(missing)"),
        (REGION == 3, "x=true"),
        (REGION / 2, "x=1.5"),
        (pl.lit(date(2025, 1, 1)) + pl.duration(days=REGION), "x=2025-01-04"),
        (pl.datetime(2025, REGION + 1, AGE % 28 + 1, 9), "x=2025-04-01"),
    ],
)
def test_columns_of_every_kind_are_searched(column, name):
    data = customers(0, 4_000, REGION == 3).with_columns(x=column, same=1, empty=None)
    assert reported(search(data, ["x", "same", "empty"])) == [name]


def test_numbers_in_a_text_file_are_binned(tmp_path):
    customers(0, ROWS, AGE >= 65).write_csv(tmp_path / "rows.csv")
    keys = LABELS | {"weak_segments": {"columns": ["age", "device"], "metric": "error_rate"}}
    config = {
        "name": "t",
        "datasets": {"d": str(tmp_path / "rows.csv")},
        "evaluations": {"e": keys},
    }
    assert reported(run_job(load_job(config), store=None)) == ["age=[65, inf)"]


def test_a_segment_where_the_model_finds_nothing_is_confirmed():
    data = customers(0, ROWS).with_columns(
        pl.col("prediction") & (REGION != 3), u=AGE * 10 + REGION
    )
    assert reported(search(data, metric="f1", unit="u")) == ["region=3"]


def test_the_model_is_searched_and_not_its_baseline():
    data = customers(0, ROWS).with_columns(
        new=pl.col("luck") * (1 + (REGION == 3)), old=pl.col("luck") * (1 + (REGION == 5)), y=0.0
    )
    keys = {"task": "regression", "truth": "y", "baseline": "old", "weight": "age"}
    models = {name: {"prediction": name} for name in ("old", "new")}
    run = search(data, ["region", "device"], "mae", keys, models=models)
    assert reported(run) == ["region=3"]
    row = run.row("mae", "region=3", "new")
    assert row["difference_low"] < 0.5 < row["difference_high"]


def test_rules_see_only_the_declared_slices():
    rules = [{"expect": "error_rate < 0.9", "for_each": "age"}]
    slices = ["region", {"column": "age", "bins": [40]}]
    run = search(customers(0, ROWS, (AGE >= 65) | (REGION == 3)), slices=slices, rules=rules)
    assert len(reported(run)) == 2
    assert run.checks.filter(~pl.col("guard"))["slice"].to_list() == [
        "age=[-inf, 40)",
        "age=[40, inf)",
    ]
    assert run.row("error_rate", "region=3")["low"] is not None


@pytest.mark.parametrize(("rows", "units"), [(1, 1), (60, 60), (500, 1), (500, 2), (500, 3)])
def test_too_little_data_gives_no_segment(rows, units):
    data = customers(0, rows, REGION < 3).with_columns(u=np.arange(rows) % units)
    assert reported(search(data, unit="u")) == []


@pytest.mark.parametrize("ids", [pl.int_range(pl.len()), pl.format("c{}", pl.int_range(pl.len()))])
def test_an_id_is_refused(ids):
    with pytest.raises(DataError, match="weak_segments: customer looks like an id, with 500 "):
        search(customers(0, 500).with_columns(customer=ids), ["region", "customer"])


def test_units_that_all_lie_in_one_half_give_no_segment():
    for unit in range(4):
        assert reported(search(customers(0, 500).with_columns(u=unit), unit="u")) == []


def test_durations_are_refused():
    with pytest.raises(DataError, match="wait holds durations"):
        search(customers(0, 500).with_columns(wait=pl.duration(days=REGION)), ["wait"])


def load_search(columns, metric):
    formulas = {"net": "tp - fp + 1", "cost": "(5 * fn + fp) / rows", "twice": "2 * net"}
    keys = {
        "task": "binary",
        "truth": "y",
        "score": "p",
        "unit": "customer",
        "custom_metrics": {name: {"formula": f, "better": "lower"} for name, f in formulas.items()},
        "weak_segments": {"columns": columns, "metric": metric},
    }
    return load_job({"datasets": {"d": "unread.csv"}, "evaluations": {"e": keys}})


@pytest.mark.parametrize(
    ("columns", "metric", "why"),
    [
        ("a", "fn", "grows with a segment's size"),
        ("a", "twice", "grows with a segment's size"),
        ("a", "ks", "has no interval"),
        ("a", "f1(recall=0.8)", "has no interval"),
        (["a", "customer"], "f1", "customer is the unit"),
        ([f"c{at}" for at in range(21)], "f1", "at most 20 columns"),
    ],
)
def test_a_search_that_cannot_work_is_refused_before_any_data_is_read(columns, metric, why):
    with pytest.raises(ConfigError, match=why):
        load_search(columns, metric)


def test_a_ratio_of_totals_can_be_searched_by():
    assert str(load_search("a", "cost").evaluations[0].weak_segments.metric) == "cost"


@pytest.mark.parametrize(("halves", "expected"), [([0], []), ([1], []), ([0, 1], ["region=3"])])
def test_a_segment_must_be_weak_in_the_half_that_was_not_searched_too(halves, expected):
    positions = pl.DataFrame({ROW: np.arange(ROWS, dtype=np.uint64)})
    half = buckets_of(positions, Evaluation("", "", known_tasks()["binary"], "", ())) % 2
    weak = (REGION == 3) & pl.lit(pl.Series(half)).is_in(halves)
    assert reported(search(customers(0, ROWS, weak), columns=["region"])) == expected


def test_a_segment_that_causes_a_heavy_tail_is_found_by_its_squared_errors():
    noise = pl.Series(np.random.default_rng(0).normal(size=ROWS))
    data = customers(0, ROWS).with_columns(truth=0.0, prediction=(1 + 9 * (AGE == 20)) * noise)
    keys = LABELS | {"task": "regression"}
    assert reported(search(data.with_columns(young=AGE == 20), ["young"], "rmse", keys)) == [
        "young=true"
    ]


def halved(errors, rows=20_000):
    """Ten regions. `errors` has some regions' error rates in the searched and the tested half."""
    positions = pl.DataFrame({ROW: np.arange(rows, dtype=np.uint64)})
    half = buckets_of(positions, Evaluation("", "", known_tasks()["binary"], "", ())) % 2
    frame = pl.DataFrame({"half": half, "region": np.arange(rows) % 10, "truth": True})
    rate = pl.coalesce(
        *(
            pl.when(region=region, half=at).then(each)
            for region, rates in errors.items()
            for at, each in enumerate(rates)
        ),
        0.1,
    )
    evenly = pl.int_range(pl.len()).over("region", "half") * (5**0.5 - 1) / 2 % 1
    return frame.with_columns(prediction=evenly >= rate)


@pytest.mark.parametrize(
    ("errors", "expected"),
    [
        ({3: (0.3, 0.117)}, []),
        ({3: (0.3, 0.125)}, ["region=3"]),
        ({3: (0.3, 0.125)} | dict.fromkeys((4, 5, 6), (0.3, 0.1)), []),
        ({3: (0.115, 0.3)}, []),
        ({3: (0.14, 0.3)}, ["region=3"]),
    ],
)
def test_how_weak_a_segment_must_be_in_each_half(errors, expected):
    """A region's 1,000 rows in a half give an error of 0.01, so 0.125 is 2.3 errors from all rows.

    One segment is confirmed at 1.96, and each of four at 2.5. The search asks for about 2.6.
    """
    assert reported(search(halved(errors), ["region"])) == expected


def test_values_that_are_weak_alike_form_a_set():
    data = customers(0, 40_000, REGION.is_in([3, 5, 8]) & (DEVICE == "1"))
    run, name = search(data.cast({"region": pl.String})), "region={3, 5, 8}, device=1"
    assert reported(run) == [name]
    assert run.row("error_rate", name)["slice_values"] == ["{3, 5, 8}", "1"]


def test_at_most_five_segments_are_reported():
    flags = {f"flag{at}": at == REGION for at in range(7)}
    data = customers(0, 40_000, REGION < 7).with_columns(**flags)
    assert len(reported(search(data, flags))) == 5


def test_a_segment_is_found_where_half_the_values_are_0_and_the_rest_nearly_equal():
    error = (REGION < 5) * (1 + pl.col("luck") / 1e6)
    data = customers(0, ROWS).with_columns(truth=0.0, prediction=error, half=REGION < 5)
    assert reported(search(data, ["half"], "mae", LABELS | {"task": "regression"})) == ["half=true"]


@pytest.mark.parametrize(
    ("task", "metric"),
    [
        ("binary", "roc_auc"),
        ("binary", "log_loss"),
        ("multiclass", "f1"),
        ("multiclass", "recall(label='bee')"),
        ("multiclass", "roc_auc"),
        ("regression", "r2"),
        ("regression", "median_ae"),
        ("clustering", "bcubed_f1"),
    ],
)
def test_every_kind_of_metric_finds_where_predictions_were_shuffled(task, metric):
    data = predictions(task, rows=6_000)
    outputs = data.select("^p(_.*)?$")
    shuffled = outputs.sample(fraction=1, shuffle=True, seed=0)
    data = data.with_columns(
        pl.when(region="south").then(shuffled[name]).otherwise(name).alias(name)
        for name in outputs.columns
    )
    assert reported(search(data, ["region", "device"], metric, KEYS[task]))[0] == "region=south"


def test_a_pair_of_a_short_and_a_long_column_is_searched():
    data = customers(0, ROWS, (REGION == 5) & (DEVICE == "1"))
    for columns in (["region", "device"], ["device", "region"]):
        (name,) = reported(search(data, columns))
        assert set(name.split(", ")) == {"region=5", "device=1"}


@pytest.mark.parametrize(("rows", "expected"), [(19, []), (20, ["few=true"])])
def test_a_segment_takes_twenty_rows_in_each_half(rows, expected):
    few = pl.int_range(pl.len()).over("half") < rows
    data = halved({}, 2_000).with_columns(pl.col("prediction") & ~few, few=few)
    assert reported(search(data, ["few"])) == expected
