"""Models in their own datasets and in long data, against the same rows in one wide table."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import log_loss, roc_auc_score

import metricgate
from metricgate.config import load_job
from metricgate.core.errors import ConfigError, DataError
from metricgate.core.task import known_tasks
from metricgate.engine.runner import run_job
from metricgate.sources import open_dataset, with_found_models

LABELS = "id,y,region\n1,1,n\n2,0,n\n3,1,s\n4,0,s\n"
OLD = "id,score,y\n4,0.6,0\n3,0.4,1\n2,0.1,0\n1,0.9,1\n"  # right on 1 and 2
NEW = "id,score\n1,0.8\n2,0.3\n3,0.7\n4,0.6\n"  # right on 1, 2 and 3
LONG = (
    "id,model,y,region,score\n1,old,1,n,0.9\n2,old,0,n,0.1\n3,old,1,s,0.4\n4,old,0,s,0.6\n"
    "4,new,0,s,0.6\n3,new,1,s,0.7\n2,new,0,n,0.3\n1,new,1,n,0.8\n"
)
BINARY = {"task": "binary", "truth": "y", "score": "score", "metrics": ["accuracy"], "key": "id"}
APART = {"dataset": "labels", "models": {"a": {"dataset": "old"}, "b": {"dataset": "new"}}}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def config_of(files, evaluation):
    datasets = {}
    for name, given in files.items():
        text, keys = given if isinstance(given, tuple) else (given, {})
        with open(f"{name}.csv", "w") as file:  # noqa: PTH123
            file.write(text)
        datasets[name] = {"path": f"{name}.csv", **keys}
    return {"datasets": datasets, "evaluations": {"e": BINARY | evaluation}, "guards": False}


def apart(labels=LABELS, old=OLD, new=NEW, **keys):
    return config_of({"labels": labels, "old": old, "new": new}, APART | keys)


def long(text=LONG, **keys):
    return config_of({"long": text}, {"model_column": "model", **keys})


def accuracies(config, evaluation="e", **options):
    run = metricgate.run(config, store=False, **options)
    rows = run.metrics.filter(metric="accuracy", slice="overall", evaluation=evaluation)
    return dict(rows.select("model", "value").rows())


def test_each_model_reads_its_own_columns_by_key():
    assert accuracies(apart(slices=["region"], baseline="a")) == {"a": 0.5, "b": 0.75}


def test_a_models_column_may_have_the_truths_name():
    models = {"a": {"dataset": "old", "prediction": "y"}, "b": {"dataset": "new", "score": "score"}}
    config = apart(old="id,y\n1,0\n2,0\n3,0\n4,1\n", models=models, score=None)
    assert accuracies(config) == {"a": 0.25, "b": 0.75}


def test_a_models_dataset_has_its_own_keys_or_is_a_frame():
    text = "row;pct;run\n1;80,0;2\n2;30,0;2\n3;70,0;2\n4;60,0;2\n1;0;1\n"
    keys = {"columns": {"id": "row", "score": "pct / 100"}, "where": "run = 2"}
    frame = pl.DataFrame({"id": [4, 3, 2, 1], "score": [0.0, 1.0, 0.0, 1.0]})
    assert accuracies(apart(new=(text, keys)), data={"old": frame}) == {"a": 1.0, "b": 0.75}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"new": NEW[:-6]},
            r'new.csv: it has no row for 1 of the 4 keys of labels.csv \(line 5: "4',
        ),
        ({"new": NEW + "2,0.5\n"}, r'new.csv: the key id is repeated .*line 3: "2", line 6: "2"'),
        ({"new": NEW + ",0.5\n"}, r"new.csv: the key id is missing in 1 of 5 rows \(line 6"),
        (
            {"new": NEW + "9,0.5\n"},
            r'new.csv: 1 of 5 rows have no match in labels.csv .*line 6: "9"',
        ),
        (
            {"labels": LABELS + "1,1,n\n"},
            r'labels.csv: the key id is repeated .*line 2: "1", line 6',
        ),
        ({"new": "id,score\n01,0.5\n"}, r"no row has a match in new by id, but some would if"),
        ({"new": "id,score\nx,0.5\n"}, r"new.csv: it has no row for 4 of the 4 keys"),
        ({"labels": LABELS + ",1,n\n"}, r"labels.csv: the key id is missing \(line 6"),
        ({"new": NEW.replace("score", "scor")}, r'new.csv: there is no column "score". Did you'),
        (
            {"new": (NEW, {"schema": {"columns": {"id": {}, "other": {}}}})},
            "new.csv: the contract requires",
        ),
    ],
)
def test_rows_that_do_not_pair_are_refused_with_their_places(files, message):
    with pytest.raises(DataError, match=message):
        accuracies(apart(**files))


def test_rows_that_where_leaves_out_are_no_fault():
    labels = LABELS + "1,0,x\n5,0,x\n,0,x\n", {"where": "region = 'n'"}
    assert accuracies(apart(labels=labels)) == {"a": 1.0, "b": 1.0}


def test_labels_for_a_subset_need_min_used():
    assert accuracies(apart(labels=LABELS[:-12], min_used=0)) == {"a": 1.0, "b": 1.0}
    with pytest.raises(DataError, match=r"The share used is 0\.5, and min_used is 0\.6"):
        accuracies(apart(labels=LABELS[:-12], min_used=0.6))


def test_one_dataset_serves_evaluations_with_different_keys():
    labels = "id,mirror,y\n1,4,1\n2,3,0\n3,2,1\n4,1,0\n"
    new = "id,mirror,score\n1,1,0.8\n2,2,0.3\n3,3,0.7\n4,4,0.6\n"
    config = apart(labels=labels, new=new, models={"b": {"dataset": "new"}})
    config["evaluations"]["other"] = config["evaluations"]["e"] | {"key": "mirror"}
    assert (accuracies(config), accuracies(config, "other")) == ({"b": 0.75}, {"b": 0.25})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"key": None}, '"key" is missing'),
        ({"models": None}, "none has its own dataset"),
        ({"models": {"a": {"dataset": "olt"}}}, 'unknown dataset "olt". Did you mean "old"'),
        ({"model_column": "m"}, "no model is left"),
        ({"model_column": "id", "models": None}, "leave id out"),
    ],
)
def test_mistakes_in_the_config(keys, message):
    with pytest.raises(ConfigError, match=message):
        load_job(apart(**keys))


def test_position_pairs_rows_by_their_order_before_where():
    labels, new = "y,keep\n1,0\n0,1\n1,1\n0,1\n", "score\n0.8\n0.3\n0.7\n0.6\n"
    keys = {"key": "position", "models": {"b": {"dataset": "new"}}}
    assert accuracies(apart(labels=(labels, {"where": "keep = 1"}), new=new, **keys)) == {
        "b": 2 / 3
    }
    with pytest.raises(DataError, match=r"labels\.csv has 4 rows and new\.csv has 5"):
        accuracies(apart(labels=labels, new=new + "0.1\n", min_used=0, **keys))
    labels = labels.replace("keep", "position")
    with pytest.raises(DataError, match="write key: row order"):
        accuracies(apart(labels=labels, new=new, **keys))
    assert accuracies(apart(labels=labels, new=new, **keys | {"key": "row order"})) == {"b": 0.75}


def test_long_data_has_a_model_for_each_value():
    rules = [{"expect": "accuracy > baseline.accuracy", "models": "new"}]
    config = long(baseline="old", rules=rules, slices=["region"])
    assert accuracies(config) == {"old": 0.5, "new": 0.75}
    assert metricgate.run(config, store=False).checks["outcome"].to_list() == ["met"]


def test_models_pick_values_and_set_their_own_keys():
    text = LONG + "1,broken,0,n,oops\n"
    assert accuracies(long(text, models=["new"])) == {"new": 0.75}
    models = {"old": None, "new": {"threshold": 0.65}}
    assert accuracies(long(text, models=models)) == {"old": 0.5, "new": 1.0}


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        (
            LONG.replace("3,new,1", "3,new,0"),
            {},
            r'agree on y, but for id "3", line 7 has "0" and l',
        ),
        (LONG.replace("1,old,1,n", "1,old,1,s"), {"slices": ["region"]}, "must agree on region"),
        (LONG.replace("2,old,0,n,0.1\n", ""), {}, r'lack 1 row, .*: "2" "old"'),
        (LONG.replace("2,new,0,n,0.3\n", ""), {}, r'no match in the rows of "new" .*line 3: "2"'),
        (LONG + "1,old,1,n,0.9\n", {}, r'repeated in 2 of 9 rows \(line 2: "1" "old", line 10'),
        (LONG + "5,,1,n,0.9\n", {}, "model must name each row's model, but it is empty in line 10"),
        (LONG, {"baseline": "olde"}, 'no row has "olde" as its model. Did you mean "old"'),
        (LONG, {"models": ["old", "gone"]}, 'no row has "gone"'),
        (LONG.replace("4,old", "4,Old"), {}, "differ only in case"),
        ((LONG, {"where": "score < 0.85"}), {}, "lack 1 row"),
        ((LONG, {"where": "score < 0.85"}), {"baseline": "old"}, "have no match"),
        ("id,model,y,score\n" + "".join(f"1,{n},1,1\n" for n in range(101)), {}, "than 100 models"),
    ],
    ids=lambda given: str(given)[-20:],
)
def test_long_data_that_does_not_pair_is_refused(text, keys, message):
    with pytest.raises(DataError, match=message):
        accuracies(long(text, **keys))


def test_a_model_that_vanishes_from_long_data_fails_the_run():
    metricgate.run(long(), as_of="2026-03-01")
    run = metricgate.run(long(LONG[: LONG.index("4,new")]), as_of="2026-03-02")
    assert run.status == "fail"
    assert 'no rows for "new", which version 1 judged' in run.checks["message"].item()
    again = long(LONG[: LONG.index("4,new")].replace("0.9", "0.8"))
    assert metricgate.run(again, as_of="2026-03-03").status == "fail"
    assert metricgate.run(long(models=["old"]), as_of="2026-03-04").status == "pass"


def test_only_the_model_whose_file_is_unchanged_is_stale():
    config = apart(baseline="a") | {"guards": True}
    metricgate.run(config, as_of="2026-03-01")

    def stale(day, **files):
        run = metricgate.run(apart(baseline="a", **files) | {"guards": True}, as_of=day)
        return run.checks.filter(rule="stale_input")["message"].to_list()

    [message] = stale("2026-03-02", old=OLD.replace("0.9", "0.95"))
    assert message.startswith('The data of "new" is identical')
    assert stale("2026-03-03", new=NEW.replace("0.8", "0.85")) == []


@pytest.mark.parametrize("make", [apart, long])
def test_a_run_is_verified_from_its_files_and_from_kept_copies(make, tmp_path):
    from metricgate.audit import verify
    from metricgate.store import open_store

    run = metricgate.run(make(slices=["region"]), keep_inputs=True)
    store = open_store(str(tmp_path / "results"))
    assert verify(store, store.read(run.record["name"])).reproduced
    for file in tmp_path.glob("*.csv"):
        file.unlink()
    assert verify(store, store.read(run.record["name"])).reproduced


def synthetic_scores(classes, rows=300):
    rng = np.random.default_rng(classes)
    labels = pl.DataFrame({"id": np.arange(rows), "y": rng.permutation(rows) % classes})
    names = [f"p_{n}" for n in range(classes)]
    return labels, {
        model: labels.hstack(pl.DataFrame(rng.dirichlet(np.ones(classes), rows), schema=names))
        for model in ("m", "m.1")
    }


@pytest.mark.parametrize("classes", [3, 40])  # narrow, and wide
@pytest.mark.parametrize("memory", [None, 20_000])
@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("is_long", [False, True])
def test_any_order_and_width_gives_the_reference_value(classes, shuffled, is_long, memory):
    labels, scores = synthetic_scores(classes)
    keys = {"task": "multiclass", "truth": "y", "scores": "p_{class}", "key": "id"}
    if is_long:
        stacked = pl.concat(rows.with_columns(model=pl.lit(m)) for m, rows in scores.items())
        frames = {"labels": stacked.sort("id", "model")}
        keys["model_column"] = "model"
    else:
        frames = {"labels": labels, **scores}
        keys["models"] = {name: {"dataset": name} for name in scores}
    if shuffled:
        frames = {
            name: rows.sample(fraction=1, shuffle=True, seed=len(name))
            for name, rows in frames.items()
        }
    config = {
        "datasets": {"labels": {"where": "id % 7 > 0"}},
        "evaluations": {"e": {"dataset": "labels", "metrics": ["log_loss"], **keys}},
        "guards": False,
    }
    job = load_job(config, frames=frames)
    run = run_job(job, frames=frames, store=None, memory=memory, batch_rows=128)
    for model, rows in scores.items():
        kept = rows.filter(pl.col("id") % 7 > 0)
        expected = log_loss(kept["y"], kept.drop("id", "y").to_numpy(), labels=range(classes))
        assert run.metrics.filter(model=model)["value"].item() == pytest.approx(expected)


def test_a_pattern_finds_the_columns_of_a_join():
    labels, scores = synthetic_scores(3)
    frames = {"labels": labels, "champion": scores["m"], "other": scores["m.1"]}
    joins = [{"dataset": name, "key": "id"} for name in ("champion", "other")]
    keys = {"dataset": "labels", "task": "multiclass", "truth": "labels.y", "metrics": ["roc_auc"]}
    config = {
        "datasets": {"labels": {"join": joins}},
        "evaluations": {"e": keys | {"scores": "champion.p_{class}"}},
        "guards": False,
    }
    expected = roc_auc_score(labels["y"], scores["m"].drop("id", "y"), multi_class="ovr")
    value = metricgate.run(config, frames, store=False).metrics["value"].item()
    assert value == pytest.approx(expected)


def test_paired_intervals_are_those_of_one_wide_table():
    labels, scores = synthetic_scores(2)
    keys = {"task": "binary", "truth": "y", "baseline": "a", "confidence": 0.9, "unit": "id"}
    a, b = scores.values()

    def metrics(frames, **more):
        config = {"evaluations": {"e": {"dataset": "labels", **keys, **more}}}
        return metricgate.run(config, frames, store=False).metrics.drop("run_id")

    one = {"labels": labels.with_columns(a=a["p_1"], b=b["p_1"])}
    three = {"labels": labels, "a": a.reverse(), "b": b}
    assert_frame_equal(
        metrics(one, models={name: {"score": name} for name in "ab"}),
        metrics(three, models={name: {"dataset": name} for name in "ab"}, score="p_1", key="id"),
    )


def test_a_task_may_keep_its_models_apart(monkeypatch):
    binary = known_tasks()["binary"]
    keys = replace(binary.keys, pairs_by=lambda given: None)
    monkeypatch.setitem(known_tasks(), "binary", replace(binary, keys=keys))
    job = load_job(apart(key=None))
    models = job.evaluations[0].models
    assert [(each.dataset, each.score) for each in models] == [("old", "score"), ("new", "score")]
    assert job.datasets["labels"].joins == ()

    job = with_found_models(load_job(long(key=None)), {}, {})
    [evaluation] = job.evaluations
    rows = {}
    for model in evaluation.models:
        side = replace(evaluation, dataset=model.dataset, models=(model,))
        [part] = open_dataset(replace(job, evaluations=(side,)), model.dataset).parts()
        rows[model.name] = pl.concat(part.batches(100))["score"].to_list()
    assert rows == {"new": [0.6, 0.7, 0.3, 0.8], "old": [0.9, 0.1, 0.4, 0.6]}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (
            lambda: apart(old=OLD.replace("0.6", "1.6")),
            "old.csv: score must be between 0 and 1, but 1 of 4 rows is not (line 2: 1.6).",
        ),
        (
            lambda: long(LONG.replace("0.9", "high")),
            'long.csv: score must be a number, but 1 of 4 rows is not (line 2: "high").',
        ),
    ],
)
def test_a_bad_cell_is_placed_in_the_models_own_file(make, message):
    with pytest.raises(DataError) as refused:
        accuracies(make())
    assert list(refused.value.problems) == [message]


def test_the_truths_file_under_another_name_is_no_model():
    config = apart(score=None, prediction="y", models={"a": {"dataset": "old"}})
    del config["evaluations"]["e"]["score"]
    config["datasets"]["old"] = "labels.csv"
    with pytest.raises(ConfigError, match="could never be wrong"):
        load_job(config)
