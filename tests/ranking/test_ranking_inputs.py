"""The forms that runs and judgments come in, and what is wrong with some of them."""

import json

import polars as pl
import pytest

import metricgate
from harness import evaluate
from metricgate.core.errors import ConfigError, DataError
from metricgate.outputs.summary import terminal_page
from ranking_case import COLUMNS, JUDGED, KEYS, frames

RUN = pl.DataFrame({"query": [1, 1, 1, 2, 2], "item": [7, 8, 9, 7, 8], "s": [3, 2, 1, 2, 1]})
QRELS = pl.DataFrame({"query": [1, 2, 3], "item": [8, 7, 9], "grade": [1, 2, 1]})
MRR = (1 / 2 + 1 + 0) / 3
LISTS = pl.DataFrame({"query": [1, 2], "item": [[7, 8, 9], [7, 8]]})


def measured(run=RUN, qrels=QRELS, **keys):
    keys = JUDGED | {"score": "s", "metrics": "mrr"} | keys
    keys = {key: value for key, value in keys.items() if value is not None}
    return evaluate(run, others={"qrels": qrels}, **keys)


def as_json(lists):
    return lists.with_columns(
        item=pl.Series([json.dumps(each) for each in lists["item"].to_list()])
    )


@pytest.mark.parametrize(
    ("run", "qrels", "keys"),
    [
        (RUN.cast({"query": pl.String, "item": pl.Float64}), QRELS.cast({"item": pl.String}), {}),
        (RUN.with_columns(s=pl.Series([1, 2, 3, 1, 2])), QRELS, {"score": None, "rank": "s"}),
        (RUN.with_columns(s=pl.Series([0, 1, 2, 0, 1])), QRELS, {"score": None, "rank": "s"}),
        (LISTS, QRELS, {"score": None}),
        (as_json(LISTS), QRELS, {"score": None}),
        (
            LISTS.rename({"item": "top"}),
            QRELS,
            {"score": None, "item": "top", "judged_item": "item"},
        ),
        (RUN, pl.concat([QRELS, QRELS]), {"truth": None}),
        (RUN, as_json(QRELS.group_by("query").agg("item")), {"truth": None}),
        (RUN, QRELS.rename({"grade": "s"}), {"truth": "s"}),
        (
            {"query": [1, 2, 3], "item": [[7, 8], [7], []], "y": [[8], [7, 5], [9]]},
            QRELS,
            {"score": None, "judgments": None, "truth": "y"},
        ),
    ],
)
def test_each_form_gives_the_same_value(run, qrels, keys):
    assert measured(run, qrels, **keys).value("mrr") == pytest.approx(MRR)


def test_a_rank_is_a_place_so_gaps_stay_empty():
    run = RUN.with_columns(s=pl.Series([4, 4, 5, 10, 11]))  # 8 comes before 7 in the tie
    found = measured(run, score=None, rank="s")
    assert found.value("mrr") == pytest.approx((1 / 4 + 1 / 10 + 0) / 3)


def test_ties_go_to_the_higher_id_as_text():
    run = {"query": [1, 1, 1], "item": [10, 9, 100], "s": 1.0, "y": [0, 1, 0]}
    assert evaluate(run, **COLUMNS, score="s", truth="y", metrics="mrr").value("mrr") == 1


def test_what_is_left_out_or_scores_0_is_counted_in_notes():
    qrels = {"query": [1, 1, 3, 4], "item": [8, 8, 9, 9], "grade": [0, 1, 1, 0]}
    found = measured(qrels=qrels, metrics="mrr(k=5)")
    assert found.value("mrr(k=5)") == pytest.approx(1 / 2 / 3)
    assert [note.removeprefix("test: ") for note in found.record["warnings"]] == [
        "1 of 3 judged queries has no relevant item, and scores 0.",
        "the judgments give 1 item several grades. The highest counts.",
        "the run lacks 2 of 3 judged queries. A query that is missing scores 0.",
        "the run has 1 query without judgments, which no value counts.",
        "the run has fewer than 5 items for every query. Empty places are misses.",
    ]


def test_a_missing_query_stays_in_its_slice():
    found = measured(qrels=QRELS.with_columns(lang=pl.Series(["de", "en", "en"])), slices="lang")
    assert found.value("mrr", "lang=en") == (1 + 0) / 2


def test_a_slice_column_may_be_in_a_run_that_has_all_queries():
    run = RUN.with_columns(lang=pl.Series(["de", "de", "de", "en", "en"]))
    assert measured(run, QRELS.head(2), slices="lang").value("mrr", "lang=de") == 1 / 2


