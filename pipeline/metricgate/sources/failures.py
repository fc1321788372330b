"""Other programs' failures to read an input, as errors of the data."""

from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from metricgate.core.errors import DataError, MetricgateError
from metricgate.system import interrupts, machine


def cause(error: BaseException) -> str:
    lines = str(error).strip().splitlines() or [type(error).__name__]
    return lines[0].rstrip(".: ")


@contextmanager
def reading(label: str, as_what: str = "") -> Iterator[None]:
    """Blame the input for a library's failure to read it. Each has exceptions of its own."""
    try:
        with machine.faults():
            yield
    except MetricgateError:
        raise
    except (Exception, pl.exceptions.PanicException) as error:
        interrupts.check()
        manner = f" as {as_what}" if as_what else ""
        raise DataError(f"{label}: cannot be read{manner}: {cause(error)}.") from error
