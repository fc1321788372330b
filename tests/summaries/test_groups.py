"""The groups summary, through a small task: orders of several lines, less their refunds."""

from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from metricgate.config import load_job
from metricgate.config.keys import Text, key
from metricgate.config.sections import EvaluationSection, ModelSection
from metricgate.config.task_keys import Keys
from metricgate.core import task as tasks
from metricgate.core.errors import DataError
from metricgate.engine.runner import run_job, validate_job
from metricgate.metrics import Rows, metric, registry
from metricgate.outputs.details import Details, Evaluated
from metricgate.sources.column_uses import Columns
from metricgate.summaries.groups import GROUP, Groups, Tables
from metricgate.summaries.groups.keys import numbered
from metricgate.tasks.shared.movers import mover_curves, mover_tables
from metricgate.validation.findings import Fault
from metricgate.validation.requirements import Checks, Requirement
from metricgate.validation.whole_groups import repeats


class Priced(ModelSection):
    price: Text | None = key("The column of prices.")


class Ordered(EvaluationSection, Priced):
    pass


class Orders(Rows):
    @property
    def net(self):
        refunded = self.terms.of_group(pl.col("refund").sum(), "refunds").fill_null(0)
        return self.terms.of_group(pl.col(self.model.settings["price"]).max()) - refunded

    def curves(self):
        return mover_curves(self, "net_price", lambda rows: rows.net, "higher")


def net_price(orders: Orders) -> pl.Expr:
    """The mean over orders of the dearest line, less the refunds."""
    return orders.mean(orders.net)


def sides(evaluation):
    lean = {"models": (), "slicings": (), "weak_segments": None, "weight": None, "unit": None}
    return replace(evaluation, side="lines"), replace(
        evaluation, side="refunds", dataset="refunds", **lean
    )


def tables(evaluation, keys, frames):
    lone = keys.height - frames["lines"][GROUP].n_unique()
    return Tables(frames["lines"], {"refunds": frames["refunds"]}, Counter(lone=lone))


def single_lines(side):
    if side.side == "lines":
        yield Requirement(Fault("line", "unique in its order"), ~pl.col("twice"), "line")


def repeated_lines(side, rows):
    return [repeats(rows, ["line"]).alias("twice")] if side.side == "lines" else []


ORDERS = tasks.Task(
    name="orders",
    keys=Keys(evaluation=Ordered, model=Priced, needs=("price",)),
    columns=Columns(
        lambda side: {"order": "key", ("line" if side.side == "lines" else "refund"): "number"},
        lambda model: {model.settings["price"]: "number"},
    ),
    checks=Checks(
        requirements=lambda _: (),
        of_groups=Checks(requirements=single_lines, derive=repeated_lines),
    ),
    rows=Orders,
    default_metrics=lambda _: ["net_price", "rows"],
    guards=[],
    details=Details(tables=lambda _: (), sections=lambda _: (), trivial=lambda _: None),
    guesses=None,
    sides=sides,
    groups=Groups(
        noun="order",
        keys=lambda _: ["order"],
        tables=tables,
        notes=lambda _, counts: [f"{counts['lone']} refunds have no order."] * bool(counts["lone"]),
    ),
)


@pytest.fixture(autouse=True)
def registered():
    tasks.register(ORDERS)
    metric(better="higher")(net_price)
    yield
    del tasks.known_tasks()["orders"], registry()["net_price"]


def data(orders=300):
    """Ids are long text in one side, and some are numbers in the other."""
    rng = np.random.default_rng(0)
    order = np.arange(orders).repeat(rng.integers(1, 6, orders))
    lines = pl.DataFrame(
        {
            "order": order,
            "line": np.arange(len(order)),
            "a": rng.random(len(order)),
            "b": rng.random(len(order)),
            "kind": rng.choice(["a rather long name of a kind", "toys"], len(order)),
            "shop": order % 3,
        }
    )
    refunds = pl.DataFrame({"order": rng.integers(0, orders, 90), "refund": rng.random(90)})
    return {"lines": lines, "refunds": refunds.cast({"order": pl.String})}


def job_of(frames, dataset={}, **keys):  # noqa: B006
    evaluation = {"task": "orders", "dataset": "lines", **(keys or {"price": "a"})}
    config = {"name": "t", "datasets": {"lines": dataset}, "evaluations": {"t": evaluation}}
    return load_job(config, frames=frames)


def run(frames, engine={}, dataset={}, **keys):  # noqa: B006
    return run_job(job_of(frames, dataset, **keys), frames=frames, store=None, **engine)


def by_hand(frames, price="a", **wanted):
    refunds = Counter()
    for order, refund in frames["refunds"].rows():
        refunds[int(order)] += refund
    lines = frames["lines"].filter(True, **wanted).group_by("order").agg(pl.col(price).max())
    return {order: dearest - refunds[order] for order, dearest in lines.rows()}


