"""Whether a run is news, in the light of its series' other runs."""

import polars as pl

from metricgate.core.job import Job
from metricgate.core.tables import Run
from metricgate.store import Store
from metricgate.store.standing import of_series, outlines

NO_RUNS = pl.DataFrame(schema={"run_id": pl.String, "status": pl.String})
_RULE = ("evaluation", "rule")


def runs_before(job: Job, store: Store, run_id: str | None) -> pl.DataFrame | None:
    """The runs that were each the latest when stored, in turn. None if this one is a backfill."""
    runs = of_series(outlines(store.location), job.name, dict(job.params))
    if runs.is_empty():
        return NO_RUNS
    is_latest = runs["run_id"][-1] == run_id if run_id else runs["stands_at"][-1] <= job.as_of
    if not is_latest:
        return None
    place = pl.col("place")
    in_turn = runs.with_row_index("place").sort("version").filter(place == place.cum_max())
    return in_turn.filter(pl.col("run_id").ne_missing(run_id))


def has_recovered(run: Run, earlier: pl.DataFrame, store: Store, troubles: frozenset[str]) -> bool:
    """Whether this is the first run to be clear of the last one whose status was a trouble.

    A rule that failed is not mended while it warns, as when it could decide nothing, or is waived.
    """
    troubled = earlier["status"].is_in(list(troubles)).arg_true()
    if run.status == "fail" or run.status in troubles or troubled.is_empty():
        return False
    since = earlier[troubled[-1] :]
    # Refused data says nothing of the rules that failed before it.
    judged = earlier[: troubled[-1] + 1].filter(pl.col("status") != "error").tail(1)

    def unmet(checks: pl.LazyFrame) -> pl.LazyFrame:
        is_unmet = pl.col("status").is_in(["fail", "warn", "waived"])
        return checks.filter(is_unmet).select("run_id", "status", *_RULE).unique()

    found = store.query("checks", [*judged["run_id"], *since["run_id"]], unmet)
    broken = found.filter(
        pl.col("run_id").is_in(judged["run_id"].to_list()), pl.col("status").is_in(list(troubles))
    )
    later = found.vstack(unmet(run.checks.lazy()).collect())
    unmended = set(later.join(broken, on=_RULE, how="semi", nulls_equal=True)["run_id"])
    between = since[1:].filter(pl.col("status").is_in(["pass", "warn"]))["run_id"]
    return run.run_id not in unmended and unmended.issuperset(between)
