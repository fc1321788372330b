"""Which run a rule refers to. The runs are held in memory, as the store would list them."""

import json
import random
from dataclasses import replace
from datetime import timedelta

import polars as pl
import pytest

from metricgate.core.history import Found, Incomparable, NoneYet
from metricgate.core.job import Dataset, Join
from metricgate.core.tables import SCHEMAS
from metricgate.language.nodes import Call
from metricgate.store.catalog import INDEX
from metricgate.store.series import Series
from store.stored_runs import day, make_inputs, make_job, make_record, make_run, selected

PREVIOUS, LAST_PASSED = Call("previous"), Call("last_passed")


def run(**argument):
    return Call("run", tuple(argument.items()))


class Past:
    def __init__(self):
        self.records, self.checks = [], []

    def add(self, job, data, status="pass", short_of=(), **others):
        version = len(self.records) + 1
        record = make_record(
            job, make_inputs(scored=data, **others), status, [f"id{n}" for n in short_of]
        )
        self.records.append({**record, "run_id": f"id{version}", "version": version})

    def series(self, job, data="new", **others):
        index = pl.DataFrame(self.records, schema=INDEX)
        inputs = selected(job, make_inputs(scored=data, **others))
        return Series(job, inputs, lambda: index, lambda _: make_run(job), self.query)

    def query(self, table, run_ids, narrow):
        rows = pl.DataFrame(self.records if table == "runs" else self.checks, SCHEMAS[table])
        return narrow(rows.lazy().filter(pl.col("run_id").is_in(run_ids))).collect()

    def ask(self, scope, job, data="new", **others):
        """The version that is found, or the answer that there is none."""
        answer = self.series(job, data, **others).look_up(scope, job.evaluations[0], ["recall"])
        return answer.run.version if isinstance(answer, Found) else answer


@pytest.fixture
def past():
    return Past()


@pytest.mark.parametrize("scope", [PREVIOUS, LAST_PASSED, run(as_of="-7d"), run(version=1)])
def test_a_first_run_has_no_history(past, scope):
    assert isinstance(past.ask(scope, make_job()), NoneYet)


@pytest.mark.parametrize("given", [True, False])
def test_a_retry_never_clears_a_regression(past, given):
    past.add(make_job(day(1), given=given), "good")
    past.add(make_job(day(2), given=given), "worse", "fail")
    assert past.ask(PREVIOUS, make_job(day(2), given=given), "worse") == 1
    assert past.ask(PREVIOUS, make_job(day(2, 1), given=given), "worse") == 1
    assert past.ask(PREVIOUS, make_job(day(3), given=given), "new") == 2
    assert past.ask(LAST_PASSED, make_job(day(3), given=given), "new") == 1


def test_without_as_of_a_run_that_fell_short_is_passed_over(past):
    past.add(make_job(day(1)), "good")
    past.add(make_job(day(2)), "worse", "fail", short_of=[1])
    past.add(make_job(day(3)), "worse again", "fail", short_of=[1])
    for scope in (PREVIOUS, LAST_PASSED):
        assert past.ask(scope, make_job(day(4), given=False)) == 1
        assert past.ask(scope, make_job(day(4), given=False), "good") == 1
    assert past.ask(PREVIOUS, make_job(day(4))) == 3


def test_compare_since_sets_earlier_runs_aside_and_what_fell_short_of_them(past):
    past.add(make_job(day(1)), "good")
    past.add(make_job(day(2)), "worse", "fail", short_of=[1])
    past.add(make_job(day(3)), "worst", "fail", short_of=[2])

    def ask(scope, since):
        return past.ask(scope, replace(make_job(day(9), given=False), compare_since=day(since)))

    assert [ask(PREVIOUS, since) for since in (1, 2, 3)] == [1, 2, 3]
    assert ask(PREVIOUS, 4) == NoneYet("there is no earlier run since 2025-03-04 yet")
    assert isinstance(ask(run(as_of="-8d"), 2), NoneYet)
    assert ask(run(version=1), 4) == ask(run(as_of="2025-03-01"), 4) == 1


def test_mending_one_dataset_does_not_clear_a_regression_in_another(past):
    past.add(make_job(day(1)), "good", other="a")
    past.add(make_job(day(2)), "worse", "fail", other="a")
    assert past.ask(PREVIOUS, make_job(day(3)), "worse", other="b") == 1


def test_late_labels_in_a_joined_dataset_are_other_data(past):
    joins = (Join("labels", ("id",)),)
    datasets = {"scored": Dataset("scored", joins=joins), "labels": Dataset("labels")}
    first, second = (replace(make_job(day(number)), datasets=datasets) for number in (1, 2))
    past.add(first, "scores", labels="few")
    assert past.ask(PREVIOUS, second, "scores", labels="more") == 1
    assert isinstance(past.ask(PREVIOUS, second, "scores", labels="few"), NoneYet)


