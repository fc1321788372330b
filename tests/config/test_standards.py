"""`extends` and `defaults`: what merges, and that no rule of a standard is lost unseen."""

import json
import random
from dataclasses import replace
from pathlib import Path
from textwrap import dedent

import pytest
import yaml
from jsonschema import Draft7Validator

from metricgate.config import json_schema, load_job, restore_job
from metricgate.config.resolved import resolved_yaml
from metricgate.core.errors import ConfigError

STANDARD = """
    defaults:
      task: binary
      truth: y
      slices: region
      rules:
        - {name: ranks, expect: roc_auc >= 0.8, min_rows: 5}
        - recall >= 0.5
    """
HEAD = "extends: std/base.yaml\ndatasets: {d: d.csv}\n"
JOB = HEAD + "evaluations:\n  e: {score: p}\n"


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(dedent(text).lstrip("\n") if isinstance(text, str) else json.dumps(text))


def rules(job):
    return {rule.name: rule for rule in job.evaluations[0].rules}


def own_rules(job):
    return [rule.name for rule in job.evaluations[0].rules if not rule.guard]


def replaced(job):
    return json.loads(job.record)["files"].get("replaced", [])


def essence(job):
    return replace(job, record="", started_at=None, name_given=True, secrets=None)


@pytest.fixture(autouse=True)
def _standard(_in_scratch_folder):
    write("std/base.yaml", STANDARD)


def test_a_merged_config_is_the_job_that_one_file_gives(load):
    own = "{score: p, slices: [age, region], rules: mcc > 0}"
    merged = load(HEAD + f"evaluations:\n  e: {own}", as_of="2025-03-01")
    flat = """
        datasets: {d: d.csv}
        evaluations:
          e:
            task: binary
            truth: y
            score: p
            slices: [region, age]
            rules: [{name: ranks, expect: roc_auc >= 0.8, min_rows: 5}, recall >= 0.5, mcc > 0]
        """
    assert essence(merged) == essence(load(flat, as_of="2025-03-01"))


def test_a_rule_of_the_same_name_replaces_whole_and_is_on_the_record(load):
    job = load(HEAD + "evaluations:\n  e: {score: p, rules: {name: ranks, expect: roc_auc >= 0.6}}")
    assert own_rules(job) == ["recall >= 0.5", "ranks"]
    assert rules(job)["ranks"].min_rows == 0
    assert replaced(job) == [
        'In evaluations.e, job.yaml replaces the rule "ranks" of std/base.yaml.'
    ]


@pytest.mark.parametrize(
    "keys",
    ["rules: []", "rules: ", "slices: ", "rules: {expect: recall >= 0.5, severity: warn}"],
)
@pytest.mark.parametrize("place", ["defaults:\n  {}\n", "    {}\n"])
def test_nothing_but_its_name_takes_a_rule_away(load, keys, place):
    job = load(HEAD + "evaluations:\n  e:\n    score: p\n" + place.format(keys))
    kept = [(rule.name, rule.severity) for rule in job.evaluations[0].rules[:2]]
    assert kept == [("ranks", "fail"), ("recall >= 0.5", "fail")]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (JOB + "defaults:", 'job.yaml:5: "defaults" has no value'),
        (JOB + "defaults: [a]", "job.yaml:5: defaults must be a mapping"),
        (JOB + "defaults: {truth: }", 'job.yaml:5: "truth" has no value'),
        (
            JOB + "defaults: {rule: mcc > 0}",
            'job.yaml:5: unknown key "rule". Did you mean "rules"?',
        ),
        (JOB.replace("std/base.yaml", "[]"), "job.yaml:1: extends must be the path of a file"),
        (JOB.replace("std/base.yaml", ""), "job.yaml:1: extends must be the path of a file"),
        (
            JOB.replace("base", "bse"),
            'job.yaml:1: there is no file std/bse.yaml. Did you mean "bas',
        ),
        (JOB.replace("std/", "s3://b/"), "job.yaml:1: a standard must be a local file."),
        (JOB.replace("std/", "${env.HOME}/"), "job.yaml:1: ${env.HOME} would be stored"),
        (JOB.replace("std/base", "job"), "job.yaml:1: extends goes in a circle: job.yaml -> job.y"),
    ],
)
def test_faults_of_the_config(problems, text, problem):
    [found] = problems(text)
    assert found.startswith(problem)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (STANDARD.replace("recall", "recal"), 'std/base.yaml:7: unknown metric "recal".'),
        (STANDARD.replace("truth", "truht"), 'std/base.yaml:3: unknown key "truht".'),
        (STANDARD.replace("min_rows", "min_row"), 'std/base.yaml:6: unknown key "min_row".'),
        (STANDARD + "rules: [mcc > 0]", 'std/base.yaml:8: unknown key "rules".'),
        (STANDARD + "evaluations: [e]", "std/base.yaml:8: evaluations must be a mapping"),
        (STANDARD + "defaults: {}", 'std/base.yaml:8: "defaults" is repeated'),
        (STANDARD + "extends: ../job.yaml", "std/base.yaml:8: extends goes in a circle: job.yaml "),
        ("defaults: [", "std/base.yaml:2: this is not valid YAML"),
        ("# nothing", "job.yaml:1: std/base.yaml is no standard"),
    ],
)
def test_a_fault_of_a_standard_is_told_once_with_its_line(problems, text, problem):
    write("std/base.yaml", text)
    [found] = problems(JOB + "  f: {score: q}\n  g: {score: r}")
    assert found.startswith(problem)


