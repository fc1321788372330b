"""A gate that runs every night, as its users retry it, move it and damage its store."""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from deltalake import DeltaTable

from metricgate import run

NO_WORSE = "recall >= previous.recall - 0.05"


def rows(found, region="EU", of=20, first_id=0):
    """`found` of `of` positives are flagged, and none of as many negatives."""
    scores = [0.9] * found + [0.3] * (of - found) + [0.1] * of
    ids = range(first_id, first_id + 2 * of)
    return pl.DataFrame({"id": ids, "y": [1] * of + [0] * of, "p": scores, "region": region})


def gate(path="gate.yaml", rule=NO_WORSE, datasets=None, evaluation=None, **top):
    keys = {"dataset": "scored", "task": "binary", "truth": "y", "score": "p", "rules": [rule]}
    config = {
        "datasets": datasets or {"scored": "scored.csv"},
        "evaluations": {"gate": keys | (evaluation or {})},
        **top,
    }
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps(config))


@pytest.fixture
def night(metricgate, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def ended(*frames, config="gate.yaml", options=""):
        if frames:
            pl.concat(frames).write_csv(Path(config).with_name("scored.csv"))
        return metricgate(f"run {config} --json {options}")

    return ended


def checks(ended, **wanted):
    return [each for each in ended.json["checks"] if wanted.items() <= each.items()]


def test_no_retry_clears_a_regression_until_it_is_mended(night):
    gate()
    assert [night(rows(19)).code, night(rows(12)).code] == [0, 1]
    assert night(rows(12).reverse()).code == 1
    late = night(rows(12), rows(1, of=1, first_id=99))
    assert late.code == 1
    assert "2 later runs fell short. To accept" in checks(late, status="fail")[0]["message"]
    assert night(rows(19)).json["status"] == "pass"


def test_nor_does_optimizing_a_delta_table(night):
    gate(datasets={"scored": "table"})
    rows(19).write_delta("table")
    assert night().code == 0
    rows(12).head(15).write_delta("table", mode="overwrite")
    rows(12).tail(25).write_delta("table", mode="append")
    assert night().code == 1
    DeltaTable("table").optimize.z_order(["p"])
    assert night().code == 1


def test_compare_since_accepts_a_level_and_guards_it(night, metricgate):
    gate()
    night(rows(19))
    assert night(rows(12)).code == 1
    (retry,) = checks(night(rows(13)), status="fail")
    gate(compare_since=retry["message"].partition("compare_since: ")[2].rstrip("."))
    assert night(rows(12).reverse()).json["status"] == "pass"
    assert metricgate("verify gate.yaml").code == 0
    assert night(rows(8)).code == 1
    gate(compare_since="March")
    assert "compare_since must be a date" in night().err


def test_a_night_without_a_value_is_no_level_either(night):
    gate(rule="precision >= previous.precision - 0.05")
    poor = rows(19).with_columns(p=pl.when(y=0).then(0.8).otherwise("p"), y=pl.col("y"))
    codes = [night(each).code for each in (rows(19), rows(0), poor, poor.reverse())]
    assert codes == [0, 1, 1, 1]


def test_a_new_slice_fails_only_until_there_is_a_run_that_has_it(night):
    gate(rule={"expect": NO_WORSE, "for_each": "region"})
    night(rows(19))
    assert night(rows(19), rows(18, "US")).code == 1
    assert night(rows(19), rows(19, "US")).code == 0


@pytest.mark.parametrize(
    "rule",
    [
        {"expect": NO_WORSE, "for_each": "region"},
        {"expect": "recall >= previous.overall.recall - 0.5", "for_each": "region"},
        {"expect": "min(recall - previous.recall) >= -0.05", "across": "region"},
        {"expect": NO_WORSE, "for_each": "region", "min_rows": 40},
    ],
)
def test_a_region_that_has_gone_is_an_undefined_check(night, rule):
    gate(rule=rule)
    night(rows(19), rows(19, "UK"), rows(19, "US"))
    for frames in ([rows(19), rows(19, "UK")], [rows(19, "UK"), rows(19)]):
        (check,) = checks(night(*frames), status="fail")
        assert (check["slice"], check["outcome"]) == ("region=US", "undefined")
        assert check["message"] == "Version 1 had 40 rows here, and this run has none."


def test_a_small_slice_or_a_time_window_may_go(night):
    gate(rule={"expect": NO_WORSE, "for_each": "region", "min_rows": 40})
    night(rows(19), rows(19, "US", of=19))
    assert night(rows(19)).json["status"] == "pass"
    windows = {"slices": [{"column": "region", "every": "1d"}]}
    gate(rule={"expect": NO_WORSE, "for_each": "region"}, evaluation=windows, name="windows")
    night(rows(19, "2025-03-01"), rows(19, "2025-03-02"))
    assert night(rows(19, "2025-03-02")).json["status"] == "pass"


def test_a_class_that_has_gone_is_an_undefined_check(night):
    keys = {"task": "multiclass", "score": None, "prediction": "p"}
    gate(rule={"expect": NO_WORSE, "per_class": True}, evaluation=keys)
    Path("gate.yaml").write_text(Path("gate.yaml").read_text().replace('"score": null, ', ""))
    night(pl.DataFrame({"y": [*"abcd"], "p": [*"abcd"]}))
    for labels in ("abc", "cba"):
        (check,) = checks(night(pl.DataFrame({"y": [*labels], "p": [*labels]})), status="fail")
        assert (check["label"], check["outcome"]) == ("d", "undefined")


@pytest.mark.parametrize("where", [None, "y IS NOT NULL", "'${as_of}' > '2025'"])
def test_stale_scores_are_noticed_though_labels_arrive(night, where):
    join = {"dataset": "labels", "key": "id", "min_coverage": 0.5}
    scored = {"path": "scored.csv", "join": join} | ({"where": where} if where else {})
    gate(rule="recall >= 0.5", datasets={"scored": scored, "labels": "labels.csv"})
    found = []
    for day, scores in [(1, rows(19)), (2, rows(19)), (3, rows(18))]:
        rows(19).select("id", "y").head(30 + day).write_csv("labels.csv")
        ended = night(scores.drop("y"), options=f"--as-of 2025-03-0{day}")
        found.append([each["message"][:22] for each in checks(ended, rule="stale_input")])
    assert found == [[], ['The data of "scored" i'], []]


def test_the_same_labels_and_baseline_are_not_stale(night):
    joins = [{"dataset": name, "key": "id"} for name in ("old", "new")]
    datasets = {"scored": {"path": "scored.csv", "join": joins}, "old": "old.csv", "new": "new.csv"}
    models = {"models": {"old": {"score": "old.p"}, "new": {"score": "new.p"}}, "baseline": "old"}
    gate(rule="recall >= 0.5", datasets=datasets, evaluation=models)
    rows(19).select("id", "p").write_csv("old.csv")
    statuses = []
    for day, found in enumerate([19, 18, 18], 1):
        rows(found).select("id", "p").write_csv("new.csv")
        statuses.append(night(rows(19).drop("p"), options=f"--as-of 2025-03-0{day}").json["status"])
    assert statuses == ["pass", "pass", "warn"]


def test_two_configs_of_one_file_name_do_not_share_a_history(night):
    for folder in ("fraud", "churn"):
        gate(f"{folder}/gate.yaml", store="../results")
    assert night(rows(12), config="fraud/gate.yaml").code == 0
    for data in (rows(12), rows(12).drop("p")):  # nor is a refusal stored under the other's name
        ended = night(data, config="churn/gate.yaml")
        assert (ended.code, "name: churn-gate" in ended.err) == (2, True)
    gate("churn/gate.yaml", store="../results", name="churn")
    assert night(rows(19), config="churn/gate.yaml").json["version"] == 1
    assert night(rows(13), config="fraud/gate.yaml").json["version"] == 2


def test_nor_where_the_other_config_lies_on_another_machine(night):
    for folder in ("fraud", "churn"):
        gate(f"{folder}/gate.yaml", store="../results")
    night(rows(12), config="fraud/gate.yaml")
    shutil.rmtree("fraud")
    assert night(rows(12), config="churn/gate.yaml").code == 2


@pytest.mark.parametrize(
    ("store", "move"),
    [("results", shutil.move), ("results", shutil.copytree), ("../shared", shutil.move)],
)
def test_a_moved_project_keeps_its_history(night, store, move):
    gate("old/gate.yaml", store=store)
    night(rows(19), config="old/gate.yaml")
    move("old", "new")
    ended = night(rows(12), config="new/gate.yaml")
    assert (ended.code, ended.json["version"]) == (1, 2)


def last_entry():
    return max(Path("results/runs/_delta_log").glob("*.json"))


@pytest.mark.parametrize(
    ("damage", "needs_receipt"),
    [
        (lambda: shutil.rmtree("results/runs"), False),
        (lambda: shutil.rmtree("results/runs/_delta_log"), False),
        (lambda: last_entry().write_text(""), False),
        (lambda: sorted(last_entry().parent.glob("*.json"))[1].write_text(""), False),
        (lambda: last_entry().unlink(), True),
        (lambda: [shutil.rmtree(each) for each in Path("results").glob("[a-z]*")], True),
    ],
)
def test_a_store_that_lost_runs_is_refused(night, metricgate, damage, needs_receipt):
    gate()
    night(rows(18))
    night(rows(19))
    damage()
    if not needs_receipt:  # a store of format 1 has none
        Path("results/_last_run.json").unlink()
    for ended in (night(rows(12)), night(rows(12)), metricgate("show gate.yaml")):
        assert (ended.code, "Restore a backup" in ended.err) == (4, True), ended.err


@pytest.mark.parametrize("table", ["metrics", "checks"])
def test_a_run_that_lost_rows_is_not_shown_or_compared_with(night, metricgate, table):
    gate()
    night(rows(19))
    DeltaTable(f"results/{table}").delete("position = 0")
    for line in ("show gate.yaml", "report gate.yaml --out page.html"):
        ended = metricgate(line)
        assert (ended.code, 'version 1 of "gate" has lost rows' in ended.err) == (4, True)
    assert night(rows(12)).code == 4
    assert metricgate("verify gate.yaml --json").json["outcome"] == "edited"


def test_a_folder_stands_for_every_job_below_it(night, metricgate):
    gate("models/good.yaml", "recall >= 0.5")
    gate("models/fraud/deep/BAD.YML", "recall >= 0.99", {"scored": "../../scored.csv"})
    rows(19).write_csv("models/scored.csv")
    Path("models/contract.yaml").write_text("columns: {p: {dtype: float64}}")
    Path("models/chart.yaml").write_text("kind: {{ .Values.kind }}\n---\n")
    Path("models/empty.yaml").write_text("# nothing yet")
    Path("models/catalogue.yaml").write_text("datasets: [a, b]")
    Path("models/fraud/up").symlink_to("..")
    gate("models/.venv/hidden.yaml")
    ended = metricgate("run models --json")
    statuses = [json.loads(line)["status"] for line in ended.out.splitlines()]
    assert (ended.code, statuses) == (1, ["fail", "pass"])
    assert ended.err.count("passed over") == 4


@pytest.mark.parametrize(
    "broken", ["datasets: {d: d.csv}", "Dataset: {}\nEvaluation: {}", "evaluations: [\n"]
)
def test_a_broken_job_in_a_folder_is_not_passed_over(night, metricgate, broken):
    gate("models/good.yaml", "recall >= 0.5")
    rows(19).write_csv("models/scored.csv")
    Path("models/broken.yaml").write_text(broken)
    assert metricgate("run models").code == 2


def test_a_folder_without_a_job_is_an_error(night, metricgate):
    Path("contract.yaml").write_text("columns: {}")
    ended = metricgate("run .")
    assert (ended.code, "no config in this folder" in ended.err) == (2, True)


def test_a_warning_does_not_hold_other_rules_to_an_old_level(night):
    fewer = {"expect": "selection_rate <= previous.selection_rate", "severity": "warn"}
    gate(evaluation={"rules": [NO_WORSE, fewer]})
    statuses = [night(each).json["status"] for each in (rows(12), rows(19), rows(19).reverse())]
    assert statuses == ["warn", "warn", "warn"]
    assert night(rows(12).reverse()).code == 1


@pytest.mark.parametrize("options", ["", "--as-of 2025-03-0{}"])
def test_a_slice_that_was_too_small_is_compared_with_its_last_full_night(
    night, metricgate, options
):
    gate(rule={"expect": NO_WORSE, "for_each": "region", "min_rows": 10})
    nights = [rows(19, "US"), rows(0, "US", of=1), rows(6, "US")]
    ended = [night(rows(19), us, options=options.format(n)) for n, us in enumerate(nights, 1)]
    assert [each.code for each in ended] == [0, 0, 1]
    (check,) = checks(ended[-1], status="fail")
    assert (check["limit"], len(check["referenced_runs"])) == (pytest.approx(19 / 20 - 0.05), 2)
    assert metricgate("verify gate.yaml").code == 0


def test_another_threshold_on_the_same_file_is_no_retry(night):
    gate()
    night(rows(12))
    night(rows(19).with_columns(p=pl.when(pl.col("id") < 7).then(0.6).otherwise("p")))
    gate(evaluation={"threshold": 0.8})
    assert night().code == 1


def test_no_retry_accepts_a_model_that_cannot_be_compared(night):
    gate(evaluation={"models": {"v1": {}}})
    night(rows(19))
    gate(evaluation={"models": {"v2": {}}})
    assert [night(each).code for each in (rows(12), rows(12).reverse())] == [1, 1]


def test_a_region_may_not_go_with_its_time_windows(night):
    rule = {"expect": "recall >= previous.overall.recall - 0.5", "for_each": ["region", "day"]}
    gate(rule=rule, evaluation={"slices": [{"column": "day", "every": "1d"}]})
    codes = []
    for day, regions in enumerate(["EU US", "EU US", "EU"], 1):
        frames = (
            rows(19, each).with_columns(day=pl.date(2025, 3, day)) for each in regions.split()
        )
        codes.append(night(*frames).code)
    assert codes == [0, 0, 1]


def test_a_date_in_the_labels_sql_does_not_excuse_stale_scores(night):
    scored = {"path": "scored.csv", "join": {"dataset": "labels", "key": "id", "min_coverage": 0.5}}
    labels = {"path": "labels.csv", "where": "day <= '${as_of}'"}
    gate(rule="recall >= 0.5", datasets={"scored": scored, "labels": labels})
    day = pl.date(2025, 3, 1 + (pl.col("id") > 35))
    rows(19).select("id", "y", day=day).write_csv("labels.csv")
    night(rows(19).drop("y"), options="--as-of 2025-03-01")
    assert checks(night(options="--as-of 2025-03-02"), rule="stale_input")


def test_a_store_in_which_two_configs_have_mixed_their_runs_is_refused(night):
    for folder in ("fraud", "churn"):
        gate(f"{folder}/gate.yaml", store="../results", name="gate")
        night(rows(12), config=f"{folder}/gate.yaml")
    gate("churn/gate.yaml", store="../results")
    assert night(config="churn/gate.yaml").code == 2


def test_one_command_does_not_run_two_configs_under_one_name(night, metricgate):
    gate("gate.yaml")
    gate("gate.yml")
    rows(19).write_csv("scored.csv")
    ended = metricgate("run .")
    assert (ended.code, "Give each a name of its own" in ended.err) == (2, True)


@pytest.mark.parametrize("columns", [{"p": "y"}, {"y": '"P"'}, {"z": "y", "p": "z"}])
def test_a_copy_of_the_truth_is_no_prediction(night, columns):
    gate(datasets={"scored": {"path": "scored.csv", "columns": columns}})
    assert "which is the truth column" in night(rows(19)).err


@pytest.mark.parametrize(("count", "again", "stale"), [(2000, 0, 1), (2000, 1, 0), (50, 0, 0)])
def test_stale_scores_are_noticed_in_a_file_that_was_written_anew(night, count, again, stale):
    def scored(seed):
        random = np.random.default_rng(seed)
        p = random.random(count)
        return pl.DataFrame({"y": (random.random(count) < p).astype(int), "p": p})

    gate(rule="roc_auc >= 0.5")
    night(scored(0), options="--as-of 2025-03-01")
    found = checks(night(scored(again).reverse(), options="--as-of 2025-03-02"), rule="stale_input")
    assert [each["message"][:14] for each in found] == ["Every value is"] * stale


@pytest.mark.parametrize("key", [{"bins": [0.3]}, {"quantiles": 2}])
def test_last_nights_weak_segment_is_no_slice_that_has_vanished(night, key):
    def scored(seed):
        random = np.random.default_rng(seed)
        x, y = random.random(4000), random.integers(0, 2, 4000)
        return pl.DataFrame({"x": x, "y": y, "p": np.where(x > 0.8, 1 - y, y)})

    keys = {
        "slices": [{"column": "x", **key}],
        "weak_segments": {"columns": "x", "metric": "recall"},
    }
    gate(rule={"expect": "recall >= previous.recall - 0.2", "for_each": "x"}, evaluation=keys)
    assert len({each["slice"] for each in night(scored(0)).json["metrics"]}) > 3
    assert [each["outcome"] for each in checks(night(scored(1)), guard=False)] == ["met", "met"]


def on(day):
    return f"--as-of 2025-03-{day:02}"


def test_initial_catches_the_slow_decay_that_previous_lets_pass(night, metricgate):
    gate(evaluation={"rules": [NO_WORSE, "recall >= initial.recall - 0.05"]})
    found = [95, 93, 90, 86, 82]
    ends = [night(rows(each, of=100), options=on(day)) for day, each in enumerate(found, 1)]
    assert [each.json["status"] for each in ends] == ["warn", "pass", "pass", "fail", "fail"]
    (check,) = checks(ends[-1], status="fail")
    assert check["limit"] == pytest.approx(0.93 - 0.05)  # the median of 95, 93 and 90
    assert "initial is the median of 3 runs, from 2025-03-01 to 2025-03-03." in check["message"]
    assert metricgate("verify gate.yaml").code == 0
    gate(rule="recall >= initial.recall - 0.05", compare_since="2025-03-06")
    assert night(rows(81, of=100), options=on(6)).json["status"] == "warn"
    assert night(rows(80, of=100), options=on(7)).json["status"] == "pass"


def test_initial_stays_after_its_runs_and_each_slice_has_its_own(night, monkeypatch):
    for module in ("series", "initial"):
        monkeypatch.setattr(f"metricgate.store.{module}.INITIAL_RUNS", 2)
    gate(rule={"expect": "recall >= initial.recall - 0.5", "for_each": "region", "confidence": 0.8})
    for day, found in enumerate([20, 18, 15], 1):
        night(rows(found), options=on(day))
    new = night(rows(14), rows(10, "US"), options=on(4))
    assert [each["outcome"] for each in checks(new, guard=False)] == ["met", "undefined"]
    later = night(rows(17), rows(12, "US"), options=on(5))
    assert [each["limit"] for each in checks(later, guard=False)] == pytest.approx([0.45, 0])
    assert later.json["status"] == "pass"
    gone = checks(night(rows(13, "US"), options=on(6)), slice="region=EU")
    assert gone[0]["message"] == "The first runs had 40 rows here, and this run has none."


def test_no_retry_moves_initial_under_a_rule_that_only_warns(night):
    gate(rule={"expect": "recall >= initial.recall - 0.05", "severity": "warn"})
    night(rows(19))
    assert [night(rows(12, first_id=n)).json["status"] for n in range(3)] == ["warn"] * 3


def test_consecutive_fails_only_the_check_that_has_lasted(night, metricgate):
    gate(rule={"expect": "recall >= 0.8", "for_each": "region", "consecutive": 3})
    found = [(10, 19), (11, 10), (18, 11), (12, 12), (13, 13)]
    ends = [
        night(rows(eu), rows(us, "US"), options=on(day)) for day, (eu, us) in enumerate(found, 1)
    ]
    assert [[each["status"] for each in checks(end, guard=False)] for end in ends] == [
        ["warn", "pass"],
        ["warn", "warn"],
        ["pass", "warn"],
        ["warn", "fail"],
        ["warn", "fail"],
    ]
    assert "This is violation 2 of the 3 in a row that fail." in ends[1].out
    assert checks(night(options=on(5)), slice="region=EU")[0]["status"] == "warn"  # a retry
    assert metricgate("verify gate.yaml").code == 0
    assert run("gate.yaml", store=False).status == "fail"


@pytest.mark.parametrize(
    ("prefix", "is_dated"),
    [("previous", False), ("previous", True), ("last_passed", True), ("initial", True)],
)
def test_a_night_that_consecutive_spared_is_no_level(night, prefix, is_dated):
    gate(rule={"expect": f"recall >= {prefix}.recall - 0.2", "consecutive": 2})
    ends = [
        night(rows(found, first_id=day), options=on(day) * is_dated)
        for day, found in enumerate([19, 12, 12], 1)
    ]
    assert [each.json["status"] for each in ends] == ["warn", "warn", "fail"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"severity": "warn"}, "only ever warns"), ({"for_each": "id"}, "each window of id")],
)
def test_consecutive_is_refused_where_it_could_never_fail(night, keys, message):
    rule = {"expect": "recall >= 0.8", "consecutive": 2, **keys}
    gate(rule=rule, evaluation={"slices": [{"column": "id", "every": "1d"}]})
    ended = night(rows(19))
    assert (ended.code, message in ended.out + ended.err) == (2, True)