def test_days_cut_from_one_file_are_other_data_only_with_an_explicit_as_of(past):
    past.add(make_job(day(1), where="day = 1"), "year")
    second = make_job(day(2), where="day = 2")
    assert past.ask(PREVIOUS, second, "year") == 1
    assert past.series(second, "year").same_data(second.evaluations[0], ["scored"]) is None
    assert isinstance(past.ask(PREVIOUS, replace(second, as_of_given=False), "year"), NoneYet)


def test_a_backfill_compares_with_its_own_past(past):
    for number in (1, 5, 9):
        past.add(make_job(day(number)), f"data {number}")
    assert past.ask(PREVIOUS, make_job(day(3))) == 1
    past.add(make_job(day(3)), "data 3")
    assert past.ask(PREVIOUS, make_job(day(4))) == 4
    assert past.ask(PREVIOUS, make_job(day(10))) == 3
    assert isinstance(past.ask(PREVIOUS, make_job(day(1))), NoneYet)


def test_france_is_never_compared_with_germany(past):
    past.add(make_job(day(1), params={"country": "FR"}), "a")
    past.add(make_job(day(2), params={"country": "DE"}), "b")
    past.add(make_job(day(2), params={"country": "FR"}, name="fraud"), "c")
    france = make_job(day(3), params={"country": "FR"})
    assert past.ask(PREVIOUS, france) == 1
    assert "other params" in past.ask(run(version=2), france).reason
    assert isinstance(past.ask(PREVIOUS, make_job(day(3), params={"country": "IT"})), NoneYet)


def test_the_latest_run_stands_for_its_as_of(past):
    past.add(make_job(day(1)), "a", "warn")
    past.add(make_job(day(2)), "b")
    past.add(make_job(day(2)), "b corrected", "fail")
    assert past.ask(PREVIOUS, make_job(day(3))) == 3
    assert past.ask(LAST_PASSED, make_job(day(3))) == 1
    assert past.ask(run(version=2), make_job(day(3))) == 2


def test_an_error_is_no_reference_and_replaces_none(past):
    past.add(make_job(day(1)), "a")
    past.add(make_job(day(1)), "broken", "error")
    past.add(make_job(day(2)), "broken", "error")
    for scope in (PREVIOUS, LAST_PASSED, run(as_of="-1d")):
        assert past.ask(scope, make_job(day(3))) == 1
    assert past.ask(run(version=2), make_job(day(3))).reason == "version 2 ended in an error"
    assert past.ask(run(version=9), make_job(day(3))) == Incomparable("there is no version 9")


@pytest.mark.parametrize("change", [{"truth": "z"}, {"positive": "0"}, {"task": "regression"}])
def test_unlike_things_are_not_compared(past, change):
    past.add(make_job(day(1)), "a")
    answer = past.ask(PREVIOUS, make_job(day(2), **change))
    assert isinstance(answer, Incomparable)
    assert answer.reason.startswith(f"{next(iter(change))} was")
    assert answer.run.version == 1


def test_the_same_positive_label_may_be_typed_another_way(past):
    past.add(make_job(day(1), positive="1"), "a")
    assert past.ask(PREVIOUS, make_job(day(2), positive="True")) == 1


def test_a_new_evaluation_has_no_history(past):
    past.add(make_job(day(1)), "a")
    job = make_job(day(2), evaluation="added")
    assert isinstance(past.ask(PREVIOUS, job), NoneYet)
    assert 'no evaluation "added"' in past.ask(run(version=1), job).reason


def test_a_run_by_its_as_of(past):
    for number in (1, 3, 8, 9):
        past.add(make_job(day(number, 6)), f"data {number}")
    today = make_job(day(10, 6))
    expected = {"-1d": 4, "-25h": 3, "-1w": 2, "-8d": 1, "2025-03-03": 2, "2025-03-07": 2}
    expected |= {"2025-03-03T06:00+01:00": 1, "9999-12-31": 4}
    assert {text: past.ask(run(as_of=text), today) for text in expected} == expected
    assert isinstance(past.ask(run(as_of="-10d"), today), NoneYet)


def test_a_week_ago_is_found_though_it_started_a_minute_later(past):
    past.add(make_job(day(1, 2, 1), given=False), "a")
    assert past.ask(run(as_of="-7d"), make_job(day(8, 2, 0), given=False)) == 1


def test_identical_data_is_stale_only_at_a_later_as_of(past):
    past.add(make_job(day(2)), "a")
    for number, data, stale in [(3, "a", True), (3, "b", False), (2, "a", False), (1, "a", False)]:
        job = make_job(day(number))
        same = past.series(job, data).same_data(job.evaluations[0], ["scored"])
        assert (same is not None) == stale


