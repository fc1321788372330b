"""Settings for the whole suite, whose work is many small runs on two processes."""

import gc
import os

# Idle threads of these libraries spin, and take a core from the other process.
for variable in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):
    os.environ.setdefault(variable, "1")


def pytest_collection_finish():
    """Or each full collection of garbage would look through every imported module again."""
    gc.freeze()
    gc.set_threshold(20_000)
