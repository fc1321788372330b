import copy
import random
from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from metricgate.config import load_job, restore_job
from metricgate.core.errors import ConfigError
from metricgate.core.task import known_tasks
from metricgate.core.wording import in_prose

SMALL = """\
datasets: {scored: scored.csv}
evaluations:
  churn:
    task: binary
    truth: churned
    score: p
"""
FULL = """\
name: churn
store: ../results
params: {country: DE, least: 0.8}
datasets:
  outcomes: outcomes.csv
  scored:
    path: scored/${as_of-30d}/*.parquet
    schema: {columns: {age: {dtype: int64, checks: {greater_than: 0}}}}
    read: {separator: ";", decimal: ","}
    types: {zip: text}
    join: [{dataset: outcomes, key: customer_id, min_coverage: 0.95}]
    columns: {age: year - birth_year}
    where: country = '${country}'
    max_invalid: 0
evaluations:
  churn:
    dataset: scored
    task: binary
    truth: churned
    positive: yes
    models: {v1: {score: p1}, v2: {score: p2, threshold: 0.4}}
    baseline: v1
    weight: exposure
    unit: customer_id
    confidence: 0.95
    metrics: [accuracy, recall, roc_auc, log_loss, fbeta(beta=2), cost]
    custom_metrics:
      cost: {formula: (5 * fn + fp) / total_weight, better: lower}
    slices:
      - région
      - [région, device]
      - {column: age, bins: [30, 50]}
      - {column: scored_at, every: 1w, timezone: Europe/Berlin}
    rules:
      - roc_auc >= ${least}
      - roc_auc >= previous.roc_auc - 0.02
      - {expect: recall >= limit, for_each: device, limits: {ios: 0.5}, min_rows: 200}
    guards: {accuracy_paradox: {margin: 0.2, severity: fail}, inverted_scores: false}
    weak_segments: {columns: [age, device], metric: log_loss}
"""


@pytest.mark.parametrize("label", ["no", "010", "1.0", "1e3", "2025-01-01", "None", "12:30", "On"])
def test_a_scalar_is_read_as_typed(load, label):
    [evaluation] = load(SMALL + f"    positive: {label}\n    threshold: 1e-3").evaluations
    assert (evaluation.settings["positive"], evaluation.models[0].threshold) == (label, 0.001)


def test_all_errors_come_at_once_in_line_order(problems):
    assert problems("""
        datasets:
          scored: {pth: scored.csv}
        evaluations:
          churn:
            task: binry
            dataset: score
            truth: churned
            truth: again
            scor: p
            confidence: 95%
            metrics: [recal]
            rules:
              - roc_auc
              - expect: f1 >= overal.f1
                severity: warning
                min_rows: many
              - expect: f1 > 0.5
                for_each:
    """) == [
        'job.yaml:2: unknown key "pth". Did you mean "path"?',
        f"job.yaml:5: task must be {in_prose(map(repr, known_tasks()), 'or')}, "
        'not "binry". Did you mean "binary"?',
        'job.yaml:6: unknown dataset "score". Did you mean "scored"?',
        'job.yaml:8: "truth" is repeated; line 7 has it too.',
        'job.yaml:9: unknown key "scor". Did you mean "score"?',
        'job.yaml:10: confidence must be a number, not "95%". '
        "Shares are fractions: write 0.95, not 95%.",
        'job.yaml:11: unknown metric "recal". Did you mean "recall"?',
        "job.yaml:13: a rule must be a condition, such as recall >= 0.8.",
        'job.yaml:14: unknown prefix "overal". Did you mean "overall"?',
        "job.yaml:15: severity must be 'fail' or 'warn', not \"warning\". Did you mean \"warn\"?",
        'job.yaml:16: min_rows must be a whole number, not "many".',
        'job.yaml:18: "for_each" has no value. Give it one, or remove the key.',
    ]


def test_a_call_survives_the_commas_of_brackets(load):
    job = load("""
        datasets:
          d: {path: d.csv, columns: {a: coalesce(b, c, 0), e: f}}
        evaluations:
          e:
            task: multiclass
            truth: y
            prediction: guess
            metrics: [fbeta(beta=2, average='micro'), accuracy]
            rules: [{expect: fbeta(beta=2, average='micro') > 0.5, severity: warn}]
    """)
    assert job.datasets["d"].columns == {"a": "coalesce(b, c, 0)", "e": "f"}
    [evaluation] = job.evaluations
    listed = [str(call) for call in evaluation.models[0].metrics[:2]]
    assert listed == ["fbeta(average='micro', beta=2)", "accuracy"]
    assert evaluation.rules[0].severity == "warn"


def test_anchors_and_merges(load):
    text = SMALL.replace("  churn:", "  churn: &base") + "  other: {<<: *base, score: q}"
    assert [e.models[0].score for e in load(text).evaluations] == ["p", "q"]


@pytest.mark.parametrize(
    "saved",
    [
        FULL.encode("utf-8-sig"),
        FULL.encode("utf-16"),
        FULL.replace("\n", "\r\n").encode(),
        f"---\n{FULL}---\n".encode(),
    ],
    ids=["bom", "utf-16", "crlf", "markers"],
)
def test_files_as_people_save_them(load, saved):
    assert load(saved).evaluations == load(FULL).evaluations