@pytest.mark.parametrize("seed", range(20))
def test_random_pasts_follow_the_definition(past, seed):
    pick = random.Random(seed).choice
    statuses = ["pass", "warn", "fail", "error"]
    runs = [(pick(range(1, 7)), pick("abc"), pick(statuses), pick("xy")) for _ in range(15)]
    standing = {}
    for version, (number, data, status, country) in enumerate(runs, 1):
        past.add(make_job(day(number), params={"country": country}), data, status)
        if country == "x" and status != "error":
            standing[number] = version, data, status
    earlier = [standing[number] for number in (4, 3, 2, 1) if number in standing]
    for scope, unfit in [(PREVIOUS, None), (LAST_PASSED, "fail")]:
        fit = [version for version, data, status in earlier if data != "a" and status != unfit]
        answer = past.ask(scope, make_job(day(5), params={"country": "x"}), "a")
        assert answer == fit[0] if fit else isinstance(answer, NoneYet)


def test_the_store_answers_with_values_from_one_moment(store):
    store.append(make_run(make_job(day(1)), make_inputs(scored="a"), recall=0.7))
    job, inputs = make_job(day(3)), make_inputs(scored="c")

    def recalls(history):
        return history.look_up(PREVIOUS, job.evaluations[0], ["recall"]).metrics["value"].to_list()

    history = store.history(job, inputs)
    assert history.seen_version is None
    assert recalls(history) == [0.7] * 3
    store.append(make_run(make_job(day(2)), make_inputs(scored="b"), recall=0.9))
    assert (recalls(history), history.seen_version) == ([0.7] * 3, 1)
    assert recalls(store.history(job, inputs)) == [0.9] * 3
    assert recalls(store.history(job, inputs, until_version=1)) == [0.7] * 3


def test_an_empty_store_has_shown_no_version(store):
    """Else `verify` would compare the first run with itself."""
    history = store.history(job := make_job(), make_inputs(scored="a"))
    history.look_up(PREVIOUS, job.evaluations[0], ["recall"])
    assert history.seen_version == 0


def test_only_the_evaluations_own_values_are_compared_with(store):
    job = make_job(day(1))
    named = tuple(replace(job.evaluations[0], name=name) for name in "abc")
    store.append(make_run(job := replace(job, evaluations=named)))
    history = store.history(replace(job, as_of=day(2)), make_inputs(scored="new"))
    found = history.look_up(PREVIOUS, named[1], ["recall"])
    assert (set(found.metrics["evaluation"]), found.classes) == ({"b"}, {"1": 4})


def test_a_small_slice_falls_back_only_on_runs_before_the_previous_one(store):
    for number, data in enumerate(["a", "b", "retried"], 1):
        stored = make_run(make_job(day(number)), make_inputs(scored=data), recall=number / 10)
        store.append(replace(stored, metrics=stored.metrics.with_columns(rows=pl.lit(9, pl.Int64))))
    job = make_job(day(4))
    history = store.history(job, make_inputs(scored="retried"))
    found = history.look_up(PREVIOUS, job.evaluations[0], ["recall"])
    assert found.run.version == 2
    assert found.before(["region=0"], 9)["value"].to_list() == [0.1]
    assert found.before(["region=0"], 10).is_empty()


@pytest.mark.parametrize(("guard", "level"), [(False, 1), (True, 2)])
def test_a_run_of_format_1_fell_short_if_one_of_its_rules_says_so(past, guard, level):
    past.add(make_job(day(1)), "good")
    past.add(make_job(day(2)), "worse", "fail")
    past.records[1]["evaluations"][0]["fell_short_of"] = None
    check = {"run_id": "id2", "evaluation": "main", "outcome": "violated", "status": "fail"}
    past.checks.append(check | {"guard": guard, "referenced_runs": ["id1"]})
    assert past.ask(PREVIOUS, make_job(day(3), given=False)) == level


def test_a_date_reaches_to_its_last_moment(past):
    past.add(make_job(day(2) - timedelta(microseconds=1)), "a")
    past.add(make_job(day(2)), "b")
    assert past.ask(run(as_of="2025-03-01"), make_job(day(3))) == 1


def test_a_truth_that_is_derived_anew_is_not_compared(past):
    past.add(make_job(day(1)), "a")
    columns = {"y": "late > 30"}
    job = replace(
        make_job(day(2)),
        datasets={"scored": Dataset("scored", columns=columns)},
        record=json.dumps({"config": {"datasets": {"scored": {"columns": columns}}}}),
    )
    reason = 'truth was read as it is in version 1, not "y: late > 30"'
    assert past.ask(PREVIOUS, job).reason == reason


def test_a_further_input_does_not_hide_stale_data(past):
    past.add(make_job(day(1)), "a")
    job = make_job(day(2))
    assert past.series(job, "a", labels="b").same_data(job.evaluations[0], ["scored"]).version == 1
