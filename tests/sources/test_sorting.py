"""The sort of a query's result."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from metricgate.sources.databases import sorting


@pytest.mark.parametrize("range_bytes", [10**9, 20_000])
@pytest.mark.parametrize("values", [1, 5, 10_000])
def test_ranges_give_the_order_of_one_sort(tmp_path, monkeypatch, range_bytes, values):
    monkeypatch.setattr(sorting, "_RANGE_BYTES", range_bytes)
    numbers = pl.Series(np.random.default_rng(values).integers(0, values, 3000))
    rows = pl.select(
        text=pl.when(numbers % 3 > 0).then((numbers % 11).cast(pl.String)),
        ratio=(numbers % 2) / (numbers % 4),  # with NaN
        items=pl.concat_list(numbers % 5, numbers),
        position=pl.int_range(3000),
    )
    rows.write_parquet(file := tmp_path / "fetched.parquet")
    files = sorting.sort_file(file)
    assert (len(files) > 5) == (range_bytes < 10**9)
    assert_frame_equal(pl.read_parquet(files), rows.sort(rows.columns))
    assert set(tmp_path.iterdir()) == {file, *files}


def test_the_order_of_arrival_does_not_decide_between_zeros(tmp_path):
    for zeros in ([0.0, -0.0], [-0.0, 0.0]):
        pl.DataFrame({"p": zeros}).with_columns(position=pl.row_index()).write_parquet(
            file := tmp_path / "fetched.parquet"
        )
        assert str(pl.read_parquet(sorting.sort_file(file))["p"].to_list()) == "[0.0, -0.0]"