def test_outputs_count_queries_and_not_rows():
    rules = [{"expect": "mrr > 0", "min_rows": 5}]
    data = frames(queries=4)
    found = measured(data["data"], data["qrels"], score="a", slices="region", rules=rules)
    assert "Only 3 queries, and the rule needs 5." in found.checks["message"]
    heading, _, by_slice = terminal_page(found)[1:4]
    assert heading.detail.startswith("ranking, 3 queries")
    assert "queries" in [column.header for column in by_slice.columns]


def test_no_hit_among_known_items_is_a_score_of_0():
    assert measured(qrels=QRELS.tail(2).with_columns(item=9)).value("mrr") == 0


@pytest.mark.parametrize(
    ("run", "keys", "message"),
    [
        (pl.concat([RUN, RUN.head(1)]), {}, r"item must be unique within each query, but 2 of 6"),
        (RUN.with_columns(query=pl.format("q{}", "query")), {}, 'share no queries.*"q1" and "q2"'),
        (RUN.with_columns(item=pl.format("0{}", "item")), {}, 'share no items.*"07", "08"'),
        (RUN.with_columns(s=float("nan")), {}, "s must be a number"),
        (RUN.with_columns(s=0.5), {"score": None, "rank": "s"}, "write score: s in place of rank"),
        (RUN, {"score": None}, "name the column that orders them as score or rank"),
        (LISTS.with_columns(item=[7, 7]), {"score": None}, "must be a list without repeats"),
        (LISTS.with_columns(query=1), {"score": None}, "the only list of its query"),
        (RUN, {"slices": "s"}, "s must be the same in all rows of one query"),
        (
            RUN.with_columns(x=1),
            {"slices": "x"},
            "x is only in the run, which lacks 1 judged query",
        ),
        (
            RUN.with_columns(x=1),
            {"weight": "x"},
            "x is only in the run, which lacks 1 judged query",
        ),
        (RUN, {"slices": "x"}, 'none of its data has a column "x"'),
    ],
)
def test_faulty_data_is_refused(run, keys, message):
    with pytest.raises(DataError, match=message):
        measured(run, **keys)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"rank": "s"}, "score and rank both give the order"),
        ({"judgments": None, "truth": None}, "nothing says which items are relevant"),
        ({"judgments": None, "truth": "s"}, "the order would be that of the grades"),
        ({"truth": None, "relevant_from": 2}, "relevant_from needs truth"),
        ({"judgments": None, "models": {"a": {}, "b": {"dataset": "qrels"}}}, "one run's grades"),
        ({"judgments": "qrel"}, 'unknown dataset "qrel". Did you mean "qrels"'),
    ],
)
def test_faulty_keys_are_refused(keys, message):
    with pytest.raises(ConfigError, match=message):
        measured(**keys)


