"""Names and hashes that say which run, which data and which stored values."""

import hashlib
import json
import re
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import polars as pl

from metricgate.core.job import Dataset, Evaluation, Job
from metricgate.core.tables import SCHEMAS, Run

Inputs = Sequence[Mapping[str, Any]]  # rows shaped like tables.INPUT

_RUN_ID = re.compile(r"([0-9]{8}T[0-9]{6})-[0-9a-f]{12}")
_TIME_FORMAT = "%Y%m%dT%H%M%S"
_ROWS_AT_ONCE = 100_000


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


def digest(run: Run) -> str:
    """SHA-256 of every value of a run, in an encoding that no library's version can change."""
    return digest_columns(lambda table, name: getattr(run, table)[name])


def digest_columns(column: Callable[[str, str], pl.Series]) -> str:
    """The same, of a run that gives a table's column by name. Each is asked for once."""
    hashed = hashlib.sha256()
    for table in sorted(SCHEMAS):
        for name in sorted(SCHEMAS[table]):
            values = column(table, name)
            for piece in _encode(f"{table}.{name}", values) if name != "digest" else ():
                hashed.update(piece)
    return hashed.hexdigest()


def _encode(name: str, values: pl.Series) -> Iterator[bytes]:
    nulls = values.null_count()
    if nulls == len(values):  # so a column added by a later release leaves old digests valid
        return
    yield f"{name}:{len(values)}:{nulls}:".encode()
    if nulls:
        yield values.is_null().to_numpy().tobytes()
        values = values.drop_nulls()
    if values.dtype == pl.String:
        yield from (_numbers(part.str.len_bytes()) for part in _parts(values))
        yield from (part.str.join("").cast(pl.Binary).item() for part in _parts(values))
    elif values.dtype == pl.List:
        yield from (_numbers(part.list.len()) for part in _parts(values))
        items = (part.explode(empty_as_null=False) for part in values.get_chunks())  # no copies
        yield from _encode(name, pl.concat(items))
    elif values.dtype == pl.Struct:
        for field in sorted(values.struct.unnest(), key=lambda field: field.name):
            yield from _encode(f"{name}.{field.name}", field)
    else:
        yield from map(_numbers, _parts(values))


def _parts(values: pl.Series) -> Iterator[pl.Series]:
    return (values.slice(start, _ROWS_AT_ONCE) for start in range(0, len(values), _ROWS_AT_ONCE))


def _numbers(values: pl.Series) -> bytes:
    """Times count microseconds."""
    return values.to_numpy().astype("<f8" if values.dtype.is_float() else "<i8").tobytes()


def _with_joined(job: Job, name: str) -> Iterator[Dataset]:
    dataset = job.datasets[name]
    yield dataset
    for join in dataset.joins:
        if not join.pairs:  # those are some evaluation's, and not the dataset's
            yield from _with_joined(job, join.dataset)


def _hash_json(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
