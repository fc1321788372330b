"""The rows whose key repeats anywhere in a dataset, found exactly and in bounded memory.

This is a pass of its own, before the scan: a row has to be known as bad before it is summarised,
and its twin may be in another file. Keys that outgrow a buffer go to disk, split by hash, so that
equal keys meet in one small partition.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from metricgate.contract import Contract
from metricgate.core.errors import DataError, StoreError
from metricgate.core.labels import is_text
from metricgate.core.wording import in_prose
from metricgate.sources import ROW, Source
from metricgate.validation.contracts import as_typed

MOST_REPEATED_ROWS = 5_000_000
BUFFER_ROWS = 2_000_000
_PARTITIONS = 128
_BATCH_ROWS = 250_000

Key = tuple[str, ...]


def subject(key: Key) -> str:
    return key[0] if len(key) == 1 else f"the combination of {in_prose(key)}"


def find_repeats(contract: Contract | None, source: Source) -> dict[Key, pl.Series]:
    """For each key that repeats, the sorted ids of all rows that share a value of it."""
    if not contract:
        return {}
    keys = [key for key in contract.unique_keys if set(key) <= set(source.columns)]
    if not keys:
        return {}
    try:
        with ExitStack() as stack:
            spools = {key: _Spool(stack) for key in keys}
            for part in source.parts():
                for batch in part.batches(_BATCH_ROWS):
                    for key, spool in spools.items():
                        spool.add(_key_values(batch, key, contract))
            repeats = {key: _repeated_rows(spool, key, source) for key, spool in spools.items()}
    except OSError as error:
        raise StoreError(
            f"{source.label}: cannot use the temporary folder to check uniqueness: {error}."
            " Free some space, or set TMPDIR."
        ) from error
    return {key: rows for key, rows in repeats.items() if len(rows)}


def _key_values(batch: pl.DataFrame, key: Key, contract: Contract) -> pl.DataFrame:
    columns = {}
    for place, name in enumerate(key):
        values, described = batch[name], contract.columns.get(name)
        if described and described.dtype:
            values = as_typed(values, described)
        columns[str(place)] = values.cast(pl.String) if is_text(values) else values
    # Empty keys are for `nullable` to judge.
    has_value = pl.any_horizontal(pl.exclude(ROW).is_not_null())
    return pl.DataFrame({**columns, ROW: batch[ROW]}).filter(has_value)


class _Spool:
    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._folder: Path | None = None
        self._buffer: list[pl.DataFrame] = []
        self._files: dict[int, list[Path]] = {}
        self.sizes = [0] * _PARTITIONS

    def add(self, keys: pl.DataFrame) -> None:
        self._buffer.append(keys)
        if sum(frame.height for frame in self._buffer) >= BUFFER_ROWS:
            self.flush()

    def flush(self) -> None:
        if not self._folder:
            self._folder = Path(self._stack.enter_context(TemporaryDirectory(prefix="metricgate-")))
        keys, self._buffer = pl.concat(self._buffer), []
        partition = keys.drop(ROW).hash_rows(seed=1) % _PARTITIONS
        for (number,), piece in keys.group_by(partition.alias("partition")):
            files = self._files.setdefault(number, [])
            files.append(self._folder / f"{number}-{len(files)}.arrow")
            piece.select(keys.columns).write_ipc(files[-1])
            self.sizes[number] += piece.height

    def partitions(self) -> Iterator[pl.DataFrame]:
        if self._folder and self._buffer:
            self.flush()
        if self._buffer:
            yield pl.concat(self._buffer)
        for files in self._files.values():
            yield pl.concat(pl.read_ipc(file.read_bytes()) for file in files)


def _repeated_rows(spool: _Spool, key: Key, source: Source) -> pl.Series:
    too_many = DataError(
        f"{source.label}: {subject(key)} must be unique, but over {MOST_REPEATED_ROWS:,} rows are"
        " not. Is it the right key, and is each file read once?"
    )
    # Only repeats can swell one partition like this, and it would not fit in memory.
    if max(spool.sizes) > 2 * sum(spool.sizes) / _PARTITIONS + MOST_REPEATED_ROWS:
        raise too_many
    rows = pl.Series(ROW, dtype=pl.UInt64)
    for keys in spool.partitions():
        values = keys.drop(ROW)
        if values.n_unique() < values.height:
            rows.append(keys[ROW].filter(values.is_duplicated()))
        if len(rows) > MOST_REPEATED_ROWS:
            raise too_many
    return rows.sort()


def among(rows: pl.Series, repeated: pl.Series) -> pl.Series:
    """Which of a batch's rows are among the sorted repeated ones."""
    places = repeated.search_sorted(rows).clip(upper_bound=len(repeated) - 1)
    return repeated.gather(places) == rows
