"""The five tables that a run produces. The store keeps them and every output reads them."""

from dataclasses import dataclass
from typing import Any

import polars as pl

FORMAT_VERSION = 2
OVERALL = "overall"
MISSING = "(missing)"
# All rows keep so many of their largest cells. A slicing with more keeps none.
MOST_CONFUSION_CELLS = 50_000

_TEXT, _NUMBER, _COUNT = pl.String(), pl.Float64(), pl.Int64()
_TEXTS, _TIME = pl.List(pl.String), pl.Datetime("us", "UTC")
_SUBJECT = {"run_id": _TEXT, "evaluation": _TEXT, "model": _TEXT, "slice": _TEXT}
_SLICE_PARTS = {"slice_keys": _TEXTS, "slice_values": _TEXTS}

INPUT = pl.Struct(
    {
        "dataset": _TEXT,
        "path": _TEXT,
        "sha256": _TEXT,
        "bytes": _COUNT,
        "selection": _TEXT,
        "version": _COUNT,  # of a Delta table
    }
)
DATASET = pl.Struct({"dataset": _TEXT, "rows_read": _COUNT, "rows_set_aside": _COUNT})
JOIN = pl.Struct({"dataset": _TEXT, "joined": _TEXT, "coverage": _NUMBER, "used": _NUMBER})
EVALUATION = pl.Struct(
    {
        "evaluation": _TEXT,
        "dataset": _TEXT,
        "task": _TEXT,
        "truth": _TEXT,
        "truth_formula": _TEXT,  # as written, where `columns` derives the truth
        "positive": _TEXT,
        "definition": _TEXT,  # the task's other settings that change what a value means
        "classes": _TEXTS,
        "models": _TEXTS,
        "thresholds": pl.List(_NUMBER),  # of each model; null where none decides its labels
        "model_columns": _TEXTS,  # of each model, in words: its score, its prediction
        "guard_metrics": _TEXTS,  # measured only for guards, so tables for people leave them out
        "baseline": _TEXT,
        "confidence": _NUMBER,
        "weak_segments": _TEXTS,  # the confirmed slices, worst first
        "weak_segments_metric": _TEXT,
        # Each slice by quantiles, with the greatest value in it.
        "cuts": pl.List(pl.Struct({"column": _TEXT, "slice_value": _TEXT, "up_to": _NUMBER})),
        "data_hash": _TEXT,  # over the content of its dataset and of those joined to it
        "filter_hash": _TEXT,  # over the SQL that chose its rows, with parameters filled in
        "model_hash": _TEXT,  # over its models' keys, and the SQL that derives columns
        # The earlier runs beside which a rule found it wanting, and that rule's status.
        "fell_short_of": pl.List(pl.Struct({"run_id": _TEXT, "status": _TEXT})),
    }
)
WAIVER = pl.Struct(
    {
        "evaluation": _TEXT,
        "scope": _TEXT,  # the rule, and what the waiver is narrowed to
        "by": _TEXT,
        "reason": _TEXT,
        "until": _TIME,
        "checks": _COUNT,
        "severity": _TEXT,  # of the rule
        "on_earlier_runs": pl.Boolean(),  # whether the rule compared with any
    }
)

RUNS = pl.Schema(
    {
        "run_id": _TEXT,
        "name": _TEXT,
        "version": _COUNT,
        "as_of": _TIME,
        "started_at": _TIME,
        "status": _TEXT,  # pass, warn, fail or error
        "params": _TEXT,  # JSON with sorted keys
        "owner": _TEXT,
        "runbook": _TEXT,
        "config": _TEXT,  # JSON
        "data_hash": _TEXT,  # over the content of all inputs
        "inputs": pl.List(INPUT),
        "rows_read": _COUNT,
        "rows_set_aside": _COUNT,
        "datasets": pl.List(DATASET),
        "joins": pl.List(JOIN),
        "evaluations": pl.List(EVALUATION),
        "waivers": pl.List(WAIVER),  # those that covered a check
        "warnings": _TEXTS,
        "errors": _TEXTS,
        "tool_version": _TEXT,
        "library_versions": _TEXT,  # JSON
        "format_version": _COUNT,
        "seen_version": _COUNT,  # the latest version that its rules could refer to
        "kept_inputs": pl.List(INPUT),  # copies of the used columns, by path within the store
        "digest": _TEXT,  # over all of the run's rows, set by the store
    }
)

