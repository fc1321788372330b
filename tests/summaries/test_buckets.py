import polars as pl
import pytest

from metricgate.summaries import BUCKETS, buckets_of

NUMBER = pl.int_range(2_000)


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
    buckets = buckets_of(rows, "unit")
    assert len(set(buckets)) == BUCKETS
    assert [buckets_of(rows[at], "unit")[0] for at in range(60)] == list(buckets[:60])
