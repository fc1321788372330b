import json
import re
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft7Validator

from metricgate.config import json_schema

ROOT = Path(__file__).parents[2]
SCHEMA = json_schema()
PAGES = [ROOT / f"docs/reference/{page}.md" for page in ("config", "rules", "waivers")]
MANUAL = "".join(page.read_text(encoding="utf-8") for page in PAGES)


def test_the_committed_schema_is_current():
    Draft7Validator.check_schema(SCHEMA)
    committed = json.loads((ROOT / "schemas/config.schema.json").read_text(encoding="utf-8"))
    assert committed == SCHEMA, "run: metricgate schema > schemas/config.schema.json"


@pytest.mark.parametrize("file", sorted(ROOT.glob("configs/**/*.yaml")), ids=lambda file: file.name)
def test_the_examples_are_valid(file):
    Draft7Validator(SCHEMA).validate(yaml.safe_load(file.read_bytes()))


def test_the_manuals_example_is_valid_and_loads(load):
    text = re.search(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)[1]
    Draft7Validator(SCHEMA).validate(yaml.safe_load(text))
    assert load(text).evaluations[0].rules


def test_each_key_has_hover_help_and_is_in_the_manual():
    parts = []
    outside_guards = {**SCHEMA, "$defs": {**SCHEMA["$defs"], "Guards": {}}}
    json.loads(json.dumps(outside_guards), object_hook=lambda part: parts.append(part) or part)
    described = [item for part in parts for item in part.get("properties", {}).items()]
    assert len(described) > 60
    for key, definition in described:
        assert definition["description"]
        assert f"`{key}`" in MANUAL


def test_metric_names_complete():
    keys = SCHEMA["$defs"]["Evaluation"]["properties"]
    assert "#/$defs/Metric" in json.dumps(keys["metrics"])
    assert "roc_auc" in [choice.get("const") for choice in SCHEMA["$defs"]["Metric"]["anyOf"]]


@pytest.mark.parametrize(
    ("keys", "valid"),
    [
        ("positive: 1, threshold: 1e-3, metrics: f1, slices: [[a, b]], guards: false", True),
        ("confidence: '${level}', rules: {expect: f1 > 0, for_each: [a]}", True),
        ("treshold: 0.5", False),
        ("confidence: 95", False),
        ("rules: [{expect: f1 > 0, severity: error}]", False),
        ("guards: {accuracy_paradox: {margn: 0.1}}", False),
    ],
)
def test_an_editor_sees_what_the_loader_sees(keys, valid):
    config = yaml.safe_load(f"evaluations: {{e: {{task: binary, truth: y, score: p, {keys}}}}}")
    assert Draft7Validator(SCHEMA).is_valid(config) == valid