def test_a_default_that_does_not_fit_names_the_evaluation(problems):
    found = problems(JOB + "  f: {task: regression, prediction: q}")
    assert [each.split(": ")[0] for each in found] == ["std/base.yaml:6", "std/base.yaml:7"]
    assert all(each.endswith('(Found in the evaluation "f".)') for each in found)


def test_a_file_reached_twice_counts_once_and_undoes_nothing(load):
    write("std/a.yaml", "extends: base.yaml\ndefaults: {rules: {name: ranks, expect: mcc > 0}}")
    write("std/b.yaml", "extends: ../std/base.yaml\ndefaults: {rules: f1 > 0.1}")
    job = load(JOB.replace("std/base.yaml", "[std/a.yaml, std/b.yaml, std/base.yaml]"))
    assert own_rules(job) == ["recall >= 0.5", "ranks", "f1 > 0.1"]
    assert "mcc" in str(rules(job)["ranks"].expect)


def test_limits_of_depth_and_size(load, problems):
    for level in range(10):
        write(f"std/{level}.yaml", {"extends": f"{level + 1}.yaml" if level < 9 else "base.yaml"})
    assert own_rules(load(JOB.replace("base", "1")))
    assert "at most 10 deep" in problems(JOB.replace("base", "0"))[0]
    write("std/base.yaml", {"defaults": {"rules": ["mcc > 0"] * 10_000}})
    many = "".join(f"  e{number}:\n" for number in range(10_000))
    assert "more than 50,000 values" in problems(JOB + many)[0]


def test_a_standard_does_not_hand_down_its_name(load):
    write("std/base.yaml", STANDARD + "name: standard")
    assert (load(JOB).name, load(JOB).name_given) == ("job", False)


def test_metrics_of_defaults_come_beside_the_usual_ones(load):
    def names(job):
        return {str(call) for call in job.evaluations[0].models[0].metrics}

    job = load(JOB + "defaults: {metrics: fbeta(beta=2)}")
    assert names(job) == names(load(JOB)) | {"fbeta(beta=2)"}
    assert "accuracy_paradox" in rules(job)
    chosen = load(JOB.replace("p}", "p, metrics: mcc}") + "defaults: {metrics: fbeta(beta=2)}")
    assert {"mcc", "fbeta(beta=2)"} <= names(chosen)
    assert "precision" not in names(chosen)


@pytest.mark.parametrize("place", ["guards: {}", "defaults: {{guards: {}}}", "    guards: {}"])
def test_a_guard_that_a_standard_makes_fail_is_turned_off_only_by_name(load, problems, place):
    write("std/base.yaml", STANDARD + "guards: {accuracy_paradox: fail}")

    def config(guards):
        return HEAD + "evaluations:\n  e:\n    score: p\n" + place.format(guards)

    for guards in ("true", "{accuracy_paradox: true}", "{accuracy_paradox: {margin: 0.2}}"):
        assert rules(load(config(guards)))["accuracy_paradox"].severity == "fail"
    [problem] = problems(config("false"))
    assert problem.startswith("job.yaml:6: this would turn off accuracy_paradox, which std/base.y")
    job = load(config("{accuracy_paradox: false}"))
    assert "accuracy_paradox" not in rules(job)
    assert "job.yaml replaces accuracy_paradox of std/base.yaml" in replaced(job)[0]


def test_a_config_can_turn_on_one_guard_that_a_standard_turned_off(load):
    write("std/base.yaml", STANDARD + "  guards: false")
    guards = [r for r in rules(load(JOB + "guards: {inverted_scores: fail}")).values() if r.guard]
    assert [(each.name, each.severity) for each in guards] == [("inverted_scores", "fail")]


def test_short_forms_merge_with_long_ones(load):
    write(
        "std/base.yaml",
        STANDARD + "datasets: {d: {query: select 1, connection: 'sqlite:///a.db', where: y > 0}}",
    )
    dataset = load(JOB).datasets["d"]
    assert (dataset.path, dataset.query, dataset.where) == (
        str(Path.cwd() / "d.csv"),
        None,
        "y > 0",
    )


