"""The config's JSON Schema, which gives editors completion and hover help."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from metricgate.config.guards import guard_section
from metricgate.config.sections import ConfigSection
from metricgate.core.task import known_tasks
from metricgate.metrics import registry
from metricgate.rules.guards import guard_docs

# An editor's YAML parser guesses types: it takes `positive: 1` for a number, and `1e-3` for text.
_TEXT = ["string", "number", "boolean"]
_PLACEHOLDER = {"type": "string", "pattern": r"\$\{"}
_NUMBER_AS_TEXT = {"type": "string", "pattern": r"\$\{|^[-+]?[0-9.]+([eE][-+]?[0-9]+)?$"}
_FLAG_AS_TEXT = {"type": "string", "pattern": r"\$\{|^(yes|no|on|off)$"}


def json_schema() -> dict[str, Any]:
    schema, tasks = _schema_of(ConfigSection), known_tasks()
    evaluation = schema["properties"]["evaluations"]["additionalProperties"]
    keys = evaluation["properties"]
    _add_keys(evaluation, [task.keys.evaluation for task in tasks.values()])
    _add_keys(keys["models"]["additionalProperties"], [task.keys.model for task in tasks.values()])
    names = {"enum": list(tasks), "type": "string"}
    keys["task"] = {"anyOf": [names, _PLACEHOLDER], "description": keys["task"]["description"]}
    _add_standards(schema, evaluation)
    metrics = [
        {"const": name, "description": " ".join(metric.doc.split("\n\n")[0].split())}
        for name, metric in sorted(registry().items())
        if name == metric.name
    ]
    switches = [{"type": "boolean"}, _FLAG_AS_TEXT]
    guards = {
        name: {
            "description": doc,
            "anyOf": [*switches, {"enum": ["warn", "fail"]}, _schema_of(guard_section(name))],
        }
        for name, doc in guard_docs().items()
    }
    by_name = {"type": "object", "properties": guards, "additionalProperties": False}
    schema["$defs"]["Metric"] = {"anyOf": [*metrics, {"type": "string"}]}
    schema["$defs"]["Guards"] = {"anyOf": [*switches, by_name]}
    return {"$schema": "http://json-schema.org/draft-07/schema#", "title": "metricgate", **schema}


def _add_standards(schema: dict[str, Any], evaluation: dict[str, Any]) -> None:
    """Any key may come from another file, and a standard needs no evaluations."""
    keys, shared = schema["properties"], {"$ref": "#/$defs/Evaluation"}
    schema["$defs"]["Evaluation"] = evaluation
    keys["evaluations"]["additionalProperties"] = {"anyOf": [shared, {"type": "null"}]}
    keys["defaults"] = {"anyOf": [shared], "description": keys["defaults"]["description"]}
    complete = {"additionalProperties": {"type": "object", "required": evaluation.pop("required")}}
    del schema["required"]
    schema["if"] = {"anyOf": [{"required": ["extends"]}, {"required": ["defaults"]}]}
    schema["else"] = {
        "dependencies": {"datasets": ["evaluations"]},
        "minProperties": 1,
        "patternProperties": {"^evaluations$": complete},
    }


def _add_keys(schema: dict[str, Any], sections: list[Any]) -> None:
    """An editor offers the keys of all tasks. One that tasks take in two forms may have either."""
    schemas = list(map(_schema_of, sections))
    schema.pop("description", None)
    for name in dict.fromkeys(name for each in schemas for name in each["properties"]):
        given = [each["properties"][name] for each in schemas if name in each["properties"]]
        first, *others = (form for at, form in enumerate(given) if form not in given[:at])
        described = " ".join(dict.fromkeys(each["description"] for each in given))
        either = {"anyOf": [first, *others], "description": described}
        schema["properties"][name] = either if others else first
    if needed := set.intersection(*(set(each.get("required", ())) for each in schemas)):
        schema["required"] = sorted(needed)


def _schema_of(section: Any) -> dict[str, Any]:
    schema: dict[str, Any] = _tidied(section.model_json_schema(schema_generator=_AsEditorsReadYaml))
    return schema


def _tidied(schema: Any) -> Any:
    """Spells out the sections' own marks, and drops titles and defaults that say nothing."""
    if isinstance(schema, list):
        return [_tidied(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    tidy = {
        key: _tidied(value)
        for key, value in schema.items()
        if key != "title" and not (key == "default" and value in (None, [], {}))
    }
    if shared := tidy.pop("defined_as", None):
        tidy["anyOf"] = [{"$ref": f"#/$defs/{shared}"}]
    if tidy.pop("or_one", False):
        many = {key: tidy.pop(key) for key in ("type", "items", "minItems") if key in tidy}
        tidy["anyOf"] = [many, many["items"]]
    return tidy


class _AsEditorsReadYaml(GenerateJsonSchema):
    def str_schema(self, schema: Any) -> JsonSchemaValue:
        return {**super().str_schema(schema), "type": _TEXT}

    def float_schema(self, schema: Any) -> JsonSchemaValue:
        return {"anyOf": [super().float_schema(schema), _NUMBER_AS_TEXT]}

    def int_schema(self, schema: Any) -> JsonSchemaValue:
        return {"anyOf": [super().int_schema(schema), _NUMBER_AS_TEXT]}

    def bool_schema(self, schema: Any) -> JsonSchemaValue:
        return {"anyOf": [super().bool_schema(schema), _FLAG_AS_TEXT]}

    def literal_schema(self, schema: Any) -> JsonSchemaValue:
        return {"anyOf": [super().literal_schema(schema), _PLACEHOLDER]}

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        # An optional key may be left out, but not left empty.
        if schema["schema"]["type"] == "nullable":
            schema = {**schema, "schema": schema["schema"]["schema"]}
        return super().default_schema(schema)

    def sort(self, value: JsonSchemaValue, parent_key: str | None = None) -> JsonSchemaValue:
        return value
