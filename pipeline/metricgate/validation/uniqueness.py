"""The rows whose key repeats anywhere in a dataset, found exactly and in bounded memory.

This is a pass of its own, before the scan: a row has to be known as bad before it is summarised,
and its twin may be in another file. Keys are spooled by their hash, so that equal ones are loaded
together.
"""

from contextlib import closing

import polars as pl

from metricgate.contract import Contract
from metricgate.core.errors import DataError
from metricgate.core.labels import is_text
from metricgate.core.wording import in_prose
from metricgate.sources import ROW, Source
from metricgate.summaries.groups.spool import GROUP, Spool, Spooled, whole_groups
from metricgate.system.space import Space
from metricgate.validation.contracts import as_typed

MOST_REPEATED_ROWS = 5_000_000
_BATCH_ROWS = 250_000
_HASH = "hash"

Key = tuple[str, ...]


def subject(key: Key) -> str:
    return key[0] if len(key) == 1 else f"the combination of {in_prose(key)}"


def find_repeats(
    contract: Contract | None, source: Source, memory: int | None
) -> dict[Key, pl.Series]:
    """For each key that repeats, the sorted ids of all rows that share a value of it."""
    if not contract:
        return {}
    keys = [key for key in contract.unique_keys if set(key) <= set(source.columns)]
    if not keys:
        return {}
    with closing(Space(memory, _BATCH_ROWS // 2)) as space:
        spools = {key: Spool([_HASH], (), space) for key in keys}
        for part in source.parts():
            for batch in part.batches(_BATCH_ROWS):
                for key, spool in spools.items():
                    spool.add(_key_values(batch, key, contract))
        repeats = {key: _repeated_rows(spools[key].finish(), key, source, space) for key in keys}
    return {key: rows for key, rows in repeats.items() if len(rows)}


def _key_values(batch: pl.DataFrame, key: Key, contract: Contract) -> pl.DataFrame:
    columns = {}
    for place, name in enumerate(key):
        values, described = batch[name], contract.columns.get(name)
        if described and described.dtype:
            values = as_typed(values, described)
        columns[str(place)] = values.cast(pl.String) if is_text(values) else values
    # Empty keys are for `nullable` to judge.
    has_value = pl.any_horizontal(pl.col(list(columns)).is_not_null())
    hashes = pl.DataFrame(columns).hash_rows().reinterpret(signed=True)
    keys = pl.DataFrame({**columns, ROW: batch[ROW], _HASH: hashes})
    return keys.filter(has_value)


def _repeated_rows(spooled: Spooled, key: Key, source: Source, space: Space) -> pl.Series:
    too_many = DataError(
        f"{source.label}: {subject(key)} must be unique, but over {MOST_REPEATED_ROWS:,} rows are"
        " not. Is it the right key, and is each file read once?"
    )
    repeated = pl.Series(ROW, dtype=pl.UInt64)
    if not spooled.blocks:
        return repeated
    for hashes, sides in whole_groups({"keys": [spooled]}, space, MOST_REPEATED_ROWS, too_many):
        if hashes.height < (rows := sides["keys"]).height:
            repeated.append(rows[ROW].filter(rows.drop(ROW, GROUP).is_duplicated()))
        if len(repeated) > MOST_REPEATED_ROWS:
            raise too_many
    return repeated.sort()


def among(rows: pl.Series, repeated: pl.Series) -> pl.Series:
    """Which of a batch's rows are among the sorted repeated ones."""
    places = repeated.search_sorted(rows).clip(upper_bound=len(repeated) - 1)
    return repeated.gather(places) == rows
