"""A Delta table as an input."""

import polars as pl

from metricgate.s3 import storage_options
from metricgate.sources.failures import reading
from metricgate.sources.readers import Columnar


def open_delta_table(path: str) -> Columnar:
    """The table's latest version, which later writes leave as it is."""
    from deltalake import DeltaTable

    label, options = path.rpartition("/")[2], storage_options(path) or None
    with reading(label, "a Delta table"):
        table = DeltaTable(path, storage_options=options)
        scan = pl.scan_delta(table, storage_options=options, credential_provider=None)
    return Columnar(label, scan, "a Delta table")
