"""Putting a run's results into the five tables."""

import json
import platform
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from metricgate import __version__
from metricgate.core import tables
from metricgate.core.chunks import chunks_of, stacked_sparingly
from metricgate.core.job import Job
from metricgate.engine.reading import Reading
from metricgate.metrics import Measured
from metricgate.store import data_hash, identify_data, new_run_id
from metricgate.summaries.slices import quantile_names

_VALUES_AT_ONCE = 50_000


@dataclass
class Evidence:
    """What a run read."""

    inputs: list[dict[str, Any]] = field(default_factory=list)
    kept_inputs: list[dict[str, Any]] = field(default_factory=list)
    datasets: list[dict[str, Any]] = field(default_factory=list)
    joins: list[dict[str, Any]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


def evidence_of(readings: Sequence[Reading]) -> Evidence:
    """A dataset that several others join is listed once."""

    def once(rows: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
        return list({tuple(row.values()): row for row in rows}.values())

    return Evidence(
        inputs=once(row for each in readings for row in each.provenance.inputs),
        joins=once(row for each in readings for row in each.provenance.joins),
        warnings=list(dict.fromkeys(warning for each in readings for warning in each.warnings)),
        datasets=[
            {
                "dataset": each.source.name,
                "rows_read": each.accepted.rows_read,
                "rows_set_aside": each.accepted.rows_set_aside,
            }
            for each in readings
        ],
    )


def as_run(
    job: Job,
    status: str,
    evidence: Evidence,
    measured: Sequence[Measured] = (),
    checks: Sequence[pl.DataFrame] = (),
    seen_version: int | None = None,
) -> tables.Run:
    contact = {"owner": job.owner, "runbook": job.runbook}
    defaults = [pl.col(key).fill_null(pl.lit(text, pl.String)) for key, text in contact.items()]
    record = {
        **vars(evidence),
        **contact,
        "name": job.name,
        "as_of": job.as_of,
        "started_at": job.started_at,
        "status": status,
        "params": json.dumps(dict(job.params), sort_keys=True),
        "config": job.record,
        "data_hash": data_hash(evidence.inputs) if evidence.inputs else None,
        "rows_read": sum(each["rows_read"] for each in evidence.datasets),
        "rows_set_aside": sum(each["rows_set_aside"] for each in evidence.datasets),
        "evaluations": [
            _described(job, each, judged, evidence)
            for each, judged in zip(measured, checks, strict=False)
        ],
        "tool_version": __version__,
        "library_versions": json.dumps(_library_versions()),
        "format_version": tables.FORMAT_VERSION,
        "seen_version": seen_version,
    }

    rows = {
        "runs": [pl.DataFrame([record], schema=tables.RUNS)],
        "metrics": (part for each in measured for part in _named(each, _with_slice_keys(each))),
        "checks": (each.with_columns(defaults) for each in checks),
        "confusion": (part for each in measured for part in _named(each, [each.confusion])),
        "curves": (part for each in measured for part in _named(each, [each.curves])),
    }
    run_id = pl.lit(new_run_id()).alias("run_id")

    def table(parts: Iterable[pl.DataFrame], schema: pl.Schema) -> pl.DataFrame:
        conformed = (tables.conform(part, schema) for part in parts)
        return stacked_sparingly(chain([schema.to_frame()], conformed)).with_columns(run_id)

    return tables.Run(**{name: table(rows[name], each) for name, each in tables.SCHEMAS.items()})


def _named(measured: Measured, parts: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    name = pl.lit(measured.evaluation.name)
    return (part.with_columns(evaluation=name) for part in parts if part.height)


def _with_slice_keys(measured: Measured) -> Iterator[pl.DataFrame]:
    slices = measured.slices.drop("rows").rechunk()
    places = measured.values["slice"].cast(pl.Enum(slices.drop_in_place("slice"))).to_physical()
    for part in chunks_of(measured.values, _VALUES_AT_ONCE):
        yield part.hstack(slices[places[: part.height]])
        places = places[part.height :]


def _described(
    job: Job, measured: Measured, checks: pl.DataFrame, evidence: Evidence
) -> dict[str, Any]:
    evaluation = measured.evaluation
    search = evaluation.weak_segments
    # By now a list of scores has become columns with names of our own.
    written = next(each for each in job.evaluations if each.name == evaluation.name)
    short = checks.select(run_id="referenced_runs", status="falls_short").drop_nulls()
    return {
        "evaluation": evaluation.name,
        "dataset": evaluation.sides[0].dataset,
        "task": evaluation.task.name,
        "truth": evaluation.truth or None,
        **{key: evaluation.settings[key] for key in evaluation.task.defined_by},
        "definition": evaluation.task.definition(evaluation),
        "classes": list(measured.classes),
        "models": [model.name for model in evaluation.models],
        "thresholds": [
            model.threshold if model.prediction is None else None for model in evaluation.models
        ],
        "model_columns": list(map(evaluation.task.details.model_columns, written.models)),
        "guard_metrics": sorted(
            {str(c) for model in evaluation.models for c in model.guard_metrics}
        ),
        "baseline": evaluation.baseline,
        "confidence": evaluation.confidence,
        "weak_segments": list(measured.weak_segments),
        "weak_segments_metric": search and str(search.metric),
        "cuts": [
            {"column": key.column, "slice_value": name, "up_to": up_to}
            for key in dict.fromkeys(key for slicing in evaluation.slicings for key in slicing)
            for name, up_to in dict(zip(quantile_names(key), key.cuts, strict=True)).items()
        ],
        "fell_short_of": short.explode("run_id").unique().sort(pl.all()).to_dicts(),
        **identify_data(job, evaluation, evidence.inputs),
    }


def _library_versions() -> dict[str, str]:
    """Of the libraries that a number or a refusal can depend on."""
    from metricgate.validation.schema import PANDERA_VERSION

    return {
        "python": platform.python_version(),
        "polars": pl.__version__,
        "numpy": np.__version__,
        "pandera": PANDERA_VERSION,
    }
