"""Preparing a cluster's worker. Polars must not be loaded before this has run."""

import os
import signal
import sys
from typing import Any

from metricgate import __version__
from metricgate.system.startup import tune_process


def greet(dask_worker: Any) -> str:
    """Gives the installed version. Polars would start a thread for each core in every worker."""
    if "polars" not in sys.modules:
        os.environ.setdefault("POLARS_MAX_THREADS", str(dask_worker.state.nthreads))
    return __version__


def dask_setup(worker: object) -> None:
    """Dask calls this in each process of `--cluster local`, also in one that replaces another."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C gets here too, but the run closes it
    tune_process()
