"""The examples in configs/ run as they are, and show what their comments say."""

import shutil
from pathlib import Path

import polars as pl
import pytest
from scipy import stats
from sklearn import datasets, metrics

import metricgate

ROOT = Path(__file__).parent.parent
CONFIGS = sorted((ROOT / "configs").glob("*.yaml"))

# Each example's checks that do not pass, as (rule, model, slice, outcome).
LESSONS = {
    "accuracy_paradox": {
        ("accuracy_paradox", "model", "overall", "violated"),
        ("constant_prediction", "model", "overall", "violated"),
    },
    "country_limits": {
        ("each country meets its limit", "model", "country=LU", "too_few_rows"),
        ("no country is far behind", "model", "country=LU", "too_few_rows"),
        ("no country is far behind", "model", "country=ES", "violated"),
    },
    "credit_audit": {
        ("no population shift", "model", "overall", "violated"),
    },
    "fairness": {
        ("four-fifths rule", "model", "overall", "violated"),
        ("those who would repay have an equal chance", "model", "overall", "violated"),
    },
    "forecast": {("intervals are honest", "boosted", "overall", "violated")},
    "multilabel": {("no tag is left behind", "model", "overall", "violated")},
    "nightly": {
        (rule, "model", "overall", outcome)
        for rule in ("no worse than last night", "no slow decay")
        for outcome in ("no_history", "undecided")
    },
    "promotion": {("finds more tumours than production", "candidate", "overall", "inconclusive")},
    "ranking": {("no kind of query loses", "semantic", "kind=product code", "violated")},
    "scored": {("better by the trusted scores too", "new", "overall", "inconclusive")},
    "seeds": {("better across seeds", "challenger", "overall", "inconclusive")},
    "train_test_gap": {("test error is near training error", "forest", "split=test", "violated")},
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    store = str(tmp_path_factory.mktemp("results"))
    return {config.stem: metricgate.run(config, store=store) for config in CONFIGS}


def value(result, metric, slice="overall"):
    return result.metrics.filter(metric=metric, slice=slice)["value"].item()


@pytest.mark.parametrize("config", CONFIGS, ids=lambda config: config.stem)
def test_an_example_passes_but_for_its_lesson(results, config):
    text = config.read_text()
    assert text.startswith("# yaml-language-server: $schema=../schemas/config.schema.json\n")
    assert "\nstore: ../results\n" in text
    assert ("data/synthetic" in text) == ("# Synthetic" in text)
    result = results[config.stem]
    assert result.status in ("pass", "warn")
    others = result.checks.filter(pl.col("status") != "pass")
    lessons = set(others.select("rule", "model", "slice", "outcome").rows())
    assert lessons == LESSONS.get(config.stem, set())


def test_each_task_agrees_with_scikit_learn(results):
    tumours, digits, patients, wines = (
        pl.read_csv(ROOT / "data" / f"{name}.csv", infer_schema_length=None)
        for name in ("breast_cancer", "digits", "diabetes", "wine_clusters")
    )
    guesses = digits.drop("digit").to_numpy().argmax(axis=1)
    malignant = tumours["diagnosis"] == "malignant"
    expected = {
        ("binary", "roc_auc"): metrics.roc_auc_score(malignant, tumours["p_logistic"]),
        ("multiclass", "f1"): metrics.f1_score(digits["digit"], guesses, average="macro"),
        ("regression", "r2"): metrics.r2_score(patients["progression"], patients["predicted"]),
        ("clustering", "adjusted_rand"): metrics.adjusted_rand_score(*wines),
    }
    for (name, metric), number in expected.items():
        assert value(results[name], metric) == pytest.approx(number, abs=1e-9)


def test_the_accuracy_paradox_has_its_textbook_numbers(results):
    assert value(results["accuracy_paradox"], "accuracy") == pytest.approx(98 / 100)
    assert value(results["accuracy_paradox"], "null_error_rate") == pytest.approx(2 / 100)


def test_the_four_fifths_rule_is_on_approvals(tmp_path):
    for folder in ("configs", "data"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    decisions = ["approved"] + ["rejected"] * 9 + ["approved"] * 2 + ["rejected"] * 8
    loans = {"group": ["A"] * 10 + ["B"] * 10, "outcome": "repaid", "decision": decisions}
    pl.DataFrame(loans).write_csv(tmp_path / "data/synthetic/loans.csv")
    result = metricgate.run(tmp_path / "configs/fairness.yaml")
    check = result.checks.filter(rule="four-fifths rule").row(0, named=True)
    assert check["outcome"] == "violated"
    rates = [value(result, "selection_rate", f"group={group}") for group in "AB"]
    assert rates == pytest.approx([0.1, 0.2])


def test_stacked_seeds_prove_what_a_test_over_the_seeds_does_not(results):
    result = results["seeds"]
    stacked = result.metrics.filter(model="challenger", metric="f1", slice="overall")
    assert stacked["difference"].item() > 0
    assert stacked["p_value"].item() < 0.001
    seeds = pl.read_csv(ROOT / "data/synthetic/seeds.csv").partition_by("seed")
    new, old = (
        [metrics.f1_score(each["spam"], each[model]) for each in seeds]
        for model in ("challenger", "production")
    )
    check = result.checks.filter(rule="better across seeds").row(0, named=True)
    assert check["value"] == pytest.approx((sum(new) - sum(old)) / 3, abs=1e-9)
    assert f"(t-test: p = {stats.ttest_rel(new, old).pvalue:.2g})" in check["message"]


def test_late_labels_leave_out_the_rows_without_an_outcome(results):
    [join] = results["late_labels"].runs["joins"].item()
    assert join["coverage"] == pytest.approx(1940 / 2000)


def test_the_nightly_job_finds_the_planted_segment(results):
    [evaluation] = results["nightly"].runs["evaluations"].item()
    assert evaluation["weak_segments"][0] == "region=north, vehicle=bicycle"


def test_the_nightly_job_compares_with_the_night_before(tmp_path):
    for folder in ("configs", "data"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    config = tmp_path / "configs/nightly.yaml"
    newest = Path("data/synthetic/deliveries/2025-03-07.csv")
    (tmp_path / newest).unlink()
    metricgate.run(config, as_of="2025-03-06")
    shutil.copy(ROOT / newest, tmp_path / newest)
    checks = metricgate.run(config, as_of="2025-03-07").checks
    assert checks.filter(rule="no worse than last night")["outcome"].to_list() == ["met"]


def test_the_real_files_hold_the_public_labels():
    cancer, digits = datasets.load_breast_cancer(), datasets.load_digits()
    labels = {
        "breast_cancer": cancer.target_names[cancer.target],
        "digits": digits.target,
        "diabetes": datasets.load_diabetes().target,
    }
    for name, expected in labels.items():
        assert pl.read_csv(ROOT / "data" / f"{name}.csv", columns=[0])[:, 0].to_list() == list(
            expected
        )
