from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from harness import evaluate
from metricgate.core.errors import DataError
from metricgate.summaries import slices


def rows_by_slice(values, slicing="g", **keys):
    frame = {"g": values, "y": np.arange(len(values)), "p": np.zeros(len(values))}
    keys |= {"task": "regression", "truth": "y", "prediction": "p", "metrics": ["rows"]}
    found = evaluate(frame, slices=[slicing], **keys).metrics.filter(metric="rows")
    return list(found.select("slice", "rows").iter_rows())[1:]


def test_missing_values_form_a_slice_so_that_rows_add_up():
    assert rows_by_slice(["a", "a", None, ""]) == [("g=a", 2), ("g=(missing)", 2)]
    assert rows_by_slice([None, None]) == [("g=(missing)", 2)]


def test_a_value_cannot_pass_for_the_missing_one_or_for_a_cross():
    assert rows_by_slice(["(missing)", None, "a, h=b"]) == [
        ('g="(missing)"', 1),
        ('g="a, h=b"', 1),
        ("g=(missing)", 1),
    ]


@pytest.mark.parametrize(
    "values",
    [
        [10, -100, 9, None],
        pl.Series([10, -100, 9, None], dtype=pl.Int8),
        [10.0, -100.0, 9.0, float("nan")],
        ["10", "-100", "9", None],
    ],
)
def test_numbers_are_named_and_ordered_alike_whatever_their_type(values):
    names = [name for name, _ in rows_by_slice(values, engine={"batch_rows": 3})]
    assert names == ["g=-100", "g=9", "g=10", "g=(missing)"]


def test_bins_hold_their_lower_edge():
    assert rows_by_slice([18.0, 30, 49.9, 50, None], {"column": "g", "bins": [30, 50]}) == [
        ("g=[-inf, 30)", 1),
        ("g=[30, 50)", 2),
        ("g=[50, inf)", 1),
        ("g=(missing)", 1),
    ]


@pytest.mark.parametrize("zone", [UTC, None], ids=["UTC", "naive"])
def test_windows_follow_the_zone_when_its_clocks_go_back(zone):
    times = [datetime(2025, 10, 26, hour, 30, tzinfo=zone) for hour in (0, 1, 22, 23)]
    window = {"column": "g", "timezone": "Europe/Berlin"}
    assert rows_by_slice(times, window | {"every": "1d"}) == [
        ("g=2025-10-26", 3),
        ("g=2025-10-27", 1),
    ]
    assert rows_by_slice(times[:2], window | {"every": "1h"}) == [
        ("g=2025-10-26T02:00+02:00", 1),
        ("g=2025-10-26T02:00+01:00", 1),
    ]


def test_a_slice_on_an_id_is_refused_by_name():
    with pytest.raises(DataError, match="slicing by g gives more than 200,000 slices"):
        rows_by_slice(np.arange(slices.MAX_SLICES + 1))


def test_more_slices_than_fit_two_bytes():
    random = np.random.default_rng(0)
    frame = pl.DataFrame({"g": np.arange(140_000) % 70_000, "p": random.random(140_000)})
    frame = frame.with_columns(y=pl.int_range(pl.len()) >= 70_000)
    run = evaluate(frame, task="binary", truth="y", score="p", metrics=["roc_auc"], slices=["g"])
    found = run.metrics.filter(metric="roc_auc")["value"].to_numpy()
    assert found[0] == pytest.approx(roc_auc_score(frame["y"], frame["p"]), abs=1e-12)
    assert (found[1:] == (frame["p"][70_000:] > frame["p"][:70_000]).to_numpy()).all()


@pytest.mark.parametrize("count", [127, 128, 255, 256, 257, 32_768])
def test_slices_stay_apart_where_their_numbers_just_fill_an_integer(count):
    """Each has three negatives and three positives, with negative and tied Float32 logits."""
    logits = np.random.default_rng(count).normal(size=(6, count)).round(1).astype(np.float32)
    at = np.arange(logits.size)
    frame = {"g": at % count, "y": at >= 3 * count, "p": logits.ravel()}
    keys = {"task": "binary", "truth": "y", "score": "p", "score_type": "logit", "slices": ["g"]}
    keys |= {"confidence": 0.9} if count < 1_000 else {}  # buckets then share those integers
    run = evaluate(
        frame, metrics=["roc_auc"], guards=False, engine={"batch_rows": 4 * count}, **keys
    )
    pairs = (np.sign(logits[3:, None] - logits[:3]) + 1) / 2
    np.testing.assert_allclose(
        run.metrics["value"][1:], pairs.mean(axis=(0, 1), dtype=float), atol=1e-12
    )


def test_durations_are_slices_too():
    assert rows_by_slice([timedelta(days=10), timedelta(days=2)]) == [("g=P2D", 1), ("g=P10D", 1)]


def test_windows_at_the_ends_of_nanosecond_time():
    at = pl.Series([-(2**63) + 1, -1, 2**63 - 1]).cast(pl.Datetime("ns"))

    def days(timezone):
        slicing = {"column": "g", "every": "1d", "timezone": timezone}
        return [name for name, _ in rows_by_slice(at, slicing)]

    assert days("UTC") == ["g=1677-09-21", "g=1969-12-31", "g=2262-04-11"]
    assert days("Asia/Tokyo") == ["g=1677-09-21", "g=1970-01-01", "g=2262-04-12"]
