"""The one place where outcomes become exit codes."""

import io
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import IntEnum
from types import FrameType
from typing import NamedTuple

import click

from metricgate.cli import console
from metricgate.errors import ConfigError, DataError, MetricgateError


class Exit(IntEnum):
    """Of several outcomes, the highest stands."""

    PASSED = 0
    FAILED = 1
    WRONG_CONFIG = 2
    REFUSED_DATA = 3
    OTHER = 4


def judged(status: str, strict: bool = False) -> Exit:
    passed = status in ("pass", "reproduced") or (status == "warn" and not strict)
    return Exit.PASSED if passed else Exit.FAILED


class Failure(NamedTuple):
    code: Exit
    problems: list[str]  # without secrets


def report_failure(error: BaseException) -> Failure:
    """Say what went wrong, if stderr can still be written."""
    code, lines = Exit.OTHER, []
    match error:
        case MetricgateError():
            code, problems = _whose_fault(error), console.problems_of(error)
        case click.ClickException():
            error.show(usage := io.StringIO())
            code, problems, lines = Exit.WRONG_CONFIG, [], usage.getvalue().splitlines()
        case KeyboardInterrupt() | click.Abort():
            problems = [f"stopped by {str(error) or 'an interrupt'}."]
        case BrokenPipeError():
            problems = ["stopped by a closed pipe."]
        case MemoryError():
            problems = ["out of memory. Try a lower --memory."]
        case _:
            trace = console.redact("".join(traceback.format_exception(error)))
            lines = trace.expandtabs(4).splitlines()
            problems = [f"metricgate crashed with {type(error).__name__}, so there is no verdict."]
    with suppress(OSError):
        console.complain(problems, before=lines)
    return Failure(code, problems)


def _whose_fault(error: MetricgateError) -> Exit:
    if isinstance(error, ConfigError):
        return Exit.WRONG_CONFIG
    return Exit.REFUSED_DATA if isinstance(error, DataError) else Exit.OTHER


@contextmanager
def interruptible() -> Iterator[None]:
    """Makes a scheduler's request to stop unwind like Ctrl-C, so that spill files are removed."""
    names = ("SIGTERM", "SIGHUP") if threading.current_thread() is threading.main_thread() else ()
    # A signal that is ignored, as under nohup, stays ignored.
    numbers = [
        n for n in signal.Signals if n.name in names and signal.getsignal(n) == signal.SIG_DFL
    ]

    def stop(number: int, frame: FrameType | None) -> None:
        if not isinstance(sys.exception(), KeyboardInterrupt):  # else the clean-up is under way
            raise KeyboardInterrupt(signal.Signals(number).name)

    for number in numbers:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
