"""What moved between two runs, and what could have moved it."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from metricgate.audit.matching import differing
from metricgate.config.origin import AS_WRITTEN
from metricgate.core.tables import METRICS, Run

SUBJECT = ("evaluation", "model", "slice")
METRIC_KEYS = (*SUBJECT, "metric")
CHECK_KEYS = (*SUBJECT, "rule", "label")
# The columns of `metrics` that a diff does not read.
UNCOMPARED = set(METRICS) - {*METRIC_KEYS, "value", "better"}


@dataclass(frozen=True)
class Diff:
    """Each frame lists only what differs, and has `change`: added, removed or changed.

    values:   evaluation, model, slice, metric, before, after, difference, better, and `effect`
              (better, worse or null)
    checks:   evaluation, model, slice, rule, label, before, after (statuses), outcome_before,
              outcome_after, message
    inputs:   dataset, path, before, after (SHA-256)
    config:   key, before, after
    versions: key (metricgate or a library), before, after
    """

    before: Run
    after: Run
    values: pl.DataFrame
    checks: pl.DataFrame
    inputs: pl.DataFrame
    config: pl.DataFrame
    versions: pl.DataFrame

    @property
    def data_changed(self) -> bool:
        """Whether an evaluation got other content or rows. A file that only moved is no change."""
        before, after = _data_identities(self.before), _data_identities(self.after)
        return self.before.record["data_hash"] != self.after.record["data_hash"] or any(
            before[name] != after[name] for name in before.keys() & after.keys()
        )

    @property
    def config_changed(self) -> bool:
        return not self.config.is_empty()

    @property
    def tool_changed(self) -> bool:
        return not self.versions.is_empty()


def diff(before: Run, after: Run) -> Diff:
    return Diff(
        before,
        after,
        values=moved_values(before, after),
        checks=moved_checks(before, after),
        inputs=_moved_inputs(before, after),
        config=_changed_keys(_settings(before), _settings(after)),
        versions=changed_versions(before, after),
    )


def moved_values(before: Run, after: Run) -> pl.DataFrame:
    rows = differing(before.metrics, after.metrics, METRIC_KEYS, ["value"], ["better"])
    difference = pl.col("value_after") - pl.col("value_before")
    better = pl.coalesce("better_after", "better_before")
    improved = (difference > 0) == (better == "higher")
    return rows.select(
        *METRIC_KEYS,
        "change",
        before="value_before",
        after="value_after",
        difference=difference,
        better=better,
        effect=pl.when(improved).then(pl.lit("better")).when(~improved).then(pl.lit("worse")),
    )


def moved_checks(before: Run, after: Run) -> pl.DataFrame:
    rows = differing(before.checks, after.checks, CHECK_KEYS, ["status", "outcome"], ["message"])
    return rows.select(
        *CHECK_KEYS,
        "change",
        pl.col("status_before").alias("before"),
        pl.col("status_after").alias("after"),
        "outcome_before",
        "outcome_after",
        message=pl.coalesce("message_after", "message_before"),
    )


def changed_versions(before: Run, after: Run) -> pl.DataFrame:
    return _changed_keys(_versions(before), _versions(after))


def _moved_inputs(before: Run, after: Run) -> pl.DataFrame:
    old, new = (
        run.runs["inputs"].explode().drop_nulls().struct.unnest() for run in (before, after)
    )
    rows = differing(old, new, ["dataset", "path"], ["sha256"])
    return rows.select("dataset", "path", "change", before="sha256_before", after="sha256_after")


def _changed_keys(before: Mapping[str, str], after: Mapping[str, str]) -> pl.DataFrame:
    old, new = (
        pl.DataFrame(list(side.items()), {"key": pl.String, "text": pl.String}, orient="row")
        for side in (before, after)
    )
    rows = differing(old, new, ["key"], ["text"])
    return rows.select("key", "change", before="text_before", after="text_after")


def _data_identities(run: Run) -> dict[str, tuple[str, str]]:
    evaluations = run.record["evaluations"] or []
    return {each["evaluation"]: (each["data_hash"], each["filter_hash"]) for each in evaluations}


def _settings(run: Run) -> dict[str, str]:
    """The merged config, the files that it names and the params: not where or when it ran."""
    record = json.loads(run.record["config"])
    files = {key: each for key, each in (record.get("files") or {}).items() if key != AS_WRITTEN}
    parts = {"": record.get("config"), "files": files}
    parts["--param"] = json.loads(run.record["params"])
    return dict(pair for key, part in parts.items() for pair in _flatten(key, part or {}))


def _flatten(key: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _flatten(f"{key}.{name}" if key else name, inner)
    else:
        yield key, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _versions(run: Run) -> dict[str, str]:
    return {"metricgate": run.record["tool_version"], **json.loads(run.record["library_versions"])}
