"""A side that does not fit in memory gives the rows, the record and the errors of one that does."""

import errno
import pickle
import tempfile
from contextlib import closing

import numpy as np
import polars as pl
import pytest

from metricgate.core.errors import DataError, StoreError
from metricgate.sources import open_dataset
from metricgate.sources.joins.held_side import HeldSide
from metricgate.sources.joins.large_side import SideInStep
from metricgate.system.space import Space
from metricgate.system.threads import Threads

ROWS = 300


def outcome(job, frames, space, cluster=None, parts=1):
    """The rows and what goes on the record, or the refusal."""
    source = open_dataset(job, "data", frames, cluster=cluster, space=space)
    try:
        portions = source.parts(parts)
        rows = pl.concat((b for part in portions for b in part.batches(70)), how="diagonal")
        found = source.finish([part.tally for part in portions])
    except DataError as error:
        return str(error)
    is_held = [isinstance(side, HeldSide) for side in source.joining.sides]
    assert set(is_held) == {space is None}
    return rows.to_dicts(), found


def every_way(job, frames):
    held = outcome(job, frames, None)
    with closing(Space(1, 40)) as on_disk:
        assert outcome(job, frames, on_disk, parts=3) == held
    assert outcome(job, frames, Space(None, 40), Threads(), parts=5) == held
    return held


def tables(seed):
    chance = np.random.default_rng(seed)
    ids = pl.Series("id", [f"k{n}" for n in range(ROWS)])
    data = pl.DataFrame(
        {"id": ids.gather(chance.integers(0, ROWS, ROWS)), "p": chance.random(ROWS)}
    )
    labels = pl.DataFrame({"id": ids, "y": chance.integers(0, 2, ROWS)})
    return data, labels.sample(ROWS - 20, shuffle=True, seed=seed)


@pytest.mark.parametrize("which", ["first", "last"])
@pytest.mark.parametrize("fill", [{}, {"y": 0}])
def test_the_rows_are_those_of_a_polars_join(folder, which, fill):
    data, labels = tables(len(which))
    labels = pl.concat([labels, labels.head(50).with_columns(y=1 - pl.col("y"))])
    join = {"dataset": "labels", "key": "id", "if_repeated": which, "min_coverage": 0.5}
    frames = {"data": data, "labels": labels}
    job = folder.job(
        {"join": join | ({"fill": fill} if fill else {}), "where": "p > 0.1"}, {}, frames
    )
    rows, found = every_way(job, frames)
    single = labels.unique("id", keep=which)
    expected = data.join(single, on="id", how="left" if fill else "inner", maintain_order="left")
    expected = expected.filter(pl.col("p") > 0.1).fill_null(0)
    assert [(row["p"], row["y"]) for row in rows] == expected.select("p", "y").rows()
    assert found.joins[0]["used"] == single["id"].is_in(data["id"].implode()).mean()


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        (["b", "a", "c", "a", "b"], r'repeated in 4 of 285 rows (row 281: "b", row 285: "b")'),
        (["a", None, "a", None], "missing in 2 of 284 rows (row 282: empty, row 284: empty)"),
        (["a"] * 900, 'repeated in 900 of 1,180 rows (row 281: "a", row 282: "a", row 283: "a")'),
    ],
)
def test_faulty_keys_are_counted_over_all_partitions(folder, ids, message):
    data, labels = tables(0)
    frames = {
        "data": data,
        "labels": pl.concat([labels, pl.DataFrame({"id": ids, "y": [1] * len(ids)})]),
    }
    job = folder.job({"join": {"dataset": "labels", "key": "id"}}, {}, frames)
    assert message in every_way(job, frames)
    assert message in outcome(job, frames, Space(None, 1000))  # one batch, which is thinned


def test_a_common_key_of_several_columns_is_refused(folder):
    data, labels = (each.with_columns(shop=1) for each in tables(0))
    frames = {"data": data, "labels": pl.concat([labels, *[labels.head(1)] * 900])}
    job = folder.job({"join": {"dataset": "labels", "key": ["id", "shop"]}}, {}, frames)
    message = outcome(job, frames, Space(None, 1000))
    assert "the join key id, shop is repeated in 901 of 1,180 rows" in message


@pytest.mark.parametrize(
    ("own", "theirs", "message"),
    [
        (range(ROWS), range(ROWS), None),
        (range(ROWS), range(1, ROWS), "it has no row for 1 of the 270 keys"),
        (range(ROWS), range(ROWS + 2), "2 of 302 rows have no match"),
        ([*range(ROWS), 7], range(ROWS), 'in 2 of 271 rows (row 8: "7", row 301: "7")'),
    ],
)
def test_a_model_pairs_with_the_rows_that_where_keeps(folder, own, theirs, message):
    data = pl.DataFrame({"id": own}).with_columns(y=pl.col("id") % 2)
    model = pl.DataFrame({"id": theirs}).with_columns(p=pl.col("id") / 1024).reverse()
    frames = {"data": data, "m": model}
    keys = {"key": "id", "models": {"m": {"dataset": "m"}}}
    found = every_way(folder.job({"where": "id % 10 <> 3"}, {}, frames, **keys), frames)
    if message:
        assert message in found
    else:
        assert [row["m.p"] for row in found[0]] == [n / 1024 for n in own if n % 10 != 3]


@pytest.mark.parametrize("is_in_step", [True, False])
def test_a_wide_side_in_the_same_order_is_read_along(folder, is_in_step):
    data = pl.DataFrame({"id": [n // 2 for n in range(ROWS)]})
    labels = pl.DataFrame([{"id": n, "y": [f"l{n}"]} for n in range(ROWS) if n % 7])
    frames = {"data": data, "labels": labels if is_in_step else labels.reverse()}
    join = {"dataset": "labels", "key": "id", "fill": {"y": "[]"}}
    job = folder.job({"join": join}, {}, frames, task="multilabel", prediction="id", score=None)
    rows, _ = every_way(job, frames)
    assert [row["y"] for row in rows] == [[f"l{n}"] if n % 7 else [] for n in data["id"]]
    (side,) = open_dataset(job, "data", frames, space=Space(None, 40)).joining.sides
    assert isinstance(side, SideInStep) == is_in_step


def test_a_part_on_a_cluster_gets_only_its_own_matches(folder):
    data, labels = tables(0)
    frames = {"data": data, "labels": labels}
    job = folder.job({"join": {"dataset": "labels", "key": "id", "fill": {"y": 0}}}, {}, frames)
    source = open_dataset(job, "data", frames, cluster=Threads(), space=Space(None, 40))
    for part in pickle.loads(pickle.dumps(source.parts(4))):
        ((share,),) = (side.shares for side in part.portion.sides)
        assert sum(block.bounds[-1] for block in share.result().blocks) == ROWS / 4


def test_spilled_rows_are_in_no_named_file_and_a_full_disk_is_no_fault_of_the_data(
    folder, monkeypatch
):
    data, labels = tables(0)
    frames = {"data": data, "labels": labels}
    job = folder.job({"join": {"dataset": "labels", "key": "id", "fill": {"y": 0}}}, {}, frames)
    monkeypatch.setattr(tempfile, "tempdir", str(folder.path))
    with closing(Space(1, 40)) as space:
        open_dataset(job, "data", frames, space=space).parts()
        assert not list(folder.path.iterdir())

    def write(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Space, "write", write)
    with closing(Space(1, 40)) as space, pytest.raises(StoreError, match="Could not spill rows"):
        open_dataset(job, "data", frames, space=space).parts()