PATHS = """
    extends: ${tier}/top.yaml
    store: ${env.OUT}/results
    datasets:
      d: {path: "${day}.csv", schema: contract.yaml}
      all: ${pattern}
      far: ${env.FAR}/x.csv
      db: {query: select 1, connection: "sqlite:///${day}.db"}
      pg: {query: select 1, connection: "postgresql://me:hunter22@db/x"}
    evaluations:
      e:
        dataset: d
        task: multiclass
        truth: y
        prediction: p
        classes: classes.txt
        rules: [{expect: f1 >= limit, for_each: g, limits: limits.csv}]
    """


@pytest.fixture
def spread(monkeypatch):
    monkeypatch.setenv("OUT", "secret-out")
    monkeypatch.setenv("FAR", "/secret-far")
    write("a/std [1]/base.yaml", PATHS)
    write("a/std [1]/gold/top.yaml", "datasets: {labels: ../../labels.csv}")
    write("a/std [1]/contract.yaml", "columns: {y: {nullable: false}}")
    write("a/std [1]/classes.txt", "cat\nnull")
    write("a/std [1]/limits.csv", "g,limit\nx,0.5")
    params = {"day": "mon", "pattern": "*.csv", "note": "~"}
    write("a/jobs/job.yaml", {"extends": "../std [1]/base.yaml", "params": params})
    return load_job("a/jobs/job.yaml", params={"tier": "gold"}, as_of="2025-03-01")


def test_each_path_starts_at_the_file_that_holds_it_wherever_the_project_is(spread):
    Path("a").rename("b")
    for each in Path("b/std [1]").glob("*.*"):
        each.unlink()
    assert spread.store == str(Path.cwd() / "a/std [1]/secret-out/results")
    assert spread.secrets.as_written(spread.store) == "${env.OUT}/results"
    for root, job in (("a", spread), ("b", restore_job(spread.record, Path("b/jobs")))):
        root = Path.cwd() / root
        assert {name: each.path for name, each in job.datasets.items() if each.path} == {
            "labels": str(root / "labels.csv"),
            "d": str(root / "std [[]1]/mon.csv"),
            "all": str(root / "std [[]1]/*.csv"),
            "far": "/secret-far/x.csv",
        }
        database = Path(job.datasets["db"].connection.removeprefix("sqlite:///"))
        assert database.resolve() == root / "std [1]/mon.db"
        assert job.evaluations[0].classes == ("cat", "null")
        assert job.evaluations[0].rules[0].limits == {("x",): 0.5}
    files = json.loads(spread.record)["files"]
    assert {"as written", "extends ../std [1]/base.yaml", "extends ../std [1]/gold/top.yaml"} < {
        *files
    }
    assert "hunter22" not in spread.record
    assert "secret-" not in spread.record


def test_the_resolved_config_loads_to_the_same_job_and_holds_no_secret(spread):
    text = resolved_yaml(spread)
    assert not any(word in text for word in ("hunter22", "secret-", "extends"))
    write("a/jobs/flat.yaml", text)
    again = load_job("a/jobs/flat.yaml", as_of="2025-03-01")
    assert again.datasets["pg"].connection == "postgresql://me@db/x"
    again.datasets["pg"] = spread.datasets["pg"]
    assert essence(again) == essence(spread)


def test_no_rule_is_lost_in_any_web_of_standards(load):
    generator = random.Random(17)
    for _ in range(20):
        reached, links = {0}, {}
        for at in range(6):
            links[at] = generator.sample(range(at + 1, 7), generator.randint(1, min(2, 6 - at)))
            reached |= set(links[at]) if at in reached else set()
            rule = f"tp > {at}" if generator.random() < 0.5 else [f"tp > {at}"]
            keys = {"extends": [f"{n}.yaml" for n in links[at]], "defaults": {"rules": rule}}
            write(f"std/{at}.yaml", keys)
        write("std/6.yaml", {"defaults": {"task": "binary", "truth": "y", "rules": "tp > 6"}})
        names = own_rules(load(JOB.replace("base", "0")))
        assert sorted(names) == [f"tp > {at}" for at in sorted(reached)]


def test_a_python_mapping_extends_from_the_working_folder():
    config = {"extends": "std/base.yaml", "evaluations": {"e": {"score": "p", "truth": None}}}
    assert load_job(config, frames=["d"]).evaluations[0].truth == "y"
    with pytest.raises(ConfigError, match=r'config: defaults\.trth: unknown key "trth"'):
        load_job({**config, "defaults": {"trth": "y"}}, frames=["d"])


def test_the_editor_takes_standards_and_their_configs():
    editor = Draft7Validator(json_schema())
    for text in (dedent(STANDARD), JOB, "extends: [a.yaml, b.yaml]", "guards: false"):
        editor.validate(yaml.safe_load(text))
    for text in ("defaults: {trth: y}", "extends: []", "evaluations: {e: {score: p}}"):
        assert not editor.is_valid(yaml.safe_load(text))
