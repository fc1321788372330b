"""Names and hashes that say which run and which data."""

import hashlib
import json
import re
import secrets
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from metricgate.core.job import Dataset, Evaluation, Job

Inputs = Sequence[Mapping[str, Any]]  # rows shaped like tables.INPUT

_RUN_ID = re.compile(r"([0-9]{8}T[0-9]{6})-[0-9a-f]{12}")
_TIME_FORMAT = "%Y%m%dT%H%M%S"


def new_run_id() -> str:
    """The time comes first, so that a file's least and greatest id tell which runs it holds."""
    return f"{datetime.now(UTC):{_TIME_FORMAT}}-{secrets.token_hex(6)}"


def minted_at(run_id: str) -> datetime | None:
    """When `new_run_id` made this id; None for any other text."""
    match = _RUN_ID.fullmatch(run_id)
    return datetime.strptime(match[1], _TIME_FORMAT).replace(tzinfo=UTC) if match else None


def data_hash(inputs: Inputs) -> str:
    """One hash of the inputs' content, whatever their names and order."""
    return _hash_json(sorted({entry["sha256"] for entry in inputs}))


def identify_data(job: Job, evaluation: Evaluation, inputs: Inputs) -> dict[str, str | None]:
    """What one evaluation read, which rows `where` kept of that, and how its truth was derived."""
    sides = [side.dataset for side in evaluation.sides]
    apart = [model.dataset for model in evaluation.models if model.dataset and evaluation.key]
    # The `columns` of a model that is paired may well make one with the truth's name.
    behind_truth = [each.written_name for name in sides for each in _with_joined(job, name)]
    datasets = behind_truth + [each.name for name in apart for each in _with_joined(job, name)]
    read = [entry for entry in inputs if entry["dataset"] in datasets]
    selections = {entry["selection"] for entry in read if entry.get("selection")}
    models = [
        {key: value for key, value in vars(model).items() if value and not key.endswith("metrics")}
        for model in next(each for each in job.evaluations if each.name == evaluation.name).models
    ]
    return {
        "model_hash": _hash_json([models, [_written(job, each, "columns") for each in datasets]]),
        "data_hash": data_hash(read),
        "filter_hash": _hash_json(sorted(selections)),
        "truth_formula": _formula_behind(evaluation.truth, job, behind_truth),
    }


def is_cut_by_date(job: Job, dataset: str) -> bool:
    """Whether its `where` can keep other rows of the same files on another day."""
    sql = [_written(job, dataset, key) for key in ("columns", "where")]
    return bool(job.datasets[dataset].where and re.search(r"\$\{\s*(as_of|env\.)", str(sql)))


def _written(job: Job, dataset: str, key: str) -> Any:
    """As the config has it: `${as_of}` in it is no change to it."""
    is_set, name = getattr(job.datasets[dataset], key), job.datasets[dataset].written_name
    return json.loads(job.record)["config"]["datasets"][name][key] if is_set else {}


def _formula_behind(column: str, job: Job, datasets: Sequence[str]) -> str | None:
    """The `columns` that lead to a column, as written."""
    from metricgate.sources.column_uses import CLASS, classes_in  # reading a store needs no sources

    steps: list[str] = []
    for dataset in datasets:
        for name, sql in reversed(_written(job, dataset, "columns").items()):
            readers = " ".join(
                [column, *(classes_in(column, [name]) if CLASS in column else ()), *steps]
            )
            if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", readers, re.IGNORECASE):
                steps.append(f"{name}: {' '.join(str(sql).split())}")
    return "; ".join(steps) or None


def _with_joined(job: Job, name: str) -> Iterator[Dataset]:
    dataset = job.datasets[name]
    yield dataset
    for join in dataset.joins:
        if not join.pairs:  # those are some evaluation's, and not the dataset's
            yield from _with_joined(job, join.dataset)


def _hash_json(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
