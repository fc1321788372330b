"""The worst merges and splits of a clustering, in the terminal, in Markdown and in the report."""

from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from harness import evaluate
from metricgate.core.tables import MOST_CONFUSION_CELLS
from metricgate.outputs import markdown
from metricgate.outputs.details import Evaluated
from metricgate.outputs.summary import terminal_page
from synthetic import KEYS

CLUSTERING = KEYS["clustering"]


def evaluated(run):
    return Evaluated.of(run, run.record["evaluations"][0])


def tables(run):
    return {each.caption: each for each in evaluated(run).details.tables(evaluated(run))}


def beside_right_ones(cells, right=20, size=1):
    """Rows with these counts of a class in a cluster, and so many faultless clusters."""
    pairs = [pair for pair, count in cells.items() for _ in range(count)]
    faultless = "r" + pl.Series(np.arange(right).repeat(size)).cast(pl.String)
    wrong = pl.DataFrame(pairs, {"y": pl.String, "p": pl.String}, orient="row")
    return pl.concat([wrong, pl.DataFrame({"y": faultless, "p": faultless})])


@pytest.mark.parametrize("right", [20, MOST_CONFUSION_CELLS], ids=["whole", "cut short"])
def test_mistakes_are_listed_though_every_right_cell_is_larger(right):
    cells = {("a", "1"): 3, ("b", "1"): 2, ("b", "2"): 1, ("c", "2"): 1}
    run = evaluate(beside_right_ones(cells, right, size=4), **CLUSTERING)
    merges, splits = tables(run).values()
    assert merges.rows == [
        ["1", "5", "2", "2", "a (3), b (2)"],
        ["2", "2", "2", "1", "b (1), c (1)"],
    ]
    assert merges.notes[0].endswith("In all, 3 in 2 merges.")
    assert splits.rows == [["b", "3", "2", "1", "1 (2), 2 (1)"]]
    (section,) = evaluated(run).details.sections(evaluated(run))
    assert [each.table for each in section.listings] == [merges, splits]
    assert "Worst splits" in markdown.draw(terminal_page(run))


def test_a_cluster_with_more_classes_than_cells_are_stored():
    run = evaluate({"y": range(60_000), "p": 7}, **CLUSTERING)
    (merges,) = tables(run).values()
    assert merges.rows == [["7", "60,000", "60,000", "59,999", "0 (1), 1 (1), 10 (1)"]]


def test_noise_is_no_merge_and_splits_a_class_row_by_row():
    frame = beside_right_ones({("a", "-1"): 4, ("a", "1"): 2, ("b", "-1"): 1})
    assert {
        name: each.rows for name, each in tables(evaluate(frame, noise=-1, **CLUSTERING)).items()
    } == {"Worst splits": [["a", "6", "5", "4", "noise (4), 1 (2)"]]}


def test_weights_decide_what_is_worst():
    frame = beside_right_ones({("a", "1"): 3, ("b", "1"): 3, ("c", "2"): 1, ("d", "2"): 1})
    frame = frame.with_columns(w=pl.when(p="2").then(10).otherwise(0.5))
    (merges,) = tables(evaluate(frame, weight="w", **CLUSTERING)).values()
    assert [row[:4] for row in merges.rows] == [["2", "20", "2", "10"], ["1", "3", "2", "1.500"]]


@pytest.mark.parametrize("seed", range(3))
def test_the_lists_agree_with_counting_in_any_order_of_rows(seed):
    y, p = np.random.default_rng(seed).zipf(1.5, (2, 600)) % 40
    found = tables(evaluate({"y": y, "p": p}, **CLUSTERING))
    assert found == tables(evaluate({"y": y[::-1], "p": p[::-1]}, **CLUSTERING))
    for table, groups, parts in zip(found.values(), (p, y), (y, p), strict=True):
        held = {str(group): Counter(parts[groups == group]) for group in set(groups)}
        astray = {group: each.total() - max(each.values()) for group, each in held.items()}
        worst = sorted(held, key=lambda group: (-astray[group], -len(held[group]), group))[:8]
        assert [row[:4] for row in table.rows] == [
            [group, *map(str, (held[group].total(), len(held[group]), astray[group]))]
            for group in worst
        ]


def test_each_model_has_its_own_lists_and_a_faultless_one_none():
    frame = beside_right_ones({("a", "1"): 1, ("b", "1"): 1}).with_columns(q="y")
    models = {"old": {"prediction": "p"}, "new": {"prediction": "q"}}
    run = evaluate(frame, task="clustering", truth="y", models=models)
    assert list(tables(run)) == ["Worst merges: old"]


def test_a_run_that_stored_no_mistakes_shows_its_overlaps():
    run = evaluate(beside_right_ones({("a", "1"): 2}), **CLUSTERING)
    (table,) = tables(replace(run, curves=run.curves.clear())).values()
    assert (table.caption[:16], table.rows[0]) == ("Largest overlaps", ["a", "1", "2"])
