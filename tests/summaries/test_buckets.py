from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from metricgate.core.job import Evaluation, SliceKey
from metricgate.core.task import known_tasks
from metricgate.summaries import BUCKETS, buckets_of

NUMBER = pl.int_range(2_000)
BY_UNIT = Evaluation("test", "data", known_tasks()["regression"], "y", (), unit="unit")


@pytest.mark.parametrize(
    "unit",
    [
        pl.duration(seconds=NUMBER),
        pl.concat_str(pl.lit("preamble ").repeat_by(25 + NUMBER % 50).list.join(""), NUMBER),
        pl.concat_str(pl.lit("x" * 600), NUMBER, pl.lit("y" * 600)),
    ],
)
def test_units_spread_over_all_buckets_whatever_the_batch(unit):
    rows = pl.select(unit=unit)
    buckets = buckets_of(rows, BY_UNIT)
    assert len(set(buckets)) == BUCKETS
    assert [buckets_of(rows[at], BY_UNIT)[0] for at in range(60)] == list(buckets[:60])


@pytest.mark.parametrize("every", ["6h", "1d", "3d", "1w", "2w", "1mo", "2mo", "1q", "1y"])
@pytest.mark.parametrize("timezone", ["UTC", "America/New_York", "Asia/Kolkata"])
def test_each_window_of_time_takes_the_next_bucket(every, timezone):
    ends = datetime(1965, 1, 1, tzinfo=UTC), datetime(2035, 1, 1, tzinfo=UTC)
    rows = pl.select(unit=pl.datetime_range(*ends, "5h" if every == "6h" else "23h"))
    windows = replace(BY_UNIT, unit_window=SliceKey("unit", every=every, timezone=timezone))
    local = rows["unit"].dt.convert_time_zone(timezone).dt.replace_time_zone(None)
    is_new = np.diff(local.dt.truncate(every).to_numpy()) > np.timedelta64(0)
    assert (np.diff(buckets_of(rows, windows)) % BUCKETS == is_new).all()
