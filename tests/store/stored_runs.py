"""Small synthetic jobs and runs, built without the engine."""

import hashlib
import json
from datetime import UTC, datetime

import polars as pl

from metricgate.core.job import Dataset, Evaluation, Job, Model
from metricgate.core.tables import SCHEMAS, Run, conform
from metricgate.core.task import known_tasks
from metricgate.store import data_hash, identify_data


def day(number, hour=0, minute=0):
    return datetime(2025, 3, number, hour, minute, tzinfo=UTC)


def make_job(as_of=None, *, name="churn", params=None, given=True, where=None, **keys):
    keys = {"task": "binary", "truth": "y", "positive": "1", **keys}
    keys |= {"task": known_tasks()[keys["task"]], "settings": {"positive": keys.pop("positive")}}
    evaluation = Evaluation(
        keys.pop("evaluation", "main"), "scored", models=(Model("model"),), **keys
    )
    as_of = as_of or day(1)
    datasets = {"scored": Dataset("scored", where=where)}
    # As written: here each `where` stands for one that holds the date.
    record = json.dumps({"config": {"datasets": {"scored": {"where": where and "${as_of}"}}}})
    return Job(name, "", params or {}, as_of, given, as_of, datasets, (evaluation,), record=record)


def make_inputs(**contents):
    return [
        {
            "dataset": name,
            "path": f"{name}.csv",
            "sha256": hashlib.sha256(text.encode()).hexdigest(),
        }
        for name, text in contents.items()
    ]


def selected(job, inputs):
    """Here each `where` keeps other rows."""
    return [{**entry, "selection": job.datasets["scored"].where} for entry in inputs]


def make_record(job, inputs, status, fell_short_of=()):
    inputs = selected(job, inputs)
    evaluations = [
        {"evaluation": each.name, "task": each.task.name, "truth": each.truth, **each.settings}
        | identify_data(job, each, inputs)
        | {"fell_short_of": [{"run_id": each, "status": status} for each in fell_short_of]}
        for each in job.evaluations
    ]
    return {
        "name": job.name,
        "as_of": job.as_of,
        "started_at": job.started_at,
        "status": status,
        "params": json.dumps(dict(job.params), sort_keys=True),
        "config": "{}",
        "data_hash": data_hash(inputs),
        "inputs": inputs,
        "evaluations": evaluations,
        "warnings": [],
        "tool_version": "1.0",
        "library_versions": "{}",
    }


def make_run(job=None, inputs=None, *, status="pass", recall=0.8, slices=2):
    job = job or make_job()
    record = make_record(job, inputs or make_inputs(scored="data"), status)
    names = ["overall", *(f"region={number}" for number in range(slices))]
    subjects = pl.DataFrame({"evaluation": [each.name for each in job.evaluations]}).join(
        pl.DataFrame({"model": "model", "slice": names}), how="cross", maintain_order="left_right"
    )
    subjects = subjects.head(0 if status == "error" else subjects.height)
    values = pl.DataFrame({"metric": ["recall", "precision"], "value": [recall, None]})
    details = {
        "metrics": subjects.join(values, how="cross", maintain_order="left_right"),
        "checks": subjects.with_columns(rule=pl.lit("recall >= 0.5"), status=pl.lit(status)),
        "confusion": subjects.with_columns(truth=pl.lit("1"), prediction=pl.lit("1"), count=4.0),
        "curves": subjects.with_columns(curve=pl.lit("roc"), point=0, x=0.25, y=recall),
    }
    return Run(
        runs=pl.DataFrame([record], schema=SCHEMAS["runs"]),
        **{name: conform(rows, SCHEMAS[name]) for name, rows in details.items()},
    )
