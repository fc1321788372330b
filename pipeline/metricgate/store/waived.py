"""The earlier runs that passed only by a waiver, and so must not become the level."""

import polars as pl

from metricgate.core.job import Evaluation, Job


def waived_runs(
    past: pl.DataFrame, job: Job, evaluation: Evaluation, severity: str
) -> tuple[list[str], list[str]]:
    """Those in which a rule on earlier runs was waived, and those whose other waiver has lapsed.

    The first would end the violation by being compared with, and leave nothing to fail later.
    """
    needed = (
        past.select("run_id", "waivers")
        .explode("waivers")
        .unnest("waivers")
        .filter(pl.col("severity").is_in(["fail", severity]), evaluation=evaluation.name)
    )
    in_force = [
        waiver.scope
        for waiver in job.waivers
        if waiver.is_in_force(job.as_of) and waiver.evaluation in (None, evaluation.name)
    ]
    compared = needed.filter("on_earlier_runs")
    lapsed = needed.filter(~pl.col("on_earlier_runs"), ~pl.col("scope").is_in(in_force))
    return compared["run_id"].to_list(), lapsed["run_id"].to_list()
