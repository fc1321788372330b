"""The guards on what a run read: stale predictions, unmatched labels and vanished models."""

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from functools import partial
from typing import Any

import polars as pl

from metricgate.core.history import EarlierRun, Found, History
from metricgate.core.job import Job
from metricgate.core.tables import OVERALL
from metricgate.core.task import Task
from metricgate.core.wording import shown
from metricgate.language.nodes import Call
from metricgate.metrics import Measured
from metricgate.metrics.registry import declared_as
from metricgate.rules.check_rows import ON_ALL_ROWS
from metricgate.rules.guards import STALE_INPUT, UNUSED_LABELS
from metricgate.rules.judging import SCHEMA
from metricgate.sources import Provenance

VANISHED_MODEL = "vanished_model"

_Alarm = dict[str, Any]

# With fewer rows, or a plainer fraction, new predictions could give the same value by chance.
_TELLING_ROWS, _PLAIN_DENOMINATOR = 1_000, 10_000
_ROUNDING = 1e-12


def judge_inputs(
    job: Job, measured: Sequence[Measured], provenances: Mapping[str, Provenance], history: History
) -> pl.DataFrame:
    """A violated check for each fault, once however many evaluations share it.

    `provenances` are those of the evaluated datasets, by name.
    """
    alarms = [*_stale(job, measured, provenances, history), *_unused(job, provenances)]
    alarms += (alarm for each in measured for alarm in _vanished(each, history))
    checks = [
        {
            **ON_ALL_ROWS,
            "status": job.input_guards.get(alarm["rule"]),
            "outcome": "violated",
            "guard": True,
            **alarm,
        }
        for alarm in alarms
    ]
    return pl.DataFrame(checks, SCHEMA).unique("message", keep="first", maintain_order=True)


def _stale(
    job: Job, measured: Sequence[Measured], provenances: Mapping[str, Provenance], history: History
) -> Iterator[_Alarm]:
    for each in measured if job.as_of_given and STALE_INPUT in job.input_guards else ():
        evaluation = each.evaluation
        signs = [
            (f"The data of {shown(sorted(datasets))} is identical to that", earlier)
            for side in evaluation.sides
            for datasets in provenances[side.dataset].predictions[evaluation.name]
            if (earlier := history.same_data(evaluation, datasets))
        ]
        for sign, earlier in signs or _repeated_values(each, history):
            yield {
                "evaluation": evaluation.name,
                "rule": STALE_INPUT,
                "message": f"{sign} of version {earlier.version}, as of {earlier.as_of:%Y-%m-%d}, "
                "so this run has no new predictions. Check that the job that writes them has run.",
                "referenced_runs": [earlier.run_id],
            }


def _repeated_values(measured: Measured, history: History) -> Iterator[tuple[str, EarlierRun]]:
    """Old predictions that were exported again, in another order or form, have a new hash."""
    evaluation = measured.evaluation
    now = measured.values.filter(
        pl.col("model").ne_missing(evaluation.baseline),
        pl.col("rows") >= _TELLING_ROWS,
        slice=OVERALL,
    ).drop_nulls("value")
    tells = pl.Series(
        map(partial(_tells, evaluation.task), now["metric"], now["value"]), dtype=pl.Boolean
    )
    if not tells.any():
        return
    found = history.look_up(Call("previous"), evaluation, set(now["metric"]))
    if not isinstance(found, Found):
        return
    both = now.with_columns(tells=tells).join(found.metrics, on=["model", "slice", "metric"])
    is_same = pl.col("value").is_close(pl.col("value_right"), rel_tol=_ROUNDING).fill_null(False)
    repeated = both.filter((is_same.all() & pl.col("tells").any()).over("model"))
    for model in repeated["model"].unique(maintain_order=True):
        whose = f" of {model}" if len(evaluation.models) > 1 else ""
        yield f"Every value{whose} is, to the last digits, that", found.run


def _tells(task: Task, metric: str, value: float) -> bool:
    """Whether the value depends on more than a few counts, which a new night may well repeat."""
    declared = declared_as(metric, task)
    if not declared or not declared.better or declared.family == "labels":
        return False
    return abs(Fraction(value).limit_denominator(_PLAIN_DENOMINATOR) - value) > _ROUNDING


def _vanished(measured: Measured, history: History) -> Iterator[_Alarm]:
    """Where the data decides which models there are, one that would fail could just be absent."""
    evaluation = measured.evaluation
    if not (evaluation.model_rows and evaluation.model_rows.are_all):
        return
    # By `previous` alone, the second run without the model would pass.
    for scope in ("previous", "last_passed"):
        found = history.look_up(Call(scope), evaluation, set(measured.values["metric"]))
        if not isinstance(found, Found):
            continue
        if gone := set(found.metrics["model"]) - {model.name for model in evaluation.models}:
            yield {
                "evaluation": evaluation.name,
                "rule": VANISHED_MODEL,
                "status": "fail",
                "message": f"The data has no rows for {shown(sorted(gone))}, which version "
                f"{found.run.version} judged. If that is meant, list the models that remain under "
                '"models", or set compare_since to the date of this run.',
                "referenced_runs": [found.run.run_id],
            }


def _unused(job: Job, provenances: Mapping[str, Provenance]) -> Iterator[_Alarm]:
    for evaluation in job.sides if UNUSED_LABELS in job.input_guards else ():
        for fact in provenances[evaluation.dataset].unused_labels[evaluation.name]:
            yield {
                "evaluation": evaluation.name,
                "rule": UNUSED_LABELS,
                "message": f"{fact}, so the model is not judged on them. If it should have "
                "predicted them, find out why it did not. If not, set min_used on the join.",
            }
