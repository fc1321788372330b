"""A YAML file or a mapping in; a checked Job out, or all of its errors at once."""

from metricgate.config.editor import json_schema
from metricgate.config.loader import load_job, locate_store, restore_job

__all__ = ["json_schema", "load_job", "locate_store", "restore_job"]
