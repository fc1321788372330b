"""The record: a folder of Delta tables, on disk or in S3, to which runs are only appended."""

from metricgate.store.compaction import Compaction
from metricgate.store.digests import digest
from metricgate.store.identity import data_hash, identify_data, new_run_id
from metricgate.store.reading import StoredRun
from metricgate.store.store import Store, open_store

__all__ = [
    "Compaction",
    "Store",
    "StoredRun",
    "data_hash",
    "digest",
    "identify_data",
    "new_run_id",
    "open_store",
]
