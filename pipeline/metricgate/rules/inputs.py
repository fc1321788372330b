"""The guards on what a run read: stale predictions, and labels that no prediction matched."""

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from metricgate.core.history import History
from metricgate.core.job import Job
from metricgate.core.wording import shown
from metricgate.rules.guards import STALE_INPUT, UNUSED_LABELS
from metricgate.rules.judging import ON_ALL_ROWS, SCHEMA
from metricgate.sources import Provenance

_Alarm = dict[str, Any]


def judge_inputs(job: Job, provenances: Mapping[str, Provenance], history: History) -> pl.DataFrame:
    """A violated check for each fault, once however many evaluations share it.

    `provenances` are those of the evaluated datasets, by name.
    """
    alarms = [*_stale(job, provenances, history), *_unused(job, provenances)]
    checks = [
        {
            **ON_ALL_ROWS,
            "status": job.input_guards[alarm["rule"]],
            "outcome": "violated",
            "guard": True,
            "referenced_runs": [],
            **alarm,
        }
        for alarm in alarms
    ]
    return pl.DataFrame(checks, SCHEMA).unique("message", keep="first", maintain_order=True)


def _stale(job: Job, provenances: Mapping[str, Provenance], history: History) -> Iterator[_Alarm]:
    for evaluation in (
        job.evaluations if job.as_of_given and STALE_INPUT in job.input_guards else ()
    ):
        for datasets in provenances[evaluation.dataset].predictions[evaluation.name]:
            if earlier := history.same_data(evaluation, datasets):
                yield {
                    "evaluation": evaluation.name,
                    "rule": STALE_INPUT,
                    "message": f"The data of {shown(sorted(datasets))} is identical to that of "
                    f"version {earlier.version}, as of {earlier.as_of:%Y-%m-%d}, so this run has "
                    "no new predictions. Check that the job that writes them has run.",
                    "referenced_runs": [earlier.run_id],
                }


def _unused(job: Job, provenances: Mapping[str, Provenance]) -> Iterator[_Alarm]:
    for evaluation in job.evaluations if UNUSED_LABELS in job.input_guards else ():
        for fact in provenances[evaluation.dataset].unused_labels[evaluation.name]:
            yield {
                "evaluation": evaluation.name,
                "rule": UNUSED_LABELS,
                "message": f"{fact}, so the model is not judged on them. If it should have "
                "predicted them, find out why it did not. If not, set min_used on the join.",
            }