KEYS = {
    "models": {"a": {"price": "a"}, "b": {"price": "b"}},
    "baseline": "a",
    "slices": ["kind", "shop", ["kind", "shop"], {"column": "line", "quantiles": 2}],
    "confidence": 0.9,
}


def test_a_slice_sees_only_its_own_rows_of_each_group():
    frames = data()
    found = run(frames, **KEYS).metrics.filter(model="a", metric="net_price")
    for name, wanted in {
        "overall": {},
        "kind=toys": {"kind": "toys"},
        "shop=1": {"shop": 1},
        "kind=toys, shop=2": {"kind": "toys", "shop": 2},
    }.items():
        expected = list(by_hand(frames, **wanted).values())
        value, rows = found.filter(slice=name).select("value", "rows").row(0)
        assert (value, rows) == (pytest.approx(np.mean(expected), rel=1e-12), len(expected))


@pytest.mark.parametrize(
    ("shuffled", "engine"),
    [
        (["refunds"], {"batch_rows": 200}),  # few runs, some of them cut by a batch's end
        (["lines"], {"batch_rows": 200}),  # too many runs in one side, and the other waits
        (["lines", "refunds"], {"batch_rows": 400, "memory": 1}),
    ],
)
def test_order_batches_and_spilling_change_nothing(shuffled, engine):
    frames = data()
    mixed = {name: frames[name].sample(fraction=1, shuffle=True, seed=1) for name in shuffled}
    whole, parts = run(frames, **KEYS), run(frames | mixed, engine, **KEYS)
    assert whole.metrics["low"].count() > 10
    for table in ("metrics", "curves"):
        one, other = (getattr(each, table).drop("run_id") for each in (whole, parts))
        assert_frame_equal(one, other, rel_tol=1e-9)


def test_keys_are_numbered_as_they_turn_up_in_any_side():
    """Among so many keys, hundreds share a slot of the table of hashes."""
    rng = np.random.default_rng(0)
    numbers = pl.DataFrame({"0": rng.integers(0, 900, 3000), "1": rng.choice(["a", "b"], 3000)})
    texts = numbers.reverse().with_columns(pl.first() + 450).cast(pl.String)
    rows = numbers.cast(pl.String).rows() + texts.rows()
    keys, places = numbered([numbers, texts])
    assert keys.rows() == list(dict.fromkeys(rows))
    assert keys[places].rows() == rows


def test_the_groups_that_moved_most_are_named():
    frames = data()
    before, after = by_hand(frames, "a"), by_hand(frames, "b")
    ranked = sorted(before, key=lambda order: after[order] - before[order])
    result = run(frames, **KEYS)
    (table,) = mover_tables(Evaluated.of(result, result.record["evaluations"][0]), "order", 3)
    assert [int(row[0]) for row in table.rows] == [*ranked[:3], *ranked[:-4:-1]]
    worse = np.mean([after[order] < before[order] for order in before])
    assert f"b is worse than a on {100 * worse:.3g}%" in table.caption


def test_rows_that_only_their_group_shows_to_be_bad_are_refused_or_set_aside():
    frames = data()
    frames["lines"] = frames["lines"].vstack(frames["lines"].head(1))
    message = r"line must be unique in its order, but 2 of \d+ rows are not \(row 1: 0, row"
    for attempt in (run, lambda frames: validate_job(job_of(frames), frames=frames)):
        with pytest.raises(DataError, match=message):
            attempt(frames)
    assert run(frames, dataset={"max_invalid": 0.1}).record["rows_set_aside"] == 2


def test_a_weight_that_varies_within_a_group_is_never_excused():
    with pytest.raises(DataError, match="b must be the same in all rows of one order"):
        run(data(), dataset={"max_invalid": 0.99}, price="a", weight="b")


def test_what_the_task_counts_becomes_a_note():
    frames = data()
    frames["refunds"] = pl.DataFrame({"order": ["007", "x", "7"], "refund": 1.0})
    assert run(frames).record["warnings"] == ["t: 2 refunds have no order."]


def test_a_weak_segment_is_found_among_groups():
    frames = data(3_000)
    frames["lines"] = frames["lines"].with_columns(a=pl.col("a") - (pl.col("shop") == 2))
    result = run(frames, price="a", weak_segments={"columns": ["shop"], "metric": "net_price"})
    assert result.record["evaluations"][0]["weak_segments"] == ["shop=2"]


def test_a_huge_group_is_refused(monkeypatch):
    monkeypatch.setattr("metricgate.engine.groups.MOST_GROUP_ROWS", 100)
    frames = data()
    frames["lines"] = frames["lines"].with_columns(order=1)
    with pytest.raises(DataError, match="t: one order has over 100 rows, the limit"):
        run(frames)