# With `standard_error`, these rebuild a value's interval at any level: see intervals/shapes.py.
INTERVAL_SHAPE = (
    "interval_centre",
    "interval_freedom",
    "interval_excess",
    "interval_units",
    "interval_step_below",
    "interval_step_above",
    "interval_room_below",
    "interval_room_above",
)

METRICS = pl.Schema(
    {
        **_SUBJECT,
        "metric": _TEXT,
        "value": _NUMBER,
        "denominator": _NUMBER,  # what the value divides by, if it is a ratio
        "low": _NUMBER,
        "high": _NUMBER,
        "rows": _COUNT,
        "reason": _TEXT,  # why there is no value or, beside a value, no interval
        "better": _TEXT,
        "standard_error": _NUMBER,
        "difference": _NUMBER,  # this model minus the baseline
        "difference_low": _NUMBER,
        "difference_high": _NUMBER,
        "p_value": _NUMBER,
        **_SLICE_PARTS,
        **dict.fromkeys(INTERVAL_SHAPE, _NUMBER),
    }
)

CHECKS = pl.Schema(
    {
        **_SUBJECT,
        "rule": _TEXT,
        "status": _TEXT,
        "outcome": _TEXT,
        "message": _TEXT,
        "label": _TEXT,  # the class or column, for a rule on each
        "guard": pl.Boolean(),
        "owner": _TEXT,  # the rule's, else the run's
        "runbook": _TEXT,
        "waiver_by": _TEXT,  # these three are set where the status is waived
        "waiver_reason": _TEXT,
        "waiver_until": _TIME,
        "metric": _TEXT,  # set where the deciding comparison has one metric on a side
        "value": _NUMBER,
        "operator": _TEXT,
        "limit": _NUMBER,
        "change": _NUMBER,  # of the metric, from the baseline or an earlier run
        "referenced_runs": _TEXTS,
        **_SLICE_PARTS,
    }
)

_GAP, _OPERATOR = pl.col("value") - pl.col("limit"), pl.col("operator")
# A check's room to its limit, in its value's unit: below 0 where it misses, null where undefined.
MARGIN = (
    pl.when(_OPERATOR.is_in([">", ">="]))
    .then(_GAP)
    .when(_OPERATOR.is_in(["<", "<="]))
    .then(-_GAP)
    .when(_OPERATOR == "==")
    .then(-_GAP.abs())
    .when(_OPERATOR == "!=")
    .then(_GAP.abs())
    .fill_nan(None)
)

SLICING = pl.col("slice_keys").list.join(",")  # the columns that a slice is of

CONFUSION = pl.Schema({**_SUBJECT, "truth": _TEXT, "prediction": _TEXT, "count": _NUMBER})

CURVES = pl.Schema(
    {
        **_SUBJECT,
        "curve": _TEXT,
        "label": _TEXT,  # the class, for multiclass scores
        "point": _COUNT,
        "x": _NUMBER,
        "y": _NUMBER,
        "threshold": _NUMBER,
        "weight": _NUMBER,
        "spread": _NUMBER,
    }
)

SCHEMAS = {
    "metrics": METRICS,
    "checks": CHECKS,
    "confusion": CONFUSION,
    "curves": CURVES,
    "runs": RUNS,
}


@dataclass(frozen=True)
class Run:
    """One run's rows of each table. `runs` has exactly one."""

    runs: pl.DataFrame
    metrics: pl.DataFrame
    checks: pl.DataFrame
    confusion: pl.DataFrame
    curves: pl.DataFrame

    @property
    def record(self) -> dict[str, Any]:
        return self.runs.row(0, named=True)

    @property
    def run_id(self) -> str:
        return str(self.runs["run_id"].item())

    @property
    def version(self) -> int | None:
        """None for a run that was not stored."""
        version: int | None = self.runs["version"].item()
        return version

    @property
    def status(self) -> str:
        return str(self.runs["status"].item())


def conform(frame: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    """The frame with exactly a table's columns and types. Columns that it lacks are null."""
    found = frame.schema
    changed = {
        name: pl.col(name).cast(dtype) if name in found else pl.lit(None, dtype)
        for name, dtype in schema.items()
        if found.get(name) != dtype
    }
    return frame.with_columns(**changed)[schema.names()]


def declared_slices(metrics: pl.DataFrame, weak_segments: list[str] | None) -> pl.DataFrame:
    """A weak segment is none of a column's slices if the others hold all rows without it."""
    if not weak_segments:
        return metrics
    is_found, rows = pl.col("slice").is_in(weak_segments), pl.col("rows")
    others = rows.filter(~is_found).sum().over("model", "metric", SLICING)
    return metrics.filter(~is_found | (others < rows.max()))