LAUGHS = "a: &a [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{name}: &{name} [{', '.join([f'*{before}'] * 9)}]\n"
    for before, name in zip("abcdefghijk", "bcdefghijkl", strict=True)
)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "job.yaml: this is no config"),
        ("y,p\n1,0.5", "job.yaml:1: this is no config"),
        (FULL.encode("cp1252"), "job.yaml:30: this is not UTF-8 text"),
        (SMALL.replace("    truth", "\ttruth"), "Indent with spaces"),
        (SMALL + "    metrics: [f1", "from line 7"),
        ("datasets: {d: ${file}}", "quote a value that holds ${...}"),
        ('store: "C:\\Users\\me"', "use single quotes"),
        (SMALL + "    metrics: [recall(label='a,b')]", "put all of it in double quotes"),
        (SMALL + "    metrics: [fbeta(beta=2]", "is not closed"),
        (SMALL + "---\nname: x", "job.yaml:8: a second document"),
        ("name: !!python/name:os.getcwd", "tags are not allowed"),
        (SMALL.replace(" churned", ""), 'job.yaml:5: "truth" has no value'),
        (SMALL.replace("task: ", "task:\N{NO-BREAK SPACE}"), "no-break spaces"),
        ("a: &a [*a]", "no anchor &a"),
        ("? [a]\n: b", "a key must be plain text"),
        (LAUGHS, "more than 50,000 values"),
        ("a: " + "[" * 100_000, "nested more than 20 deep"),
        ("a: [" + "x," * 400_000 + "]", "more than 50,000 values"),
        ("# " + "x" * 1_000_000, "larger than 1,000,000 bytes"),
        (f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 20}]", "larger than 1,000,000 bytes"),
        ("".join(f"key{n}: x\n" for n in range(5000)), "Stopped after 100 errors"),
    ],
    ids=lambda given: str(given)[:24],
)
def test_files_that_are_refused(problems, text, said):
    assert said in problems(text)[-1]


@pytest.mark.parametrize("path", ["absent.yaml", "."])
def test_a_file_that_cannot_be_read(path):
    with pytest.raises(ConfigError, match="cannot be read"):
        load_job(path)


def test_paths_are_relative_to_the_file_and_the_store_option_to_the_caller():
    Path("configs").mkdir()
    Path("configs/nightly.yaml").write_text(SMALL)
    job = load_job("configs/nightly.yaml")
    assert (job.name, job.store) == ("nightly", str(Path("configs/results").resolve()))
    assert job.datasets["scored"].path == str(Path("configs/scored.csv").resolve())
    assert load_job("configs/nightly.yaml", store="out").store == str(Path("out").resolve())


def test_a_python_mapping_gives_the_same_job(load):
    mapping = yaml.safe_load(FULL.replace("positive: yes", "positive: 'yes'"))
    from_file, from_mapping = load(FULL, as_of="2025-03-01"), load_job(mapping, as_of="2025-03-01")
    assert from_mapping.evaluations == from_file.evaluations
    assert from_mapping.datasets == from_file.datasets


def test_a_python_mapping_names_the_place_by_its_keys(refusal):
    assert refusal(rules=["f1 > 0", "f1"]).startswith("config: evaluations.e.rules[1]: a rule must")
    assert "of type function" in refusal(metrics=[lambda: 0])


def test_a_frame_needs_no_entry():
    config = {"evaluations": {"e": {"task": "regression", "truth": "y", "prediction": "p"}}}
    job = load_job(config, frames=["scored"])
    assert (job.evaluations[0].dataset, job.datasets["scored"].path) == ("scored", None)
    assert restore_job(job.record).datasets == job.datasets


def loads_or_is_refused(load, config):
    try:
        job = load(config)
    except ConfigError as error:
        assert all(
            problem.startswith(("job.yaml", "config", "Stopped")) for problem in error.problems
        )
    else:
        assert restore_job(job.record).evaluations == job.evaluations


@settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(
    st.binary() | st.text().map(str.encode) | st.text("ab:-[]{},&*!?|>'\"#\n \t%").map(str.encode)
)
def test_any_text_is_a_config_error_at_worst(load, content):
    loads_or_is_refused(load, content)


def test_a_damaged_config_is_a_config_error_at_worst(load):
    chance = random.Random(0)
    for _ in range(200):
        cut = chance.randrange(len(FULL))
        insert = chance.choice(["", *":-[]{},'\"\n $(", "${", "null", "&a ", "*a", "<<: "])
        loads_or_is_refused(load, FULL[:cut] + insert + FULL[cut + chance.randrange(6) :])


def places(tree):
    for key in tree if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from places(tree[key])


ODD_VALUES = [
    None,
    "",
    "?",
    "x",
    -1,
    "nan",
    "${x}",
    [],
    [[]],
    [None],
    ["x"],
    {},
    {"x": None},
    {"": []},
]


def test_any_value_in_any_place_is_a_config_error_at_worst(load):
    chance, whole = random.Random(0), yaml.safe_load(FULL)
    for _ in range(300):
        config = copy.deepcopy(whole)
        for holder, key in chance.sample(list(places(config)), 2):
            holder[key] = copy.deepcopy(chance.choice(ODD_VALUES))
        loads_or_is_refused(load_job, config)


def test_a_rule_indented_too_far_is_not_subtracted_from_the_one_above(problems, load):
    [problem] = problems(SMALL + "    rules:\n      - recall >= 0.8\n        - fpr <= 0.9\n")
    assert problem.startswith("job.yaml:9: this line would continue the item above.")
    job = load(SMALL + "    rules:\n      - recall >= 0.8 -\n        fpr\n      - f1 > 0\n")
    assert job.evaluations[0].rules[0].name == "recall >= 0.8 - fpr"


def test_a_repeated_key_that_is_an_address_is_not_quoted(tmp_path):
    (file := tmp_path / "twice.yaml").write_text(
        "notify:\n" + "  json://127.0.0.1/token: fail\n" * 2
    )
    with pytest.raises(ConfigError, match="this key is repeated") as refusal:
        load_job(file)
    assert "token" not in str(refusal.value)
