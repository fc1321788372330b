from datetime import UTC, datetime, timedelta

import polars as pl

from metricgate.outputs.history import runs_page
from outputs.made import drawn, made_run


def test_a_long_history_ends_with_the_latest_versions_even_if_they_are_backfills(snapshot):
    start = datetime(2026, 3, 1, 5, 30, tzinfo=UTC)
    known = {"params": '{"country": "DE"}', "rows_read": 1000, "data_hash": "ab12" * 16}
    runs = pl.concat(
        made_run(version=n, as_of=start - timedelta(days=n), **known).runs for n in range(1, 26)
    ).with_columns(superseded=pl.col("version") == 24)
    assert drawn(runs_page("churn", runs, everything=False)) == snapshot
    assert drawn(runs_page("churn", runs, everything=True)).count("country=DE") == 25
