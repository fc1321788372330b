"""How much of each side a join must use."""

import polars as pl
import pytest

import metricgate
from metricgate.core.errors import DataError

pytestmark = pytest.mark.usefixtures("either_way")


LABELS = pl.DataFrame({"id": [1, 2, 3, 4], "y": [1, 0, 1, 0], "shop": [*"aabb"]})
SCORES = pl.DataFrame({"id": [1, 2, 3, 4], "p": [0.9, 0.1, 0.2, 0.8]})


def run(main, other, *, dataset=None, evaluation=None, cluster=None, **join):
    config = {
        "datasets": {
            "main": {"join": {"dataset": "other", "key": "id", **join}, **(dataset or {})}
        },
        "evaluations": {
            "e": {"dataset": "main", "task": "binary", "truth": "y", "metrics": ["accuracy"]}
            | (evaluation or {"score": "p"})
        },
    }
    return metricgate.run(config, {"main": main, "other": other}, store=False, cluster=cluster)


def unused_labels(result):
    return result.checks.filter(rule="unused_labels")["status", "message"].rows()


def test_a_challenger_that_lacks_a_class_is_refused():
    champion = pl.DataFrame({"id": range(6), "old": [*"aabbcc"]})
    challenger = pl.DataFrame({"id": range(4), "y": [*"aabb"], "new": [*"aabb"]})
    models = {"old": {"prediction": "old"}, "new": {"prediction": "new"}}
    keys = {"task": "multiclass", "models": models, "baseline": "old"}
    with pytest.raises(DataError, match=r'2 of 6 rows have no match in main by id \(such as "4"'):
        run(challenger, champion, evaluation=keys)


def test_a_prediction_that_is_derived_from_the_joined_side_counts_too():
    with pytest.raises(DataError, match="may go unjudged"):
        run(LABELS.head(2), SCORES, dataset={"columns": {"p": "1 - p"}})


def test_min_used_is_the_least_share():
    assert run(LABELS.head(3), SCORES, min_used=0.75).record["joins"][0]["used"] == 3 / 4
    with pytest.raises(DataError, match=r"The share used is 0\.75, and min_used is 0\.76"):
        run(LABELS.head(3), SCORES, min_used=0.76)


def test_rows_that_where_leaves_out_were_still_matched():
    assert run(LABELS, SCORES, dataset={"where": "shop = 'a'"}).record["joins"][0]["used"] == 1


def test_a_row_that_is_matched_twice_counts_once():
    with pytest.raises(DataError, match="2 of 4 rows"):
        run(pl.concat([LABELS.head(2)] * 2), SCORES)


def test_the_parts_of_a_dataset_use_the_joined_side_together(folder):
    path = folder.write("labels.parquet", LABELS)
    data = {"path": path, "join": {"dataset": "scores", "key": "id"}}
    folder.scan(folder.open(data, {"scores": folder.write("scores.csv", SCORES)}), parts=4)
    assert folder.provenance.joins[0]["used"] == 1


def test_labels_without_a_prediction_warn():
    result = run(SCORES.head(2), LABELS)
    ((status, message),) = unused_labels(result)
    assert (result.status, status) == ("warn", "warn")
    assert '2 of 4 rows have no match in main by id (such as "3", "4")' in message


@pytest.mark.parametrize("join", [{"min_used": 0.5}, {"fill": {"y": 0}}])
def test_unless_the_join_allows_for_them(join):
    assert run(SCORES.head(2), LABELS, **join).status == "pass"


def test_the_guard_can_fail_the_run():
    keys = {"score": "p", "guards": {"unused_labels": "fail"}}
    assert run(SCORES.head(2), LABELS, evaluation=keys).status == "fail"


def test_a_table_of_attributes_need_not_be_used_up():
    main = LABELS.drop("shop").join(SCORES, on="id").head(2)
    keys = {"score": "p", "slices": ["shop"]}
    assert run(main, LABELS.drop("y"), evaluation=keys).status == "pass"


def test_a_fill_that_matches_nothing_is_refused_unless_it_may():
    frauds = pl.DataFrame({"id": [9], "y": [1]})
    with pytest.raises(DataError, match=r"so all would be filled.*min_coverage: 0"):
        run(SCORES, frauds, fill={"y": 0})
    assert run(SCORES, frauds, fill={"y": 0}, min_coverage=0).record["joins"][0]["coverage"] == 0


@pytest.mark.parametrize("is_nested", [False, True])
def test_nor_may_it_match_only_rows_that_are_not_judged(is_nested):
    frauds = pl.DataFrame({"id": [1], "y": [1]})
    filled = {"join": {"dataset": "frauds", "key": "id", "fill": {"y": 0}}}
    datasets = {"main": filled | {"where": "id > 1 AND y IS NOT NULL"}}
    frames = {"main": SCORES, "frauds": frauds}
    if is_nested:
        datasets = {"main": {"join": {"dataset": "all", "key": "id", "min_used": 0}}, "all": filled}
        frames |= {"main": SCORES.tail(3), "all": SCORES.select("id")}
    keys = {"dataset": "main", "task": "binary", "truth": "y", "score": "p"}
    with pytest.raises(DataError, match="no row that is judged has a match in frauds"):
        metricgate.run({"datasets": datasets, "evaluations": {"e": keys}}, frames, store=False)
