"""Rows in batches, from files, databases and frames: only the columns that a job uses.

    source = open_dataset(job, "scored")
    parts = source.parts()
    for part in parts:
        for batch in part.batches(500_000): ...
    provenance = source.finish([part.tally for part in parts])

A batch has `source.columns`, spelt as the config spells them, and `ROW`: the file's index << 40 |
the row's position in that file, as UInt64. `source.locate(row)` turns that into "line 18".

- Numbers are Float64, or a typed file's own integer or float type.
- Labels, slices and units keep a typed file's type. From text they are Categorical or String,
  trimmed, with an empty cell as null; "1" and "1.0" are both left as written.
- Times are Date or Datetime, naive where the file gives no offset.
- A column that only a contract names is read as `Contract.reads` says. One that the data lacks is
  left out of `source.columns`, for validation to judge.

A cell that should be a number, a time or a flag and is not becomes null, and its text goes into a
String column `unparsed_column(name)`, null in all other rows. Such a column is there only in some
batches: `unparsed_columns(batch.columns)` finds them, and `source.expected(name)` says what was
wanted ("a number"). It may speak of a column that is not in the batch, which `columns` or `where`
read; `where` never drops such a row. A row with unparsed text is a bad row. What is wrong with a
file as a whole, or with a join, raises DataError, from `open_dataset`, `batches` or `finish`.

`part.tally` is a picklable count of what the part's latest full pass saw. `finish` needs them all.
Peeking at the first batch and dropping the iterator is harmless.
"""

from metricgate.sources.column_uses import is_pattern
from metricgate.sources.joins.tally import Tally
from metricgate.sources.locations.file import partition_values
from metricgate.sources.long_data import with_found_models
from metricgate.sources.plans import used_datasets
from metricgate.sources.rows import ROW, unparsed_column, unparsed_columns
from metricgate.sources.small_table import read_small_table
from metricgate.sources.source import (
    Part,
    Provenance,
    Source,
    hash_inputs,
    keep_inputs,
    open_dataset,
)

__all__ = [
    "ROW",
    "Part",
    "Provenance",
    "Source",
    "Tally",
    "hash_inputs",
    "is_pattern",
    "keep_inputs",
    "open_dataset",
    "partition_values",
    "read_small_table",
    "unparsed_column",
    "unparsed_columns",
    "used_datasets",
    "with_found_models",
]