def test_guards_tell_of_a_reversed_order_and_of_a_baseline_that_was_cut_short():
    data = frames()
    run = data["data"].with_columns(b=-pl.col("b"))
    others = {"qrels": data["qrels"], "cut": run.head(run.height // 2)}
    models = {"a": {"score": "a", "dataset": "cut"}, "b": {"score": "b"}}
    checks = evaluate(run, others=others, **KEYS | {"models": models}).checks.filter(status="warn")
    assert checks.filter(model="b")["rule"].to_list() == ["inverted_ranking", "incomplete_baseline"]


def test_several_runs_need_no_dataset_of_the_evaluation():
    models = {"old": {"dataset": "old", "score": "s"}, "new": {"dataset": "new"}}
    keys = JUDGED | {"models": models, "baseline": "old", "rules": "mrr > baseline.mrr"}
    data = {"old": RUN, "new": LISTS.with_columns(item=[8, 7]), "qrels": QRELS}
    run = metricgate.run({"name": "t", "evaluations": {"t": keys}}, data=data, store=False)
    assert run.metrics.filter(metric="mrr")["value"].to_list() == pytest.approx([MRR, 1.5 / 3])
    assert run.status == "fail"


def test_a_ranked_row_without_its_grade_is_never_set_aside():
    run = RUN.with_columns(y=pl.Series([None, 1, 0, 1, 0]))
    keys = COLUMNS | {"score": "s", "truth": "y"}
    config = {"name": "t", "datasets": {"run": {"max_invalid": 0.5}}, "evaluations": {"t": keys}}
    with pytest.raises(DataError, match="y must be filled in"):
        metricgate.run(config, data={"run": run}, store=False)


def test_grades_that_the_config_does_not_read_are_pointed_out():
    assert "write truth: grade." in measured(truth=None).record["warnings"][-1]


def test_runs_with_another_least_relevant_grade_are_not_compared(tmp_path):
    for day, level in ((1, 2), (2, 1)):
        keys = JUDGED | {"dataset": "run", "score": "s", "relevant_from": level}
        config = {"name": "t", "evaluations": {"t": keys | {"rules": "mrr >= previous.mrr"}}}
        data = {"run": RUN.with_columns(pl.col("s") * day), "qrels": QRELS}
        run = metricgate.run(config, data=data, store=tmp_path, as_of=f"2026-01-0{day}")
    (check,) = run.checks.filter(guard=False).to_dicts()
    assert check["status"] != "pass"
    assert "had relevant_from: 2" in check["message"]


def test_batches_in_which_a_side_has_no_rows_change_nothing():
    data = frames(queries=14)
    run = (
        data["data"]
        .sort("b", descending=True)
        .with_columns(place=pl.col("b").cum_count().over("query"))
    )
    others = {"qrels": data["qrels"], "lists": run.group_by("query").agg("item")}
    models = {"scores": {"score": "b"}, "ranks": {"rank": "place"}, "lists": {"dataset": "lists"}}
    keys = JUDGED | {"models": models, "metrics": ["map", "distinct_items(k=2)"], "guards": False}
    whole = evaluate(run, others=others, **keys)
    parts = evaluate(run, others=others, engine={"batch_rows": 16}, **keys)
    assert parts.record["warnings"] == whole.record["warnings"]
    assert parts.metrics["value"].to_list() == pytest.approx(list(whole.metrics["value"][:2]) * 3)


def test_runs_must_agree_on_a_slice_that_the_judgments_lack():
    others = {"qrels": QRELS.head(2), "other": RUN.with_columns(tag=pl.lit("b"))}
    keys = JUDGED | {"score": "s", "models": {"a": {}, "b": {"dataset": "other"}}, "slices": "tag"}
    with pytest.raises(DataError, match="the runs differ in the tag of 2 queries"):
        evaluate(RUN.with_columns(tag=pl.lit("a")), others=others, **keys)


def test_grades_may_be_true_and_false():
    qrels = {"query": [1, 1], "item": [7, 8], "grade": ["False", "true"]}
    assert measured(qrels=qrels).value("mrr") == 1 / 2


def test_ids_that_were_saved_as_numbers_are_pointed_out():
    with pytest.raises(DataError, match=r'share no items.*"7\.0"'):
        measured(RUN.with_columns(item=pl.format("{}.0", "item")))
    found = measured(qrels=QRELS.with_columns(item=pl.Series(["008", "7", "9"])))
    assert "1 item that would be judged but for leading zeros" in found.record["warnings"][-1]


@pytest.mark.parametrize("order", ["score", "rank"])
def test_a_ranked_row_without_its_place_is_never_set_aside(order):
    run = {"query": [1, 1], "item": [7, 8], "s": [None, 1], "grade": [1, 1]}
    config = {
        "name": "test",
        "datasets": {"run": {"max_invalid": 0.6}},
        "evaluations": {"test": COLUMNS | {order: "s", "truth": "grade"}},
    }
    with pytest.raises(DataError, match="s must be filled in"):
        metricgate.run(config, data={"run": pl.DataFrame(run)}, store=False)


def test_long_data_is_read_once_and_each_model_has_its_own_ranks():
    def run(model, ranks):
        return RUN.with_columns(m=pl.lit(model), s=pl.Series(ranks))

    long = pl.concat([run("a", [1, 2, 3, 1, 2]), run("b", [2, 0, 1, 0, 1]).head(3)])
    keys = {"score": None, "rank": "s", "model_column": "m"}
    once = measured(long, **keys, engine={"batch_rows": 2})  # some have only judgments
    each = measured(long, **keys, models=["a", "b"])
    for found in (once, each):
        assert [found.value("mrr", model=name) for name in "ab"] == pytest.approx([MRR, 1 / 3])
    assert once.record["warnings"] == each.record["warnings"]
    assert once.record["evaluations"][0]["dataset"] == "data"
    with pytest.raises(DataError, match="unique within each query, but 2 of 9 rows"):
        measured(pl.concat([long, long.tail(1)]), **keys)


@pytest.mark.parametrize(
    ("rows", "keys"), [(RUN, {"key": ["query", "item"]}), (LISTS, {"key": "query", "score": None})]
)
def test_a_key_asks_for_the_same_rows_of_each_model(rows, keys):
    long = pl.concat(rows.with_columns(m=pl.lit(name)) for name in "ab")
    assert measured(long, model_column="m", **keys).value("mrr", model="b") == MRR
    with pytest.raises(DataError, match="Every model needs a row for each key"):
        measured(long.head(-1), model_column="m", **keys)
